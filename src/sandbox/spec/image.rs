//! The image of a container, and the one that we build when the config names none.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use tar::{Builder, EntryType, Header};

use crate::{
    domain::ids::digest,
    platform::user::{UserIds, unprivileged_user},
    sandbox::mounts::SystemPath,
    wire::paths,
};

/// Scripts expect these programs at these paths, wherever the host has them.
pub const STANDARD_PROGRAMS: [&str; 3] = ["/bin/sh", "/bin/bash", "/usr/bin/env"];

/// The path of each symlink in an image, and its target.
type Symlinks = BTreeMap<PathBuf, PathBuf>;

#[derive(Clone, PartialEq)]
pub enum Image {
    HostTools(HostToolsImage),
    /// An image that the operator has pulled or built.
    Named(String),
}

impl Image {
    pub fn name(&self) -> &str {
        match self {
            Self::HostTools(image) => &image.name,
            Self::Named(name) => name,
        }
    }
}

/// An image that holds only a user and a few symlinks. The host's tools are mounted over it.
#[derive(Clone, PartialEq)]
pub struct HostToolsImage {
    /// Its tag is the digest of the archive.
    pub name: String,
    pub archive: Vec<u8>,
}

impl HostToolsImage {
    /// Builds the image, and returns it with the system paths that need a mount. A path that only
    /// leads into another, as `/bin` does into `/usr`, becomes a symlink in the image instead.
    pub(super) fn build(
        system_paths: Vec<SystemPath>,
        search_path: &[PathBuf],
    ) -> io::Result<(Self, Vec<SystemPath>)> {
        let mut symlinks = Symlinks::new();
        let mut to_mount = Vec::new();
        for path in &system_paths {
            if leads_into_another(path, &system_paths) {
                symlinks.insert(path.named.clone(), path.real.clone());
            } else {
                to_mount.push(path.clone());
            }
        }

        for standard in STANDARD_PROGRAMS.map(Path::new) {
            let is_provided = system_paths
                .iter()
                .any(|path| standard.starts_with(&path.named));
            if !is_provided
                && let Some(found) = find_program(standard, search_path)
                && found != standard
            {
                symlinks.insert(standard.to_owned(), found);
            }
        }

        let archive = build_archive(&symlinks)?;
        let name = format!("localhost/nonnaclaw-host-tools:{}", digest(&archive));
        Ok((Self { name, archive }, to_mount))
    }
}

/// Whether `path` leads through a symlink into a system path that is mounted where it really is.
fn leads_into_another(path: &SystemPath, system_paths: &[SystemPath]) -> bool {
    let contains_target =
        |other: &SystemPath| other.named == other.real && path.real.starts_with(&other.named);
    path.named != path.real && system_paths.iter().any(contains_target)
}

/// The first program on the search path that has the file name of `standard`.
fn find_program(standard: &Path, search_path: &[PathBuf]) -> Option<PathBuf> {
    let name = standard.file_name()?;
    search_path
        .iter()
        .map(|directory| directory.join(name))
        .find(|program| program.exists())
}

fn build_archive(symlinks: &Symlinks) -> io::Result<Vec<u8>> {
    let mut archive = Builder::new(Vec::new());
    archive.append_data(&mut header(EntryType::Directory, 0), "./", io::empty())?;

    let UserIds { uid, gid } = unprivileged_user();
    let passwd = format!("agent:x:{uid}:{gid}::{}:/bin/sh\n", paths::HOME);
    append_file(&mut archive, "etc/passwd", &passwd)?;
    append_file(&mut archive, "etc/group", &format!("agent:x:{gid}:\n"))?;

    for (path, target) in symlinks {
        let relative = path.strip_prefix("/").unwrap_or(path);
        archive.append_link(&mut header(EntryType::Symlink, 0), relative, target)?;
    }
    archive.into_inner()
}

fn append_file(archive: &mut Builder<Vec<u8>>, path: &str, content: &str) -> io::Result<()> {
    let mut header = header(EntryType::Regular, content.len());
    archive.append_data(&mut header, path, content.as_bytes())
}

fn header(kind: EntryType, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(size as u64);
    header.set_mode(0o755);
    header
}
