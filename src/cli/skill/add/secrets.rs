//! Tells a README's plain values from secrets and placeholders.
//!
//! This suspects more than the config's loader does. A plain value that is taken for a secret only
//! has to be put in a variable, but a secret that is printed ends up in a repository.

use std::sync::LazyLock;

use regex::Regex;

use crate::config::looks_secret;

/// Stands for what was left out of a value.
pub const FILL_IN: &str = "fill-in";

/// A run of this many letters and digits, with some of each, is not a word.
const MIN_RANDOM_LENGTH: usize = 16;

static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(key|token|secret|password|credential)s?$|(^|[-_])(pat|pwd?|auth|dsn|jwt|hash|session|sig)$",
    )
});

/// A name whose value may look random, and is still no secret.
static ID_NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"(^|[-_])(ids?|ref|commit|sha)$"));

/// A secret inside a longer value, such as JSON or a shell's command line.
static EMBEDDED_SECRET: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"(key|token|secret|password|pwd|authorization)["'\\]*\s*[=:]\s*["'\\]*[^\s"'\\/~]"#,
        r"|--\S*(key|token|secret|password)\s+\S|\bbearer\s+\S",
    ))
});

static UUID: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"));

/// What another client would replace, or what the reader is to.
static MARKED_PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\$\{[^}]*\}|\{\{[^}]*\}\}|<[^<>]+>|(?-i:\$[A-Z_][A-Z0-9_]+|%[A-Z_]{3,}%|\{[A-Z_]+\})")
});

static PLACEHOLDER_WORDS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(^|[^a-z])(your|xxx|placeholder|change[-_ ]?me|replace[-_ ]|insert[-_ ]|fill-in)",
        r"|[-_ ]here$|\*\*\*|\.\.\.|…|path[/_-]to[/_-]|/(users|home)/(user(name)?|me)(/|$)",
    ))
});

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?i){text}")).expect("the pattern is a constant")
}

/// `name` is the variable, header, flag or parameter that has the value. It may be empty.
pub fn is_secret(name: &str, value: &str) -> bool {
    if value.is_empty() {
        return false;
    }
    if looks_secret(name, value) || EMBEDDED_SECRET.is_match(value) {
        return true;
    }
    let is_location =
        value.starts_with(['/', '~']) || value.starts_with("./") || value.starts_with("git+");
    let is_switch = matches!(value, "true" | "false");
    // Such a number is a limit, as in `MAX_TOKENS`.
    let is_count = name.ends_with(['s', 'S']) && value.parse::<u32>().is_ok();
    if is_location || is_switch || is_count {
        return false;
    }
    SECRET_NAME.is_match(name) || (looks_random(value) && !ID_NAME.is_match(name))
}

fn looks_random(value: &str) -> bool {
    let is_random = |run: &str| {
        run.len() >= MIN_RANDOM_LENGTH
            && run.contains(|c: char| c.is_ascii_digit())
            && run.contains(|c: char| c.is_ascii_alphabetic())
    };
    UUID.is_match(value)
        || value
            .split(|c: char| !c.is_ascii_alphanumeric())
            .any(is_random)
}

pub fn is_placeholder(value: &str) -> bool {
    MARKED_PLACEHOLDER.is_match(value) || PLACEHOLDER_WORDS.is_match(value)
}

/// `text` with [`FILL_IN`] for each placeholder that has marks around it.
pub fn without_marked_placeholders(text: &str) -> String {
    MARKED_PLACEHOLDER.replace_all(text, FILL_IN).into()
}
