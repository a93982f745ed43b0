//! What a channel needs from its skill's server.

use std::sync::Arc;

use anyhow::Result;
use futures::future::BoxFuture;

use crate::{
    config::container::SkillContainer,
    mcp::{Bridge, Pushes, RawJson},
};

/// In the daemon this is a [`Bridge`]. Unit tests use a server in memory.
pub trait ChatServer: Send + Sync {
    /// Absent unless the server is confined.
    fn container(&self) -> Option<Arc<SkillContainer>> {
        None
    }

    /// Waits while the server is starting. Fails at once if it is down.
    fn wait_until_up(&self) -> BoxFuture<'_, Result<()>>;

    /// Whether the server answers a ping, and so does not hang. Fails if it is down.
    fn answers_ping(&self) -> BoxFuture<'_, Result<bool>>;

    /// Calls a tool. `arguments` is one line of JSON.
    fn call_tool<'a>(&'a self, tool: &'a str, arguments: &'a str)
    -> BoxFuture<'a, Result<RawJson>>;

    /// The params of the notifications that the server pushes.
    fn pushes(&self) -> Pushes;
}

impl ChatServer for Bridge {
    fn container(&self) -> Option<Arc<SkillContainer>> {
        self.server.process()?.container.clone()
    }

    fn wait_until_up(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            self.session().await?;
            Ok(())
        })
    }

    fn answers_ping(&self) -> BoxFuture<'_, Result<bool>> {
        Box::pin(async move { Ok(self.session().await?.responds_to_ping().await) })
    }

    fn call_tool<'a>(
        &'a self,
        tool: &'a str,
        arguments: &'a str,
    ) -> BoxFuture<'a, Result<RawJson>> {
        Box::pin(async move { Ok(self.call(tool, arguments).await?) })
    }

    fn pushes(&self) -> Pushes {
        self.pushes.clone()
    }
}
