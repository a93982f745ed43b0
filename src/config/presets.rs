//! The skill manifests that are built into the program.

use include_dir::{Dir, include_dir};

/// The prefix of a `from` that names a preset.
pub const PRESET_PREFIX: &str = "builtin:";

static PRESETS: Dir = include_dir!("$CARGO_MANIFEST_DIR/skills");

/// The presets' names, sorted.
pub fn presets() -> Vec<&'static str> {
    PRESETS
        .dirs()
        .filter_map(|dir| dir.path().to_str())
        .collect()
}

/// The text of a preset's skill.toml or SKILL.md.
pub fn preset_file(preset: &str, file: &str) -> Option<&'static str> {
    PRESETS
        .get_file(format!("{preset}/{file}"))?
        .contents_utf8()
}
