//! The presets, and one manifest read on its own.

use include_dir::{Dir, include_dir};

use super::{inline, layers::Layers, problem::Problems, resolve, shape, types::Skill};

/// Starts a `from` that names a preset.
pub const BUILTIN: &str = "builtin:";

static PRESETS: Dir = include_dir!("$CARGO_MANIFEST_DIR/skills");

/// The presets' names, sorted.
pub fn presets() -> Vec<&'static str> {
    PRESETS
        .dirs()
        .filter_map(|dir| dir.path().to_str())
        .collect()
}

/// A preset's skill.toml or SKILL.md.
pub fn preset_file(preset: &str, file: &str) -> Option<&'static str> {
    PRESETS
        .get_file(format!("{preset}/{file}"))?
        .contents_utf8()
}

/// Reads and checks what `from` would name: "builtin:NAME" or a directory. What it leaves for the
/// config to fill in, such as secrets, is no error.
pub fn read(from: &str) -> anyhow::Result<Skill> {
    const NAME: &str = "NAME";
    let (mut layers, mut problems) = (Layers::of_manifest(NAME, from), Problems::default());
    let mut merged = layers.merge();
    inline::refuse(&mut layers, &mut merged, &mut problems);
    let skill = shape::typed(&merged, &mut problems)
        .skills
        .remove(NAME)
        .unwrap_or_default();
    resolve::Mappings::default().check(NAME, &skill, &mut problems);
    let diagnostics = layers.diagnostics(problems);
    anyhow::ensure!(
        !diagnostics.has_errors(),
        "the manifest is invalid\n\n{}",
        diagnostics.errors()
    );
    Ok(skill)
}
