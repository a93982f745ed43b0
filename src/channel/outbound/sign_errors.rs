//! Puts the failures of signs of life in the audit trail, without flooding it.

use std::collections::HashSet;

use crate::{
    config::desired::Desired,
    domain::{audit::AuditKind, names::ChatId},
    store::Store,
};

/// At most this many errors are written, since a server's may all differ by an id in them.
const MAX_ERRORS: usize = 20;

#[derive(Default)]
pub struct SignErrors(HashSet<String>);

impl SignErrors {
    /// Each error is written once.
    pub fn report(
        &mut self,
        store: &Store,
        desired: &Desired,
        chat: &ChatId,
        error: &anyhow::Error,
    ) {
        let detail = format!("a sign of life failed: {error:#}");
        if self.0.len() < MAX_ERRORS && self.0.insert(detail.clone()) {
            let group = desired.group_of(chat).map_or("", |group| &group.name);
            store.audit(group, AuditKind::Error, chat, &detail);
        }
    }
}
