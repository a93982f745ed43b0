//! The fuzzer's seeds, and each input with which it once broke an invariant. `scripts/fuzz` looks for more.

#[path = "../../fuzz/targets/mod.rs"]
mod targets;

use std::fs;

#[test]
fn every_invariant_holds_for_the_seeds() {
    for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/fuzz/seeds")).unwrap() {
        let file = file.unwrap().path();
        for seed in fs::read_to_string(&file).unwrap().lines() {
            targets::run(file.file_stem().unwrap().to_str().unwrap(), seed.as_bytes());
        }
    }
    targets::run("config", include_bytes!("../../config.example.toml"));
}

#[test]
fn a_trigger_is_found_where_it_overlaps_a_near_miss() {
    targets::run("text", b"0\tha ha\taha");
}

#[test]
fn no_diagnostic_shows_a_credential_that_stands_as_a_key_or_a_path() {
    for config in [
        r#"models.default."sk-ant-canary-0123456789" = 1"#,
        r#"skills.s.from = "sk-ant-canary-0123456789""#,
        r#"include = ["sk-ant-canary-0123456789"]"#,
    ] {
        targets::run("config", config.as_bytes());
    }
}

#[test]
fn a_nested_pin_holds_when_alternatives_each_declare_its_parent() {
    let [with, without] = [r#""c":{},"t":{}"#, r#""t":{}"#]
        .map(|inner| format!(r#"{{"properties":{{"p":{{"properties":{{{inner}}}}}}}}}"#));
    for (first, second) in [(&with, &without), (&without, &with)] {
        targets::run(
            "grant",
            format!("\t{{\"oneOf\":[{first},{second}]}}\t{{\"p\":{{\"t\":1}}}}").as_bytes(),
        );
    }
}

#[test]
fn no_host_pattern_is_shown_as_another() {
    for pattern in ["..", "hsd..", "00...", "%2a.test"] {
        targets::run("hosts", pattern.as_bytes());
    }
}

#[test]
fn a_text_that_is_not_in_normal_form_is_erased() {
    let arabic = "\u{645}\u{651}\u{64e}\u{62f}";
    let devanagari = "\u{958}\u{932}\u{92e}";
    for text in [arabic, devanagari, "e\u{748}\u{74a}\0\u{748}"] {
        targets::run("erasure", text.as_bytes());
    }
}
