//! What every part of the page refers to.

use std::sync::Arc;

use crate::api::client::Client;

/// Every path of the page starts with this.
pub const ROOT: &str = "/web";

pub const HOME: &str = "/web/";
pub const SIGN_IN: &str = "/web/sign-in";

pub type Daemon = Arc<Client>;
