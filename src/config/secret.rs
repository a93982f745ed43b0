//! A secret with the reference that it came from. It cannot be printed or serialized.

use secrecy::{ExposeSecret, SecretString};

use super::types::SecretRef;

#[derive(Debug, Clone)]
pub struct Secret {
    pub source: SecretRef,
    /// The error is kept here, so that a secret that cannot be read stops only what needs it.
    value: Result<SecretString, String>,
}

impl Secret {
    /// `value` is the secret, or why it could not be read.
    pub fn new(source: SecretRef, value: Result<String, String>) -> Self {
        Self {
            source,
            value: value.map(Into::into),
        }
    }

    pub fn expose(&self) -> Result<&str, String> {
        let value = self
            .value
            .as_ref()
            .map_err(|reason| format!("cannot read {}: {reason}", self.source))?;
        Ok(value.expose_secret())
    }
}

/// Values are compared too, so that whatever uses a rotated secret restarts.
impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source && self.expose() == other.expose()
    }
}
