//! What a group's container is made of, whichever runtime runs it.
//!
//! What never varies is not here: no network, no capabilities, no new privileges, a read-only root.

mod image;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

pub use self::image::HostTools;
use super::mounts::Checker;
use crate::{
    config::desired::{Desired, Group, Limits},
    domain::{owner::Owner, state_dir::StateDir},
    platform::{files::private_dir, process::own_binary, user::agent_ids},
    policy::address::Network,
    sandbox::workspace::Workspace,
    wire::paths,
};

const LIBRARIES: &str = "/opt/nonnaclaw/lib";

/// Each with its mount options.
pub const TMPFS: [(&str, &str); 2] = [
    ("/tmp", "rw,exec,nosuid,nodev,mode=1777,size=1g"),
    (paths::IPC, "rw,noexec,nosuid,nodev,mode=1777,size=64m"),
];

pub struct Spec {
    pub owner: Owner,
    pub image: Image,
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub user: (u32, u32),
    pub binds: Vec<Bind>,
    pub limits: Limits,
}

pub enum Image {
    HostTools(HostTools),
    Named(String),
}

pub struct Bind {
    pub source: PathBuf,
    pub target: PathBuf,
    pub write: bool,
    /// Mounts under the source come along, and are not made read-only.
    pub recursive: bool,
}

impl Bind {
    fn new(source: impl Into<PathBuf>, target: impl Into<PathBuf>, write: bool) -> Self {
        Self {
            source: source.into(),
            target: target.into(),
            write,
            recursive: write,
        }
    }
}

impl Image {
    pub fn name(&self) -> &str {
        match self {
            Self::HostTools(image) => &image.name,
            Self::Named(name) => name,
        }
    }
}

impl Spec {
    /// Checks the mounts and makes the group's directories. This walks trees, so it blocks.
    pub fn prepare(desired: &Desired, group: &Group) -> Result<Self> {
        let (layout, checker) = (
            StateDir::new(&desired.settings.state_dir),
            Checker::new(desired),
        );
        let mut binds = Vec::new();
        for mount in &group.mounts {
            binds.push(Bind::new(
                checker.mount(mount)?,
                Path::new(paths::EXTRA).join(&mount.name),
                mount.write,
            ));
        }
        let user = user_for(
            binds
                .iter()
                .filter(|bind| bind.write)
                .map(|bind| &*bind.source),
        );
        let (workspace, home, door) = (
            layout.workspace(&group.name),
            layout.home(&group.name),
            layout.socket_dir(&Owner::Group(group.name.clone())),
        );
        for folder in [&workspace, &home, &door] {
            Workspace::open(folder)
                .and_then(|own| own.hand_over(user))
                .with_context(|| format!("cannot prepare {}", folder.display()))?;
        }
        share(&layout.global(), group.admin.then_some(user))
            .context("cannot prepare the global memory")?;
        binds.extend([
            Bind::new(workspace, paths::GROUP, true),
            Bind::new(home, paths::HOME, true),
            Bind::new(layout.global(), paths::GLOBAL, group.admin),
            Bind::new(door, paths::RUN, false),
        ]);
        let command = own_program(&mut binds)?;
        let mut env = environment(desired, group);
        let image = match &group.image {
            Some(name) => Image::Named(name.clone()),
            None => {
                let path = &desired.settings.sandbox.path;
                env.insert(
                    "PATH".into(),
                    std::env::join_paths(path)?.to_string_lossy().into(),
                );
                env.extend(std::env::var("TZDIR").map(|zones| ("TZDIR".into(), zones)));
                let (image, mounted) = HostTools::new(checker.system_paths(desired)?, path)?;
                binds.extend(mounted.into_iter().map(|(target, source)| Bind {
                    source,
                    target,
                    write: false,
                    recursive: true,
                }));
                Image::HostTools(image)
            }
        };
        Ok(Self {
            owner: Owner::Group(group.name.clone()),
            image,
            command,
            env,
            user,
            binds,
            limits: group.limits,
        })
    }
}

/// Under a root daemon, the agent becomes the owner of its writable mounts, unless that is root.
pub fn user_for<'a>(writable: impl Iterator<Item = &'a Path>) -> (u32, u32) {
    let mut owners = writable
        .filter_map(|path| fs::metadata(path).ok())
        .map(|metadata| (metadata.uid(), metadata.gid()));
    let owner = owners
        .find(|(uid, _)| *uid != 0)
        .filter(|_| rustix::process::geteuid().is_root());
    owner.map_or_else(agent_ids, |(uid, gid)| {
        (uid, if gid == 0 { agent_ids().1 } else { gid })
    })
}

/// Makes the global memory readable by every group, and the property of an admin.
fn share(global: &Path, admin: Option<(u32, u32)>) -> std::io::Result<()> {
    private_dir(global)?;
    fs::set_permissions(global, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    admin.map_or(Ok(()), |owner| Workspace::open(global)?.hand_over(owner))
}

/// Mounts this program with the loader and libraries that it runs on, so that any image will do.
fn own_program(binds: &mut Vec<Bind>) -> Result<Vec<String>> {
    binds.push(Bind::new(own_binary(), paths::BINARY, false));
    let maps = fs::read_to_string("/proc/self/maps")?;
    let files = maps.lines().filter_map(|line| {
        line.find('/')
            .map(|at| Path::new(line[at..].trim_end_matches(" (deleted)")))
    });
    let mut command = Vec::new();
    for library in files.collect::<BTreeSet<_>>() {
        let Some(name) = library
            .file_name()
            .and_then(|name| name.to_str())
            .filter(|name| name.contains(".so"))
        else {
            continue;
        };
        binds.push(Bind::new(library, format!("{LIBRARIES}/{name}"), false));
        if name.starts_with("ld-") {
            command = vec![
                format!("{LIBRARIES}/{name}"),
                "--library-path".into(),
                LIBRARIES.into(),
            ];
        }
    }
    command.extend([paths::BINARY.into(), "agent".into()]);
    Ok(command)
}

fn environment(desired: &Desired, group: &Group) -> BTreeMap<String, String> {
    let zone = desired.settings.zone.iana_name().unwrap_or("UTC");
    let proxy = format!("http://{}", paths::GATEWAY);
    let mut env = vec![
        ("HOME", paths::HOME),
        ("LANG", "C.UTF-8"),
        ("TZ", zone),
        ("USER", "agent"),
        ("NONNACLAW_GROUP", &group.name),
    ];
    if group.network != Network::None {
        env.extend(
            ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"]
                .map(|name| (name, proxy.as_str())),
        );
        env.extend([
            ("NO_PROXY", paths::GATEWAY),
            ("no_proxy", paths::GATEWAY),
            ("NODE_USE_ENV_PROXY", "1"),
        ]);
    }
    env.into_iter()
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}
