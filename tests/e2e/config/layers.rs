//! Where values come from, and files that are odd or hostile.

use std::{fs, os::unix::fs::symlink, path::Path};

use nonnaclaw::config::{self, desired::Transport};
use serde_json::json;

use super::{BASE, ConfigDir, example};

#[test]
fn each_layer_wins_over_those_below_and_show_says_which_did() {
    let dir = ConfigDir::new();
    let vars = |names: &str, value: &str| {
        names
            .chars()
            .map(|name| format!("vars.{name} = \"{value}\"\n"))
            .collect::<String>()
    };
    dir.write(
        "tool/skill.toml",
        format!(
            "command = \"x\"\nargs = [\"1\", \"2\"]\n{}",
            vars("abcdef", "manifest")
        ),
    );
    let head = "include = [\"conf.d/*\"]\n[skills.My-tool]\nfrom = \"tool\"\nargs = [\"3\"]\n";
    dir.write("config.toml", head.to_owned() + &vars("bcdef", "file"));
    dir.write(
        "conf.d/2.json",
        json!({"skills": {"My-tool": {"vars": {"d": "2", "e": "2", "f": "2"}}}}).to_string(),
    );
    dir.write(
        "conf.d/1.toml",
        "[skills.My-tool]\n".to_owned() + &vars("cdef", "1"),
    )
    .write("conf.d/.1.toml.swp", [0xff]);
    let env = [
        ("NONNACLAW__SKILLS__MY_TOOL__VARS__E", "env"),
        ("NONNACLAW__SKILLS__MY_TOOL__VARS__F", "env"),
    ];
    let shown = dir
        .run_with_env(
            &[
                "config",
                "show",
                "--json",
                "--set",
                "skills.My-tool.vars.f=7",
            ],
            &env,
        )
        .json();
    let skill = &shown["config"]["skills"]["My-tool"];
    assert_eq!(
        skill["vars"],
        json!({"a": "manifest", "b": "file", "c": "1", "d": "2", "e": "env", "f": 7})
    );
    assert_eq!(skill["args"], json!(["3"]));
    let origins = ["vars.a", "vars.b", "vars.c", "timeout"]
        .map(|key| &shown["origins"][format!("skills.My-tool.{key}")]);
    assert_eq!(
        origins,
        [
            "tool/skill.toml:3:10",
            "config.toml:5:10",
            "conf.d/1.toml:2:10",
            "default"
        ]
    );
}

#[test]
fn an_assigned_value_is_text_where_only_text_fits() {
    let env = [
        ("NONNACLAW__SKILLS__FORGE__ENV__PORT", "8080"),
        ("NONNACLAW__SANDBOX__MAX_RUNNING", "2"),
    ];
    let shown = ConfigDir::with_layer("")
        .run_with_env(
            &["config", "show", "--json", "--set", "assistant.name=true"],
            &env,
        )
        .json();
    let found = [
        "/skills/forge/env/PORT",
        "/sandbox/max_running",
        "/assistant/name",
    ]
    .map(|pointer| shown["config"].pointer(pointer));
    assert_eq!(json!(found), json!(["8080", 2, "true"]));
}

#[test]
fn a_reference_replaces_one_of_another_kind() {
    let dir = ConfigDir::with_layer("models.default.key = { env = \"A\" }");
    let shown = dir
        .run(&[
            "config",
            "show",
            "--json",
            "--set",
            "models.default.key.credential=b",
        ])
        .json();
    assert_eq!(
        shown["config"]["models"]["default"]["key"],
        json!({"credential": "b"})
    );
}

#[test]
fn what_show_prints_is_the_same_config() {
    let dir = ConfigDir::new();
    let shown = dir
        .write("config.toml", example())
        .run(&["config", "show"])
        .stdout;
    let [before, after] = ["config.toml", "shown.toml"].map(|file| {
        dir.write("shown.toml", &shown)
            .run(&["-c", file, "config", "show", "--json"])
            .assert_prints(0, &[])
            .json()["config"]
            .take()
    });
    assert_eq!(before, after);
}

#[test]
fn a_path_is_relative_to_its_file_as_named_so_a_swapped_symlink_changes_nothing() {
    let dir = ConfigDir::new();
    let loads = ["one", "two"].map(|version| {
        dir.write(
            &format!("{version}/config.toml"),
            format!("include = [\"sub/more.toml\"]\n{BASE}"),
        );
        dir.write(
            "sub/more.toml",
            "skills.forge.command = \"./bin/forge\"\nskills.forge.cwd = \"work\"",
        );
        fs::remove_file(dir.path("config.toml")).ok();
        symlink(format!("{version}/config.toml"), dir.path("config.toml")).unwrap();
        dir.desired()
    });
    assert_eq!(loads[0], loads[1]);
    assert_eq!(loads[0].settings.state_dir, dir.path("state"));
    let Transport::Stdio(process) = &loads[0].bridges["forge"].transport else {
        panic!("forge is not a process")
    };
    assert_eq!(Path::new(&process.command), dir.path("sub/bin/forge"));
    assert_eq!(process.cwd, dir.path("sub/work"));
}

