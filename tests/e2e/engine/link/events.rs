//! What the engines report about a turn.

use serde_json::{Value, json};

use super::support::{Engine, calls, events, newest_turn, texts};
use crate::{
    engine::{APIS, MAIN, answer_first, has, lacks, last},
    harness::{Answer, Request, Rig, script::obey},
};

with_each_engine!(
    a_turn_is_recorded_in_order_with_whole_arguments_and_results,
    each_call_is_recorded_once_wherever_it_ends,
    an_isolated_turn_is_recorded_with_its_retries,
    a_compaction_is_noted_with_its_summary,
);

fn newest_events(rig: &Rig) -> Vec<Value> {
    events(rig, &newest_turn(rig))
}

fn a_turn_is_recorded_in_order_with_whole_arguments_and_results(engine: Engine) {
    let arguments = json!({"command": format!("echo plum # {}", "long ".repeat(1000))});
    let rig = engine.start(vec![
        Answer::text("Let me look.").and_tool(engine.shell_tool(), arguments.clone()),
        engine.run("echo oops; exit 3"),
        engine.run("grep pear /dev/null"),
        Answer::text("Done."),
    ]);
    rig.write("state/groups/main/CLAUDE.md", "Pia likes tea.");
    assert_eq!(rig.ask("main", "go"), "Let me look.\n\nDone.");

    let events = newest_events(&rig);
    let mut types: Vec<_> = events.iter().map(|event| &event["type"]).collect();
    types.retain(|kind| *kind != "tokens");
    let expected = "prompt instructions text call result call result call result text end";
    assert_eq!(types, Vec::from_iter(expected.split(' ')));

    let instructions = texts(&events, "instructions")[0];
    has(instructions, "Pia likes tea.");
    has(&last(&rig).system(), instructions);
    assert_eq!(texts(&events, "text"), ["Let me look.", "Done."]);

    let calls = calls(&events);
    assert_eq!(calls[0].arguments, arguments.to_string());
    let outputs: Vec<_> = calls.iter().map(|call| call.output.clone()).collect();
    assert_eq!(outputs, last(&rig).results());
    let failed: Vec<_> = calls.iter().map(|call| call.failed).collect();
    assert_eq!(failed, [false, true, true]);
}

fn each_call_is_recorded_once_wherever_it_ends(engine: Engine) {
    let rig = engine.start(vec![
        Answer::tool(engine.host_tool("list_tasks"), json!({})),
        Answer::tool(engine.host_tool("no_such_tool"), json!({"size": 1})),
        Answer::tool("unheard_of", json!({})),
        Answer::tool(engine.shell_tool(), json!({"comand": "true"})),
        Answer::text("Done."),
    ]);
    rig.ask("main", "go");
    let calls = calls(&newest_events(&rig));
    let recorded: Vec<_> = calls
        .iter()
        .map(|call| (&*call.tool, call.failed))
        .collect();
    let expected = [
        ("list_tasks", false),
        ("no_such_tool", true),
        ("unheard_of", true),
        (engine.shell_tool(), true),
    ];
    assert_eq!(recorded, expected);
}

fn an_isolated_turn_is_recorded_with_its_retries(engine: Engine) {
    let schedule = "[schedules.aside]\ngroup = 'main'\nevery = '100d'\nprompt = 'quince'\ncontext = 'isolated'";
    let answers = vec![Answer::error(529, "overloaded"), engine.run("echo fig")];
    let rig = Rig::scripted(&engine.config(schedule), answer_first(answers));
    rig.ok(&["tasks", "run", "aside"]);
    rig.await_sent("home", 1);

    let events = newest_events(&rig);
    assert_eq!(texts(&events, "instructions").len(), 1);
    has(texts(&events, "note")[0], "529");
    has(&calls(&events)[0].output, "fig");
    has(texts(&events, "text")[0], "fig");
}

