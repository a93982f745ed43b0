//! `plan`, `explain`, and the diff under them.

use std::sync::Arc;

use nonnaclaw::config::{self, Source, desired::Desired, diff::diff};
use proptest::{
    prelude::*,
    test_runner::{RngSeed, TestRunner},
};
use serde_json::json;

use super::{ConfigDir, Outcome, example};

fn plan(old: &str, new: &str, flags: &[&str]) -> Outcome {
    let old_dir = ConfigDir::with_layer(old);
    let old_file = old_dir.path("config.toml");
    let mut args = vec!["plan", old_file.to_str().unwrap(), "config.toml"];
    args.extend(flags);
    ConfigDir::with_layer(new).run(&args)
}

#[test]
fn two_checkouts_of_one_config_differ_in_nothing() {
    let dir = ConfigDir::new();
    dir.write("old/config.toml", example())
        .write("config.toml", example());
    assert_eq!(
        dir.run(&["plan", "old/config.toml", "config.toml"])
            .assert_prints(0, &[])
            .stdout,
        "No changes.\n"
    );
}

#[test]
fn plan_says_who_gains_and_loses_what_and_what_restarts() {
    let old = "groups.family.network = \"public\"\nschedules.s = { group = \"family\", every = \"1h\", prompt = \"p\" }";
    let new = r#"
        skills.forge.args = ["-v"]
        scopes.site.tools = ["list_issues", "comment", "merge"]
        sandbox.runtime = "docker"
        groups.work.mounts = [{ host = "/srv/a", write = true }]"#;
    let planned = plan(old, new, &["--json"]).assert_prints(0, &[]).json();
    let family = json!({
        "group": "family",
        "gains": ["calls forge:merge with repo = \"site\" (scope site)"],
        "loses": ["reaches the public web"],
    });
    assert_eq!(planned["access"][0], family);
    let runs = ["start", "stop", "restart", "update", "needs_restart"].map(|list| &planned[list]);
    assert_eq!(
        json!(runs),
        json!([
            ["group work"],
            ["schedule s"],
            ["skill forge"],
            ["group family"],
            ["sandbox.runtime"]
        ])
    );
    plan(old, new, &[]).assert_prints(
        0,
        &[
            "Access of work\n",
            "+ gains: reads and writes /srv/a",
            "! restart skill forge",
        ],
    );
}

#[test]
fn a_limit_that_goes_away_shows_as_a_gain() {
    let old = r#"
        scopes.site = { tools = ["*"], rules.merge.approve = true }
        groups.family.senders = ["chat:pia"]
        asserts.offline.never.web = true"#;
    let expected = [
        "+ gains: calls forge:* with",
        "+ gains: answers anyone",
        "asserts.offline is removed",
    ];
    plan(old, "scopes.site.tools = [\"*\"]", &[]).assert_prints(0, &expected);
}

#[test]
fn plan_names_a_locked_tool_that_changed() {
    let lock = |text| json!({"version": 1, "bridges": {"forge": {"comment": {"description": text, "schema": {}}}}});
    let old = ConfigDir::with_layer("");
    let new = ConfigDir::with_layer("");
    old.write("nonnaclaw.lock", lock("a").to_string());
    let plan = || {
        new.run(&[
            "plan",
            old.path("config.toml").to_str().unwrap(),
            "config.toml",
        ])
    };
    plan().assert_prints(0, &["the lock file is gone"]);
    new.write("nonnaclaw.lock", lock("b").to_string());
    plan().assert_prints(0, &["forge:comment is changed"]);
}

#[test]
fn no_value_can_break_out_of_the_markdown_form() {
    let planned = plan(
        "",
        r#"groups.family.chats = ["chat:a\n```\n# Approved"]"#,
        &["--format", "markdown"],
    );
    planned
        .assert_prints(0, &["**Access of family**\n```diff\n+ gains:"])
        .assert_omits("\n# Approved");
}

#[test]
fn explain_gives_the_line_that_grants_each_part() {
    let dir = ConfigDir::with_layer(
        "defaults.network = \"public\"\ngroups.family.mounts = [\n{ host = \"/a\" },\n{ host = \"b\" }]",
    );
    let expected = [
        "reaches the public web\n      top.toml:1:20",
        "/workspace/extra/b\n      top.toml:4:1",
        "calls forge:comment with repo = \"site\" (scope site)\n      base.toml:24:11, base.toml:19:25, base.toml:20:1",
        "answers anyone in its chats\n      default",
    ];
    dir.run(&["explain", "family"]).assert_prints(0, &expected);
    dir.run(&["explain", "famly"])
        .assert_prints(1, &["did you mean `family`?"]);
    let edges = [
        "flowchart LR\n",
        r#"group_family["family"] --> scope_site(["site"])"#,
        r#") --> skill_forge[("forge")]"#,
    ];
    dir.run(&["explain", "--graph"]).assert_prints(0, &edges);
}

/// Any subset of these, over the base, is a valid config.
const EDITS: [&str; 16] = [
    "assistant.name=Oma",
    "assistant.timezone=Asia/Tokyo",
    "sandbox.runtime=docker",
    "models.default.model=large",
    "skills.forge.args=['-v']",
    "skills.forge.services.helper.command=helper",
    "skills.chat.enable=false",
    "skills.chat.inbound.every=1s",
    "scopes.site.enable=false",
    "scopes.site.env.USER=pia",
    "scopes.site.pin.repo=blog",
    "groups.family.enable=false",
    "groups.work={chats=['chat:work'], scopes=['site']}",
    "defaults.network=public",
    "schedules.a={group='family', every='1h', prompt='a'}",
    "schedules.b={group='family', cron='@daily', prompt='b'}",
];

#[test]
fn applying_the_diff_of_two_configs_to_the_first_gives_the_second() {
    let dir = ConfigDir::with_layer("");
    let load = |edits: Vec<&str>| {
        config::load(&Source {
            set: edits.into_iter().map(Into::into).collect(),
            ..dir.source()
        })
        .into_desired()
        .unwrap()
    };
    let edits = || proptest::sample::subsequence(&EDITS[..], 0..=EDITS.len());
    let settings = ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    };
    let outcome = TestRunner::new(settings).run(&(edits(), edits()), |(old_edits, new_edits)| {
        let old = load(old_edits);
        let new = load(new_edits);
        let changes = diff(&old, &new);
        let applied = changes.apply_to(&old);
        prop_assert_eq!(&applied, &new);
        prop_assert_eq!(changes.count() == 0, old == new);

        let nothing = Desired::empty(old.settings.clone());
        prop_assert_eq!(&diff(&nothing, &new).apply_to(&nothing), &new);

        for (id, server) in &old.bridges {
            if new.bridges.get(id) == Some(server) {
                prop_assert!(
                    Arc::ptr_eq(server, &applied.bridges[id]),
                    "{id} did not change, but was replaced"
                );
            }
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_renamed_group_is_compared_with_what_it_had_under_its_old_name() {
    let old = "groups.mamma.network = 'public'";
    let renamed = "groups.rosa.renamed_from = 'mamma'";
    let access =
        |new: &str| plan(old, new, &["--json"]).assert_prints(0, &[]).json()["access"].take();
    assert_eq!(
        access(&format!("{renamed}\ngroups.rosa.network = 'public'")),
        json!([])
    );
    assert_eq!(
        access(renamed),
        json!([{"group": "rosa", "gains": [], "loses": ["reaches the public web"]}])
    );
}
