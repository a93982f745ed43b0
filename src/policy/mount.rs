//! Which host paths a sandbox may be given.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

/// Where programs keep credentials, or a runtime its containers. These are refused in any
/// directory.
const CREDENTIAL_PATHS: &[&str] = &[
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".docker",
    ".password-store",
    ".netrc",
    ".git-credentials",
    ".config/gcloud",
    ".config/gh",
    ".config/containers",
    ".local/share/containers",
];

/// The kernel's own trees, and where container runtimes keep their sockets and storage.
const FORBIDDEN_PATHS: &[&str] = &[
    "/proc",
    "/sys",
    "/dev",
    "/run/podman",
    "/run/docker",
    "/run/containerd",
    "/var/lib/containers",
    "/var/lib/docker",
];

/// If the entry `name` of the directory `parent` is a known place for credentials, how many
/// components of its path make it one: two for `.config/gh`.
pub fn credential_components(parent: &Path, name: &OsStr) -> Option<usize> {
    let known = CREDENTIAL_PATHS.iter().map(Path::new).find(|known| {
        known.file_name() == Some(name) && known.parent().is_some_and(|end| parent.ends_with(end))
    })?;
    Some(known.components().count())
}

/// Why `path` may not be mounted, as far as its name tells. `private` are the paths that no sandbox
/// may see. Give both with their symlinks resolved.
pub fn refusal(path: &Path, private: &[PathBuf]) -> Option<String> {
    for ancestor in path.ancestors() {
        if let Some(parent) = ancestor.parent()
            && let Some(name) = ancestor.file_name()
            && credential_components(parent, name).is_some()
        {
            return Some(format!("{} holds credentials", ancestor.display()));
        }
    }
    let private = private.iter().map(PathBuf::as_path);
    let mut hidden = private.chain(FORBIDDEN_PATHS.iter().map(Path::new));
    let exposed = hidden.find(|hidden| one_contains_the_other(hidden, path))?;
    Some(format!(
        "it would expose {}, which no sandbox may see",
        exposed.display()
    ))
}

pub fn one_contains_the_other(first: &Path, second: &Path) -> bool {
    first.starts_with(second) || second.starts_with(first)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_that_is_lies_in_or_holds_something_private_is_refused() {
        let private = ["/srv/claw/state".into()];
        for path in [
            "/srv/claw/state",
            "/srv/claw/state/groups/a",
            "/srv",
            "/",
            "/home/pia/.ssh/keys",
            "/x/.aws",
            "/proc/1",
        ] {
            assert!(refusal(path.as_ref(), &private).is_some(), "{path}");
        }
        for path in [
            "/srv/claw/state-of-the-art",
            "/home/pia/ssh",
            "/usr/lib/gcloud",
        ] {
            assert_eq!(refusal(path.as_ref(), &private), None, "{path}");
        }
    }
}
