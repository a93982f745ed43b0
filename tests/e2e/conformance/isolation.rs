//! Several clients and groups share one server, and each hears only what is its own.

use super::*;

const NARROW: &str = "
groups.other = { scopes = ['few'], token = { env = 'TOKEN' } }
groups.closed = { scopes = ['bare'], token = { env = 'TOKEN' } }
scopes.bare = { skill = 'sdk', tools = ['hold'] }
[scopes.few]
skill = 'sdk'
tools = ['hold']
resources = ['test://static-*', 'test://template/*']
prompts = ['test_simple_prompt', 'test_input_required_*']
";

fn start() -> Rig {
    Rig::start(&format!("{LISTEN}{OPEN}{}{NARROW}", on_stdio(&["--paged"])))
}

#[test]
fn progress_and_cancellation_stay_with_one_client_although_all_use_the_same_ids() {
    let rig = start();
    let server = rig.outside("/mcp/main/all");
    let clients = [
        ("a", "/mcp/main/all", &["mcp-session-id: one"][..]),
        ("b", "/mcp/main/all", &["mcp-session-id: two"]),
        ("c", "/mcp/other/few", &["mcp-session-id: one"]),
        ("d", "/mcp/main/all", &[]),
        ("e", "/mcp/main/all", &[]),
    ];
    let [mut a, b, c, d, e] = clients.map(|(label, path, headers)| {
        let mut events = Events::open(&rig, path, headers, Some(hold(label)));
        let report = events.next().unwrap()["params"].take();
        assert_eq!(
            (&report["progressToken"], &report["message"]),
            (&json!(1), &json!(label))
        );
        events
    });
    let cancel =
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}});
    assert_eq!(server.post(&cancel).status, 202);
    assert_eq!(
        server
            .clone()
            .header("mcp-session-id", "one")
            .post(&cancel)
            .status,
        202
    );
    assert_eq!(a.next(), None);
    await_journal(&server, "cancelled a");
    drop(d);
    await_journal(&server, "cancelled d");
    for (label, events) in [("b", b), ("c", c), ("e", e)] {
        server.call("release", json!({"label": label})).unwrap();
        assert_eq!(
            events
                .map(|event| event["result"]["content"][0]["text"].clone())
                .collect::<Vec<_>>(),
            [label]
        );
    }
}

#[test]
fn news_reaches_only_the_clients_whose_view_has_changed() {
    let rig = start();
    let server = rig.outside("/mcp/main/all");
    let text = "test://static-text";
    let wanted = json!({"toolsListChanged": true, "promptsListChanged": true, "resourceSubscriptions": [WATCHED, text]});
    let (mut main, accepted) = Events::listen(&rig, "/mcp/main/all", wanted.clone());
    assert_eq!(accepted, wanted);
    let (mut other, accepted) = Events::listen(&rig, "/mcp/other", wanted.clone());
    assert_eq!(accepted["resourceSubscriptions"], json!([text]));
    let (mut closed, accepted) = Events::listen(&rig, "/mcp/closed", wanted);
    assert_eq!(accepted, json!({"toolsListChanged": true}));

    for (tool, arguments, news) in [
        ("touch", json!({"uri": WATCHED}), "resources/updated"),
        ("test_trigger_tool_change", json!({}), "tools/list_changed"),
        (
            "test_trigger_prompt_change",
            json!({}),
            "prompts/list_changed",
        ),
    ] {
        server.call(tool, arguments).unwrap();
        assert_eq!(
            main.next().unwrap()["method"],
            format!("notifications/{news}")
        );
    }
    assert!(server.tools().iter().any(|tool| tool.starts_with("added_")));

    // The first that the others hear of is their own.
    server.call("touch", json!({"uri": text})).unwrap();
    assert_eq!(other.next().unwrap()["params"]["uri"], text);
    let narrow = NARROW
        .replace("tools = ['hold'] }", "tools = ['state'] }")
        .replace("groups.other", "groups.new");
    rig.reconfigure(&format!("{LISTEN}{OPEN}{}{narrow}", on_stdio(&["--paged"])));
    assert_eq!(
        closed.next().unwrap()["method"],
        "notifications/tools/list_changed"
    );
    assert!(
        other.all(|event| event["method"].is_null()),
        "a group that is gone hears only that its stream is over"
    );
}

#[test]
fn a_subscription_is_one_sessions_and_outlasts_the_servers_restart() {
    let rig = start();
    let [one, two] = ["one", "two"].map(|session| {
        rig.outside("/mcp/main/all")
            .header("mcp-session-id", session)
    });
    let text = "test://static-text";
    for (client, method, uri) in [
        (&one, "subscribe", WATCHED),
        (&two, "subscribe", WATCHED),
        (&two, "subscribe", text),
        (&two, "unsubscribe", WATCHED),
    ] {
        assert_eq!(
            client.rpc(&format!("resources/{method}"), json!({"uri": uri}))["result"],
            json!({})
        );
    }
    let [mut first, mut second] = ["mcp-session-id: one", "mcp-session-id: two"]
        .map(|header| Events::open(&rig, "/mcp/main/all", &[header], None));
    let pid = rig.status()["skills"]["sdk"]["pid"].clone();
    signal(pid.as_u64().unwrap(), rustix::process::Signal::KILL);
    rig.await_status("a new server", |status| {
        status["skills"]["sdk"]["pid"]
            .as_u64()
            .is_some_and(|new| new != pid)
    });
    let updated = |events: &mut Events| {
        events
            .find_map(|event| event["params"].get("uri").cloned())
            .unwrap()
    };
    for uri in [WATCHED, text] {
        until("a new subscription", || {
            one.call("touch", json!({"uri": uri})) == Ok("Told.".into())
        });
    }
    assert_eq!(
        (updated(&mut first), updated(&mut second)),
        (WATCHED.into(), text.into())
    );
}

