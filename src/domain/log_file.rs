//! What a skill's processes print, kept in a bounded file.

use std::{
    fs,
    io::{
        Write, {self},
    },
    path::PathBuf,
    sync::{Arc, Mutex},
};

use futures::StreamExt;
use tokio::io::AsyncRead;
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, FramedRead};

use crate::{
    domain::{
        redact,
        state_dir::StateDir,
        sync::lock,
        text::{clip, one_line},
    },
    platform::files::{private_dir, private_file},
};

/// At this size the file becomes `NAME.log.1`, in place of the one before.
const MAX_FILE: u64 = 1 << 20;
const MAX_LINE: usize = 64 << 10;

#[derive(Clone)]
pub struct LogFile {
    path: PathBuf,
    id: String,
    last: Arc<Mutex<String>>,
}

impl LogFile {
    pub fn new(layout: &StateDir, id: &str) -> Self {
        Self {
            path: layout.log(id.split('/').next().unwrap_or(id)),
            id: id.into(),
            last: Arc::default(),
        }
    }

    pub fn write(&self, line: &[u8]) {
        let line = one_line(String::from_utf8_lossy(&redact::bytes(line)).trim_end());
        if !line.is_empty() {
            // A full disk must not stop the skill.
            let _ = self.append(&line);
            *lock(&self.last) = line;
        }
    }

    fn append(&self, line: &str) -> io::Result<()> {
        self.path.parent().map(private_dir).transpose()?;
        let mut file = private_file().append(true).open(&self.path)?;
        file.write_all(format!("{:.0} {} {line}\n", jiff::Timestamp::now(), self.id).as_bytes())?;
        if file.metadata()?.len() > MAX_FILE {
            fs::rename(&self.path, self.path.with_extension("log.1"))?;
        }
        Ok(())
    }

    /// Copies a process's output here until it ends.
    pub async fn follow(self, output: impl AsyncRead + Unpin) {
        let mut lines = FramedRead::new(
            output,
            AnyDelimiterCodec::new_with_max_length(b"\n".into(), vec![], MAX_LINE),
        );
        loop {
            match lines.next().await {
                Some(Ok(line)) => self.write(&line),
                Some(Err(AnyDelimiterCodecError::MaxChunkLengthExceeded)) => {
                    self.write(b"(an overlong line was left out)");
                    // After an error the stream yields one `None`, and then goes on.
                    lines.next().await;
                }
                _ => return,
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    /// `cause`, with the last thing that the process said, which usually explains it.
    pub fn explain(&self, cause: &str) -> String {
        match std::mem::take(&mut *lock(&self.last)) {
            last if last.is_empty() => cause.into(),
            last => format!("{cause}; its last line was: {}", clip(&last, 300)),
        }
    }
}
