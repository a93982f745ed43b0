//! Splits a reply into pieces that a chat service accepts.

use text_splitter::{ChunkConfig, ChunkSizer, MarkdownSplitter};

const FENCE: &str = "```";

/// The longest fence line, with its language, that is repeated at the top of the next piece.
const MAX_FENCE_LINE: usize = 20;

const MAX_PIECE: usize = 16_000;

/// Services count as JavaScript and Java do.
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

/// The splitter's time grows with the square of what it is shown, so it sees a little at a time.
fn chunks(mut rest: &str, room: usize) -> impl Iterator<Item = &str> {
    let room = room.min(MAX_PIECE);
    let splitter = MarkdownSplitter::new(ChunkConfig::new(room).with_sizer(Utf16).with_trim(false));
    std::iter::from_fn(move || {
        let window = rest
            .char_indices()
            .nth(room + room / 4 + 32)
            .map_or(rest, |(end, _)| &rest[..end]);
        let (start, chunk) = splitter.chunk_indices(window).next()?;
        let (chunk, after) = rest.split_at(start + chunk.len());
        rest = after;
        Some(chunk)
    })
}

/// Pieces of at most `max` units, each starting with `prefix`. A code block that must be cut is
/// closed, and reopened in the next piece.
pub fn split(text: &str, prefix: Option<&str>, max: usize) -> Vec<String> {
    let prefix = prefix
        .map(|prefix| format!("{} ", prefix.trim_end()))
        .unwrap_or_default();
    // A model that has seen its own prefix in the chat may write it too.
    let text = text.trim();
    let text = text.strip_prefix(&prefix).unwrap_or(text);
    let room = max.saturating_sub(Utf16.size(&prefix)).max(2);
    if Utf16.size(text) <= room {
        return if text.is_empty() {
            vec![]
        } else {
            vec![format!("{prefix}{text}")]
        };
    }
    let reserve = MAX_FENCE_LINE + FENCE.len() + 2;
    let fenced = text.contains(FENCE) && room > 2 * reserve;
    let mut open: Option<&str> = None;
    let mut pieces = Vec::new();
    for chunk in chunks(text, if fenced { room - reserve } else { room })
        .filter(|chunk| !chunk.trim().is_empty())
    {
        let reopen = open.map(|line| format!("{line}\n")).unwrap_or_default();
        let chunk = if open.is_some() {
            chunk.trim_start_matches('\n').trim_end()
        } else {
            chunk.trim()
        };
        for line in chunk
            .lines()
            .map(str::trim)
            .filter(|line| fenced && line.starts_with(FENCE))
        {
            let opens = open.is_none() && line.matches(FENCE).count() == 1;
            open = opens.then_some(if line.len() <= MAX_FENCE_LINE {
                line
            } else {
                FENCE
            });
        }
        pieces.push(format!(
            "{prefix}{reopen}{chunk}{}",
            if open.is_some() { "\n```" } else { "" }
        ));
    }
    pieces
}
