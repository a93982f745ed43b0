//! `save_state`, `get_state` and `delete_state`.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::context::CallContext;
use crate::policy::saved_state;

const NOT_SAVED: &str = "nothing is saved under that key";

pub async fn save(context: &CallContext<'_>, key: String, value: &Value) -> Result<String> {
    let group = context.group.name.clone();
    let value = value.to_string();
    let saved = context.store.run(move |db| {
        saved_state::check(&key, &value, db.count_other_state_keys(&group, &key)?)?;
        db.save_state(&group, &key, &value)
    });
    saved.await?;
    Ok("Saved.".into())
}

pub async fn get(context: &CallContext<'_>, key: String) -> Result<String> {
    let group = context.group.name.clone();
    context
        .store
        .run(move |db| db.state(&group, &key))
        .await?
        .context(NOT_SAVED)
}

pub async fn list_keys(context: &CallContext<'_>) -> Result<String> {
    let group = context.group.name.clone();
    let keys = context.store.run(move |db| db.state_keys(&group)).await?;
    Ok(serde_json::to_string(&keys)?)
}

pub async fn delete(context: &CallContext<'_>, key: String) -> Result<String> {
    let group = context.group.name.clone();
    let existed = context
        .store
        .run(move |db| db.delete_state(&group, &key))
        .await?;
    ensure!(existed, NOT_SAVED);
    Ok("Deleted.".into())
}
