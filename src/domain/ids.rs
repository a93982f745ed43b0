//! Ids that the program makes. The names that people choose are in [`super::names`].

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const RANDOM_ID_LENGTH: usize = 12;
const DIGEST_BYTES: usize = 12;

/// A short stable digest, in hex.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    let hash = Sha256::digest(bytes);
    hex::encode(&hash[..DIGEST_BYTES])
}

/// Twelve random hex digits.
pub fn random_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()[..RANDOM_ID_LENGTH].into()
}

/// The id of a row in the inbox. Ids rise with time, and are never used again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MessageId(pub i64);

/// The id of a turn, in hex. Where a person names a turn, it may be only the start of one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct TurnId(String);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not the id of a turn; `nonnaclaw turns` lists them")]
pub struct InvalidTurnId(String);

impl TurnId {
    pub fn random() -> Self {
        Self(random_id())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for TurnId {
    type Err = InvalidTurnId;

    fn from_str(text: &str) -> Result<Self, InvalidTurnId> {
        let is_hex = text.bytes().all(|byte| byte.is_ascii_hexdigit());
        if is_hex && (1..=RANDOM_ID_LENGTH).contains(&text.len()) {
            Ok(Self(text.to_ascii_lowercase()))
        } else {
            Err(InvalidTurnId(text.into()))
        }
    }
}

impl TryFrom<String> for TurnId {
    type Error = InvalidTurnId;

    fn try_from(text: String) -> Result<Self, InvalidTurnId> {
        text.parse()
    }
}

impl fmt::Display for TurnId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
