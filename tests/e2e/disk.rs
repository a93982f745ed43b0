//! The limit on a group's files, and a disk that is full.

use std::fs;

use serde_json::json;

use crate::{claude_code, faults::on_small_disk, harness::*};

const MIB: usize = 1 << 20;

/// A writer that is slow and that ends by itself, at 200 MiB, if nothing stops it.
const MANY_FILES: &str = "for n in $(seq 200); do head -c 1M /dev/zero > $n; sleep 0.02; done";

const NOTICE: &str = "This group has no room to write";

fn await_disk_error(rig: &Rig, group: &str, is_wanted: bool) -> String {
    let status = rig.await_status("the state of the group's files", |status| {
        status["groups"][group]["disk_error"].is_string() == is_wanted
    });
    status["groups"][group]["disk_error"].to_string()
}

fn count_files(rig: &Rig, folder: &str) -> usize {
    fs::read_dir(rig.path(folder)).unwrap().count()
}

fn await_writing(rig: &Rig, group: &str) {
    until("writes to work again", || {
        rig.shell(group, "head -c 1M /dev/zero > new && echo written") == "written"
    });
}

/// `group` has a limit of 16 MiB. This runs on every runtime.
pub fn check_limit(rig: &Rig, group: &str) {
    let too_large = "truncate -s 17M sparse; stat -c %s sparse";
    assert!(rig.shell(group, too_large).ends_with("\n0"));

    let closed = "mkdir ~/closed; head -c 12M /dev/zero > ~/closed/big; chmod 000 ~/closed";
    let printed = rig.shell(group, &format!("{closed}; {MANY_FILES}"));
    assert!(printed.contains(NOTICE), "{printed}");
    assert!(await_disk_error(rig, group, true).contains("its limit is 16.00 MiB"));
    let cleaned = "stat -c %a ~/closed; chmod 700 ~/closed; rm -r ~/closed [0-9]*";
    assert_eq!(rig.shell(group, cleaned), "0");
    await_writing(rig, group);
}

#[test]
fn a_group_that_is_already_over_its_limit_answers_is_told_why_and_can_delete() {
    let rig = Rig::new(script::obey);
    rig.write("state/groups/a/old", vec![1; 20 * MIB]);
    rig.configure("[groups.a]\ndisk = '16m'\n[groups.b]\ndisk = '16m'");
    rig.run();
    assert_eq!(rig.ask("a", "hello"), "re: hello");
    await_disk_error(&rig, "a", true);
    let doctor = String::from_utf8(rig.cli(&["doctor"]).stdout).unwrap();
    assert!(
        doctor.contains("FAILED   group a: its files take 20"),
        "{doctor}"
    );
    assert!(!doctor.contains("group b:"), "{doctor}");

    let printed = rig.shell("a", "head -c 1M /dev/zero > new");
    assert!(printed.contains(NOTICE), "{printed}");
    assert_eq!(rig.shell("a", "echo tea > CLAUDE.md; cat CLAUDE.md"), "tea");
    await_writing(&rig, "b");

    assert_eq!(rig.shell("a", "stat -c %s old; rm old"), "20971520");
    await_disk_error(&rig, "a", false);
    await_writing(&rig, "a");
}

#[test]
fn claude_code_answers_and_deletes_in_a_group_that_is_over_its_limit() {
    let rig = Rig::new(script::obey);
    rig.write("state/groups/main/old", vec![1; 20 * MIB]);
    rig.configure(&claude_code::config("disk = '16m'"));
    rig.run();
    let bash = |command| {
        rig.ask(
            "main",
            &format!("call: Bash {}", json!({"command": command})),
        )
    };
    let printed = bash("head -c 1M /dev/zero > new");
    assert!(printed.contains(NOTICE), "{printed}");
    let new = fs::metadata(rig.path("state/groups/main/new")).unwrap();
    assert_eq!(new.len(), 256 << 10);

    bash("rm old");
    await_disk_error(&rig, "main", false);
    until("writes to work again", || {
        bash("head -c 1M /dev/zero > new && echo written").starts_with("written")
    });
}

#[test]
fn a_background_job_is_stopped_between_turns_even_in_the_global_memory() {
    let rig = Rig::start("[groups.a]\nadmin = true\ndisk = '16m'");
    let job = format!("cd /workspace/global; (sleep 1; {MANY_FILES}) >/dev/null 2>&1 & echo $!");
    let id = rig.shell("a", &job);
    await_disk_error(&rig, "a", true);
    until("the job to be killed", || {
        rig.shell("a", &format!("test -e /proc/{id} || echo gone")) == "gone"
    });
    assert!(count_files(&rig, "state/global") < 100);

    for file in fs::read_dir(rig.path("state/global")).unwrap() {
        fs::remove_file(file.unwrap().path()).unwrap();
    }
    await_disk_error(&rig, "a", false);
}

#[test]
fn deleted_files_count_while_they_are_open() {
    let rig = Rig::start("[groups.a]\ndisk = '16m'");
    let hold = "for n in $(seq 200); do exec {fd}>held; rm held; head -c 1M /dev/zero >&$fd; \
                sleep 0.02; done";
    let printed = rig.shell("a", hold);
    assert!(printed.contains("no room for more files"), "{printed}");
    await_writing(&rig, "a");
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn one_group_cannot_take_the_last_of_a_small_disk() {
    let rig = on_small_disk(script::obey);
    rig.configure(&format!("{HOME}[groups.greedy]"));
    rig.run();
    rig.shell("greedy", "cat /dev/zero > fill");
    let error = await_disk_error(&rig, "greedy", true);
    assert!(error.contains("nearly full"), "{error}");
    let space = rustix::fs::statvfs(rig.path("state")).unwrap();
    assert!(space.f_bavail * space.f_frsize > 64 << 20);

    rig.say("home", "pia", "run: echo tea > CLAUDE.md; cat CLAUDE.md");
    assert_eq!(rig.await_sent("home", 1), ["tea"]);
    assert!(rig.status()["groups"]["main"]["disk_error"].is_null());
    rig.shell("greedy", "rm fill");
    await_disk_error(&rig, "greedy", false);
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn an_edit_on_a_full_disk_leaves_the_file_whole_and_doctor_fails() {
    let rig = on_small_disk(script::obey);
    let memory: String = (0..800).map(|line| format!("Fact {line}.\n")).collect();
    rig.write("state/groups/main/CLAUDE.md", &memory);
    rig.configure(HOME);
    rig.run();
    rig.ask("main", "hello");
    let mut fill = fs::File::create(rig.path("state/fill")).unwrap();
    std::io::copy(&mut std::io::repeat(1), &mut fill).unwrap_err();

    let edit = json!({"path": "CLAUDE.md", "old": "Fact", "new": "A longer fact", "all": true});
    let reply = rig.ask("main", &format!("call: edit_file {edit}"));
    assert!(reply.contains("No space left"), "{reply}");
    assert_eq!(rig.read("state/groups/main/CLAUDE.md"), memory);
    assert_eq!(count_files(&rig, "state/groups/main"), 1);

    let doctor = rig.cli(&["doctor"]);
    assert!(!doctor.status.success());
    assert!(String::from_utf8_lossy(&doctor.stdout).contains("FAILED   disk: it is full"));
}
