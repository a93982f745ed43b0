//! `nonnaclaw chat`

use std::{
    io::{
        IsTerminal, {self},
    },
    path::PathBuf,
    time::Duration,
};

use anyhow::{Result, anyhow, bail};
use indicatif::{ProgressBar, ProgressStyle};
use rustyline::{DefaultEditor, ExternalPrinter, error::ReadlineError};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};
use tokio_util::sync::CancellationToken;

use super::output;
use crate::{
    cli::global::Global,
    daemon::{
        Daemon,
        control::{ChatEvent, Client, Greeting, Request},
    },
    domain::{
        names::Name,
        state_dir::AlreadyClaimed,
        text::{clip, one_line, printable},
    },
    platform::files::private_file,
};

#[derive(clap::Args)]
pub struct Args {
    /// The group to talk to [default: the admin group]
    #[arg(short, long)]
    group: Option<Name>,
    /// Send this, print the reply and exit
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let mut tries = 0..50;
    let daemon = loop {
        if let Some(client) = global.find_daemon().await? {
            return talk(client, args, global).await;
        }
        match Daemon::start(global.source(true)).await {
            // Another `chat` may be starting one just now.
            Err(error) if error.is::<AlreadyClaimed>() && tries.next().is_some() => {
                tokio::time::sleep(Duration::from_millis(50)).await
            }
            started => break started?,
        }
    };
    let (stop, terminals) = (CancellationToken::new(), daemon.terminals());
    let talking = async {
        let _stop = stop.drop_guard_ref();
        let talked = talk(global.daemon().await?, args, global).await;
        // Others may have joined this daemon.
        terminals.close();
        tokio::select! {
            () = terminals.wait() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
        talked
    };
    let (ran, talked) = tokio::join!(daemon.run(stop.clone()), talking);
    talked.and(ran)
}

async fn talk(mut client: Client, args: Args, global: &Global) -> Result<()> {
    let interactive = args.message.is_none() && io::stdin().is_terminal();
    let greeting: Greeting = client
        .ask(&Request::Chat {
            group: args.group,
            interactive,
        })
        .await?;
    let mut chat = Chat {
        client,
        assistant: one_line(&greeting.assistant),
        interactive,
        json: global.json,
    };
    if let Some(text) = args.message {
        return chat
            .exchange(&text)
            .await?
            .map_or(Ok(()), |error| Err(anyhow!(error)));
    }
    if interactive {
        output::note(&format!(
            "{} in the group {}. /new, /status; Ctrl-C stops a turn, Ctrl-D leaves.",
            chat.assistant, greeting.group
        ));
    }
    let (mut prompt, mut failed) = (
        Prompt::new(interactive.then(|| global.state_dir().path().join("chat-history")))?,
        false,
    );
    loop {
        prompt.ask.send(()).await?;
        let line = loop {
            tokio::select! {
                line = prompt.lines.recv() => break line,
                event = chat.client.reader.next() => {
                    if let ChatEvent::Say(text) | ChatEvent::Notice(text) = event?
                        && let Some(printer) = &mut prompt.printer
                    {
                        printer.print(format!("{}> {}\n", chat.assistant, printable(&text)))?;
                    }
                }
            }
        };
        match line {
            None if failed && !interactive => bail!("not every message was answered"),
            None => return Ok(()),
            Some(line) if line.trim().is_empty() => {}
            Some(line) => {
                if let Some(error) = chat.exchange(&line).await? {
                    output::note(&format!("error: {error}"));
                    failed = true;
                }
            }
        }
    }
}

struct Chat {
    client: Client,
    assistant: String,
    interactive: bool,
    json: bool,
}

impl Chat {
    /// Sends a text and shows what happens until it is dealt with. Returns its error, if any.
    async fn exchange(&mut self, text: &str) -> Result<Option<String>> {
        let spinner = ProgressBar::new_spinner().with_style(ProgressStyle::with_template(
            "{spinner} {msg} {elapsed:.dim}",
        )?);
        let spinner = spinner
            .with_message(format!("{} is working", self.assistant))
            .with_finish(indicatif::ProgressFinish::AndClear);
        spinner.enable_steady_tick(Duration::from_millis(120));
        let (mut interrupt, mut open) = (signal(SignalKind::interrupt())?, 1);
        self.client.writer.send(&text).await?;
        loop {
            let event = tokio::select! {
                event = self.client.reader.next() => event?,
                _ = interrupt.recv() => {
                    anyhow::ensure!(open == 1, "interrupted");
                    self.client.writer.send(&"/stop").await?;
                    open += 1;
                    continue;
                }
            };
            if self.json {
                spinner.suspend(|| output::write(&serde_json::to_string(&event)?))?;
            }
            match event {
                ChatEvent::Done { error } if open == 1 => return Ok(error),
                ChatEvent::Done { .. } => open -= 1,
                _ if self.json => {}
                ChatEvent::Say(text) if self.interactive => {
                    spinner.suspend(|| output::line(&format!("{}> {text}\n", self.assistant)))?
                }
                ChatEvent::Say(text) => spinner.suspend(|| output::line(&text))?,
                ChatEvent::Tool { name, summary } => spinner.suspend(|| {
                    output::note(&format!(
                        "  · {} {}",
                        one_line(&name),
                        clip(&one_line(&summary), 100)
                    ))
                }),
                ChatEvent::Notice(text) => {
                    spinner.suspend(|| {
                        output::note(&format!(
                            "{text}\n(From another terminal: `nonnaclaw approve CODE`.)"
                        ))
                    });
                }
            }
        }
    }
}

/// The line editor, on a thread of its own. It reads a line each time that it is asked to.
struct Prompt {
    ask: mpsc::Sender<()>,
    lines: mpsc::Receiver<String>,
    /// Prints above the line being edited. There is none without a terminal.
    printer: Option<Box<dyn ExternalPrinter>>,
}

impl Prompt {
    fn new(history: Option<PathBuf>) -> Result<Self> {
        let mut editor = DefaultEditor::with_config(
            rustyline::Config::builder().auto_add_history(true).build(),
        )?;
        let printer = editor
            .create_external_printer()
            .ok()
            .map(|printer| Box::new(printer) as _);
        // An operator cannot write to the system daemon's directory, and then has no history.
        let history = history.filter(|file| private_file().append(true).open(file).is_ok());
        history
            .iter()
            .for_each(|file| drop(editor.load_history(file)));
        let ((ask, mut asked), (entered, lines)) = (mpsc::channel(1), mpsc::channel(1));
        std::thread::spawn(move || {
            while asked.blocking_recv().is_some() {
                let line = match editor.readline("you> ") {
                    Err(ReadlineError::Interrupted) => String::new(),
                    Err(_) => break,
                    Ok(line) => line,
                };
                history
                    .iter()
                    .for_each(|file| drop(editor.append_history(file)));
                let _ = entered.blocking_send(line);
            }
        });
        Ok(Self {
            ask,
            lines,
            printer,
        })
    }
}
