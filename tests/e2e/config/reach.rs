//! What `check`, `explain` and `plan` say of a skill's reach.

use std::{fs, os::unix::fs::symlink};

use nonnaclaw::{config::container::SkillContainer, policy::address::Network};
use serde_json::json;

use super::ConfigDir;

/// The group `family` can write the repository that the skill `forge` is pinned to.
const SHARED_REPOSITORY: &str = r#"
    groups.family.mounts = [{ host = "/srv/repo", write = true }, { host = "/srv/docs" }]
    scopes.site.pin.repo = "/srv/repo/site""#;

fn forge(dir: &ConfigDir) -> SkillContainer {
    let desired = dir.desired();
    let (_, process) = desired.processes().find(|(id, _)| *id == "forge").unwrap();
    SkillContainer::clone(process.container.as_ref().unwrap())
}

/// Each case is a line with a part of the one finding, or `-` for none, and then keys that are
/// separated by ` & `.
fn assert_findings(base: &str, cases: &str) {
    for case in cases.trim().lines() {
        let (expected, keys) = case.split_once('|').unwrap();
        let dir = ConfigDir::with_layer(&format!("{base}\n{}", keys.replace(" & ", "\n")));
        let found = dir.load().diagnostics.0;
        let lines = found
            .iter()
            .map(|it| format!("{} {}", it.severity, it.summary()));
        let lines: Vec<_> = lines.collect();
        match (expected.trim(), &lines[..]) {
            ("-", []) => {}
            (parts, [line]) if parts != "-" && parts.split(" … ").all(|it| line.contains(it)) => {
            }
            _ => panic!("{case}\n{lines:#?}"),
        }
    }
}

#[test]
fn a_skill_that_sees_what_a_group_writes_has_nothing_that_the_group_lacks() {
    let container = forge(&ConfigDir::with_layer(SHARED_REPOSITORY));
    assert_eq!(container.run_by, ["family".parse().unwrap()]);
    assert_eq!(container.network, Network::None);
    let cases = r#"
        error scopes.site.pin.repo … on the host | skills.forge.place = "host"
        error skills.forge.env.T … the secret T  | skills.forge.env.T = { env = "T" }
        error skills.forge.setup … log-in        | skills.forge.setup.command = "login"
        error skills.forge.args.0 … all of /srv; | skills.forge.args = ["/srv"]
        error … write all of /srv/docs           | skills.forge.args = ["/srv/docs"]
        -                                        | skills.forge.paths = [{ host = "/srv/docs" }]
        -                                        | skills.forge.args = ["/opt/forge/main.py"]
        -                                        | skills.forge.args = ["/opt/forge/main.pl"]
        error skills.forge.network … public web  | skills.forge.network = "public"
        -                                        | skills.forge.network = ["a.org"] & groups.family.network = "public"
        -                                        | skills.forge.network = ["b.a.org"] & groups.family.network = ["*.a.org"]
        error skills.forge.network.0 … nas:80    | skills.forge.network = ["nas:80"] & groups.family.network = "public"
        warning … not even nas:80                | skills.forge.args = ["http://nas"]
        warning … `package`                      | skills.forge.command = "uvx"
        error skills.chat.args.0 … chats         | skills.chat.args = ["/srv/repo"]
        error scopes.b.pin … its own server      | scopes.b = { skill = "forge", tools = ["x"], pin.repo = "/b" } & groups.b.scopes = ["b"]
        -                                        | scopes.b = { skill = "forge", tools = ["x"], pin.repo = "/b", env.A = "b" } & groups.b.scopes = ["b"]"#;
    assert_findings(SHARED_REPOSITORY, cases);
}

#[test]
fn a_default_mount_a_symlink_and_another_skill_all_count_as_ways_to_write() {
    let cases = r#"
        error … `family` can write /a/b   | defaults.mounts = [{ host = "/a/b", write = true }]
        -                                 | defaults.mounts = [{ host = "/a" }, { host = "/ab", write = true }]
        error skills.chat.paths.0 … host  | skills.chat.paths = [{ host = "/a", write = true }]
        warning skills.chat.args.0 … host | skills.chat.args = ["/a"]
        error … as the skill `chat`       | skills.chat.command = "/opt/chat" & skills.x = { command = "x", paths = [{ host = "/opt", write = true }] } & scopes.x = { skill = "x", tools = ["x"] } & groups.x.scopes = ["x"]"#;
    assert_findings("skills.forge = { place = 'host', args = ['/a'] }", cases);

    let dir = ConfigDir::with_layer(
        "groups.family.mounts = [{ host = 'repo', write = true }]
        skills.forge.paths = [{ host = 'link/not-yet' }]",
    );
    fs::create_dir(dir.path("repo")).unwrap();
    symlink("repo", dir.path("link")).unwrap();
    assert_eq!(forge(&dir).run_by.len(), 1);
}

