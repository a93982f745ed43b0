//! Each preset as it ships, against a stand-in with its real server's shape and quirks.

mod ceilings;
mod contract;
mod conversation;
mod limits;
mod markdown;
mod quirks;
mod signs;
mod slack;
mod tutorial;

use std::{cell::Cell, fs::File, io::Write, ops::Deref};

use serde_json::{Value, json};

use crate::harness::{Rig, now_ms, script, until, wait};

/// What the stand-ins' files hold.
const FILE_TEXT: &str = "flour, water, salt";

/// The id that a stand-in gives to the first message that is sent through it.
const FIRST_SENT: u64 = 9000;

#[derive(Clone, Copy)]
pub struct Preset {
    name: &'static str,
    /// Its file in tests/servers/presets.
    server: &'static str,
    /// What the preset leaves for a config to say.
    keys: &'static str,
    pub chat: &'static str,
    pub other_chat: &'static str,
    sender: &'static str,
}

pub const WHATSAPP: Preset = Preset {
    name: "whatsapp",
    server: "whatsapp",
    keys: "",
    chat: "120363000000000001@g.us",
    other_chat: "120363000000000002@g.us",
    sender: "15550100002",
};
const LHARRIES: Preset = Preset {
    name: "whatsapp-lharries",
    server: "whatsapp_lharries",
    ..WHATSAPP
};
pub const TELEGRAM: Preset = Preset {
    name: "telegram",
    server: "telegram",
    keys: "env.TELEGRAM_BOT_TOKEN.env = 'TOKEN'",
    chat: "-1007000002",
    other_chat: "-1007000003",
    sender: "7000001",
};
const TELEGRAM_USER: Preset = Preset {
    name: "telegram-user",
    server: "telegram_user",
    keys: "env.TELEGRAM_API_HASH.env = 'TOKEN'\nenv.TELEGRAM_SESSION_STRING.env = 'TOKEN'",
    ..TELEGRAM
};
pub const SLACK: Preset = Preset {
    name: "slack",
    server: "slack",
    keys: "env.SLACK_MCP_XOXB_TOKEN.env = 'TOKEN'\nvars.user_id = 'U0NONNA'",
    chat: "C0LUNCH",
    other_chat: "C0OTHER",
    sender: "U0PIA",
};
const DISCORD: Preset = Preset {
    name: "discord",
    server: "discord",
    keys: "env.DISCORD_TOKEN.env = 'TOKEN'\nvars.user_id = '900000000000000009'",
    chat: "900000000000000101",
    other_chat: "900000000000000102",
    sender: "900000000000000002",
};
const MATRIX: Preset = Preset {
    name: "matrix",
    server: "matrix",
    keys: "vars.user_id = '@nonna:localhost'",
    chat: "!lunch:localhost",
    other_chat: "!other:localhost",
    sender: "@pia:localhost",
};
const SIGNAL: Preset = Preset {
    name: "signal",
    server: "signal_mcp",
    keys: "vars.number = '+15550100001'",
    chat: "+1bHVuY2hsdW5jaGx1bmNobHVuY2hsdW5jaGx1bmNo=",
    other_chat: "+15550100003",
    sender: "+15550100002",
};
pub const EMAIL: Preset = Preset {
    name: "email",
    server: "email_server",
    keys: "env.MCP_EMAIL_SERVER_PASSWORD.env = 'TOKEN'",
    chat: "pia@example.test",
    other_chat: "ugo@example.test",
    sender: "",
};
pub const PLUGIN: Preset = Preset {
    name: "claude-channel",
    server: "claude_channel",
    keys: "",
    ..TELEGRAM
};
const GITHUB: Preset = Preset {
    name: "github",
    server: "github",
    keys: "env.GITHUB_PERSONAL_ACCESS_TOKEN.env = 'TOKEN'",
    ..TELEGRAM
};

fn toml_blocks(page: &str) -> Vec<&str> {
    page.split("```toml\n")
        .skip(1)
        .filter_map(|rest| rest.split("```").next())
        .collect()
}

fn texts(sent: &[Value]) -> Vec<&str> {
    sent.iter()
        .map(|sent| sent["text"].as_str().unwrap())
        .collect()
}

/// A rig whose skill `it` is a preset with its stand-in as the server.
pub struct Service {
    rig: Rig,
    preset: Preset,
    last_id: Cell<u64>,
}

