//! jq filters, with the variables that each place in a mapping offers.

use std::sync::LazyLock;

use jaq_core::{
    Compiler, Ctx, Vars,
    compile::Undefined,
    data::JustLut,
    load::{self, Arena, File, Loader},
};
use jaq_json::Val;

use super::jq_regex::{LiteralRegex, literal_regexes};
use crate::domain::text::clip;

/// The variables of each filter. `$vars` is the skill's `vars` table.
pub mod vars {
    /// `inbound.args`
    pub const POLL: &[&str] = &["$vars", "$chat", "$cursor", "$since"];
    /// `inbound.messages` and `inbound.older`
    pub const PAGE: &[&str] = &["$vars", "$chat", "$args"];
    /// `inbound.detail.*` and `inbound.ack.*`
    pub const MESSAGE: &[&str] = &["$vars", "$chat", "$message"];
    /// `inbound.download.*`
    pub const DOWNLOAD: &[&str] = &["$vars", "$chat", "$message", "$file"];
    /// `outbound.args`, `outbound.ok`, `outbound.id`, and the same in `outbound.routes`
    pub const SEND: &[&str] = &["$vars", "$chat", "$text", "$reply"];
    /// `outbound.seen.*` and `outbound.typing.*`
    pub const SIGN: &[&str] = &["$vars", "$chat", "$reply"];
    /// `outbound.edit.*`
    pub const EDIT: &[&str] = &["$vars", "$chat", "$text", "$reply", "$sent"];
    /// `outbound.file.*` and `outbound.image.*`
    pub const SEND_FILE: &[&str] = &[
        "$vars", "$chat", "$text", "$reply", "$path", "$name", "$mime",
    ];
    /// `outbound.upload.args`
    pub const UPLOAD: &[&str] = &[
        "$vars", "$chat", "$text", "$reply", "$path", "$name", "$mime", "$data",
    ];
    /// A hook's `map`
    pub const HOOK: &[&str] = &["$headers"];
    /// `outbound.upload.send.*`
    pub const SEND_UPLOADED: &[&str] = &[
        "$vars", "$chat", "$text", "$reply", "$path", "$name", "$mime", "$upload",
    ];
}

/// Functions of jq that jaq leaves out.
const PRELUDE: &str = "def IN(s): any(s == .; .); def IN(source; s): any(source == s; .);
    def INDEX(source; key): reduce source as $row ({}; .[$row | key | tostring] = $row);
    def INDEX(key): INDEX(.[]; key);";

/// The functions with which mappings rewrite Markdown for their services.
const MARKDOWN: &str = include_str!("../../skills/markdown.jq");

/// How much of the code a syntax error quotes.
const MAX_QUOTED_BYTES: usize = 24;

pub struct Filter(jaq_core::Filter<JustLut<Val>>);

impl Filter {
    /// Compiles `code`, or says what is wrong with it. There is no `env`, `$ENV` or `import`.
    pub fn compile(code: &str, vars: &[&str]) -> Result<Self, String> {
        // The functions for Markdown take time to parse, and few filters need them.
        let markdown = code.contains("markdown_").then_some(MARKDOWN);
        let prelude = [PRELUDE].into_iter().chain(markdown);
        let prelude =
            prelude.flat_map(|text| load::parse(text, |parser| parser.defs()).unwrap_or_default());
        let definitions = jaq_core::defs()
            .chain(jaq_std::defs())
            .chain(jaq_json::defs())
            .chain(prelude);
        let functions = jaq_core::funs()
            .chain(jaq_std::funs())
            .chain(jaq_json::funs())
            .filter(|(name, ..)| *name != "env");

        let arena = Arena::default();
        let modules = Loader::new(definitions)
            .load(&arena, File { code, path: () })
            .map_err(|files| {
                let errors = files.into_iter().map(|(_, error)| error);
                join_messages(errors.flat_map(describe_load_error))
            })?;
        let filter = Compiler::default()
            .with_funs(functions)
            .with_global_vars(vars.iter().copied())
            .compile(modules)
            .map_err(|files| {
                let errors = files.into_iter().flat_map(|(_, errors)| errors);
                join_messages(errors.map(|(name, kind)| describe_undefined(name, &kind, vars)))
            })?;
        Ok(Self(filter))
    }

    /// Every output, with an error in the place of each one that failed. There may be no last one.
    pub fn run(&self, input: Val, vars: Vec<Val>) -> impl Iterator<Item = Result<Val, String>> {
        let context = Ctx::<JustLut<Val>>::new(&self.0.lut, Vars::new(vars));
        let outputs = self.0.id.run((context, input));
        outputs.map(|output| {
            output.map_err(|exception| match exception.get_err() {
                Ok(error) => error.to_string(),
                Err(_) => "halted".into(),
            })
        })
    }
}

