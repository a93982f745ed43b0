//! Owns everything that runs, and keeps it equal to the config.

pub mod diff;