impl Deref for Service {
    type Target = Rig;
    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl Service {
    /// `keys` adds to the skill, and `rest` follows it. The daemon is not started.
    pub fn new(preset: Preset, keys: &str, rest: &str) -> Self {
        Self::with_place("host", preset, keys, rest)
    }

    /// The server runs in its container, with a clone as its `cwd`. Other tests save that time.
    fn confined(preset: Preset, rest: &str) -> Self {
        let service = Self::with_place("container", preset, "cwd = 'clone'", rest);
        service.write("clone/whatsapp-bridge/main.go", "");
        service
    }

    fn with_place(place: &str, preset: Preset, keys: &str, rest: &str) -> Self {
        let rig = Rig::new(script::obey);
        rig.write("service/messages.jsonl", "");
        let every = if preset.name == GITHUB.name {
            ""
        } else {
            "inbound.every = '100ms'"
        };
        let name = preset.name;
        let needs = preset.keys;
        let arguments = preset.arguments();
        let skill = format!(
            "from = 'builtin:{name}'\ncommand = 'python3'\nargs = [{arguments}]\nplace = '{place}'\n{every}"
        );
        rig.configure(&format!("[skills.it]\n{skill}\n{needs}\n{keys}\n{rest}"));
        Self {
            rig,
            preset,
            last_id: Cell::default(),
        }
    }

    /// With a group `main` on the preset's chat, which `group` adds to.
    pub fn with_group(preset: Preset, keys: &str, group: &str) -> Self {
        let group = format!("[groups.main]\nchats = ['it:{}']\n{group}", preset.chat);
        Self::new(preset, keys, &group)
    }

    fn started(self) -> Self {
        self.run();
        self
    }

    /// Adds messages at once. Unless one says otherwise, Pia has just written it in the preset's chat.
    pub fn post(&self, messages: impl IntoIterator<Item = Value>) {
        let line = |mut message: Value| {
            let chat = message["chat"].as_str().unwrap_or(self.preset.chat);
            let sender = Some(self.preset.sender)
                .filter(|sender| !sender.is_empty())
                .unwrap_or(chat);
            let id = self.last_id.replace(self.last_id.get() + 1) + 1;
            let mut whole = json!({"id": id, "chat": chat, "sender": sender, "name": "Pia Verdi", "time": now_ms() as f64 / 1e3});
            whole
                .as_object_mut()
                .unwrap()
                .append(message.as_object_mut().unwrap());
            format!("{whole}\n")
        };
        let mut file = File::options()
            .append(true)
            .open(self.path("service/messages.jsonl"))
            .unwrap();
        file.write_all(
            messages
                .into_iter()
                .map(line)
                .collect::<String>()
                .as_bytes(),
        )
        .unwrap();
    }

    pub fn say(&self, text: &str) {
        self.post([json!({"text": text})]);
    }

    /// Sends a text in the assistant's name, with no turn.
    fn announce(&self, text: &str) {
        let message = json!({"text": text});
        self.mcp("main").call("send_message", message).unwrap();
    }

    /// Waits for a receipt, reaction, typing notice or edit, and returns all of that kind.
    #[track_caller]
    fn await_signs(&self, kind: &str) -> Vec<Value> {
        wait(&format!("a {kind} in {}", self.preset.name), || {
            let mut signs = self.lines("service/signs.jsonl");
            signs.retain(|sign| sign["kind"] == kind);
            Some(signs).filter(|signs| !signs.is_empty())
        })
    }

    #[track_caller]
    fn await_sent(&self, count: usize) -> Vec<Value> {
        wait(&format!("{count} sends"), || {
            Some(self.lines("service/sent.jsonl")).filter(|sent| sent.len() >= count)
        })
    }

    /// The arguments of each call to `tool` that reached the server.
    pub fn calls(&self, tool: &str) -> Vec<Value> {
        let calls = self.lines("service/calls.jsonl").into_iter();
        calls
            .filter(|call| call["tool"] == tool)
            .map(|call| call["arguments"].clone())
            .collect()
    }

    /// Waits until all that was posted is dealt with, and returns all that was sent.
    fn settle(&self) -> Vec<Value> {
        let calls = || self.lines("service/calls.jsonl").len();
        let before = calls();
        until("more polls", || {
            self.preset.name == PLUGIN.name || calls() >= before + 6
        });
        self.await_status("empty queues", |status| {
            status["queues"]["inbox"] == 0 && status["queues"]["outbox"] == 0
        });
        self.lines("service/sent.jsonl")
    }

    /// Every message that started a turn.
    fn asked(&self) -> Vec<String> {
        self.model
            .requests()
            .iter()
            .filter(|request| request.results().is_empty())
            .flat_map(script::asked)
            .collect()
    }

    fn model_saw(&self, text: &str) -> bool {
        self.model
            .requests()
            .iter()
            .any(|request| request.body.to_string().contains(text))
    }
}

impl Preset {
    /// Python's arguments for the stand-in, as the inside of a TOML or JSON list.
    fn arguments(&self) -> String {
        let server = format!(
            "{}/tests/servers/presets/{}.py",
            env!("CARGO_MANIFEST_DIR"),
            self.server
        );
        format!(r#""-B", {}, "{{dir}}/service""#, Value::from(server))
    }
}

#[test]
fn the_config_in_each_presets_guide_is_valid() {
    let rig = Rig::new(script::obey);
    let presets = nonnaclaw::config::manifest::presets();
    assert_eq!(presets.len(), 12);
    for preset in presets {
        let guide = nonnaclaw::config::manifest::preset_file(preset, "SKILL.md").unwrap();
        let blocks = toml_blocks(guide);
        assert!(
            blocks[0].contains(&format!("builtin:{preset}\"")),
            "{preset}"
        );
        rig.configure(&blocks.concat());
        rig.ok(&["check"]);
    }
}
