//! Printing. Whatever came from a chat or a server stays text.

use std::{
    io::{
        Write, {self},
    },
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::Result;
use comfy_table::{Table, presets::NOTHING};
use serde::Serialize;

use crate::domain::text::{one_line, printable};

/// Whoever read our output has left, as `head` does. That changes no exit status.
static CLOSED: AtomicBool = AtomicBool::new(false);

pub fn is_closed() -> bool {
    CLOSED.load(Ordering::Relaxed)
}

/// A line on stderr, where there is nobody to tell if that fails.
pub fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(text));
}

pub fn line(text: &str) -> Result<()> {
    write(&printable(text))
}

pub fn json(value: &impl Serialize) -> Result<()> {
    write(&serde_json::to_string_pretty(value)?)
}

/// As it is: for what is already safe, such as JSON.
pub fn write(text: &str) -> Result<()> {
    match io::stdout().write_all([text, "\n"].concat().as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            CLOSED.store(true, Ordering::Relaxed);
            Ok(())
        }
        outcome => Ok(outcome?),
    }
}

/// Prints nothing when there are no rows.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<()> {
    let mut table = Table::new();
    table
        .load_preset(NOTHING)
        .set_header(header)
        .add_rows(rows.into_iter().map(|row| row.map(|cell| one_line(&cell))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    if table.is_empty() {
        Ok(())
    } else {
        write(&format!("{}\n", table.trim_fmt()))
    }
}
