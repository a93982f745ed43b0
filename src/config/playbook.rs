//! Finds and reads the playbooks that a config names.

use std::{
    fs,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{
    desired::{Mount, Playbook},
    layers::read_text,
};
use crate::wire::playbook::{self, FILE, Mistake};

/// A pattern that matches more than this is surely not meant.
const MAX_MATCHES: usize = 2000;

/// What was found in one folder.
pub struct PlaybookFindings {
    /// The text of its SKILL.md. It is empty if that cannot be read.
    pub text: String,
    pub playbook: Result<Playbook, Mistake>,
    pub description: String,
    pub warnings: Vec<Mistake>,
}

/// An item of `playbooks`: a folder that exists, and then what may be a glob.
pub struct Pattern<'a> {
    /// This is taken as it is, so the config's own directory may have any name.
    pub base: &'a Path,
    rest: &'a Path,
}

impl<'a> Pattern<'a> {
    pub fn new(written: &'a Path) -> Self {
        let base = written.ancestors().find(|path| path.is_dir());
        let base = base.unwrap_or(Path::new(""));
        let rest = written.strip_prefix(base).unwrap_or(written);
        Self { base, rest }
    }

    /// The part that is not an existing folder.
    pub fn rest(&self) -> &Path {
        self.rest
    }

    pub fn glob(&self) -> PathBuf {
        let escaped = glob::Pattern::escape(&self.base.to_string_lossy());
        Path::new(&escaped).join(self.rest).components().collect()
    }

    /// The folders that match, sorted. A wildcard does not match a leading dot.
    pub fn folders(&self) -> Result<Vec<PathBuf>, String> {
        let options = glob::MatchOptions {
            require_literal_leading_dot: true,
            ..glob::MatchOptions::new()
        };
        let matches = glob::glob_with(&self.glob().to_string_lossy(), options)
            .map_err(|error| format!("not a glob: {error}"))?;
        let matches: Result<Vec<_>, _> = matches.take(MAX_MATCHES + 1).collect();
        let mut matches = matches.map_err(|error| error.to_string())?;
        if matches.len() > MAX_MATCHES {
            return Err(format!("it matches more than {MAX_MATCHES} paths"));
        }
        matches.retain(|path| path.is_dir());
        Ok(matches)
    }
}

/// A file that cannot be read counts too, so that the reason is reported.
pub fn is_playbook(folder: &Path) -> bool {
    let found = fs::symlink_metadata(folder.join(FILE));
    !found.is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound) && folder.is_dir()
}

/// A file such as `skill.md` or `SKILL.md.txt`, in a folder that is no playbook.
pub fn misnamed_file(folder: &Path) -> Option<PathBuf> {
    let is_similar = |entry: &fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().to_lowercase();
        name.starts_with(&FILE.to_lowercase())
    };
    let entries = fs::read_dir(folder).ok().filter(|_| !is_playbook(folder))?;
    Some(entries.flatten().find(is_similar)?.path())
}

pub fn read(folder: &Path) -> PlaybookFindings {
    let text = read_file(folder);
    let folder_name = folder.file_name().unwrap_or_default().to_string_lossy();
    let parsed = text
        .clone()
        .and_then(|it| playbook::parse(&it, &folder_name));
    let text = text.unwrap_or_default();
    let (name, description, warnings) = match parsed {
        Ok(parsed) => (parsed.name, parsed.description, parsed.warnings),
        Err(mistake) => (Err(mistake), String::new(), Vec::new()),
    };
    let playbook = name.map(|name| Playbook {
        mount: Mount {
            host: folder.into(),
            name,
            write: false,
        },
        digest: BuildHasherDefault::<DefaultHasher>::new().hash_one(&text),
        inode: folder.metadata().ok().map(|it| (it.dev(), it.ino())),
    });
    PlaybookFindings {
        text,
        playbook,
        description,
        warnings,
    }
}

fn read_file(folder: &Path) -> Result<String, Mistake> {
    let file = folder.join(FILE);
    if let Ok(target) = fs::read_link(&file)
        && (target.is_absolute() || target.iter().any(|part| part == ".."))
    {
        let message = "this symlink leads out of its folder, and a sandbox sees only the folder";
        return Err(Mistake::new(1, message));
    }
    read_text(&file).map_err(|error| Mistake::new(1, format!("cannot read the file: {error}")))
}
