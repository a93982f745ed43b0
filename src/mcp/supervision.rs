//! What all supervised servers and helper processes share.

use tokio::sync::watch;

use crate::domain::{state_dir::StateDir, tasks::Tasks};

#[derive(Clone)]
pub struct Supervision {
    pub state_dir: StateDir,
    pub tasks: Tasks,
    /// Signals whenever the state of a bridge changes, or a list that its server offers.
    pub changed: watch::Sender<()>,
}

impl Supervision {
    pub fn new(state_dir: StateDir) -> Self {
        Self {
            state_dir,
            tasks: Tasks::default(),
            changed: watch::Sender::default(),
        }
    }
}
