//! Cleans and shortens text, for the host and the agent alike.

use std::collections::VecDeque;

pub const BYTE_ORDER_MARK: char = '\u{feff}';

pub fn without_byte_order_mark(text: &str) -> &str {
    text.trim_start_matches(BYTE_ORDER_MARK)
}

/// With no `<`, a text can neither open nor close an element of a prompt.
pub fn escape_tags(text: &str) -> String {
    text.replace('<', "&lt;")
}

/// Keeps the start and the end of a stream, where a command and its outcome usually are.
pub struct HeadAndTail {
    /// The most bytes that `head` holds, and also the most that `tail` holds.
    max_each: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total_bytes: usize,
}

impl HeadAndTail {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            max_each: max_bytes.div_ceil(2),
            head: Vec::new(),
            tail: VecDeque::new(),
            total_bytes: 0,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.total_bytes += bytes.len();

        let room_in_head = self.max_each - self.head.len();
        let (for_head, rest) = bytes.split_at(bytes.len().min(room_in_head));
        self.head.extend(for_head);

        let for_tail = &rest[rest.len().saturating_sub(self.max_each)..];
        self.tail.extend(for_tail);
        let excess = self.tail.len().saturating_sub(self.max_each);
        self.tail.drain(..excess);
    }

    /// How many bytes have been pushed, including those that were not kept.
    pub fn total_bytes(&self) -> usize {
        self.total_bytes
    }

    /// What was kept, with a mark where the middle was cut.
    pub fn into_text(self) -> String {
        let cut_bytes = self.total_bytes - self.head.len() - self.tail.len();
        let mut bytes = self.head;
        if cut_bytes > 0 {
            bytes.extend(format!("\n[… {cut_bytes} bytes cut …]\n").bytes());
        }
        bytes.extend(self.tail);
        String::from_utf8_lossy(&bytes).into()
    }
}

/// Shortens `text` to `max_bytes`, plus a mark where its middle was cut.
pub fn keep_ends(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.into();
    }
    let head_end = text.floor_char_boundary(max_bytes / 2);
    let tail_start = text.ceil_char_boundary(text.len() - max_bytes / 2);
    let head = &text[..head_end];
    let tail = &text[tail_start..];
    let cut_bytes = tail_start - head_end;
    format!("{head}[… {cut_bytes} bytes cut …]{tail}")
}

/// `text` without its opening sentences, or its opening or closing lines, if those only repeat
/// `said`. Blank lines and the spaces around a line do not count.
pub fn without_lines(text: &str, said: &str) -> String {
    let said_sentences = Some(said.trim()).filter(|said| said.ends_with(['.', '!', '?']));
    if let Some(rest) = said_sentences.and_then(|said| text.strip_prefix(said)?.strip_prefix(' ')) {
        return rest.into();
    }
    let is_filled = |line: &&str| !line.trim().is_empty();
    let said: Vec<_> = said.lines().filter(is_filled).map(str::trim).collect();
    let lines: Vec<_> = text.lines().collect();
    let filled: Vec<_> = (0..lines.len())
        .filter(|index| is_filled(&lines[*index]))
        .collect();
    if said.is_empty() || filled.len() < said.len() {
        return text.into();
    }
    let repeats = |indices: &[usize]| {
        indices
            .iter()
            .map(|index| lines[*index].trim())
            .eq(said.iter().copied())
    };
    let opening = &filled[..said.len()];
    let closing = &filled[filled.len() - said.len()..];
    let rest = if repeats(opening) {
        &lines[opening[said.len() - 1] + 1..]
    } else if repeats(closing) {
        &lines[..closing[0]]
    } else {
        return text.into();
    };
    rest.join("\n").trim().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_stream_keeps_both_ends_and_counts_the_rest() {
        let mut kept = HeadAndTail::new(6);
        for part in ["a", "bcdefgh", "ij"] {
            kept.push(part.as_bytes());
        }
        assert_eq!(kept.into_text(), "abc\n[… 4 bytes cut …]\nhij");
    }

    #[test]
    fn only_whole_lines_or_sentences_at_either_end_count_as_a_repeat() {
        for (text, rest) in [
            ("Rye.\n\n Oats. ", ""),
            ("Rye.\nOats.\n\nMore?", "More?"),
            ("Sent:\nRye.\nOats.", "Sent:"),
            ("Rye.\nOats. And corn.", "And corn."),
            ("Buy Rye.\nOats.", "Buy Rye.\nOats."),
            ("```\nRye.\nOats.\n```", "```\nRye.\nOats.\n```"),
        ] {
            assert_eq!(without_lines(text, "Rye.\nOats."), rest);
        }
    }

    #[test]
    fn clipping_never_splits_a_character() {
        assert_eq!(keep_ends("ééééé", 6), "é[… 6 bytes cut …]é");
        assert_eq!(keep_ends("short", 5), "short");
    }
}
