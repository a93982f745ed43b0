//! Resolves `renamed_from`.

use std::collections::BTreeMap;

use crate::{
    config::{problem::Problems, rename::Rename, types::Config},
    domain::{
        names::{Name, TERMINAL},
        owner::Owner,
    },
};

/// A group or a skill that is switched off is renamed too.
pub fn resolve_all(config: &Config, problems: &mut Problems) -> Vec<Rename> {
    let of_groups = config.groups.iter().filter_map(|(name, keys)| {
        let from = Owner::Group(keys.renamed_from.clone()?);
        Some((from, name))
    });
    let of_skills = config.skills.iter().filter_map(|(name, keys)| {
        let from = Owner::Skill(keys.renamed_from.clone()?);
        Some((from, name))
    });
    let mut claims: BTreeMap<Owner, Name> = BTreeMap::new();
    for (from, to) in of_groups.chain(of_skills) {
        let table = format!("{}s", from.kind());
        let key = [&table, &**to, "renamed_from"];
        let old = from.name();
        let (is_declared, is_reserved) = match from {
            Owner::Group(_) => (config.groups.contains_key(old), false),
            Owner::Skill(_) => (config.skills.contains_key(old), &**old == TERMINAL),
        };
        if is_reserved {
            problems
                .error(&key, format!("no skill was ever called `{TERMINAL}`"))
                .fix("write the skill's old name");
        } else if old == to {
            problems
                .error(&key, "this is the name that it has now")
                .fix("write its old name, or remove this key");
        } else if is_declared {
            problems
                .error(
                    &key,
                    format!("`{old}` is still declared, and keeps its data"),
                )
                .fix(format!("remove [{table}.{old}], or remove this key"));
        } else if let Some(other) = claims.get(&from) {
            problems
                .error(&key, format!("`{other}` is renamed from `{old}` too"))
                .fix("keep this key only in the one that is to have the data");
        } else {
            claims.insert(from, to.clone());
        }
    }
    claims
        .into_iter()
        .map(|(from, to)| Rename { from, to })
        .collect()
}
