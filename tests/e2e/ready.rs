//! Sandboxes that are started before a turn needs them.

use std::{fs, os::unix::net::UnixListener, process::Command};

use serde_json::Value;

use crate::{engine::has, harness::*};

const TWO_GROUPS_AND_ONE_PLACE: &str = "sandbox.max_running = 1
[groups.a]
[groups.b]
chats = ['chat:b']
";

const WITH_MOUNT: &str = "[groups.a]\nmounts = [{ host = 'shared' }]";

fn container(rig: &Rig, group: &str) -> Value {
    rig.status()["groups"][group]["container"].take()
}

#[track_caller]
fn await_container(rig: &Rig, group: &str, other_than: &Value) -> Value {
    wait(&format!("a sandbox of {group}"), || {
        Some(container(rig, group)).filter(|name| name.is_string() && name != other_than)
    })
}

/// The group `a` has a ready sandbox, whose name is returned too.
fn rig_with_mount() -> (Rig, Value) {
    let rig = Rig::new(script::obey);
    rig.write("shared/inner/list.txt", "old");
    rig.configure(WITH_MOUNT);
    rig.run();
    let ready = await_container(&rig, "a", &Value::Null);
    (rig, ready)
}

#[test]
fn the_first_turn_takes_the_ready_sandbox_and_a_fresh_one_follows_when_that_has_been_idle() {
    let (rig, ready) = rig_with_mount();
    rig.shell("a", "touch /tmp/left");
    assert_eq!(container(&rig, "a"), ready);
    assert_eq!(rig.shell("a", "ls /tmp/left"), "/tmp/left");

    rig.reconfigure(&format!("sandbox.idle = '1s'\n{WITH_MOUNT}"));
    let fresh = await_container(&rig, "a", &ready);
    // A ready sandbox does not expire.
    std::thread::sleep(std::time::Duration::from_millis(1500));
    assert_eq!(container(&rig, "a"), fresh);
    has(&rig.shell("a", "ls /tmp/left"), "No such file");

    rig.reconfigure(&format!("sandbox.idle = '0s'\n{WITH_MOUNT}"));
    until("no container", || rig.containers().is_empty());
}

#[test]
fn a_message_that_starts_no_turn_starts_the_sandbox_and_a_restart_remembers_the_last_turn() {
    let rig = Rig::start(TWO_GROUPS_AND_ONE_PLACE);
    await_container(&rig, "a", &Value::Null);
    assert_eq!(container(&rig, "b"), Value::Null);
    rig.say("b", "pia", "nothing for the assistant");
    await_container(&rig, "b", &Value::Null);
    assert_eq!(container(&rig, "a"), Value::Null);
    until("one container", || rig.containers().len() == 1);
    assert!(rig.model.requests().is_empty());

    rig.ask("b", "hello");
    rig.stop();
    assert_eq!(rig.leftovers(), [""; 0]);
    rig.run();
    await_container(&rig, "b", &Value::Null);
    assert_eq!(container(&rig, "a"), Value::Null);
}

#[test]
fn mere_talk_in_another_chat_ends_no_sandbox_that_has_had_a_turn() {
    let rig = Rig::start(TWO_GROUPS_AND_ONE_PLACE);
    rig.shell("a", "touch /tmp/left");
    rig.say("b", "pia", "nothing for the assistant");
    rig.settle();
    assert_eq!(rig.shell("a", "ls /tmp/left"), "/tmp/left");
}

#[test]
fn a_workspace_that_is_replaced_or_deleted_between_turns_is_the_one_that_the_next_turn_writes() {
    let rig = Rig::start("[groups.a]");
    let workspace = rig.path("state/groups/a");
    rig.shell("a", "echo one > note");
    fs::rename(&workspace, rig.path("moved")).unwrap();
    rig.write("state/groups/a/note", "copy\n");
    rig.shell("a", "echo two >> note");
    assert_eq!(rig.read("state/groups/a/note"), "copy\ntwo\n");

    fs::remove_dir_all(&workspace).unwrap();
    rig.shell("a", "echo three >> note");
    assert_eq!(rig.read("state/groups/a/note"), "three\n");
}

