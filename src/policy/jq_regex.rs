//! Finds the regular expressions that a jq filter has as plain strings.

use jaq_core::load::lex::{Lexer, StrPart, Tok, Token};

/// Each function that takes a pattern first, with the position of its flags.
const FUNCTIONS: &[(&str, usize)] = &[
    ("capture", 1),
    ("gsub", 2),
    ("match", 1),
    ("matches", 1),
    ("scan", 1),
    ("split", 1),
    ("splits", 1),
    ("sub", 2),
    ("test", 1),
];

pub struct LiteralRegex {
    pub pattern: String,
    pub flags: String,
}

pub fn literal_regexes(code: &str) -> Vec<LiteralRegex> {
    let tokens = Lexer::new(code).lex().unwrap_or_default();
    let mut found = Vec::new();
    collect(&tokens, &[], &mut found);
    found
}

/// `redefined` are the names of the functions that the filter defines itself.
fn collect<'a>(tokens: &[Token<&'a str>], redefined: &[&'a str], found: &mut Vec<LiteralRegex>) {
    let mut redefined = redefined.to_vec();
    let mut previous = "";
    for Token(text, kind) in tokens {
        match kind {
            Tok::Word if previous == "def" => redefined.push(text),
            Tok::Block(inner) => {
                if text.starts_with('(') && !redefined.contains(&previous) {
                    found.extend(regex_of_call(previous, inner));
                }
                collect(inner, &redefined, found);
            }
            Tok::Str(parts) => {
                for part in parts {
                    if let StrPart::Term(term) = part {
                        collect(std::slice::from_ref(term), &redefined, found);
                    }
                }
            }
            _ => {}
        }
        previous = text;
    }
}

/// `block` is what follows the opening bracket, and ends with the closing one.
fn regex_of_call(function: &str, block: &[Token<&str>]) -> Option<LiteralRegex> {
    let (_, flags_position) = FUNCTIONS.iter().find(|(name, _)| *name == function)?;
    let (_, inner) = block.split_last()?;
    let arguments: Vec<_> = inner.split(|Token(text, _)| *text == ";").collect();
    let flags = match arguments.get(*flags_position) {
        Some(flags) => literal(flags).unwrap_or_default(),
        // With one argument, `split` takes plain text.
        None if function == "split" => return None,
        None => String::new(),
    };
    let pattern = literal(arguments.first()?)?;
    Some(LiteralRegex { pattern, flags })
}

fn literal(argument: &[Token<&str>]) -> Option<String> {
    let [Token(_, Tok::Str(parts))] = argument else {
        return None;
    };
    let mut text = String::new();
    for part in parts {
        match part {
            StrPart::Str(plain) => text.push_str(plain),
            StrPart::Char(escaped) => text.push(*escaped),
            StrPart::Term(_) => return None,
        }
    }
    Some(text)
}
