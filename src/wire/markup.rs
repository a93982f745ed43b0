//! Takes out of a model's text what is not for the user: its reasoning, and its `<internal>` notes.
//!
//! A tag in code or in quotation marks is only being talked about, so it stays.

const INTERNAL_START: &str = "<internal>";
const INTERNAL_END: &str = "</internal>";

/// What stands before and after the reasoning of open models, if their server does not parse it.
const REASONING_TAGS: [[&str; 2]; 17] = [
    ["<think>", "</think>"],
    ["<thinking>", "</thinking>"],
    ["<thought>", "</thought>"],
    ["<reasoning>", "</reasoning>"],
    ["<seed:think>", "</seed:think>"],
    ["<mm:think>", "</mm:think>"],
    ["<ifm|think>", "</ifm|think>"],
    ["[THINK]", "[/THINK]"],
    ["◁think▷", "◁/think▷"],
    ["<|channel>thought", "<channel|>"],
    ["<|channel|>analysis", "<|channel|>final<|message|>"],
    ["<|open|>think<|sep|>", "<|close|>think<|sep|>"],
    ["<|START_THINKING|>", "<|END_THINKING|>"],
    ["<|begin_of_thought|>", "<|end_of_thought|>"],
    ["<|content_thinking|>", "<|content_text|>"],
    ["<|inner_prefix|>", "<|inner_suffix|>"],
    ["<|plamo:begin_think:plamo|>", "<|plamo:end_think:plamo|>"],
];

/// Plain words that mark reasoning only if a text starts with the first and holds the second.
const REASONING_PHRASES: [[&str; 2]; 2] = [
    ["analysis", "assistantfinal"],
    ["Here's my thought process:", "Here's my response:"],
];

/// The length from which a run of backticks or tildes can enclose several lines.
const FENCE_LENGTH: usize = 3;

/// A tag that was found in a text.
struct Found<'a> {
    before: &'a str,
    /// Its place in the list of tags.
    index: usize,
    after: &'a str,
}

impl Found<'_> {
    /// This holds for a list in which each opening tag is followed by its closing tag.
    fn is_opening(&self) -> bool {
        self.index.is_multiple_of(2)
    }
}

/// What the user is to see of a text.
pub fn visible(text: &str) -> String {
    without_internal(&without_reasoning(text))
}

/// Removes reasoning. A closing tag alone ends reasoning too, since many chat templates put the
/// opening one in the prompt.
pub fn without_reasoning(text: &str) -> String {
    let mut rest = after_reasoning_phrase(text);
    let mut visible = String::new();
    let mut has_reasoned = false;
    while let Some(found) = find_tag(rest, REASONING_TAGS.as_flattened()) {
        let [_, closing] = REASONING_TAGS[found.index / 2];
        let is_opening = found.is_opening();
        visible += found.before;
        let tag = &rest[found.before.len()..rest.len() - found.after.len()];
        if !is_opening && !is_inside_sentence(&found) {
            // Some models close their reasoning once more, after the answer.
            if !has_reasoned || !found.after.trim().is_empty() {
                visible.clear();
            }
            rest = found.after;
        } else if is_opening && let Some(end) = find_plain(found.after, &[closing]) {
            rest = end.after;
        } else if is_opening && starts_a_line(&visible) {
            rest = "";
        } else {
            visible += tag;
            rest = found.after;
            continue;
        }
        has_reasoned = true;
    }
    visible += rest;
    if has_reasoned {
        return visible.trim_start().into();
    }
    visible
}

/// Whether a text's reasoning ends with a tag, and does not begin with one.
pub fn has_unopened_reasoning(text: &str) -> bool {
    find_tag(text, REASONING_TAGS.as_flattened())
        .is_some_and(|found| !found.is_opening() && !is_inside_sentence(&found))
}

