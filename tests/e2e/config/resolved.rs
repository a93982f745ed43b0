//! What a valid config tells the daemon to run.

use std::collections::BTreeMap;

use jaq_json::Val;
use nonnaclaw::{
    config::{
        self, Source,
        desired::{Desired, Process, Transport},
        lock, manifest, registered,
    },
    policy::jq::{Filter, vars},
};
use serde_json::{Value, json};

use super::ConfigDir;

fn process<'a>(desired: &'a Desired, bridge: &str) -> &'a Process {
    let Transport::Stdio(process) = &desired.bridges[bridge].transport else {
        panic!("{bridge} is not a process")
    };
    process
}

fn names<K: ToString, V>(map: &BTreeMap<K, V>) -> Vec<String> {
    map.keys().map(K::to_string).collect()
}

#[test]
fn only_what_a_group_or_a_channel_uses_runs() {
    let dir = ConfigDir::with_layer(
        r#"
        skills.idle = { command = "x", services.helper.command = "y" }
        skills.forge = { args = ["{state}/db"], services.helper.command = "y", secrets = ["LOGIN"] }
        skills.chat.services.undeclared.log_stdout = false
        scopes.site.env.LOGIN = { file = "login" }
        scopes.off = { enable = false, skill = "idle" }
        groups.family.scopes = ["site", "off"]
        groups.gone.enable = false
        schedules.gone = { group = "gone", every = "1h", prompt = "p" }"#,
    );
    let desired = dir.desired();
    assert_eq!(names(&desired.bridges), ["chat", "forge/site"]);
    assert_eq!(names(&desired.services), ["forge/helper"]);
    assert_eq!(names(&desired.groups["family"].scopes), ["site"]);
    assert!(desired.schedules.is_empty());
    assert_eq!(desired.groups.len(), 1);
    assert_eq!(
        process(&desired, "forge/site").args,
        [dir.path("state/scopes/site/db").to_str().unwrap()]
    );
    assert_eq!(names(&dir.load().skills["idle"].services), ["idle/helper"]);
}

#[test]
fn a_group_inherits_defaults_and_its_own_list_replaces_theirs() {
    let desired = ConfigDir::with_layer(
        "defaults = { memory = \"1.5GiB\", scopes = [\"site\"] }\ngroups.bare.scopes = []",
    )
    .desired();
    let bare = &desired.groups["bare"];
    assert_eq!(bare.limits.memory_bytes, 1536 << 20);
    assert!(bare.scopes.is_empty());
    assert_eq!(bare.trigger.as_deref(), Some("@Nonna"));
}

#[test]
fn only_a_group_with_chats_or_schedules_needs_a_model() {
    let dir = ConfigDir::new();
    assert!(
        dir.write("config.toml", "[groups.tools]").desired().groups["tools"]
            .model
            .is_none()
    );
    dir.write(
        "config.toml",
        "groups.tools = {}\nschedules.s = { group = \"tools\", every = \"1h\", prompt = \"p\" }",
    );
    dir.run(&["check"]).assert_prints(1, &["needs a model"]);
}

#[test]
fn no_scope_gets_a_tool_that_speaks_as_the_owner_or_consumes_messages() {
    let layer = r#"
        skills.chat = { shared_account = true, inbound.consumes = true }
        scopes.site = { skill = "chat", tools = ["*"] }"#;
    let desired = ConfigDir::with_layer(layer).desired();
    assert_eq!(
        desired.groups["family"].scopes["site"].policy.reserved,
        ["post", "read"]
    );
    assert_eq!(desired.channels["chat"].prefix.as_deref(), Some("Nonna: "));
}

#[test]
fn a_secret_that_cannot_be_read_is_no_error_of_the_config() {
    let dir = ConfigDir::with_layer(
        r#"daemon.env_file = ".env"
        skills.forge.env = { A = { file = "a" }, B = { file = "b" }, C = { file = "c" }, D = { env = "ONLY_IN_DOTENV" } }"#,
    );
    dir.write("a", "one\n")
        .write("b", "\n")
        .write(".env", "\u{feff}ONLY_IN_DOTENV='two'\r\n");
    let loaded = dir.load();
    assert!(
        [".env", "a", "c", "nonnaclaw.lock"]
            .iter()
            .all(|file| loaded.files.contains(&dir.path(file)))
    );
    let desired = loaded.into_desired().unwrap();
    let env = &process(&desired, "forge").env;
    assert_eq!(env["A"].expose(), Ok("one"));
    assert!(env["B"].expose().unwrap_err().contains("empty"));
    assert!(env["C"].expose().is_err());
    assert_eq!(env["D"].expose(), Ok("two"));
    assert!(desired.settings.private_paths.contains(&dir.path("a")));

    let unread = config::load(&Source {
        read_secrets: false,
        ..dir.source()
    })
    .into_desired()
    .unwrap();
    assert!(unread.secrets().all(|secret| secret.expose().is_err()));
    assert_ne!(
        dir.write("a", "rotated").desired().bridges["forge"],
        desired.bridges["forge"]
    );
}

