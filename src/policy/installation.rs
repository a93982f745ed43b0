//! What the name of a path tells about a program and where it is installed.

use std::{env, ffi::OsStr, path::Path};

/// The files that an interpreter runs.
const SCRIPT_EXTENSIONS: &[&str] = &[
    "bash", "cjs", "jar", "js", "lua", "mjs", "mts", "php", "pl", "py", "pyz", "rb", "sh", "ts",
];

/// The other files that a script may import.
const LIBRARY_EXTENSIONS: &[&str] = &["jsx", "node", "so", "tsx", "wasm"];

/// A directory with one of these is a project.
pub const PROJECT_FILES: &[&str] = &[
    "package.json",
    "pyproject.toml",
    "setup.py",
    "deno.json",
    "Gemfile",
];

/// The other entries of a directory that belong to the scripts in it.
const SOURCE_ENTRIES: &[&str] = &[
    "node_modules",
    ".venv",
    "venv",
    "dist",
    "lib",
    "src",
    "tsconfig.json",
    "uv.lock",
    ".python-version",
];

const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh"];

const INTERPRETERS: &[&str] = &["python", "node", "ruby", "perl"];

/// Directories that hold unrelated things.
const GENERAL_DIRECTORIES: &[&str] = &[
    "/", "/etc", "/home", "/media", "/mnt", "/opt", "/root", "/run", "/srv", "/tmp", "/usr",
    "/var", "/var/lib", "/var/tmp",
];

/// The same, in any user's home.
const GENERAL_ENDINGS: &[&str] = &[
    ".cache",
    ".config",
    ".local",
    ".local/share",
    ".local/state",
    "Desktop",
    "Documents",
    "Downloads",
];

pub fn is_script(path: &Path) -> bool {
    is_one_of(path.extension(), SCRIPT_EXTENSIONS)
}

/// Whether a script in the same directory may need this entry.
pub fn is_source(path: &Path) -> bool {
    is_script(path)
        || is_one_of(path.extension(), LIBRARY_EXTENSIONS)
        || is_one_of(path.file_name(), PROJECT_FILES)
        || is_one_of(path.file_name(), SOURCE_ENTRIES)
}

pub fn is_shell(program: &Path) -> bool {
    is_one_of(program.file_name(), SHELLS)
}

/// Whether the first argument of this program is a script. Its name may end in a version.
pub fn is_interpreter(program: &Path) -> bool {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    let name = name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    INTERPRETERS.contains(&name) || is_shell(program)
}

/// Whether a directory holds unrelated things, as a home or `/tmp` does. No sandbox gets such a
/// directory only because a file in it is needed.
pub fn is_general_directory(path: &Path) -> bool {
    let own_home = env::home_dir().and_then(|home| home.canonicalize().ok());
    is_one_of(Some(path.as_os_str()), GENERAL_DIRECTORIES)
        || GENERAL_ENDINGS.iter().any(|ending| path.ends_with(ending))
        || path.parent().is_some_and(|parent| parent.ends_with("home"))
        || own_home.is_some_and(|home| home.starts_with(path))
}

/// Whether a program that keeps the file `store` may make `entry` beside it, such as a journal.
pub fn is_companion(entry: &Path, store: &Path) -> bool {
    let name = entry.file_name().unwrap_or_default().to_string_lossy();
    let store_name = store.file_name().unwrap_or_default().to_string_lossy();
    let is_temporary = is_one_of(entry.extension(), &["bak", "lock", "tmp"]);
    name.trim_start_matches('.')
        .starts_with(store_name.trim_start_matches('.'))
        || (is_temporary && entry.file_stem() == store.file_stem())
}

/// The words of a shell script, without its quotes and operators.
pub fn shell_words(script: &str) -> impl Iterator<Item = &str> {
    let is_separator = |letter: char| letter.is_whitespace() || "\"'`;&|()<>=".contains(letter);
    script.split(is_separator).filter(|word| !word.is_empty())
}

pub fn is_one_of(name: Option<&OsStr>, names: &[&str]) -> bool {
    name.and_then(OsStr::to_str)
        .is_some_and(|name| names.contains(&name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_journal_or_a_lock_is_a_companion_and_another_file_is_not() {
        let store = Path::new("/data/notes.db");
        for name in ["notes.db", "notes.db-wal", ".notes.db.1x", "notes.lock"] {
            assert!(is_companion(name.as_ref(), store), "{name}");
        }
        for name in ["notes.txt", "other.db", "other.lock"] {
            assert!(!is_companion(name.as_ref(), store), "{name}");
        }
    }
}
