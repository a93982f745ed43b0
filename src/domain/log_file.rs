//! What a skill's processes print, kept in a file of bounded size.

use std::{
    fs,
    io::{self, Write},
    mem,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use bytes::BytesMut;
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    task::coop::consume_budget,
};
use tokio_util::codec::{AnyDelimiterCodec, Decoder};

use super::{
    clock::Clock,
    redact::LineRedactor,
    state_dir::StateDir,
    sync::lock,
    text::{clip, one_line},
};
use crate::platform::files::{private_dir, private_file};

const ROTATED_EXTENSION: &str = "log.1";

/// Past this size the file is renamed to `NAME.log.1`, which replaces the previous one.
const MAX_FILE_BYTES: u64 = 1 << 20;

const MAX_LINE_BYTES: usize = 64 << 10;

const READ_BYTES: usize = 16 << 10;

/// How much of the last line an error message quotes.
const MAX_QUOTED_BYTES: usize = 300;

/// Reads what a process says of its errors.
pub type Inspector = Arc<dyn Fn(&str) + Send + Sync>;

#[derive(Clone)]
pub struct LogFile {
    path: PathBuf,
    /// Names the process in each line.
    id: String,
    last_line: Arc<Mutex<String>>,
    /// For the text that is given to [`Self::write`]. A stream that is followed has its own.
    redactor: Arc<Mutex<LineRedactor>>,
    inspector: Arc<Mutex<Option<Inspector>>>,
}

impl LogFile {
    /// `id` is `skill` or `skill/more`. All processes of one skill share a file.
    pub fn new(state_dir: &StateDir, id: &str) -> Self {
        let skill = id.split_once('/').map_or(id, |(skill, _)| skill);
        Self {
            path: state_dir.log(skill),
            id: id.into(),
            last_line: Arc::default(),
            redactor: Arc::default(),
            inspector: Arc::default(),
        }
    }

    /// From now on, `inspector` is shown each line.
    pub fn set_inspector(&self, inspector: Inspector) {
        *lock(&self.inspector) = Some(inspector);
    }

    pub fn inspector(&self) -> Option<Inspector> {
        lock(&self.inspector).clone()
    }

    /// Adds lines, without secrets or control characters. Empty lines are left out.
    pub fn write(&self, text: &[u8]) {
        let lines = lock(&self.redactor).redact(&String::from_utf8_lossy(text));
        for line in lines {
            self.write_redacted(&line);
        }
    }

    fn write_redacted(&self, line: &str) {
        let line = one_line(line.trim_end());
        // A full disk must not stop the skill.
        let _ = self.append(&line);
        if let Some(inspect) = self.inspector() {
            inspect(&line);
        }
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
            fs::rename(&self.path, self.path.with_extension(ROTATED_EXTENSION))?;
        }
        Ok(())
    }

    /// Copies a process's output here until it ends.
    pub async fn follow(self, mut output: impl AsyncRead + Unpin) {
        let mut codec =
            AnyDelimiterCodec::new_with_max_length(b"\n".into(), vec![], MAX_LINE_BYTES);
        let mut redactor = LineRedactor::default();
        let mut buffer = BytesMut::new();
        let mut has_ended = false;
        while !has_ended {
            buffer.reserve(READ_BYTES);
            has_ended = !matches!(output.read_buf(&mut buffer).await, Ok(1..));
            if has_ended {
                buffer.extend_from_slice(b"\n");
            }
            for line in redactor.redact(&take_whole_lines(&mut codec, &mut buffer)) {
                self.write_redacted(&line);
                // A process that prints without pause must not keep other tasks from running.
                consume_budget().await;
            }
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

fn take_whole_lines(codec: &mut AnyDelimiterCodec, buffer: &mut BytesMut) -> String {
    let mut text = String::new();
    loop {
        match codec.decode(buffer) {
            Ok(Some(line)) => text += &String::from_utf8_lossy(&line),
            Ok(None) => return text,
            Err(_) => text += "(an overlong line was left out)",
        }
        text.push('\n');
    }
}

/// The last lines of a log, with those of its rotated file. `newest` is what its present file holds.
pub fn last_lines(path: &Path, newest: &[u8], count: usize) -> Vec<String> {
    let mut bytes = fs::read(path.with_extension(ROTATED_EXTENSION)).unwrap_or_default();
    bytes.extend(newest);
    // A full disk can leave half a character in the file.
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.lines().collect();
    let last = &lines[lines.len().saturating_sub(count)..];
    last.iter().map(|line| (*line).into()).collect()
}
