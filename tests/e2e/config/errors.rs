//! What `check` says of a config that is wrong.

use nonnaclaw::config::diagnostics::Severity;

use super::ConfigDir;

/// Each line of `cases` has the form `LAYER => KEY TEXT`. The layer must cause exactly one diagnostic
/// of this severity, at that key and containing that text. In the layer, ` ; ` starts a new line.
#[track_caller]
fn assert_each_case_gives_one(severity: Severity, cases: &str) {
    for case in cases.trim().lines() {
        let (layer, expected) = case.split_once(" => ").unwrap();
        let (key, part) = expected.split_once(' ').unwrap();
        let loaded = ConfigDir::with_layer(&layer.replace(" ; ", "\n")).load();
        let found: Vec<_> = loaded.diagnostics.with_severity(severity).collect();
        assert!(
            matches!(found[..], [one] if one.key == key && one.summary().contains(part)),
            "{case}\n{found:#?}"
        );
        assert_eq!(
            loaded.desired.is_some(),
            severity == Severity::Warning,
            "{case}\n{}",
            loaded.diagnostics.errors()
        );
    }
}

#[test]
fn each_mistake_is_one_error_at_its_key() {
    assert_each_case_gives_one(
        Severity::Error,
        r#"
groups.family.scoeps = [] => groups.family.scoeps did you mean `scopes`?
groups.family.scopes = ["sitee"] => groups.family.scopes.0 did you mean `site`?
groups.new.renamed_from = "family" => groups.new.renamed_from still declared
groups.family.renamed_from = "family" => groups.family.renamed_from the name that it has now
groups.a.renamed_from = "old" ; groups.b.renamed_from = "old" => groups.b.renamed_from `a` is renamed from `old` too
skills.chat.renamed_from = "forge" => skills.chat.renamed_from still declared
daemon.listen = "127.0.0.1:1" ; hooks.h = { group = "famly", token.env = "T" } => hooks.h.group did you mean `family`?
daemon.listen = "127.0.0.1:1" ; hooks.h = { group = "family" } => hooks.h either `token` or `hmac`
daemon.listen = "127.0.0.1:1" ; hooks.h = { group = "family", hmac.header = "X-Sig" } => hooks.h.hmac.secret required
daemon.listen = "127.0.0.1:1" ; hooks.h = { group = "family", token.env = "T", map = "{" } => hooks.h.map invalid jq
assistant.alerts = "caht:1" => assistant.alerts did you mean `chat`?
assistant.alerts = "forge:1" => assistant.alerts cannot send messages
groups.family.model = "big" => groups.family.model there is no model `big`
groups.family.network = "pubic" => groups.family.network did you mean `public`?
groups.family.network = ["http://a"] => groups.family.network.0 not a host pattern
groups.family.memory = "512" => groups.family.memory write a size
groups.family.admin = true => groups.family.senders must say who may write
groups.family.chats = ["forge:1"] => groups.family.chats.0 not a channel
groups.family.chats = ["family"] => groups.family.chats.0 skill:id
groups.family.senders = ["caht:1"] => groups.family.senders.0 did you mean `chat`?
groups.family.mounts = [{ host = "/a/x" }, { host = "/b/x" }] => groups.family.mounts.1 no name of its own
groups.other.chats = ["chat:family"] => groups.other.chats.0 already in the group `family`
groups."../up" = {} => groups."../up" not a name
groups.a = { admin = true, chats = ["chat:a"], senders = [] } ; skills.chat.inbound.format = "text" => groups.a.chats.0 can be forged
groups.family.engine = "claude-code" ; models.default.api = "openai" => groups.family.engine cannot use an "openai" model
models.default = { api = "anthropic", oauth_token = { env = "T" } } => groups.family.model only in Claude Code
models.default.fallback = ["b"] => models.default.fallback.0 there is no model `b`
models.default.fallback = ["default"] => models.default.fallback.0 its own fallback
models.b = { api = "ollama", model = "b" } ; models.default.fallback = ["b", "b"] => models.default.fallback.1 already in this list
schedules.s = { group = "family", prompt = "p", every = "1h", model = "b" } => schedules.s.model there is no model `b`
models.b = { model = "b", oauth_token.env = "T" } ; models.default.fallback = ["b"] => groups.family.model of the fallback `b` works only in Claude Code
models.b = { model = "b", oauth_token.env = "T" } ; schedules.s = { group = "family", prompt = "p", every = "1h", model = "b" } => schedules.s.model of the model `b` works only in Claude Code
models.b = { api = "openai", model = "b", key.env = "K" } ; schedules.s = { group = "family", prompt = "p", every = "1h", model = "b" } ; groups.family.engine = "claude-code" => schedules.s.model cannot use an "openai" model
defaults.daily_cost = 1 => groups.family.daily_cost price = { input = 0, output = 0 }
registration.daily_cost = 1 => registration.daily_cost price of the model `default` is unknown
models.default.price = { input = 0, output = 0 } ; groups.family.daily_cost = 1 ; models.b = { api = "ollama", model = "b" } ; models.default.fallback = ["b"] => groups.family.daily_cost price of the fallback `b` is unknown
models.default.price = { input = 0, output = 0 } ; groups.family.daily_cost = 1 ; models.b = { api = "ollama", model = "b" } ; schedules.s = { group = "family", prompt = "p", every = "1h", model = "b" } => schedules.s.model price of the model `b` is unknown
models.default.price = { input = -1, output = 0 } => models.default.price.input 0
models.default.extra.model = "b" => models.default.extra.model nonnaclaw decides this
models.default.extra.store = true => models.default.extra.store not at the provider
models.default.extra.max_tokens = 9 => models.default.extra.max_tokens `max_output_tokens`
models.default.extra.options = { num_ctx = 9, top_k = 1 } => models.default.extra.options.num_ctx `context_tokens`
models.default.silence_timeout = "0s" => models.default.silence_timeout time out at once
models.default.effort = "xhigh" => models.default.effort write "high"
models.default = { api = "anthropic", effort = "none" } => models.default.effort write "low"
defaults.admin = true => defaults.admin unknown key
defaults.cpus = 0 => defaults.cpus at least 0.01
registration.mounts = [{ host = "/srv" }] => registration.mounts cannot have mounts
assistant.timezone = "Europe/Roma" => assistant.timezone did you mean `Europe/Rome`?
daemon.listen = "localhost" => daemon.listen 127.0.0.1:19700
skills.notes.package = "npm:notes@^1" => skills.notes.package exact
sandbox.idle = 30 => sandbox.idle not a duration
sandbox.idle = "3 parsecs" => sandbox.idle not a duration
sandbox.max_running = 4294967296 => sandbox.max_running too large
scopes.site.skill = 3 => scopes.site.skill write a string
scopes.site.pin.repo = " " => scopes.site.pin.repo the pin is empty
scopes.site.rules.coment.approve = true => scopes.site.rules.coment did you mean `comment`?
scopes.site.headers.X-User = "a" => scopes.site.headers would not reach the server
skills.forge.tools = { list_issues = {}, comment.scoped = ["owner"] } => scopes.site.tools needs `owner` pinned
skills.forge.tools.comment = {} => scopes.site.tools.0 outside the skill's ceiling
skills.forge.url = "https://example.org" => skills.forge.url both `command` and `url`
skills.forge.secrets = ["LOGIN"] => skills.forge.env.LOGIN add `env.LOGIN = { env = "LOGIN" }`
skills.forge = { place = "sandbox", env.A = { env = "A" } } => skills.forge.env.A no secret may enter
skills.forge = { place = "sandbox", pass_env = ["A"] } => skills.forge.pass_env cannot have this
skills.chat.vars.me = "" => skills.chat.vars set `vars.me`
skills.chat.inbound.messages = ".[" => skills.chat.inbound.messages invalid jq
skills.chat.inbound.args = "$text" => skills.chat.inbound.args undefined variable `$text`
skills.chat.inbound.empty = "(" => skills.chat.inbound.empty unclosed group
skills.chat.inbound.every = "1ms" => skills.chat.inbound.every at least "50ms"
skills.terminal.command = "x" => skills.terminal the terminal's chats
skills.x.from = "builtin:matrx" => skills.x.from did you mean `matrix`?
skills.x.from = "nowhere" => skills.x.from nowhere/skill.toml
schedules.s = { group = "family", prompt = "p", cron = "61 * * * *" } => schedules.s.cron not a crontab line
schedules.s = { group = "family", prompt = "p", corn = "1 * * * *" } => schedules.s.corn did you mean `cron`?
schedules.s = { group = "family", prompt = "p" } => schedules.s exactly one of
schedules.s = { group = "famly", prompt = "p", every = "1h" } => schedules.s.group did you mean `family`?
schedules.s = { group = "family", prompt = "p", every = "1h", chat = "chat:x" } => schedules.s.chat not a chat of
"#,
    );
}