/// Removes `<internal>…</internal>`. An unclosed tag hides the rest.
pub fn without_internal(text: &str) -> String {
    let tags = [INTERNAL_START, INTERNAL_END];
    let mut visible = String::new();
    let mut rest = text;
    while let Some(found) = find_tag(rest, &tags) {
        let is_opening = found.is_opening();
        let start = overlooked_opening(found.before).filter(|_| !is_opening);
        visible += &found.before[..start.unwrap_or(found.before.len())];
        rest = found.after;
        let mut depth = usize::from(is_opening);
        while depth > 0 {
            // A stray backtick in a note must not hide its end.
            let Some(inner) = find_tag(rest, &tags).or_else(|| find_plain(rest, &tags)) else {
                return visible.trim().into();
            };
            rest = inner.after;
            if inner.is_opening() {
                depth += 1;
            } else {
                depth -= 1;
            }
        }
    }
    (visible + rest).trim().into()
}

/// Where a note starts in the text `before` its closing tag, if quotation marks or backticks
/// that belong to other words made its opening tag look as if it were talked about.
fn overlooked_opening(before: &str) -> Option<usize> {
    let positions = before.rmatch_indices('<');
    let mut tags =
        positions.filter_map(|(position, _)| tag_at(before, position, &[INTERNAL_START]));
    let found = tags.find(|tag| !(tag.before.ends_with('`') && tag.after.starts_with('`')))?;
    Some(found.before.len())
}

fn after_reasoning_phrase(text: &str) -> &str {
    let answer = REASONING_PHRASES.iter().find_map(|[start, end]| {
        let (_, answer) = text.trim_start().strip_prefix(start)?.split_once(end)?;
        Some(answer.trim_start())
    });
    answer.unwrap_or(text)
}

/// Whether a tag stands between words, and the sentence goes on after it.
fn is_inside_sentence(found: &Found) -> bool {
    let word_before = found.before.strip_suffix(' ');
    let after = found.after.strip_prefix(' ');
    word_before.is_some_and(|before| before.ends_with(char::is_alphabetic))
        && (after.is_some_and(|after| after.starts_with(char::is_lowercase))
            || found.after.starts_with([',', '.']))
}

fn starts_a_line(before: &str) -> bool {
    let before = before.trim_end_matches([' ', '\t']);
    before.is_empty() || before.ends_with('\n')
}

/// The first of the tags that is neither in code nor quoted.
fn find_tag<'a>(text: &'a str, tags: &[&str]) -> Option<Found<'a>> {
    let mut position = 0;
    while let Some(offset) = text[position..].find(['`', '~', '<', '[', '◁']) {
        position += offset;
        if let Some(found) = tag_at(text, position, tags)
            && !is_quoted(&found)
        {
            return Some(found);
        }
        let (before, rest) = text.split_at(position);
        let skipped = if is_apostrophe(before, rest) {
            1
        } else {
            code_length(rest).max(1)
        };
        position = text.ceil_char_boundary(position + skipped);
    }
    None
}

/// Whether `rest` starts with a backtick in the middle of a word.
fn is_apostrophe(before: &str, rest: &str) -> bool {
    let is_letter = |c: char| c.is_ascii_alphabetic();
    let after = rest.strip_prefix('`');
    before.ends_with(is_letter) && after.is_some_and(|after| after.starts_with(is_letter))
}

/// The first of the tags, wherever it stands.
fn find_plain<'a>(text: &'a str, tags: &[&str]) -> Option<Found<'a>> {
    text.match_indices(['<', '[', '◁'])
        .find_map(|(position, _)| tag_at(text, position, tags))
}

fn tag_at<'a>(text: &'a str, position: usize, tags: &[&str]) -> Option<Found<'a>> {
    let (before, rest) = text.split_at(position);
    tags.iter().enumerate().find_map(|(index, tag)| {
        let (start, after) = rest.split_at_checked(tag.len())?;
        start.eq_ignore_ascii_case(tag).then_some(Found {
            before,
            index,
            after,
        })
    })
}

fn is_quoted(found: &Found) -> bool {
    let quotes = [['"', '"'], ['\'', '\''], ['“', '”'], ['‘', '’'], ['«', '»']];
    let is_between = |[left, right]: &[char; 2]| {
        let ends_quotation = |before: &str| match left {
            '"' => {
                !before.ends_with(' ')
                    && before
                        .rsplit('\n')
                        .next()
                        .is_some_and(|line| line.matches('"').count() % 2 == 1)
            }
            '\'' => before.ends_with(|c: char| c.is_ascii_alphanumeric() || ".!?".contains(c)),
            _ => false,
        };
        let before = found.before.strip_suffix(*left);
        before.is_some_and(|before| !ends_quotation(before)) && found.after.starts_with(*right)
    };
    found.before.ends_with('\\') || quotes.iter().any(is_between)
}

