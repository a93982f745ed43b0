//! The config, through the commands and the loader.

mod asserts;
mod errors;
mod layers;
mod live;
mod models;
mod plan;
mod playbooks;
mod providers;
mod reach;
mod reference;
mod resolved;
mod schema;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use nonnaclaw::config::{self, Loaded, Source, desired::Desired};
use serde_json::Value;

use crate::harness::BINARY;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// A valid config, over which each test puts a layer of its own.
const BASE: &str = r#"
[daemon]
state_dir = "state"

[models.default]
api = "ollama"
model = "small"

[skills.chat]
command = "chat-server"
inbound = { tool = "read", args = "{room: $chat}", messages = ".[]" }
outbound = { tool = "post", args = "{room: $chat, body: $text}" }

[skills.forge]
command = "forge-server"

[scopes.site]
skill = "forge"
tools = ["list_issues", "comment"]
pin.repo = "site"

[groups.family]
chats = ["chat:family"]
scopes = ["site"]
"#;

/// A directory of config files, which is also the commands' working directory and HOME.
struct ConfigDir(tempfile::TempDir);

/// What a command printed, and its exit status.
struct Outcome {
    status: i32,
    stdout: String,
    /// Standard output, followed by standard error.
    text: String,
}

impl ConfigDir {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// config.toml includes [`BASE`], and then `layer` as top.toml.
    fn with_layer(layer: &str) -> Self {
        let dir = Self::new();
        dir.write("config.toml", r#"include = ["base.toml", "top.toml"]"#)
            .write("base.toml", BASE);
        // The comment keeps the file from being empty, which would be an error.
        dir.write("top.toml", format!("{layer}\n#"));
        dir
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    fn source(&self) -> Source {
        Source {
            file: self.path("config.toml"),
            set: vec![],
            read_secrets: true,
        }
    }

    fn load(&self) -> Loaded {
        config::load(&self.source())
    }

    fn desired(&self) -> Desired {
        self.load().into_desired().unwrap()
    }

    fn run(&self, args: &[&str]) -> Outcome {
        self.run_with_env(args, &[])
    }

    fn run_with_env(&self, args: &[&str], env: &[(&str, &str)]) -> Outcome {
        let mut command = Command::new(BINARY);
        command
            .args(args)
            .current_dir(self.0.path())
            .env_clear()
            .env("HOME", self.0.path())
            .envs(env.iter().copied());
        let output = command.output().unwrap();
        let stdout = String::from_utf8(output.stdout).unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        Outcome {
            status: output.status.code().unwrap(),
            text: format!("{stdout}{stderr}"),
            stdout,
        }
    }
}

impl Outcome {
    #[track_caller]
    fn assert_prints(&self, status: i32, parts: &[&str]) -> &Self {
        assert_eq!(self.status, status, "{}", self.text);
        for part in parts {
            assert!(self.text.contains(part), "no {part:?} in:\n{}", self.text);
        }
        self
    }

    #[track_caller]
    fn assert_omits(&self, part: &str) {
        assert!(!self.text.contains(part), "{part:?} is in:\n{}", self.text);
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {}", self.text))
    }
}

fn example() -> String {
    fs::read_to_string(Path::new(ROOT).join("config.example.toml")).unwrap()
}

#[test]
fn the_example_is_valid_with_no_warning_and_no_secret_at_hand() {
    ConfigDir::new()
        .write("config.toml", example())
        .run(&["check"])
        .assert_prints(0, &["is valid"])
        .assert_omits("warning");
}

#[test]
fn init_writes_a_valid_config_for_the_key_that_is_set_and_never_overwrites_it() {
    for (env, api) in [
        ("ANTHROPIC_API_KEY", "anthropic"),
        ("OPENAI_API_KEY", "openai"),
        ("OTHER", "ollama"),
    ] {
        let dir = ConfigDir::new();
        dir.run_with_env(&["init", "--offline"], &[(env, "hunter2")])
            .assert_prints(0, &["config.toml"]);
        dir.run(&["check"])
            .assert_prints(0, &[])
            .assert_omits("warning");
        dir.run(&["config", "show"])
            .assert_prints(0, &[&format!("api = \"{api}\"")])
            .assert_omits("hunter2");
        assert!(dir.desired().groups["main"].admin);
        assert_eq!(
            fs::read_to_string(dir.path("config.schema.json")).unwrap(),
            dir.run(&["schema"]).stdout
        );
        dir.write("config.toml", "mine")
            .run(&["init", "--offline"])
            .assert_prints(1, &["already there"]);
        assert_eq!(fs::read_to_string(dir.path("config.toml")).unwrap(), "mine");
    }
}

#[test]
fn init_keeps_its_flags_as_text_and_refuses_those_that_cannot_work() {
    let dir = ConfigDir::new();
    dir.run(&["init", "--offline", "--url", "nowhere"])
        .assert_prints(1, &["not a web address"]);
    let name = "a\"\nadmin = 1";
    let flags = [
        "--api",
        "openai",
        "--url",
        "http://127.0.0.1:1/v1",
        "--offline",
        "--no-tools",
        "--context-tokens",
        "4096",
    ];
    dir.run(&[&["init", "--model", name][..], &flags].concat())
        .assert_prints(0, &[]);
    let model = dir.desired().groups["main"].model.clone().unwrap();
    assert_eq!(model.for_sandbox.name, name);
    assert!(!model.for_sandbox.tools);
    assert_eq!(model.for_sandbox.context_tokens, 4096);
    assert!(
        model.key.is_none(),
        "the vendor's key would go to another server"
    );
}
