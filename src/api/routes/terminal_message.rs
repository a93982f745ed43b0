//! Makes a terminal's message ready for the inbox: stores its files, and has its voice notes
//! transcribed.

use anyhow::Context;
use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{
    api::{
        error::{ApiError, ApiResult},
        types::{TerminalFile, TerminalMessage},
    },
    config::desired::Desired,
    domain::{audit::AuditKind, names::Name, redact, state_dir::StateDir, text::clip},
    policy::command,
    speech::{GroupTranscriber, StoredFile, store_file},
    store::{
        Store,
        inbox::{Body, Kind, MAX_TEXT, Message, Voice},
    },
};

pub async fn prepare(
    store: &Store,
    desired: &Desired,
    group: &Name,
    sent: TerminalMessage,
) -> ApiResult<(Kind, Message)> {
    let kind = if sent.files.is_empty() && command::parse(&sent.text, None).is_some() {
        Kind::Command
    } else {
        Kind::Turn
    };
    let mut body = Body {
        text: redact::text(&sent.text).into(),
        ..Body::default()
    };
    attach(store, desired, group, sent.files, &mut body).await?;
    let message = Message {
        group: group.clone(),
        chat: sent.chat,
        task: None,
        sender: "owner".into(),
        time: store.clock().now(),
        body,
    };
    store.audit(
        group,
        AuditKind::Message,
        &message.chat,
        "from the terminal",
    );
    Ok((kind, message))
}

/// Adds the files to `body`. Someone is at the terminal, so a voice note that cannot be transcribed
/// is an error, and does not wait.
async fn attach(
    store: &Store,
    desired: &Desired,
    group: &Name,
    files: Vec<TerminalFile>,
    body: &mut Body,
) -> ApiResult<()> {
    for file in files {
        let group = desired
            .groups
            .get(group)
            .context("the group has left the config")?;
        let name = file.name.clone();
        let workspace = StateDir::new(&desired.settings.state_dir).workspace(&group.name);
        let storing = tokio::task::spawn_blocking(move || -> ApiResult<StoredFile> {
            let bytes = BASE64_STANDARD.decode(file.data);
            let bytes = bytes.map_err(|_| ApiError::invalid("a file's `data` is not base64"))?;
            Ok(store_file(
                &workspace,
                &file.name,
                "",
                &mut bytes.as_slice(),
            )?)
        });
        let stored = storing.await.map_err(anyhow::Error::from)??;
        body.files.push(stored.path);
        let Some(note) = stored.voice_note else {
            continue;
        };
        let transcriber = GroupTranscriber {
            store,
            zone: &desired.settings.zone,
            group,
        };
        let transcript = transcriber.transcribe(&note).await.map_err(|failure| {
            ApiError::refused(format!("{name} cannot be transcribed: {failure}"))
        })?;
        body.text = clip(format!("{}\n{transcript}", body.text).trim(), MAX_TEXT);
        body.voice = Some(Voice::Transcribed);
    }
    Ok(())
}
