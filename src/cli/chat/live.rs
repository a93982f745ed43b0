//! The rows under the last printed line that show a status and the end of a draft.
//!
//! Between frames the cursor rests in the area's first row. So erasing needs no count of rows,
//! which would be wrong once a terminal has wrapped them anew for another width.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::AsFd,
    time::{Duration, Instant},
};

use anyhow::Result;
use textwrap::core::Word;
use tokio::time::{Interval, MissedTickBehavior, interval};

use super::{markdown::close_open_marks, screen::Screen};
use crate::platform::terminal::{EchoOff, WindowSize, window_size};

const FRAME_INTERVAL: Duration = Duration::from_millis(50);
/// After a draft is rendered, the next waits this many times as long as that took.
const RENDER_PAUSE_FACTOR: u32 = 20;

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const SPINNER_STEP: Duration = Duration::from_millis(100);
const TAB: &str = "        ";

/// Puts the cursor in the second column, just after the spinner.
const REST_CURSOR: &str = "\r\x1b[C";
const ERASE_ROW: &str = "\r\x1b[K";
/// From the top left corner, this has some terminals copy the screen to their scrollback. So it is
/// only used from the second column.
const ERASE_BELOW: &str = "\x1b[J";
const AUTOWRAP_OFF: &str = "\x1b[?7l";
const AUTOWRAP_ON: &str = "\x1b[?7h";

pub struct LiveArea {
    /// Standard output without its buffer, so that a frame is written in one piece.
    terminal: File,
    screen: Screen,
    size: WindowSize,
    status: String,
    label: String,
    /// The newest draft, and whether `rows` are older than it or than `size`.
    draft: String,
    rows_are_stale: bool,
    rows: Vec<String>,
    /// The status row as it is shown. `None` if the whole area has to be drawn.
    shown_status: Option<String>,
    started: Instant,
    next_render: Instant,
    frames: Interval,
    /// The echo of a typed line would move the cursor.
    _echo_off: Option<EchoOff>,
}

impl LiveArea {
    pub fn new(screen: Screen, status: String, label: String) -> Result<Self> {
        let mut frames = interval(FRAME_INTERVAL);
        frames.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(Self {
            terminal: io::stdout().as_fd().try_clone_to_owned()?.into(),
            screen,
            size: window_size(),
            status,
            label,
            draft: String::new(),
            rows_are_stale: false,
            rows: Vec::new(),
            shown_status: None,
            started: Instant::now(),
            next_render: Instant::now(),
            frames,
            _echo_off: EchoOff::start(),
        })
    }

    pub fn set_draft(&mut self, text: String) {
        // Text that is withdrawn goes without a pause.
        if text.len() < self.draft.len() {
            self.next_render = Instant::now();
        }
        self.draft = text;
        self.rows_are_stale = true;
    }

    pub fn suspend(&mut self, print: impl FnOnce() -> Result<()>) -> Result<()> {
        self.erase()?;
        print()?;
        self.draw()
    }

    pub async fn draw_next_frame(&mut self) -> Result<()> {
        self.frames.tick().await;
        self.draw()
    }

    fn draw(&mut self) -> Result<()> {
        let size = window_size();
        if size != self.size || (self.rows_are_stale && Instant::now() >= self.next_render) {
            self.size = size;
            self.render_draft();
        }
        let status = self.status_row();
        let content = match &self.shown_status {
            Some(shown) if *shown == status => return Ok(()),
            Some(_) => format!("{ERASE_ROW}{status}"),
            None => whole_area(&status, &self.rows),
        };
        self.shown_status = Some(status);
        // A terminal may take a character for wider than we do, and must not add a row for it.
        let frame = format!("{AUTOWRAP_OFF}{content}{REST_CURSOR}{AUTOWRAP_ON}");
        Ok(self.terminal.write_all(frame.as_bytes())?)
    }

    fn render_draft(&mut self) {
        let began = Instant::now();
        self.rows = if self.draft.is_empty() {
            Vec::new()
        } else {
            let draft = close_open_marks(&self.draft);
            last_rows(&self.screen.render(&self.label, &draft), self.size)
        };
        self.rows_are_stale = false;
        self.shown_status = None;
        self.next_render = Instant::now() + began.elapsed() * RENDER_PAUSE_FACTOR;
    }

    fn status_row(&self) -> String {
        let elapsed = self.started.elapsed();
        let step = elapsed.div_duration_f64(SPINNER_STEP) as usize;
        let spinner = SPINNER[step % SPINNER.len()];
        let line = format!("{spinner} {} {}s", self.status, elapsed.as_secs());
        cut_into_rows(&line, self.size.columns).swap_remove(0)
    }

    fn erase(&mut self) -> io::Result<()> {
        self.shown_status = None;
        self.terminal.write_all(whole_area("", &[]).as_bytes())
    }
}

impl Drop for LiveArea {
    fn drop(&mut self) {
        let _ = self.erase();
    }
}

/// Replaces all that the area shows, and returns to its first row.
fn whole_area(status: &str, rows: &[String]) -> String {
    let erased = format!("{REST_CURSOR}{ERASE_BELOW}{ERASE_ROW}");
    match rows.len() {
        0 => format!("{erased}{status}"),
        count => format!("{erased}{status}\r\n{}\x1b[{count}A", rows.join("\r\n")),
    }
}

/// The end of `lines`, in at most half of the window. When a window is made narrower, each row may
/// become two, and a row that this pushes into the scrollback could not be erased.
fn last_rows(lines: &[String], size: WindowSize) -> Vec<String> {
    let mut rows: Vec<String> = lines
        .iter()
        .rev()
        .flat_map(|line| cut_into_rows(line, size.columns).into_iter().rev())
        .take(size.rows.saturating_sub(1) / 2)
        .collect();
    rows.reverse();
    rows
}

/// Cuts a line at the window's edge, as a terminal would. There is at least one row.
fn cut_into_rows(line: &str, columns: usize) -> Vec<String> {
    let line = line.replace('\t', TAB);
    let mut rows: Vec<String> = Word::from(&line)
        .break_apart(columns)
        .map(|row| row.word.into())
        .collect();
    if rows.is_empty() {
        rows.push(String::new());
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_rows_fit_in_half_of_the_window() {
        let lines = ["first", "", "0123456789", "日本語"].map(String::from);
        let last = |rows, columns| last_rows(&lines, WindowSize { rows, columns });
        assert_eq!(last(24, 80), lines);
        assert_eq!(last(9, 4), ["4567", "89", "日本", "語"]);
        assert_eq!(last(3, 1), ["語"]);
        assert!(last(1, 1).is_empty());
    }
}
