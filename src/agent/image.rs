//! Pictures for a model to look at.

use std::{path::Path, sync::Arc};

use anyhow::Context;
use base64::{Engine, engine::general_purpose::STANDARD};
use rustix::fs::OFlags;
use serde_json::{Value, json};

use super::file;

/// Anthropic's limit of 5 MB is on the base64 text.
pub const MAX_BYTES: usize = 3_750_000;

#[derive(Clone)]
pub struct Image {
    pub media_type: &'static str,
    pub base64: Arc<str>,
}

impl Image {
    /// `None` unless every API takes it. They refuse a type that differs from the content, and
    /// chat services often name files wrongly, so the content decides.
    pub fn new(bytes: &[u8]) -> Option<Self> {
        let media_type = match bytes {
            [0x89, b'P', b'N', b'G', ..] => "image/png",
            [0xff, 0xd8, 0xff, ..] => "image/jpeg",
            [b'G', b'I', b'F', b'8', ..] => "image/gif",
            [
                b'R',
                b'I',
                b'F',
                b'F',
                _,
                _,
                _,
                _,
                b'W',
                b'E',
                b'B',
                b'P',
                ..,
            ] => "image/webp",
            _ => return None,
        };
        (bytes.len() <= MAX_BYTES).then(|| Self {
            media_type,
            base64: STANDARD.encode(bytes).into(),
        })
    }

    pub fn from_base64(text: &str) -> Option<Self> {
        Self::new(&STANDARD.decode(text).ok()?)
    }

    pub fn read(path: &Path) -> anyhow::Result<Self> {
        Self::new(&file::read(path, OFlags::RDONLY, MAX_BYTES)?)
            .context("not a PNG, JPEG, GIF or WebP image")
    }

    /// A content block of Anthropic's API, which Claude Code takes too.
    pub fn block(&self) -> Value {
        json!({"type": "image", "source": {"type": "base64", "media_type": self.media_type, "data": self.base64}})
    }
}

/// The images that can be shown. `prompt` gains a line for each of the others.
pub fn attached(paths: &[String], prompt: &mut String) -> Vec<Image> {
    let read = |path: &String| {
        Image::read(path.as_ref())
            .map_err(|error| *prompt += &format!("\n[An image cannot be shown: {error:#}]"))
            .ok()
    };
    paths.iter().filter_map(read).collect()
}
