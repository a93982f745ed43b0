//! The agent's chance to save before `/new` or a compaction, the request to tidy, and summaries.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use serde_json::json;

use crate::{
    claude_code,
    engine::{MAIN, archive, has, history, lacks, last, stored},
    harness::{Answer, Request, Rig, script::obey, until},
};

pub const REQUEST: &str = "about to leave your context";
const CHAT: &str = "chats = ['chat:home']\ntrigger = false\n";
const MEMORY: &str = "/workspace/group/CLAUDE.md";
const FACT: &str = "Pia likes tea.";

#[derive(Clone, Copy)]
enum Engine {
    Builtin,
    ClaudeCode,
}

impl Engine {
    /// `more` continues the table of the group `main`.
    fn config(self, more: &str) -> String {
        match self {
            Self::Builtin => format!("{MAIN}{more}"),
            Self::ClaudeCode => claude_code::config(more),
        }
    }

    fn and_write(self, answer: Answer, path: &str, content: &str) -> Answer {
        match self {
            Self::Builtin => {
                answer.and_tool("write_file", json!({"path": path, "content": content}))
            }
            Self::ClaudeCode => {
                answer.and_tool("Write", json!({"file_path": path, "content": content}))
            }
        }
    }

    /// So many tokens call for a compaction, and leave room for the request to save.
    fn full_tokens(self) -> u64 {
        match self {
            Self::Builtin => 140_000,
            Self::ClaudeCode => 170_000,
        }
    }

    fn shell(self, rig: &Rig, command: &str) -> String {
        let arguments = json!({"command": command});
        rig.ask("main", &format!("call: {} {arguments}", self.shell_tool()))
    }

    fn shell_tool(self) -> &'static str {
        match self {
            Self::Builtin => "bash",
            Self::ClaudeCode => "Bash",
        }
    }

    fn sending_tool(self) -> &'static str {
        match self {
            Self::Builtin => "send_message",
            Self::ClaudeCode => "mcp__nonnaclaw__send_message",
        }
    }

    /// A model that saves [`FACT`], and whose context is full after a message with "full".
    fn answer(self, request: &Request) -> Answer {
        if is_first_step_of_saving(request) {
            return self.and_write(Answer::text("I will note it."), MEMORY, FACT);
        }
        if is_saving(request) {
            return Answer::text("Done.");
        }
        if wants_summary(request) {
            return Answer::text("<summary>They spoke of fruit.</summary>");
        }
        let is_full = request.prompt().contains("full<") && request.results().is_empty();
        obey(request).usage(if is_full { self.full_tokens() } else { 100 }, 1)
    }
}

