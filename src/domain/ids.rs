//! Ids that the program makes. The names that people choose are in [`super::names`].

use sha2::{Digest, Sha256};

/// A short stable digest, in hex.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    let hash = Sha256::digest(bytes);
    hash[..12]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// Twelve random hex digits.
pub fn random_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()[..12].into()
}
