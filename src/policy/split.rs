//! Splits a reply into pieces that a chat service accepts.
//!
//! Sizes are in UTF-16 units, because services count as JavaScript and Java do.

use std::iter;

use text_splitter::{ChunkConfig, ChunkSizer, MarkdownSplitter};
use unicode_segmentation::UnicodeSegmentation;

const FENCE: &str = "```";

/// Ends a piece that stops inside a code block.
const CLOSING_LINE: &str = "\n```";

/// The longest fence line, with its language, that is repeated at the top of the next piece.
const MAX_FENCE_LINE: usize = 20;

/// The most that reopening a code block and closing it again adds to a piece.
const FENCE_OVERHEAD: usize = MAX_FENCE_LINE + "\n".len() + CLOSING_LINE.len();

/// One character can take this many units.
const MIN_CHUNK_SIZE: usize = 2;
const MAX_CHUNK_SIZE: usize = 16_000;

/// The splitter sees a quarter more than fits in a chunk, and this many more characters.
const EXTRA_LOOKAHEAD: usize = 32;

struct Utf16;

impl ChunkSizer for Utf16 {
    fn size(&self, chunk: &str) -> usize {
        if chunk.is_ascii() {
            chunk.len()
        } else {
            chunk.encode_utf16().count()
        }
    }
}

/// What stands before the text of each piece.
pub fn written_prefix(prefix: Option<&str>) -> String {
    match prefix {
        Some(prefix) => format!("{} ", prefix.trim_end()),
        None => String::new(),
    }
}

/// Pieces of at most `max_size` units, each starting with `prefix`. A code block that must be cut
/// is closed, and reopened in the next piece.
pub fn split(text: &str, prefix: Option<&str>, max_size: usize) -> Vec<String> {
    let prefix = written_prefix(prefix);
    let text = text.trim();
    // A model that has seen its own prefix in the chat may write it too.
    let text = text.strip_prefix(&prefix).unwrap_or(text);
    if text.is_empty() {
        return Vec::new();
    }
    let chunk_size = max_size
        .saturating_sub(Utf16.size(&prefix))
        .max(MIN_CHUNK_SIZE);
    if Utf16.size(text) <= chunk_size {
        return vec![format!("{prefix}{text}")];
    }
    // In very small pieces, the fences would take more space than the text.
    if text.contains(FENCE) && chunk_size > 2 * FENCE_OVERHEAD {
        return split_with_code_blocks(text, &prefix, chunk_size - FENCE_OVERHEAD);
    }
    chunks(text, chunk_size)
        .map(|chunk| format!("{prefix}{}", chunk.trim()))
        .collect()
}

fn split_with_code_blocks(text: &str, prefix: &str, chunk_size: usize) -> Vec<String> {
    let mut pieces = Vec::new();
    let mut open_fence = None;
    for chunk in chunks(text, chunk_size) {
        let mut piece = prefix.to_owned();
        if let Some(fence_line) = open_fence {
            piece.push_str(fence_line);
            piece.push('\n');
            // Code keeps its indentation.
            piece.push_str(chunk.trim_start_matches('\n').trim_end());
        } else {
            piece.push_str(chunk.trim());
        }
        open_fence = open_fence_after(chunk, open_fence);
        if open_fence.is_some() {
            piece.push_str(CLOSING_LINE);
        }
        pieces.push(piece);
    }
    pieces
}

/// If `chunk` ends inside a code block, the line with which to reopen that block. `open_fence` is
/// the same for the start of the chunk.
fn open_fence_after<'a>(chunk: &'a str, mut open_fence: Option<&'a str>) -> Option<&'a str> {
    for line in chunk.lines().map(str::trim) {
        if !line.starts_with(FENCE) {
            continue;
        }
        // A line with two fences is a whole block by itself.
        let opens_block = open_fence.is_none() && line.matches(FENCE).count() == 1;
        open_fence = if !opens_block {
            None
        } else if line.len() <= MAX_FENCE_LINE {
            Some(line)
        } else {
            Some(FENCE)
        };
    }
    open_fence
}

/// Cuts the text at the best boundaries of its Markdown. Chunks of only white space are left out.
fn chunks(text: &str, size: usize) -> impl Iterator<Item = &str> {
    let size = size.min(MAX_CHUNK_SIZE);
    let config = ChunkConfig::new(size).with_sizer(Utf16).with_trim(false);
    let splitter = MarkdownSplitter::new(config);
    // The splitter's time grows with the square of its input, so it sees one window at a time.
    let window_characters = size + size / 4 + EXTRA_LOOKAHEAD;
    let mut rest = text;
    let all_chunks = iter::from_fn(move || {
        let window = first_characters(rest, window_characters);
        let (start, first_chunk) = splitter.chunk_indices(window).next()?;
        let end = between_graphemes(window, start + first_chunk.len(), size);
        let (chunk, after) = rest.split_at(end);
        rest = after;
        Some(chunk)
    });
    all_chunks.filter(|chunk| !chunk.trim().is_empty())
}

/// Moves the end of a chunk out of a grapheme. Markdown can see a boundary within one, as it does
/// after the `*` of a keycap emoji. Only a grapheme that is larger than `size` is cut.
fn between_graphemes(text: &str, end: usize, size: usize) -> usize {
    let mut graphemes = text.grapheme_indices(true);
    match graphemes.find(|(start, grapheme)| start + grapheme.len() > end) {
        Some((0, first)) if Utf16.size(first) <= size => first.len(),
        Some((0, _)) | None => end,
        Some((start, _)) => start,
    }
}

fn first_characters(text: &str, count: usize) -> &str {
    match text.char_indices().nth(count) {
        Some((end, _)) => &text[..end],
        None => text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_grapheme_is_cut_and_no_piece_has_too_many_utf16_units() {
        for part in [
            "👩\u{200d}👩\u{200d}👧\u{200d}👦",
            "🇮🇹🇫🇷🇯🇵",
            "👍🏽",
            "a*\u{fe0f}\u{20e3}b*\u{fe0f}\u{20e3}",
            "`code`\u{301}",
            "น้ำที่นี่",
            "क्षत्रिय",
            "𠮷",
        ] {
            let text = part.repeat(30);
            let graphemes: Vec<_> = text.graphemes(true).collect();
            for max in 11..40 {
                let pieces = split(&text, None, max);
                assert!(pieces.iter().all(|piece| Utf16.size(piece) <= max));
                let sent: Vec<_> = pieces
                    .iter()
                    .flat_map(|piece| piece.graphemes(true))
                    .collect();
                assert_eq!(sent, graphemes, "in pieces of {max}");
            }
        }
    }

    #[test]
    fn a_grapheme_that_fits_in_no_piece_is_cut() {
        let text = format!("a{}", "\u{301}".repeat(39));
        let pieces = split(&text, None, 20);
        assert_eq!(pieces.len(), 2);
        assert_eq!(pieces.concat(), text);
    }
}
