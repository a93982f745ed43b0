//! Tests of the checker itself, on small made-up crates.

use super::{imports::Imports, rules};

const NONE: [&str; 0] = [];

fn imports_of(files: &[(&str, &str)]) -> Imports {
    let sources = files
        .iter()
        .map(|(file, text)| (file.to_string(), text.to_string()))
        .collect();
    Imports::of(&sources)
}

/// A crate with the modules `high` and `low`, where `low/mod.rs` holds `code`.
fn with_low_module(code: &str) -> Imports {
    imports_of(&[
        ("lib.rs", "mod high; mod low;"),
        ("high/mod.rs", "pub mod deep;"),
        ("high/deep.rs", ""),
        ("low/mod.rs", code),
    ])
}

fn map(modules: &[&str]) -> Vec<String> {
    modules.iter().map(|module| module.to_string()).collect()
}

#[test]
fn an_upward_import_is_found_however_it_is_written() {
    for code in [
        "use crate::high::deep::Thing;",
        "pub use crate::{high::{deep::{self as other}}};",
        "use super::high::deep::*;",
        "fn f() { use crate::high::deep; }",
        "fn f() { crate::high::deep::run() }",
        "struct S(Vec<crate::high::deep::Thing>);",
        "fn f() { json!({ key: [crate::high::deep::run()] }) }",
        "fn f() { m!(field: crate::high::deep::Thing) }",
        "macro_rules! m { () => { $crate::high::deep::run() } }",
        "#[serde(default = \"crate::high::deep::run\")] struct S;",
        "mod inline { use super::super::high::deep::Thing; }",
    ] {
        let imports = with_low_module(code);
        let upward = rules::upward_imports(&imports, &map(&["high", "low"]));
        assert_eq!(upward, ["low/mod.rs imports high/deep.rs"], "{code}");
        let downward = rules::upward_imports(&imports, &map(&["low", "high"]));
        assert_eq!(downward, NONE, "{code}");
    }
}

#[test]
fn a_path_is_followed_through_the_name_that_a_use_brought_in() {
    for code in [
        "use crate::high as up; fn f() { up::deep::run() }",
        "use crate::high::*; fn f() { deep::run() }",
    ] {
        let files = &with_low_module(code).0["low/mod.rs"].files;
        assert!(files.contains("high/deep.rs"), "{code}");
    }
}

#[test]
fn comments_strings_visibility_and_test_modules_import_nothing() {
    for code in [
        "/// See [`crate::high::deep`].\nfn f() {}",
        "fn f() { println!(\"crate::high::deep::run\") }",
        "pub(in crate::high::deep) fn f() {}",
        "#[cfg(test)] mod tests { use crate::high::deep; }",
        "#[cfg(test)] mod tests;",
    ] {
        let files = &with_low_module(code).0["low/mod.rs"].files;
        assert!(files.is_empty(), "{code}");
    }
}

#[test]
fn a_module_that_the_map_lacks_is_found() {
    let violations = rules::upward_imports(&with_low_module(""), &map(&["high"]));
    assert_eq!(violations, ["low is not on the map"]);
}

#[test]
fn a_circle_of_three_files_is_found_once() {
    let imports = imports_of(&[
        ("lib.rs", "mod a; mod b; mod c; mod outside;"),
        ("a.rs", "use crate::b::B;"),
        ("b.rs", "fn f() { super::c::run() }"),
        ("c.rs", "pub use crate::a::A;"),
        ("outside.rs", "use crate::a::A;"),
    ]);
    assert_eq!(rules::circles(&imports), ["a.rs -> b.rs -> c.rs -> a.rs"]);
}

#[test]
fn a_parent_is_in_a_circle_with_its_child_only_if_it_uses_the_child() {
    let circles_with_parent = |parent| {
        rules::circles(&imports_of(&[
            ("lib.rs", "mod a;"),
            ("a/mod.rs", parent),
            ("a/child.rs", "use super::Shared;"),
        ]))
    };
    assert_eq!(circles_with_parent("mod child;"), NONE);
    assert_eq!(
        circles_with_parent("mod child; fn f(child: u8) { child; }"),
        NONE
    );
    assert_eq!(
        circles_with_parent("mod child; pub use child::Thing;"),
        ["a/child.rs -> a/mod.rs -> a/child.rs"]
    );
}

#[test]
fn an_import_that_a_module_may_not_make_is_found() {
    let imports = with_low_module("use crate::high::Thing;");
    let violation = ["low/mod.rs imports high/mod.rs"];
    assert_eq!(rules::imports_among(&imports, &["high", "low"]), violation);
    assert_eq!(rules::imports_among(&imports, &["low", "other"]), NONE);
    assert_eq!(rules::imports_beyond(&imports, "low", &[]), violation);
    assert_eq!(rules::imports_beyond(&imports, "low", &["high"]), NONE);
}

#[test]
fn a_crate_is_found_outside_the_modules_that_may_use_it() {
    for code in [
        "use libc as c;",
        "const N: i32 = ::libc::EINTR;",
        "fn f() { matches!(n, Some(libc::EINTR)); }",
    ] {
        let imports = with_low_module(code);
        let outside = rules::crate_uses_outside(&imports, &["libc"], &["high"]);
        assert_eq!(outside, ["low/mod.rs uses libc"], "{code}");
        let inside = rules::crate_uses_outside(&imports, &["libc"], &["low"]);
        assert_eq!(inside, NONE, "{code}");
    }
}
