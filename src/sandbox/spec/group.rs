//! What only a group's sandbox has: the agent, its workspace, the global memory and the web proxy.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{
    container::{Access, Bind, Environment, Spec, TMP, Tmpfs, add_host_tools, base_environment},
    egress::add_egress,
    image::Image,
    program::add_own_program,
    user::sandbox_user,
};
use crate::{
    config::desired::{Desired, Group},
    domain::{owner::Owner, state_dir::StateDir},
    platform::{
        files::{private_dir, private_file},
        user::UserIds,
    },
    policy::address::Network,
    sandbox::{
        mounts::{CheckedMount, Checker},
        workspace::Workspace,
    },
    wire::paths,
};

const ALL_FOR_OWNER: u32 = 0o700;
const SEARCHABLE_BY_ALL: u32 = 0o755;

/// In the state directory's `run`. They are mounted over what is hidden.
const EMPTY_DIRECTORY: &str = "empty-directory";
const EMPTY_FILE: &str = "empty-file";

const IPC: Tmpfs = Tmpfs {
    target: paths::IPC,
    options: "rw,noexec,nosuid,nodev,mode=1777,size=64m",
};

const TEMPORARY_HOME: Tmpfs = Tmpfs {
    target: paths::HOME,
    ..TMP
};

impl Spec {
    /// The spec of a group's sandbox. This checks the mounts and makes the group's directories.
    /// It walks directory trees, so it blocks.
    pub fn prepare(desired: &Desired, group: &Group) -> Result<Self> {
        let state_dir = StateDir::new(&desired.settings.state_dir);
        let checker = Checker::new(desired);
        let owner = Owner::Group(group.name.clone());

        let mut binds = declared_mounts(group, &checker, &state_dir)?;
        let writable = binds.iter().filter(|bind| bind.access == Access::ReadWrite);
        let user = sandbox_user(writable.map(|bind| bind.source.as_path()));
        binds.extend(prepare_directories(&state_dir, &owner, group, user)?);
        let mut tmpfs = vec![TMP, IPC];
        if group.is_demoted {
            // This turn may leave no file, since later turns would read and run it as an admin.
            binds.retain(|bind| bind.target != Path::new(paths::HOME));
            for bind in &mut binds {
                bind.access = Access::ReadOnly;
            }
            tmpfs.push(TEMPORARY_HOME);
        }

        let mut command = add_own_program(&mut binds)?;
        command.push("agent".into());

        let mut env = environment(desired, group);
        let image = match &group.image {
            Some(name) => Image::Named(name.clone()),
            None => add_host_tools(desired, &checker, &mut binds, &mut env)?,
        };
        if group.network != Network::None {
            add_egress(desired, &mut binds, &mut env)?;
        }
        Ok(Self {
            owner,
            image,
            command,
            working_dir: paths::GROUP.into(),
            env,
            user,
            binds,
            tmpfs,
            limits: group.limits,
            // The kernel would apply it to mounts too, which the group's limit does not cover.
            max_file_bytes: (!has_writable_mount(group)).then_some(group.disk_bytes),
        })
    }

    /// Whether a part of a mount is covered.
    pub fn hides_anything(&self, state_dir: &StateDir) -> bool {
        let covers = [EMPTY_DIRECTORY, EMPTY_FILE].map(|name| state_dir.run().join(name));
        self.binds.iter().any(|bind| covers.contains(&bind.source))
    }
}

pub fn has_writable_mount(group: &Group) -> bool {
    group.mounts.iter().any(|mount| mount.write)
}

/// The mounts and playbooks that the config gives the group, and those that cover what is hidden in them.
fn declared_mounts(group: &Group, checker: &Checker, state_dir: &StateDir) -> Result<Vec<Bind>> {
    let mut binds = Vec::new();
    let mounts = group.mounts.iter().map(|mount| (paths::EXTRA, mount));
    let playbooks = group.playbooks.iter();
    for (parent, mount) in mounts.chain(playbooks.map(|it| (paths::PLAYBOOKS, &it.mount))) {
        let CheckedMount { real, hidden } = checker.check_mount(mount)?;
        let target = Path::new(parent).join(&mount.name);
        if !hidden.contains(&real) {
            binds.push(Bind::new(&real, &target, Access::writable_if(mount.write)));
        }
        for path in hidden {
            let cover = empty_like(&path, state_dir).context("cannot hide a part of a mount")?;
            let inside = target.iter().chain(path.strip_prefix(&real)?);
            binds.push(Bind::new(
                cover,
                PathBuf::from_iter(inside),
                Access::ReadOnly,
            ));
        }
    }
    Ok(binds)
}

/// An empty directory if `path` is a directory, and otherwise an empty file.
pub(super) fn empty_like(path: &Path, state_dir: &StateDir) -> io::Result<PathBuf> {
    let directory = state_dir.run().join(EMPTY_DIRECTORY);
    private_dir(&directory)?;
    let file = state_dir.run().join(EMPTY_FILE);
    private_file().append(true).open(&file)?;
    let empty = if path.is_dir() { directory } else { file };
    fs::set_permissions(&empty, Permissions::from_mode(SEARCHABLE_BY_ALL))?;
    Ok(empty)
}

/// Makes the group's directories in the state directory, and returns their mounts.
fn prepare_directories(
    state_dir: &StateDir,
    owner: &Owner,
    group: &Group,
    user: UserIds,
) -> Result<[Bind; 4]> {
    let workspace = state_dir.workspace(&group.name);
    let home = state_dir.home(&group.name);
    let socket_dir = state_dir.socket_dir(owner);
    for directory in [&workspace, &home, &socket_dir] {
        create_for_user(directory, user)
            .with_context(|| format!("cannot prepare {}", directory.display()))?;
    }
    let global = state_dir.global();
    let global_access = Access::writable_if(group.admin);
    prepare_global_memory(&global, global_access, user)
        .context("cannot prepare the global memory")?;
    Ok([
        Bind::new(workspace, paths::GROUP, Access::ReadWrite),
        Bind::new(home, paths::HOME, Access::ReadWrite),
        Bind::new(global, paths::GLOBAL, global_access),
        Bind::new(socket_dir, paths::RUN, Access::ReadOnly),
    ])
}

pub(super) fn create_for_user(directory: &Path, user: UserIds) -> io::Result<()> {
    // An agent can close its own directory, and no sandbox could start in it then.
    private_dir(directory)?;
    let mode = fs::metadata(directory)?.permissions().mode();
    if mode & ALL_FOR_OWNER != ALL_FOR_OWNER {
        fs::set_permissions(directory, Permissions::from_mode(mode | ALL_FOR_OWNER))?;
    }
    Workspace::open(directory)?.give_to(user)
}

/// Makes the global memory readable by every group, and the property of a user who may write it.
fn prepare_global_memory(global: &Path, access: Access, user: UserIds) -> io::Result<()> {
    private_dir(global)?;
    fs::set_permissions(global, Permissions::from_mode(SEARCHABLE_BY_ALL))?;
    match access {
        Access::ReadWrite => create_for_user(global, user),
        Access::ReadOnly => Ok(()),
    }
}

fn environment(desired: &Desired, group: &Group) -> Environment {
    let mut env = base_environment(desired, paths::HOME);
    env.insert("NONNACLAW_GROUP".into(), group.name.to_string());
    env
}
