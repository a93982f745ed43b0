//! The policy tests in `[asserts]`.

use super::ConfigDir;

#[test]
fn an_assert_holds_only_if_no_tool_that_a_glob_could_match_breaks_it() {
    // The columns are: whether the assert holds, what it forbids, and keys for the scope `site`.
    let cases = r#"
        no  | tools = ["forge:comment"] |
        yes | tools = ["forge:delete_*", "chat:*"] |
        no  | tools = ["*:delete_repo"] | tools = ["*"]
        no  | tools = ["forge:delete_*"] | tools = ["*_repo"]
        no  | tools = ["forge:[cd]elete"] | tools = ["d?le*"]
        yes | tools = ["forge:delete_*"] | tools = ["list_*", "get_*"]
        yes | tools = ["forge:*_repo"] | tools = ["*_issue"]
        no  | unapproved = ["forge:comment"] |
        yes | unapproved = ["forge:com*"] | rules.comment.approve = true
        yes | unapproved = ["forge:comment"] | tools = ["*"], rules.comment.approve = true
        no  | unapproved = ["forge:com*"] | tools = ["*"], rules.comment.approve = true
        yes | unpinned = ["forge:*:repo", "forge:*:repo.id"] |
        no  | unpinned = ["forge:*:owner"] |
        no  | unpinned = ["forge:*:owner"] | rules.comment.pin.owner = "a"
        yes | unpinned = ["forge:comment:owner"] | rules.comment.args = ["body"]
        no  | unpinned = ["forge:comment:to.owner"] | rules.comment.args = ["to"]
        no  | unpinned = ["forge:*:to"] | pin.to.owner = "a"
        yes | unpinned = ["forge:*:to.owner"] | pin.to.owner = "a""#;
    for case in cases.trim().lines() {
        let [holds, never, scope] = case.split('|').map(str::trim).collect::<Vec<_>>()[..] else {
            panic!("{case}")
        };
        let layer = format!("asserts.a.never.{never}\nscopes.site = {{ {scope} }}");
        let errors = ConfigDir::with_layer(&layer).load().diagnostics.errors();
        if holds == "yes" {
            assert!(errors.is_empty(), "{case}\n{errors}");
        } else {
            assert!(errors.contains("breaks the assert"), "{case}\n{errors}");
        }
    }
}

#[test]
fn a_ceiling_limits_what_a_glob_could_match() {
    let layer = "asserts.a.never.tools = [\"forge:delete_*\"]\nscopes.site.tools = [\"*\"]\nskills.forge.tools.comment = {}";
    ConfigDir::with_layer(layer)
        .run(&["check"])
        .assert_prints(0, &[]);
    ConfigDir::with_layer(layer)
        .run(&["check", "--set", "skills.forge.tools.delete_repo={}"])
        .assert_prints(1, &["`forge:delete_repo`"]);
}

#[test]
fn a_broken_assert_points_at_whichever_layer_broke_it() {
    let dir = ConfigDir::with_layer(
        r#"groups.main = { admin = true, network = "public" }
        asserts.kids = { except = ["main"], never = { web = true, admin = true, writable_mount = true } }"#,
    );
    dir.run(&["check"]).assert_prints(0, &[]);
    let variable = [("NONNACLAW__DEFAULTS__NETWORK", "[\"example.org\"]")];
    dir.run_with_env(&["check"], &variable)
        .assert_prints(1, &["environment:1:", "`kids`: `family` reaches the web"]);
    let set = |setting| dir.run(&["check", "--set", setting]);
    set("groups.new.admin=true").assert_prints(1, &["--set:1:", "`new` is admin"]);
    set("groups.family.mounts=[{host='/srv/a', write=true}]")
        .assert_prints(1, &["`family` can write /srv/a"]);
    set("registration.network=public").assert_prints(1, &["a registered group reaches the web"]);
}

#[test]
fn a_registered_group_is_held_to_an_assert_that_its_name_fits() {
    let dir = ConfigDir::with_layer(
        "registration.network = \"public\"\nasserts.a = { groups = [\"f*\"], never.web = true }",
    );
    dir.run(&["check"]).assert_prints(0, &[]);
    dir.write("state/registered.json", r#"{"friends": ["chat:1"]}"#)
        .run(&["check"])
        .assert_prints(1, &["breaks the assert"]);
}

#[test]
fn an_assert_that_a_typo_would_empty_is_refused() {
    let cases = [
        (
            "groups = [\"famly\"], never.web = true",
            "did you mean `family`?",
        ),
        (
            "groups = [\"kids-*\"], never.web = true",
            "no group `kids-*`",
        ),
        ("groups = [], never.web = true", "covers no group"),
        ("except = [\"mian\"], never.web = true", "no group `mian`"),
        ("never.tools = [\"froge:*\"]", "did you mean `forge`?"),
        ("never.tools = [\"comment\"]", "\"skill:tool\""),
        (
            "never.unpinned = [\"forge:*:*\"]",
            "\"skill:tool:argument\"",
        ),
        ("never.web = false", "forbids nothing"),
    ];
    for (keys, expected) in cases {
        ConfigDir::with_layer(&format!("asserts.a = {{ {keys} }}"))
            .run(&["check"])
            .assert_prints(1, &[expected, "1 error"]);
    }
}
