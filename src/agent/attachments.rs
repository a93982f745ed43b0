//! Shows a model the images and PDFs that came with messages.

use std::{path::Path, time::Duration};

use anyhow::anyhow;
use tokio::time::{Instant, timeout_at};

use super::{
    image::Image,
    media::{self, Kind, MAX_IMAGES_OF_FILE, Media, Selection},
};
use crate::wire::text::escape_tags;

/// As many as a conversation keeps.
const MAX_IMAGES: usize = 20;

/// For all the files together.
const TIMEOUT: Duration = Duration::from_secs(60);

/// Room for the tags around a PDF's text and for the line on how to read on, without the path.
const FRAME_BYTES: usize = 120;

/// Returns the images to show. It adds the text of the PDFs to `prompt`, in equal shares of
/// `max_text_bytes`, and a line for each image or PDF that cannot be read.
pub async fn read(paths: &[String], max_text_bytes: usize, prompt: &mut String) -> Vec<Image> {
    let deadline = Instant::now() + TIMEOUT;
    let max_prompt_bytes = prompt.len() + max_text_bytes;
    let mut files = Vec::new();
    for path in paths {
        match media::kind_of_file(Path::new(path)) {
            Ok(kind) => files.extend(kind.map(|kind| (path, kind))),
            Err(error) => *prompt += &failure_line(path, &error.into()),
        }
    }

    let mut images = Vec::new();
    for (index, &(path, kind)) in files.iter().enumerate() {
        let later = &files[index + 1..];
        let later_pdfs = later.iter().filter(|(_, kind)| *kind == Kind::Pdf).count();
        let share = max_prompt_bytes.saturating_sub(prompt.len()) / (later_pdfs + 1);
        let spare_images = MAX_IMAGES.saturating_sub(images.len() + later.len());
        let selection = Selection::from_start(
            share.saturating_sub(FRAME_BYTES + path.len()),
            spare_images.clamp(1, MAX_IMAGES_OF_FILE),
        );
        let result = timeout_at(deadline, media::read_file(Path::new(path), kind, selection))
            .await
            .unwrap_or_else(|_| Err(anyhow!("there was no time left; read it with a tool")));
        match result {
            Ok(media) => {
                *prompt += &text_element(path, &media);
                images.extend(media.images);
            }
            Err(error) => *prompt += &failure_line(path, &error),
        }
    }
    images
}

fn text_element(path: &str, media: &Media) -> String {
    if media.text.is_empty() && media.next.is_none() {
        return String::new();
    }
    let path = escape_tags(path).replace('"', "&quot;");
    let text = escape_tags(media.text.trim_end());
    let mut element = format!("\n<file-content path=\"{path}\">\n{text}\n</file-content>");
    if let Some(next) = media.next {
        element += &format!("\n[There is more. Read on in the file with {next}.]");
    }
    element
}

fn failure_line(path: &str, error: &anyhow::Error) -> String {
    escape_tags(&format!("\n[{path} cannot be shown: {error:#}]"))
}
