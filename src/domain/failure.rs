//! Why a turn has no answer.

/// [`crate::policy::retry`] decides what follows from each of these.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Failure {
    /// The engine gave up, and the same turn might succeed later.
    #[error("{0}")]
    Temporary(String),
    /// The same turn would fail again.
    #[error("{0}")]
    Permanent(String),
    /// A schedule's gate failed, and would do so again.
    #[error("its gate failed with {0}")]
    Gate(String),
    /// The sandbox died during the turn, or can no longer be relied on.
    #[error("{0}")]
    SandboxBroke(&'static str),
    /// No model of the turn answers, whatever it is asked.
    #[error("{0}")]
    ModelUnavailable(String),
    #[error("cannot start the sandbox: {0}")]
    NoSandbox(String),
    #[error("{0}")]
    OverBudget(SpentBudget),
}

/// Which of a group's daily limits is reached.
#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub enum SpentBudget {
    #[error(
        "the group's token budget for today is spent; raise `daily_tokens`, or wait until midnight"
    )]
    Tokens,
    #[error("the group's budget for today is spent; raise `daily_cost`, or wait until midnight")]
    Cost,
}
