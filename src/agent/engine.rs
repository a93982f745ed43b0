//! What every engine is given for a turn, and what it gives back.

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{gateway::Gateway, job::SteeringQueue, reporter::Reporter};
use crate::wire::{Blame, End, Turn};

/// A program that runs turns. It lives as long as the sandbox, so it can keep things between them.
pub trait Engine {
    /// Runs one turn, and reports through the context what happens in it.
    ///
    /// The engine watches the context's steering queue, cancellation and deadline by itself,
    /// because only it can leave its conversation in a state that the next turn can continue.
    async fn run_turn(&mut self, context: &mut TurnContext<'_>) -> Result<End, Failure>;
}

pub struct TurnContext<'a> {
    pub turn: &'a Turn,
    pub gateway: &'a Gateway,
    pub reporter: Reporter<'a>,
    pub steering: SteeringQueue,
    pub cancellation: &'a CancellationToken,
    /// When the turn's time is up.
    pub deadline: Instant,
}

/// Why a turn has no outcome.
pub struct Failure {
    pub reason: String,
    pub blame: Blame,
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self {
            reason: format!("{error:#}"),
            blame: Blame::Unknown,
        }
    }
}

impl From<Failure> for End {
    fn from(Failure { reason, blame }: Failure) -> Self {
        Self::Failed { reason, blame }
    }
}

/// Why a turn ended before the model had finished.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interruption {
    Cancelled,
    OutOfTime,
    OutOfSteps,
}

impl Interruption {
    /// Says what happened, in the assistant's voice.
    pub fn explanation(self, turn: &Turn) -> String {
        match self {
            Self::Cancelled => "The user stopped me before I had finished.".into(),
            Self::OutOfTime => "I ran out of time without finishing (turn_timeout). Ask me to go \
                                on if you want more."
                .into(),
            Self::OutOfSteps => format!(
                "I stopped after {} steps without finishing (max_steps). Ask me to go on if you \
                 want more.",
                turn.max_steps
            ),
        }
    }
}

/// Runs `work` until it ends, the turn is cancelled, or the deadline passes.
///
/// `work` is polled first. So if it watches the cancellation itself, it can save what it has
/// before it is dropped.
pub async fn run_interruptibly<T>(
    cancellation: &CancellationToken,
    deadline: Instant,
    work: impl Future<Output = T>,
) -> Result<T, Interruption> {
    tokio::select! {
        biased;
        output = work => Ok(output),
        () = cancellation.cancelled() => Err(Interruption::Cancelled),
        () = tokio::time::sleep_until(deadline) => Err(Interruption::OutOfTime),
    }
}
