//! jq filters, with the variables that each place in a mapping offers.

use jaq_core::{
    Compiler, Ctx, Vars,
    data::JustLut,
    load::{
        Arena, File, Loader, {self},
    },
};
use jaq_json::Val;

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
    /// `outbound.args`, `outbound.ok`, and the same in `outbound.routes`
    pub const SEND: &[&str] = &["$vars", "$chat", "$text", "$reply"];
    /// `outbound.file.args` and `outbound.file.ok`
    pub const SEND_FILE: &[&str] = &[
        "$vars", "$chat", "$text", "$reply", "$path", "$name", "$mime",
    ];
}

/// Functions of jq that jaq leaves out.
const PRELUDE: &str = "def IN(s): any(s == .; .); def IN(source; s): any(source == s; .);
    def INDEX(source; key): reduce source as $row ({}; .[$row | key | tostring] = $row);
    def INDEX(key): INDEX(.[]; key);";

pub struct Filter(jaq_core::Filter<JustLut<Val>>);

impl Filter {
    /// Compiles `code`, or says what is wrong with it. There is no `env`, `$ENV` or `import`.
    pub fn compile(code: &str, vars: &[&str]) -> Result<Self, String> {
        let prelude = load::parse(PRELUDE, |parser| parser.defs()).unwrap_or_default();
        let defs = jaq_core::defs()
            .chain(jaq_std::defs())
            .chain(jaq_json::defs())
            .chain(prelude);
        let funs = jaq_core::funs()
            .chain(jaq_std::funs())
            .chain(jaq_json::funs());
        let arena = Arena::default();
        let modules = Loader::new(defs)
            .load(&arena, File { code, path: () })
            .map_err(|errors| {
                join(
                    errors
                        .into_iter()
                        .flat_map(|(_, error)| syntax_errors(error)),
                )
            })?;
        let compiler = Compiler::default().with_funs(funs.filter(|(name, ..)| *name != "env"));
        compiler
            .with_global_vars(vars.iter().copied())
            .compile(modules)
            .map(Self)
            .map_err(|errors| {
                join(
                    errors.into_iter().flat_map(|(_, errors)| errors).map(
                        |(name, kind)| match kind.as_str() {
                            "variable" => format!(
                                "undefined variable `{name}` (this filter has {})",
                                vars.join(", ")
                            ),
                            kind => format!("undefined {kind} `{name}`"),
                        },
                    ),
                )
            })
    }

    /// Every output, with an error in the place of each one that failed. It may never end.
    pub fn run(&self, input: Val, vars: Vec<Val>) -> impl Iterator<Item = Result<Val, String>> {
        let outputs = self.0.id.run((
            Ctx::<JustLut<Val>>::new(&self.0.lut, Vars::new(vars)),
            input,
        ));
        outputs.map(|output| {
            output.map_err(|e| {
                e.get_err()
                    .map_or_else(|_| "halted".into(), |e| e.to_string())
            })
        })
    }
}

/// Whether a valid `inbound.args` reads `$chat`, so that each chat is polled on its own.
pub fn polls_each_chat(args: &str) -> bool {
    let others: Vec<_> = vars::POLL
        .iter()
        .copied()
        .filter(|var| *var != "$chat")
        .collect();
    args.contains("$chat") && Filter::compile(args, &others).is_err()
}

fn syntax_errors(error: load::Error<&str>) -> Vec<String> {
    let expected = |what: &str, found: &str| match found {
        "" => format!("expected {what} at the end"),
        _ => format!(
            "expected {what} at `{}`",
            crate::domain::text::clip(found, 24)
        ),
    };
    match error {
        load::Error::Io(_) => vec!["a filter cannot import modules".into()],
        load::Error::Lex(errors) => errors
            .iter()
            .map(|(what, found)| expected(what.as_str(), found))
            .collect(),
        load::Error::Parse(errors) => errors
            .iter()
            .map(|(what, found)| expected(what.as_str(), found))
            .collect(),
    }
}

fn join(errors: impl Iterator<Item = String>) -> String {
    errors.collect::<Vec<_>>().join("; ")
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
    fn only_a_real_use_of_chat_polls_each_chat() {
        assert!(polls_each_chat(r#"{room: "r\($chat)"}"#));
        assert!(!polls_each_chat(r#"{note: "$chat"}"#));
    }
}
