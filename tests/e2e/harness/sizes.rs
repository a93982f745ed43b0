//! The sizes of the built-in engine's requests, which the tests limit and the benchmark reports.

use serde_json::{Value, json};

use super::{Request, Rig};

const TOOL_BYTES: usize = 600;

/// A group `main` with all that adds to a request, but for scopes. Its keys may follow.
const EVERY_FEATURE: &str = "
[skills.chat.outbound]
style = 'Write plain text, with *bold* between single asterisks.'
[groups.main]
admin = true
network = 'public'
chats = ['chat:home']
senders = ['chat:pia']
trigger = false
playbooks = ['playbooks/*']
";

const PLAYBOOK: &str = "---
name: weekly-shop
description: Plans the week's meals and the shopping list. Use it when someone asks what to buy.
---
Look in the pantry first.
";

/// What one more message adds to a request, beside the words of the talk.
pub struct Overhead {
    pub plain: usize,
    pub after_own_edit: usize,
    /// After adding a line at the end, changing one, adding one in the middle, and removing one.
    pub after_owners_edits: [usize; 4],
}

/// Writes a server with these tools, and returns the config of a skill and a scope called `name`.
/// Keys of the scope may follow.
pub fn scope_with(rig: &Rig, name: &str, tools: &[Value]) -> String {
    rig.write("servers/listed.py", include_str!("../../servers/listed.py"));
    let list = json!({"tools": tools});
    rig.write(&format!("tools/{name}.json"), list.to_string());
    format!(
        "[skills.{name}]\ncommand = '/usr/bin/python3'\ncwd = 'tools'\nplace = 'host'\n\
         args = ['-B', '{{dir}}/servers/listed.py', '{name}.json']\n\
         [scopes.{name}]\nskill = '{name}'\ntools = ['*']\n"
    )
}

/// Tools of 600 bytes each, from `count_the_jars_on_0000` up.
pub fn plain_tools(count: usize) -> Vec<Value> {
    let tool = |number| {
        let properties = json!({"owner": {"type": "string"}, "kind": {"type": "string"}});
        let mut tool = json!({
            "name": format!("count_the_jars_on_{number:04}"),
            "description": "",
            "inputSchema": {"type": "object", "properties": properties, "required": ["kind"]},
        });
        let room = TOOL_BYTES - tool.to_string().len();
        tool["description"] = "Counts jars. ".repeat(room)[..room].into();
        tool
    };
    (0..count).map(tool).collect()
}

/// Starts a daemon with every feature and so many tools. `model` is config for its model.
pub fn start(rig: &Rig, model: &str, tools: usize) {
    rig.write("playbooks/weekly-shop/SKILL.md", PLAYBOOK);
    let mut config = format!("{model}{EVERY_FEATURE}");
    if tools > 0 {
        let scope = scope_with(rig, "pantry", &plain_tools(tools));
        config += &format!("scopes = ['pantry']\n{scope}description = 'What is in the pantry.'\n");
    }
    rig.configure(&config);
    rig.run();
}

/// Writes in the chat, and returns the requests of that turn.
pub fn turn(rig: &Rig, text: &str) -> Vec<Request> {
    let sent = rig.sent("home").len();
    let asked = rig.model.requests().len();
    rig.post(&[json!({"room": "home", "sender": "pia", "name": "Pia", "body": text})]);
    rig.await_sent("home", sent + 1);
    rig.model.requests().split_off(asked)
}

/// The conversation must have begun.
pub fn overhead(rig: &Rig) -> Overhead {
    let beside = |quoted_lines: &[&str]| {
        let before = rig.model.requests().pop().unwrap();
        let request = turn(rig, "hi").remove(0);
        assert_eq!(request.system(), before.system());
        assert_eq!(request.body["tools"], before.body["tools"]);
        let prompt = request.prompt();
        for line in quoted_lines {
            assert!(prompt.contains(line), "{prompt}");
        }
        let talk = format!("hi{}", quoted_lines.concat());
        json!(prompt).to_string().len() - json!(talk).to_string().len()
    };
    let plain = beside(&[]);
    let [pia, luca, nino] = [
        "Pia is vegetarian.",
        "Luca plays the cello.",
        "The cat is Nino.",
    ];
    let write = json!({"path": "CLAUDE.md", "content": format!("{pia}\n{luca}\n{nino}\n")});
    turn(rig, &format!("call: write_file {write}"));
    let after_own_edit = beside(&[]);
    // So many messages without a pause to read would be taken for those of a bot.
    std::thread::sleep(std::time::Duration::from_secs(3));
    let after_edit = |lines: &[&str], quoted_lines: &[&str]| {
        rig.write("state/groups/main/CLAUDE.md", lines.join("\n"));
        beside(quoted_lines)
    };
    let [rosa, viola, ugo] = ["Rosa has asthma.", "Luca plays the viola.", "Ugo sings."];
    Overhead {
        plain,
        after_own_edit,
        after_owners_edits: [
            after_edit(&[pia, luca, nino, rosa], &[rosa]),
            after_edit(&[pia, viola, nino, rosa], &[luca, viola]),
            after_edit(&[pia, ugo, viola, nino, rosa], &[pia, ugo]),
            after_edit(&[pia, ugo, viola, rosa], &[nino]),
        ],
    }
}
