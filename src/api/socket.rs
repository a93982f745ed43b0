//! The daemon's end of the control socket.

use std::{
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use axum::Router;

use super::location;
use crate::{
    domain::state_dir::StateDir,
    http::server::{self, Limits, ListenerHandle},
    platform::{socket, systemd},
};

const LIMITS: Limits = Limits {
    connections: 1024,
    idle: None,
};

const OWNER_ONLY_MODE: u32 = 0o600;
const OPERATORS_MODE: u32 = 0o660;

/// The API is served until this is dropped.
pub struct ControlSocket {
    /// The socket, and the links to it.
    files: Vec<PathBuf>,
    _listener: ListenerHandle,
}

impl ControlSocket {
    pub fn open(state_dir: &StateDir, config_file: &Path, routes: Router) -> Result<Self> {
        let private_path = location::in_state_dir(state_dir);
        // Under systemd the socket is outside the private state directory, where the operators'
        // group can reach it.
        let (path, mode) = match systemd::runtime_directory() {
            Some(directory) => (directory.join(location::SOCKET_NAME), OPERATORS_MODE),
            None => (private_path.clone(), OWNER_ONLY_MODE),
        };
        replace_link(config_file, &location::config_link(state_dir))?;
        let listener = socket::listen(&path, mode)
            .with_context(|| format!("cannot listen on {}", path.display()))?;

        let mut files: Vec<_> = location::link_for_config(config_file).into_iter().collect();
        if private_path != path {
            files.push(private_path);
        }
        for link in &files {
            // Without a link, commands have other ways to find the socket.
            let _ = replace_link(&path, link);
        }
        files.push(path);
        let listener = server::serve(listener, LIMITS, move |request, _| {
            server::route(&routes, request)
        });
        Ok(Self {
            files,
            _listener: listener,
        })
    }
}

impl Drop for ControlSocket {
    fn drop(&mut self) {
        for file in &self.files {
            let _ = fs::remove_file(file);
        }
    }
}

fn replace_link(target: &Path, link: &Path) -> io::Result<()> {
    let _ = fs::remove_file(link);
    symlink(target, link)
}
