//! Groups and skills that get a new name, chats that move, and what is left behind.

use serde_json::{Value, json};

use crate::harness::{
    script::{WAIT, await_waiting, release},
    *,
};

const SCOPE: &str = "[scopes.s]\nskill = 'tools'\ntools = ['comment', 'issues']\n";
const RENAMED: &str =
    "[groups.family]\nrenamed_from = 'main'\nchats = ['chat:home']\ntrigger = false\n";

/// The test chat service as a skill of this name, with a group on it.
fn on_skill(name: &str, keys: &str) -> String {
    format!(
        "[skills.{name}]\n{keys}
         command = '/usr/bin/python3'\nargs = ['-B', '{{dir}}/servers/chat.py']\ncwd = 'chat'
         paths = [{{ host = 'chat', write = true }}]
         [skills.{name}.inbound]\ntool = 'read'\nevery = '100ms'\nargs = '{{room: $chat}}'
         messages = '.events[] | {{id, sender, text: .body, time: (.ms / 1000), own: (.sender == \"me\")}}'
         newest_first = true
         [skills.{name}.outbound]\ntool = 'post'\nargs = '{{room: $chat, body: $text}}'\nok = '.success'
         [groups.main]\nchats = ['{name}:home']\ntrigger = false\n"
    )
}

/// Calls `comment`, waits until it is released, and says "paid".
fn pay_and_wait(request: &Request) -> Answer {
    match request.results().len() {
        _ if script::asked(request) != ["pay"] => script::obey(request),
        0 => Answer::tool("s__comment", json!({"body": "once"})),
        1 => Answer::tool("bash", json!({"command": &WAIT[5..]})),
        _ => Answer::text("paid"),
    }
}

fn ask_for_reminder(rig: &Rig, room: &str) {
    let task = json!({"prompt": "the pills", "at": "2999-01-01T00:00:00Z"});
    let replies = rig.sent(room).len();
    rig.say(room, "pia", &format!("call: schedule_task {task}"));
    rig.await_sent(room, replies + 1);
}

/// Makes the reminder due, and restarts the daemon.
fn reach_the_reminder(rig: &Rig) {
    rig.stop();
    rig.sql(
        "UPDATE tasks SET next = 1, plan = json_set(plan, '$.when', 'at 2020-01-01T00:00:00Z')",
    );
    rig.run();
}

fn await_reminder(rig: &Rig, room: &str) {
    until("the reminder", || {
        rig.sent(room)
            .iter()
            .any(|text| text.contains("re: the pills"))
    });
}

fn stranded(rig: &Rig) -> Value {
    rig.status()["stranded"].clone()
}

#[test]
fn a_group_that_is_renamed_in_mid_turn_keeps_all_it_has_and_repeats_nothing() {
    let rig = Rig::scripted(&format!("{HOME}scopes = ['s']\n{SCOPE}"), pay_and_wait);
    rig.shell("main", "echo kept > note; echo also > ~/note");
    let saved = rig
        .mcp("main")
        .call("save_state", json!({"key": "k", "value": "v"}));
    saved.unwrap();
    ask_for_reminder(&rig, "home");
    rig.say("home", "pia", "pay");
    await_waiting(&rig, "main");
    rig.reconfigure(&format!("{RENAMED}scopes = ['s']\n{SCOPE}"));
    release(&rig, "family");
    rig.await_sent("home", 2);
    rig.settle();
    assert_eq!(rig.sent("home")[1..], ["paid"]);
    assert_eq!(rig.lines("tools/calls.jsonl").len(), 1);

    reach_the_reminder(&rig);
    await_reminder(&rig, "home");
    assert_eq!(rig.shell("family", "cat note ~/note"), "kept\nalso");
    let request = rig.model.requests().pop().unwrap();
    assert!(request.body.to_string().contains("echo kept"));
    let state = rig.mcp("family").call("get_state", json!({"key": "k"}));
    assert!(state.unwrap().contains('v'));
    for table in ["usage", "turns", "inbox", "tasks"] {
        let query = format!("SELECT count(*) FROM {table} WHERE grp != 'family'");
        assert_eq!(rig.count(&query), 0, "{table}");
    }
    assert_eq!(stranded(&rig), json!([]));
}

#[test]
fn a_skill_that_is_renamed_in_mid_turn_reads_nothing_twice_and_loses_no_reply() {
    let scope = "scopes = ['s']\n[scopes.s]\ntools = ['comment']\nskill = ";
    let tools = "command = '/usr/bin/python3'\nargs = ['-B', '{dir}/servers/tools.py']\ncwd = 'tools'\nplace = 'host'";
    let rig = Rig::new(pay_and_wait);
    let before = format!(
        "{}{scope}'bank'\n[skills.bank]\n{tools}",
        on_skill("old", "")
    );
    rig.configure(&before);
    rig.ok(&["lock"]);
    let registered = json!({"club": ["old:club"]});
    rig.write("state/registered.json", registered.to_string());
    rig.run();
    rig.write("state/skills/old/session", "logged in");
    ask_for_reminder(&rig, "home");
    rig.write("chat/fail", "");
    rig.say("club", "pia", "@Nonna say: unsent");
    until("a failed send", || {
        !rig.lines("chat/failed.jsonl").is_empty()
    });
    rig.say("home", "pia", "pay");
    await_waiting(&rig, "main");

    rig.reconfigure(&format!(
        "{}{scope}'till'\n[skills.till]\nrenamed_from = 'bank'\n{tools}",
        on_skill("new", "renamed_from = 'old'")
    ));
    rig.remove("chat/fail");
    release(&rig, "main");
    rig.await_sent("home", 2);
    rig.await_sent("club", 1);
    rig.settle();
    assert_eq!(rig.sent("home")[1..], ["paid"]);
    assert_eq!(rig.sent("club").len(), 1);
    assert_eq!(rig.lines("tools/calls.jsonl").len(), 1);
    assert!(rig.mcp("main").tools().contains(&"s__comment".into()));
    assert_eq!(rig.read("state/skills/new/session"), "logged in");
    assert!(rig.read("state/registered.json").contains("new:club"));
    assert_eq!(stranded(&rig), json!([]));
    reach_the_reminder(&rig);
    await_reminder(&rig, "home");
}

