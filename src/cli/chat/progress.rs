//! What is shown while a message is being dealt with.

use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{live::LiveArea, screen::Screen};

const SPINNER_TICK: Duration = Duration::from_millis(120);

/// It is erased when it is dropped.
pub enum Progress {
    Live(Box<LiveArea>),
    /// On standard error, if that is a terminal.
    Spinner(ProgressBar),
}

impl Progress {
    /// `label` comes before a draft.
    pub fn start(screen: Option<Screen>, assistant: &str, label: String) -> Result<Self> {
        let status = format!("{assistant} is working");
        if let Some(screen) = screen.filter(|screen| screen.can_redraw) {
            return Ok(Self::Live(Box::new(LiveArea::new(screen, status, label)?)));
        }
        let style = ProgressStyle::with_template("{spinner} {msg} {elapsed:.dim}")?;
        let spinner = ProgressBar::new_spinner()
            .with_style(style)
            .with_message(status)
            .with_finish(ProgressFinish::AndClear);
        spinner.enable_steady_tick(SPINNER_TICK);
        Ok(Self::Spinner(spinner))
    }

    pub fn set_draft(&mut self, text: String) {
        if let Self::Live(area) = self {
            area.set_draft(text);
        }
    }

    /// What `print` prints stays, above the progress.
    pub fn suspend(&mut self, print: impl FnOnce() -> Result<()>) -> Result<()> {
        match self {
            Self::Live(area) => area.suspend(print),
            Self::Spinner(spinner) => spinner.suspend(print),
        }
    }

    /// Waits until a frame is due, and draws it. It is safe to cancel.
    pub async fn draw_next_frame(&mut self) -> Result<()> {
        match self {
            Self::Live(area) => area.draw_next_frame().await,
            // A spinner has a thread that draws it.
            Self::Spinner(_) => std::future::pending().await,
        }
    }
}
