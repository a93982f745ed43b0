//! Measures what a group's files take on the disk.

use std::{collections::HashSet, io, path::Path};

use cap_std::fs::MetadataExt;

use crate::{
    config::desired::Group,
    domain::state_dir::StateDir,
    platform::unlocked::UnlockedDir,
    policy::disk::Usage,
    sandbox::workspace::{Entry, walk},
};

/// The unit in which the kernel counts a file's blocks.
const BLOCK_BYTES: u64 = 512;

/// Even an empty file takes an inode, and time in each walk. So every entry counts as this much.
const MIN_ENTRY_BYTES: u64 = 4096;

/// Walks the group's workspace and `HOME`, and the global memory if it may write that. It blocks.
pub fn measure(state_dir: &StateDir, group: &Group) -> Usage {
    let mut roots = vec![
        state_dir.workspace(&group.name),
        state_dir.home(&group.name),
    ];
    roots.extend(group.admin.then(|| state_dir.global()));
    let mut usage = Usage::default();
    for root in roots.iter().filter(|root| root.exists()) {
        usage.is_partial |= add_tree(root, &mut usage.bytes).is_err();
    }
    usage
}

fn add_tree(root: &Path, total: &mut u64) -> anyhow::Result<()> {
    let mut linked_files = HashSet::new();
    let count = |Entry { metadata, .. }: &Entry, (): &()| -> io::Result<_> {
        let is_repeat = metadata.is_file()
            && metadata.nlink() > 1
            && !linked_files.insert((metadata.dev(), metadata.ino()));
        let blocks = if is_repeat { 0 } else { metadata.blocks() };
        *total += (blocks * BLOCK_BYTES).max(MIN_ENTRY_BYTES);
        Ok(Some(()))
    };
    walk(UnlockedDir::open_path(root)?, (), count)
}

#[cfg(test)]
mod tests {
    use std::{
        fs::{self, File, Permissions},
        os::unix::fs::{PermissionsExt, symlink},
    };

    use cap_std::{ambient_authority, fs::Dir};

    use super::*;

    const MIB: usize = 1 << 20;

    fn whole_mebibytes(root: &Path) -> u64 {
        let mut total = 0;
        add_tree(root, &mut total).unwrap();
        total >> 20
    }

    #[test]
    fn holes_symlinks_and_second_names_take_no_room() {
        let outside = tempfile::tempdir().unwrap();
        fs::write(outside.path().join("big"), vec![1; MIB]).unwrap();
        let root = tempfile::tempdir().unwrap();
        let path = |name| root.path().join(name);
        symlink(outside.path(), path("link")).unwrap();
        let sparse = File::create(path("sparse")).unwrap();
        sparse.set_len(1 << 30).unwrap();
        fs::write(path("first"), vec![1; MIB]).unwrap();
        fs::hard_link(path("first"), path("second")).unwrap();
        assert_eq!(whole_mebibytes(root.path()), 1);
    }

    #[test]
    fn a_file_counts_under_a_closed_directory_and_beyond_the_longest_path() {
        let root = tempfile::tempdir().unwrap();
        let mut directory = Dir::open_ambient_dir(root.path(), ambient_authority()).unwrap();
        let name = "directory-of-some-length";
        for _ in 0..300 {
            directory.create_dir(name).unwrap();
            directory = directory.open_dir(name).unwrap();
        }
        directory.write("big", vec![1; 4 * MIB]).unwrap();
        let top = root.path().join(name);
        fs::set_permissions(&top, Permissions::from_mode(0o000)).unwrap();

        assert_eq!(whole_mebibytes(root.path()), 5);
        assert_eq!(top.metadata().unwrap().permissions().mode() & 0o777, 0);
        fs::set_permissions(&top, Permissions::from_mode(0o700)).unwrap();
    }
}
