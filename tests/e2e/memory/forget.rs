//! Erasing.

use std::{fs, path::Path, process::Stdio};

use serde_json::json;

use super::{send_file, texts};
use crate::{
    claude_code,
    engine::{archive, has, history, lacks, last},
    harness::{
        script::{WAIT, await_waiting, release},
        *,
    },
};

/// The files below `path` whose bytes hold `text`, in any case.
fn files_with(path: &Path, text: &str) -> Vec<String> {
    let kind = path.symlink_metadata().map(|metadata| metadata.file_type());
    if kind.as_ref().is_ok_and(|kind| kind.is_dir()) {
        let entries = fs::read_dir(path).unwrap().flatten();
        return entries
            .flat_map(|entry| files_with(&entry.path(), text))
            .collect();
    }
    let is_file = kind.is_ok_and(|kind| kind.is_file());
    let bytes = is_file
        .then(|| fs::read(path).ok())
        .flatten()
        .unwrap_or_default();
    let has_text = String::from_utf8_lossy(&bytes)
        .to_lowercase()
        .contains(text);
    Vec::from_iter(has_text.then(|| path.display().to_string()))
}

#[track_caller]
fn assert_gone(rig: &Rig, text: &str) {
    assert_eq!(files_with(&rig.path("state"), text), [""; 0]);
}

fn tell(rig: &Rig, body: &str) {
    let replies = rig.sent("home").len();
    rig.say("home", "pia", body);
    rig.await_sent("home", replies + 1);
    rig.settle();
}

