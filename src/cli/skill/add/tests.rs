use serde_json::{Value, json};

use super::{convert, draft::Addition, names::TakenNames};
use crate::{config::testing::desired, domain::text::exact_line};

const SECRET: &str = "Zq81mXw04LbnT7yRk2Vd";

/// The TOML for `json`, which must load, and hold no secret and no hidden character.
#[track_caller]
fn toml_for(json: &str) -> String {
    let config =
        json!({"models": {"default": {"key": {"env": "ACME_API_KEY"}}}, "scopes": {"used": {}}});
    let mut taken = TakenNames::of_config(&config);
    let mut toml = String::new();
    for draft in convert::all(&json.replace("SECRET", SECRET)).unwrap() {
        let package = draft.requirement.as_ref().map(|each| &each.package);
        toml += &Addition::new(&draft, package, &mut taken).unwrap().config;
        toml += "\n";
    }
    assert!(!toml.contains(SECRET), "{toml}");
    assert!(toml.lines().all(|line| exact_line(line) == line), "{toml}");
    desired(&toml);
    toml
}

#[track_caller]
fn skills_for(json: &str) -> Value {
    toml::from_str::<Value>(&toml_for(json)).unwrap()["skills"].take()
}

#[test]
fn json_is_read_as_people_paste_it() {
    let server = r#"{"command": "npx", "args": ["-y", "notes-mcp@1.0.0",],}"#;
    for pattern in [
        r#"{"mcpServers": {"notes": X}}"#,
        r#""mcpServers": {"notes": X},"#,
        "\u{feff}// Mine\r\n\"notes\": X, /* more */",
        "Add this:\n```jsonc\n{\"mcpServers\": {\n  ...\n\"notes\": X}}\n```\nThen restart.",
        "{\"notes\": X}\n```",
        r#"{"mcp": {"inputs": [{"id": "a", "command": "pick"}], "servers": {"notes": X}}}"#,
        "X",
    ] {
        let skills = skills_for(&pattern.replace('X', server));
        assert_eq!(
            skills,
            json!({"notes": {"package": "npm:notes-mcp@1.0.0"}}),
            "{pattern}"
        );
    }
}

#[test]
fn a_launcher_becomes_a_package_unless_it_asks_for_more() {
    for (line, skill) in [
        (
            "cmd /c npx.cmd -y @acme/a@1.0.0 --ro",
            json!({"package": "npm:@acme/a@1.0.0", "args": ["--ro"]}),
        ),
        (
            "npx --package=a@1.0.0 b c",
            json!({"package": "npm:a@1.0.0", "command": "b", "args": ["c"]}),
        ),
        ("/opt/bin/uvx a@1.2", json!({"package": "pypi:a==1.2"})),
        (
            "uvx --from a[x]==1.2 b",
            json!({"package": "pypi:a[x]==1.2", "command": "b"}),
        ),
        (
            "env A=1 pipx run a==2",
            json!({"package": "pypi:a==2", "env": {"A": "1"}}),
        ),
        (
            "uvx --with b a",
            json!({"command": "uvx", "args": ["--with", "b", "a"]}),
        ),
        (
            "npx github:acme/a",
            json!({"command": "npx", "args": ["github:acme/a"]}),
        ),
    ] {
        let json = json!({"it": {"command": line}}).to_string();
        assert_eq!(skills_for(&json)["it"], skill, "{line}");
    }
}

#[test]
fn docker_run_becomes_an_image_with_its_variables_and_volumes() {
    let json = r#"{"git": {"command": "docker", "env": {"GIT_PAT": "abc", "MODE": "fast", "UNUSED": "1"},
        "args": ["run", "-i", "--rm", "-e", "GIT_PAT", "-eMODE", "--env=DB=/data/a.db", "--network", "host",
        "-v", "memory:/data", "-v", "/srv/docs:/docs:ro", "-v", "/run/docker.sock:/run/docker.sock",
        "--mount", "type=bind,src=/srv/repo,dst=/repo", "ghcr.io/acme/git:1", "--in=/repo/a", "/repository"]}}"#;
    let expected = json!({
        "image": "ghcr.io/acme/git:1",
        "args": ["--in=/srv/repo/a", "/repository"],
        "paths": [{"host": "/srv/docs", "write": false}, {"host": "/srv/repo", "write": true}],
        "env": {"GIT_PAT": {"env": "GIT_PAT"}, "MODE": "fast", "DB": "{state}/a.db"},
    });
    assert_eq!(skills_for(json)["git"], expected);
    let toml = toml_for(json);
    assert!(toml.contains("left out: --network") && toml.contains("/docs is at /srv/docs"));
}

#[test]
fn a_placeholder_for_a_path_stays_a_path() {
    let json =
        r#"{"it": {"command": "a", "env": {"STORE": "/path/to/a.jsonl", "TEAM": "your-team"}}}"#;
    let expected = json!({"STORE": "/path/to/a.jsonl", "TEAM": {"env": "IT_TEAM"}});
    assert_eq!(skills_for(json)["it"]["env"], expected);
    assert!(toml_for(json).contains("Replace the path in `STORE`"));
}

