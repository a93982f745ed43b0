//! All that is particular to Linux. Nothing here imports any other module of ours.

pub mod files;
pub mod limits;
pub mod memory;
pub mod process;
pub mod reserve;
pub mod socket;
pub mod strays;
pub mod symlinks;
pub mod systemd;
pub mod timer;
pub mod user;
