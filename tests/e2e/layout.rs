//! The rules of the source tree.

use std::{collections::BTreeSet, fs};

/// Each source file's top module, path and text.
fn sources() -> Vec<(String, String, String)> {
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/src/");
    let files = glob::glob(&format!("{}*/**/*.rs", glob::Pattern::escape(root)))
        .unwrap()
        .flatten();
    let read = |file: std::path::PathBuf| {
        let path = file.strip_prefix(root).unwrap().display().to_string();
        (
            path.split('/').next().unwrap().to_owned(),
            path,
            fs::read_to_string(file).unwrap(),
        )
    };
    files.map(read).collect()
}

#[test]
fn imports_point_down_the_code_map() {
    let rows = regex::Regex::new(r"(?m)^\| `(\w+)/` \|").unwrap();
    let map = include_str!("../../docs/architecture.md")
        .split("## Invariants")
        .next()
        .unwrap();
    let order: Vec<_> = rows
        .captures_iter(map)
        .map(|row| row[1].to_owned())
        .collect();
    // `crate::name`, or a name at the first level of `use crate::{…}` as rustfmt lays that out.
    let direct = regex::Regex::new(r"crate::(\w+)").unwrap();
    let grouped = regex::Regex::new(r"(?ms)^use crate::\{(.*?)\};").unwrap();
    let first_level = regex::Regex::new(r"(?m)(?:^    |\A|\}, |\w, )([a-z_]+)::").unwrap();
    for (module, path, text) in sources() {
        let text = text
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"))
            .collect::<Vec<_>>()
            .join("\n");
        let mut used: BTreeSet<_> = direct
            .captures_iter(&text)
            .map(|found| found[1].to_owned())
            .collect();
        for list in grouped.captures_iter(&text) {
            used.extend(
                first_level
                    .captures_iter(&list[1])
                    .map(|found| found[1].to_owned()),
            );
        }
        let place = order
            .iter()
            .position(|name| *name == module)
            .unwrap_or_else(|| panic!("{module} is not on the map"));
        let barred: &[&str] = match &*module {
            "channel" => &["turn", "schedule"],
            "turn" => &["schedule"],
            _ => &[],
        };
        let upward: Vec<_> = used
            .iter()
            .filter(|name| order[..place].contains(name) || barred.contains(&name.as_str()))
            .collect();
        assert!(upward.is_empty(), "{path} imports {upward:?}");
    }
}

#[test]
fn no_chat_service_is_named_in_the_source() {
    let services = regex::Regex::new(
        r"(?i)whatsapp|telegram|slack|discord|\bmatrix\b|imessage|signal-(cli|mcp)",
    )
    .unwrap();
    for (_, path, text) in sources() {
        assert_eq!(
            services.find(&text).map(|found| found.as_str()),
            None,
            "{path}"
        );
    }
}
