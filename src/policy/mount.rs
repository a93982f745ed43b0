//! Which host paths a sandbox may be given.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    sync::LazyLock,
};

/// Where programs keep credentials, or a runtime its containers. These are refused wherever they are.
const CREDENTIALS: &str =
    ".ssh .gnupg .aws .azure .kube .docker .password-store .netrc .git-credentials
    .config/gcloud .config/gh .config/containers .local/share/containers";

/// The kernel's own trees, and where container runtimes keep their sockets and storage.
const SYSTEM: &[&str] = &[
    "/proc",
    "/sys",
    "/dev",
    "/run/podman",
    "/run/docker",
    "/run/containerd",
    "/var/lib/containers",
    "/var/lib/docker",
];

pub fn holds_credentials(parent: &Path, name: &OsStr) -> bool {
    static KNOWN: LazyLock<Vec<&Path>> =
        LazyLock::new(|| CREDENTIALS.split_whitespace().map(Path::new).collect());
    KNOWN.iter().any(|known| {
        known.file_name() == Some(name)
            && known.parent().is_some_and(|above| parent.ends_with(above))
    })
}

/// Why `path` may not be mounted, as far as its name tells. `private` are the paths that no sandbox
/// may see. Give both with their symlinks resolved.
pub fn refusal(path: &Path, private: &[PathBuf]) -> Option<String> {
    let named = |part: &&Path| {
        part.parent()
            .zip(part.file_name())
            .is_some_and(|(parent, name)| holds_credentials(parent, name))
    };
    if let Some(part) = path.ancestors().find(named) {
        return Some(format!("{} holds credentials", part.display()));
    }
    let mut forbidden = private
        .iter()
        .map(PathBuf::as_path)
        .chain(SYSTEM.iter().map(Path::new));
    let overlap =
        forbidden.find(|forbidden| forbidden.starts_with(path) || path.starts_with(forbidden))?;
    Some(format!(
        "it would expose {}, which no sandbox may see",
        overlap.display()
    ))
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