/// Says what is wrong with the first regular expression in `code` that would fail when it runs. One
/// that the filter puts together as it runs is not seen.
pub fn check_regexes(code: &str) -> Result<(), String> {
    static PROBE: LazyLock<Result<Filter, String>> =
        LazyLock::new(|| Filter::compile("test($pattern; $flags)", &["$pattern", "$flags"]));
    for LiteralRegex { pattern, flags } in literal_regexes(code) {
        let shown = clip(&pattern, MAX_QUOTED_BYTES);
        let probe = PROBE.as_ref()?;
        let mut outputs = probe.run(String::new().into(), vec![pattern.into(), flags.into()]);
        if let Some(Err(error)) = outputs.next() {
            return Err(format!("`{shown}` cannot run: {}", error.trim_matches('"')));
        }
    }
    Ok(())
}

/// Whether a valid `inbound.args` reads `$chat`, so that each chat is polled on its own.
pub fn polls_each_chat(args: &str) -> bool {
    reads(args, "$chat", vars::POLL)
}

/// Whether a valid `outbound.file.args` reads `$text`, so that a file carries its caption.
pub fn sends_caption(args: &str) -> bool {
    reads(args, "$text", vars::SEND_FILE)
}

/// Whether `code`, which compiles with the variables `offered`, reads `variable`.
fn reads(code: &str, variable: &str, offered: &[&str]) -> bool {
    if !code.contains(variable) {
        return false;
    }
    // The word may be in a string or a comment. It is read only if the filter needs it to compile.
    let mut other_vars = offered.to_vec();
    other_vars.retain(|name| *name != variable);
    Filter::compile(code, &other_vars).is_err()
}

fn describe_load_error(error: load::Error<&str>) -> Vec<String> {
    match error {
        load::Error::Io(_) => vec!["a filter cannot import modules".into()],
        load::Error::Lex(errors) => errors
            .iter()
            .map(|(expected, found)| describe_syntax_error(expected.as_str(), found))
            .collect(),
        load::Error::Parse(errors) => errors
            .iter()
            .map(|(expected, found)| describe_syntax_error(expected.as_str(), found))
            .collect(),
    }
}

fn describe_syntax_error(expected: &str, found: &str) -> String {
    if found.is_empty() {
        format!("expected {expected} at the end")
    } else {
        format!("expected {expected} at `{}`", clip(found, MAX_QUOTED_BYTES))
    }
}

fn describe_undefined(name: &str, kind: &Undefined, vars: &[&str]) -> String {
    match kind.as_str() {
        "variable" => {
            let available = vars.join(", ");
            format!("undefined variable `{name}` (this filter has {available})")
        }
        kind => format!("undefined {kind} `{name}`"),
    }
}

fn join_messages(messages: impl Iterator<Item = String>) -> String {
    messages.collect::<Vec<_>>().join("; ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(code: &str, input: &str) -> Vec<Result<String, String>> {
        let input = jaq_json::read::parse_single(input.as_bytes()).unwrap();
        Filter::compile(code, &[])
            .unwrap()
            .run(input, vec![])
            .map(|out| out.map(|v| v.to_string()))
            .collect()
    }

    #[test]
    fn a_filter_cannot_read_the_environment() {
        assert!(Filter::compile("env.HOME", &[]).is_err());
        assert!(Filter::compile("$ENV.HOME", &[]).is_err());
    }

    #[test]
    fn one_bad_item_does_not_hide_the_rest() {
        let outputs = run(".[] | {half: (. / 2)}", r#"[2, "x", 4]"#);
        assert_eq!(
            outputs.iter().map(Result::is_ok).collect::<Vec<_>>(),
            [true, false, true]
        );
    }

    #[test]
    fn keys_keep_their_order_and_numbers_their_digits() {
        let input = r#"{"z":900000000000000000000777,"a":1772355600.000100}"#;
        assert_eq!(
            run("[.[]]", input),
            [Ok("[900000000000000000000777,1772355600.000100]".into())]
        );
        assert_eq!(
            run("IN(1, 2), (null | .a.b)", "2"),
            [Ok("true".into()), Ok("null".into())]
        );
    }

    #[test]
    fn a_regular_expression_that_cannot_run_is_found_in_every_function() {
        let calls = r#"test(R) match(R;"g") capture(R) scan(R) splits(R) split(R;null) sub(R;"")
            gsub(R;"";"i") "a\(test(R))" {a:[test(R)]}"#;
        for call in calls.split_whitespace() {
            for regex in [r#""a(?=b)""#, r#""(?<!a)b""#, r#""(a)\\1""#, r#""(""#] {
                let code = call.replace('R', regex);
                assert!(check_regexes(&code).is_err(), "{code}");
            }
            assert_eq!(check_regexes(&call.replace('R', r#""(?<a>\\d)""#)), Ok(()));
        }
        assert!(check_regexes(r#"test("a"; "q")"#).is_err());
        for code in [
            r#"split("(")"#,
            r#"test("(\(.a))")"#,
            r#"test("(" + ")")"#,
            r#"test("a # ("; "x")"#,
            r#"def test(f): f; test("(")"#,
        ] {
            assert_eq!(check_regexes(code), Ok(()), "{code}");
        }
    }

    #[test]
    fn only_a_real_use_of_chat_polls_each_chat() {
        assert!(polls_each_chat(r#"{room: "r\($chat)"}"#));
        assert!(!polls_each_chat(r#"{note: "$chat"}"#));
    }
}
