//! Tells [`redact`] which of a config's values are secret.

use serde_json::Value;

use super::desired::Desired;
use crate::domain::redact;

/// A model's key counts as an ordinary word if it has no digit, and is no longer than this.
const MAX_WORD_BYTES: usize = 11;

impl Desired {
    /// From now on, this config's secrets are redacted everywhere.
    pub fn redact_secrets(&self) {
        let secrets = self.secrets().filter_map(|secret| secret.expose().ok());
        redact::learn(secrets, &self.public_values().join("\n"));
    }

    /// Values that are no secrets, even if they come from one. The config spells out the ids of
    /// chats and senders, such as the account's own number, and redacting those would only damage
    /// them. A local model's key is often just an ordinary word.
    fn public_values(&self) -> Vec<&str> {
        let mut values = Vec::new();
        for group in self.groups.values() {
            let ids = group.chats.iter().chain(group.senders.iter().flatten());
            values.extend(ids.map(|id| id.id()));
        }
        for key in self.model_keys() {
            values.extend(key.expose().ok().filter(|key| is_ordinary_word(key)));
        }
        for channel in self.channels.values() {
            values.extend(channel.vars.values().filter_map(Value::as_str));
        }
        values
    }
}

fn is_ordinary_word(key: &str) -> bool {
    key.len() <= MAX_WORD_BYTES && !key.contains(|c: char| c.is_ascii_digit())
}