#[test]
fn resources_and_prompts_are_closed_unless_granted() {
    let rig = start();
    let closed = rig.outside("/mcp/closed");
    let other = rig.outside("/mcp/other");
    let list = |client: &Endpoint, method, key, id| -> Value {
        client.rpc(method, json!({}))["result"][key]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| item[id].clone())
            .collect()
    };
    let offered = closed.rpc("initialize", json!({"protocolVersion": "2025-06-18"}))["result"]["capabilities"].take();
    assert_eq!(offered, json!({"tools": {"listChanged": true}}));
    for (method, key, id, granted) in [
        (
            "resources/list",
            "resources",
            "uri",
            json!(["test://static-text", "test://static-binary"]),
        ),
        (
            "resources/templates/list",
            "resourceTemplates",
            "uriTemplate",
            json!(["test://template/{id}/data"]),
        ),
        (
            "prompts/list",
            "prompts",
            "name",
            json!([
                "few__test_simple_prompt",
                "few__test_input_required_result_prompt"
            ]),
        ),
    ] {
        assert_eq!(
            (
                list(&closed, method, key, id),
                list(&other, method, key, id)
            ),
            (json!([]), granted)
        );
    }
    let code =
        |client: &Endpoint, method, params| client.rpc(method, params)["error"]["code"].as_i64();
    for method in ["resources/read", "resources/subscribe"] {
        assert_eq!(
            code(&other, method, json!({"uri": "test://template/1/data"})),
            None
        );
        assert_eq!(
            code(&closed, method, json!({"uri": "test://static-text"})),
            Some(-32002)
        );
        for uri in [
            WATCHED,
            "test://template/../secret",
            "test://template/%2E%2E/secret",
        ] {
            assert_eq!(
                code(&other, method, json!({"uri": uri})),
                Some(-32002),
                "{uri}"
            );
        }
    }
    assert_eq!(
        code(
            &other,
            "prompts/get",
            json!({"name": "few__test_simple_prompt"})
        ),
        None
    );
    assert_eq!(
        code(
            &closed,
            "prompts/get",
            json!({"name": "bare__test_simple_prompt"})
        ),
        Some(-32602)
    );
    for name in [
        "few__test_prompt_with_image",
        "all__test_simple_prompt",
        "test_simple_prompt",
    ] {
        assert_eq!(
            code(&other, "prompts/get", json!({"name": name})),
            Some(-32602),
            "{name}"
        );
        let completion = json!({"ref": {"type": "ref/prompt", "name": name}, "argument": {"name": "a", "value": ""}});
        assert_eq!(
            code(&other, "completion/complete", completion),
            Some(-32602),
            "{name}"
        );
    }
}

#[test]
fn a_prompts_arguments_are_pinned_and_no_request_for_input_is_relayed() {
    let config = OPEN
        .replace("prompts = ['*']", "prompts = ['*'], pin.arg1 = 'pinned'")
        .replace("tools = ['*'], ", "");
    let rig = Rig::start(&format!("{LISTEN}{config}{}", on_stdio(&["--modern"])));
    let client = rig.outside("/mcp/main/all");
    let name = "test_prompt_with_arguments";
    let sent = json!({"arg1": "mine", "arg2": "b"});
    let listed = client.rpc("prompts/list", json!({}));
    assert_eq!(
        listed["result"]["prompts"][1]["arguments"],
        json!([{"name": "arg2", "required": true}])
    );
    let prompt = client.rpc("prompts/get", json!({"name": name, "arguments": sent}));
    assert_eq!(
        prompt["result"]["messages"][0]["content"]["text"],
        "arg1='pinned', arg2='b'"
    );
    let complete = |argument| {
        let prompt = json!({"type": "ref/prompt", "name": name});
        let argument = json!({"name": argument, "value": "v"});
        client.rpc(
            "completion/complete",
            json!({"ref": prompt, "argument": argument, "context": {"arguments": sent}}),
        )
    };
    assert_eq!(
        complete("arg2")["result"]["completion"]["values"],
        json!(["v", "pinned", "b"])
    );
    assert_eq!(
        complete("arg1")["error"]["message"],
        "this argument is pinned"
    );
    let asking = client.rpc(
        "prompts/get",
        json!({"name": "test_input_required_result_prompt"}),
    );
    assert!(
        asking["error"]["message"]
            .as_str()
            .unwrap()
            .contains("asked for more input"),
        "{asking}"
    );
}