fn a_compaction_is_noted_with_its_summary(engine: Engine) {
    let rig = Rig::scripted(&engine.config(""), move |request: &Request| {
        let prompt = request.prompt();
        let wants_summary = match engine {
            Engine::Builtin => request.system().starts_with("Summarise"),
            Engine::ClaudeCode => prompt.contains("<summary>"),
        };
        if wants_summary {
            Answer::text("<summary>They spoke of fruit.</summary>")
        } else if prompt.contains(">full<") {
            obey(request).usage(195_000, 1)
        } else {
            obey(request)
        }
    });
    for text in ["plum", "fig", "full", "pear"] {
        rig.ask("main", text);
    }
    let events = newest_events(&rig);
    has(&texts(&events, "note").concat(), "They spoke of fruit.");
    assert_eq!(texts(&events, "text"), ["re: pear"]);
}

#[test]
fn the_calls_of_a_subagent_of_claude_code_are_recorded() {
    let engine = Engine::ClaudeCode;
    let task =
        json!({"description": "Count", "prompt": "Count", "subagent_type": "general-purpose"});
    let rig = engine.start(vec![
        Answer::tool("Agent", task),
        engine.run("echo seven"),
        Answer::text("Seven loaves."),
        Answer::text("Done."),
    ]);
    assert_eq!(rig.ask("main", "go"), "Done.");
    let calls = calls(&newest_events(&rig));
    has(&calls[0].output, "Seven loaves.");
    assert_eq!(calls[1].output, "seven");
}

#[test]
fn calls_that_were_not_run_are_recorded_and_reasoning_is_not() {
    let answer = |arguments: &str, finish_reason: &str| {
        let function = json!({"name": "send_message", "arguments": arguments});
        let message = json!({
            "content": "<think>Hmm.</think>Sending.",
            "reasoning_content": "Hmm.",
            "tool_calls": [{"id": "same", "function": function}],
        });
        let choice = json!({"message": message, "finish_reason": finish_reason});
        Answer::raw(200, json!({"choices": [choice]}))
    };
    let answers = vec![answer("{\"text\": ", "tool_calls"), answer("{}", "length")];
    let rig = Rig::scripted(
        &format!("{}max_output_tokens = 99\n{MAIN}", APIS[1]),
        answer_first(answers),
    );
    rig.ask("main", "go");

    let events = newest_events(&rig);
    let calls = calls(&events);
    assert_eq!(calls[0].arguments, "{\"text\": ");
    has(&calls[0].output, "must be a JSON object");
    has(&calls[1].output, "Not run");
    assert!(calls.iter().all(|call| call.failed));
    assert_eq!(texts(&events, "text")[0], "Sending.");
    lacks(&json!(events).to_string(), "Hmm.");
}

#[test]
fn a_search_by_the_provider_is_recorded_across_a_pause() {
    let text = |text: &str| json!({"type": "text", "text": text});
    let search = json!({"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "rye"}});
    let found = json!({"type": "web_search_tool_result", "tool_use_id": "s1", "content": [{"title": "Rye"}]});
    let paused = json!({"content": [text("Let me see."), search], "stop_reason": "pause_turn"});
    let finished = json!({"content": [found, text("A grain.")], "stop_reason": "end_turn"});
    let answers = vec![Answer::raw(200, paused), Answer::raw(200, finished)];
    let rig = Rig::scripted(&format!("{MAIN}network = 'public'"), answer_first(answers));
    assert_eq!(rig.ask("main", "What is rye?"), "Let me see.\n\nA grain.");

    let events = newest_events(&rig);
    assert_eq!(texts(&events, "text"), ["Let me see.", "A grain."]);
    let search = &calls(&events)[0];
    assert_eq!(search.tool, "web_search");
    assert_eq!(search.arguments, r#"{"query":"rye"}"#);
    assert_eq!(search.output, r#"[{"title":"Rye"}]"#);
}

#[test]
fn giving_up_tools_and_archiving_are_noted_and_the_new_instructions_are_recorded() {
    let refusal = Answer::error(400, "scripted does not support tools");
    let rig = Engine::Builtin.start(vec![refusal]);
    rig.ask("main", "one");
    let events = newest_events(&rig);
    has(texts(&events, "note")[0], "without tools");
    assert_eq!(texts(&events, "instructions")[1], last(&rig).system());

    rig.ask("main", "/new");
    rig.ask("main", "two");
    has(texts(&newest_events(&rig), "note")[0], "Archived");
}