#[test]
fn a_text_is_erased_from_every_file_of_the_state_and_all_else_stays() {
    let rig = Rig::start(HOME);
    rig.ask("main", "the cat is called Miele");
    tell(&rig, "the safe opens with Quokka77");
    rig.ask("main", "/new");
    rig.ask("main", "the dog is called Otto");
    rig.shell(
        "main",
        "printf 'Likes tea.\\nSafe: quokka77\\n' > CLAUDE.md",
    );
    rig.ask(
        "main",
        r#"call: save_state {"key": "safe", "value": "QUOKKA77"}"#,
    );
    rig.ask(
        "main",
        r#"call: schedule_task {"text": "change quokka77", "at": "2999-01-01T00:00"}"#,
    );
    rig.ask("main", r#"call: recall {"query": "safe"}"#);
    send_file(&rig, "my notes", "notes.txt", b"code: quokka77");
    rig.settle();
    rig.write("state/chat-history", "hello\nquokka77\n");

    let preview = rig.ok(&["forget", "-g", "main", "--matching", "quokka77"]);
    for part in [
        "the safe opens with",
        "-notes.txt",
        "CLAUDE.md",
        "tasks: 1",
        "--yes",
    ] {
        has(&preview, part);
    }
    has(&texts(&rig, "quokka77").concat(), "the safe opens");

    has(
        &rig.ok(&["forget", "-g", "main", "--matching", "quokka77", "--yes"]),
        "Erased",
    );
    assert_gone(&rig, "quokka");
    assert_eq!(rig.read("state/groups/main/CLAUDE.md"), "Likes tea.\n");
    has(&archive(&rig), "Miele");
    has(&texts(&rig, "cat")[0], "Miele");

    assert_eq!(
        rig.shell("main", "echo more >> CLAUDE.md && echo written"),
        "written"
    );
    has(&history(&last(&rig)), "the dog is called Otto");
    has(&last(&rig).system(), "Likes tea.");
    lacks(&last(&rig).body.to_string().to_lowercase(), "quokka");
    assert_gone(&rig, "quokka");
    has(
        &rig.ok(&["forget", "-g", "main", "--matching", "quokka77"]),
        "nothing to erase",
    );
}

#[test]
fn another_groups_copy_stays_and_the_agents_own_files_are_named() {
    let rig = Rig::start(&format!("{HOME}[groups.other]\n"));
    rig.ask("other", "quokka77");
    rig.shell("main", "echo quokka77 | tee diary.txt ~/x.txt");
    rig.write("state/global/CLAUDE.md", "quokka77");
    let printed = rig.ok(&["forget", "-g", "main", "--matching", "quokka77", "--yes"]);
    has(&printed, "leaves them as they are");
    has(&printed, "groups/main/diary.txt");
    has(&printed, "homes/main/x.txt");
    has(&printed, "run this for each");
    has(
        &rig.ok(&["recall", "-g", "other", "quokka77"]),
        "re: quokka77",
    );
    assert_eq!(texts(&rig, "quokka77"), [""; 0]);
}

#[test]
fn all_before_a_time_is_erased_with_no_daemon_also_where_it_was_quoted_later() {
    let rig = Rig::start(HOME);
    tell(&rig, "the wombat came");
    rig.stop();
    let old = "Sun 2025-05-04 23:30";
    rig.sql(&format!(
        "UPDATE passages SET time = 1000; UPDATE inbox SET time = 1000; UPDATE turns SET started = 1000;
         UPDATE outbox SET created = 1000; UPDATE own_messages SET at = 1000;
         UPDATE conversations SET body = replace(body, 'now=', 'time=\\\"{old}\\\" now=')"
    ));
    let exchange = |now, text| format!("## User\n<chat now=\"{now}\">{text}</chat>\n\n");
    let entries = exchange(old, "a wombat") + &exchange("Mon 2026-05-04 10:00", "a koala");
    rig.write(
        "state/groups/main/conversations/2026-05-05.md",
        format!("# Archived x\n\n{entries}"),
    );
    rig.write(
        "state/groups/main/conversations/2025-01-01-notes.md",
        "wombat",
    );
    rig.run();
    rig.ask("main", "the emu came");
    has(
        &rig.ask("main", r#"call: recall {"until": "2026-01-01"}"#),
        "wombat",
    );
    rig.stop();

    rig.ok(&["forget", "-g", "main", "--before", "2026-01-01", "--yes"]);
    assert_gone(&rig, "wombat");
    has(&archive(&rig), "a koala");
    rig.run();
    rig.ask("main", "hello");
    has(&history(&last(&rig)), "the emu came");
}

#[test]
fn it_waits_for_a_running_turn_and_what_came_meanwhile_is_answered() {
    let rig = Rig::start(HOME);
    rig.say("home", "pia", &format!("{WAIT} quokka77"));
    await_waiting(&rig, "main");
    let mut command = rig.command(&["forget", "-g", "main", "--matching", "quokka77", "--yes"]);
    let mut forgetting = command.stdout(Stdio::null()).spawn().unwrap();
    let mut command = rig.command(&["chat", "-g", "main", "-m", "hello"]);
    let chatting = command.stdout(Stdio::piped()).spawn().unwrap();
    rig.await_polls();
    assert_eq!(forgetting.try_wait().unwrap(), None);

    release(&rig, "main");
    assert!(forgetting.wait().unwrap().success());
    assert_eq!(chatting.wait_with_output().unwrap().stdout, b"re: hello\n");
    rig.await_polls();
    assert_gone(&rig, "quokka");
}

#[test]
fn claude_codes_own_files_are_erased_too() {
    let rig = Rig::start(&claude_code::config(""));
    rig.ask("main", "the safe opens with Quokka77");
    let write = json!({"file_path": "/workspace/group/CLAUDE.md", "content": "Tea.\nquokka77\n"});
    rig.ask("main", &format!("call: Write {write}"));
    assert_ne!(files_with(&rig.path("state/homes"), "quokka"), [""; 0]);

    rig.ok(&["forget", "-g", "main", "--matching", "quokka77", "--yes"]);
    assert_gone(&rig, "quokka");
    assert_eq!(rig.ask("main", "hello"), "re: hello");
    lacks(&last(&rig).body.to_string().to_lowercase(), "quokka");
}

#[test]
fn a_request_that_would_erase_everything_by_mistake_is_refused() {
    let rig = Rig::start(HOME);
    has(
        &rig.fails(&["forget", "-g", "main", "--matching", " ", "--yes"]),
        "empty",
    );
    has(
        &rig.fails(&["forget", "-g", "mian", "--matching", "x"]),
        "no group",
    );
    assert_eq!(
        rig.cli(&["forget", "-g", "main", "--yes"]).status.code(),
        Some(2)
    );
}

#[test]
fn a_text_that_our_own_records_have_too_takes_nothing_else_along() {
    let rig = Rig::start(HOME);
    tell(&rig, "a bread recipe");
    rig.ask("main", "/new");
    rig.ask(
        "main",
        r#"call: schedule_task {"text": "Pills!", "cron": "0 9 * * *"}"#,
    );
    tell(&rig, "the dentist on Monday");
    tell(&rig, "the password is Europe/Rome");

    rig.ok(&["forget", "-g", "main", "--matching", "europe/rome", "--yes"]);
    rig.ask("main", "hello");
    has(&history(&last(&rig)), "the dentist");
    lacks(&history(&last(&rig)), "password");
    has(&archive(&rig), "a bread recipe");
    has(&rig.ok(&["tasks"]), "Pills!");
}

#[test]
fn an_attachment_goes_without_the_others_of_its_message() {
    let rig = Rig::start(HOME);
    let names = ["a", "b", "c", "d", "e", "f"].map(|letter| format!("{letter}.txt"));
    let mut arguments = vec!["chat", "-g", "main", "-m", "six"];
    let paths = names.each_ref().map(|name| rig.path(name));
    for (name, path) in names.iter().zip(&paths) {
        rig.write(name, format!("token{name}"));
        arguments.extend(["-f", path.to_str().unwrap()]);
    }
    rig.ok(&arguments);
    rig.ask("main", "hello");

    for (word, left) in [("tokenc", 5), ("tokend", 4), ("six", 0)] {
        rig.ok(&["forget", "-g", "main", "--matching", word, "--yes"]);
        let folder = rig.path("state/groups/main/attachments");
        assert_eq!(files_with(&folder, "token").len(), left);
    }
}

#[test]
fn a_memory_file_from_windows_loses_only_the_lines_that_match() {
    let rig = Rig::start(HOME);
    let file = "state/groups/main/CLAUDE.md";
    rig.ask("main", "hello");
    rig.write(file, b"caff\xe8\r\nGr\xfcn99\r\n");
    rig.ok(&["forget", "-g", "main", "--matching", "Grün99", "--yes"]);
    assert_eq!(fs::read(rig.path(file)).unwrap(), b"caff\xe8\r\n");

    let utf16 = "\u{feff}Tè.\r\nquokka77\r\n".encode_utf16();
    rig.write(file, Vec::from_iter(utf16.flat_map(u16::to_le_bytes)));
    rig.ask("main", "/new");
    rig.ask("main", "hello");
    has(&last(&rig).system(), "Tè.\r\nquokka77");
    rig.ok(&["forget", "-g", "main", "--matching", "quokka77", "--yes"]);
    assert_eq!(rig.read(file), "Tè.\r\n");
    assert_gone(&rig, "quokka");
}
