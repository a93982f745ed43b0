//! Hooks: other programs post events to `daemon.listen`, and each starts a turn.

mod events;
mod proof;
mod receive;

pub use self::receive::Hooks;
