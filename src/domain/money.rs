//! What model calls cost.

/// In dollars a million tokens.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Price {
    pub input: f64,
    /// For input that is read from the provider's cache.
    pub cached: f64,
    /// For input that is written to the provider's cache.
    pub cache_write: f64,
    pub output: f64,
}
