//! Reads the pages of a PDF as text, and draws those of which the text does not say enough.

use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use hayro::{
    PixmapSettings, RenderCache, RenderSettings,
    hayro_interpret::{InterpreterCache, InterpreterSettings},
    hayro_syntax::{DecryptionError, LoadPdfError, Pdf, page::Page},
    vello_cpu::color::palette::css::WHITE,
};
use image::{DynamicImage, RgbaImage};

use super::{
    page::{self, ImageNeed},
    protocol::{Decoded, Position, Selection},
    scale::{MAX_SIDE, base64_jpeg},
};

/// After this many pages or this much time, the rest is left for the next request.
const MAX_PAGES: usize = 200;
const MAX_TIME: Duration = Duration::from_secs(10);

/// Pages that are not drawn of necessity are drawn only while there are fewer images than this.
const MAX_HELPFUL_IMAGES: usize = 3;

pub fn read(bytes: Vec<u8>, selection: Selection) -> anyhow::Result<Decoded> {
    let started_at = Instant::now();
    let pdf = Pdf::new(bytes).map_err(explain)?;
    let pages = pdf.pages();
    let count = pages.len();
    let start = selection.start;
    ensure!(count > 0, "the PDF is damaged, or has no pages");
    ensure!(
        (1..=count).contains(&start.page),
        "there is no page {}; the pages are 1 to {count}",
        start.page
    );

    let text_cache = InterpreterCache::new();
    let render_cache = RenderCache::new();
    let mut decoded = Decoded::default();
    let mut room = selection.max_text_bytes;
    for (number, page) in (1..).zip(pages.iter()).skip(start.page - 1) {
        let is_first = number == start.page;
        let content = page::read(page, &text_cache);
        let offset = if is_first { start.offset } else { 0 };
        let offset = content.text.floor_char_boundary(offset);
        let text = &content.text[offset..];

        let needs_image = selection.draw_all_pages || content.image_need == ImageNeed::Essential;
        let must_draw = needs_image && selection.max_images > 0;
        let may_draw =
            content.image_need == ImageNeed::Helpful && decoded.jpegs.len() < MAX_HELPFUL_IMAGES;
        let has_room_for_image = decoded.jpegs.len() < selection.max_images;
        let is_drawn = (must_draw || may_draw) && has_room_for_image && offset == 0;
        let remark = match content.image_need {
            _ if is_drawn => ", shown as an image",
            ImageNeed::Helpful => ", without its pictures",
            _ => "",
        };
        let heading = format!("[Page {number} of {count}{remark}]\n");
        let frame_bytes = heading.len() + "\n".len();
        let shown = fitting_start(text, room.saturating_sub(frame_bytes));

        // Only the first page is cut. Any other is left whole for the next request.
        let is_whole = shown.len() == text.len() && (is_drawn || !must_draw);
        let is_over_limit = number - start.page >= MAX_PAGES || started_at.elapsed() > MAX_TIME;
        if frame_bytes > room || (!is_first && (!is_whole || is_over_limit)) {
            decoded.next = Some(Position {
                page: number,
                offset,
            });
            break;
        }
        decoded.text += &format!("{heading}{shown}\n");
        room -= frame_bytes + shown.chars().map(escaped_length).sum::<usize>();
        if is_drawn {
            decoded.jpegs.push(draw(page, &render_cache)?);
        }
        if shown.len() < text.len() {
            decoded.next = Some(Position {
                page: number,
                offset: offset + shown.len(),
            });
            break;
        }
    }
    Ok(decoded)
}

fn explain(error: LoadPdfError) -> anyhow::Error {
    match error {
        LoadPdfError::Decryption(DecryptionError::PasswordProtected) => {
            anyhow!("the PDF is protected by a password; ask for a copy without one")
        }
        LoadPdfError::Decryption(cause) => anyhow!("the PDF cannot be decrypted: {cause}"),
        LoadPdfError::Invalid => anyhow!("the PDF is damaged"),
    }
}

fn escaped_length(character: char) -> usize {
    match character {
        '<' => "&lt;".len(),
        _ => character.len_utf8(),
    }
}

/// The longest start of `text` that has at most `max_bytes` when it is escaped.
fn fitting_start(text: &str, max_bytes: usize) -> &str {
    let mut bytes = 0;
    let end = text.find(|character| {
        bytes += escaped_length(character);
        bytes > max_bytes
    });
    &text[..end.unwrap_or(text.len())]
}

fn draw<'a>(page: &'a Page<'a>, cache: &RenderCache<'a>) -> anyhow::Result<String> {
    let (width, height) = page.render_dimensions();
    let scale = MAX_SIDE as f32 / width.max(height);
    let pixmap = hayro::render(
        page,
        cache,
        &InterpreterSettings::default(),
        &RenderSettings::default(),
        &PixmapSettings {
            x_scale: scale,
            y_scale: scale,
            bg_color: WHITE,
        },
    );
    let pixels = pixmap.data_as_u8_slice().to_vec();
    let image = RgbaImage::from_raw(pixmap.width().into(), pixmap.height().into(), pixels)
        .context("a page cannot be drawn")?;
    base64_jpeg(&DynamicImage::from(image).into_rgb8())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_cut_between_characters_and_with_room_for_escaping() {
        assert_eq!(fitting_start("caffè", 5), "caff");
        assert_eq!(fitting_start("caffè", 6), "caffè");
        assert_eq!(fitting_start("a<<b", 8), "a<");
        assert_eq!(fitting_start("a", 0), "");
    }
}
