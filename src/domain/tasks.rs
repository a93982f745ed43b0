//! The owner of background tasks.

use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// Background tasks that are stopped together.
#[derive(Clone, Default)]
pub struct Tasks {
    tracker: TaskTracker,
    shutdown: CancellationToken,
}

impl Tasks {
    /// Starts a task that has to clean up. It must watch [`Self::shutdown`] and then end by itself.
    pub fn spawn(&self, task: impl Future<Output: Send + 'static> + Send + 'static) {
        self.tracker.spawn(task);
    }

    /// Starts a task that is simply dropped at shutdown.
    pub fn spawn_until_shutdown(&self, task: impl Future<Output: Send + 'static> + Send + 'static) {
        self.spawn(self.shutdown.clone().run_until_cancelled_owned(task));
    }

    /// Cancelled when the tasks are to end.
    pub fn shutdown(&self) -> &CancellationToken {
        &self.shutdown
    }

    /// A subset of these tasks that ends when `shutdown` is cancelled. [`Self::stop`] still waits
    /// for them, so `shutdown` must be a child of [`Self::shutdown`].
    pub fn ending_with(&self, shutdown: CancellationToken) -> Self {
        Self {
            tracker: self.tracker.clone(),
            shutdown,
        }
    }

    /// Tells all tasks to end, and waits until they have.
    pub async fn stop(&self) {
        self.shutdown.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }
}