#[test]
fn check_points_at_what_cannot_work_in_a_container() {
    let cases = r#"
        warning skills.forge.command … `image` | skills.forge.command = "/usr/bin/docker"
        warning … `sudo` … place = "host"      | skills.forge.command = "sudo"
        -                                      | skills.forge = { command = "sudo", place = "host" }
        warning … browser                      | skills.forge = { command = "npx", args = ["-y", "@playwright/mcp"] }
        warning skills.forge.env.S … socket    | skills.forge.env.S = "unix:///run/x.sock"
        warning … credentials                  | skills.forge.args = ["/home/pia/.kube/config"]
        warning skills.forge.args.0 … whole path | skills.forge.args = ["--root=~/notes"]
        warning skills.forge.args.0 … `cwd`    | skills.forge.args = ["server.py"]
        -                                      | skills.forge = { cwd = ".", args = ["server.py"] }
        warning … "nas:PORT"                   | skills.forge.env.DB_HOST = "nas"
        -                                      | skills.forge.env = { DB_HOST = "nas", DB_PORT = "1" }
        warning skills.forge.memory … effect   | skills.forge = { place = "host", memory = "1g" }
        -                                      | skills.forge = { place = "host", from = "builtin:ollama" } & scopes.site.tools = ["ollama_*"]
        error skills.forge.memory              | skills.forge.memory = "1k"
        error skills.forge.network.0           | skills.forge.network = ["https://a.org/"]
        error skills.forge.network.0           | skills.forge.network = ["{HOST}:1"]
        error skills.forge.paths.1 … twice     | skills.forge.paths = [{ host = "/a" }, { host = "/a" }]
        error skills.r.place                   | skills.r = { url = "https://a.org", place = "container" } & scopes.site.skill = "r" & skills.forge.enable = false
        error … look-around                    | skills.chat.inbound.messages = '.[] | select(.a | test("a(?=b)"))'
        error groups.family.scopes … `forge`   | asserts.a.never.host_skill = true & skills.forge.place = "host"
        error groups.family.chats … `chat`     | asserts.a.never.host_skill = true & skills.chat.place = "host"
        -                                      | asserts.a.never.host_skill = true"#;
    assert_findings("", cases);
}

#[test]
fn a_tilde_in_an_argument_or_a_variable_is_a_warning_wherever_the_skill_runs() {
    let cases = r#"
        warning skills.forge.env.D … {state} | skills.forge.env.D = "~/notes"
        warning skills.forge.env.D           | skills.forge = { place = "container", env.D = "a:~/b" }
        warning skills.forge.args.1          | skills.forge = { place = "host", args = ["-d", "~/notes"] }
        warning skills.forge.setup.args.0    | skills.forge.setup = { command = "login", args = ["~/a"] }
        warning scopes.site.env.D            | scopes.site.env.D = "~/notes"
        -                                    | skills.forge.env = { A = "{state}/a", B = "https://a.org/~pia/" }"#;
    assert_findings("", cases);
}

#[test]
fn explain_and_the_graph_show_each_skills_reach_with_its_line() {
    let dir = ConfigDir::with_layer(
        "skills.forge.args = ['/srv/\"a\"', 'http://nas:81']\nskills.chat.place = 'host'",
    );
    let expected = [
        "The skill `chat`:\n  runs on the host, with all that the daemon's user has\n      top.toml:2:21",
        "reads and writes /srv/\"a\"\n      top.toml:1:22",
        "reaches the public web\n      default",
    ];
    dir.run(&["explain", "family"]).assert_prints(0, &expected);
    let host = json!({"access": "reaches the host nas:81", "origins": ["top.toml:1:34"]});
    let report = dir.run(&["explain", "family", "--json"]).json();
    assert_eq!(report["skills"][1]["access"][3], host);
    dir.run(&["explain", "--graph"])
        .assert_prints(0, &["<br/>reads and writes /srv/#34;a#34; (top.toml:1:22)"]);
}

#[test]
fn the_host_in_a_secret_url_is_reached_and_its_password_is_not_kept() {
    let dir = ConfigDir::with_layer("skills.forge.env.DB = { file = 'db' }");
    dir.write("db", "postgres://pia:hunter2@nas/db");
    let patterns = ["*", "nas:5432"].map(|it| it.parse().unwrap());
    assert_eq!(forge(&dir).network, Network::Hosts(patterns.into()));
    dir.run(&["explain", "family"])
        .assert_prints(0, &["any host that one of its secrets names"])
        .assert_omits("hunter2");
}

#[test]
fn plan_says_when_a_reach_widens() {
    let plan = |old: &str, new: &str, format: &str| {
        let dir = ConfigDir::with_layer(new);
        dir.write("old.toml", format!("include = ['base.toml']\n{old}"));
        dir.run(&["plan", "old.toml", "config.toml", "--format", format])
    };
    let expected = [
        "The reach of the skill forge widens.",
        "+ gains: reaches the host nas:80 (top.toml:1:22)",
    ];
    plan("", "skills.forge.args = ['http://nas']", "text").assert_prints(0, &expected);
    let cases = [
        ("", "skills.forge.place = 'host'", true),
        ("skills.forge.place = 'host'", "", false),
        ("", "skills.forge.network = ['a.org']", false),
        (
            "skills.forge.args = ['/a']",
            "skills.forge.args = ['/a/b']",
            false,
        ),
        (
            "skills.forge.paths = [{ host = '/a' }]",
            "skills.forge.args = ['/a']",
            true,
        ),
    ];
    for (old, new, widens) in cases {
        assert_eq!(
            plan(old, new, "json").json()["reach"][0]["widens"],
            widens,
            "{new}"
        );
    }
}

#[test]
fn check_and_plan_say_that_a_tool_which_is_not_locked_is_withheld() {
    let dir = ConfigDir::with_layer("scopes.site.tools = ['list_*', 'comment', 'merge']");
    let tool = json!({"description": "", "schema": {}});
    let lock = json!({"version": 1, "bridges": {"forge": {"list_issues": tool, "comment": tool}}});
    dir.write("nonnaclaw.lock", lock.to_string());
    let warning = "scopes.site.tools.2: `merge` is withheld";
    dir.run(&["check"])
        .assert_prints(0, &[warning, "1 warning"]);
    let gain = "calls forge:merge with repo = \"site\", but not until `nonnaclaw lock` records it";
    dir.run(&["plan", "base.toml", "config.toml"])
        .assert_prints(0, &[gain]);
}
