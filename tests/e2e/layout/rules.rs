//! Each rule returns one line for each violation that it finds.

use std::collections::{BTreeSet, VecDeque};

use super::imports::Imports;

/// The crate's root. It declares the top-level modules, and is not on the map.
const ROOT: &str = "lib";

/// `store` for both `store/inbox.rs` and `store.rs`.
fn top_module(file: &str) -> &str {
    file.split(['/', '.']).next().unwrap()
}

/// The imports from one top-level module to another for which `is_forbidden(from, to)` holds.
fn forbidden_imports(imports: &Imports, is_forbidden: impl Fn(&str, &str) -> bool) -> Vec<String> {
    let mut violations = Vec::new();
    for (file, imported) in &imports.0 {
        for target in &imported.files {
            let from = top_module(file);
            let to = top_module(target);
            if from != to && is_forbidden(from, to) {
                violations.push(format!("{file} imports {target}"));
            }
        }
    }
    violations
}

/// Imports of a module that comes earlier in `map`, and modules that `map` lacks.
pub fn upward_imports(imports: &Imports, map: &[String]) -> Vec<String> {
    let position = |module: &str| map.iter().position(|name| name == module);
    let modules: BTreeSet<_> = imports.0.keys().map(|file| top_module(file)).collect();
    let missing: Vec<_> = modules
        .into_iter()
        .filter(|module| *module != ROOT && position(module).is_none())
        .map(|module| format!("{module} is not on the map"))
        .collect();
    if !missing.is_empty() {
        return missing;
    }
    // The root has no position, and `None` sorts first, so the root is above every module.
    forbidden_imports(imports, |from, to| position(to) < position(from))
}

/// Imports from one of `modules` to another.
pub fn imports_among(imports: &Imports, modules: &[&str]) -> Vec<String> {
    forbidden_imports(imports, |from, to| {
        modules.contains(&from) && modules.contains(&to)
    })
}

/// Imports from `module` to any but the `allowed` ones.
pub fn imports_beyond(imports: &Imports, module: &str, allowed: &[&str]) -> Vec<String> {
    forbidden_imports(imports, |from, to| from == module && !allowed.contains(&to))
}

/// Uses of `crates` in any but the `allowed` top-level modules.
pub fn crate_uses_outside(imports: &Imports, crates: &[&str], allowed: &[&str]) -> Vec<String> {
    let mut violations = Vec::new();
    for (file, imported) in &imports.0 {
        if allowed.contains(&top_module(file)) {
            continue;
        }
        for name in crates {
            if imported.other_names.contains(*name) {
                violations.push(format!("{file} uses {name}"));
            }
        }
    }
    violations
}

/// The shortest circle through each file that is in one.
pub fn circles(imports: &Imports) -> Vec<String> {
    let mut violations = BTreeSet::new();
    for file in imports.0.keys() {
        if let Some(mut circle) = shortest_circle(imports, file) {
            // A circle is found from each of its files. Starting at the same one lists it once.
            let first = (0..circle.len())
                .min_by_key(|index| circle[*index])
                .unwrap();
            circle.rotate_left(first);
            circle.push(circle[0]);
            violations.insert(circle.join(" -> "));
        }
    }
    violations.into_iter().collect()
}

/// A breadth-first search for a chain of imports from `start` back to it.
fn shortest_circle<'a>(imports: &'a Imports, start: &'a str) -> Option<Vec<&'a str>> {
    let mut seen = BTreeSet::new();
    let mut chains = VecDeque::from([vec![start]]);
    while let Some(chain) = chains.pop_front() {
        let last = *chain.last().unwrap();
        for next in &imports.0[last].files {
            if next == start {
                return Some(chain);
            }
            if seen.insert(next) {
                let mut longer = chain.clone();
                longer.push(next);
                chains.push_back(longer);
            }
        }
    }
    None
}
