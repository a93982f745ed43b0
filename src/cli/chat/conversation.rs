//! An open terminal: sends texts, and shows what comes of them.

use anyhow::{Result, bail, ensure};
use tokio::signal::unix::{SignalKind, signal};

use super::{progress::Progress, screen::Screen};
use crate::{
    api::{
        client::{Client, EventStream},
        error::ApiError,
        types::{Greeting, OpenTerminal, TerminalEvent, TerminalMessage},
    },
    cli::output,
    domain::text::{clip, one_line, printable},
};

const MAX_TOOL_SUMMARY: usize = 100;

const MISSED_HEADING: &str = "A reply to an earlier chat:";

pub struct Conversation {
    client: Client,
    events: EventStream<TerminalEvent>,
    greeting: Greeting,
    interactive: bool,
    /// Without one, replies are printed as the model wrote them.
    screen: Option<Screen>,
    json: bool,
}

impl Conversation {
    pub async fn open(
        client: Client,
        options: &OpenTerminal,
        screen: Option<Screen>,
        json: bool,
    ) -> Result<Self> {
        let mut events = client.open_terminal(options).await?;
        let TerminalEvent::Opened(greeting) = events.next().await? else {
            bail!("the daemon did not open the terminal");
        };
        Ok(Self {
            client,
            events,
            greeting,
            interactive: options.interactive,
            screen,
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
            let text = match self.events.next().await? {
                TerminalEvent::Say(text) => self.format_reply(&text),
                TerminalEvent::Missed(text) => self.format_missed(&text),
                // A request for approval is not rendered, so that it shows its arguments exactly.
                TerminalEvent::Notice(text) => self.label() + &printable(&text),
                _ => continue,
            };
            return Ok(text + "\n");
        }
    }

    /// Sends a text, and shows what happens until it is dealt with. Returns its error, if it has
    /// one.
    pub async fn exchange(&mut self, text: String) -> Result<Option<String>> {
        let mut progress = Progress::start(self.screen, &self.assistant(), self.label())?;
        let mut interrupts = signal(SignalKind::interrupt())?;
        if let Err(error) = self.send(text).await {
            let error = Some(error.downcast::<ApiError>()?.message);
            let done = TerminalEvent::Done {
                error: error.clone(),
            };
            progress.suspend(|| self.show(&done))?;
            return Ok(error);
        }
        let mut open_messages = 1;
        loop {
            tokio::select! {
                event = self.events.next() => {
                    let event = event?;
                    match event {
                        TerminalEvent::Draft(text) => {
                            progress.set_draft(text);
                            continue;
                        }
                        TerminalEvent::Say(_) | TerminalEvent::Done { .. } => {
                            progress.set_draft(String::new());
                        }
                        _ => {}
                    }
                    progress.suspend(|| self.show(&event))?;
                    if let TerminalEvent::Done { error } = event {
                        open_messages -= 1;
                        if open_messages == 0 {
                            return Ok(error);
                        }
                    }
                }
                drawn = progress.draw_next_frame() => drawn?,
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
        // A script reads only its own reply from standard output.
        if self.json && !matches!(event, TerminalEvent::Missed(_)) {
            return output::raw_line(&serde_json::to_string(event)?);
        }
        match event {
            TerminalEvent::Say(text) if self.interactive => {
                output::raw_line(&(self.format_reply(text) + "\n"))?
            }
            TerminalEvent::Say(text) => output::raw_line(&self.format_reply(text))?,
            TerminalEvent::Missed(text) if self.interactive && !self.json => {
                output::raw_line(&(self.format_missed(text) + "\n"))?
            }
            TerminalEvent::Missed(text) => output::note(&format!("{MISSED_HEADING}\n{text}")),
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
            TerminalEvent::Opened(_) | TerminalEvent::Draft(_) | TerminalEvent::Done { .. } => {}
        }
        Ok(())
    }

    /// The reply with its label, safe to print.
    fn format_reply(&self, text: &str) -> String {
        match self.screen {
            Some(screen) => screen.render(&self.label(), text).join("\n"),
            None => self.label() + &printable(text),
        }
    }

    fn format_missed(&self, text: &str) -> String {
        format!("{MISSED_HEADING}\n{}", self.format_reply(text))
    }

    /// What comes before a reply.
    fn label(&self) -> String {
        if self.interactive {
            format!("{}> ", self.assistant())
        } else {
            String::new()
        }
    }

    fn assistant(&self) -> String {
        one_line(&self.greeting.assistant)
    }
}
