//! Works out what each file imports.
//!
//! A `use`, a `pub use` or a path in code imports the deepest module that it names. `mod x;` imports
//! nothing.

use std::collections::{BTreeMap, BTreeSet};

use super::parse::{Modules, Segments, parse_crate};

/// What each file imports, by its path under `src/`.
pub struct Imports(pub BTreeMap<String, FileImports>);

#[derive(Default)]
pub struct FileImports {
    /// Other files of this crate.
    pub files: BTreeSet<String>,
    /// The first part of each other path: a crate, or a type such as `String`.
    pub other_names: BTreeSet<String>,
}

impl Imports {
    /// `sources` has the text of each file by its path.
    pub fn of(sources: &BTreeMap<String, String>) -> Self {
        let modules = parse_crate(sources);
        let mut files = BTreeMap::<String, FileImports>::new();
        for (module_path, module) in &modules {
            let imports = files.entry(module.file.clone()).or_default();
            for path in &module.paths {
                match resolve(&modules, module_path, path) {
                    Some(target) => imports.files.insert(modules[&target].file.clone()),
                    None => imports.other_names.insert(path[0].clone()),
                };
            }
            imports.files.remove(&module.file);
        }
        Self(files)
    }
}

/// The deepest module that `path` names when the module `from` writes it, if that is one of ours.
fn resolve(modules: &Modules, from: &Segments, path: &[String]) -> Option<Segments> {
    if let Some(target) = resolve_directly(modules, from, path) {
        return Some(target);
    }
    // The path may start with a name that a `use` line brought in.
    let module = &modules[from];
    if let Some(alias) = module.aliases.get(&path[0]) {
        let whole_path = [alias, &path[1..]].concat();
        return resolve_directly(modules, from, &whole_path);
    }
    module
        .globs
        .iter()
        .filter_map(|glob| resolve_directly(modules, from, glob))
        .find_map(|parent| resolve_directly(modules, &parent, path))
}

/// Resolves a path that starts with `crate`, `self`, `super` or a child of the module `from`.
fn resolve_directly(modules: &Modules, from: &Segments, path: &[String]) -> Option<Segments> {
    let mut deepest = None;
    let mut current = from.clone();
    for segment in path {
        match segment.as_str() {
            "crate" => current.clear(),
            "self" => {}
            "super" => {
                current.pop();
            }
            _ => current.push(segment.clone()),
        }
        if !modules.contains_key(&current) {
            break;
        }
        deepest = Some(current.clone());
    }
    deepest
}
