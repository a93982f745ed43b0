//! An open terminal: sends texts, and shows what comes of them.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    api::{
        client::{Client, EventStream},
        error::ApiError,
        types::{Greeting, OpenTerminal, TerminalEvent, TerminalMessage},
    },
    cli::output,
    domain::text::{clip, one_line, printable},
};

const SPINNER_TICK: Duration = Duration::from_millis(120);
const MAX_TOOL_SUMMARY: usize = 100;

pub struct Conversation {
    client: Client,
    events: EventStream<TerminalEvent>,
    greeting: Greeting,
    interactive: bool,
    json: bool,
}

impl Conversation {
    pub async fn open(client: Client, options: &OpenTerminal, json: bool) -> Result<Self> {
        let mut events = client.open_terminal(options).await?;
        let TerminalEvent::Opened(greeting) = events.next().await? else {
            bail!("the daemon did not open the terminal");
        };
        Ok(Self {
            client,
            events,
            greeting,
            interactive: options.interactive,
            json,
        })
    }

    pub fn welcome(&self) -> String {
        let group = &self.greeting.group;
        format!(
            "{} in the group {group}. /new, /status; Ctrl-C stops a turn, Ctrl-D leaves.",
            self.assistant()
        )
    }

    /// The next thing that the assistant says while no message of ours is open, ready to print.
    pub async fn next_unasked(&mut self) -> Result<String> {
        loop {
            if let TerminalEvent::Say(text) | TerminalEvent::Notice(text) =
                self.events.next().await?
            {
                return Ok(format!("{}> {}\n", self.assistant(), printable(&text)));
            }
        }
    }

    /// Sends a text, and shows what happens until it is dealt with. Returns its error, if it has
    /// one.
    pub async fn exchange(&mut self, text: String) -> Result<Option<String>> {
        let spinner = self.spinner()?;
        let mut interrupts = signal(SignalKind::interrupt())?;
        if let Err(error) = self.send(text).await {
            let error = Some(error.downcast::<ApiError>()?.message);
            spinner.suspend(|| {
                self.show(&TerminalEvent::Done {
                    error: error.clone(),
                })
            })?;
            return Ok(error);
        }
        let mut open_messages = 1;
        loop {
            tokio::select! {
                event = self.events.next() => {
                    let event = event?;
                    spinner.suspend(|| self.show(&event))?;
                    if let TerminalEvent::Done { error } = event {
                        open_messages -= 1;
                        if open_messages == 0 {
                            return Ok(error);
                        }
                    }
                }
                _ = interrupts.recv() => {
                    // A second Ctrl-C does not wait for the first to take effect.
                    ensure!(open_messages == 1, "interrupted");
                    self.send("/stop".into()).await?;
                    open_messages += 1;
                }
            }
        }
    }

    async fn send(&self, text: String) -> Result<()> {
        self.client
            .send_message(&TerminalMessage {
                chat: self.greeting.chat.clone(),
                text,
            })
            .await
    }

    fn show(&self, event: &TerminalEvent) -> Result<()> {
        if self.json {
            return output::raw_line(&serde_json::to_string(event)?);
        }
        match event {
            TerminalEvent::Say(text) if self.interactive => {
                output::line(&format!("{}> {text}\n", self.assistant()))?
            }
            TerminalEvent::Say(text) => output::line(text)?,
            TerminalEvent::Tool { name, summary } => {
                output::note(&format!(
                    "  · {} {}",
                    one_line(name),
                    clip(&one_line(summary), MAX_TOOL_SUMMARY)
                ));
            }
            TerminalEvent::Notice(text) => output::note(&format!(
                "{text}\n(From another terminal: `nonnaclaw approve CODE`.)"
            )),
            TerminalEvent::Opened(_) | TerminalEvent::Done { .. } => {}
        }
        Ok(())
    }

    /// It is cleared when it is dropped.
    fn spinner(&self) -> Result<ProgressBar> {
        let spinner = ProgressBar::new_spinner()
            .with_style(ProgressStyle::with_template(
                "{spinner} {msg} {elapsed:.dim}",
            )?)
            .with_message(format!("{} is working", self.assistant()))
            .with_finish(ProgressFinish::AndClear);
        spinner.enable_steady_tick(SPINNER_TICK);
        Ok(spinner)
    }

    fn assistant(&self) -> String {
        one_line(&self.greeting.assistant)
    }
}
