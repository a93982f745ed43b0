//! Stored data that the config leads to no more.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{config::desired::Desired, store::Db};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stranded {
    /// A whole clause that says what is left, and whose it was.
    pub what: String,
    pub fix: String,
}

pub fn find(_db: &Db, _desired: &Desired) -> Result<Vec<Stranded>> {
    Ok(Vec::new())
}
