//! Makes half-written Markdown look as it will when it is whole.

const FENCE: &str = "```";
const STRONG: &str = "**";
/// A line of only these may still become a list item, a heading, a rule or a fence.
const MARKS: [char; 6] = ['-', '=', '*', '#', '`', ' '];

/// Closes the code or bold text that the last line leaves open, and leaves out marks that nothing
/// follows yet.
pub fn close_open_marks(draft: &str) -> String {
    let (finished, last_line) = draft.split_at(draft.rfind('\n').map_or(0, |end| end + 1));
    if last_line.trim_matches(MARKS).is_empty() {
        return finished.into();
    }
    let fences = draft
        .lines()
        .filter(|line| line.trim_start().starts_with(FENCE));
    if fences.count() % 2 == 1 {
        return draft.into();
    }
    let mut line = last_line.trim_end_matches(['*', '`', ' ']).to_owned();
    let cut_marks = last_line[line.len()..].trim_end();
    if line.matches('`').count() % 2 == 1 {
        line.push('`');
    }
    if has_open_strong(&line) {
        line.push_str(STRONG);
    } else if cut_marks == "*" {
        // This one ends italic text.
        line.push('*');
    }
    [finished, &line].concat()
}

fn has_open_strong(line: &str) -> bool {
    let outside_code: Vec<&str> = line.split('`').step_by(2).collect();
    let text = outside_code.join("code");
    let starts_word = text.rsplit_once(STRONG).is_some_and(|(before, after)| {
        !before.ends_with(|c: char| c.is_ascii_alphanumeric()) && !after.starts_with(' ')
    });
    starts_word && text.matches(STRONG).count() % 2 == 1
}
