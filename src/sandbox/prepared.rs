//! A group's spec, with what its paths led to when the mounts were checked.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::spec::Spec;
use crate::{
    config::desired::{Desired, Group},
    domain::state_dir::StateDir,
    platform::disk::mount_points,
};

/// A container that was started from an equal one shows the same files as a new one would.
#[derive(Clone, PartialEq)]
pub struct Prepared {
    pub spec: Spec,
    /// A cover goes when the host removes the path under it, and no comparison would show that.
    pub is_comparable: bool,
    /// For each bind. While it is mounted, no other file can get the same numbers.
    sources: Vec<Option<FileId>>,
    /// The file systems that are mounted inside those, and where.
    inner_mounts: Vec<(Option<FileId>, PathBuf)>,
}

#[derive(Clone, PartialEq)]
struct FileId {
    device: u64,
    inode: u64,
}

impl Prepared {
    /// Checks the mounts and makes the group's directories. It walks directory trees, so it blocks.
    pub fn new(desired: &Desired, group: &Group) -> Result<Self> {
        let spec = Spec::prepare(desired, group)?;
        let sources = Vec::from_iter(spec.binds.iter().map(|bind| &bind.source));
        let mut points = mount_points()?;
        points.retain(|point| sources.iter().any(|source| point.starts_with(source)));
        let with_id = |point: PathBuf| (FileId::of(&point), point);
        let inner_mounts = points.into_iter().map(with_id).collect();
        Ok(Self {
            is_comparable: !spec.hides_anything(&StateDir::new(&desired.settings.state_dir)),
            sources: sources.into_iter().map(|path| FileId::of(path)).collect(),
            inner_mounts,
            spec,
        })
    }

    /// Whether what it mounts of this directory is still where it was. The owner may have deleted a
    /// workspace, or put a copy in its place.
    pub fn is_current_in(&self, directory: &Path) -> bool {
        let mut all = self.spec.binds.iter().zip(&self.sources);
        all.all(|(bind, id)| !bind.source.starts_with(directory) || FileId::of(&bind.source) == *id)
    }
}

impl FileId {
    fn of(path: &Path) -> Option<Self> {
        let metadata = fs::metadata(path).ok()?;
        Some(Self {
            device: metadata.dev(),
            inode: metadata.ino(),
        })
    }
}