#[test]
fn a_lock_file_that_cannot_be_read_is_an_error_and_not_the_lack_of_one() {
    let dir = ConfigDir::with_layer("");
    assert_eq!(dir.desired().settings.lock, None);
    lock::write(&dir.path("nonnaclaw.lock"), BTreeMap::new(), [].into()).unwrap();
    assert_eq!(dir.desired().settings.lock, Some(BTreeMap::new()));
    dir.write("nonnaclaw.lock", r#"{"version": 2, "bridges": {}}"#)
        .run(&["check"])
        .assert_prints(1, &["format 2"]);
    dir.write("nonnaclaw.lock", "")
        .run(&["check"])
        .assert_prints(1, &["cannot read", "nonnaclaw.lock"]);
}

#[test]
fn a_registered_group_takes_only_the_registration_and_gives_way_to_a_declared_one() {
    let dir = ConfigDir::with_layer(
        "defaults.network = \"public\"\nregistration.scopes = [\"site\"]\ngroups.off.enable = false",
    );
    let groups = json!({"club": ["chat:club"], "off": ["chat:off"], "twin": ["chat:family"], "lost": ["gone:1"]});
    dir.write("state/other", "");
    registered::write(&dir.path("state"), &serde_json::from_value(groups).unwrap()).unwrap();
    let loaded = dir.load();
    assert_eq!(
        loaded.diagnostics.warnings().len(),
        3,
        "{:?}",
        loaded.diagnostics.warnings()
    );
    let desired = loaded.into_desired().unwrap();
    assert_eq!(names(&desired.groups), ["club", "family"]);
    let club = desired.group_of(&"chat:club".parse().unwrap()).unwrap();
    assert!(club.registered);
    assert!(!club.admin);
    assert!(club.scopes.contains_key("site"));
    assert_eq!(club.network, Default::default());
    dir.run(&["config", "show"]).assert_prints(
        0,
        &[
            "# Registered from a chat",
            "[groups.club]\nscopes = [\"site\"]\nchats = [\"chat:club\"]",
        ],
    );
    dir.write("state/registered.json", "{")
        .run(&["check"])
        .assert_prints(0, &["registered.json"]);
}

#[test]
fn a_manifest_is_checked_on_its_own() {
    for preset in manifest::presets() {
        assert!(
            manifest::read(&format!("builtin:{preset}"))
                .unwrap()
                .description
                .is_some(),
            "{preset}"
        );
    }
    let dir = ConfigDir::new();
    dir.write(
        "skill.toml",
        "comand = \"x\"\ninbound = { tool = \"a\", messages = \"(\" }",
    );
    let error = manifest::read(dir.path("").to_str().unwrap())
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("skill.toml:1:1") && error.contains("invalid jq"),
        "{error}"
    );
}

/// Runs a filter with these variables, and returns a list of its outputs.
fn jq(code: &str, names: &[&str], input: Value, values: Value) -> Value {
    let to_jq = |value: &Value| jaq_json::read::parse_single(value.to_string().as_bytes()).unwrap();
    let values: Vec<Val> = values.as_array().unwrap().iter().map(to_jq).collect();
    let filter = Filter::compile(code, names).unwrap();
    filter
        .run(to_jq(&input), values)
        .map(|output| output.unwrap().to_string().parse::<Value>().unwrap())
        .collect()
}

#[test]
fn the_originals_manifest_works_unchanged_from_a_sibling_directory() {
    let dir = ConfigDir::new();
    let original = json!({
        "name": "old", "version": "1.0.0", "envKeys": ["NEVER_SET_ANYWHERE"],
        "mcp": {"command": "uv", "args": ["run"], "envKeys": ["IN_DOTENV"], "pollTool": "list", "pollTimestampArg": "after"},
        "scopeTemplate": {"list": {"allow": true, "scopedParams": ["chat_jid"]}, "wipe": {"allow": false}},
    });
    dir.write("nonnaclaw-skills/old/skill.json", original.to_string())
        .write("app/.env", "IN_DOTENV=yes");
    dir.write(
        "nonnaclaw-skills/bare/skill.json",
        r#"{"name": "bare", "version": "1", "mcp": {"command": "x"}}"#,
    );
    let skills =
        "skills = { old.from = '../nonnaclaw-skills/old', bare.from = '../nonnaclaw-skills/bare' }";
    dir.write(
        "app/config.toml",
        format!("daemon.env_file = '.env'\n{skills}"),
    );
    let loaded = config::load(&Source {
        file: dir.path("app/config.toml"),
        ..dir.source()
    });
    assert_eq!(loaded.skills["bare"].keys.tools, Some(BTreeMap::new()));
    assert_eq!(
        names(loaded.skills["old"].keys.tools.as_ref().unwrap()),
        ["list"]
    );

    let desired = loaded.into_desired().unwrap();
    let server = process(&desired, "old");
    assert_eq!(names(&server.env), ["IN_DOTENV"]);
    assert_eq!(server.cwd, dir.path("app/../nonnaclaw-skills/old"));
    let channel = &desired.channels["old"];
    assert!(channel.prefix.is_some());
    assert!(!channel.polls_each_chat);
    let inbound = channel.inbound.as_ref().unwrap();
    let args = jq(
        &inbound.args,
        vars::POLL,
        json!(null),
        json!([{}, null, null, 1_772_355_600.5]),
    );
    let after = args[0]["after"].as_str().unwrap();
    assert_eq!(after.len(), 25);
    assert_eq!(
        after.parse::<jiff::Timestamp>().unwrap().as_second(),
        1_772_355_600
    );
    let page = json!([
        {"id": "1", "chat_jid": "c", "content": "hi", "sender_jid": "s", "timestamp": 5, "is_from_me": false},
        {"chatId": 7, "body": "yo", "from": "t", "pushName": "T", "isFromMe": 1},
        {"chat_id": "c", "content": ""},
    ]);
    let expected = json!([
        {"chat": "c", "text": "hi", "sender": "s", "name": null, "time": 5, "id": "1", "own": false},
        {"chat": 7, "text": "yo", "sender": "t", "name": "T", "time": null, "id": null, "own": true},
    ]);
    assert_eq!(
        jq(
            &inbound.messages,
            vars::PAGE,
            page.clone(),
            json!([{}, null, {}])
        ),
        expected
    );
    assert_eq!(
        jq(
            &inbound.messages,
            vars::PAGE,
            page[0].clone(),
            json!([{}, null, {}])
        )[0],
        expected[0]
    );
}
