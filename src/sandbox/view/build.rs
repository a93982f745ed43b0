//! Puts a skill's view together: its `HOME`, the paths that its config names, and its programs.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

use super::{
    installation::{Finder, Need},
    layout::{NIX_STORE, entries, sources_in},
    seen::View,
};
use crate::{
    config::{
        container::{NamedPath, Naming, SkillContainer},
        desired::Desired,
        key,
    },
    domain::{hints::paths_line, names::Name},
    platform::symlinks::real_path,
    policy::{
        environment::{CERTIFICATE_VARIABLES, LOCALE_DATA_VARIABLES},
        installation::{is_general_directory, is_one_of},
        mount::one_contains_the_other,
    },
    sandbox::mounts::{CheckedMount, Checker, named::PathGrant},
};

/// Distributions keep the settings of Java and Python in `/etc`, under names that start like this.
const RUNTIME_SETTINGS: &[&str] = &["java", "mime.types", "python"];

const DATABASE_EXTENSIONS: &[&str] = &["db", "duckdb", "sqlite", "sqlite3"];

struct Builder<'a> {
    desired: &'a Desired,
    container: &'a SkillContainer,
    checker: &'a Checker,
    view: View,
}

/// Fails if a declared path or a program is refused. This changes nothing on the host. It walks
/// directory trees, so it blocks.
pub fn view_of(desired: &Desired, container: &SkillContainer) -> Result<View> {
    let checker = Checker::for_skill(desired, container);
    let mut builder = Builder {
        desired,
        container,
        checker: &checker,
        view: View::default(),
    };
    if container.image.is_none() {
        builder.view.system_paths = checker.system_aliases.clone();
    }
    for home in &container.homes {
        builder.view.mount(&real_path(home), true);
        builder.view.add_symlinks_of(home);
    }
    if let Some(directory) = &container.package_dir {
        builder.view.mount(&real_path(directory), false);
        builder.view.add_symlinks_of(directory);
    }
    let mut finder = Finder::new(&checker);
    builder.add_named_paths(&mut finder)?;
    builder.add_installations(finder)?;
    builder.keep_groups_out()?;
    Ok(builder.view)
}

