//! One config, with the bridges that run for it. Each call reads exactly one snapshot.

use std::{collections::BTreeMap, sync::Arc};

use tokio::sync::watch;

use super::bridge::Bridge;
use crate::{config::desired::Desired, domain::names::BridgeId};

/// Clone only what you need out of a snapshot, because a bridge that a reload has replaced keeps
/// running as long as anything holds it.
pub struct Snapshot {
    pub desired: Arc<Desired>,
    pub bridges: BTreeMap<BridgeId, Arc<Bridge>>,
}

/// The latest snapshot.
pub type CurrentSnapshot = watch::Receiver<Snapshot>;
