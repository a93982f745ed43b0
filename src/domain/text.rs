//! Makes other people's text safe to put in a prompt or on a terminal.

use unicode_segmentation::UnicodeSegmentation;

/// An emoji can have a variation selector and then a joiner.
const MAX_SHAPING_RUN: usize = 2;

/// The flags of England, Scotland and Wales. Any other run of tag characters is hidden text.
const FLAGS_WITH_TAGS: [&str; 3] = [
    "🏴\u{e0067}\u{e0062}\u{e0065}\u{e006e}\u{e0067}\u{e007f}",
    "🏴\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}",
    "🏴\u{e0067}\u{e0062}\u{e0077}\u{e006c}\u{e0073}\u{e007f}",
];

/// Escapes text for an element or a quoted attribute of the XML-like tags in a prompt.
pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

/// Undoes [`escape`].
pub fn unescape(text: &str) -> String {
    text.replace("&quot;", "\"")
        .replace("&gt;", ">")
        .replace("&lt;", "<")
        .replace("&amp;", "&")
}

/// Escapes whatever could move a terminal's cursor or reorder what a reader sees. Newlines and tabs
/// stay.
pub fn printable(text: &str) -> String {
    backslash_escape(text, |c| changes_layout(c) && !matches!(c, '\n' | '\t'))
}

/// Like [`printable`], but it also escapes newlines, tabs and invisible characters, except those
/// that an emoji or a script needs.
pub fn one_line(text: &str) -> String {
    if !text.contains(is_invisible) {
        return exact_line(text);
    }
    let mut line = String::with_capacity(text.len());
    for grapheme in text.graphemes(true) {
        if hides_nothing(grapheme) {
            line += grapheme;
        } else {
            line += &exact_line(grapheme);
        }
    }
    line
}

/// Like [`one_line`], but with no exceptions. It is for text that someone is asked to approve.
pub fn exact_line(text: &str) -> String {
    backslash_escape(text, is_hidden)
}

/// Whether the invisible characters in `grapheme` do no more than shape an emoji or a letter.
fn hides_nothing(grapheme: &str) -> bool {
    let can_be_shaped = grapheme.contains(|c: char| !c.is_ascii() && !is_hidden(c));
    let only_shapes = grapheme.split(|c| !is_hidden(c)).all(|run| {
        run.chars().count() <= MAX_SHAPING_RUN && run.chars().all(is_joiner_or_variation_selector)
    });
    (can_be_shaped && only_shapes) || FLAGS_WITH_TAGS.contains(&grapheme)
}

fn is_joiner_or_variation_selector(character: char) -> bool {
    matches!(
        u32::from(character),
        0x180b..=0x180f | 0x200c..=0x200d | 0xfe00..=0xfe0f | 0xe0100..=0xe01ef
    )
}

fn is_hidden(character: char) -> bool {
    changes_layout(character) || is_invisible(character)
}

/// Control characters, the line and paragraph separators, and the controls of text direction.
fn changes_layout(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Unicode's default-ignorable code points.
pub fn is_invisible(character: char) -> bool {
    matches!(
        u32::from(character),
        0xad | 0x34f
            | 0x61c
            | 0x115f..=0x1160
            | 0x17b4..=0x17b5
            | 0x180b..=0x180f
            | 0x200b..=0x200f
            | 0x202a..=0x202e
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

/// A TOML string on one line. A TOML library would leave in it the characters that are invisible,
/// or that reorder what a reader sees.
pub fn toml_string(text: &str) -> String {
    let escape = |character: char| {
        let plain = character.to_string();
        match character {
            '"' | '\\' => format!("\\{character}"),
            _ if exact_line(&plain) == plain => plain,
            _ => format!("\\U{:08X}", u32::from(character)),
        }
    };
    format!("\"{}\"", String::from_iter(text.chars().map(escape)))
}

/// At most the first `max_bytes` of `text`, with an ellipsis if there was more.
pub fn clip(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        text.into()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(max_bytes)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_keeps_the_invisible_characters_that_shape_it_except_in_an_exact_line() {
        for name in [
            "Pia 👩\u{200d}👩\u{200d}👧",
            "❤\u{fe0f}\u{200d}🔥 1\u{fe0f}\u{20e3}",
            "علی\u{200c}رضا",
            "ශ්\u{200d}රී",
            "അവന്\u{200d}",
            "葛\u{e0100}城",
            FLAGS_WITH_TAGS[1],
        ] {
            assert_eq!(one_line(name), name);
            assert!(!exact_line(name).contains(is_invisible), "{name}");
        }
    }

    #[test]
    fn invisible_characters_that_could_hide_or_reorder_text_are_escaped() {
        for text in [
            "ad\u{200d}min",
            "é\u{202e}txt",
            "é\u{200f}",
            "🏴\u{e0068}\u{e0069}\u{e007f}",
            "😀\u{fe01}\u{fe02}\u{fe03}",
            "\u{200d}\n",
        ] {
            assert!(!one_line(text).contains(is_hidden), "{text:?}");
        }
    }
}