#[test]
fn a_bom_and_other_line_ends_read_like_a_clean_file() {
    let dir = ConfigDir::new();
    let text = example() + "[groups.x]\ninstructions = '''\na\nb'''\n";
    let clean = dir.write("config.toml", &text).desired();
    for variant in [
        format!("\u{feff}{text}"),
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
        text.trim().into(),
    ] {
        assert_eq!(dir.write("config.toml", variant).desired(), clean);
    }
}

#[test]
fn a_file_that_cannot_be_a_config_gets_an_error_that_names_the_cause() {
    let cases = [
        (Vec::new(), "top.toml is empty"),
        (
            b"include = [\"gone.toml\"]".into(),
            "gone.toml: No such file",
        ),
        (b"include = [\"./config.toml\"]".into(), "form a cycle"),
        (b"include = \"one.toml\"".into(), "expected a list"),
        (b"include = [\"fifo\"]".into(), "not a regular file"),
        (b"include = [\"deep/0.toml\"]".into(), "limit of 16"),
        (
            format!("include = {:?}", ["base.toml"; 2001]).into(),
            "limit of 2000",
        ),
        (b"\xff\xfea\0".into(), "not UTF-8"),
        (vec![b'#'; (16 << 20) + 1], "limit of 16 MiB"),
        (
            format!("a = {}{}", "[".repeat(40), "]".repeat(40)).into(),
            "limit of 32",
        ),
        (format!("a = {}", "[".repeat(100_000)).into(), "top.toml:1:"),
        (
            format!("{}a = 1", "a.".repeat(100_000)).into(),
            "top.toml:1:",
        ),
        (b"sandbox.max_running = nan".into(), "not finite"),
    ];
    let dir = ConfigDir::with_layer("");
    rustix::fs::mkfifoat(rustix::fs::CWD, dir.path("fifo"), rustix::fs::Mode::RWXU).unwrap();
    for depth in 0..20 {
        dir.write(
            &format!("deep/{depth}.toml"),
            format!("include = [\"{}.toml\"]", depth + 1),
        );
    }
    for (content, cause) in cases {
        dir.write("top.toml", content)
            .run(&["check"])
            .assert_prints(1, &[cause]);
    }
    dir.write("config.toml", "# cut short")
        .run(&["check"])
        .assert_prints(1, &["has no keys"]);
    dir.run(&["check", "absent.toml"])
        .assert_prints(1, &["cannot read", "nonnaclaw init"]);
}

#[test]
fn a_broken_config_still_tells_its_state_directory_and_what_to_watch() {
    let dir = ConfigDir::new();
    dir.write(
        "config.toml",
        "include = [\"gone.toml\", \"conf.d/*.toml\"]\ndaemon.state_dir = \"kept\"\n[groups\n",
    );
    assert_eq!(config::state_dir(&dir.source()), dir.path("kept"));
    let loaded = dir.load();
    assert!(loaded.desired.is_none());
    assert_eq!(
        loaded.files,
        [dir.path("config.toml"), dir.path("gone.toml")]
    );
    assert_eq!(loaded.globs, [dir.path("conf.d/*.toml")]);
}

#[test]
fn the_config_is_looked_for_here_and_then_in_the_xdg_directory() {
    let dir = ConfigDir::new();
    dir.write(".config/nonnaclaw/config.toml", BASE)
        .run(&["check"])
        .assert_prints(0, &[".config/nonnaclaw/config.toml is valid"]);
    dir.write("config.toml", "a = 1")
        .run(&["check"])
        .assert_prints(1, &["unknown key"]);
}

#[test]
fn a_key_that_json_repeats_is_an_error_as_it_is_in_toml() {
    let dir = ConfigDir::new();
    dir.write(
        "a.json",
        r#"{"$schema": "s", "assistant": {"name": "\\\": \"name\": "}}"#,
    );
    dir.run(&["check", "a.json"]).assert_prints(0, &[]);
    dir.write(
        "a.json",
        "{\"groups\": {\n  \"a\": {},\n  \"a\": {\"admin\": true}}}",
    );
    dir.run(&["check", "a.json"])
        .assert_prints(1, &["a.json:2:3", "repeated"]);
}

#[test]
fn null_takes_away_what_lower_layers_set() {
    let dir = ConfigDir::with_layer("skills.forge.tools.comment = {}");
    let set = [
        "skills.forge.tools=null",
        "groups.new={}",
        "skills.forge.tools.list_issues={}",
        "scopes.site.tools=['*']",
    ];
    let loaded = config::load(&config::Source {
        set: set.map(Into::into).into(),
        ..dir.source()
    });
    assert_eq!(
        loaded.merged["skills"]["forge"]["tools"],
        json!({"list_issues": {}})
    );
    assert_eq!(loaded.into_desired().unwrap().groups.len(), 2);
}
