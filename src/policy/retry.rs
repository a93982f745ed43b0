//! What to do with a turn's messages after the turn has failed.

use std::time::Duration;

use super::backoff;
use crate::domain::failure::Failure;

/// A message is set aside when this many turns have failed on it.
pub const MAX_ATTEMPTS: u32 = 4;

const MAX_PAUSE: Duration = Duration::from_secs(60);
const MIN_PAUSE: Duration = Duration::from_millis(500);

/// During an outage, the pause is the time that the message has waited, divided by this.
const WAIT_TO_PAUSE_RATIO: u32 = 4;

/// A container runtime that is only restarting is back within this time, and is not worth a notice.
const RUNTIME_RESTART_TIME: Duration = Duration::from_secs(2);

/// What is known about the oldest message of the turn that failed.
#[derive(Debug, Clone, Copy, Default)]
pub struct RetryHistory {
    /// How many earlier turns have failed on it and counted against it.
    pub attempts: u32,
    /// How long ago it was received.
    pub waited: Duration,
    /// It has been made to wait before.
    pub was_deferred: bool,
    /// Its chat has been told that it waits.
    pub chat_was_told: bool,
    /// It shared the turn with other messages, or with context.
    pub in_batch: bool,
    /// It was typed at a terminal, where someone is waiting for the answer.
    pub attended: bool,
    /// The proxy has seen each of its models fail, so their own back-off holds it back.
    pub models_are_paused: bool,
}

#[derive(Debug, PartialEq)]
pub enum RetryDecision {
    /// Give up at once, and let the terminal show the cause.
    ReportToTerminal,
    /// Wait for the next day, or for a higher budget. This does not count against the message.
    WaitForBudget,
    /// Try again after a pause. This does not count against the message.
    Wait { pause: Duration, tell_chat: bool },
    /// Try again when a model is due to be asked. This does not count against the message.
    WaitForModel,
    /// Try again after a pause, as one more attempt.
    Retry { pause: Duration },
    /// Give the oldest message its last try, alone. It may succeed then, or else it fails without
    /// taking the others with it.
    RetryAlone,
    /// Give up, and tell the chat.
    SetAside,
}

pub fn decide(failure: &Failure, history: RetryHistory) -> RetryDecision {
    // Someone at a terminal would rather hear the cause than wait. But a sandbox that broke once is
    // quickly replaced.
    let first_breakage = matches!(failure, Failure::SandboxBroke(_)) && history.attempts == 0;
    if history.attended && !first_breakage {
        return RetryDecision::ReportToTerminal;
    }
    match failure {
        Failure::OverBudget(_) => RetryDecision::WaitForBudget,
        Failure::ModelUnavailable(_) if history.models_are_paused => RetryDecision::WaitForModel,
        Failure::ModelUnavailable(_) | Failure::NoSandbox(_) => wait(history),
        Failure::Temporary(_) | Failure::SandboxBroke(_) => retry_or_give_up(history),
        Failure::Permanent(_) | Failure::Gate(_) => give_up(history),
    }
}

/// Whether a message with this many failed attempts has only one more.
pub fn is_last_attempt(attempts: u32) -> bool {
    attempts + 1 >= MAX_ATTEMPTS
}

fn wait(history: RetryHistory) -> RetryDecision {
    let outage_lasts = history.was_deferred && history.waited > RUNTIME_RESTART_TIME;
    RetryDecision::Wait {
        pause: (history.waited / WAIT_TO_PAUSE_RATIO).clamp(MIN_PAUSE, MAX_PAUSE),
        tell_chat: outage_lasts && !history.chat_was_told,
    }
}

fn retry_or_give_up(history: RetryHistory) -> RetryDecision {
    if is_last_attempt(history.attempts) {
        return give_up(history);
    }
    // Each pause is four times as long as the one before.
    RetryDecision::Retry {
        pause: backoff::after(2 * history.attempts + 1, MAX_PAUSE),
    }
}

fn give_up(history: RetryHistory) -> RetryDecision {
    if history.in_batch {
        RetryDecision::RetryAlone
    } else {
        RetryDecision::SetAside
    }
}

#[cfg(test)]
mod tests {
    use super::{RetryDecision::*, *};
    use crate::domain::failure::SpentBudget;

    #[test]
    fn each_failure_leads_to_its_decision() {
        let temporary = Failure::Temporary("overloaded".into());
        let permanent = Failure::Permanent("refused".into());
        let over_budget = Failure::OverBudget(SpentBudget::Tokens);
        let no_model = Failure::ModelUnavailable("overloaded".into());
        let broke = Failure::SandboxBroke("died");
        let no_sandbox = Failure::NoSandbox("no image".into());
        let after = |attempts| RetryHistory {
            attempts,
            ..RetryHistory::default()
        };
        let waited = |seconds| RetryHistory {
            waited: Duration::from_secs(seconds),
            was_deferred: true,
            ..after(0)
        };
        let retry = |millis| Retry {
            pause: Duration::from_millis(millis),
        };
        let wait = |millis, tell_chat| Wait {
            pause: Duration::from_millis(millis),
            tell_chat,
        };
        let table = [
            (&temporary, after(0), retry(250)),
            (&temporary, after(1), retry(1000)),
            (&broke, after(2), retry(4000)),
            (&temporary, after(3), SetAside),
            (
                &broke,
                RetryHistory {
                    in_batch: true,
                    ..after(3)
                },
                RetryAlone,
            ),
            (&permanent, after(0), SetAside),
            (
                &permanent,
                RetryHistory {
                    in_batch: true,
                    ..after(0)
                },
                RetryAlone,
            ),
            (&over_budget, after(3), WaitForBudget),
            (&no_model, after(3), wait(500, false)),
            (
                &no_model,
                RetryHistory {
                    models_are_paused: true,
                    ..after(3)
                },
                WaitForModel,
            ),
            (&no_sandbox, after(3), wait(500, false)),
            (&no_sandbox, waited(2), wait(500, false)),
            (&no_sandbox, waited(8), wait(2000, true)),
            (
                &no_sandbox,
                RetryHistory {
                    was_deferred: false,
                    ..waited(8)
                },
                wait(2000, false),
            ),
            (
                &no_sandbox,
                RetryHistory {
                    chat_was_told: true,
                    ..waited(86_400)
                },
                wait(60_000, false),
            ),
            (
                &temporary,
                RetryHistory {
                    attended: true,
                    ..after(0)
                },
                ReportToTerminal,
            ),
            (
                &no_sandbox,
                RetryHistory {
                    attended: true,
                    ..after(0)
                },
                ReportToTerminal,
            ),
            (
                &over_budget,
                RetryHistory {
                    attended: true,
                    ..after(0)
                },
                ReportToTerminal,
            ),
            (
                &broke,
                RetryHistory {
                    attended: true,
                    ..after(0)
                },
                retry(250),
            ),
            (
                &broke,
                RetryHistory {
                    attended: true,
                    ..after(1)
                },
                ReportToTerminal,
            ),
        ];
        for (failure, history, expected) in table {
            assert_eq!(
                decide(failure, history),
                expected,
                "{failure:?} after {history:?}"
            );
        }
    }
}
