//! Before a conversation is compacted or ended, the agent is asked once to save what should last.
//! Each engine asks on a copy of the conversation. This is what they have in common.

use std::{
    fs,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    path::{Component, Path, PathBuf},
    time::Duration,
};

use rustix::fs::OFlags;
use tokio::time::Instant;

use super::{engine::TurnContext, file, replace::replace, reporter::Reporter};
use crate::wire::{fault::Fault, paths};

pub const REQUEST: &str = "This conversation is about to leave your context. If it holds \
    something that should last and is not yet in your files (a fact about someone, a preference, a \
    decision, a procedure), add it to CLAUDE.md or a playbook now, briefly, and keep what is there. \
    Only the file tools work, and nobody sees what you write. Do no other work. Then, or if there \
    is nothing to save, answer \"Done.\"";

/// The result of a call that [`admit`] refuses.
pub const NOT_RUN: &str =
    "Not run: for now you can only read files, and write those in your own directory.";

pub const MAX_STEPS: u32 = 4;

/// This is longer than the default `silence_timeout`, so a silent model is found to be unavailable.
const MAX_TIME: Duration = Duration::from_secs(3 * 60);

/// Under `HOME`. It holds the digest of the last conversation that was saved from, because a turn
/// that fails is tried again with the same conversation.
const DIGEST_FILE: &str = ".last-saved";

/// Why the agent did not say that it was done.
#[derive(Debug, thiserror::Error)]
pub enum Unfinished {
    #[error("it took {MAX_STEPS} steps")]
    OutOfSteps,
    #[error("it ran out of time")]
    OutOfTime,
    #[error("{0}")]
    ModelFailed(Fault),
    #[error("{0}")]
    Failed(String),
}

/// What a call would do.
pub enum Action<'a> {
    Read,
    /// It changes the file at this path.
    Write(&'a str),
    Other,
}

pub struct Attempt {
    digest: String,
    pub time_limit: Duration,
}

impl Attempt {
    /// Returns `None` if the model has already been asked to save from this conversation.
    pub async fn begin(conversation: impl Hash, context: &mut TurnContext<'_>) -> Option<Self> {
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        let digest = hasher.hash_one(conversation).to_string();
        let last = file::read_whole(&digest_path(), OFlags::RDONLY, digest.len());
        if last.is_ok_and(|last| last == digest.as_bytes()) {
            return None;
        }
        let note = "Asked the model to save what should last.";
        context.reporter.note(note).await;
        // Most of the turn's time is kept for the user's request.
        let time_left = context.deadline.saturating_duration_since(Instant::now());
        let time_limit = (time_left / 4).min(MAX_TIME);
        Some(Self { digest, time_limit })
    }

    /// `outcome` holds the model's last words. If the model was unavailable, this returns the fault,
    /// and the attempt does not count. No other failure matters to the turn.
    pub async fn end(
        self,
        outcome: Result<String, Unfinished>,
        reporter: &mut Reporter<'_>,
    ) -> Result<(), Fault> {
        let note = match &outcome {
            Ok(words) => format!("The model has finished saving. {words}"),
            Err(reason) => format!("The model did not finish saving, because {reason}"),
        };
        reporter.note(note.trim_end()).await;
        if let Err(Unfinished::ModelFailed(fault)) = outcome
            && fault.cause.is_outage()
        {
            return Err(fault);
        }
        // If this fails, the model may be asked again. It is then shown what it has saved.
        let _ = replace(&digest_path(), self.digest.as_bytes());
        Ok(())
    }
}

fn digest_path() -> PathBuf {
    Path::new(paths::HOME).join(DIGEST_FILE)
}

/// Whether a call may run. It is recorded as a note, because the host shows a turn's calls in the
/// chat, and tells a later try that they are done.
pub async fn admit(
    action: Action<'_>,
    tool: &str,
    arguments: &str,
    reporter: &mut Reporter<'_>,
) -> bool {
    let is_allowed = match action {
        Action::Read => true,
        Action::Write(path) => is_in_own_directory(path),
        Action::Other => false,
    };
    let verdict = if is_allowed { "called" } else { "was refused" };
    let note = format!("While saving, the model {verdict} {tool} {arguments}");
    reporter.note(&note).await;
    is_allowed
}

/// A write elsewhere can have an effect: file IPC calls tools, and other programs read the mounts.
fn is_in_own_directory(written: &str) -> bool {
    let path = Path::new(paths::GROUP).join(written);
    if written.starts_with('~') || path.components().any(|it| it == Component::ParentDir) {
        return false;
    }
    let existing = path.ancestors().find(|it| fs::symlink_metadata(it).is_ok());
    let real = existing.and_then(|it| it.canonicalize().ok());
    real.is_some_and(|real| real.starts_with(paths::GROUP) || real.starts_with(paths::GLOBAL))
}
