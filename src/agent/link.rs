//! The link to the host. Orders come in and reports go out, each as one line of JSON.

use anyhow::{Context, ensure};
use reqwest::Upgraded;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, ReadHalf, WriteHalf};

use crate::wire::{Order, Report};

pub fn split(link: Upgraded) -> (OrderReader, ReportWriter) {
    let (read_half, write_half) = tokio::io::split(link);
    let orders = OrderReader {
        link: BufReader::new(read_half),
    };
    let reports = ReportWriter {
        link: write_half,
        buffer: Vec::new(),
        written: 0,
    };
    (orders, reports)
}

pub struct OrderReader {
    link: BufReader<ReadHalf<Upgraded>>,
}

impl OrderReader {
    /// Returns `None` when the host has closed the link.
    pub async fn next(&mut self) -> anyhow::Result<Option<Order>> {
        // The buffer is new each time, so that a warm sandbox does not keep its largest order.
        let mut line = Vec::new();
        if self.link.read_until(b'\n', &mut line).await? == 0 {
            return Ok(None);
        }
        serde_json::from_slice(&line)
            .context("the host sent an order that this agent does not know")
    }
}

pub struct ReportWriter {
    link: WriteHalf<Upgraded>,
    /// The lines that are being sent.
    buffer: Vec<u8>,
    /// How many bytes of `buffer` the link has taken.
    written: usize,
}

impl ReportWriter {
    /// If the future is dropped while it waits, the rest of the line goes out before the next
    /// report. So an interrupted turn never leaves half a line on the link.
    pub async fn send(&mut self, report: &Report) -> anyhow::Result<()> {
        serde_json::to_writer(&mut self.buffer, report)?;
        self.buffer.push(b'\n');
        while self.written < self.buffer.len() {
            let count = self.link.write(&self.buffer[self.written..]).await?;
            ensure!(count > 0, "the link is closed");
            self.written += count;
        }
        // The buffer is freed, so that a warm sandbox does not keep its largest report.
        self.buffer = Vec::new();
        self.written = 0;
        Ok(())
    }
}
