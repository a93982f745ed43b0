//! Decides what to do after a send has failed.

use std::time::Duration;

use crate::policy::backoff;

/// A piece that is older than this gets no further try.
const GIVE_UP_AFTER: Duration = Duration::from_hours(24);

const MAX_PAUSE: Duration = Duration::from_mins(5);

/// The back-off starts at its second step, which is half a second.
const FIRST_BACKOFF_STEP: u32 = 2;

/// A pause is at least the piece's age divided by this, up to [`MAX_PAUSE_FOR_AGE`].
const AGE_DIVISOR: u32 = 10;
const MAX_PAUSE_FOR_AGE: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cause {
    /// The skill has no `outbound`, so no later try can work.
    NoOutbound,
    /// Anything else, such as a server that is down or that refuses the piece.
    Other,
}

#[derive(Debug, Clone, Copy)]
pub struct SendFailure {
    pub cause: Cause,
    /// How often the piece was given to the server before this try.
    pub earlier_attempts: u32,
    /// How long the piece has been in the outbox.
    pub age: Duration,
}

#[derive(Debug, PartialEq)]
pub enum Decision {
    /// The later pieces of its chat wait too.
    RetryAfter(Duration),
    SetAside,
}

pub fn decide(failure: SendFailure) -> Decision {
    if failure.cause == Cause::NoOutbound || failure.age > GIVE_UP_AFTER {
        return Decision::SetAside;
    }
    let step = failure.earlier_attempts.saturating_add(FIRST_BACKOFF_STEP);
    let pause_for_attempts = backoff::after(step, MAX_PAUSE);
    // While the server is down there are no attempts to count, so the piece's age counts too.
    let pause_for_age = (failure.age / AGE_DIVISOR).min(MAX_PAUSE_FOR_AGE);
    Decision::RetryAfter(pause_for_attempts.max(pause_for_age))
}

#[cfg(test)]
mod tests {
    use super::{Cause::*, Decision::*, *};

    #[test]
    fn each_failure_has_its_decision() {
        const DAY: u64 = 86_400;
        let retry_after_ms = |milliseconds| RetryAfter(Duration::from_millis(milliseconds));
        // The cause, the earlier attempts, the age in seconds, and the decision.
        let table = [
            // The pause doubles with each attempt, up to five minutes.
            (Other, 0, 0, retry_after_ms(500)),
            (Other, 1, 1, retry_after_ms(1_000)),
            (Other, 2, 3, retry_after_ms(2_000)),
            (Other, 9, 300, retry_after_ms(256_000)),
            (Other, 10, 600, retry_after_ms(300_000)),
            (Other, u32::MAX, 600, retry_after_ms(300_000)),
            // While the server is down, it grows with the age, up to half a minute.
            (Other, 0, 4, retry_after_ms(500)),
            (Other, 0, 60, retry_after_ms(6_000)),
            (Other, 0, 3_600, retry_after_ms(30_000)),
            // A piece is given up after a day, whether or not the server ever saw it.
            (Other, 0, DAY, retry_after_ms(30_000)),
            (Other, 0, DAY + 1, SetAside),
            (Other, 290, DAY + 1, SetAside),
            (NoOutbound, 0, 0, SetAside),
        ];
        for (cause, earlier_attempts, age, expected) in table {
            let failure = SendFailure {
                cause,
                earlier_attempts,
                age: Duration::from_secs(age),
            };
            assert_eq!(decide(failure), expected, "{failure:?}");
        }
    }
}
