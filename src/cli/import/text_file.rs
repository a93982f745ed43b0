//! Reads a text file of the original.

use std::{fs, path::Path};

use anyhow::{Result, ensure};

use crate::wire::text::without_byte_order_mark;

/// Reads only a regular file, because opening a FIFO would block.
pub fn read(file: &Path) -> Result<String> {
    ensure!(fs::metadata(file)?.is_file(), "it is not a regular file");
    Ok(without_byte_order_mark(&fs::read_to_string(file)?).into())
}