/// The length of the code span or block that `text` starts with. If that is never closed, it is
/// the length of its opening marks.
fn code_length(text: &str) -> usize {
    let Some(mark) = text.chars().next().filter(|c| matches!(c, '`' | '~')) else {
        return 0;
    };
    let content = text.trim_start_matches(mark);
    let marks = &text[..text.len() - content.len()];
    let searched = match (mark, marks.len()) {
        (_, FENCE_LENGTH..) => content,
        ('`', _) => content.lines().next().unwrap_or_default(),
        _ => "",
    };
    // One backtick with a space on its inner side is a stray one.
    let is_code = |end: &usize| marks.len() > 1 || searched[..*end].trim().len() == *end;
    let end = searched.find(marks).filter(is_code);
    marks.len() + end.map_or(0, |end| end + marks.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn internal_text_is_removed_even_when_nested_or_unclosed() {
        for (text, visible) in [
            ("a<internal>b<internal>c</internal>d</internal>e", "ae"),
            ("yes <INTERNAL>no", "yes"),
            ("<internal>it`s</internal>Run `ls`.", "Run `ls`."),
            ("<internal>explain `<internal>`</internal>Hi.", "Hi."),
            ("5` tall\n<internal>no `x`</internal>", "5` tall"),
        ] {
            assert_eq!(without_internal(text), visible, "{text}");
        }
    }

    #[test]
    fn reasoning_is_removed_however_it_is_marked() {
        for [opening, closing] in REASONING_TAGS {
            assert_eq!(
                without_reasoning(&format!("{opening}Hm.{closing}\nFour.")),
                "Four."
            );
            assert_eq!(without_reasoning(&format!("Hm.{closing}Four.")), "Four.");
            assert_eq!(without_reasoning(&format!(" {opening}Hm, cut o")), "");
        }
        for text in [
            "<think>a</think>Fo<THINK>b</THINK>ur.",
            "<think>a `</think>` b</think>Four.",
            "<think>a</think>Four.</think>",
            "Two and two </think> Four.",
            "analysisThey ask.assistantfinalFour.",
        ] {
            assert_eq!(without_reasoning(text), "Four.", "{text}");
        }
    }

    #[test]
    fn marks_that_belong_to_other_words_do_not_keep_a_tag() {
        for (text, expected) in [
            (r#"See "Up"<TAG>"Coco" is sad</TAG>."#, r#"See "Up"."#),
            (r#"See "Up"<TAG>"Coco"</TAG>"Cars""#, r#"See "Up""Cars""#),
            (r#"看"飞屋"<TAG>"寻梦"不好</TAG>吧"#, r#"看"飞屋"吧"#),
            ("Type ` now. <TAG>or ` not</TAG>Go.", "Type ` now. Go."),
            ("It`s <TAG>isn`t</TAG>fine.", "It`s fine."),
            ("5` tall <TAG>no</TAG>and `ls`", "5` tall and `ls`"),
        ] {
            for tag in ["internal", "think"] {
                assert_eq!(
                    visible(&text.replace("TAG", tag)),
                    expected,
                    "{tag}: {text}"
                );
            }
        }
    }

    #[test]
    fn a_tag_that_is_talked_about_stays() {
        for text in [
            "The tag `<internal>` hides notes. More.",
            "Write ``<internal>a</internal>`` or `<think>` and `</think>`.",
            "```xml\n<think>\n<internal>a</internal>\n</think>\n```\nMore.",
            "~~~\n</think> <internal>\n~~~",
            "It ends at \"</think>\", or \\<internal>.",
            "Drop everything up to </think> and keep the rest.",
            "Some models write <think> first. More.",
            "Here's my thought process: buy rye. ◁ [é] ~ `",
        ] {
            assert_eq!(without_internal(&without_reasoning(text)), text);
        }
    }
}
