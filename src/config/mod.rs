//! Turns config files into [`desired::Desired`], which says what should be running.
//!
//! `loader` runs these steps in order:
//!
//! 1. `layers` reads the files, variables and `--set` flags, and merges them into one value.
//! 2. `inline_secrets` refuses and hides every secret that is written in the config itself.
//! 3. `shape` checks the value against the schema, and reads it into [`types::Config`].
//! 4. `resolve` follows every name and fills in every default.
//!
//! Each step records what is wrong as a `problem` at a key. At the end, `layers` finds the line of
//! each problem, which makes it one of the [`diagnostics`].

pub mod access;
pub mod catalogue;
mod compose;
pub mod container;
pub mod desired;
pub mod diagnostics;
pub mod diff;
pub mod explanation;
pub mod graph;
pub mod group_files;
mod inline_secrets;
pub mod install;
pub mod json_file;
pub mod key;
mod layers;
pub mod live;
mod loader;
pub mod lock;
pub mod manifest;
pub mod model_use;
mod network_entry;
pub mod package;
mod paths;
pub mod playbook;
mod presets;
mod problem;
mod redaction;
pub mod registered;
pub mod rename;
mod resolve;
pub mod schema;
mod schema_errors;
pub mod secret;
mod secret_patterns;
mod shape;
pub mod skill_access;
mod source;
mod suggest;
#[cfg(test)]
pub mod testing;
pub mod types;

pub use self::{
    diagnostics::Diagnostics,
    inline_secrets::looks_secret,
    loader::{Loaded, load, load_merged, load_merged_with, state_dir, timezone},
    source::{Source, locate},
    suggest::did_you_mean,
};