#[test]
fn a_key_in_the_wrong_table_is_told_where_it_belongs() {
    assert_each_case_gives_one(
        Severity::Error,
        r#"
skills.forge.chats = [] => skills.forge.chats it belongs in [groups.NAME]; the keys here are enable,
scopes.site.mounts = [] => scopes.site.mounts it belongs in [defaults] or [registration] or [groups.NAME];
skills.chat.outbound.shared_account = true => skills.chat.outbound.shared_account it belongs in [skills.NAME];
skills.chat.long_poll = true => skills.chat.long_poll it belongs in [skills.NAME.inbound];
scopes.site.approve = true => scopes.site.approve it belongs in [scopes.NAME.rules.NAME];
daemon.include = [] => daemon.include it belongs in the top level
daemon.colour = "red" => daemon.colour unknown key; the keys here are state_dir,
"#,
    );
}

#[test]
fn a_setting_with_no_effect_is_a_warning() {
    assert_each_case_gives_one(
        Severity::Warning,
        r#"
skills.idle.command = "x" => skills.idle nothing uses this skill
skills.forge.enable = false => scopes.site.skill switched off
skills.chat.enable = false => groups.family.chats.0 switched off
skills.forge.headers.A = "b" => skills.forge.headers without `url`
groups.family.scopes = [] => scopes.site no group has this scope
groups.family.token = { env = "T" } => groups.family.token no port open
models.big = { api = "ollama", model = "big" } => models.big no group uses
groups.family.chats = ["chat:4711"] ; assistant.alerts = "chat:4171" => assistant.alerts did you mean `chat:4711`?
models.default = { api = "openai", model = "gpt-5-2025-08-07", key.env = "K" } => models.default.model on 2026-12-11; name its successor, "gpt-6.1-sol"
models.b = { api = "openai", model = "b", key.env = "K" } ; models.default.fallback = ["b"] ; groups.family.engine = "claude-code" => groups.family.engine the fallback `b` is passed over
models.default.fallback = ["b"] ; models.b = { api = "ollama", model = "b", fallback = ["c"] } ; models.c = { api = "ollama", model = "c" } => models.c no group uses
scopes.site.pin.repo = "{chat}" => groups.family.scopes no chat on `forge`
scopes.site.rules.comment.approve = true => scopes.site.rules.comment.approve only the terminal and the web page can approve
schedules.s = { group = "family", prompt = "p", at = 2001-01-01T10:00:00 } => schedules.s.at in the past
schedules.s = { group = "family", prompt = "p", cron = "0 0 30 2 *" } => schedules.s.cron never comes
"#,
    );
}

