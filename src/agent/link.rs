//! The link to the host: orders in and reports out, a JSON line each.

use anyhow::Context;
use reqwest::Upgraded;
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, ReadHalf, WriteHalf},
    sync::Mutex,
};

use crate::wire::{Order, Report, text::keep_ends};

pub struct Orders(BufReader<ReadHalf<Upgraded>>);

pub struct Reporter(Mutex<WriteHalf<Upgraded>>);

pub fn split(link: Upgraded) -> (Orders, Reporter) {
    let (read, write) = tokio::io::split(link);
    (Orders(BufReader::new(read)), Reporter(Mutex::new(write)))
}

impl Orders {
    /// `None` when the host has closed the link.
    pub async fn next(&mut self) -> anyhow::Result<Option<Order>> {
        // A new buffer each time, so that a warm sandbox does not hold on to its largest order.
        let mut line = Vec::new();
        if self.0.read_until(b'\n', &mut line).await? == 0 {
            return Ok(None);
        }
        serde_json::from_slice(&line)
            .context("the host sent an order that this agent does not know")
    }
}

impl Reporter {
    pub async fn send(&self, report: &Report) -> anyhow::Result<()> {
        let mut line = serde_json::to_vec(report)?;
        line.push(b'\n');
        Ok(self.0.lock().await.write_all(&line).await?)
    }

    /// Says that a tool is about to run.
    pub async fn tool(&self, name: &str, arguments: &Value, local: bool) -> anyhow::Result<()> {
        let subject = ["command", "path", "file_path", "url"]
            .iter()
            .find_map(|key| arguments[key].as_str());
        let summary = subject
            .filter(|_| local)
            .map_or_else(|| arguments.to_string(), Into::into);
        if !local {
            return Ok(());
        }
        self.send(&Report::Call {
            id: 0,
            tool: keep_ends(name, 200),
            arguments: keep_ends(&summary, 300),
        })
        .await
    }
}
