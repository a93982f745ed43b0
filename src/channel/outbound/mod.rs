//! Sends what is in the outbox, in order within each chat. Nothing else retries a send.

mod delivery;
mod echo_check;
mod retry;
mod sender;

pub use self::sender::Sender;
