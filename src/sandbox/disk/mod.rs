//! Keeps each group's files within its limit, with no quota from the kernel.

mod ledger;
mod usage;
mod watch;

pub use self::usage::measure;
pub(super) use self::{ledger::Ledger, watch::DiskWatch};