/// Runs each of these functions as a test for each engine.
macro_rules! for_both_engines {
    ($($name:ident),* $(,)?) => {
        mod builtin {
            $(#[test] fn $name() { super::$name(super::Engine::Builtin) })*
        }
        mod with_claude_code {
            $(#[test] fn $name() { super::$name(super::Engine::ClaudeCode) })*
        }
    };
}

for_both_engines!(
    what_is_saved_before_new_is_in_the_next_system_prompt,
    it_saves_once_before_a_compaction,
    it_saves_before_a_compaction_within_a_turn_and_no_call_is_repeated,
    saving_reaches_no_chat_and_has_no_other_effect,
    a_model_that_refuses_or_never_stops_saving_does_not_cost_the_message,
    a_message_waits_out_an_outage_and_so_does_the_chance,
    a_turn_that_is_tried_again_does_not_save_again,
    a_fallback_saves_and_answers_without_a_second_wait,
    stop_ends_the_saving,
    the_agent_is_asked_once_to_tidy_a_memory_that_nears_its_limit,
);

fn is_saving(request: &Request) -> bool {
    history(request).contains(REQUEST)
}

fn is_first_step_of_saving(request: &Request) -> bool {
    let history = history(request);
    let after_request = history.split_once(REQUEST).map(|(_, after)| after);
    after_request.is_some_and(|after| !after.contains("tool_result"))
}

fn wants_summary(request: &Request) -> bool {
    let is_claude_codes =
        request.prompt().contains("<summary>") && request.tools().contains(&"Bash".into());
    is_claude_codes || request.system().starts_with("Summarise")
}

fn chances(rig: &Rig) -> Vec<Request> {
    let mut requests = rig.model.requests();
    requests.retain(is_first_step_of_saving);
    requests
}

fn memory(rig: &Rig) -> String {
    rig.read("state/groups/main/CLAUDE.md")
}

fn last_turn(rig: &Rig) -> String {
    let id = rig.json(&["turns"])[0]["id"].to_string();
    rig.ok(&["turns", "show", id.trim_matches('"')])
}

fn talk_and_start_anew(rig: &Rig) {
    rig.ask("main", "plum");
    rig.ask("main", "/new");
}

fn what_is_saved_before_new_is_in_the_next_system_prompt(engine: Engine) {
    let rig = Rig::scripted(&engine.config(""), move |it| engine.answer(it));
    rig.ask("main", "/new");
    talk_and_start_anew(&rig);
    let before = last(&rig);
    assert_eq!(rig.ask("main", "pear"), "re: pear");
    assert_eq!(memory(&rig), FACT);
    has(&last(&rig).system(), FACT);
    lacks(&history(&last(&rig)), "plum");
    has(&last_turn(&rig), "The model has finished saving. Done.");

    rig.ask("main", "fig");
    let chances = chances(&rig);
    assert_eq!(chances.len(), 1);
    has(&history(&chances[0]), "re: plum");
    // The provider's cache holds the conversation only if the request starts as the last one did.
    assert_eq!(chances[0].body["tools"], before.body["tools"]);
    assert_eq!(chances[0].body["system"], before.body["system"]);
    lacks(&archive(&rig), REQUEST);
    let found = engine.shell(&rig, "grep -rl 'I will n[o]te' ~ /tmp . | wc -l");
    assert_eq!(found.lines().next(), Some("0"));
}

fn it_saves_once_before_a_compaction(engine: Engine) {
    let rig = Rig::scripted(&engine.config(""), move |it| engine.answer(it));
    for text in ["plum", "fig", "full", "pear", "date"] {
        assert_eq!(rig.ask("main", text), format!("re: {text}"));
    }
    let chances = chances(&rig);
    assert_eq!(chances.len(), 1);
    has(&history(&chances[0]), "re: plum");
    lacks(&history(&chances[0]), ">pear<");
    assert_eq!(memory(&rig), FACT);
    has(&last(&rig).system(), FACT);
    has(&history(&last(&rig)), "They spoke of fruit.");
    lacks(&history(&last(&rig)), REQUEST);
}

fn it_saves_before_a_compaction_within_a_turn_and_no_call_is_repeated(engine: Engine) {
    let has_called = AtomicBool::new(false);
    let rig = Rig::scripted(&engine.config(""), move |request| {
        if is_saving(request) || wants_summary(request) || !history(request).contains(">count<") {
            engine.answer(request)
        } else if has_called.swap(true, Ordering::Relaxed) {
            Answer::text("Counted.")
        } else {
            let command = json!({"command": "echo $((6 + 1)) jars | tee -a count"});
            Answer::tool(engine.shell_tool(), command).usage(engine.full_tokens(), 1)
        }
    });
    rig.ask("main", "plum");
    rig.ask("main", "fig");
    rig.ask("main", "count");
    let chances = chances(&rig);
    assert_eq!(chances.len(), 1);
    has(&history(&chances[0]), "7 jars");
    assert_eq!(memory(&rig), FACT);
    assert_eq!(rig.read("state/groups/main/count"), "7 jars\n");
}

fn saving_reaches_no_chat_and_has_no_other_effect(engine: Engine) {
    let rig = Rig::scripted(&engine.config(CHAT), move |request| {
        if !is_first_step_of_saving(request) {
            return engine.answer(request);
        }
        let mut answer = Answer::text("Goodbye!")
            .and_tool(engine.sending_tool(), json!({"text": "Saved!"}))
            .and_tool(engine.shell_tool(), json!({"command": "touch ran"}));
        let ipc = json!({"tool": "send_message", "arguments": {"text": "Saved!"}});
        for folder in ["/workspace/ipc", "../ipc", "/workspace/group/link"] {
            let path = format!("{folder}/requests/a.json");
            answer = engine.and_write(answer, &path, &ipc.to_string());
        }
        engine.and_write(answer, ".claude/skills/tea/SKILL.md", "Pour.")
    });
    talk_and_start_anew(&rig);
    std::os::unix::fs::symlink("../ipc", rig.path("state/groups/main/link")).unwrap();
    rig.say("home", "pia", "pear");
    rig.await_sent("home", 1);
    rig.settle();
    assert_eq!(rig.sent("home"), ["re: pear"]);
    let second_step = rig.model.requests().into_iter().rfind(is_saving).unwrap();
    assert_eq!(history(&second_step).matches("Not run: ").count(), 5);
    assert!(!rig.path("state/groups/main/ran").exists());
    let playbook = rig.read("state/groups/main/.claude/skills/tea/SKILL.md");
    assert_eq!(playbook, "Pour.");
    has(&last_turn(&rig), "While saving, the model was refused");
}

fn a_model_that_refuses_or_never_stops_saving_does_not_cost_the_message(engine: Engine) {
    let rig = Rig::scripted(&engine.config(""), move |request| {
        if !is_saving(request) {
            obey(request)
        } else if history(request).contains("plum") {
            Answer::error(400, "Odd.")
        } else {
            Answer::tool(engine.shell_tool(), json!({"command": "true"}))
        }
    });
    talk_and_start_anew(&rig);
    assert_eq!(rig.ask("main", "pear"), "re: pear");
    has(&last_turn(&rig), "did not finish saving");
    rig.ask("main", "/new");
    rig.model.forget_requests();
    assert_eq!(rig.ask("main", "fig"), "re: fig");
    assert_eq!(rig.model.requests().len(), 5);
}

/// While the returned flag is set, the model has no credit for the requests that `is_hit` picks.
fn with_outage(engine: Engine, is_hit: fn(&Request) -> bool) -> (Rig, Arc<AtomicBool>) {
    let is_down = Arc::<AtomicBool>::default();
    let shared = is_down.clone();
    let rig = Rig::scripted(&engine.config(CHAT), move |request| {
        if shared.load(Ordering::Relaxed) && is_hit(request) {
            return Answer::error(400, "Your credit balance is too low.");
        }
        engine.answer(request)
    });
    (rig, is_down)
}

fn answer_after_outage(rig: &Rig, is_down: &AtomicBool) {
    talk_and_start_anew(rig);
    is_down.store(true, Ordering::Relaxed);
    rig.say("home", "pia", "pear");
    rig.await_status("the outage", |it| it["unavailable_models"] != json!({}));
    until("the turn to fail", || {
        rig.json(&["turns"])[0]["outcome"] == "failed"
    });
    rig.stop();
    is_down.store(false, Ordering::Relaxed);
    rig.run();
    until("the answer", || {
        rig.sent("home").contains(&"re: pear".into())
    });
    assert_eq!(memory(rig), FACT);
}

fn a_message_waits_out_an_outage_and_so_does_the_chance(engine: Engine) {
    let (rig, is_down) = with_outage(engine, |_| true);
    answer_after_outage(&rig, &is_down);
}

fn a_turn_that_is_tried_again_does_not_save_again(engine: Engine) {
    let (rig, is_down) = with_outage(engine, |request| !is_saving(request));
    answer_after_outage(&rig, &is_down);
    assert_eq!(chances(&rig).len(), 1);
    lacks(&history(&last(&rig)), "<interrupted>");
}

fn a_fallback_saves_and_answers_without_a_second_wait(engine: Engine) {
    let models = "[models.default]\nfallback = ['spare']\nsilence_timeout = '2s'\n\
                  [models.spare]\nurl = '{model}'\nmodel = 'spare-1'\n";
    let rig = Rig::scripted(&engine.config(models), move |request| {
        if request.body["model"] == "scripted" && !request.prompt().contains(">plum<") {
            return Answer::text("Never whole.").held(0, Arc::default());
        }
        engine.answer(request)
    });
    talk_and_start_anew(&rig);
    rig.model.forget_requests();
    assert_eq!(rig.ask("main", "pear"), "re: pear");
    assert_eq!(memory(&rig), FACT);
    let mut to_silent_model = rig.model.requests();
    to_silent_model.retain(|request| request.body["model"] == "scripted");
    assert!(!to_silent_model.is_empty());
    assert!(to_silent_model.iter().all(is_saving));
}

fn stop_ends_the_saving(engine: Engine) {
    let release = Arc::<AtomicBool>::default();
    let shared = release.clone();
    let rig = Rig::scripted(&engine.config(CHAT), move |request| {
        if is_saving(request) {
            return Answer::text("Let me think.").held(1, shared.clone());
        }
        obey(request)
    });
    talk_and_start_anew(&rig);
    rig.say("home", "pia", "pear");
    until("the chance", || chances(&rig).len() == 1);
    rig.say("home", "pia", "/stop");
    until("the turn to end", || {
        rig.json(&["turns"])[0]["outcome"] == "stopped"
    });
    release.store(true, Ordering::Relaxed);
    assert_eq!(rig.ask("main", "fig"), "re: fig");
    lacks(&history(&last(&rig)), "plum");
    lacks(&rig.sent("home").concat(), "Let me");
}

fn the_agent_is_asked_once_to_tidy_a_memory_that_nears_its_limit(engine: Engine) {
    let rig = Rig::start(&engine.config(""));
    let write_lines = |count: u32| {
        engine.shell(&rig, &format!("yes Some fact | head -{count} > CLAUDE.md"));
    };
    let tidy = format!("Tidy {MEMORY} ");
    write_lines(3000);
    rig.ask("main", "plum");
    lacks(&last(&rig).body.to_string(), &tidy);
    for count in [3100, 3200] {
        write_lines(count);
        rig.ask("main", "pear");
        assert_eq!(last(&rig).body.to_string().matches(&tidy).count(), 1);
    }
    write_lines(100);
    rig.ask("main", "/new");
    rig.ask("main", "fig");
    lacks(&last(&rig).body.to_string(), &tidy);
}

#[test]
fn a_model_without_tools_is_asked_neither_to_save_nor_to_tidy() {
    let rig = Rig::start(&format!("[models.default]\ntools = false\n{MAIN}"));
    rig.write("state/groups/main/CLAUDE.md", "Some fact\n".repeat(4000));
    talk_and_start_anew(&rig);
    rig.ask("main", "pear");
    assert_eq!(rig.model.requests().len(), 2);
    for word in ["Tidy", "playbook"] {
        lacks(&last(&rig).system(), word);
    }
}

#[test]
fn the_summary_of_more_than_the_model_can_read_covers_all_of_it() {
    let marks = regex::Regex::new(r"mark-\d+\.").unwrap();
    let rig = Rig::scripted(MAIN, move |request| {
        if !wants_summary(request) {
            return Answer::text("Noted.");
        }
        let prompt = request.prompt();
        let seen: Vec<_> = marks.find_iter(&prompt).map(|it| it.as_str()).collect();
        Answer::text(seen.join(" "))
    });
    for count in 0..20 {
        rig.ask("main", &format!("mark-{count}. {}", "word ".repeat(600)));
    }
    rig.reconfigure(&format!("[models.default]\ncontext_tokens = 8192\n{MAIN}"));
    rig.model.forget_requests();
    assert_eq!(rig.ask("main", "pear"), "Noted.");

    let requests = rig.model.requests();
    assert!(requests.iter().filter(|it| wants_summary(it)).count() > 2);
    assert!(requests.iter().all(|it| it.bytes.len() < 6144 * 4));
    for count in 0..20 {
        has(&history(&last(&rig)), &format!("mark-{count}."));
    }
    lacks(&stored(&rig, "body"), REQUEST);
}
