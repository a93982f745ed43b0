//! The system prompt of both engines: the host's part, a description of the sandbox, and memory.
//!
//! Nothing in it changes from turn to turn unless a memory file does, so providers can cache it.

use std::path::{Path, PathBuf};

use rustix::fs::{Access, OFlags};

use super::file;
use crate::wire::{
    Turn, Web,
    paths::{EXTRA, GLOBAL, GROUP, IPC},
};

/// Prose has about four bytes to a token. Code and most other scripts have about three.
pub const BYTES_PER_TOKEN: usize = 3;

const MAX_MEMORY_FILE_BYTES: usize = 40 << 10;

const BROWSER_HELP: &str = " For pages that need JavaScript, drive Chromium from the shell: \
                            `agent-browser open URL`, then `agent-browser snapshot`, `click \
                            @REF`, `fill @REF TEXT`, `screenshot FILE` and `close`. See its \
                            --help.";

pub fn system_prompt(turn: &Turn, has_tools: bool) -> String {
    let mounts = list_mounts();
    let mut parts = vec![turn.system.clone()];
    if has_tools {
        parts.push(describe_sandbox(turn.web, &mounts));
    } else {
        // Such a model cannot use the sandbox, and a small one is confused by a description of it.
        parts.push("You have no tools here. Answer in words.".into());
    }

    // Memory may take a quarter of the context.
    let mut bytes_left = turn.model.context_tokens as usize * BYTES_PER_TOKEN / 4;
    for folder in [GROUP.into(), GLOBAL.into()].iter().chain(&mounts) {
        let max_bytes = bytes_left.min(MAX_MEMORY_FILE_BYTES);
        if let Some(memory) = read_memory(&folder.join("CLAUDE.md"), max_bytes) {
            bytes_left = bytes_left.saturating_sub(memory.len());
            parts.push(memory);
        }
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n\n")
}

fn list_mounts() -> Vec<PathBuf> {
    let mut mounts: Vec<_> = file::entries(Path::new(EXTRA))
        .map(|entry| entry.path())
        .collect();
    mounts.sort();
    mounts
}

fn describe_sandbox(web: Web, mounts: &[PathBuf]) -> String {
    let network = match web {
        Web::None => "There is no network.",
        Web::Some => "Only some hosts can be reached, through the proxy in HTTP_PROXY.",
        Web::Public => "The public web can be reached, through the proxy in HTTP_PROXY.",
    };
    // Only the full image has the browser.
    let browser = match which::which("agent-browser") {
        Ok(_) => BROWSER_HELP,
        Err(_) => "",
    };
    let global_access = describe_access(Path::new(GLOBAL));
    let mount_lines: String = mounts.iter().map(|path| describe_mount(path)).collect();
    format!(
        "You work in a Linux sandbox. {network}{browser}\n- {GROUP}: your working directory, \
         which lasts. Write what you should remember to CLAUDE.md there. Earlier conversations \
         are in conversations/.\n- {GLOBAL}: shared by all groups, with its own CLAUDE.md \
         ({global_access}).\n{mount_lines}- {IPC}: a script calls a tool such as send_message by \
         renaming a file that holds {{\"tool\": …, \"arguments\": …}} to requests/X.json, and \
         reads results/X.json."
    )
}

fn describe_mount(path: &Path) -> String {
    let access = describe_access(path);
    format!("- {}: the owner's files ({access}).\n", path.display())
}

fn describe_access(path: &Path) -> &'static str {
    match rustix::fs::access(path, Access::WRITE_OK) {
        Ok(()) => "writable",
        Err(_) => "read-only",
    }
}

/// A memory file as a part of the prompt, or `None` if it is blank or cannot be read.
fn read_memory(path: &Path, max_bytes: usize) -> Option<String> {
    let file = file::open(path, OFlags::RDONLY).ok()?;
    let bytes = file::read_up_to(&file, max_bytes + 1).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let text = text.trim();
    if text.is_empty() {
        return None;
    }
    let cut_notice = if bytes.len() > max_bytes {
        "\n[Too long to show in full. Read the file for the rest.]"
    } else {
        ""
    };
    Some(format!(
        "<memory file=\"{}\">\n{text}{cut_notice}\n</memory>",
        path.display()
    ))
}