#[test]
fn mistakes_of_shape_and_of_meaning_come_in_one_run_each_at_its_line_and_column() {
    let dir =
        ConfigDir::with_layer("[groups.family]\ninstructions = 3\nchats = [\"é\", \"cht:1\"]");
    dir.write(
        "config.toml",
        r#"include = ["base.toml", "top.toml", "more.json"]"#,
    );
    dir.write("more.json", "{\"sandbox\": {\n  \"idel\": \"5m\"}}");
    let env = [("NONNACLAW__ASSISTANT__TIMEZONE", "Mars")];
    dir.run_with_env(&["check", "--set", "defaults.pids=1"], &env).assert_prints(
        1,
        &[
            "top.toml:2:16: error: groups.family.instructions",
            "top.toml:3:10: error: groups.family.chats.0",
            "top.toml:3:15: error: groups.family.chats.1: there is no skill `cht`",
            "3 | chats = [\"é\", \"cht:1\"]\n       |               ^^^^^^^\n   fix : did you mean `chat`?",
            "more.json:2:3: error: sandbox.idel",
            "environment:1:32: error: assistant.timezone",
            "--set:1:15: error: defaults.pids",
            "6 errors",
        ],
    );
}

#[test]
fn every_line_with_broken_syntax_is_reported() {
    let dir = ConfigDir::with_layer("a = = 1\nb = 2\nc = [1,,2]");
    dir.run(&["check"])
        .assert_prints(1, &["top.toml:1:", "top.toml:3:", "2 errors"]);
}

