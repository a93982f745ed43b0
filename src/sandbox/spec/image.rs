//! The image for a group that names none: a few links, over which the host's tools are mounted.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use tar::{Builder, EntryType, Header};

use crate::{domain::ids::digest, platform::user::agent_ids, wire::paths};

pub struct HostTools {
    /// Its tag is the digest of the archive.
    pub name: String,
    pub archive: Vec<u8>,
}

impl HostTools {
    /// `system` holds each system path and where it really is. Returns those that need a mount:
    /// one that merely leads into another, as `/bin` does into `/usr`, becomes a link.
    pub fn new(
        system: Vec<(PathBuf, PathBuf)>,
        path: &[PathBuf],
    ) -> io::Result<(Self, Vec<(PathBuf, PathBuf)>)> {
        let plain: Vec<_> = system
            .iter()
            .filter(|(named, real)| named == real)
            .map(|(named, _)| named.clone())
            .collect();
        let covered = |(named, real): &(PathBuf, PathBuf)| {
            named != real && plain.iter().any(|outer| real.starts_with(outer))
        };
        let (links, mounts): (Vec<_>, Vec<_>) = system.into_iter().partition(covered);
        let mut links: BTreeMap<_, _> = links.into_iter().collect();
        for usual in ["/bin/sh", "/bin/bash", "/usr/bin/env"].map(Path::new) {
            let given = links
                .keys()
                .chain(mounts.iter().map(|(named, _)| named))
                .any(|named| usual.starts_with(named));
            let found = path
                .iter()
                .filter_map(|dir| Some(dir.join(usual.file_name()?)))
                .find(|program| program.exists());
            links.extend(
                found
                    .filter(|found| !given && found != usual)
                    .map(|found| (usual.to_owned(), found)),
            );
        }

        let mut archive = Builder::new(Vec::new());
        let header = |kind, size: usize| {
            let mut header = Header::new_gnu();
            header.set_entry_type(kind);
            header.set_size(size as u64);
            header.set_mode(0o755);
            header
        };
        archive.append_data(&mut header(EntryType::Directory, 0), "./", io::empty())?;
        let (uid, gid) = agent_ids();
        let files = [
            (
                "etc/passwd",
                format!("agent:x:{uid}:{gid}::{}:/bin/sh\n", paths::HOME),
            ),
            ("etc/group", format!("agent:x:{gid}:\n")),
        ];
        for (name, text) in files {
            archive.append_data(
                &mut header(EntryType::Regular, text.len()),
                name,
                text.as_bytes(),
            )?;
        }
        for (name, target) in links {
            archive.append_link(
                &mut header(EntryType::Symlink, 0),
                name.strip_prefix("/").unwrap_or(&name),
                target,
            )?;
        }
        let archive = archive.into_inner()?;
        Ok((
            Self {
                name: format!("localhost/nonnaclaw-host-tools:{}", digest(&archive)),
                archive,
            },
            mounts,
        ))
    }
}
