//! Containers: their spec, and the runtimes that run it. There is no way to run an agent without
//! one.

pub mod blueprint;
mod container;
pub mod disk;
pub mod links;
pub mod mounts;
pub mod pool;
mod prepared;
pub mod running;
mod runtime;
pub mod skill;
pub mod spec;
pub mod view;
pub mod workspace;

pub use self::runtime::{Runtime, RuntimeInfo};
