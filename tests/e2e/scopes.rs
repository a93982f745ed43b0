//! What a scope lets through, on a group's socket and on the port.

use serde_json::json;

use crate::harness::{http::Endpoint, *};

const SITE: &str = r#"
[groups.a]
scopes = ["site"]
[groups.b]
[scopes.site]
skill = "tools"
tools = ["issues", "comment"]
pin = { owner = "acme", repo = 7 }
rules.comment.args = ["number", "body"]
"#;

fn scope(body: &str) -> Rig {
    Rig::start(&format!(
        "[groups.a]\nscopes = ['s']\n[scopes.s]\nskill = 'tools'\n{body}"
    ))
}

#[test]
fn the_allowlist_holds_on_list_and_on_call() {
    let rig = Rig::start(SITE);
    assert_eq!(rig.mcp("a/site").tools(), ["issues", "comment"]);
    assert_eq!(
        rig.mcp("a").tools()[..3],
        ["site__issues", "site__comment", "send_message"]
    );
    assert!(
        rig.mcp("a/site")
            .call("nested", json!({}))
            .unwrap_err()
            .contains("does not grant")
    );
    assert!(rig.mcp("a").call("site__nested", json!({})).is_err());
    assert!(
        rig.mcp("a/site")
            .call("send_message", json!({"text": "x"}))
            .is_err()
    );
    assert!(
        rig.mcp("b")
            .call("site__issues", json!({}))
            .unwrap_err()
            .contains("no scope")
    );
    assert!(rig.lines("tools/calls.jsonl").is_empty());
    assert_eq!(rig.audit("refusal").len(), 4);
}

#[test]
fn a_pin_vanishes_from_the_schema_keeps_its_type_and_overwrites() {
    let rig = Rig::start(SITE);
    let listed = rig.mcp("a/site").rpc("tools/list", json!({}));
    assert_eq!(
        listed["result"]["tools"][1]["inputSchema"]["properties"],
        json!({"number": {}, "body": {}})
    );
    let got = rig
        .mcp("a/site")
        .call_json("issues", json!({"owner": "evil", "state": "open"}));
    assert_eq!(got, json!({"owner": "acme", "repo": 7, "state": "open"}));
}

#[test]
fn an_argument_that_is_not_declared_or_not_listed_refuses_the_call() {
    let rig = Rig::start(SITE);
    assert!(
        rig.mcp("a/site")
            .call("issues", json!({"Owner": "evil"}))
            .unwrap_err()
            .contains("`Owner`")
    );
    assert!(
        rig.mcp("a/site")
            .call("comment", json!({"body": "x", "cc": "evil"}))
            .unwrap_err()
            .contains("`cc`")
    );
    assert!(
        rig.mcp("a/site")
            .call("issues", json!("owner=evil"))
            .is_err()
    );
    assert!(rig.lines("tools/calls.jsonl").is_empty());
}

