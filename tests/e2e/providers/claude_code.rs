//! Claude Code against the strict Anthropic server.

use super::strict::{Server, anthropic::ANTHROPIC};
use crate::{
    claude_code::{SCOPE, config},
    engine::{has, history},
    harness::{Rig, script::obey},
};

#[test]
fn only_a_change_of_its_tools_costs_a_refused_request_and_the_talk_is_kept() {
    let server = Server::start(ANTHROPIC, obey);
    let model = server.config("strict");
    let with = |keys: &str| config(&format!("model = 'strict'\n{keys}\n{model}{SCOPE}"));
    let restart = |rig: &Rig| {
        rig.stop();
        rig.run();
    };
    let rig = Rig::start(&with(""));
    rig.ask("main", "plum");
    rig.ask("main", r#"call: Bash {"command": "echo Tea. > CLAUDE.md"}"#);
    rig.ask("main", "pear");
    rig.reconfigure(&with("instructions = 'Be brief.'"));
    rig.ask("main", "fig");
    restart(&rig);
    rig.write(
        "state/groups/main/.claude/skills/bread/SKILL.md",
        "---\ndescription: Bakes bread\n---\nUse rye flour.",
    );
    assert_eq!(rig.ask("main", "date"), "re: date");
    let refusals = server.state.refusals();
    assert!(refusals.is_empty(), "{refusals:?}");
    let last_history = || history(&server.model.requests().pop().unwrap());
    assert_eq!(last_history().matches(r#""signature":"#).count(), 5);

    rig.reconfigure(&with("scopes = ['site']"));
    assert_eq!(rig.ask("main", "lime"), "re: lime");
    restart(&rig);
    assert_eq!(rig.ask("main", "kiwi"), "re: kiwi");
    has(&last_history(), "re: plum");
    let refusals = server.state.refusals();
    assert_eq!(refusals.len(), 1, "{refusals:?}");
}