#[test]
fn a_rename_that_a_crash_cut_short_is_finished_even_if_the_key_is_gone() {
    let rig = Rig::start("[groups.main]");
    rig.shell("main", "echo kept > note; echo also > ~/note");
    rig.kill();
    rig.sql("INSERT INTO unfinished_renames VALUES ('group', 'main', 'family')");
    std::fs::rename(
        rig.path("state/groups/main"),
        rig.path("state/groups/family"),
    )
    .unwrap();
    rig.configure("[groups.family]");
    rig.run();
    assert_eq!(rig.shell("family", "cat note ~/note"), "kept\nalso");
    assert_eq!(rig.count("SELECT count(*) FROM unfinished_renames"), 0);
}

#[test]
fn a_rename_that_cannot_be_made_changes_nothing() {
    let rig = Rig::start(HOME);
    rig.shell("main", "echo kept > note; echo also > ~/note");
    rig.write("state/groups/family/note", "another");
    rig.configure(RENAMED);
    assert!(rig.fails(&["reload"]).contains("both names have data"));

    // The workspace can move now, but the HOME cannot.
    rig.write("state/homes/family", "not a directory");
    std::fs::remove_dir_all(rig.path("state/groups/family")).unwrap();
    assert!(rig.fails(&["reload"]).contains("cannot move"));
    assert_eq!(rig.read("state/groups/main/note"), "kept\n");
    assert_eq!(
        rig.count("SELECT count(*) FROM conversations WHERE grp = 'main'"),
        1
    );
    rig.say("home", "pia", "still there?");
    assert_eq!(rig.await_sent("home", 1), ["re: still there?"]);
}

#[test]
fn without_the_key_plan_and_status_say_what_is_left_and_it_can_still_be_carried_over() {
    let rig = Rig::start(&on_skill("old", ""));
    rig.write("state/skills/old/session", "logged in");
    ask_for_reminder(&rig, "home");
    let renamed = |keys| on_skill("new", keys).replace("groups.main", "groups.family");
    rig.write(
        "next.toml",
        rig.read("config.toml").replace("test.toml", "part.toml"),
    );
    rig.write("part.toml", rig.fill(&renamed("")));
    let plan = rig.ok(&["plan", rig.path("next.toml").to_str().unwrap()]);
    rig.reconfigure(&renamed(""));
    reach_the_reminder(&rig);
    let status = stranded(&rig).to_string().replace('\\', "");
    for part in [
        "group main",
        "skill old",
        "old:home",
        "renamed_from = \"main\"",
    ] {
        assert!(plan.contains(part), "{part}: {plan}");
        assert!(status.contains(part), "{part}: {status}");
    }
    assert_eq!(rig.sent("home").len(), 1);

    rig.reconfigure(&(renamed("renamed_from = 'old'") + "renamed_from = 'main'"));
    await_reminder(&rig, "home");
    assert_eq!(stranded(&rig), json!([]));
}

#[test]
fn nothing_of_a_chat_that_moves_reaches_the_chat_that_stays() {
    let pinned = "[scopes.p]\nskill = 'chat'\ntools = ['post']\npin = { room = '{chat}' }\n";
    let group = |name, chats| {
        format!("[groups.{name}]\nchats = {chats}\ntrigger = false\nscopes = ['p']\n")
    };
    let together = group("main", "['chat:private', 'chat:family']") + pinned;
    let rig = Rig::scripted(&together, |request| match request.results().len() {
        _ if script::asked(request) != ["secret"] => script::obey(request),
        0 => Answer::tool("bash", json!({"command": &WAIT[5..]})),
        1 => Answer::tool("p__post", json!({"body": "pinned"})),
        2 => Answer::tool("send_message", json!({"text": "sent"})),
        _ => Answer::text("done"),
    });
    ask_for_reminder(&rig, "private");
    rig.say("private", "pia", "secret");
    await_waiting(&rig, "main");
    rig.reconfigure(
        &(group("main", "['chat:family']") + &group("own", "['chat:private']") + pinned),
    );
    release(&rig, "main");
    await_waiting(&rig, "own");
    release(&rig, "own");
    assert_eq!(
        rig.await_sent("private", 4)[1..],
        ["pinned", "sent", "done"]
    );
    reach_the_reminder(&rig);
    await_reminder(&rig, "private");
    assert_eq!(rig.sent("family"), [""; 0]);
}

#[test]
fn a_conversation_under_the_new_name_is_not_overwritten_unasked() {
    let rig = Rig::start("[groups.main]\n[groups.family]");
    rig.ask("main", "one");
    rig.ask("family", "two");
    rig.configure("[groups.family]\nrenamed_from = 'main'");
    assert!(rig.fails(&["reload"]).contains("both names have data"));
}
