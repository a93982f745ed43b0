//! Completes a new message: its body by a second call, and its attachments.

use std::{
    io::{Cursor, Read},
    path::{Component, Path},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    item::Item,
    line::{Line, merge},
    mapper::{Reply, Vars},
};
use crate::{
    config::types::Lookup,
    domain::{
        names::{ChatId, Name},
        state_dir::StateDir,
    },
    policy::{jq::vars, mount::refusal},
    sandbox::workspace::Workspace,
};

impl Line {
    /// Lays what `inbound.detail` finds over the item.
    pub async fn add_detail(&self, chat: &ChatId, item: &mut Item) -> Result<()> {
        let Some(detail) = &self.inbound()?.detail else {
            return Ok(());
        };
        let vars = self.vars(vars::MESSAGE, Some(chat), &[&item.json()]);
        if let Some((_, found)) = self.look_up("inbound.detail", detail, &vars).await? {
            item.fields = serde_json::from_str(&merge(
                &item.json(),
                &found.context("`inbound.detail.map` yields nothing")?,
            )?)?;
        }
        Ok(())
    }

    /// Copies one of an item's files into the group's workspace, and returns its path in the sandbox.
    pub async fn attach(
        &self,
        group: &Name,
        chat: &ChatId,
        item: &Item,
        file: Value,
    ) -> Result<String> {
        let mut file = if file.is_string() {
            json!({"path": file})
        } else {
            file
        };
        if file["path"].is_null() && file["data"].is_null() {
            let download = self
                .inbound()?
                .download
                .as_ref()
                .context("it has no `path` or `data`, and there is no `inbound.download`")?;
            let vars = self.vars(
                vars::DOWNLOAD,
                Some(chat),
                &[&item.json(), &file.to_string()],
            );
            let (reply, found) = self
                .look_up("inbound.download", download, &vars)
                .await?
                .context("`inbound.download.args` yields nothing")?;
            let found = found
                .or_else(|| reply.content.iter().find_map(embedded))
                .context("the download returned no file")?;
            file = serde_json::from_str(&merge(&file.to_string(), &found)?)?;
        }
        let (line, workspace) = (
            self.clone(),
            StateDir::new(&self.settings.state_dir).workspace(group),
        );
        tokio::task::spawn_blocking(move || {
            let mut content: Box<dyn Read> = match (file["data"].as_str(), file["path"].as_str()) {
                (Some(data), _) => Box::new(Cursor::new(
                    BASE64_STANDARD
                        .decode(data)
                        .context("its `data` is not base64")?,
                )),
                (None, Some(path)) => Box::new(line.open_in_roots(path.as_ref())?),
                (None, None) => bail!("it has no `path` or `data`"),
            };
            let extension = file["mime"]
                .as_str()
                .and_then(|mime| mime.split(['/', '+', ';']).nth(1));
            let unnamed = format!("file.{}", extension.unwrap_or("bin"));
            let name = [&file["name"], &file["path"]]
                .into_iter()
                .find_map(|name| name.as_str().filter(|name| !name.is_empty()));
            Workspace::open(&workspace)?.attach(name.unwrap_or(&unnamed), &mut content)
        })
        .await?
    }

    /// A sender may have a say in the path that a server names, so only the skill's own files count.
    fn open_in_roots(&self, path: &Path) -> Result<impl Read + use<>> {
        ensure!(
            !path.components().any(|part| part == Component::ParentDir),
            "its path has `..` in it"
        );
        let real = path
            .canonicalize()
            .with_context(|| format!("cannot find {}", path.display()))?;
        let roots = self
            .channel
            .file_roots
            .iter()
            .filter_map(|root| root.canonicalize().ok());
        let root = roots.filter(|root| real.starts_with(root)).max();
        let root = root.with_context(|| {
            format!(
                "{} is outside the skill's directories; see `inbound.file_roots`",
                real.display()
            )
        })?;
        let at_home = self
            .channel
            .home
            .canonicalize()
            .is_ok_and(|home| real.starts_with(home));
        let hidden = if at_home {
            self.channel.outgoing()
        } else {
            self.settings.state_dir.clone()
        };
        let private = self.settings.private_paths.iter().chain([&hidden]);
        if let Some(why) = refusal(
            &real,
            &private
                .filter_map(|path| path.canonicalize().ok())
                .collect::<Vec<_>>(),
        ) {
            bail!(why);
        }
        Workspace::open(&root)?.file(real.strip_prefix(&root)?)
    }

    /// The reply and what `map` makes of it, unless `args` asks for no call. It is tried three times.
    async fn look_up(
        &self,
        key: &str,
        lookup: &Lookup,
        vars: &Vars<'_>,
    ) -> Result<Option<(Reply, Option<String>)>> {
        let Some(arguments) = self
            .mapper
            .arguments(&format!("{key}.args"), &lookup.args, vars)
            .await?
        else {
            return Ok(None);
        };
        let attempt = async || {
            let reply = self.call(&lookup.tool, &arguments).await?;
            let Some(map) = &lookup.map else {
                return Ok(Some((reply, None)));
            };
            let found = self
                .mapper
                .first(
                    &format!("{key}.map"),
                    map,
                    vars,
                    reply.inputs(lookup.format, None)?,
                )
                .await?;
            anyhow::Ok(Some((reply, found)))
        };
        for pause in [250, 2000] {
            match attempt().await {
                Err(_) => tokio::time::sleep(Duration::from_millis(pause)).await,
                found => return found,
            }
        }
        attempt().await
    }
}

/// An image, audio or blob block, as a file.
fn embedded(block: &Value) -> Option<String> {
    let holder = block.get("resource").unwrap_or(block);
    Some(
        json!({"data": holder.get("data").or(holder.get("blob"))?, "mime": holder["mimeType"]})
            .to_string(),
    )
}
