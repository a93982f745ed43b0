//! The command line's end of the control socket.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail};
use serde::de::DeserializeOwned;

use super::{CONFIG, Reader, Request, SOCKET, Writer, halves, signpost};
use crate::{
    config::{
        Source, {self},
    },
    domain::state_dir::StateDir,
    platform::socket,
};

/// systemd's RuntimeDirectory for the system's daemon.
const SYSTEM: &str = "/run/nonnaclaw";

pub struct Client {
    pub reader: Reader,
    pub writer: Writer,
}

impl Client {
    /// The daemon that runs this config, if any does. The system's daemon counts only when no other
    /// config is there or was `named`.
    pub async fn find(source: &Source, named: bool) -> Result<Option<Self>> {
        let system = source.file.starts_with("/etc/nonnaclaw") || (!named && !source.file.exists());
        // Two configs may share the default state directory, and a mistyped one has it too.
        let runs_it = |run: &PathBuf| {
            !named
                || run
                    .join(CONFIG)
                    .canonicalize()
                    .is_ok_and(|file| source.file.canonicalize().is_ok_and(|ours| ours == file))
        };
        let places: [&dyn Fn() -> Option<PathBuf>; 3] = [
            &|| {
                signpost(&source.file)
                    .filter(|_| !source.set.iter().any(|set| set.contains("state_dir")))?
                    .read_link()
                    .ok()
            },
            &|| {
                Some(StateDir::new(config::state_dir(source)).run())
                    .filter(runs_it)
                    .map(|run| run.join(SOCKET))
            },
            &|| system.then(|| Path::new(SYSTEM).join(SOCKET)),
        ];
        let mut forbidden = None;
        for path in places.into_iter().filter_map(|place| place()) {
            match socket::connect(&path).await.map(halves) {
                Ok((reader, writer)) => return Ok(Some(Self { reader, writer })),
                Err(error) if error.kind() == ErrorKind::PermissionDenied => forbidden = Some(path),
                Err(_) => {}
            }
        }
        match forbidden {
            Some(path) => bail!(
                "you may not use {}; it is for the daemon's user and its operators",
                path.display()
            ),
            None => Ok(None),
        }
    }

    pub async fn ask<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        self.writer.send(request).await?;
        let answer = tokio::time::timeout(
            Duration::from_secs(60),
            self.reader.next::<Result<T, String>>(),
        )
        .await;
        answer
            .ok()
            .context("the daemon did not answer within a minute")??
            .map_err(|why| anyhow!(why))
    }
}
