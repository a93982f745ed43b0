//! Holds a connection's login in memory, in step with its file, and refreshes it.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use jiff::Timestamp;
use tokio::{
    sync::{self, oneshot, watch},
    time::{Instant, sleep},
};

use super::{
    account::Account,
    login::{Login, Tokens},
    token_requests::RefreshError,
};
use crate::{
    domain::{clock::Clock, redact, sync::lock, tasks::Tasks},
    policy::backoff::Restarts,
};

/// A daemon sees thousands of tokens in a year. Only this many of a login's latest stay redacted.
const MAX_REDACTED_SECRETS: usize = 32;

/// What the file held when it was last read, or why it could not be read.
pub type Stored = Result<Option<Login>, String>;

pub struct Keeper {
    pub account: Account,
    pub stored: watch::Sender<Stored>,
    /// Locked for the whole of a refresh.
    attempts: sync::Mutex<Attempts>,
    /// The oldest comes first.
    redacted: Mutex<VecDeque<String>>,
    tasks: Tasks,
    status_changed: watch::Sender<()>,
}

#[derive(Default)]
struct Attempts {
    last_failure: Option<Failure>,
    unsaved: Option<Unsaved>,
}

struct Failure {
    at: Instant,
    error: RefreshError,
}

/// New tokens that could not be written. They are kept, because the old ones are spent.
struct Unsaved {
    old_access_token: String,
    tokens: Tokens,
}

impl Keeper {
    pub fn new(account: Account, tasks: Tasks, status_changed: watch::Sender<()>) -> Arc<Self> {
        let keeper = Self {
            account,
            stored: watch::Sender::new(Ok(None)),
            attempts: sync::Mutex::default(),
            redacted: Mutex::default(),
            tasks,
            status_changed,
        };
        keeper.read_file();
        Arc::new(keeper)
    }

    pub fn tokens(&self) -> Option<Tokens> {
        let stored = self.stored.borrow();
        stored.as_ref().ok()?.as_ref()?.tokens.clone()
    }

    pub fn access_token(&self) -> Option<String> {
        self.tokens().map(|tokens| tokens.access)
    }

    pub fn read_file(&self) {
        let stored = self.account.read().map_err(|error| format!("{error:#}"));
        if let Ok(Some(login)) = &stored {
            self.limit_redacted_secrets(login);
        }
        drop(self.stored.send_replace(stored));
        self.status_changed.send_replace(());
    }

    fn limit_redacted_secrets(&self, login: &Login) {
        let mut redacted = lock(&self.redacted);
        redacted.retain(|old| login.secrets().all(|secret| secret != old));
        redacted.extend(login.secrets().map(String::from));
        let excess = redacted.len().saturating_sub(MAX_REDACTED_SECRETS);
        for secret in redacted.drain(..excess) {
            redact::forget(&secret);
        }
    }

    /// Refreshes each token when it is due, so that no call waits for that. It never returns.
    pub async fn keep_fresh(self: &Arc<Self>) {
        let mut changes = self.stored.subscribe();
        let mut restarts = Restarts::default();
        loop {
            changes.mark_unchanged();
            let tokens = self.tokens();
            let due_at = tokens.as_ref().and_then(Tokens::due_at);
            let started = Instant::now();
            tokio::select! {
                _ = changes.changed() => continue,
                () = Clock::System.sleep_until(due_at) => {}
            }
            let pause = restarts.pause(started.elapsed());
            let _ = self.replace(tokens.map(|tokens| tokens.access)).await;
            sleep(pause).await;
        }
    }

    /// Gets a token in place of `stale`, unless that has happened already. It runs as a task of its
    /// own, because a caller that is cancelled must not lose a token that the provider has rotated.
    pub async fn replace(self: &Arc<Self>, stale: Option<String>) -> Result<(), RefreshError> {
        let (sender, outcome) = oneshot::channel();
        let keeper = self.clone();
        self.tasks
            .spawn(async move { sender.send(keeper.replace_under_lock(stale).await) });
        outcome.await.map_err(anyhow::Error::from)?
    }

    /// Completes when no refresh is under way.
    pub async fn settled(&self) {
        drop(self.attempts.lock().await);
    }

    /// Callers that have waited for the same refresh share its outcome.
    async fn replace_under_lock(&self, stale: Option<String>) -> Result<(), RefreshError> {
        let asked_at = Instant::now();
        let mut attempts = self.attempts.lock().await;
        if self.access_token() != stale {
            return Ok(());
        }
        if let Some(failure) = &attempts.last_failure
            && failure.at > asked_at
        {
            return Err(failure.error.clone());
        }
        let outcome = match &stale {
            Some(stale) => self.refresh(stale, &mut attempts.unsaved).await,
            // Another process may have logged in, which reading the file shows.
            None => Ok(()),
        };
        self.read_file();
        if let Err(error) = &outcome {
            let why = redact::text(&error.to_string()).into_owned();
            tracing::warn!(skill = &*self.account.id, why, "no new token");
            attempts.last_failure = Some(Failure {
                at: Instant::now(),
                error: error.clone(),
            });
        }
        outcome
    }

    /// Works on the file and under its lock, since another process may have refreshed the login.
    async fn refresh(
        &self,
        stale: &str,
        unsaved: &mut Option<Unsaved>,
    ) -> Result<(), RefreshError> {
        let file = self.account.lock().await?;
        let Some(mut login) = self.account.read()? else {
            return Ok(());
        };
        let Some(old) = login.tokens.take() else {
            return Ok(());
        };
        let is_due = old.due_at().is_some_and(|time| time <= Timestamp::now());
        if old.access != stale && !is_due {
            return Ok(());
        }
        let waiting = unsaved
            .take()
            .filter(|it| it.old_access_token == old.access);
        let refreshed = match waiting {
            Some(waiting) => Ok(waiting.tokens),
            None => self.account.token_client(&login)?.refresh(&old).await,
        };
        if matches!(refreshed, Err(RefreshError::Ended)) {
            file.write(&login)?;
        }
        let tokens = refreshed?;
        login.tokens = Some(tokens.clone());
        file.write(&login).inspect_err(|_| {
            *unsaved = Some(Unsaved {
                old_access_token: old.access,
                tokens,
            });
        })?;
        Ok(())
    }

    /// Has the next login ask for the scopes in `list` too.
    pub async fn add_missing_scopes(&self, list: &str) -> Result<()> {
        let file = self.account.lock().await?;
        if let Some(mut login) = self.account.read()? {
            login.add_missing_scopes(list);
            file.write(&login)?;
        }
        self.read_file();
        Ok(())
    }
}
