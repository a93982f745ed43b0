//! Runs a shell command, with limits on its time and its output.

use std::{
    fmt,
    io::PipeWriter,
    pin::pin,
    process::{ExitStatus, Stdio},
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use anyhow::Context;
use tokio::{io::AsyncReadExt, net::unix::pipe};
use tokio_util::sync::CancellationToken;

use super::{
    disk,
    process::{Child, groups_with_variable},
};
use crate::wire::text::HeadAndTail;

/// A command that has written this much is not going to stop, and is killed.
const MAX_WRITTEN_BYTES: usize = 64 << 20;

const READ_BUFFER_SIZE: usize = 64 << 10;

/// Each command has a value of its own in this variable, and passes it on to all that it starts.
const COMMAND_VARIABLE: &str = "NONNACLAW_COMMAND";

/// The shell of one command. If it is dropped while it runs, it is killed with all that it started.
struct Shell {
    child: Child,
    number: u64,
}

impl Drop for Shell {
    fn drop(&mut self) {
        if self.child.is_running() {
            self.child.kill();
            // A process that has detached itself is no longer a descendant of the shell.
            groups_with_variable(&format!("{COMMAND_VARIABLE}={}", self.number)).kill();
        }
    }
}

pub struct FinishedCommand {
    /// Standard output and standard error, in the order in which they were written.
    pub output: String,
    pub termination: Termination,
}

impl FinishedCommand {
    /// Returns `None` if the command was killed.
    pub fn exit_code(&self) -> Option<i32> {
        match self.termination {
            Termination::Exited(status) => status.code(),
            _ => None,
        }
    }
}

#[derive(PartialEq, Eq)]
pub enum Termination {
    Exited(ExitStatus),
    TimedOut(Duration),
    TooMuchOutput,
    NoRoom,
    Cancelled,
}

impl fmt::Display for Termination {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exited(status) => status.fmt(f),
            Self::TimedOut(timeout) => {
                write!(f, "timed out after {} s, and was killed", timeout.as_secs())
            }
            Self::TooMuchOutput => {
                let mebibytes = MAX_WRITTEN_BYTES >> 20;
                write!(f, "wrote more than {mebibytes} MiB, and was killed")
            }
            Self::NoRoom => f.write_str("there is no room for more files, and it was killed"),
            Self::Cancelled => f.write_str("the user stopped the turn, and the command was killed"),
        }
    }
}

/// Returns when the shell exits, and leaves running what it started in the background. If the
/// shell has to be killed, or if this future is dropped, all of that is killed too.
pub async fn run(
    script: &str,
    timeout: Duration,
    max_output: usize,
    cancellation: &CancellationToken,
) -> anyhow::Result<FinishedCommand> {
    let (reader, writer) = std::io::pipe()?;
    let mut shell = spawn_shell(script, writer)?;
    let mut reader = pipe::Receiver::from_owned_fd(reader.into())?;

    let mut output = HeadAndTail::new(max_output);
    let mut buffer = vec![0; READ_BUFFER_SIZE];
    let mut pipe_is_open = true;
    let mut timer = pin!(tokio::time::sleep(timeout));
    let mut writers_stopped = pin!(disk::writers_stopped());
    let termination = loop {
        tokio::select! {
            status = shell.child.wait() => break Termination::Exited(status),
            () = &mut timer => break Termination::TimedOut(timeout),
            () = &mut writers_stopped => break Termination::NoRoom,
            () = cancellation.cancelled() => break Termination::Cancelled,
            read = reader.read(&mut buffer), if pipe_is_open => match read? {
                0 => pipe_is_open = false,
                count => output.push(&buffer[..count]),
            },
        }
        if output.total_bytes() > MAX_WRITTEN_BYTES {
            break Termination::TooMuchOutput;
        }
    };
    // This kills the shell if it is still running.
    drop(shell);

    // A background job may hold the pipe open for ever, so take only what is in it now.
    let mut unread = usize::try_from(rustix::io::ioctl_fionread(&reader)?)?;
    while unread > 0
        && let Ok(count @ 1..) = rustix::io::read(&reader, &mut buffer)
    {
        output.push(&buffer[..count]);
        unread = unread.saturating_sub(count);
    }
    // Such a job would die of SIGPIPE if nobody went on reading.
    tokio::spawn(discard_output(reader));

    let succeeded = matches!(termination, Termination::Exited(status) if status.success());
    if let Some(notice) = disk::notice().filter(|_| !succeeded) {
        output.push(format!("\n{notice}").as_bytes());
    }
    Ok(FinishedCommand {
        output: output.into_text(),
        termination,
    })
}

fn spawn_shell(script: &str, output: PipeWriter) -> anyhow::Result<Shell> {
    static NEXT_NUMBER: AtomicU64 = AtomicU64::new(1);
    let number = NEXT_NUMBER.fetch_add(1, Ordering::Relaxed);
    // Small images have only sh.
    let program = which::which("bash").unwrap_or_else(|_| "sh".into());
    let mut command = disk::limited_command(&program);
    command
        .args(["-c", "--", script])
        .env(COMMAND_VARIABLE, number.to_string())
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(output);
    let child = Child::spawn(&mut command).context("cannot start a shell")?;
    Ok(Shell { child, number })
}

async fn discard_output(reader: pipe::Receiver) {
    let mut limited = reader.take(MAX_WRITTEN_BYTES as u64);
    let _ = tokio::io::copy(&mut limited, &mut tokio::io::sink()).await;
}
