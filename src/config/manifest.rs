//! Reads one skill's manifest on its own, outside any config.

pub use super::presets::{PRESET_PREFIX, preset_file, presets};
use super::{
    inline_secrets, layers,
    problem::Problems,
    resolve::{FilterCache, check_mappings},
    shape,
    types::Skill,
};

/// Stands for the skill's name in error messages.
const SKILL_NAME: &str = "NAME";

/// Reads and checks the manifest that `from` names: "builtin:NAME" or a directory. What the
/// manifest leaves for the config to fill in, such as secrets, is not an error.
pub fn read(from: &str) -> anyhow::Result<Skill> {
    let mut problems = Problems::default();
    let mut layers = layers::from_manifest(SKILL_NAME, from);
    let mut merged = layers::merge(&layers);
    inline_secrets::refuse(&mut layers, &mut merged, &mut problems);

    let mut config = shape::read_config(&merged, &mut problems);
    let skill = config.skills.remove(SKILL_NAME).unwrap_or_default();
    check_mappings(
        SKILL_NAME,
        &skill,
        &mut FilterCache::default(),
        &mut problems,
    );

    let diagnostics = layers::diagnostics(&layers, problems);
    anyhow::ensure!(
        !diagnostics.has_errors(),
        "the manifest is invalid\n\n{}",
        diagnostics.errors()
    );
    Ok(skill)
}
