//! The system prompt of both engines: the host's part, the sandbox's layout, and memory.
//!
//! Nothing in it changes from turn to turn unless a memory file does, so providers can cache it.

use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use super::file;
use crate::wire::{
    Turn, Web,
    paths::{EXTRA, GLOBAL, GROUP, IPC},
};

const MAX_MEMORY_FILE: usize = 40 << 10;

const BROWSER: &str = " For pages that need JavaScript, drive Chromium from the shell: `agent-browser open URL`, \
    then `agent-browser snapshot`, `click @REF`, `fill @REF TEXT`, `screenshot FILE` and `close`. See its --help.";

/// Without `tools` the layout is left out: the model cannot use it, and a small one is confused by it.
pub fn system(turn: &Turn, tools: bool) -> String {
    let mounts = mounts();
    let mut parts = vec![turn.system.clone()];
    parts.push(if tools {
        layout(turn.web, &mounts)
    } else {
        "You have no tools here. Answer in words.".into()
    });
    // A quarter of the context, at about three bytes a token.
    let mut room = turn.model.context_tokens as usize * 3 / 4;
    for folder in [GROUP.into(), GLOBAL.into()].iter().chain(&mounts) {
        let memory =
            memory(&folder.join("CLAUDE.md"), room.min(MAX_MEMORY_FILE)).unwrap_or_default();
        room = room.saturating_sub(memory.len());
        parts.push(memory);
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n\n")
}

fn mounts() -> Vec<PathBuf> {
    let mut mounts: Vec<_> = std::fs::read_dir(EXTRA)
        .into_iter()
        .flatten()
        .flatten()
        .map(|e| e.path())
        .collect();
    mounts.sort();
    mounts
}

fn layout(web: Web, mounts: &[PathBuf]) -> String {
    let access = |path: &Path| match rustix::fs::access(path, rustix::fs::Access::WRITE_OK) {
        Ok(()) => "writable",
        Err(_) => "read-only",
    };
    let mounts: String = mounts
        .iter()
        .map(|path| {
            format!(
                "- {}: the owner's files ({}).\n",
                path.display(),
                access(path)
            )
        })
        .collect();
    let global = access(GLOBAL.as_ref());
    let web = match web {
        Web::None => "There is no network.",
        Web::Some => "Only some hosts can be reached, through the proxy in HTTP_PROXY.",
        Web::Public => "The public web can be reached, through the proxy in HTTP_PROXY.",
    };
    // The full image has it.
    let browser = which::which("agent-browser").map_or("", |_| BROWSER);
    format!(
        "You work in a Linux sandbox. {web}{browser}\n\
         - {GROUP}: your working directory, which lasts. Write what you should remember to CLAUDE.md there. \
         Earlier conversations are in conversations/.\n\
         - {GLOBAL}: shared by all groups, with its own CLAUDE.md ({global}).\n\
         {mounts}\
         - {IPC}: a script calls a tool such as send_message by renaming a file that holds \
         {{\"tool\": …, \"arguments\": …}} to requests/X.json, and reads results/X.json."
    )
}

fn memory(path: &Path, max: usize) -> Option<String> {
    let bytes = file::start(&file::open(path, OFlags::RDONLY).ok()?, max + 1).ok()?;
    let more = if bytes.len() > max {
        "\n[Too long to show in full. Read the file for the rest.]"
    } else {
        ""
    };
    let text = String::from_utf8_lossy(&bytes);
    let text = Some(text.trim()).filter(|text| !text.is_empty())?;
    Some(format!(
        "<memory file=\"{}\">\n{text}{more}\n</memory>",
        path.display()
    ))
}
