//! Makes other people's text safe to put in a prompt or on a terminal.

/// Escapes text for an element or a quoted attribute of the XML-like tags in a prompt.
pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

/// Escapes whatever could move a terminal's cursor or reorder what a reader sees. Newlines and tabs
/// stay.
pub fn printable(text: &str) -> String {
    backslash_escape(text, |c| changes_layout(c) && !matches!(c, '\n' | '\t'))
}

/// Like [`printable`], but it also escapes newlines, tabs and invisible characters.
pub fn one_line(text: &str) -> String {
    backslash_escape(text, |c| changes_layout(c) || is_invisible(c))
}

/// Control characters, the line and paragraph separators, and the controls of text direction.
fn changes_layout(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Unicode's default-ignorable code points.
fn is_invisible(character: char) -> bool {
    matches!(
        u32::from(character),
        0xad | 0x34f
            | 0x61c
            | 0x115f..=0x1160
            | 0x17b4..=0x17b5
            | 0x180b..=0x180f
            | 0x200b..=0x200f
            | 0x2060..=0x206f
            | 0x3164
            | 0xfe00..=0xfe0f
            | 0xfeff
            | 0xffa0
            | 0xfff0..=0xfffb
            | 0x1bca0..=0x1bca3
            | 0x1d173..=0x1d17a
            | 0xe0000..=0xe0fff
    )
}

/// Writes the characters that `should_escape` picks as Rust would, such as `\n` or `\u{202e}`.
fn backslash_escape(text: &str, should_escape: impl Fn(char) -> bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if should_escape(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// At most the first `max_bytes` of `text`, with an ellipsis if there was more.
pub fn clip(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        text.into()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(max_bytes)])
    }
}

/// `text` without `prefix`, if it starts with that in any ASCII case.
pub fn strip_prefix_ignoring_case<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

/// Whether `text` contains `word` as a whole word, in any case.
pub fn mentions(text: &str, word: &str) -> bool {
    let text = text.to_lowercase();
    let word = word.to_lowercase();
    // Every position is tried, because matches may overlap, as "ha ha" does in "aha ha ha".
    text.char_indices()
        .any(|(position, _)| is_whole_word_at(&text, position, &word))
}

fn is_whole_word_at(text: &str, position: usize, word: &str) -> bool {
    let (before, rest) = text.split_at(position);
    if before.ends_with(is_word_character) {
        return false;
    }
    rest.strip_prefix(word)
        .is_some_and(|after| !after.starts_with(is_word_character))
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trigger_is_a_whole_word_in_any_case() {
        assert!(mentions("hey @NONNA, bread?", "@Nonna"));
        assert!(!mentions("@nonnas and pia@nonna.test", "@Nonna"));
    }
}
