//! The line editor. It blocks, so it runs on a thread of its own.

use std::path::PathBuf;

use anyhow::Result;
use rustyline::{Config, DefaultEditor, ExternalPrinter, error::ReadlineError};
use tokio::sync::mpsc;

use crate::platform::files::private_file;

pub struct LineEditor {
    prompts: mpsc::Sender<()>,
    lines: mpsc::Receiver<String>,
    /// There is none without a terminal.
    printer: Option<Box<dyn ExternalPrinter>>,
}

impl LineEditor {
    pub fn new(history_file: Option<PathBuf>) -> Result<Self> {
        let mut editor =
            DefaultEditor::with_config(Config::builder().auto_add_history(true).build())?;
        let printer = editor
            .create_external_printer()
            .ok()
            .map(|printer| Box::new(printer) as _);
        // An operator cannot write to the system daemon's directory, and then has no history.
        let history_file =
            history_file.filter(|file| private_file().append(true).open(file).is_ok());
        if let Some(file) = &history_file {
            let _ = editor.load_history(file);
        }
        let (prompts, prompt_receiver) = mpsc::channel(1);
        let (line_sender, lines) = mpsc::channel(1);
        std::thread::spawn(move || read_lines(editor, history_file, prompt_receiver, line_sender));
        Ok(Self {
            prompts,
            lines,
            printer,
        })
    }

    /// Has the editor read one line, which [`Self::next_line`] then returns.
    pub async fn prompt(&self) -> Result<()> {
        Ok(self.prompts.send(()).await?)
    }

    /// `None` at the end of the input.
    pub async fn next_line(&mut self) -> Option<String> {
        self.lines.recv().await
    }

    /// Prints above the line that is being edited.
    pub fn print_above(&mut self, text: String) -> Result<()> {
        if let Some(printer) = &mut self.printer {
            printer.print(text)?;
        }
        Ok(())
    }
}

fn read_lines(
    mut editor: DefaultEditor,
    history_file: Option<PathBuf>,
    mut prompts: mpsc::Receiver<()>,
    lines: mpsc::Sender<String>,
) {
    while prompts.blocking_recv().is_some() {
        let line = match editor.readline("you> ") {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => String::new(),
            Err(_) => return,
        };
        if let Some(file) = &history_file {
            let _ = editor.append_history(file);
        }
        let _ = lines.blocking_send(line);
    }
}
