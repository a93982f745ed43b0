//! The control socket: JSON lines between the command line and the daemon.
//!
//! A client sends one [`Request`] and gets one answer. After some requests, more lines follow.

mod client;
mod server;
mod terminal;

use std::{
    env,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use futures::StreamExt;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::AsyncWriteExt,
    net::{
        UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
};
use tokio_util::codec::{FramedRead, LinesCodec};

pub use self::client::Client;
pub(super) use self::server::Socket;
use crate::{
    domain::{ids::digest, names::Name},
    platform::files::private_dir,
    schedule::{Action, Query},
    store::audit::AuditFilter as Filter,
};

const SOCKET: &str = "control.sock";
/// Beside the socket: a link to the config that the daemon runs.
const CONFIG: &str = "config";
const MAX_LINE: usize = 256 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Status,
    /// The merged config that is running.
    Config,
    Reload,
    /// The checks of `doctor`, made with the daemon's rights and environment.
    Doctor,
    /// With `follow`, later batches of entries come as they are written.
    Log {
        filter: Filter,
        follow: bool,
    },
    Tasks(Query),
    Task {
        name: String,
        action: Action,
    },
    Approve {
        code: String,
        approve: bool,
    },
    Unregister {
        name: Name,
    },
    /// Then the client's lines are texts, and the daemon's are [`ChatEvent`]s.
    Chat {
        group: Option<Name>,
        interactive: bool,
    },
    /// Then both sides' lines are MCP messages.
    Connect {
        group: Name,
        scope: Option<Name>,
    },
}

/// The answer to [`Request::Chat`].
#[derive(Serialize, Deserialize)]
pub struct Greeting {
    pub assistant: String,
    pub group: Name,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChatEvent {
    Tool {
        name: String,
        summary: String,
    },
    Say(String),
    Notice(String),
    /// The oldest text that was still open has been dealt with.
    Done {
        error: Option<String>,
    },
}

pub struct Reader(pub FramedRead<OwnedReadHalf, LinesCodec>);
pub struct Writer(pub OwnedWriteHalf);

fn halves(stream: UnixStream) -> (Reader, Writer) {
    let (input, output) = stream.into_split();
    (
        Reader(FramedRead::new(
            input,
            LinesCodec::new_with_max_length(MAX_LINE),
        )),
        Writer(output),
    )
}

impl Reader {
    pub async fn next<T: DeserializeOwned>(&mut self) -> Result<T> {
        Ok(serde_json::from_str(
            &self.0.next().await.context("the daemon has stopped")??,
        )?)
    }
}

impl Writer {
    pub async fn send(&mut self, value: &impl Serialize) -> Result<()> {
        self.line(&serde_json::to_vec(value)?).await
    }

    pub async fn line(&mut self, line: &[u8]) -> Result<()> {
        Ok(self.0.write_all(&[line, b"\n"].concat()).await?)
    }
}

/// A link from a config's path to its daemon's socket, so that a broken config still finds it.
fn signpost(config: &Path) -> Option<PathBuf> {
    let uid = rustix::process::geteuid().as_raw();
    let folder = env::var_os("XDG_RUNTIME_DIR")
        .map_or_else(env::temp_dir, Into::into)
        .join(format!("nonnaclaw-{uid}"));
    private_dir(&folder).ok()?;
    // Someone else may have made it first.
    folder
        .symlink_metadata()
        .ok()
        .filter(|metadata| metadata.is_dir() && metadata.uid() == uid)?;
    Some(folder.join(digest(config.as_os_str().as_encoded_bytes())))
}
