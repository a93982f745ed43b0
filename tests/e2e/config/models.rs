//! What `[models]` resolves to, and who is told about it.

use std::{fs, path::Path, sync::Arc};

use nonnaclaw::{
    config::{catalogue, desired::Model},
    domain::money::Price,
    wire::Api,
};
use regex::Regex;
use serde_json::json;

use super::{ConfigDir, ROOT};

/// The group `family` has a model with a fallback, and a schedule whose model has another.
const FOUR_MODELS: &str = r#"models.default.fallback = ["spare"]
models.spare = { api = "ollama", model = "s", url = "http://spare.test" }
models.night = { api = "ollama", model = "n", url = "http://night.test", fallback = ["last"] }
models.last = { api = "ollama", model = "l", url = "http://last.test", key.env = "LAST" }
schedules.s = { group = "family", every = "1h", prompt = "p", model = "night" }
"#;

fn resolve(keys: &str) -> Arc<Model> {
    let layer = format!("models.m = {{ {keys} }}\ngroups.family.model = 'm'");
    let desired = ConfigDir::with_layer(&layer).desired();
    desired.groups["family"].model.clone().unwrap()
}

#[test]
fn every_model_in_the_docs_is_in_the_catalogue_with_no_retirement_date() {
    let model_name = Regex::new(concat!(
        r"\b(claude-(fable|mythos|opus|sonnet|haiku|\d)|gpt-\d|gemini-\d|openai/gpt-oss",
        r"|deepseek-(flash|chat|reasoner|v\d)|mistral-(small|medium|large))([\w.-]*\w)?",
    ))
    .unwrap();
    let root = Path::new(ROOT);
    let docs = glob::glob(&format!("{ROOT}/docs/**/*.md")).unwrap();
    let others = [
        "README.md",
        "config.example.toml",
        "module.nix",
        "scripts/quickstart",
    ];
    let mut count = 0;
    for file in docs.flatten().chain(others.map(|file| root.join(file))) {
        for found in model_name.find_iter(&fs::read_to_string(&file).unwrap()) {
            let name = found.as_str();
            let known = catalogue::find(Api::Openai, name);
            assert!(
                known.is_some_and(|model| model.retirement.is_none()),
                "{} names {name}, which retires or is not in src/config/catalogue.toml",
                file.display()
            );
            count += 1;
        }
    }
    assert!(count >= others.len());
}

#[test]
fn the_catalogue_gives_the_limits_that_the_config_leaves_out() {
    let cases = [
        ("model = 'claude-sonnet-5-6'", 272_000, Some(128_000)),
        (
            "model = 'claude-haiku-4-5-20251001', url = 'http://a.test'",
            200_000,
            Some(64_000),
        ),
        (
            "model = 'gpt-6.2-sol', api = 'openai'",
            272_000,
            Some(128_000),
        ),
        ("model = 'claude-haiku-5-5'", 100_000, Some(50_000)),
        (
            "model = 'claude-haiku-5-5', max_output_tokens = 128000",
            200_000,
            Some(128_000),
        ),
        (
            "model = 'claude-sonnet-5-6', context_tokens = 4096",
            4096,
            Some(2048),
        ),
        ("model = 'claude-sonnet-5-6', api = 'ollama'", 8192, None),
        ("model = 'mine', api = 'openai'", 128_000, None),
    ];
    for (keys, context, output) in cases {
        let model = &resolve(keys).for_sandbox;
        assert_eq!(model.context_tokens, context, "{keys}");
        assert_eq!(model.max_output_tokens, output, "{keys}");
    }
}

#[test]
fn a_price_is_the_configs_or_else_the_catalogues_or_else_unknown() {
    let cases = [
        ("model = 'claude-sonnet-5-6'", Some([2.0, 0.1, 2.5, 10.0])),
        (
            "model = 'openai/gpt-oss-20b', api = 'openai', url = 'http://nas.test/v1'",
            None,
        ),
        (
            "model = 'openai/gpt-oss-20b', api = 'openai', url = 'https://api.groq.com/openai/v1'",
            Some([0.075, 0.0375, 0.075, 0.3]),
        ),
        ("model = 'deepseek-flash'", Some([0.3, 0.006, 0.3, 1.2])),
        (
            "model = 'claude-sonnet-5-6', price = { input = 4, output = 8 }",
            Some([4.0, 4.0, 5.0, 8.0]),
        ),
        (
            "model = 'a', api = 'openai', price = { input = 4, cached = 1, output = 8 }",
            Some([4.0, 1.0, 4.0, 8.0]),
        ),
        ("model = 'claude-sonnet-5-6', api = 'ollama'", None),
        ("model = 'mine'", None),
    ];
    for (keys, expected) in cases {
        let expected = expected.map(|[input, cached, cache_write, output]| Price {
            input,
            cached,
            cache_write,
            output,
        });
        assert_eq!(resolve(keys).price, expected, "{keys}");
    }
}

#[test]
fn openai_means_responses_only_at_openais_own_address() {
    let cases = [
        ("", Api::OpenaiResponses),
        (", url = 'https://API.openai.com/v1/'", Api::OpenaiResponses),
        (
            ", url = 'https://eu.api.openai.com/v1'",
            Api::OpenaiResponses,
        ),
        (
            ", url = 'https://api.openai.com.example.test/v1'",
            Api::Openai,
        ),
        (", url = 'https://example.test/api.openai.com'", Api::Openai),
    ];
    for (url, api) in cases {
        let model = resolve(&format!("api = 'openai', model = 'a'{url}"));
        assert_eq!(model.for_sandbox.api, api, "{url}");
    }
}