impl Builder<'_> {
    fn add_named_paths(&mut self, finder: &mut Finder) -> Result<()> {
        // An outer path comes first, since it may make a mount of an inner one needless.
        let mut paths = Vec::from_iter(self.container.paths.iter().enumerate());
        paths.sort_by_key(|(_, named)| real_path(&named.host));
        let mut mounted = Vec::new();
        for (position, named) in paths {
            match self.add_named(named, finder) {
                Ok(real) => mounted.extend(real.map(|real| (position, real))),
                Err(error) if named.naming == Naming::Mentioned => self.view.hints.push(format!(
                    "{} names {}, which its container does not get: {error:#}",
                    key::dotted(&named.key),
                    named.host.display()
                )),
                Err(error) => bail!(
                    "the path {} in {} is refused: {error:#}",
                    named.host.display(),
                    key::dotted(&named.key)
                ),
            }
        }
        mounted.sort();
        self.view.named = mounted.into_iter().map(|(_, real)| real).collect();
        Ok(())
    }

    /// Returns the real path, if this takes a mount.
    fn add_named(&mut self, named: &NamedPath, finder: &mut Finder) -> Result<Option<PathBuf>> {
        let wants_write = named.naming == Naming::Declared { write: true };
        if let Some(is_writable) = self.access_through_own_mount(&named.host)
            && (named.naming == Naming::Mentioned || is_writable == wants_write)
        {
            return Ok(None);
        }
        let grant = self.checker.grant(self.desired, self.container, named);
        let (host, write) = match &grant {
            PathGrant::Mount { host, write } => (host, *write),
            PathGrant::FileAlone => (&named.host, true),
            PathGrant::Code => {
                finder.add_file(&named.host, Need::Possible);
                return Ok(None);
            }
            PathGrant::Present => return Ok(None),
            PathGrant::LeftOut(reason) => bail!(*reason),
        };
        let is_new = grant == PathGrant::FileAlone && !host.exists();
        // A server would make such a directory itself, but cannot in a read-only mount.
        let is_new_directory = wants_write
            && host.symlink_metadata().is_err()
            && host
                .parent()
                .is_some_and(|parent| self.view.reaches(parent));
        let CheckedMount { real, hidden } =
            self.checker
                .check_named(host, write, is_new || is_new_directory)?;
        if is_new_directory {
            self.view.new_directories.insert(real.clone());
        }
        if grant == PathGrant::FileAlone
            && (is_new || is_one_of(host.extension(), DATABASE_EXTENSIONS))
        {
            self.view.hints.push(format!(
                "it gets {} without its directory, so it cannot replace that file or keep a \
                 journal beside it. Give the file a directory of its own, or {}",
                host.display(),
                paths_line(&self.container.skill, host.parent().unwrap_or(host), true)
            ));
        }
        self.view.mount(&real, write);
        self.view.hidden.extend(hidden);
        self.view.add_symlinks_of(host);
        Ok(Some(real))
    }

    /// If `path` leads through a writable place that the container sees, whether it may write there.
    /// The rest of the way is then left to the container, where a planted symlink does no harm.
    fn access_through_own_mount(&mut self, path: &Path) -> Option<bool> {
        let mut places = self.checker.controlled_directories(path);
        if places.is_empty() {
            return None;
        }
        places.push(real_path(path));
        places.retain(|place| self.checker.is_in_writable(place) && self.view.sees(place));
        let is_writable = self.view.is_writable(places.iter().max()?);
        let mut ancestors = path.ancestors();
        if let Some(entrance) = ancestors.find(|it| self.checker.check_way_to(it).is_ok()) {
            self.view.add_symlinks_of(entrance);
        }
        is_writable
    }

    fn add_installations(&mut self, mut finder: Finder) -> Result<()> {
        let has_image = self.container.image.is_some();
        let mut required = Vec::new();
        for program in &self.container.programs {
            required.extend(finder.add_program(program, has_image));
        }
        for path in self.settings_of_runtimes() {
            finder.add(&path, Need::Possible);
        }
        let mut found = Vec::from_iter(finder.found);
        // What a skill has in the state directory, such as its package, is not found by inference.
        let state_dir = &self.desired.settings.state_dir;
        found.retain(|(path, _)| {
            path.is_absolute() && !path.starts_with(state_dir) && path.exists()
        });
        found.sort_by_cached_key(|(path, _)| real_path(path));
        for (path, need) in found {
            let outcome = self.add_inferred(&path, need);
            if required.contains(&path) {
                outcome
                    .with_context(|| format!("it needs {}, which is refused", path.display()))?;
            }
        }
        Ok(())
    }

    /// Certificates, locales, time zones and the like.
    fn settings_of_runtimes(&self) -> Vec<PathBuf> {
        let mut variables = CERTIFICATE_VARIABLES.to_vec();
        let mut paths = Vec::new();
        if self.container.image.is_none() {
            variables.extend(LOCALE_DATA_VARIABLES);
            paths.extend(entries("/etc".as_ref()).filter(|path| {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                RUNTIME_SETTINGS.iter().any(|start| name.starts_with(start))
            }));
        }
        let values = variables.into_iter().filter_map(env::var_os);
        paths.extend(values.map(PathBuf::from));
        paths
    }

    /// Mounts a path read-only. Of a directory that holds more than programs, it mounts the sources.
    fn add_inferred(&mut self, path: &Path, need: Need) -> Result<()> {
        if self.access_through_own_mount(path).is_some() {
            return Ok(());
        }
        self.checker.check_way_to(path)?;
        let real = path.canonicalize()?;
        if real == Path::new(NIX_STORE) {
            // Nothing in the store changes, so it is enough to cover the config that is in it.
            self.view.mount(&real, false);
            self.view
                .hidden
                .extend(self.checker.private_paths_in(&real));
        } else if self.view.sees(&real) {
            // Only the symlinks on the way are missing.
        } else if real.is_dir()
            && (is_general_directory(&real) || self.checker.holds_private(&real))
        {
            // A cover would not do for a private file, since it falls off when an editor replaces that.
            ensure!(need == Need::Certain, "it holds more than programs");
            self.view.directories.insert(real.clone());
            for source in sources_in(&real).filter(|source| !source.is_symlink()) {
                let _ = self.add_inferred(&source, need);
            }
        } else {
            let hidden = self.checker.check_inferred(&real, need == Need::Certain)?;
            self.view.mount(&real, false);
            self.view.hidden.extend(hidden);
        }
        self.view.add_symlinks_of(path);
        if need == Need::Certain {
            self.view.needed.push(real);
        }
        Ok(())
    }

    /// A group can run its code in a skill that sees a path which it can write. The config was
    /// checked for that when it was loaded, but a symlink may have changed since.
    fn keep_groups_out(&mut self) -> Result<()> {
        for group in self.desired.groups.values() {
            let is_it = |name: &Name| {
                *name == group.name || (group.registered && &**name == "registration")
            };
            if self.container.run_by.iter().any(is_it) {
                continue;
            }
            for mount in group.mounts.iter().filter(|mount| mount.write) {
                let writable = real_path(&mount.host);
                let mut mounts = self.view.mounts.keys();
                let mut named = self.view.named.iter();
                if named.any(|path| one_contains_the_other(path, &writable))
                    || mounts.any(|path| path.starts_with(&writable))
                {
                    bail!(
                        "it would see {}, which the group `{}` can write. Name that path in \
                         skills.{}.paths, and run `nonnaclaw check`",
                        writable.display(),
                        group.name,
                        self.container.skill
                    );
                }
                if self.view.sees(&writable) && writable.exists() {
                    self.view.hidden.insert(writable);
                }
            }
        }
        Ok(())
    }
}
