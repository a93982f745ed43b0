//! Which groups can write a path.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use crate::{
    config::{container::NamedPath, desired::Group},
    platform::symlinks::real_path,
    policy::mount::one_contains_the_other,
};

/// A group that can write a skill's path, or a part of it.
pub struct Writer<'a> {
    pub group: &'a Group,
    pub mount: &'a Path,
    pub path: NamedPath,
}

pub struct WritableMounts<'a> {
    by_path: BTreeMap<&'a Path, WritableMount<'a>>,
}

struct WritableMount<'a> {
    real: PathBuf,
    groups: Vec<&'a Group>,
}

impl<'a> WritableMounts<'a> {
    pub fn of(groups: &[&'a Group]) -> Self {
        let mut by_path = BTreeMap::new();
        for group in groups {
            for mount in group.mounts.iter().filter(|mount| mount.write) {
                let entry = by_path.entry(mount.host.as_path());
                let entry = entry.or_insert_with(|| WritableMount {
                    real: real_path(&mount.host),
                    groups: Vec::new(),
                });
                entry.groups.push(*group);
            }
        }
        Self { by_path }
    }

    /// Each group once, with the first of `paths` that it can write.
    pub fn writers_of<'p>(&self, paths: impl Iterator<Item = &'p NamedPath>) -> Vec<Writer<'a>> {
        if self.by_path.is_empty() {
            return Vec::new();
        }
        let mut writers = BTreeMap::new();
        for path in paths {
            let real = real_path(&path.host);
            let overlapping = self.by_path.iter().filter(|(written, mount)| {
                one_contains_the_other(written, &path.host)
                    || one_contains_the_other(&mount.real, &real)
            });
            for (written, mount) in overlapping {
                for group in &mount.groups {
                    writers.entry(&group.name).or_insert_with(|| Writer {
                        group,
                        mount: written,
                        path: path.clone(),
                    });
                }
            }
        }
        writers.into_values().collect()
    }
}