#[test]
fn a_schedule_starts_the_sandbox_before_it_falls_due() {
    let rig = Rig::start(TWO_GROUPS_AND_ONE_PLACE);
    await_container(&rig, "a", &Value::Null);
    let due = jiff::Timestamp::from_second((now_ms() / 1000 + 9) as i64).unwrap();
    let schedule = format!("[schedules.soon]\ngroup = 'b'\nat = '{due}'\nprompt = 'hello'");
    rig.reconfigure(&format!("{TWO_GROUPS_AND_ONE_PLACE}{schedule}"));
    let ready = await_container(&rig, "b", &Value::Null);
    assert!(rig.model.requests().is_empty());
    assert_eq!(rig.await_sent("b", 1).len(), 1);
    assert_eq!(container(&rig, "b"), ready);
}

#[test]
fn what_has_appeared_in_a_mount_since_the_sandbox_started_refuses_the_turn() {
    let (rig, _) = rig_with_mount();
    let _socket = UnixListener::bind(rig.path("shared/inner/agent.sock")).unwrap();
    has(&rig.fails(&["chat", "-m", "hello"]), "expose the socket");
    until("no container", || rig.containers().is_empty());
    assert!(rig.model.requests().is_empty());
}

#[test]
fn a_directory_that_was_replaced_since_the_sandbox_started_is_seen_as_it_is_now() {
    let (rig, _) = rig_with_mount();
    fs::rename(rig.path("shared"), rig.path("moved")).unwrap();
    rig.write("moved/.ssh/id", "made up");
    rig.write("shared/inner/list.txt", "new");
    let listing = rig.shell("a", "cd /workspace/extra/shared; ls -A; cat inner/list.txt");
    assert_eq!(listing, "inner\nnew");
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn a_file_system_that_was_mounted_since_the_sandbox_started_is_seen() {
    let rig = Rig::new(script::obey);
    rig.write("shared/inner/list.txt", "old");
    rig.configure("[groups.a]\nmounts = [{ host = 'shared', write = true }]");
    rig.run();
    await_container(&rig, "a", &Value::Null);
    let inner = rig.path("shared/inner");
    let run = |command: &mut Command| assert!(command.arg(&inner).status().unwrap().success());
    run(Command::new("mount").args(["-t", "tmpfs", "none"]));
    rig.write("shared/inner/list.txt", "new");
    let ask = "run: cat /workspace/extra/shared/inner/list.txt";
    let answer = rig.cli(&["chat", "-m", ask]);
    run(Command::new("umount").arg("--lazy"));
    assert_eq!(answer.stdout, b"new\n");
}

#[test]
fn a_ready_sandbox_that_dies_at_once_is_not_started_over_and_over_and_costs_no_message() {
    let (rig, ready) = rig_with_mount();
    podman(&["kill", ready.as_str().unwrap()]);
    until("no container", || rig.containers().is_empty());
    assert_eq!(container(&rig, "a"), Value::Null);
    assert_eq!(rig.ask("a", "hello"), "re: hello");
}

#[test]
fn a_ready_sandbox_that_was_killed_is_reported_and_comes_back_with_any_message() {
    let rig = Rig::start(TWO_GROUPS_AND_ONE_PLACE);
    rig.say("b", "pia", "nothing for the assistant");
    let ready = await_container(&rig, "b", &Value::Null);
    podman(&["kill", ready.as_str().unwrap()]);
    until("no container", || rig.containers().is_empty());
    has(
        &rig.read("daemon.log"),
        "the sandbox has ended by itself, or was killed",
    );

    rig.say("b", "pia", "still nothing");
    await_container(&rig, "b", &Value::Null);
    assert!(rig.model.requests().is_empty());
}
