//! Makes the symlinks of a view work in a container.
//!
//! A symlink cannot be mounted. So it is made anew in a directory of ours, which is mounted in the
//! place of the directory that holds it on the host.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use super::{
    container::{Access, Bind},
    image::STANDARD_PROGRAMS,
};
use crate::{platform::files::public_dir, sandbox::view::View};

/// The image or the runtime has files of its own in these, so they cannot be replaced.
const OCCUPIED_DIRECTORIES: &[&str] = &["/", "/bin", "/etc", "/run", "/tmp", "/usr/bin", "/var"];

/// Adds to `binds`, which must be complete otherwise. Our directories are made under `scratch`.
pub fn add_symlinks(
    view: &View,
    has_image: bool,
    scratch: &Path,
    binds: &mut Vec<Bind>,
) -> io::Result<()> {
    let is_missing = |path: &&PathBuf| !view.sees(path);
    let can_replace = |directory: &Path| {
        let mut occupied = OCCUPIED_DIRECTORIES.iter().map(Path::new);
        !has_image && !occupied.any(|occupied| occupied.starts_with(directory))
    };
    let copy_of = |path: &Path| scratch.join(path.strip_prefix("/").unwrap_or(path));

    let mut replaced = BTreeSet::new();
    let mut aliases = Vec::new();
    let mut copies = Vec::new();
    for link in view.symlinks.iter().filter(is_missing) {
        let is_provided = STANDARD_PROGRAMS.iter().any(|path| link == Path::new(path))
            || binds.iter().any(|bind| bind.target.starts_with(link));
        if is_provided {
            continue;
        }
        match link.parent() {
            Some(parent) if can_replace(parent) => {
                replaced.insert(parent);
                copies.push(link);
            }
            _ => aliases.push(link),
        }
    }
    let directories = view.directories.iter().filter(is_missing);
    replaced.extend(
        directories
            .map(PathBuf::as_path)
            .filter(|it| can_replace(it)),
    );

    let is_replaced = |path: &Path| path.ancestors().skip(1).any(|it| replaced.contains(it));
    for bind in binds.iter().filter(|bind| is_replaced(&bind.target)) {
        make_mount_point(&copy_of(&bind.target), bind.source.is_dir())?;
    }
    for directory in &replaced {
        public_dir(&copy_of(directory))?;
        if !is_replaced(directory) {
            binds.push(Bind::new(copy_of(directory), directory, Access::ReadOnly));
        }
    }
    // These come last, so that nothing is made through them.
    for link in copies {
        symlink(fs::read_link(link)?, copy_of(link))?;
    }
    for link in aliases {
        let more = binds_in_place_of(link, &link.canonicalize()?, binds);
        binds.extend(more);
    }
    Ok(())
}

fn make_mount_point(path: &Path, is_directory: bool) -> io::Result<()> {
    if is_directory {
        return public_dir(path);
    }
    public_dir(path.parent().unwrap_or(path))?;
    File::create(path).map(drop)
}

/// Shows at `link` all that the container sees at `real`.
fn binds_in_place_of(link: &Path, real: &Path, binds: &[Bind]) -> Vec<Bind> {
    let join = |start: &Path, rest: &Path| PathBuf::from_iter(start.iter().chain(rest));
    let mut more = Vec::new();
    for bind in binds {
        if let Ok(rest) = bind.target.strip_prefix(real) {
            more.push(Bind::new(&bind.source, join(link, rest), bind.access));
        }
    }
    let around = binds.iter().filter(|bind| real.starts_with(&bind.target));
    if let Some(bind) = around.max_by_key(|bind| &bind.target)
        && bind.target != real
        && bind.source == bind.target
    {
        more.push(Bind::new(real, link, bind.access));
    }
    more
}
