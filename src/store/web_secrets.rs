//! Who may use the web page. Only digests are kept, so the database signs nobody in.

use std::time::Duration;

use anyhow::Result;
use rusqlite::params;
use uuid::Uuid;

use super::db::{Db, Millis};
use crate::domain::{ids::digest, time::TimeExt};

#[derive(Clone, Copy, PartialEq)]
pub enum WebSecret {
    /// The code in a link.
    Link,
    /// The cookie of a browser.
    Session,
}

impl WebSecret {
    pub fn lifetime(self) -> Duration {
        match self {
            Self::Link => Duration::from_mins(10),
            Self::Session => Duration::from_hours(90 * 24),
        }
    }
}

impl Db<'_> {
    pub fn new_web_secret(&self, kind: WebSecret) -> Result<String> {
        let now = self.now();
        self.exec("DELETE FROM web_secrets WHERE expires <= ?", [Millis(now)])?;
        let secret = Uuid::new_v4().simple().to_string();
        let expires = Millis(now.plus(kind.lifetime()));
        let values = params![digest(&secret), kind == WebSecret::Link, expires];
        self.exec("INSERT INTO web_secrets VALUES (?, ?, ?)", values)?;
        Ok(secret)
    }

    pub fn is_valid_web_secret(&self, kind: WebSecret, secret: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM web_secrets WHERE digest = ? AND is_link = ? AND expires > ?";
        let values = params![digest(secret), kind == WebSecret::Link, Millis(self.now())];
        self.exists(sql, values)
    }

    /// With `None`, all are removed. Returns how many were.
    pub fn remove_web_secret(&self, secret: Option<&str>) -> Result<usize> {
        let sql = "DELETE FROM web_secrets WHERE digest = coalesce(?, digest)";
        self.exec(sql, [secret.map(digest)])
    }
}
