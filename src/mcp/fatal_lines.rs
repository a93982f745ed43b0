//! Watches a helper's standard output for a line after which it cannot work.

use std::sync::{Arc, OnceLock};

use anyhow::{Result, bail};
use regex::bytes::Regex;
use tokio::io::AsyncRead;
use tokio_util::{io::InspectReader, sync::CancellationToken};

use crate::{config::types::FatalLine, domain::text::one_line};

/// Only this much of the start of a line is matched.
const MAX_LINE_BYTES: usize = 1024;

/// The watch on one run of a process. No output is kept, since it may hold people's messages.
#[derive(Default)]
pub struct FatalLineWatch {
    advice: Arc<OnceLock<String>>,
    /// Cancelled when a fatal line has been read.
    pub seen: CancellationToken,
}

impl FatalLineWatch {
    /// Returns a reader of `output` that matches each line as it passes.
    pub fn inspect<R: AsyncRead>(
        &self,
        output: R,
        fatal_lines: &[FatalLine],
    ) -> Result<impl AsyncRead + use<R>> {
        let mut rules = Vec::new();
        for FatalLine { pattern, advice } in fatal_lines {
            rules.push((Regex::new(pattern)?, one_line(advice)));
        }
        let found = self.advice.clone();
        let seen = self.seen.clone();
        let mut line = Vec::new();
        Ok(InspectReader::new(output, move |bytes: &[u8]| {
            for &byte in bytes {
                if byte != b'\n' {
                    line.extend((line.len() < MAX_LINE_BYTES).then_some(byte));
                    continue;
                }
                if let Some((_, advice)) = rules.iter().find(|(regex, _)| regex.is_match(&line)) {
                    found.get_or_init(|| advice.clone());
                    seen.cancel();
                }
                line.clear();
            }
        }))
    }

    /// Fails with the advice for the first fatal line, if there was one.
    pub fn ensure_none_seen(&self) -> Result<()> {
        match self.advice.get() {
            Some(advice) => bail!("{advice}"),
            None => Ok(()),
        }
    }
}
