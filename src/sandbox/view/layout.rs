//! Recognises the ways in which programs are laid out on disk. Each path here is a real one.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{
    policy::installation::{PROJECT_FILES, is_general_directory, is_one_of, is_source},
    sandbox::mounts::named::INSTALLATION_MARKS,
};

pub const NIX_STORE: &str = "/nix/store";

/// The installation that holds `path`, if it is of a kind that holds nothing but programs.
pub fn installation_of(path: &Path) -> Option<PathBuf> {
    let roots = path.ancestors().filter(|path| is_installation(path));
    roots.last().map(PathBuf::from)
}

fn is_installation(directory: &Path) -> bool {
    let has = |name: &str| directory.join(name).exists();
    // This is how pyenv, rbenv, asdf and mise keep their versions.
    let is_version_manager = has("shims") && (has("versions") || has("installs"));
    let is_marked = is_version_manager || INSTALLATION_MARKS.iter().any(|mark| has(mark));
    directory == Path::new(NIX_STORE)
        || directory.ends_with("node_modules")
        || (is_marked && !is_general_directory(directory))
}

/// For a `bin` directory or a program in one, the directories beside it that programs load from.
pub fn prefix_parts(path: &Path) -> Vec<PathBuf> {
    let mut candidates = path.ancestors().take(2);
    let bin = candidates.find(|path| is_one_of(path.file_name(), &["bin", "sbin", "libexec"]));
    let Some(prefix) = bin.and_then(Path::parent) else {
        return Vec::new();
    };
    if is_general_directory(prefix) {
        return Vec::new();
    }
    let parts = ["lib", "lib64", "libexec", "include", "share"];
    parts.map(|part| prefix.join(part)).into()
}

/// The outermost project that holds a program, since its packages may import each other. Without
/// one, this is the program's directory.
pub fn project_of(program: &Path) -> &Path {
    let directories = program.ancestors().skip(1);
    let directories = directories.take_while(|path| !is_general_directory(path));
    let is_project = |path: &&Path| PROJECT_FILES.iter().any(|name| path.join(name).is_file());
    let outermost = directories.filter(is_project).last();
    outermost.or(program.parent()).unwrap_or(program)
}

/// What the scripts in a directory may import from it.
pub fn sources_in(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    entries(directory).filter(|entry| is_source(entry) || entry.join("__init__.py").is_file())
}

pub fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let listing = fs::read_dir(directory).into_iter().flatten();
    listing.flatten().map(|entry| entry.path())
}
