//! How much of the daemon one group may hold at a time.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use tokio::sync::Semaphore;

use super::body::MAX_BODY;
use crate::domain::{names::Name, sync::lock};

const MAX_MODEL_CALLS: usize = 8;

#[derive(Default)]
pub struct Quotas(Mutex<HashMap<Name, Arc<Quota>>>);

pub struct Quota {
    pub request_bytes: Arc<Semaphore>,
    /// For answers that the client has not read yet.
    pub answer_bytes: Arc<Semaphore>,
    pub model_calls: Arc<Semaphore>,
}

impl Quotas {
    pub fn of(&self, group: &Name) -> Arc<Quota> {
        lock(&self.0).entry(group.clone()).or_default().clone()
    }
}

impl Default for Quota {
    fn default() -> Self {
        Self {
            request_bytes: Arc::new(Semaphore::new(2 * MAX_BODY)),
            answer_bytes: Arc::new(Semaphore::new(3 * MAX_BODY)),
            model_calls: Arc::new(Semaphore::new(MAX_MODEL_CALLS)),
        }
    }
}
