//! `playbooks` and `instructions = { file }`, through the commands.

use std::os::unix::fs::symlink;

use super::ConfigDir;
use crate::playbooks::playbook;

const ALL: &str = "groups.family.playbooks = ['playbooks/*']";

fn with_bread(layer: &str) -> ConfigDir {
    let dir = ConfigDir::with_layer(layer);
    dir.write("playbooks/bread/SKILL.md", playbook("bread", "Bakes."));
    dir
}

fn names(dir: &ConfigDir, group: &str) -> Vec<String> {
    let desired = dir.desired();
    let playbooks = desired.groups[group].playbooks.iter();
    playbooks.map(|it| it.mount.name.clone()).collect()
}

#[test]
fn a_glob_takes_the_folders_that_are_playbooks_and_a_groups_list_replaces_the_default() {
    let dir = with_bread(
        "defaults.playbooks = ['playbooks/*', 'playbooks/bread']\ngroups.work.playbooks = []",
    );
    dir.write("playbooks/README.md", "Ours.")
        .write("playbooks/notes/todo.md", "More.")
        .write("playbooks/.old/SKILL.md", "Broken.");
    dir.run(&["check"])
        .assert_prints(0, &["is valid"])
        .assert_omits("playbook");
    assert_eq!(names(&dir, "family"), ["bread"]);
    assert!(names(&dir, "work").is_empty());
    dir.write("playbooks/jam/SKILL.md.txt", playbook("jam", "Boils."))
        .run(&["check"])
        .assert_prints(0, &["jam/SKILL.md.txt is not read"]);
}

#[test]
fn the_configs_own_folder_may_have_a_name_like_a_glob() {
    let dir = ConfigDir::with_layer("include = ['a [[]1]/more.toml']");
    dir.write("a [1]/more.toml", ALL)
        .write("a [1]/playbooks/jam/SKILL.md", playbook("jam", "Boils."));
    assert_eq!(names(&dir, "family"), ["jam"]);
}

#[test]
fn check_points_to_the_line_of_a_mistake_in_a_playbook() {
    let dir = with_bread(ALL);
    let long = "a".repeat(1025);
    for (text, status, line, words) in [
        ("Knead.".into(), 1, 1, "must start with `---`"),
        ("---\nname: bread\n---".into(), 1, 1, "no `description`"),
        ("---\ndescription: a\n---".into(), 1, 1, "no `name`"),
        (playbook("Bread", "Bakes."), 1, 2, "lowercase"),
        (playbook("bread", "[a, b]"), 1, 3, "must be text"),
        (playbook("rolls", "Bakes."), 0, 2, "that of the folder"),
        (playbook("bread", "Use when: hungry"), 0, 3, "needs quotes"),
        (playbook("bread", &long), 0, 3, "1024 characters"),
    ] {
        let place = format!("playbooks/bread/SKILL.md:{line}:");
        dir.write("playbooks/bread/SKILL.md", text)
            .run(&["check"])
            .assert_prints(status, &[&place, words]);
    }
    dir.write("playbooks/bread/SKILL.md", b"---\nname: \xff")
        .run(&["check"])
        .assert_prints(1, &["not UTF-8"]);
}

#[test]
fn check_says_what_is_wrong_with_a_path() {
    for (keys, status, words) in [
        ("playbooks = ['playbooks']", 1, "\"FOLDER/*\""),
        ("playbooks = ['playbooks/bred']", 1, "not a folder with a"),
        ("playbooks = ['playboks/*']", 0, "no folder with a SKILL.md"),
        ("playbooks = ['playbooks/[']", 1, "not a glob"),
        ("playbooks = ['*/bread']", 1, "both have the name `bread`"),
        ("playbooks = ['state/own/*']", 1, "an agent can write in"),
        ("instructions.file = 'state/a.md'", 1, "an agent can write"),
        ("instructions.file = 'gone.md'", 1, "cannot read"),
        ("instructions.file = 'playbooks'", 1, "not a regular file"),
        (
            "playbooks = ['copy/*']\n[skills.forge]\npaths = [{ host = 'copy', write = true }]",
            1,
            "an agent can write in",
        ),
        ("instructions.path = 'a.md'", 1, "instructions"),
        (
            "playbooks = ['copy/*']\nmounts = [{ host = 'copy', write = true }]",
            1,
            "an agent can write in",
        ),
    ] {
        with_bread(&format!("[groups.family]\n{keys}"))
            .write("copy/bread/SKILL.md", playbook("bread", "Bakes too."))
            .write("state/own/jam/SKILL.md", playbook("jam", "Boils."))
            .run(&["check"])
            .assert_prints(status, &[words]);
    }
}

