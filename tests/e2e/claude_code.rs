//! `engine = "claude-code"`, with the real program and a scripted model.

mod faults;
mod replies;

use serde_json::{Value, json};

use crate::{
    engine::{MAIN, archive, has, history, lacks, last, stored},
    harness::{Answer, KEY, Request, Rig, TOKEN, script::obey, test_tool},
    image::Site,
};

pub const SCOPE: &str =
    "[scopes.site]\nskill = 'tools'\ntools = ['issues']\npin = { owner = 'acme' }\n";

/// A group `main` that uses Claude Code. `more` continues the group's table.
pub fn config(more: &str) -> String {
    let claude = test_tool("claude/node_modules");
    format!(
        "sandbox.path = ['/workspace/extra/claude/.bin', '/usr/bin', '/bin']\n{MAIN}engine = 'claude-code'\n\
         mounts = [{{ host = '{}', name = 'claude' }}]\n{more}",
        claude.display()
    )
}

fn shell(rig: &Rig, command: &str) -> String {
    rig.ask(
        "main",
        &format!("call: Bash {}", json!({"command": command})),
    )
}

/// The id of the Claude Code process that runs the group's turns.
fn process_id(rig: &Rig) -> String {
    shell(rig, "echo $PPID").lines().next().unwrap().into()
}

#[test]
fn it_runs_its_own_and_scoped_tools_with_no_key_inside_and_is_metered_and_audited() {
    let rig = Rig::start(&config(&format!("scopes = ['site']\n{SCOPE}")));
    has(
        &rig.ask(
            "main",
            r#"call: mcp__nonnaclaw__site__issues {"repo": "shop"}"#,
        ),
        "acme",
    );
    let environment = shell(&rig, "cat /proc/$PPID/environ | tr '\\0' ' '");
    has(&environment, "ANTHROPIC_BASE_URL");
    lacks(&history(&last(&rig)), KEY);
    assert_eq!(last(&rig).header("x-api-key"), Some(KEY));

    let tools = last(&rig).tools().join(" ");
    has(&tools, "mcp__nonnaclaw__send_message");
    for tool in [
        "Cron",
        "ScheduleWakeup",
        "SendMessage",
        "WebFetch",
        "WebSearch",
    ] {
        lacks(&tools, tool);
    }
    assert_eq!(rig.audit("tokens").len(), rig.model.requests().len());
    has(&json!(rig.audit("tool")).to_string(), "/proc/$PPID/environ");
    assert_eq!(rig.audit("refusal"), [] as [Value; 0]);
}

#[test]
fn with_a_network_it_reaches_the_web_and_still_its_model_and_tools() {
    let site = Site::start("fresh bread");
    let rig = Rig::start(&config(&format!("network = ['{}']", site.address)));
    has(
        &shell(&rig, &format!("curl -s http://{}/", site.address)),
        "fresh bread",
    );
    for tool in ["WebFetch", "mcp__nonnaclaw__send_message"] {
        has(&last(&rig).tools().join(" "), tool);
    }
    assert_eq!(rig.audit("refusal"), [] as [Value; 0]);
}

#[test]
fn an_oauth_token_is_added_on_the_host() {
    let model = "model = 'max'\n[models.max]\nurl = '{model}'\nmodel = 'scripted'\noauth_token = { env = 'TOKEN' }";
    let rig = Rig::start(&config(model));
    assert_eq!(rig.ask("main", "hello"), "re: hello");
    assert_eq!(
        last(&rig).header("authorization"),
        Some(&*format!("Bearer {TOKEN}"))
    );
    has(last(&rig).header("anthropic-beta").unwrap(), "oauth");
}

#[test]
fn its_process_is_kept_between_turns_and_its_conversation_across_a_restart() {
    let rig = Rig::start(&config(""));
    rig.ask("main", "the word is plum");
    assert_eq!(process_id(&rig), process_id(&rig));
    rig.ask("main", "and pear");
    rig.stop();
    rig.run();
    assert_eq!(rig.ask("main", "which words?"), "re: which words?");
    for said in ["re: the word is plum", "re: and pear"] {
        has(&history(&last(&rig)), said);
    }

    rig.ask("main", "/new");
    rig.ask("main", "and now?");
    lacks(&history(&last(&rig)), "plum");
    has(&archive(&rig), "re: the word is plum");
}

