//! Runs a channel's filters in its worker process, on what its server returns.

use std::{process::Stdio, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::tz::TimeZone;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    sync::Mutex,
};

use super::worker::{Input, Job, Outputs};
use crate::{
    config::types::Format,
    domain::{json::mend_surrogates, text::clip},
    mcp::Json,
    platform::process::{
        Child, {self},
    },
};

const DEADLINE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Mapper(Mutex<Option<(Child, TimeZone)>>);

/// The variables of one filter, each with its JSON.
pub struct Vars<'a> {
    pub values: Vec<(String, String)>,
    pub zone: &'a TimeZone,
}

impl Mapper {
    /// `key` names the filter in errors.
    pub async fn run(
        &self,
        key: &str,
        code: &str,
        vars: &Vars<'_>,
        inputs: Vec<Input>,
    ) -> Result<Outputs> {
        let job = serde_json::to_string(&Job {
            code: code.into(),
            vars: vars.values.clone(),
            inputs,
        })? + "\n";
        let mut slot = self.0.lock().await;
        // Taken out, so that a run that fails or is dropped halfway kills the worker.
        let alive = |(mut worker, zone): (Child, _)| {
            (zone == *vars.zone && matches!(worker.process.try_wait(), Ok(None))).then_some(worker)
        };
        let mut worker = slot
            .take()
            .and_then(alive)
            .map_or_else(|| spawn(vars.zone), Ok)?;
        let exchange = async {
            let (input, output) = worker
                .process
                .stdin
                .as_mut()
                .zip(worker.process.stdout.as_mut())?;
            input.write_all(job.as_bytes()).await.ok()?;
            let mut line = Vec::new();
            BufReader::with_capacity(64 << 10, output)
                .read_until(b'\n', &mut line)
                .await
                .ok()?;
            serde_json::from_slice::<Result<Outputs, String>>(&line).ok()
        };
        let answer = tokio::time::timeout(DEADLINE, exchange).await;
        let answer = answer.map_err(|_| {
            anyhow!(
                "`{key}` ran for more than {} seconds, and was stopped",
                DEADLINE.as_secs()
            )
        })?;
        let answer = answer.with_context(|| format!("`{key}` ran out of memory or stack"))?;
        *slot = Some((worker, vars.zone.clone()));
        let named = |error| format!("`{key}`: {error}");
        Ok(answer
            .map_err(|error| anyhow!(named(error)))?
            .into_iter()
            .map(|output| output.map_err(named))
            .collect())
    }

    /// The first output, unless there is none or it is null.
    pub async fn first(
        &self,
        key: &str,
        code: &str,
        vars: &Vars<'_>,
        inputs: Vec<Input>,
    ) -> Result<Option<String>> {
        let first = self
            .run(key, code, vars, inputs)
            .await?
            .into_iter()
            .next()
            .transpose()
            .map_err(|error| anyhow!(error))?;
        Ok(first.filter(|json| json != "null"))
    }

    /// A call's arguments, unless the filter yields none.
    pub async fn arguments(
        &self,
        key: &str,
        code: &str,
        vars: &Vars<'_>,
    ) -> Result<Option<String>> {
        let first = self
            .first(key, code, vars, vec![Input::Json("null".into())])
            .await?;
        let object = |json: &String| {
            json.starts_with('{') && serde_json::from_str::<&RawValue>(json).is_ok()
        };
        ensure!(
            first.as_ref().is_none_or(object),
            "`{key}` must yield a JSON object"
        );
        Ok(first)
    }

    /// Holds a reply against an `ok` filter.
    pub async fn confirm(
        &self,
        key: &str,
        ok: Option<&str>,
        vars: &Vars<'_>,
        reply: &Reply,
    ) -> Result<()> {
        let (Some(ok), text) = (ok, reply.texts().next().unwrap_or_default()) else {
            return Ok(());
        };
        match self
            .first(key, ok, vars, vec![Input::Either(text.into())])
            .await
        {
            Ok(Some(verdict)) if verdict != "false" => Ok(()),
            _ => bail!(
                "`{key}` does not hold for the server's reply: {}",
                clip(text, 300)
            ),
        }
    }
}

fn spawn(zone: &TimeZone) -> Result<Child> {
    let mut command = process::bare(process::own_binary(), |name| {
        name == "TZDIR" || name == "TZ"
    });
    command
        .arg("jq")
        .envs(zone.iana_name().map(|name| ("TZ", name)));
    Child::spawn(
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null()),
    )
}

/// A tool's result.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reply {
    #[serde(default)]
    pub content: Vec<Value>,
    structured_content: Option<Box<RawValue>>,
    is_error: Option<bool>,
}

impl Reply {
    pub fn parse(result: &Json) -> Result<Self> {
        serde_json::from_slice(&mend_surrogates(&result.0))
            .context("the server returned no tool result")
    }

    pub fn check(&self, tool: &str) -> Result<()> {
        ensure!(
            self.is_error != Some(true),
            "`{tool}` failed: {}",
            clip(&self.texts().collect::<Vec<_>>().join(" "), 300)
        );
        Ok(())
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.content.iter().filter_map(|block| {
            block["text"]
                .as_str()
                .or(block["resource"]["text"].as_str())
        })
    }

    /// What a filter runs on: each text block but the blank ones and those that mean `empty`.
    pub fn inputs(&self, format: Format, empty: Option<&regex::Regex>) -> Result<Vec<Input>> {
        let blocks: Vec<_> = self
            .texts()
            .filter(|text| !text.trim().is_empty())
            .collect();
        let full = blocks
            .iter()
            .filter(|text| !empty.is_some_and(|empty| empty.is_match(text)))
            .map(|text| String::from(*text));
        let full: Vec<_> = full.collect();
        Ok(match (format, &self.structured_content) {
            (Format::Structured, _) if full.len() < blocks.len() => vec![],
            (Format::Structured, Some(content)) => vec![Input::Json(content.get().into())],
            (Format::Structured, None) => bail!("the reply has no structuredContent"),
            (Format::Json, _) => full.into_iter().map(Input::Json).collect(),
            (Format::Csv, _) => full.into_iter().map(Input::Csv).collect(),
            (Format::Text, _) => full.into_iter().map(Input::Text).collect(),
        })
    }
}
