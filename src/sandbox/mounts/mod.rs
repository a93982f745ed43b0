//! Checks the paths that a sandbox is to be given against the real file system.

mod compare;
mod configured;
pub mod named;
mod scan;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

pub use self::configured::containers;
use self::{
    compare::{
        directories_on_the_way, existing_inside, first_containing, first_inside, with_aliases,
    },
    configured::{declared_mounts, named_system_paths, private_paths, program_paths},
    named::{PathGrant, PathGrants},
    scan::{Depth, WritableTree, scan},
};
use crate::{
    config::{
        container::{NamedPath, SkillContainer},
        desired::{Desired, Mount},
    },
    platform::symlinks::real_path,
    policy::{
        installation::is_one_of,
        mount::{one_contains_the_other, refusal},
    },
    wire::paths,
};

const MANIFEST_NAMES: &[&str] = &["skill.toml", "skill.json"];

/// A path that holds some of the host's tools.
#[derive(Debug, Clone)]
pub struct SystemPath {
    /// The path as it was given. A sandbox sees it here.
    pub named: PathBuf,
    /// The same path with its symlinks resolved.
    pub real: PathBuf,
}

/// A path that may be mounted.
pub struct CheckedMount {
    /// The path with its symlinks resolved.
    pub real: PathBuf,
    /// What a sandbox must not see of it. This may be all of it.
    pub hidden: Vec<PathBuf>,
}

pub struct Checker {
    /// The system paths, both as they are named and where they really are.
    pub system_aliases: Vec<PathBuf>,
    /// What no sandbox may see.
    private_paths: Vec<PathBuf>,
    /// All that some sandbox can write: the state directory, and every writable mount.
    writable_paths: Vec<PathBuf>,
    writable_mounts: Vec<WritableTree>,
    /// The programs that the host runs, and the directories that it runs them in. An agent that
    /// could change one of these could run its own code on the host.
    program_paths: Vec<PathBuf>,
    /// Where channels keep the messages and files of all their chats.
    channel_paths: Vec<PathBuf>,
    /// The skill may read these. If it could change one, it could give itself any access.
    own_manifests: Vec<PathBuf>,
}

impl Checker {
    pub fn new(desired: &Desired) -> Self {
        Self::with(desired, None)
    }

    /// The config may not be running this skill. The skill may see its own channel's files, and its
    /// own manifest.
    pub fn for_skill(desired: &Desired, container: &SkillContainer) -> Self {
        let mut checker = Self::with(desired, Some(container));
        let own_channel = desired.channels.get(&container.skill);
        let own_roots = own_channel.iter().flat_map(|channel| &channel.file_roots);
        let cwds = container.programs.iter().map(|program| &program.cwd);
        let own = with_aliases(own_roots.chain(cwds));
        checker.channel_paths.retain(|path| !own.contains(path));
        let is_own_manifest = |path: &Path| {
            is_one_of(path.file_name(), MANIFEST_NAMES)
                && own.iter().any(|own| path.parent() == Some(own))
        };
        let manifests = checker
            .private_paths
            .extract_if(.., |path| is_own_manifest(path));
        checker.own_manifests = manifests.collect();
        checker
    }

    fn with(desired: &Desired, container: Option<&SkillContainer>) -> Self {
        let channels = desired.channels.values();
        let mut checker = Self {
            system_aliases: with_aliases(&named_system_paths(desired)),
            private_paths: with_aliases(&private_paths(desired)),
            writable_paths: vec![real_path(&desired.settings.state_dir)],
            writable_mounts: Vec::new(),
            program_paths: Vec::new(),
            own_manifests: Vec::new(),
            channel_paths: with_aliases(channels.flat_map(|channel| &channel.file_roots)),
        };
        // Only a mount is compared with the rest, so without one we need not find it.
        let has_playbooks = desired.groups.values().any(|it| !it.playbooks.is_empty());
        if container.is_some() || has_playbooks || declared_mounts(desired).next().is_some() {
            checker.program_paths = with_aliases(&program_paths(desired));
            checker.find_writable_mounts(desired, container);
        }
        checker
    }

    fn find_writable_mounts(&mut self, desired: &Desired, container: Option<&SkillContainer>) {
        let mut all = Vec::new();
        for mount in declared_mounts(desired) {
            let real = mount.host.canonicalize().ok();
            self.writable_paths
                .extend(real.clone().filter(|_| mount.write));
            all.extend(real);
        }
        let containers = containers(desired, container);
        let grants = PathGrants {
            system_paths: &self.system_aliases,
            containers: &containers,
        };
        let mut of_skills = Vec::from_iter(containers.iter().flat_map(|it| grants.mounts_of(it)));
        of_skills.sort();
        for (host, write) in of_skills {
            let real = real_path(&host);
            let is_allowed = self.check_real_path(&host, &real).is_ok()
                && !(write && first_inside(&self.program_paths, &real).is_some());
            if is_allowed {
                self.writable_paths.extend(write.then(|| real.clone()));
                all.push(real);
            }
        }
        // The first is the state directory.
        for path in self.writable_paths.iter().skip(1).cloned() {
            let views = all.iter().filter(|it| one_contains_the_other(it, &path));
            let is_shared = views.count() > 1;
            self.writable_mounts.push(WritableTree { path, is_shared });
        }
    }