#[test]
fn changes_are_told_in_a_message_and_the_system_prompt_is_renewed_by_new() {
    let rig = Rig::start(&config(SCOPE));
    let process = process_id(&rig);
    let system = last(&rig).body["system"].clone();
    shell(&rig, "echo Pia likes $((6 + 1)) teas. > CLAUDE.md");
    assert_eq!(process_id(&rig), process);
    rig.reconfigure(&config(&format!(
        "instructions = 'Be brief.'\nscopes = ['site']\n{SCOPE}"
    )));
    rig.ask("main", "two");
    assert_eq!(last(&rig).body["system"], system);
    has(&last(&rig).prompt(), "Be brief.");
    has(&last(&rig).tools().join(" "), "site__issues");
    assert_eq!(history(&last(&rig)).matches("7 teas").count(), 1);

    rig.ask("main", "/new");
    rig.ask("main", "three");
    has(&last(&rig).system(), "7 teas");
    lacks(&history(&last(&rig)), "7 teas");
}

#[test]
fn a_position_that_was_stored_without_a_system_prompt_resumes() {
    let rig = Rig::start(&config(""));
    rig.ask("main", "plum");
    rig.stop();
    stored(&rig, "json_remove(body, '$.briefing', '$.needs_renewal')");
    rig.write("state/groups/main/CLAUDE.md", "Pia likes tea.");
    rig.run();
    assert_eq!(rig.ask("main", "pear"), "re: pear");
    has(&history(&last(&rig)), "re: plum");
    has(&last(&rig).system(), "Pia likes tea.");
    lacks(&history(&last(&rig)), "Pia likes tea.");
}

#[test]
fn effort_and_an_output_limit_that_leaves_room_reach_the_model() {
    let with = |keys: &str| config(&format!("[models.default]\neffort = 'low'\n{keys}"));
    let rig = Rig::start(&with(""));
    for (keys, limit) in [
        ("context_tokens = 200000", 32_000),
        ("context_tokens = 200000\nmax_output_tokens = 64000", 64_000),
        ("context_tokens = 64000\nmax_output_tokens = 32000", 16_000),
    ] {
        rig.reconfigure(&with(keys));
        rig.ask("main", "hello");
        assert_eq!(last(&rig).body["max_tokens"], limit);
        assert_eq!(last(&rig).body["output_config"]["effort"], "low");
    }
}

