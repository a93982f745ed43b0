//! Printing. Text from a chat or a server must not be able to control the terminal.

use std::{
    io::{self, Write},
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::Result;
use comfy_table::{Table, presets::NOTHING};
use serde::Serialize;

use crate::domain::text::{one_line, printable};

/// The number of spaces after each column of a table.
const COLUMN_GAP: u16 = 2;

static STDOUT_CLOSED: AtomicBool = AtomicBool::new(false);

/// Whether the reader of stdout has closed it, as `head` does. That is not an error, and does not
/// change the exit status.
pub fn is_stdout_closed() -> bool {
    STDOUT_CLOSED.load(Ordering::Relaxed)
}

/// Prints a line to stderr. A failure is ignored, because there is nowhere to report it.
pub fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(text));
}

/// Prints a line to stdout, after making it safe for a terminal.
pub fn line(text: &str) -> Result<()> {
    raw_line(&printable(text))
}

pub fn json(value: &impl Serialize) -> Result<()> {
    raw_line(&serde_json::to_string_pretty(value)?)
}

/// Prints a line to stdout unchanged. Use it only for text that is already safe, such as JSON.
pub fn raw_line(text: &str) -> Result<()> {
    let line = [text, "\n"].concat();
    match io::stdout().write_all(line.as_bytes()) {
        Ok(()) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            STDOUT_CLOSED.store(true, Ordering::Relaxed);
            Ok(())
        }
        Err(error) => Err(error.into()),
    }
}

/// Prints a table to stdout, or nothing if there are no rows.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<()> {
    let mut table = Table::new();
    table.load_preset(NOTHING).set_header(header);
    for row in rows {
        table.add_row(row.map(|cell| one_line(&cell)));
    }
    if table.is_empty() {
        return Ok(());
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, COLUMN_GAP));
    }
    raw_line(&format!("{}\n", table.trim_fmt()))
}
