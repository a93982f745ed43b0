//! Runs a channel's filters in its worker process.

use std::{process::Stdio, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::tz::TimeZone;
use serde_json::value::RawValue;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    sync::Mutex,
    time::timeout,
};

#[cfg(test)]
use crate::channel::worker::Evaluator;
use crate::{
    channel::worker::{Input, Outputs, Request, Response},
    platform::process::{self, Child},
};

/// How long one filter may run.
const DEADLINE: Duration = Duration::from_secs(10);

const READ_BUFFER_BYTES: usize = 64 << 10;

/// One filter of a mapping.
#[derive(Clone, Copy)]
pub struct JqFilter<'a> {
    /// Its key in the config, which names it in errors.
    pub key: &'a str,
    pub code: &'a str,
}

/// What a filter can see besides its input.
pub struct Vars<'a> {
    /// Each variable's name and JSON.
    pub values: Vec<(String, String)>,
    pub zone: &'a TimeZone,
}

/// Runs one filter at a time. The worker process is started when it is first needed.
#[derive(Default)]
pub struct Jq {
    worker: Mutex<Option<WorkerProcess>>,
    /// If present, filters run here and no process is started.
    #[cfg(test)]
    in_process: Option<Mutex<Evaluator>>,
}

impl Jq {
    /// Runs filters in this process, with no limits.
    #[cfg(test)]
    pub fn in_process() -> Self {
        Self {
            worker: Mutex::default(),
            in_process: Some(Mutex::default()),
        }
    }

    /// Runs the filter once on each input, and returns all its outputs.
    pub(in crate::channel) async fn run(
        &self,
        filter: JqFilter<'_>,
        vars: &Vars<'_>,
        inputs: Vec<Input>,
    ) -> Result<Outputs> {
        let JqFilter { key, code } = filter;
        let request = Request {
            code: code.into(),
            vars: vars.values.clone(),
            inputs,
        };
        let response = self.evaluate(key, request, vars.zone).await?;
        let with_key = |error| format!("`{key}`: {error}");
        let outputs = response.map_err(|error| anyhow!(with_key(error)))?;
        Ok(outputs
            .into_iter()
            .map(|output| output.map_err(with_key))
            .collect())
    }

    /// The first output, unless there is none or it is null.
    pub(in crate::channel) async fn first_output(
        &self,
        filter: JqFilter<'_>,
        vars: &Vars<'_>,
        inputs: Vec<Input>,
    ) -> Result<Option<String>> {
        let outputs = self.run(filter, vars, inputs).await?;
        match outputs.into_iter().next() {
            Some(Ok(json)) if json != "null" => Ok(Some(json)),
            Some(Ok(_)) | None => Ok(None),
            Some(Err(error)) => bail!(error),
        }
    }

    /// All outputs, as JSON, for a text. That is parsed if it is JSON, and otherwise taken as a
    /// string.
    pub async fn outputs_for(
        &self,
        filter: JqFilter<'_>,
        vars: &Vars<'_>,
        text: String,
    ) -> Result<Vec<String>> {
        let outputs = self
            .run(filter, vars, vec![Input::JsonOrText(text)])
            .await?;
        let outputs: Result<_, _> = outputs.into_iter().collect();
        outputs.map_err(|error| anyhow!(error))
    }

    /// The arguments of a call, unless the filter yields none.
    pub async fn arguments(&self, filter: JqFilter<'_>, vars: &Vars<'_>) -> Result<Option<String>> {
        let inputs = vec![Input::Json("null".into())];
        let Some(json) = self.first_output(filter, vars, inputs).await? else {
            return Ok(None);
        };
        let is_object = json.starts_with('{') && serde_json::from_str::<&RawValue>(&json).is_ok();
        ensure!(is_object, "`{}` must yield a JSON object", filter.key);
        Ok(Some(json))
    }

    /// As [`Self::arguments`], for a call that cannot be skipped.
    pub async fn required_arguments(
        &self,
        filter: JqFilter<'_>,
        vars: &Vars<'_>,
    ) -> Result<String> {
        let arguments = self.arguments(filter, vars).await?;
        arguments.with_context(|| format!("`{}` yields nothing", filter.key))
    }

    async fn evaluate(&self, key: &str, request: Request, zone: &TimeZone) -> Result<Response> {
        #[cfg(test)]
        if let Some(evaluator) = &self.in_process {
            return Ok(evaluator.lock().await.answer(&request));
        }
        let line = serde_json::to_string(&request)? + "\n";
        drop(request);

        let mut slot = self.worker.lock().await;
        // The worker is taken out of its slot, so that a run that fails or is dropped kills it.
        let reusable = slot.take().and_then(|worker| worker.if_usable_in(zone));
        let mut worker = match reusable {
            Some(worker) => worker,
            None => WorkerProcess::spawn(zone)?,
        };
        let Ok(response) = timeout(DEADLINE, worker.exchange(&line)).await else {
            let seconds = DEADLINE.as_secs();
            bail!("`{key}` ran for more than {seconds} seconds, and was stopped");
        };
        let response = response.with_context(|| format!("`{key}` ran out of memory or stack"))?;
        *slot = Some(worker);
        Ok(response)
    }
}

struct WorkerProcess {
    child: Child,
    /// The zone that it was started in.
    zone: TimeZone,
}

impl WorkerProcess {
    fn spawn(zone: &TimeZone) -> Result<Self> {
        let is_inherited = |variable: &str| variable == "TZDIR" || variable == "TZ";
        let mut command = process::command_with_env(process::own_binary(), is_inherited);
        command
            .arg("jq")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        if let Some(name) = zone.iana_name() {
            command.env("TZ", name);
        }
        Ok(Self {
            child: Child::spawn(&mut command)?,
            zone: zone.clone(),
        })
    }

    /// The worker, unless it has died or was started in another zone.
    fn if_usable_in(mut self, zone: &TimeZone) -> Option<Self> {
        let usable = self.zone == *zone && matches!(self.child.process.try_wait(), Ok(None));
        usable.then_some(self)
    }

    /// Writes one line and reads one. `None` means that the worker died.
    async fn exchange(&mut self, request: &str) -> Option<Response> {
        let stdin = self.child.process.stdin.as_mut()?;
        let stdout = self.child.process.stdout.as_mut()?;
        stdin.write_all(request.as_bytes()).await.ok()?;
        let mut line = Vec::new();
        let mut reader = BufReader::with_capacity(READ_BUFFER_BYTES, stdout);
        reader.read_until(b'\n', &mut line).await.ok()?;
        serde_json::from_slice(&line).ok()
    }
}
