//! `find_tools` and `call_tool`, in the place of many scoped tools.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::{MAIN, has, lacks, last};
use crate::{
    claude_code,
    harness::{
        Answer, HOME, Request, Rig,
        script::{asked, obey},
        sizes::{plain_tools, scope_with},
        wait,
    },
};

/// The scopes `pantry`, with 200 plain tools, and `oven`, with one that has an awkward schema.
fn scopes(rig: &Rig) -> String {
    let properties = json!({"$heat": {"type": "integer"}, "owner": {"type": "string"}});
    let bake = json!({
        "name": "bake.bread",
        "description": "Heats the oven for a loaf.",
        "inputSchema": {"type": "object", "properties": properties, "required": ["$heat"]},
    });
    let pantry = scope_with(rig, "pantry", &plain_tools(200));
    let oven = scope_with(rig, "oven", &[bake]);
    format!("{pantry}description = 'Our jars.'\n{oven}pin.owner = 'acme'\n")
}

fn start(script: impl Fn(&Request) -> Answer + Send + Sync + 'static, more: &str) -> Rig {
    let rig = Rig::new(script);
    rig.configure(&format!("{}{more}", scopes(&rig)));
    rig.run();
    rig
}

const BOTH: &str = "scopes = ['pantry', 'oven']\n";

/// On `loaf`, it calls the first tool that it finds. It knows nothing else of that tool.
fn find_and_call(request: &Request) -> Answer {
    if asked(request) != ["loaf"] {
        return obey(request);
    }
    let tools = request.tools();
    let named = |end: &str| tools.iter().find(|name| name.ends_with(end)).unwrap();
    match &request.results()[..] {
        [] => Answer::tool(named("find_tools"), json!({"query": "heating a loaf"})),
        [found] => {
            let tool: Value = serde_json::from_str(found.lines().next().unwrap()).unwrap();
            let argument = tool["inputSchema"]["required"][0].as_str().unwrap();
            let call = json!({"name": tool["name"], "arguments": {argument: 220}});
            Answer::tool(named("call_tool"), call)
        }
        _ => obey(request),
    }
}

/// The tools that the record of the newest turn names.
fn recorded_calls(rig: &Rig) -> Vec<Value> {
    let id = rig.json(&["turns"])[0]["id"].as_str().unwrap().to_owned();
    let turn = rig.json(&["turns", "show", &id]);
    let events = turn["events"].as_array().unwrap().iter();
    let calls = events.filter(|event| event["type"] == "call");
    calls.map(|call| call["tool"].clone()).collect()
}

fn uses_a_tool_and_keeps_its_prefix(group: &str) {
    let rig = start(find_and_call, "");
    let configure = |keys: &str| rig.reconfigure(&format!("{group}{keys}{}", scopes(&rig)));
    configure(BOTH);
    has(&rig.ask("main", "loaf"), "bake.bread has run");
    let first = rig.model.requests().remove(0);
    assert_eq!(rig.model.requests().len(), 3);
    for part in [
        "Our jars.",
        "oven__*:\nbake.bread",
        "count_the_jars_on_0000",
    ] {
        has(&first.system(), part);
    }
    lacks(&first.system(), "are down");
    lacks(&first.tools().join(" "), "jars");
    let sent = &rig.lines("tools/calls.jsonl")[0]["arguments"];
    assert_eq!(*sent, json!({"$heat": 220, "owner": "acme"}));
    assert_eq!(recorded_calls(&rig), ["find_tools", "oven__bake.bread"]);

    configure("scopes = ['pantry']\n");
    rig.ask("main", "hello");
    let update = last(&rig).prompt();
    has(&update, "<no-longer>oven__*:\nbake.bread");
    lacks(&update, "count_the_jars_on_0000");
    assert_eq!(last(&rig).system(), first.system());
    assert_eq!(last(&rig).body["tools"], first.body["tools"]);
}

#[test]
fn the_built_in_engine_uses_a_tool_for_one_more_model_call_and_keeps_its_prefix() {
    uses_a_tool_and_keeps_its_prefix(MAIN);
}

#[test]
fn claude_code_uses_a_tool_for_one_more_model_call_and_keeps_its_prefix() {
    uses_a_tool_and_keeps_its_prefix(&claude_code::config(""));
}

