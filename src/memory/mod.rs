//! A group's past: searching it, forgetting it, and the versions of its memory file.
//!
//! The store adds each message to its group's passages as it arrives or is said.

pub mod archive;
mod files_to_erase;
pub mod forget;
pub mod import;
pub mod playbooks;
pub mod search;
pub mod versions;