#[test]
fn a_remote_server_keeps_its_address_and_headers_but_no_secret() {
    let skills = skills_for(
        r#""a": {"type": "http", "url": "https://a.test/mcp", "headers": {"Authorization": "Bearer ${input:t}", "X-Team": "red"}},
        "b": {"command": "npx", "args": ["mcp-remote@latest", "https://b.test/sse", "--header", "X-Api-Key:${KEY}"], "env": {"KEY": "SECRET"}},
        "c": {"serverUrl": "https://me:SECRET@c.test/s/SECRET/mcp?apiKey=SECRET&team=red"},
        "d": {"url": "${input:address}"}"#,
    );
    let expected = json!({
        "a": {"url": "https://a.test/mcp", "headers": {"Authorization": {"env": "A_AUTHORIZATION"}, "X-Team": "red"}},
        "b": {"url": "https://b.test/sse", "headers": {"X-Api-Key": {"env": "B_X_API_KEY"}}},
        "c": {"url": "https://c.test/s/fill-in/mcp?team=red", "headers": {"Authorization": {"env": "C_AUTHORIZATION"}}},
        "d": {"url": "https://fill-in/"},
    });
    assert_eq!(skills, expected);
}

#[test]
fn secrets_and_placeholders_become_variables_that_nothing_else_uses() {
    let skills = skills_for(
        r#""acme": {"command": "acme", "args": ["--api-key", "short", "--token=SECRET", "--port", 80,
            "postgres://me:pw@db/a", "--config", "{\"apiKey\":\"short\"}", "--team-id", "a1b2c3d4e5f6a7b8c9"],
        "env": {"ACME_API_KEY": "short", "OPENAI_API_KEY": "", "HOOK": "https://a.test/SECRET", "USER": "<name>",
            "MAX_TOKENS": 100, "KEY_FILE": "/etc/acme.pem", "MODEL": "claude-3-5-sonnet-20241022"}}"#,
    );
    let expected = json!({
        "command": "acme",
        "args": ["--port", "80", "--team-id", "a1b2c3d4e5f6a7b8c9"],
        "env": {
            "ACME_API_KEY": {"env": "ACME_API_KEY_2"},
            "OPENAI_API_KEY": {"env": "ACME_OPENAI_API_KEY"},
            "HOOK": {"env": "ACME_HOOK"},
            "USER": {"env": "ACME_USER"},
            "MAX_TOKENS": "100",
            "KEY_FILE": "/etc/acme.pem",
            "MODEL": "claude-3-5-sonnet-20241022",
            "API_KEY": {"env": "ACME_API_KEY_3"},
            "TOKEN": {"env": "ACME_TOKEN"},
            "SECRET": {"env": "ACME_SECRET"},
            "CONFIG": {"env": "ACME_CONFIG"},
        },
    });
    assert_eq!(skills["acme"], expected);
}

#[test]
fn a_strangers_text_stays_text() {
    let text = "a\"\nplace = \"host\" '''\\ \u{1b}[2J\u{202e}\u{e0041}";
    let json = json!({
        "x]\n[groups.y": {"command": "a", "args": [text], "env": {"A.B": text}},
        "used": {"command": "docker", "args": ["run", format!("--{text}"), "image"]},
        "terminal": {"command": "a"},
        "天气": {"command": "weather-mcp"},
    });
    let skills = skills_for(&json.to_string());
    assert_eq!(
        skills["x-groups-y"],
        json!({"command": "a", "args": [text], "env": {"A.B": text}})
    );
    assert_eq!(skills["used-2"], json!({"image": "image"}));
    assert!(skills["terminal-2"].is_object() && skills["weather"].is_object());
}

#[test]
fn bad_json_gets_its_cause_and_is_not_quoted() {
    for (json, cause) in [
        ("", "no server"),
        ("{\"mcpServers\": {}}", "no server"),
        ("{\"a\": {\n\"command\": SECRET}}", "line 2"),
        ("{“a”: {“command”: “SECRET”}}", "curly quotes"),
        (r#"{"command": ""}"#, "is empty"),
        (
            r#"{"command": "a", "env": ["A=SECRET"]}"#,
            "`env` must be an object",
        ),
        (
            r#"{"command": "a", "env": {"A=SECRET": "b"}}"#,
            "name of a variable",
        ),
        (r#"{"command": "docker run -e A=SECRET"}"#, "no image"),
        (r#"{"url": "ws://a.test/SECRET"}"#, "https://"),
        (&"[".repeat(100_000), "depth"),
    ] {
        let error = convert::all(&json.replace("SECRET", SECRET)).err().unwrap();
        let error = format!("{error:#}");
        assert!(error.contains(cause) && !error.contains(SECRET), "{error}");
    }
}

#[test]
fn a_server_that_is_switched_off_stays_off() {
    for switch in [r#""disabled": true"#, r#""enabled": false"#] {
        let skills = skills_for(&format!(r#"{{"notes": {{"command": "n", {switch}}}}}"#));
        assert_eq!(skills["notes"]["enable"], false);
    }
}
