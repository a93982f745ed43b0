//! The config of docs/first-hour.md, with stand-ins for its model and its two servers.

use serde_json::json;
use toml::Table;

use super::{Service, TELEGRAM, texts, toml_blocks};

/// Its last TOML block is the whole config.
const PAGE: &str = include_str!("../../../docs/first-hour.md");

const OWNERS_CHAT: &str = "7000001";

fn config_with_stand_ins(whole: &str) -> String {
    let telegram = format!(
        "command = 'python3'\nargs = [{}]\nplace = 'host'\ninbound.every = '100ms'",
        TELEGRAM.arguments()
    );
    let time = "command = '/usr/bin/python3'\nargs = ['-B', '{dir}/servers/tools.py']";
    let mut config: Table = whole.parse().unwrap();
    config.remove("models").unwrap();
    for (name, keys) in [("telegram", telegram.as_str()), ("time", time)] {
        let skill = config["skills"][name].as_table_mut().unwrap();
        skill.remove("package");
        skill.extend(keys.parse::<Table>().unwrap());
    }
    config.to_string()
}

#[test]
fn each_step_of_the_tutorial_is_in_its_whole_config() {
    let mut steps = toml_blocks(PAGE);
    let whole = steps.pop().unwrap();
    assert!(!steps.is_empty());
    for step in steps {
        assert!(whole.contains(step), "{step}");
    }
}

#[test]
fn the_tutorial_gives_a_private_chat_and_a_family_chat_with_a_reminder_and_a_skill() {
    let service = Service::new(TELEGRAM, "", "");
    service.write("telegram.token", "made-up-token\n");
    service.configure(&config_with_stand_ins(toml_blocks(PAGE).last().unwrap()));
    service.run();

    service.post([json!({"chat": OWNERS_CHAT, "text": "hello"})]);
    service.await_sent(1);
    service.ok(&["tasks", "run", "pills"]);
    service.await_sent(2);
    service.say("Who brings bread?");
    service.settle();
    service.post([json!({"text": r#"call: time__large {"size": 4}"#, "reply_to": 9001})]);
    service.await_sent(3);

    let sent = service.settle();
    let chats: Vec<_> = sent.iter().map(|message| &message["chat"]).collect();
    assert_eq!(chats, [OWNERS_CHAT, TELEGRAM.chat, TELEGRAM.chat]);
    assert_eq!(texts(&sent), ["re: hello", "Time for your pills.", "xxxx"]);
}
