//! What a skill's processes print, kept in a file of bounded size.

use std::{
    fs,
    io::{self, Write},
    mem,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use futures::StreamExt;
use tokio::{io::AsyncRead, task::coop::consume_budget};
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, FramedRead};

use super::{
    clock::Clock,
    redact,
    state_dir::StateDir,
    sync::lock,
    text::{clip, one_line},
};
use crate::platform::files::{private_dir, private_file};

/// Past this size the file is renamed to `NAME.log.1`, which replaces the previous one.
const MAX_FILE_BYTES: u64 = 1 << 20;

const MAX_LINE_BYTES: usize = 64 << 10;

/// How much of the last line an error message quotes.
const MAX_QUOTED_BYTES: usize = 300;

#[derive(Clone)]
pub struct LogFile {
    path: PathBuf,
    /// Names the process in each line.
    id: String,
    last_line: Arc<Mutex<String>>,
}

impl LogFile {
    /// `id` is `skill` or `skill/more`. All processes of one skill share a file.
    pub fn new(state_dir: &StateDir, id: &str) -> Self {
        let skill = id.split_once('/').map_or(id, |(skill, _)| skill);
        Self {
            path: state_dir.log(skill),
            id: id.into(),
            last_line: Arc::default(),
        }
    }

    /// Adds a line, without secrets or control characters. An empty line is left out.
    pub fn write(&self, line: &[u8]) {
        let redacted = redact::bytes(line);
        let line = one_line(String::from_utf8_lossy(&redacted).trim_end());
        if line.is_empty() {
            return;
        }
        // A full disk must not stop the skill.
        let _ = self.append(&line);
        *lock(&self.last_line) = line;
    }

    fn append(&self, line: &str) -> io::Result<()> {
        if let Some(directory) = self.path.parent() {
            private_dir(directory)?;
        }
        let mut file = private_file().append(true).open(&self.path)?;
        // The entry is written in one piece, so that it cannot mix with another process's.
        let entry = format!("{:.0} {} {line}\n", Clock::System.now(), self.id);
        file.write_all(entry.as_bytes())?;
        if file.metadata()?.len() > MAX_FILE_BYTES {
            fs::rename(&self.path, self.path.with_extension("log.1"))?;
        }
        Ok(())
    }

    /// Copies a process's output here until it ends.
    pub async fn follow(self, output: impl AsyncRead + Unpin) {
        let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), vec![], MAX_LINE_BYTES);
        let mut lines = FramedRead::new(output, codec);
        loop {
            match lines.next().await {
                Some(Ok(line)) => self.write(&line),
                Some(Err(AnyDelimiterCodecError::MaxChunkLengthExceeded)) => {
                    self.write(b"(an overlong line was left out)");
                    // After an error the stream yields one `None`, and then goes on.
                    lines.next().await;
                }
                Some(Err(AnyDelimiterCodecError::Io(_))) | None => return,
            }
            // A process that prints without pause must not keep other tasks from running.
            consume_budget().await;
        }
    }

    /// Adds to `cause` the last line that the process printed, which usually explains it. A line is
    /// quoted only once.
    pub fn explain(&self, cause: &str) -> String {
        let last_line = mem::take(&mut *lock(&self.last_line));
        if last_line.is_empty() {
            return cause.into();
        }
        let quoted = clip(&last_line, MAX_QUOTED_BYTES);
        format!("{cause}; its last line was: {quoted}")
    }
}
