//! Who gets in at `daemon.listen`.

use reqwest::Method;

use super::*;

const CONFIG: &str = "
daemon.allowed_hosts = ['nonna.example']
daemon.allowed_origins = ['https://app.example']
groups.main = { scopes = ['mine'], token = { env = 'TOKEN' } }
groups.other = { scopes = ['theirs'], token = { env = 'MODEL_KEY' } }
groups.inside = { scopes = ['mine'] }
scopes.mine = { skill = 'tools', tools = ['issues'] }
scopes.theirs = { skill = 'tools', tools = ['comment'] }
";

fn status(endpoint: Endpoint) -> u16 {
    endpoint.post(request("tools/list", json!({}))).status
}

#[test]
fn a_token_opens_its_own_group_and_nothing_else() {
    let rig = Rig::start(&format!("{LISTEN}{CONFIG}"));
    assert_eq!(rig.outside("/mcp/main/mine").tools(), ["issues"]);
    assert!(
        rig.outside("/mcp/main")
            .tools()
            .starts_with(&["mine__issues".into(), "send_message".into()])
    );
    for (path, expected) in [
        ("/mcp/other", 401),
        ("/mcp/inside", 401),
        ("/mcp/nobody", 401),
        ("/mcp/main/theirs", 404),
        ("/mcp", 404),
        ("/model/v1/messages", 404),
    ] {
        assert_eq!(status(rig.outside(path)), expected, "{path}");
    }
    let bare = Endpoint::tcp(rig.port, "/mcp/main");
    assert_eq!(bare.get().headers["www-authenticate"], "Bearer");
    for wrong in [
        "Bearer ",
        TOKEN,
        &format!("Basic {TOKEN}"),
        &format!("Bearer {TOKEN}x"),
        &format!("Bearer {KEY}"),
    ] {
        assert_eq!(
            status(bare.clone().header("authorization", wrong)),
            401,
            "{wrong}"
        );
    }
    assert_eq!(
        status(bare.header("authorization", &format!("bearer {TOKEN}"))),
        200
    );
}

#[test]
fn a_token_that_is_withdrawn_ends_its_streams() {
    let rig = Rig::start(&format!("{LISTEN}{CONFIG}"));
    let (mut events, _) = Events::listen(&rig, "/mcp/main", json!({"toolsListChanged": true}));
    rig.reconfigure(&format!(
        "{LISTEN}{}",
        CONFIG.replace(", token = { env = 'TOKEN' }", "")
    ));
    assert_eq!(events.next(), None);
    assert_eq!(status(rig.outside("/mcp/main")), 401);
}

#[test]
fn only_listed_hosts_and_origins_are_served() {
    let rig = Rig::start(&format!("{LISTEN}{CONFIG}"));
    let own = format!("http://127.0.0.1:{}", rig.port);
    for (name, value, expected) in [
        ("host", "localhost:1", 200),
        ("host", "[::1]:1", 200),
        ("host", "NONNA.example:8443", 200),
        ("host", "other.example", 403),
        ("host", "localhost.other.example", 403),
        ("origin", &own, 200),
        ("origin", "https://app.example", 200),
        ("origin", "https://app.example.other.example", 403),
        ("origin", "http://localhost:1", 403),
        ("origin", "null", 403),
    ] {
        assert_eq!(
            status(rig.outside("/mcp/main").header(name, value)),
            expected,
            "{name}: {value}"
        );
    }
    let preflight = |origin| {
        let reply = Endpoint::tcp(rig.port, "/mcp/main")
            .header("origin", origin)
            .send(Method::OPTIONS, "")
            .unwrap();
        (
            reply.status,
            reply
                .headers
                .get("access-control-allow-origin")
                .is_some_and(|allowed| allowed == origin),
        )
    };
    assert_eq!(
        [
            preflight("https://app.example"),
            preflight("https://other.example")
        ],
        [(204, true), (403, false)]
    );
}
