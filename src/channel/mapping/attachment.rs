//! Copies a message's files into its group's workspace.

use std::{
    io::{Cursor, Read},
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::{client::ChannelClient, item::Item, lookup::download};
use crate::{
    config::desired::{Channel, Settings},
    domain::{
        names::{ChatId, Name},
        state_dir::StateDir,
    },
    policy::mount::refusal,
    sandbox::workspace::Workspace,
};

/// Copies one of an item's files into the group's workspace, and returns its path in the sandbox.
pub async fn attach(
    client: &ChannelClient,
    group: &Name,
    chat: &ChatId,
    item: &Item,
    mut file: Value,
) -> Result<String> {
    if file.is_string() {
        file = json!({"path": file});
    }
    if file["path"].is_null() && file["data"].is_null() {
        file = download(client, chat, item, &file).await?;
    }
    let channel = client.channel.clone();
    let settings = client.settings.clone();
    let workspace = StateDir::new(&settings.state_dir).workspace(group);
    let copy = move || {
        let mut content = open_content(&file, &channel, &settings)?;
        Workspace::open(&workspace)?.attach(&file_name(&file), &mut content)
    };
    spawn_blocking(copy).await?
}

fn open_content(file: &Value, channel: &Channel, settings: &Settings) -> Result<Box<dyn Read>> {
    if let Some(data) = file["data"].as_str() {
        let bytes = BASE64_STANDARD.decode(data);
        let bytes = bytes.context("its `data` is not base64, or was too large to read")?;
        return Ok(Box::new(Cursor::new(bytes)));
    }
    let path = file["path"]
        .as_str()
        .context("it has no `path` or `data`")?;
    Ok(Box::new(open_in_roots(Path::new(path), channel, settings)?))
}

/// The file's `name`, or else its `path`, or else a name made from its `mime`.
fn file_name(file: &Value) -> String {
    for key in ["name", "path"] {
        if let Some(name) = file[key].as_str()
            && !name.is_empty()
        {
            return name.to_owned();
        }
    }
    let mime = file["mime"].as_str().unwrap_or_default();
    let subtype = mime.split(['/', '+', ';']).nth(1);
    format!("file.{}", subtype.unwrap_or("bin"))
}

/// Opens a file only if it is one of the skill's own, since the sender of a message may be able to
/// choose the path that the server names.
fn open_in_roots(path: &Path, channel: &Channel, settings: &Settings) -> Result<impl Read + use<>> {
    let goes_up = path.components().any(|part| part == Component::ParentDir);
    ensure!(!goes_up, "its path has `..` in it");
    let real_path = path
        .canonicalize()
        .with_context(|| format!("cannot find {}", path.display()))?;
    let innermost_root = real_paths(&channel.file_roots)
        .filter(|root| real_path.starts_with(root))
        .max();
    let Some(root) = innermost_root else {
        bail!(
            "{} is outside the skill's directories; see `inbound.file_roots`",
            real_path.display()
        );
    };
    if let Some(reason) = refusal(&real_path, &private_paths(&real_path, channel, settings)) {
        bail!(reason);
    }
    Workspace::open(&root)?.open_file(real_path.strip_prefix(&root)?)
}

/// The places that an attachment must not come from. The state directory is one, unless `real_path`
/// is in the skill's HOME, which lies inside it. There, only the files being sent are private.
fn private_paths(real_path: &Path, channel: &Channel, settings: &Settings) -> Vec<PathBuf> {
    let home = channel.home.canonicalize();
    let private_state = if home.is_ok_and(|home| real_path.starts_with(home)) {
        channel.outgoing_dir()
    } else {
        settings.state_dir.clone()
    };
    real_paths(settings.private_paths.iter().chain([&private_state])).collect()
}

/// The paths that exist, with their symlinks resolved.
fn real_paths<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> impl Iterator<Item = PathBuf> {
    paths
        .into_iter()
        .filter_map(|path| path.canonicalize().ok())
}
