//! How much a group may keep with `save_state`.

const MAX_KEY: usize = 256;
const MAX_VALUE: usize = 64 << 10;
const MAX_KEYS: u32 = 1000;

#[derive(Debug, thiserror::Error)]
pub enum StateLimit {
    #[error("a key must have 1 to {MAX_KEY} bytes")]
    Key,
    #[error("a value may have at most {MAX_VALUE} bytes; keep more in a file")]
    Value,
    #[error("a group may keep at most {MAX_KEYS} keys; delete some")]
    Count,
}

/// Whether a group that has `other_keys` keys besides this one may save this value.
pub fn check(key: &str, value: &str, other_keys: u32) -> Result<(), StateLimit> {
    if !(1..=MAX_KEY).contains(&key.len()) {
        return Err(StateLimit::Key);
    }
    if value.len() > MAX_VALUE {
        return Err(StateLimit::Value);
    }
    if other_keys >= MAX_KEYS {
        return Err(StateLimit::Count);
    }
    Ok(())
}
