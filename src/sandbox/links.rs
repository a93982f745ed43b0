//! Links are streams that a sandbox opens on its socket, each because the host asked for it.

use std::{collections::HashMap, sync::Mutex};

use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::sync::oneshot;

use crate::domain::{owner::Owner, sync::lock};

pub type LinkStream = TokioIo<Upgraded>;

/// The links that have been asked for, and are not open yet.
#[derive(Default)]
pub struct Links {
    expected: Mutex<HashMap<(Owner, String), oneshot::Sender<LinkStream>>>,
}

impl Links {
    /// Waits for the owner's sandbox to open a link of this name. An earlier wait for it fails.
    pub fn expect(&self, owner: &Owner, name: &str) -> oneshot::Receiver<LinkStream> {
        let (sender, receiver) = oneshot::channel();
        lock(&self.expected).insert((owner.clone(), name.into()), sender);
        receiver
    }

    /// Where to hand a link that a sandbox is opening. `None` if nobody asked for it.
    pub fn claim(&self, owner: &Owner, name: &str) -> Option<oneshot::Sender<LinkStream>> {
        lock(&self.expected).remove(&(owner.clone(), name.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_is_claimed_once_and_not_by_a_skill_with_the_same_name_as_its_group() {
        let links = Links::default();
        let group = Owner::Group("notes".parse().unwrap());
        let _waiting = links.expect(&group, "agent");
        assert!(
            links
                .claim(&Owner::Skill("notes".parse().unwrap()), "agent")
                .is_none()
        );
        assert!(links.claim(&group, "agent").is_some());
        assert!(links.claim(&group, "agent").is_none());
    }
}
