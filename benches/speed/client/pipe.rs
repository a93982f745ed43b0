//! An MCP client on a child's stdio. Several clients are that many calls in flight.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
    time::Instant,
};

use anyhow::{Context, Result};

use super::{Echo, INITIALIZED, Load, Sample, initialize};

pub struct Pipe {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

impl Pipe {
    pub fn open(command: &mut Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut input = child.stdin.take().unwrap();
        let output = child.stdout.take().unwrap();
        let mut output = BufReader::with_capacity(1 << 16, output);
        let mut answer = String::new();
        writeln!(input, "{}", initialize()).unwrap();
        output.read_line(&mut answer).unwrap();
        assert!(answer.contains("serverInfo"), "no handshake: {answer}");
        writeln!(input, "{INITIALIZED}").unwrap();
        Self {
            child,
            input,
            output,
        }
    }

    /// The calls of several clients must fit in the pipe together.
    pub fn load(&mut self, echo: &Echo, load: Load) -> Result<Sample> {
        let began = Instant::now();
        let mut open = HashMap::new();
        let mut times = Vec::new();
        let mut line = Vec::new();
        loop {
            while open.len() < load.clients && (times.is_empty() || began.elapsed() < load.span) {
                let (id, call) = echo.call();
                open.insert(id, Instant::now());
                self.input.write_all(call.as_bytes())?;
            }
            if open.is_empty() {
                return Ok(Sample::of(times, began.elapsed()));
            }
            line.clear();
            self.output.read_until(b'\n', &mut line)?;
            let arrived = Instant::now();
            let sent = open
                .remove(&echo.answered(&line)?)
                .context("an answer to no call")?;
            times.push((arrived - sent).as_secs_f64());
        }
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
