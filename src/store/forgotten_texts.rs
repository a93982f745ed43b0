//! Why replies whose echo may yet come were erased. This is never written to disk.

use std::sync::Mutex;

use jiff::Timestamp;

use crate::{
    domain::{names::ChatId, sync::lock},
    policy::erasure::Erasure,
};

#[derive(Default)]
pub struct ForgottenTexts(Mutex<Vec<ForgottenText>>);

/// Why one piece was erased.
pub struct ForgottenText {
    pub chat: ChatId,
    pub tried: Timestamp,
    pub erasure: Erasure,
}

impl ForgottenTexts {
    pub fn add(&self, forgotten: ForgottenText) {
        lock(&self.0).push(forgotten);
    }

    /// Removes one that `text` holds, and all that were tried before `since`. Returns whether
    /// `text` held one.
    pub fn take(&self, chat: &ChatId, text: &str, since: Timestamp) -> bool {
        let mut forgotten = lock(&self.0);
        forgotten.retain(|it| it.tried >= since);
        let is_in_text = |it: &ForgottenText| it.chat == *chat && it.erasure.covers(None, text);
        let Some(position) = forgotten.iter().position(is_in_text) else {
            return false;
        };
        forgotten.remove(position);
        true
    }
}
