//! Earlier versions of the memory files.

use crate::{
    engine::{MAIN, has, last},
    harness::Rig,
};

fn version_with(rig: &Rig, owner: &[&str], text: &str) -> String {
    let versions = rig.json(&[&["memory", "versions"], owner].concat());
    let mut versions = versions.as_array().unwrap().iter();
    versions.find(|version| version["text"] == text).unwrap()["id"].to_string()
}

#[test]
fn what_the_owner_wrote_can_be_restored_after_the_agent_has_removed_it() {
    let rig = Rig::start(&format!("{MAIN}[groups.other]\n"));
    rig.write(
        "state/groups/main/CLAUDE.md",
        "Rosa is allergic to penicillin.\n",
    );
    rig.shell("main", "echo Tidied. > CLAUDE.md");
    rig.ask("main", "this changes nothing");
    assert_eq!(rig.ok(&["memory", "-g", "main"]), "Tidied.\n");
    assert_eq!(
        rig.ok(&["memory", "versions", "-g", "main"])
            .trim()
            .lines()
            .count(),
        3
    );

    let version = version_with(&rig, &["-g", "main"], "Rosa is allergic to penicillin.\n");
    has(
        &rig.ok(&["memory", "show", &version, "-g", "main"]),
        "penicillin",
    );
    has(
        &rig.fails(&["memory", "restore", &version, "-g", "other"]),
        "no version",
    );
    rig.ok(&["memory", "restore", &version, "-g", "main"]);
    assert_eq!(rig.shell("main", "rm CLAUDE.md && echo removed"), "removed");
    has(&last(&rig).body.to_string(), "penicillin");

    rig.stop();
    let version = version_with(&rig, &["-g", "main"], "Tidied.\n");
    rig.ok(&["memory", "restore", &version, "-g", "main"]);
    assert_eq!(rig.read("state/groups/main/CLAUDE.md"), "Tidied.\n");
}

#[test]
fn the_shared_memory_has_versions_too() {
    let rig = Rig::start(&format!("{MAIN}admin = true\n"));
    for text in ["one", "two"] {
        rig.shell(
            "main",
            &format!("echo {text} > /workspace/global/CLAUDE.md"),
        );
    }
    let version = version_with(&rig, &["--shared"], "one\n");
    rig.ok(&["memory", "--shared", "restore", &version]);
    assert_eq!(rig.ok(&["memory", "--shared"]), "one\n");
}

#[test]
fn a_memory_file_that_leads_out_of_the_workspace_is_neither_read_nor_written() {
    let rig = Rig::start(MAIN);
    rig.write("outside", "private\n");
    rig.shell("main", "echo mine > CLAUDE.md");
    rig.shell(
        "main",
        &format!("ln -sf {} CLAUDE.md", rig.path("outside").display()),
    );
    has(
        &rig.fails(&["memory", "-g", "main"]),
        "cannot read CLAUDE.md",
    );
    assert_eq!(rig.count("SELECT count(*) FROM memory_versions"), 1);

    rig.ok(&["memory", "restore", "1", "-g", "main"]);
    assert_eq!(rig.read("outside"), "private\n");
    assert_eq!(rig.ok(&["memory", "-g", "main"]), "mine\n");
}