#[test]
fn subagents_and_the_groups_skills_work() {
    let rig = Rig::scripted(&config(""), |request: &Request| match request.prompt() {
        prompt if prompt.contains("Count the loaves") && !prompt.contains("<chat") => {
            Answer::text("Seven loaves.")
        }
        prompt if prompt.contains("Use rye flour.") => Answer::text("I use rye."),
        _ => obey(request),
    });
    let task = json!({"description": "Count", "prompt": "Count the loaves", "subagent_type": "Explore", "model": "haiku"});
    has(
        &rig.ask("main", &format!("call: Agent {task}")),
        "Seven loaves.",
    );
    assert!(
        rig.model
            .requests()
            .iter()
            .all(|request| request.body["model"] == "scripted")
    );

    rig.write(
        "state/groups/main/.claude/skills/bread/SKILL.md",
        "---\ndescription: Bakes bread\n---\nUse rye flour.",
    );
    rig.ask("main", r#"call: Skill {"skill": "bread"}"#);
    for part in ["Bakes bread", "Use rye flour."] {
        has(&history(&last(&rig)), part);
    }
}

#[test]
fn a_path_in_a_message_stays_text() {
    let rig = Rig::start(&config(""));
    shell(&rig, "echo 6 | tr 6 7 | sed s/7/seven/ > diary");
    rig.ask("main", "/new");
    rig.ask("main", "see @diary and @/workspace/group/diary please");
    lacks(&history(&last(&rig)), "seven");
}

#[test]
fn a_stale_conversation_is_recovered_and_a_failed_turn_leaves_nothing_in_it() {
    let rig = Rig::scripted(&config(""), |request| match request.prompt() {
        prompt if prompt.contains("doomed") => Answer::error(404, "no such model"),
        _ => obey(request),
    });
    rig.ask("main", "plum");
    rig.fails(&["chat", "-g", "main", "-m", "doomed"]);
    assert_eq!(rig.ask("main", "pear"), "re: pear");
    has(&history(&last(&rig)), "re: plum");
    lacks(&history(&last(&rig)), "doomed");

    stored(
        &rig,
        "json_set(body, '$.session', '0b0e1111-1111-4111-8111-111111111111')",
    );
    let reply = rig.ask("main", "fig");
    has(&reply, "re: fig");
    has(&reply, "started afresh");
    assert_eq!(rig.ask("main", "date"), "re: date");
}

#[test]
fn a_conversation_that_it_has_compacted_keeps_its_updates_and_resumes() {
    let rig = Rig::scripted(&config(""), |request| match request.prompt() {
        prompt if prompt.contains("<summary>") => {
            Answer::text("<summary>They spoke of fruit.</summary>")
        }
        prompt if prompt.contains(">full<") => obey(request).usage(195_000, 1),
        _ => obey(request),
    });
    rig.ask("main", "plum");
    rig.write("state/groups/main/CLAUDE.md", "Pia likes tea.");
    for text in ["fig", "full", "pear"] {
        rig.ask("main", text);
    }
    lacks(&history(&last(&rig)), ">fig<");
    has(&history(&last(&rig)), "Pia likes tea.");
    lacks(&last(&rig).body["system"].to_string(), "Pia likes tea.");
    rig.stop();
    rig.run();
    assert_eq!(rig.ask("main", "date"), "re: date");
    has(&last(&rig).body["system"].to_string(), "Pia likes tea.");
    for part in ["They spoke of fruit.", "re: pear"] {
        has(&history(&last(&rig)), part);
    }
}

#[test]
fn an_isolated_turn_is_kept_apart() {
    let schedule = "[schedules.aside]\ngroup = 'main'\nevery = '100d'\nprompt = 'quince'\ncontext = 'isolated'";
    let rig = Rig::start(&config(&format!("chats = ['chat:home']\n{schedule}")));
    let before = process_id(&rig);
    rig.ok(&["tasks", "run", "aside"]);
    assert_eq!(rig.await_sent("home", 1), ["re: quince"]);
    lacks(&history(&last(&rig)), "PPID");
    assert_eq!(process_id(&rig), before);
    lacks(&history(&last(&rig)), "quince");
}

#[test]
fn caps_on_steps_and_time_end_its_turn() {
    // After a cap, Claude Code puts the next prompt in the message that holds the last result.
    let rig = Rig::scripted(&config("max_steps = 3"), |request| {
        match history(request).rsplit("<message ").next() {
            Some(newest) if newest.contains("for ever") => {
                Answer::tool("Bash", json!({"command": "true"}))
            }
            Some(newest) if newest.contains(">hang<") => {
                Answer::tool("Bash", json!({"command": "tail -f /dev/null"}))
            }
            Some(newest) if !newest.contains("tool_result") => {
                Answer::tool("Bash", json!({"command": "cat /proc/*/comm"}))
            }
            _ => obey(request),
        }
    });
    has(&rig.ask("main", "for ever"), "stopped after 3 steps");
    assert_eq!(rig.model.requests().len(), 3);

    rig.reconfigure(&config("turn_timeout = '8s'"));
    has(&rig.ask("main", "hang"), "ran out of time");
    let running = rig.ask("main", "what runs?");
    has(&running, "claude");
    lacks(&running, "tail");
    has(&history(&last(&rig)), "for ever");
}

#[test]
fn without_the_program_the_error_says_what_to_do() {
    let rig = Rig::start(&format!(
        "sandbox.path = ['/usr/sbin']\n{MAIN}engine = 'claude-code'"
    ));
    has(
        &rig.fails(&["chat", "-g", "main", "-m", "hello"]),
        "no `claude` on the sandbox's PATH",
    );
}
