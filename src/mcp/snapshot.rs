//! One config, with the bridges that run for it. Each call reads exactly one.

use std::{collections::BTreeMap, sync::Arc};

use tokio::sync::watch;

use super::Bridge;
use crate::{config::desired::Desired, domain::names::BridgeId};

/// Clone out of it only what you need: a bridge that a reload replaced runs while anything holds it.
pub struct Snapshot {
    pub desired: Arc<Desired>,
    pub bridges: BTreeMap<BridgeId, Arc<Bridge>>,
}

/// The latest snapshot.
pub type Current = watch::Receiver<Snapshot>;
