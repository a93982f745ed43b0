//! From files to [`desired::Desired`]: types, layers, diagnostics and secrets.

pub mod desired;
pub mod secret;
pub mod types;