    /// What a skill gets for a path that its config names, unless that is refused.
    pub fn grant(
        &self,
        desired: &Desired,
        container: &SkillContainer,
        named: &NamedPath,
    ) -> PathGrant {
        let grants = PathGrants {
            system_paths: &self.system_aliases,
            containers: &containers(desired, Some(container)),
        };
        grants.of(container, named)
    }

    /// Checks a path that a skill's config names. A new one is a file that is yet to be made.
    pub fn check_named(&self, host: &Path, write: bool, is_new: bool) -> Result<CheckedMount> {
        let real = real_path(host);
        ensure_room_for_own_files(&real)?;
        if write && let Some(manifest) = first_inside(&self.own_manifests, &real) {
            bail!(
                "the skill could change its own {}; name a directory beside that",
                manifest.display()
            );
        }
        if !is_new {
            return self.resolve_and_check(host, write);
        }
        self.check_real_path(host, &real)?;
        let hidden = Vec::new();
        Ok(CheckedMount { real, hidden })
    }

    /// Checks a real path that a skill's program needs, and returns what to hide in it. Such a tree
    /// may be very large, so at most its upper levels are searched.
    pub fn check_inferred(&self, real: &Path, is_searched: bool) -> Result<Vec<PathBuf>> {
        ensure_room_for_own_files(real)?;
        self.check_real_path(real, real)?;
        let depth = if is_searched {
            Depth::UpperLevels
        } else {
            Depth::FirstLevel
        };
        let whole = WritableTree {
            path: real.into(),
            is_shared: false,
        };
        let mut hidden = scan(real, depth, &[whole])?;
        hidden.extend(existing_inside(&self.channel_paths, real));
        Ok(hidden)
    }

    /// Whether a directory holds, or would hold, something that no sandbox may see.
    pub fn holds_private(&self, real: &Path) -> bool {
        first_inside(&self.private_paths, real).is_some()
    }

    pub fn private_paths_in(&self, real: &Path) -> impl Iterator<Item = PathBuf> {
        existing_inside(&self.private_paths, real)
    }

    pub fn is_system(&self, real: &Path) -> bool {
        first_containing(&self.system_aliases, real).is_some()
    }

    /// Whether a group or a skill can write at a real path.
    pub fn is_in_writable(&self, real: &Path) -> bool {
        first_containing(&self.writable_paths, real).is_some()
    }

    /// The directories in which a group or a skill could make `path` lead somewhere else.
    pub fn controlled_directories(&self, path: &Path) -> Vec<PathBuf> {
        let mut directories = directories_on_the_way(path);
        directories.retain(|directory| self.is_in_writable(directory));
        directories
    }

    /// Whether a group or a skill can decide what is at `path`.
    pub fn is_controlled(&self, path: &Path) -> bool {
        self.is_in_writable(&real_path(path)) || !self.controlled_directories(path).is_empty()
    }

    /// Where a declared mount really is, if it may be mounted.
    pub fn check_mount(&self, mount: &Mount) -> Result<CheckedMount> {
        self.resolve_and_check(&mount.host, mount.write)
            .with_context(|| format!("the mount {} is refused", mount.host.display()))
    }

    /// The system paths, if all of them may be mounted. These trees are large and belong to the
    /// system, so only their first level is searched.
    pub fn system_paths(&self, desired: &Desired) -> Result<Vec<SystemPath>> {
        let mut checked = Vec::new();
        for named in named_system_paths(desired) {
            let real = self
                .check_path(&named)
                .and_then(|real| scan(&real, Depth::FirstLevel, &[]).map(|_| real))
                .with_context(|| format!("the system path {} is refused", named.display()))?;
            checked.push(SystemPath { named, real });
        }
        Ok(checked)
    }

    fn resolve_and_check(&self, host: &Path, write: bool) -> Result<CheckedMount> {
        let real = self.check_path(host)?;
        if write && let Some(program) = first_inside(&self.program_paths, &real) {
            bail!(
                "an agent could change {}, which the host runs or runs in",
                program.display()
            );
        }
        if let Some(channel_path) = first_inside(&self.channel_paths, &real) {
            bail!(
                "it would expose {}, where a channel keeps all its chats' files",
                channel_path.display()
            );
        }
        let hidden = scan(&real, Depth::WholeTree, &self.writable_mounts)?;
        Ok(CheckedMount { real, hidden })
    }

    /// Makes the checks that mounts and system paths share, and returns where the path really is.
    fn check_path(&self, path: &Path) -> Result<PathBuf> {
        let real = path.canonicalize()?;
        self.check_real_path(path, &real)?;
        Ok(real)
    }

    /// Refuses a path for its name, for what it holds, or for the way to it.
    fn check_real_path(&self, path: &Path, real: &Path) -> Result<()> {
        if let Some(reason) = refusal(real, &self.private_paths).or_else(|| refusal(path, &[])) {
            bail!(reason);
        }
        self.check_way_to(path)
    }

    pub fn check_way_to(&self, path: &Path) -> Result<()> {
        for directory in directories_on_the_way(path) {
            if let Some(writable) = first_containing(&self.writable_paths, &directory) {
                bail!(
                    "it leads through {}, where an agent or a skill could plant a symlink",
                    writable.display()
                );
            }
        }
        Ok(())
    }
}

/// A skill's paths are mounted where they are on the host, so they could cover ours.
fn ensure_room_for_own_files(real: &Path) -> Result<()> {
    for own in [paths::BINARY, paths::RUN, "/etc/passwd"] {
        ensure!(
            !Path::new(own).starts_with(real),
            "it would cover the container's own {own}; name a smaller part"
        );
    }
    Ok(())
}
