//! The resources that clients with a handshake have subscribed to.

use std::collections::{HashMap, VecDeque};

use tokio::sync::watch;

use super::client::Client;
use crate::domain::names::Name;

/// The limit for one group over all its sessions, and for one `subscriptions/listen`.
pub const MAX_SUBSCRIPTIONS: usize = 256;

/// Each group's subscriptions, newest first. No client can reach those of another group.
type ByGroup = HashMap<Name, VecDeque<Subscription>>;

#[derive(Default)]
pub struct Subscriptions(watch::Sender<ByGroup>);

struct Subscription {
    session: String,
    uri: String,
}

impl Subscriptions {
    /// We cannot see when a session ends, so at the limit the group's oldest subscription is
    /// dropped.
    pub fn add(&self, client: &Client, uri: &str) {
        self.0.send_modify(|by_group| {
            let subscriptions = by_group.entry(client.caller.group.clone()).or_default();
            subscriptions.retain(|subscription| !subscription.matches(client, uri));
            subscriptions.truncate(MAX_SUBSCRIPTIONS - 1);
            subscriptions.push_front(Subscription {
                session: client.session.clone(),
                uri: uri.into(),
            });
        });
    }

    pub fn remove(&self, client: &Client, uri: &str) {
        self.0.send_modify(|by_group| {
            if let Some(subscriptions) = by_group.get_mut(&client.caller.group) {
                subscriptions.retain(|subscription| !subscription.matches(client, uri));
            }
        });
    }

    pub fn uris_of(&self, client: &Client) -> Vec<String> {
        uris_in(&self.0.borrow(), client)
    }

    /// Waits until the URIs that the client has subscribed to differ from `uris`.
    pub async fn wait_for_change(&self, client: &Client, uris: &[String]) {
        let mut receiver = self.0.subscribe();
        // This cannot fail, because `self` holds the sender.
        let _ = receiver
            .wait_for(|by_group| uris_in(by_group, client) != uris)
            .await;
    }
}

impl Subscription {
    fn matches(&self, client: &Client, uri: &str) -> bool {
        self.session == client.session && self.uri == uri
    }
}

fn uris_in(by_group: &ByGroup, client: &Client) -> Vec<String> {
    let Some(subscriptions) = by_group.get(&client.caller.group) else {
        return Vec::new();
    };
    subscriptions
        .iter()
        .filter(|subscription| subscription.session == client.session)
        .map(|subscription| subscription.uri.clone())
        .collect()
}
