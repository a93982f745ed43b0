//! Recognizes text that is probably a credential, so that it can be refused or masked.

use std::{ops::Range, sync::LazyLock};

use regex::bytes::{Regex, RegexBuilder};

/// Shown in place of a secret.
pub const PLACEHOLDER: &str = "<hidden>";

/// The ways to refer to a secret, for use in messages.
pub const REFERENCE_FORMS: &str =
    "{ env = \"NAME\" }, { file = \"PATH\" } or { credential = \"NAME\" }";

/// How the name of a variable, header, flag or parameter ends when it holds a credential.
const NAME_ENDINGS: &str = "(token|secret|password|passwd|passphrase|authorization|cookie|(api|access|secret|private)[-_]?key)";

static CREDENTIAL_NAME: LazyLock<Regex> =
    LazyLock::new(|| ascii_regex(&format!("(?i)({NAME_ENDINGS}|[-_]pass)$")));

static OBVIOUS_CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    ascii_regex(concat!(
        // A vendor's API key or token.
        r"\b(sk-(ant-|proj-)[\w-]{8}|sk-[A-Za-z0-9]{20}",
        r"|gh[pousr]_\w{16}|github_pat_\w{16}|glpat-[\w-]{16}",
        r"|xox[a-z]-[\w-]{10}|AKIA[A-Z0-9]{16}|AIza[\w-]{30})[\w-]*",
        // A private key in PEM format.
        r"|PRIVATE KEY-----.*",
        // A password in a URL.
        r"|://[^/\s:@]*:[^/\s@$][^/\s@]*@",
    ))
});

static CREDENTIAL_ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    ascii_regex(&format!(
        r"(?i)({NAME_ENDINGS}|[?&]key)(=|: ?)(basic )?[^\s/~{{$&]\S*$|\bbearer [\w.~+/-]{{8}}"
    ))
});

/// Words near which a secret may be written.
static SUSPICIOUS_WORD: LazyLock<Regex> =
    LazyLock::new(|| ascii_regex(&format!("(?i){NAME_ENDINGS}|key|pass|env|header|url|args")));

/// The start of a line, up to its value: a TOML table header, a TOML key or a JSON key.
static LEADING_NAME: LazyLock<Regex> =
    LazyLock::new(|| ascii_regex(r#"^\s*(\[[\w.-]*\]?|[\w.-]+\s*=|"[\w.-]+"\s*:)"#));

fn ascii_regex(pattern: &str) -> Regex {
    RegexBuilder::new(pattern)
        .unicode(false)
        .build()
        .expect("the pattern is a constant")
}

/// Whether a variable, header or flag of this name usually holds a credential.
pub fn is_credential_name(name: &str) -> bool {
    CREDENTIAL_NAME.is_match(name.as_bytes())
}

/// Whether `text` has something that is a credential wherever it is written.
pub fn has_obvious_credential(text: &str) -> bool {
    OBVIOUS_CREDENTIAL.is_match(text.as_bytes())
}

/// Whether an argument or a URL has a credential inside it, as in `--token=abc`.
pub fn has_credential_assignment(text: &str) -> bool {
    CREDENTIAL_ASSIGNMENT.is_match(text.as_bytes())
}

/// Where one line of `text` has obvious credentials, such as in a comment or a pin.
pub fn obvious_credentials(text: &str, line: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let line_start = line.start;
    OBVIOUS_CREDENTIAL
        .find_iter(text[line].as_bytes())
        .map(move |found| line_start + found.start()..line_start + found.end())
}

/// `text` without its obvious credentials, for a message that quotes a key or a value.
pub fn mask(text: &str) -> String {
    let masked = OBVIOUS_CREDENTIAL.replace_all(text.as_bytes(), PLACEHOLDER.as_bytes());
    String::from_utf8_lossy(&masked).into()
}

/// The part of a line that may be a secret, in a file that did not parse. The guess is based on the
/// line itself, on the line that it continues, and on the header of its table.
pub fn possible_secret(text: &str, line: Range<usize>) -> Option<Range<usize>> {
    let line_text = &text[line.clone()];
    let earlier_text = &text[..line.start];
    let continued_line = earlier_text
        .lines()
        .next_back()
        .filter(|previous| may_continue(previous));
    let table_header = earlier_text
        .lines()
        .rfind(|earlier| earlier.trim_start().starts_with('['));

    let context = [Some(line_text), continued_line, table_header];
    if !context.into_iter().flatten().any(is_suspicious) {
        return None;
    }
    let name = LEADING_NAME.find(line_text.as_bytes());
    let value_offset = name.map_or(0, |name| name.end());
    Some(line.start + value_offset..line.end)
}

/// Whether the entry on this line may go on in the next line.
fn may_continue(line: &str) -> bool {
    !line.contains(['=', ':']) || line.trim_end().ends_with([',', '[', '{'])
}

fn is_suspicious(line: &str) -> bool {
    SUSPICIOUS_WORD.is_match(line.as_bytes()) || has_obvious_credential(line)
}
