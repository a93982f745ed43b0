//! All helper processes that are running.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use super::{
    service::{Service, ServiceState},
    supervision::Supervision,
};
use crate::{
    config::desired::Process,
    domain::{names::ServiceId, sync::lock},
};

pub struct Services {
    supervision: Supervision,
    running: Mutex<BTreeMap<ServiceId, Service>>,
}

impl Services {
    pub fn new(supervision: Supervision) -> Self {
        Self {
            supervision,
            running: Mutex::default(),
        }
    }

    /// Stops the service if it runs, and then starts `process` in its place if there is one.
    pub fn replace(&self, id: &ServiceId, process: Option<Arc<Process>>) {
        let mut running = lock(&self.running);
        let previous = running.remove(id);
        if let Some(process) = process {
            let service = Service::start(id, process, &self.supervision, previous);
            running.insert(id.clone(), service);
        }
    }

    /// Stops the service if it runs, and returns a future that completes when it has ended.
    pub fn stop(&self, id: &ServiceId) -> Option<impl Future<Output = ()> + use<>> {
        lock(&self.running).remove(id).map(Service::stop)
    }

    pub fn states(&self) -> Vec<(ServiceId, ServiceState)> {
        let running = lock(&self.running);
        running
            .iter()
            .map(|(id, service)| (id.clone(), service.state()))
            .collect()
    }
}
