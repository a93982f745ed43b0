//! The system prompt of both engines: the host's part, the sandbox, playbooks and memory.

use std::{
    borrow::Cow,
    path::{Path, PathBuf},
};

use rustix::fs::{Access, OFlags};

use super::{briefing::MEMORY_END_TAG, disk, file, playbooks};
use crate::wire::{
    Model, Section, Turn, Web,
    paths::{EXTRA, GLOBAL, GROUP, IPC},
    text::keep_ends,
};

/// Prose has about four bytes to a token. Code and most other scripts have about three.
pub const BYTES_PER_TOKEN: usize = 3;

const MEMORY_FILE: &str = "CLAUDE.md";
const MAX_MEMORY_FILE_BYTES: usize = 40 << 10;

/// Room for the tags around a memory file, and for the notice that it was cut.
const MEMORY_FRAME_BYTES: usize = 256;

const BROWSER_HELP: &str = " For pages that need JavaScript, drive Chromium from the shell: \
                            `agent-browser open URL`, then `agent-browser snapshot`, `click \
                            @REF`, `fill @REF TEXT`, `screenshot FILE` and `close`. See its \
                            --help.";

const MAX_PLAYBOOK_LIST_BYTES: usize = 16 << 10;

const SANDBOX_SECTION: &str = "sandbox";
const PLAYBOOKS_SECTION: &str = "playbooks";
const TIDY_SECTION: &str = "tidy";

/// A model with no tools cannot use the sandbox, and a small one is confused by a description of it.
const NO_TOOLS: &str = "You have no tools here. Answer in words.";

/// The parts of the system prompt, with the memory files as they are now.
pub fn sections(turn: &Turn, tool_notes: &[Section]) -> Vec<Section> {
    let mounts = list_mounts();
    let mut sections = turn.system.clone();
    sections.extend_from_slice(tool_notes);
    sections.push(Section::new(
        SANDBOX_SECTION,
        describe_sandbox(turn.web, &mounts),
    ));
    sections.extend(disk::prompt_section());

    let mut bytes_left = max_memory_bytes(&turn.model);
    if turn.model.tools {
        let list = playbooks::describe((bytes_left / 4).min(MAX_PLAYBOOK_LIST_BYTES));
        sections.push(Section::new(PLAYBOOKS_SECTION, list));
        sections.extend(ask_to_tidy(bytes_left.min(MAX_MEMORY_FILE_BYTES)));
    }
    for folder in [GROUP.into(), GLOBAL.into()].iter().chain(&mounts) {
        let path = folder.join(MEMORY_FILE);
        if let Some(memory) = read_memory(&path, bytes_left.min(MAX_MEMORY_FILE_BYTES)) {
            bytes_left = bytes_left.saturating_sub(memory.len());
            sections.push(Section::new(path.to_string_lossy(), memory));
        }
    }
    sections
}

/// The system prompt for `model`, which may be smaller than the one that the memory was read for.
pub fn system_prompt(sections: &[Section], model: &Model) -> String {
    let mut bytes_left = max_memory_bytes(model);
    let mut parts: Vec<Cow<str>> = Vec::new();
    for Section { name, text } in sections {
        if name == SANDBOX_SECTION && !model.tools {
            parts.push(NO_TOOLS.into());
        } else if [PLAYBOOKS_SECTION, TIDY_SECTION].contains(&&**name) && !model.tools {
            continue;
        } else if name.ends_with(MEMORY_FILE) {
            parts.push(keep_ends(text, bytes_left + MEMORY_FRAME_BYTES).into());
            bytes_left = bytes_left.saturating_sub(text.len());
        } else {
            parts.push(text.into());
        }
    }
    parts.join("\n\n")
}

/// Memory may take a quarter of the context.
fn max_memory_bytes(model: &Model) -> usize {
    model.context_tokens as usize * BYTES_PER_TOKEN / 4
}

/// A request to shorten each memory file that the agent can write and that nears `max_bytes`. It
/// does not give the file's size, so it stays the same while the file grows.
fn ask_to_tidy(max_bytes: usize) -> Option<Section> {
    let is_nearly_full = |path: &String| {
        let length = Path::new(path).metadata().map_or(0, |file| file.len());
        length > (max_bytes * 3 / 4) as u64 && is_writable(Path::new(path))
    };
    let files = [GROUP, GLOBAL].map(|folder| format!("{folder}/{MEMORY_FILE}"));
    let files: Vec<_> = files.into_iter().filter(is_nearly_full).collect();
    let text = format!(
        "You are shown only the first {max_bytes} bytes of a memory file. Tidy {} in this turn, to \
         under {} bytes: merge what repeats, remove what no longer holds, and move details to \
         files that it names. Lose nothing that still matters.",
        files.join(" and "),
        max_bytes / 2
    );
    (!files.is_empty()).then(|| Section::new(TIDY_SECTION, text))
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
        Web::Some => "Only some hosts can be reached.",
        Web::Public => "The public web can be reached.",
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
         which lasts. Write what you should remember to CLAUDE.md there.\n\
         - {GLOBAL}: shared by all groups, with its own CLAUDE.md \
         ({global_access}).\n{mount_lines}- {IPC}: a script calls a tool by \
         renaming a file that holds {{\"tool\": …, \"arguments\": …}} to requests/X.json, and \
         reads results/X.json."
    )
}

fn describe_mount(path: &Path) -> String {
    let access = describe_access(path);
    format!("- {}: the owner's files ({access}).\n", path.display())
}

fn describe_access(path: &Path) -> &'static str {
    if is_writable(path) {
        "writable"
    } else {
        "read-only"
    }
}

fn is_writable(path: &Path) -> bool {
    rustix::fs::access(path, Access::WRITE_OK).is_ok()
}

/// A memory file as a part of the prompt, or `None` if it is blank or cannot be read.
fn read_memory(path: &Path, max_bytes: usize) -> Option<String> {
    let file = file::open(path, OFlags::RDONLY).ok()?;
    let bytes = file::read_up_to(&file, max_bytes + 1).ok()?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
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
        "<memory file=\"{}\">\n{text}{cut_notice}\n{MEMORY_END_TAG}",
        path.display()
    ))
}
