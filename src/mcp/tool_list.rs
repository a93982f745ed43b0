//! The tools that a server listed last.

use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::domain::sync::lock;

/// Clones share one list. The session writes it. The HTTP transport reads it too, because from
/// revision 2026-07-28 a tool's schema names arguments that must be repeated in headers.
#[derive(Clone, Default)]
pub struct ToolList(Arc<Mutex<Arc<Vec<Value>>>>);

impl ToolList {
    pub fn get(&self) -> Arc<Vec<Value>> {
        lock(&self.0).clone()
    }

    pub fn set(&self, tools: Vec<Value>) {
        *lock(&self.0) = Arc::new(tools);
    }
}
