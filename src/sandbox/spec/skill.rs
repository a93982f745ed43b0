//! What only a skill's sandbox has: its programs, its `HOME` and the paths that its config names.

use std::{
    env,
    fs::{self, Permissions},
    io,
    os::unix::fs::{PermissionsExt, fchown},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{
    container::{Access, Bind, Environment, Spec, TMP, add_host_tools, base_environment},
    egress::add_egress,
    group::{create_for_user, empty_like},
    image::Image,
    program::add_own_program,
    symlinks::add_symlinks,
    user::skill_user,
};
use crate::{
    config::{container::SkillContainer, desired::Desired},
    domain::{owner::Owner, state_dir::StateDir},
    platform::{
        files::{private_dir, private_file},
        user::{UserIds, is_root},
    },
    policy::environment::{CERTIFICATE_VARIABLES, LOCALE_DATA_VARIABLES, is_locale},
    sandbox::{
        mounts::Checker,
        view::View,
        workspace::{Workspace, outgoing::TEMPORARY_DIR},
    },
    wire::paths,
};

const READABLE_BY_ALL: u32 = 0o644;

impl Spec {
    /// The spec of a skill's sandbox, whose sockets are in `socket_dir`. This makes the skill's
    /// directories. It walks directory trees, so it blocks.
    pub fn for_skill(
        desired: &Desired,
        container: &SkillContainer,
        view: &View,
        socket_dir: &Path,
    ) -> Result<Self> {
        let user = skill_user(container, view);
        let temporary_dir = make_temporary_dir(desired, container);
        for home in &container.homes {
            prepare_home(home, user)
                .with_context(|| format!("cannot prepare {}", home.display()))?;
        }
        for path in &view.new_directories {
            create_for_user(path, user)
                .with_context(|| format!("cannot make {}", path.display()))?;
        }
        for path in view.named.iter().filter(|path| !path.exists()) {
            create_file(path, user).with_context(|| format!("cannot make {}", path.display()))?;
        }
        create_for_user(socket_dir, user).context("cannot prepare its sockets")?;
        let mut binds = binds_of(view, &StateDir::new(&desired.settings.state_dir))?;
        binds.push(Bind::new(socket_dir, paths::RUN, Access::ReadOnly));

        let mut command = add_own_program(&mut binds)?;
        command.push("skill-init".into());

        let mut env = base_environment(desired, "/");
        inherit_paths(CERTIFICATE_VARIABLES, view, &mut env);
        if let Some(directory) = temporary_dir {
            env.insert("TMPDIR".into(), directory.to_string_lossy().into());
        }
        let image = match &container.image {
            Some(name) => Image::Named(name.clone()),
            None => {
                let image = add_host_tools(desired, &Checker::new(desired), &mut binds, &mut env)?;
                inherit_from_host(desired, view, &mut env)?;
                binds.push(passwd_file(container, user, socket_dir)?);
                image
            }
        };
        add_egress(desired, &mut binds, &mut env)?;
        let scratch = socket_dir.join("symlinks");
        add_symlinks(view, container.image.is_some(), &scratch, &mut binds)
            .context("cannot prepare the symlinks that lead to its paths")?;
        let has_host_tmp = view.mounts.contains_key(Path::new(TMP.target));
        Ok(Self {
            owner: Owner::Skill(container.skill.clone()),
            image,
            command,
            working_dir: "/".into(),
            env,
            user,
            binds,
            tmpfs: Vec::from_iter((!has_host_tmp).then_some(TMP)),
            limits: container.limits,
            max_file_bytes: None,
        })
    }
}

/// A channel may save downloads in its `TMPDIR`, so that has to be where the host can read it.
fn make_temporary_dir(desired: &Desired, container: &SkillContainer) -> Option<PathBuf> {
    let channel = desired.channels.get(&container.skill)?;
    let home = container.homes.iter().find(|home| **home == channel.home)?;
    let directory = home.join(TEMPORARY_DIR);
    // This follows no symlink that the skill has put there.
    let _ = private_dir(&directory);
    Some(directory)
}

fn prepare_home(home: &Path, user: UserIds) -> Result<()> {
    private_dir(home)?;
    Workspace::give_whole_tree_to(home, user)?;
    Ok(create_for_user(home, user)?)
}

/// The mounts of a view, and those that cover what is hidden in them.
fn binds_of(view: &View, state_dir: &StateDir) -> Result<Vec<Bind>> {
    let is_hidden = |path: &Path| view.hidden.contains(path);
    let mut binds = Vec::new();
    for (path, write) in &view.mounts {
        if !path.ancestors().any(is_hidden) {
            binds.push(Bind::new(path, path, Access::writable_if(*write)));
        }
    }
    for path in &view.hidden {
        if !path.ancestors().skip(1).any(is_hidden) {
            let cover = empty_like(path, state_dir).context("cannot hide a part of a path")?;
            binds.push(Bind::new(cover, path, Access::ReadOnly));
        }
    }
    Ok(binds)
}

fn create_file(path: &Path, user: UserIds) -> io::Result<()> {
    let file = private_file().write(true).create_new(true).open(path)?;
    if is_root() {
        fchown(file, Some(user.uid), Some(user.gid))?;
    }
    Ok(())
}

/// Passes on the locale, and as much of the daemon's `PATH` as the container sees.
fn inherit_from_host(desired: &Desired, view: &View, environment: &mut Environment) -> Result<()> {
    let variables = env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    environment.extend(variables.filter(|(name, _)| is_locale(name)));
    inherit_paths(LOCALE_DATA_VARIABLES, view, environment);

    let inherited = env::var_os("PATH").unwrap_or_default();
    let mut directories: Vec<PathBuf> = Vec::new();
    let visible = env::split_paths(&inherited).filter(|path| view.reaches(path));
    for directory in visible.chain(desired.settings.sandbox.path.iter().cloned()) {
        if !directories.contains(&directory) {
            directories.push(directory);
        }
    }
    let joined = env::join_paths(directories)?;
    environment.insert("PATH".into(), joined.to_string_lossy().into());
    Ok(())
}

/// Passes on those of these variables that name a path which the container sees.
fn inherit_paths(names: &[&str], view: &View, environment: &mut Environment) {
    for name in names {
        if let Ok(value) = env::var(name)
            && view.reaches(value.as_ref())
        {
            environment.insert(name.to_string(), value);
        }
    }
}

/// Java and ssh take the home directory from this file, and not from `HOME`.
fn passwd_file(container: &SkillContainer, user: UserIds, directory: &Path) -> io::Result<Bind> {
    let home = container
        .homes
        .first()
        .map_or("/".as_ref(), PathBuf::as_path);
    let path = directory.join("passwd");
    fs::write(
        &path,
        format!("agent:x:{user}::{}:/bin/sh\n", home.display()),
    )?;
    fs::set_permissions(&path, Permissions::from_mode(READABLE_BY_ALL))?;
    Ok(Bind::new(path, "/etc/passwd", Access::ReadOnly))
}