#[test]
fn a_number_that_is_not_finite_is_refused_in_every_kind_of_layer() {
    let dir = ConfigDir::with_layer("models.default.price = { input = 0, output = 0 }");
    dir.run(&["check", "--set", "defaults.daily_cost=0.5"])
        .assert_prints(0, &[]);
    for setting in ["defaults.daily_cost=inf", "models.default.price.input=nan"] {
        dir.run(&["check", "--set", setting])
            .assert_prints(1, &["--set:1:"]);
    }
    dir.write("top.toml", "defaults.daily_cost = inf")
        .run(&["check"])
        .assert_prints(1, &["not finite"]);
    dir.write("big.json", r#"{"defaults": {"daily_cost": 1e999}}"#)
        .run(&["check", "big.json"])
        .assert_prints(1, &["big.json:1:"]);
}

#[test]
fn a_higher_layer_unsets_a_key_of_extra_with_null() {
    let dir = ConfigDir::with_layer("models.default.extra = { top_k = 20, seed = 1 }");
    dir.write(
        "config.toml",
        "include = ['base.toml', 'top.toml', 'a.json']",
    )
    .write(
        "a.json",
        r#"{"models": {"default": {"extra": {"seed": null}}}}"#,
    );
    let model = dir.desired().groups["family"].model.clone().unwrap();
    assert_eq!(json!(model.extra), json!({"top_k": 20}));
}

#[test]
fn a_model_of_a_fallback_or_a_schedule_is_in_use_and_so_is_its_key() {
    let dir = ConfigDir::with_layer(FOUR_MODELS);
    dir.run(&["check"])
        .assert_prints(0, &[])
        .assert_omits("warning");
    let desired = dir.desired();
    assert!(
        desired
            .secrets()
            .any(|secret| secret.source.to_string().contains("LAST"))
    );
}

#[test]
fn explain_and_the_graph_show_every_model_that_sees_a_group() {
    let dir = ConfigDir::with_layer(FOUR_MODELS);
    let lines = [
        "talks to the model s at http://spare.test/ as a fallback\n      default, top.toml:1:28",
        "talks to the model n at http://night.test/ in the schedule s\n      top.toml:5:",
        "talks to the model l at http://last.test/ as a fallback in the schedule s\n",
    ];
    dir.run(&["explain", "family"]).assert_prints(0, &lines);
    let edges = [
        r#"group_family["family"] --> model_default[/"default"/]"#,
        r#"-.->|"fallback"| model_spare[/"spare"/]"#,
        r#"-->|"schedule s"| model_night["#,
        r#"-.->|"fallback in schedule s"| model_last["#,
    ];
    dir.run(&["explain", "--graph"]).assert_prints(0, &edges);
}

#[test]
fn plan_shows_a_new_fallback_or_a_schedules_model_as_a_gain() {
    let dir = ConfigDir::with_layer(&format!("{FOUR_MODELS}groups.work = {{}}"));
    let access = |setting| {
        let planned = dir.run(&[
            "plan",
            "config.toml",
            "config.toml",
            "--json",
            "--set",
            setting,
        ]);
        planned.json()["access"].take()
    };
    let gain = "talks to the model l at http://last.test/ as a fallback";
    assert_eq!(
        access("models.default.fallback=['spare','last']")[0]["gains"],
        json!([gain])
    );
    let of_schedule = [
        "talks to the model n at http://night.test/ in the schedule s".into(),
        format!("{gain} in the schedule s"),
    ];
    assert_eq!(
        access("schedules.s.group=work"),
        json!([
            {"group": "family", "gains": [], "loses": of_schedule},
            {"group": "work", "gains": of_schedule, "loses": []},
        ])
    );
}

#[test]
fn an_assert_on_models_points_at_the_key_that_names_the_model() {
    let cases = [
        ("models = ['default']", "groups.family.model"),
        ("models = ['sp*']", "models.default.fallback.0"),
        ("models = ['night']", "schedules.s.model"),
        (
            "models_other_than = ['default', 'spare', 'night']",
            "models.night.fallback.0",
        ),
        ("models = ['nihgt']", "asserts.a.never.models.0"),
        (
            "models_other_than = ['*', 'locl']",
            "asserts.a.never.models_other_than.1",
        ),
    ];
    for (never, key) in cases {
        let layer = format!("{FOUR_MODELS}asserts.a = {{ groups = ['family'], never.{never} }}");
        ConfigDir::with_layer(&layer)
            .run(&["check"])
            .assert_prints(1, &[&format!("error: {key}:"), "1 error"]);
    }
}

#[test]
fn an_assert_on_models_covers_the_groups_that_may_be_registered() {
    let dir = ConfigDir::with_layer(
        "models.local = { api = 'ollama', model = 'l' }\ndefaults.model = 'local'\nasserts.a.never.models_other_than = ['local']",
    );
    dir.run(&["check"]).assert_prints(
        1,
        &["a registered group talks to the model `default`", "1 error"],
    );
    dir.run(&["check", "--set", "registration.model=local"])
        .assert_prints(0, &[]);
}
