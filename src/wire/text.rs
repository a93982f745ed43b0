//! Keeps text within a size.

use std::collections::VecDeque;

/// Keeps the start and the end of a stream, where the command and its outcome usually are.
pub struct Ends {
    half: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    seen: usize,
}

impl Ends {
    pub fn new(max: usize) -> Self {
        Self {
            half: max.div_ceil(2),
            head: Vec::new(),
            tail: VecDeque::new(),
            seen: 0,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.seen += bytes.len();
        let (head, rest) = bytes.split_at(bytes.len().min(self.half - self.head.len()));
        self.head.extend(head);
        self.tail
            .extend(&rest[rest.len().saturating_sub(self.half)..]);
        self.tail.drain(..self.tail.len().saturating_sub(self.half));
    }

    pub fn seen(&self) -> usize {
        self.seen
    }

    pub fn into_text(mut self) -> String {
        let cut = self.seen - self.head.len() - self.tail.len();
        if cut > 0 {
            self.head
                .extend(format!("\n[… {cut} bytes cut …]\n").bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into()
    }
}

/// `text` in about `max` bytes, with a mark where its middle was cut.
pub fn keep_ends(text: &str, max: usize) -> String {
    if text.len() <= max {
        return text.into();
    }
    let (head, tail) = (
        text.floor_char_boundary(max / 2),
        text.ceil_char_boundary(text.len() - max / 2),
    );
    format!(
        "{}[… {} bytes cut …]{}",
        &text[..head],
        tail - head,
        &text[tail..]
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_stream_keeps_both_ends_and_counts_the_rest() {
        let mut ends = Ends::new(6);
        ["a", "bcdefgh", "ij"]
            .iter()
            .for_each(|part| ends.push(part.as_bytes()));
        assert_eq!(ends.into_text(), "abc\n[… 4 bytes cut …]\nhij");
    }

    #[test]
    fn clipping_never_splits_a_character() {
        assert_eq!(keep_ends("ééééé", 6), "é[… 6 bytes cut …]é");
        assert_eq!(keep_ends("short", 5), "short");
    }
}
