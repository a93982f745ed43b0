//! Writes a file so that it holds either all of its old content or all of the new.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    os::unix::fs::{FileExt, MetadataExt, fchown},
    path::{Path, PathBuf},
};

use rustix::{
    fs::{OFlags, fgetxattr},
    io::Errno,
};
use tempfile::Builder;

use super::file;

/// The kernel follows no more than this either.
const MAX_SYMLINKS: usize = 40;

const ACCESS_LIST_ATTRIBUTE: &str = "system.posix_acl_access";

/// Creates or replaces the file that `path` leads to. Its mode, owner and other names stay.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let path = follow_symlinks(path)?;
    let old = match file::open(&path, OFlags::WRONLY) {
        Ok(old) => old,
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return write_and_rename(&path, content, None);
        }
        Err(error) => return Err(error),
    };
    let has_access_list = fgetxattr(&old, ACCESS_LIST_ATTRIBUTE, &mut [0u8; 0]).is_ok();
    if old.metadata()?.nlink() > 1 || has_access_list {
        return overwrite(&old, content);
    }
    match write_and_rename(&path, content, Some(&old)) {
        Err(error) if forbids_a_new_file(&error) => overwrite(&old, content),
        outcome => outcome,
    }
}

/// Where a chain of symlinks ends. That file need not exist.
fn follow_symlinks(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_SYMLINKS {
        let Ok(target) = fs::read_link(&path) else {
            return Ok(path);
        };
        path.pop();
        path.push(target);
    }
    Err(Errno::LOOP.into())
}

fn write_and_rename(path: &Path, content: &[u8], old: Option<&File>) -> io::Result<()> {
    let folder = path.parent().ok_or(Errno::ISDIR)?;
    let create = |path: &Path| file::open(path, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL);
    let new = Builder::new().make_in(folder, create)?;
    let mut file = new.as_file();
    if let Some(old) = old {
        let metadata = old.metadata()?;
        fchown(file, Some(metadata.uid()), Some(metadata.gid()))?;
        file.set_permissions(metadata.permissions())?;
    }
    file.write_all(content)?;
    file.sync_all()?;
    new.persist(path)?;
    Ok(())
}

/// Whether the file is a mount of its own, belongs to someone else, or lies in a closed directory.
fn forbids_a_new_file(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::PermissionDenied
            | ErrorKind::ReadOnlyFilesystem
            | ErrorKind::ResourceBusy
            | ErrorKind::InvalidInput
            | ErrorKind::Unsupported
    )
}

/// Writes in place. The part that needs new room goes first, so that a full disk changes nothing.
fn overwrite(file: &File, content: &[u8]) -> io::Result<()> {
    let old_length = file.metadata()?.len();
    let (head, tail) = content.split_at(old_length.min(content.len() as u64) as usize);
    file::append_whole(file, tail)?;
    file.write_all_at(head, 0)?;
    file.set_len(content.len() as u64)?;
    file.sync_all()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn a_file_keeps_its_mode_its_symlinks_and_its_other_names() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        let read = |name| fs::read_to_string(path(name)).unwrap();
        symlink("script", path("link")).unwrap();
        replace(&path("link"), b"first").unwrap();
        fs::set_permissions(path("script"), fs::Permissions::from_mode(0o750)).unwrap();
        replace(&path("link"), b"second").unwrap();
        assert_eq!(read("script"), "second");
        assert_eq!(path("script").metadata().unwrap().mode() & 0o777, 0o750);

        fs::hard_link(path("script"), path("twin")).unwrap();
        for content in ["a longer text", "short"] {
            replace(&path("link"), content.as_bytes()).unwrap();
            assert_eq!(read("twin"), content);
        }
        assert!(path("link").is_symlink());
        assert_eq!(file::entries(folder.path()).count(), 3);
    }
}
