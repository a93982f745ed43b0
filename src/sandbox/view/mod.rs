//! Works out what a skill's container sees of the host's files.

mod build;
mod installation;
mod layout;
mod seen;

pub use self::{build::view_of, seen::View};