#[test]
fn a_table_that_is_pasted_a_second_time_is_not_blamed_on_quotes() {
    let dir = ConfigDir::with_layer("[groups.family]\n[groups.other]\n[groups.family]");
    dir.run(&["check"])
        .assert_prints(1, &["top.toml:3:", "already has that key or table"]);
}

#[test]
fn check_speaks_json_and_github_annotations() {
    let dir =
        ConfigDir::with_layer("groups.family.model = \"defualt\"\nskills.idle.command = \"x\"");
    let found = dir.run(&["check", "--json"]).assert_prints(1, &[]).json();
    let error = &found["errors"][0];
    assert_eq!(found["valid"], false);
    assert_eq!(error["line"], 1);
    assert_eq!(error["column"], 23);
    assert_eq!(error["fix"], "did you mean `default`?");
    let expected = [
        "::error file=top.toml,line=1,col=23::groups.family.model:",
        "\n::warning file=top.toml,line=2,",
    ];
    dir.run(&["check", "--format", "github"])
        .assert_prints(1, &expected);
}

#[test]
fn text_from_a_config_cannot_drive_the_terminal_or_start_an_annotation() {
    let dir = ConfigDir::with_layer(r#"skills.x.from = "\u001b[2J\n::error::forged""#);
    dir.run(&["check"])
        .assert_prints(1, &[])
        .assert_omits("\u{1b}");
    dir.run(&["check", "--format", "github"])
        .assert_prints(1, &[])
        .assert_omits("\n::error::forged");
}

#[test]
fn a_secret_in_the_config_is_refused_and_never_printed() {
    let layers = [
        r#"models.default.key = "hunter2""#,
        r#"models.default.kye = "hunter2""#,
        r#"models.default.key = { value = "hunter2" }"#,
        r#"models.default.key = { env = "sk-ant-api03-hunter2" }"#,
        r#"models.default.key = hunter2"#,
        r#"models.default.url = "https://me:hunter2@example.org""#,
        r#"groups.family = { token = "hunter2", pids = 1 }"#,
        r#"defaults.token = "hunter2""#,
        r#"skills.forge = { secrets = ["LOGIN"], env.LOGIN = "hunter2" }"#,
        r#"skills.forge = { secrets = ["LOGIN"], envv.LOGIN = "hunter2" }"#,
        "skills.forge.secrets = [\"LOGIN\"]\nscopes.site.env.LOGIN = \"hunter2\"",
        "[skills.forge.env]\nLOGIN = \"hunter2",
        r#"skills.forge.env.DB_PASSWORD = "hunter2""#,
        r#"skills.forge.args = ["--token", "hunter2"]"#,
        r#"skills.forge.args = ["--api-key=hunter2"]"#,
        r#"skills.web = { url = "https://example.org/mcp?token=hunter2&a=b" }"#,
        r#"skills.web = { url = "https://example.org", headers.Authorization = "Bearer hunter2" }"#,
        r#"sandbox.idle = 1 # was ghp_hunter2hunter2hunter2"#,
    ];
    for layer in layers {
        let dir = ConfigDir::with_layer(layer);
        for command in [
            "check",
            "check --json",
            "config show",
            "plan config.toml config.toml",
            "explain family",
        ] {
            dir.run(&command.split(' ').collect::<Vec<_>>())
                .assert_prints(1, &["top.toml"])
                .assert_omits("hunter2");
        }
        assert!(
            !dir.load().merged.to_string().contains("hunter2"),
            "{layer}"
        );
    }
    let dir = ConfigDir::with_layer(r#"models.default.key = "hunter2""#);
    dir.run(&["check", "--set", "models.default.key={env='K'}"])
        .assert_prints(1, &["top.toml:1:22"])
        .assert_omits("hunter2");
    ConfigDir::with_layer("")
        .run(&["check", "--set", "models.default.key=hunter2"])
        .assert_prints(1, &["--set"])
        .assert_omits("hunter2");
}

#[test]
fn settings_that_only_sound_like_secrets_are_plain_text() {
    let layer = r#"
        skills.forge.env = { MAX_TOKENS = "5", TOKEN_FILE = "t", USE_TOKEN = "true", COOKIE = "{state}/jar" }
        skills.forge.args = ["--token-file", "t", "--header", "Authorization: Bearer ${T}", "--no-token", "--quiet"]
        scopes.site.pin = { key = "PROJ", page_token = "1" }"#;
    ConfigDir::with_layer(layer)
        .run(&["check"])
        .assert_prints(0, &[]);
}
