//! Finds the paths and hosts that the config names for a skill. This looks only at the config's
//! text, so it gives the same answer on a machine that has none of the paths.

mod hosts;
mod members;
mod paths;
#[cfg(test)]
mod tests;

pub use self::{
    hosts::{allowed_hosts, network_of},
    members::Members,
    paths::named_paths,
};
