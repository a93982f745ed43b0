//! Where a channel's loops get the latest config and server.

use std::sync::Arc;

use anyhow::{Context, Result};
use futures::future::BoxFuture;

use super::mapping::{client::ChannelClient, jq::Jq};
use crate::{
    config::desired::Desired,
    domain::names::Name,
    mcp::{CurrentSnapshot, Snapshot},
};

/// The loops ask for a new client at each step, so a reload does not have to restart them.
pub trait ClientSource: Send + Sync {
    /// A client for the latest config, unless the channel is no longer in it. A server that a
    /// reload has replaced runs as long as a client holds it, so do not keep one during a pause.
    fn client(&self) -> Option<ChannelClient>;

    /// As [`Self::client`], for work that fails without one.
    fn require_client(&self) -> Result<ChannelClient> {
        self.client().context("the skill is gone")
    }

    /// The latest config.
    fn desired(&self) -> Arc<Desired>;

    /// Ends when a reload has replaced or removed the server of `client`.
    fn server_replaced<'a>(&'a self, client: &'a ChannelClient) -> BoxFuture<'a, ()>;
}

/// Makes one skill's clients from the daemon's latest snapshot.
pub struct SnapshotSource {
    skill: Name,
    current: CurrentSnapshot,
    jq: Arc<Jq>,
}

impl SnapshotSource {
    pub fn new(skill: Name, current: CurrentSnapshot) -> Self {
        Self {
            skill,
            current,
            jq: Arc::default(),
        }
    }
}

impl ClientSource for SnapshotSource {
    fn client(&self) -> Option<ChannelClient> {
        let snapshot = self.current.borrow();
        Some(ChannelClient {
            skill: self.skill.clone(),
            channel: snapshot.desired.channels.get(&self.skill)?.clone(),
            settings: snapshot.desired.settings.clone(),
            server: snapshot.bridges.get(&*self.skill)?.clone(),
            jq: self.jq.clone(),
        })
    }

    fn desired(&self) -> Arc<Desired> {
        self.current.borrow().desired.clone()
    }

    fn server_replaced<'a>(&'a self, client: &'a ChannelClient) -> BoxFuture<'a, ()> {
        let is_replaced = |snapshot: &Snapshot| match snapshot.bridges.get(&*self.skill) {
            Some(bridge) => !std::ptr::addr_eq(Arc::as_ptr(bridge), Arc::as_ptr(&client.server)),
            None => true,
        };
        let mut current = self.current.clone();
        Box::pin(async move {
            // An error means that the daemon has ended, and the server with it.
            let _ = current.wait_for(is_replaced).await;
        })
    }
}
