//! One connection's OAuth settings, and the file that holds its login.

use std::{
    collections::BTreeMap,
    fs::{self, File, TryLockError},
    os::unix::fs::MetadataExt,
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::{
    login::{Login, LoginSettings},
    token_requests::TokenClient,
};
use crate::{
    config::{
        desired::{Server, Text, Transport},
        json_file,
        secret::Secret,
    },
    domain::{names::BridgeId, redact, state_dir::StateDir},
    platform::{files::private_dir, user::own_uid},
};

/// It is longer than a refresh can take.
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);
const LOCK_RETRY_PAUSE: Duration = Duration::from_millis(25);

pub struct Account {
    pub id: BridgeId,
    pub(super) settings: LoginSettings,
    pub(super) headers: BTreeMap<String, Text>,
    client_secret: Option<Secret>,
    state_dir: StateDir,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Logout {
    pub had_login: bool,
    /// Why the provider has not revoked the tokens. They are removed here all the same.
    pub not_revoked: Option<String>,
}

/// While this exists, no other process or task changes a login of the skill.
pub(super) struct LockedFile {
    path: PathBuf,
    _directory: File,
}

impl Account {
    /// Absent for a server that is not remote, or that has an `Authorization` header.
    pub fn of(id: &BridgeId, server: &Server, state_dir: &StateDir) -> Option<Self> {
        let Transport::Http {
            url,
            headers,
            oauth: Some(oauth),
        } = &server.transport
        else {
            return None;
        };
        Some(Self {
            id: id.clone(),
            settings: LoginSettings {
                url: url.clone(),
                client_id: oauth.client_id.clone(),
                scopes: oauth.scopes.iter().cloned().collect(),
            },
            headers: headers.clone(),
            client_secret: oauth.client_secret.clone(),
            state_dir: state_dir.clone(),
        })
    }

    /// Removes the login, and then asks the provider to revoke it.
    pub async fn log_out(&self) -> Result<Logout> {
        let mut logout = Logout {
            had_login: self.path().try_exists()?,
            not_revoked: None,
        };
        if !logout.had_login {
            return Ok(logout);
        }
        let file = self.lock().await?;
        let login = self.read_any();
        fs::remove_file(&file.path)?;
        drop(file);
        let revoking = async {
            if let Some(login) = login?
                && let Some(tokens) = &login.tokens
            {
                self.token_client(&login)?.revoke(tokens).await?;
            }
            anyhow::Ok(())
        };
        logout.not_revoked = revoking.await.err().map(|error| format!("{error:#}"));
        Ok(logout)
    }

    pub(super) fn configured_secret(&self) -> Result<Option<&str>> {
        let secret = self.client_secret.as_ref().map(Secret::expose).transpose();
        let secret = secret.map_err(|reason| anyhow!(reason))?;
        redact::learn(secret.into_iter(), "");
        Ok(secret)
    }

    pub(super) fn token_client<'a>(&'a self, login: &'a Login) -> Result<TokenClient<'a>> {
        let provider = &login.provider;
        let is_configured_client = self.settings.client_id.as_ref() == Some(&provider.client_id);
        let secret = if is_configured_client {
            self.configured_secret()?
        } else {
            provider.registered_secret.as_deref()
        };
        Ok(TokenClient { provider, secret })
    }

    /// The stored login, if it was made for these settings.
    pub(super) fn read(&self) -> Result<Option<Login>> {
        let login = self.read_any()?;
        Ok(login.filter(|login| login.made_for == self.settings))
    }

    /// The stored login, whatever it was made for. Its tokens are redacted from now on.
    pub(super) fn read_any(&self) -> Result<Option<Login>> {
        let path = self.path();
        // A parser's error may quote a token, so only its kind is shown.
        let login: Option<Login> = json_file::read(&path)
            .map_err(|error| anyhow!("{} cannot be read: {}", path.display(), error.kind()))?;
        if let Some(login) = &login {
            redact::learn(login.secrets(), "");
        }
        Ok(login)
    }

    /// Creates the directory of the skill's logins, and fails if this process may not write there.
    pub(super) fn open_directory(&self) -> Result<File> {
        if let Ok(metadata) = self.state_dir.path().metadata() {
            // The daemon could not read a file that another user has written.
            ensure!(
                metadata.uid() == own_uid(),
                "{} belongs to another user; run this as that user",
                self.state_dir.path().display()
            );
        }
        let path = self.state_dir.logins(self.id.skill());
        private_dir(&path)
            .and_then(|()| File::open(&path))
            .with_context(|| format!("cannot use {}", path.display()))
    }

    pub(super) async fn lock(&self) -> Result<LockedFile> {
        let directory = self.open_directory()?;
        let started = Instant::now();
        while let Err(error) = directory.try_lock() {
            let is_held = matches!(error, TryLockError::WouldBlock);
            ensure!(
                is_held && started.elapsed() < LOCK_TIMEOUT,
                "cannot lock the login: {error}"
            );
            sleep(LOCK_RETRY_PAUSE).await;
        }
        Ok(LockedFile {
            path: self.path(),
            _directory: directory,
        })
    }

    fn path(&self) -> PathBuf {
        let name = match self.id.scope() {
            Some(scope) => format!("scope-{scope}.json"),
            None => "skill.json".into(),
        };
        self.state_dir.logins(self.id.skill()).join(name)
    }
}

impl LockedFile {
    /// The login's tokens are redacted from now on, even if this fails.
    pub fn write(&self, login: &Login) -> Result<()> {
        redact::learn(login.secrets(), "");
        json_file::write_private(&self.path, login)
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}
