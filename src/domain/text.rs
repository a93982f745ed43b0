//! Keeps other people's text as text, in a prompt and on a terminal.

/// Escapes text for an element or a quoted attribute of the prompt's framing.
pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

/// Spells out whatever could move a terminal's cursor or reorder what a reader sees.
/// Newlines and tabs stay.
pub fn printable(text: &str) -> String {
    spell_out(text, |c| acts(c) && !matches!(c, '\n' | '\t'))
}

/// As [`printable`], on one line and with nothing hidden in it.
pub fn one_line(text: &str) -> String {
    spell_out(text, |c| acts(c) || is_invisible(c))
}

fn acts(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Unicode's default-ignorable code points.
fn is_invisible(c: char) -> bool {
    matches!(u32::from(c), 0xad | 0x34f | 0x61c | 0x115f..=0x1160 | 0x17b4..=0x17b5 | 0x180b..=0x180f | 0x200b..=0x200f
        | 0x2060..=0x206f | 0x3164 | 0xfe00..=0xfe0f | 0xfeff | 0xffa0 | 0xfff0..=0xfffb | 0x1bca0..=0x1bca3
        | 0x1d173..=0x1d17a | 0xe0000..=0xe0fff)
}

fn spell_out(text: &str, wanted: impl Fn(char) -> bool) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if wanted(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// The first `max` bytes of `text`, with an ellipsis if there was more.
pub fn clip(text: &str, max: usize) -> String {
    if text.len() <= max {
        text.into()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(max)])
    }
}

/// Removes `<internal>…</internal>`. An unclosed tag hides the rest.
pub fn without_internal(text: &str) -> String {
    let mut shown = String::new();
    let (mut depth, mut rest) = (0usize, text);
    while let Some(c) = rest.chars().next() {
        let tag = |tag: &str| {
            rest.get(..tag.len())
                .filter(|s| s.eq_ignore_ascii_case(tag))
                .map(str::len)
        };
        let step = if let Some(len) = tag("<internal>") {
            depth += 1;
            len
        } else if let Some(len) = tag("</internal>") {
            depth = depth.saturating_sub(1);
            len
        } else {
            shown.extend((depth == 0).then_some(c));
            c.len_utf8()
        };
        rest = &rest[step..];
    }
    shown.trim().into()
}

/// Whether `word` stands in `text` as a whole word, in any case.
pub fn mentions(text: &str, word: &str) -> bool {
    let (text, word) = (text.to_lowercase(), word.to_lowercase());
    let joins = |c: char| c.is_alphanumeric() || c == '_';
    // Matches may overlap, as "ha ha" does in "aha ha ha".
    let mut starts = text
        .char_indices()
        .map(|(at, _)| at)
        .filter(|at| !text[..*at].ends_with(joins));
    starts.any(|at| {
        text[at..]
            .strip_prefix(&word)
            .is_some_and(|rest| !rest.starts_with(joins))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn internal_text_is_removed_even_when_nested_or_unclosed() {
        assert_eq!(
            without_internal("a<internal>b<internal>c</internal>d</internal>e"),
            "ae"
        );
        assert_eq!(without_internal("yes <INTERNAL>no"), "yes");
    }

    #[test]
    fn a_trigger_is_a_whole_word_in_any_case() {
        assert!(mentions("hey @NONNA, bread?", "@Nonna"));
        assert!(!mentions("@nonnas and pia@nonna.test", "@Nonna"));
    }
}
