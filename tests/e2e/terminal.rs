//! What `chat` shows on a terminal.

mod claude_code;
mod drafts;
pub mod window;

use self::window::Window;
use crate::harness::*;

const CONFIG: &str = "[groups.main]\n";
const ASK: [&str; 3] = ["chat", "-m", "hello"];

const REPLY: &str = "# Bread\n\nMix **flour** and water, then wait.\n\n- knead the dough until smooth\n\n```sh\nbake  --hot\n```";

fn answering(reply: &str) -> Rig {
    let reply = reply.to_owned();
    Rig::scripted(CONFIG, move |_| Answer::text(&reply))
}

#[test]
fn a_reply_is_rendered_and_wrapped_on_a_terminal() {
    let rig = answering(REPLY);
    let mut window = Window::open(&rig, &ASK, 24, 22);
    assert!(window.finish());
    assert_eq!(
        window.text(),
        "Bread\n\nMix flour and water,\nthen wait.\n\n• knead the dough\n  until smooth\n\n─── sh\nbake  --hot\n───"
    );
    let screen = window.output().emulator.screen().clone();
    assert!(screen.cell(2, 4).unwrap().bold());
    assert!(!screen.cell(2, 0).unwrap().bold());
}

#[test]
fn a_pipe_and_json_get_the_reply_once_as_it_was_written() {
    let rig = answering(REPLY);
    assert_eq!(rig.ok(&ASK), format!("{REPLY}\n"));
    let mut window = Window::open(&rig, &["chat", "--json", "-m", "hello"], 24, 200);
    assert!(window.finish());
    let say = serde_json::json!({"say": REPLY});
    assert_eq!(
        window.text(),
        format!("{say}\n{{\"done\":{{\"error\":null}}}}")
    );
}

#[test]
fn no_color_gets_no_styles_and_a_dumb_terminal_no_escape_sequences() {
    let mut rig = answering(REPLY);
    for (name, value, forbidden) in [
        ("NO_COLOR", "1", r"\x1b\[[\d;]*m"),
        ("TERM", "dumb", r"\x1b"),
    ] {
        rig.env = vec![(name.into(), value.into())];
        let mut window = Window::open(&rig, &ASK, 24, 22);
        assert!(window.finish());
        assert!(
            window
                .text()
                .starts_with("# Bread\n\nMix flour and water,\nthen")
        );
        let forbidden = regex::bytes::Regex::new(forbidden).unwrap();
        assert!(!forbidden.is_match(&window.output().bytes), "{name}");
    }
}

#[test]
fn a_window_may_be_tiny_or_have_no_size() {
    let rig = answering("one two");
    for (rows, columns, expected) in [(0, 0, "one two"), (1, 3, "one\ntwo"), (3, 4, "one\ntwo")] {
        let mut window = Window::open(&rig, &ASK, rows, columns);
        assert!(window.finish());
        assert_eq!(window.text(), expected);
    }
}

#[test]
fn escape_sequences_in_a_reply_are_shown_and_not_obeyed() {
    let rig = answering("a\x1b[2Jb &#27;[31mc");
    let mut window = Window::open(&rig, &ASK, 24, 80);
    assert!(window.finish());
    assert_eq!(window.text(), r"a\u{1b}[2Jb \u{1b}[31mc");
}

#[test]
fn a_code_block_of_200_kb_arrives_whole() {
    let code: String = (0..4000).map(|line| format!("{line:>49}\n")).collect();
    let rig = answering(&format!("```\n{code}```"));
    let mut window = Window::open(&rig, &ASK, 24, 80);
    assert!(window.finish());
    assert!(window.text() == format!("───\n{code}───"));
}

#[test]
fn an_interactive_reply_follows_the_assistants_name() {
    let rig = answering("Mix **flour** and water.");
    let mut window = Window::open(&rig, &["chat"], 24, 22);
    window.await_text("you>");
    window.press("hello\r");
    window.await_text("you> hello\nNonna> Mix flour and\nwater.\n\nyou>");
    window.press("\x04");
    assert!(window.finish());
}