#[test]
fn a_wrong_call_gets_the_definition_or_similar_names_and_reaches_no_more_than_a_direct_one() {
    let rig = start(obey, &format!("{MAIN}{BOTH}"));
    let call = |arguments: Value| rig.ask("main", &format!("call: call_tool {arguments}"));
    let bake = |arguments| call(json!({"name": "oven__bake.bread", "arguments": arguments}));
    let definition = r#""required":["$heat"]"#;

    let unknown = bake(json!({"degrees": 1}));
    has(&unknown, "`degrees` is not allowed");
    has(&unknown, definition);
    lacks(&unknown, "owner");
    has(&bake(json!("hot")), definition);
    let misspelt = call(json!({"name": "bake_bread", "arguments": {}}));
    has(&misspelt, "similar names");
    has(&misspelt, definition);
    for malformed in [
        json!({"name": "oven__bake.bread", "$heat": 1}),
        json!({"name": "call_tool"}),
    ] {
        has(&call(malformed), "takes only `name`");
    }
    has(&call(json!({"name": "list_chats"})), "only an admin");
    has(&rig.ask("main", "call: find_tools {}"), "takes `query`");
    assert_eq!(rig.lines("tools/calls.jsonl"), [] as [Value; 0]);

    let failed = bake(json!({}));
    has(&failed, "$heat is missing");
    has(&failed, definition);
    let rewritten =
        json!({"name": "oven__bake_bread", "arguments": r#"{"$heat": 1, "owner": "x"}"#});
    assert_eq!(call(rewritten), "bake.bread has run");
    let sent = &rig.lines("tools/calls.jsonl")[1]["arguments"];
    assert_eq!(*sent, json!({"$heat": 1, "owner": "acme"}));
}

#[test]
fn crossing_the_threshold_either_way_keeps_the_prefix_and_every_tool_usable() {
    let rig = start(obey, &format!("{MAIN}scopes = ['oven']"));
    let configure = |keys: &str| rig.reconfigure(&format!("{}{MAIN}{keys}", scopes(&rig)));
    let keeps_prefix_of = |first: &Request| {
        assert_eq!(last(&rig).system(), first.system());
        assert_eq!(last(&rig).body["tools"], first.body["tools"]);
    };
    rig.ask("main", "hello");
    let first = last(&rig);

    configure(BOTH);
    let reply = rig.ask("main", r#"call: oven__bake_bread {"_heat": 1}"#);
    assert_eq!(reply, "bake.bread has run");
    has(&last(&rig).prompt(), r#""name":"find_tools""#);
    lacks(&last(&rig).prompt(), "unavailable");
    let find =
        json!({"name": "find_tools", "arguments": {"query": "pantry__count_the_jars_on_0199"}});
    has(
        &rig.ask("main", &format!("call: call_tool {find}")),
        "Counts jars.",
    );
    keeps_prefix_of(&first);

    rig.ask("main", "/new");
    rig.ask("main", "hello");
    let first = last(&rig);
    configure("scopes = ['oven']");
    let bake = json!({"name": "oven__bake_bread", "arguments": {"_heat": 2}});
    let reply = rig.ask("main", &format!("call: call_tool {bake}"));
    assert_eq!(reply, "bake.bread has run");
    has(&last(&rig).prompt(), "Heats the oven");
    keeps_prefix_of(&first);
}

#[test]
fn a_call_waits_for_its_approval_and_is_not_repeated_when_its_turn_is_tried_again() {
    let has_failed = AtomicBool::new(false);
    let fail_once = move |request: &Request| {
        if request.results().len() == 2 && !has_failed.swap(true, Ordering::Relaxed) {
            return Answer::error(401, "invalid x-api-key");
        }
        find_and_call(request)
    };
    let rule = "rules.'bake.bread'.approve = true\n";
    let rig = start(fail_once, &format!("{rule}{HOME}{BOTH}"));
    rig.say("home", "pia", "loaf");
    let code = wait("the request", || {
        rig.json(&["approve"])[0]["code"].as_str().map(String::from)
    });
    has(&rig.ok(&["approve"]), "oven__bake.bread");
    assert_eq!(rig.lines("tools/calls.jsonl").len(), 0);
    rig.ok(&["approve", &code]);
    wait("the reply", || {
        rig.sent("home").concat().contains("has run").then_some(())
    });
    assert_eq!(rig.model.requests().len(), 6);
    assert_eq!(rig.lines("tools/calls.jsonl").len(), 1);
}

#[test]
fn other_clients_keep_the_whole_list_and_a_scope_that_is_down_is_still_told() {
    let group = format!("[daemon]\nlisten = '127.0.0.1:{{port}}'\n{MAIN}{BOTH}token.env = 'TOKEN'");
    let rig = start(obey, &group);
    assert_eq!(rig.mcp("main/pantry").tools().len(), 200);
    let outside = rig.outside("/mcp/main");
    let tools = outside.tools();
    assert!(tools.len() > 201 && !tools.contains(&"find_tools".into()));
    let refusal = outside.call("call_tool", json!({"name": "list_tasks"}));
    has(&refusal.unwrap_err(), "there is no tool");

    let broken = scopes(&rig).replace("oven.json", "missing.json");
    rig.configure(&format!("{broken}{group}"));
    rig.ok(&["reload"]);
    rig.ask("main", "hello");
    has(&last(&rig).system(), "The tools oven__* are down");
    lacks(&last(&rig).system(), "pantry__* are down");
}
