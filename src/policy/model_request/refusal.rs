//! Why a request may not pass.

/// How much of a key or a type from the request a refusal quotes.
pub const MAX_QUOTED_BYTES: usize = 60;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("the body is not a JSON object: {0}")]
    Malformed(String),
    /// The provider might read the other of the two values.
    #[error("the body repeats a key")]
    RepeatedKey,
    #[error("this group may use only the model `{0}`")]
    OtherModel(String),
    #[error("the key `{0}` is not allowed")]
    UnknownKey(String),
    #[error("{0} would make the provider reach the web, which needs `network = \"public\"`")]
    NeedsWeb(String),
    #[error("files stored at the provider are not this group's")]
    StoredFile,
    #[error("{0} would use what the provider stores for the key, which is not this group's")]
    Stored(String),
}
