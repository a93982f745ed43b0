//! Runs a shell command, bounded in time and output.

use std::{
    fmt,
    process::{Command, ExitStatus, Stdio},
    time::Duration,
};

use anyhow::Context;
use tokio::{io::AsyncReadExt, net::unix::pipe};

use super::process::Child;
use crate::wire::text::Ends;

/// A command that has written this much is not going to stop.
const FLOOD: usize = 64 << 20;

pub struct Ran {
    /// Standard output and standard error, as they were interleaved.
    pub output: String,
    pub end: End,
}

pub enum End {
    Exited(ExitStatus),
    TimedOut(Duration),
    Flooded,
}

impl Ran {
    pub fn status(&self) -> Option<i32> {
        if let End::Exited(status) = self.end {
            status.code()
        } else {
            None
        }
    }
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exited(status) => status.fmt(f),
            Self::TimedOut(limit) => {
                write!(f, "timed out after {} s, and was killed", limit.as_secs())
            }
            Self::Flooded => write!(f, "wrote more than {} MiB, and was killed", FLOOD >> 20),
        }
    }
}

/// Returns when the shell exits. What it started in the background keeps running.
pub async fn run(script: &str, time: Duration, max_output: usize) -> anyhow::Result<Ran> {
    let (reader, writer) = std::io::pipe()?;
    // Small images have only sh.
    let mut command = Command::new(which::which("bash").unwrap_or_else(|_| "sh".into()));
    command
        .args(["-c", "--", script])
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer);
    let mut shell = Child::spawn(&mut command).context("cannot start a shell")?;
    drop(command);

    let mut reader = pipe::Receiver::from_owned_fd(reader.into())?;
    let (mut output, mut chunk, mut open) = (Ends::new(max_output), vec![0; 64 << 10], true);
    let mut timer = std::pin::pin!(tokio::time::sleep(time));
    let end = loop {
        tokio::select! {
            status = shell.wait() => break End::Exited(status),
            () = &mut timer => break End::TimedOut(time),
            read = reader.read(&mut chunk), if open => match read? {
                0 => open = false,
                count => output.push(&chunk[..count]),
            },
        }
        if output.seen() > FLOOD {
            break End::Flooded;
        }
    };
    drop(shell);

    // A background job may hold the pipe open for ever, so take only what is in it now.
    let mut unread = usize::try_from(rustix::io::ioctl_fionread(&reader)?)?;
    while unread > 0
        && let Ok(count @ 1..) = rustix::io::read(&reader, &mut chunk)
    {
        output.push(&chunk[..count]);
        unread = unread.saturating_sub(count);
    }
    // Such a job would die of SIGPIPE if nobody read on.
    tokio::spawn(async move {
        tokio::io::copy(&mut reader.take(FLOOD as u64), &mut tokio::io::sink()).await
    });
    Ok(Ran {
        output: output.into_text(),
        end,
    })
}