#[test]
fn a_request_is_rebuilt_so_no_spelling_or_line_break_slips_through() {
    let rig = Rig::start(SITE);
    let arguments =
        "{\"owner\":\"x\",\"\\u006fwner\":\"y\",\"state\":[\n123456789012345678901234567890\n]}";
    rig.mcp("a/site")
        .post(format!(r#"{{"id":1,"method":"tools/call","params":{{"name":"issues","task":{{}},"arguments":{arguments}}}}}"#));
    let line = rig.lines("tools/calls.jsonl")[0]["line"]
        .as_str()
        .unwrap()
        .to_owned();
    let wanted = r#""params":{"name":"issues","arguments":{"owner":"acme","repo":7,"state":[123456789012345678901234567890]}}}"#;
    assert!(line.trim_end().ends_with(wanted), "{line}");
}

#[test]
fn a_nested_pin_holds_however_its_parent_is_sent() {
    let rig = scope("tools = ['nested']\npin.params.chat_id = '42'");
    let mcp = rig.mcp("a/s");
    assert_eq!(
        mcp.call_json("nested", json!({})),
        json!({"params": {"chat_id": "42"}})
    );
    let got = mcp.call_json("nested", json!({"params": {"chat_id": "1", "text": "hi"}}));
    assert_eq!(got, json!({"params": {"chat_id": "42", "text": "hi"}}));
    assert!(
        mcp.call("nested", json!({"params": r#"{"chat_id": "1"}"#}))
            .is_err()
    );
    assert!(
        mcp.call("nested", json!({"params": {"Chat_id": "1"}}))
            .is_err()
    );
}

#[test]
fn a_glob_does_not_grant_a_tool_that_takes_no_pin() {
    let rig = scope("tools = ['*', 'raw']\npin.owner = 'acme'");
    assert_eq!(rig.mcp("a/s").tools(), ["issues", "comment", "raw"]);
    assert!(rig.ok(&["status"]).contains("take none of its pins"));
}

#[test]
fn a_misspelt_pin_withholds_the_whole_scope() {
    let rig = scope("tools = ['issues']\npin = { ownr = 'acme', repo = 'site' }");
    assert!(rig.mcp("a/s").tools().is_empty());
    assert!(rig.mcp("a/s").call("issues", json!({})).is_err());
    assert!(
        rig.ok(&["status"])
            .contains("no granted tool takes the pin `ownr`")
    );
}

#[test]
fn a_scoped_argument_with_no_pin_is_an_invalid_config_and_a_ceilings_pin_stands() {
    let ceiling = "[skills.tools.tools.issues]\nscoped = ['owner']\npin.state = 'open'\n";
    let rig = scope(&format!("tools = ['*']\npin.owner = 'acme'\n{ceiling}"));
    assert_eq!(rig.mcp("a/s").tools(), ["issues"]);
    assert_eq!(
        rig.mcp("a/s").call_json("issues", json!({"state": "all"})),
        json!({"owner": "acme", "state": "open"})
    );
    rig.configure(&format!(
        "[groups.a]\nscopes = ['s']\n[scopes.s]\nskill = 'tools'\ntools = ['*']\n{ceiling}"
    ));
    assert!(rig.fails(&["check"]).contains("owner"));
}

#[test]
fn a_chat_pin_is_the_turns_chat_or_else_the_groups_first() {
    let rig = Rig::start(
        "[groups.a]\nchats = ['chat:one', 'chat:two']\ntrigger = false\nscopes = ['own']
         [scopes.own]\nskill = 'chat'\ntools = ['read']\npin.room = '{chat}'",
    );
    rig.say("two", "pia", "call: own__read {}");
    assert!(rig.await_sent("two", 1)[0].contains(r#""room": "two""#));
    rig.settle();
    assert_eq!(
        rig.mcp("a/own").call_json("read", json!({"room": "two"}))["events"],
        json!([])
    );
}

#[test]
fn a_result_passes_back_byte_for_byte() {
    let rig = scope("tools = ['raw', 'large']");
    let result = r#"{ "content":[{"type":"hologram","n":123456789012345678901234567890,"f":1.10}],"x-unknown":"\u00e9" }"#;
    let reply = rig
        .mcp("a/s")
        .post(json!({"id": "é", "method": "tools/call", "params": {"name": "raw", "arguments": {"json": result}}}));
    assert_eq!(
        reply.body,
        format!(r#"{{"jsonrpc":"2.0","id":"é","result":{result}}}"#)
    );
    assert_eq!(
        rig.mcp("a/s")
            .call("large", json!({"size": 20 << 20}))
            .unwrap()
            .len(),
        20 << 20
    );
    assert!(
        rig.mcp("a/s")
            .call("large", json!({"size": 65 << 20}))
            .unwrap_err()
            .contains("64 MiB")
    );
    assert_eq!(
        rig.mcp("a/s").call("large", json!({"size": 1})).unwrap(),
        "x"
    );
}

#[test]
fn a_socket_serves_one_group_and_the_port_only_those_with_a_token() {
    let rig = Rig::start(&format!(
        "[daemon]\nlisten = '127.0.0.1:{{port}}'\n{}",
        SITE.replace("[groups.a]", "[groups.a]\ntoken.env = 'TOKEN'")
    ));
    let list = json!({"id": 1, "method": "tools/list"});
    for path in [
        "/mcp/a",
        "/mcp/a/site",
        "/mcp/b/../a",
        "/mcp/b/site",
        "/mcp",
        "/mcp/",
        "/",
    ] {
        assert!(rig.socket("b", path).post(&list).status >= 403, "{path}");
    }
    assert_eq!(rig.outside("/mcp/a/site").tools(), ["issues", "comment"]);
    assert_eq!(Endpoint::tcp(rig.port, "/mcp/a").post(&list).status, 401);
    assert_eq!(rig.outside("/mcp/b").post(&list).status, 401);
    for path in ["/mcp", "/model/v1/messages", "/link/agent"] {
        assert_eq!(rig.outside(path).post(&list).status, 404, "{path}");
    }
}

#[test]
fn a_scope_with_its_own_env_runs_its_own_server() {
    let one = |name| {
        format!(
            "[groups.{name}]\nscopes = ['{name}']\n[scopes.{name}]\nskill = 'tools'\ntools = ['environment']\nenv.WHO = '{name}'\n"
        )
    };
    let rig = Rig::start(&[one("pia"), one("ugo")].concat());
    let [pia, ugo] =
        ["pia/pia", "ugo/ugo"].map(|path| rig.mcp(path).call_json("environment", json!({})));
    assert_eq!((&pia["WHO"], &ugo["WHO"]), (&json!("pia"), &json!("ugo")));
    assert_ne!(pia["HOME"], ugo["HOME"]);
    assert_eq!(
        rig.status()["skills"]
            .as_object()
            .unwrap()
            .keys()
            .collect::<Vec<_>>(),
        ["tools/pia", "tools/ugo"]
    );
}

#[test]
fn a_server_placed_in_the_sandbox_runs_there_and_is_scoped_on_the_host() {
    let rig = Rig::start(
        "[skills.inner]\nplace = 'sandbox'\ncommand = 'python3'\nargs = ['-B', '/workspace/extra/servers/tools.py']
         [scopes.s]\nskill = 'inner'\ntools = ['issues', 'environment', 'crash']\npin.owner = 'acme'
         [groups.a]\nscopes = ['s']\nmounts = [{ host = 'servers' }]",
    );
    assert_eq!(
        rig.ask("a", r#"call: s__issues {"owner": "evil"}"#),
        r#"{"owner": "acme"}"#
    );
    assert_eq!(rig.lines("state/groups/a/calls.jsonl").len(), 1);
    assert!(rig.mcp("a/s").call("crash", json!({})).is_err());
    assert_eq!(
        rig.mcp("a/s").call_json("environment", json!({}))["HOME"],
        "/home/agent"
    );
}

#[test]
fn no_shape_of_schema_lets_a_nested_pin_slip() {
    let object = |properties| json!({"properties": {"params": {"properties": properties}}});
    let tools = [
        json!({"name": "plain", "inputSchema": object(json!({"chat_id": {}}))}),
        json!({"name": "open", "inputSchema": {"properties": {"params": {"type": "object"}}}}),
        json!({"name": "either", "inputSchema": {"anyOf": [object(json!({"chat_id": {}})), object(json!({"text": {}}))]}}),
    ];
    let pin = json!({"params": {"chat_id": "mine"}})
        .as_object()
        .unwrap()
        .clone();
    let policy = nonnaclaw::policy::scope::Policy {
        tools: ["plain", "open", "either"].map(Into::into).into(),
        pin,
        ..Default::default()
    };
    let grants = policy.grant(&tools, None);
    assert_eq!(
        grants.tools["either"]
            .rebuild_arguments(None, None)
            .unwrap(),
        r#"{"params":{"chat_id":"mine"}}"#
    );
    assert!(
        grants.tools["open"]
            .rebuild_arguments(Some(r#"{"params": {"chat_id": "other"}}"#), None)
            .is_err()
    );
}

#[test]
fn a_misspelt_pin_closes_resources_and_prompts_too() {
    let rig = scope(
        "tools = ['issues']\npin.ownr = 'acme'\nprompts = ['review']\nresources = ['doc://open/*']",
    );
    for (method, params) in [
        ("prompts/get", json!({"name": "review"})),
        ("resources/read", json!({"uri": "doc://open/a"})),
    ] {
        assert!(
            rig.mcp("a/s").rpc(method, params)["error"].is_object(),
            "{method}"
        );
    }
    rig.reconfigure(&rig.read("test.toml").replace("tools = ['issues']", ""));
    assert!(
        rig.mcp("a/s")
            .rpc("prompts/get", json!({"name": "review"}))
            .to_string()
            .contains("`ownr`")
    );
}
