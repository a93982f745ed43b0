//! All that is particular to Linux. Nothing here imports any other module of ours.

pub mod cgroups;
pub mod directory;
pub mod disk;
pub mod files;
pub mod libraries;
pub mod limits;
pub mod memory;
pub mod pipes;
pub mod process;
pub mod process_table;
pub mod reserve;
pub mod socket;
pub mod symlinks;
pub mod systemd;
pub mod terminal;
pub mod timer;
pub mod unlocked;
pub mod user;
