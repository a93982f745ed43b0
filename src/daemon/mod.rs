//! Owns everything that runs, and keeps it equal to the config. It holds no other logic.

mod forecast;
mod handover;
mod lifecycle;
mod reconcile;
mod reload;
mod rename;
#[cfg(test)]
mod simulation;
mod targets;
mod upkeep;
mod watch;
mod wiring;

pub use self::lifecycle::{Daemon, Purpose};