#[test]
fn a_folder_may_be_a_symlink_and_its_file_may_not_lead_out_of_it() {
    let dir = with_bread(ALL);
    dir.write("store/0a1b-jam/SKILL.md", playbook("jam", "Boils."));
    symlink(dir.path("store/0a1b-jam"), dir.path("playbooks/jam")).unwrap();
    assert_eq!(names(&dir, "family"), ["bread", "jam"]);

    // Nix gives a folder such a name when it copies it to its store.
    dir.write("top.toml", "groups.family.playbooks = ['store/0a1b-jam']")
        .run(&["check"])
        .assert_prints(0, &[])
        .assert_omits("SKILL.md");
    assert_eq!(names(&dir, "family"), ["jam"]);

    dir.write("top.toml", ALL)
        .write("playbooks/tea/notes.md", "Hot.");
    symlink("../bread/SKILL.md", dir.path("playbooks/tea/SKILL.md")).unwrap();
    dir.run(&["check"])
        .assert_prints(1, &["leads out of its folder"]);
}

#[test]
fn explain_gives_the_line_that_grants_a_playbook() {
    let dir = with_bread("groups.family.playbooks = [\n'playbooks/bread',\n'more/*']");
    dir.write("more/jam/SKILL.md", playbook("jam", "Boils."));
    let expected = [
        "reads the playbook bread in ",
        "playbooks/bread\n      top.toml:2:1",
        "more/jam\n      top.toml:3:1",
    ];
    dir.run(&["explain", "family"]).assert_prints(0, &expected);
}

#[test]
fn plan_shows_what_differs_between_the_files_of_two_checkouts() {
    let checkout = || {
        let dir = with_bread(&format!("{ALL}\ngroups.family.instructions.file = 'a.md'"));
        dir.write("a.md", "Be brief.")
            .write("playbooks/tea/SKILL.md", playbook("tea", "Pours."));
        dir
    };
    let old = checkout();
    let new = checkout();
    let old_file = old.path("config.toml");
    let plan = || new.run(&["plan", old_file.to_str().unwrap(), "config.toml"]);
    assert_eq!(plan().stdout, "No changes.\n");

    std::fs::remove_dir_all(new.path("playbooks/tea")).unwrap();
    new.write("a.md", "Be kind.")
        .write("playbooks/bread/SKILL.md", playbook("bread", "Kneads."))
        .write("playbooks/jam/SKILL.md", playbook("jam", "Boils."));
    let expected = [
        "+ gains: reads the playbook jam",
        "- loses: reads the playbook tea",
        "! group family: the SKILL.md of bread",
        "! group family: its instructions",
    ];
    plan().assert_prints(0, &expected);
}

#[test]
fn skill_add_prints_a_line_that_gives_a_group_the_playbooks() {
    for (source, line, expected) in [
        ("playbooks/bread", "./playbooks/bread", "bread"),
        ("playbooks/bread/SKILL.md", "./playbooks/bread", "bread"),
        ("playbooks", "./playbooks/*", "bread"),
        ("clone", "./clone/skills/*", "jam"),
    ] {
        let dir = with_bread("");
        dir.write("clone/skills/jam/SKILL.md", playbook("jam", "Boils."));
        let added = dir.run(&["skill", "add", source]);
        added.assert_prints(0, &[&format!("The playbook `{expected}`")]);
        assert_eq!(added.stdout, format!("playbooks = [\"{line}\"]\n"));
        dir.write("top.toml", format!("[groups.family]\n{}", added.stdout));
        assert_eq!(names(&dir, "family"), [expected]);
    }
    with_bread("")
        .write("playbooks/bread/SKILL.md", "Knead.")
        .run(&["skill", "add", "playbooks"])
        .assert_prints(1, &["bread/SKILL.md:1: the file must start"]);
}
