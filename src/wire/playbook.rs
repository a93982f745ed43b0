//! Reads the front matter of a playbook: a folder with a SKILL.md, in the Agent Skills format
//! (<https://agentskills.io/specification>).

use std::{collections::HashMap, fmt};

use unicode_normalization::UnicodeNormalization;
use yaml_rust2::{
    Event, ScanError,
    parser::Parser,
    scanner::{Marker, TScalarStyle},
};

use super::text::without_byte_order_mark;

pub const FILE: &str = "SKILL.md";

/// The most that a group has from its config, and also the most of its own that are listed.
pub const MAX_PLAYBOOKS: usize = 200;

/// The front matter must end within this much of the file.
pub const MAX_FRONT_MATTER_BYTES: usize = 16 << 10;

const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 1024;
const MAX_COMPATIBILITY_CHARS: usize = 500;

const FENCE: &str = "---";

#[derive(Debug)]
pub struct FrontMatter {
    /// A playbook can be used without a valid name, under that of its folder.
    pub name: Result<String, Mistake>,
    pub description: String,
    /// Where it departs from the specification, and can be used all the same.
    pub warnings: Vec<Mistake>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Mistake {
    /// Counted from 1.
    pub line: usize,
    pub message: String,
}

impl Mistake {
    pub fn new(line: usize, message: impl Into<String>) -> Self {
        Self {
            line,
            message: message.into(),
        }
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.message)
    }
}

/// The value of a key at the top level.
struct Field {
    line: usize,
    /// Absent for a list, a table or an alias.
    text: Option<String>,
}

type Fields = HashMap<String, Field>;

/// `text` is a SKILL.md, or its start. `folder` is the name of the folder that holds it.
pub fn parse(text: &str, folder: &str) -> Result<FrontMatter, Mistake> {
    let mut warnings = Vec::new();
    let lines = find_front_matter(text)?;
    let fields = read_leniently(lines.clone(), &mut warnings)?;
    let (line, description) = required(&fields, "description")?;
    let before_comment = format!("description: {description} #");
    if lines.iter().any(|it| it.starts_with(&before_comment)) {
        let message = "in YAML, \" #\" starts a comment; put quotes around a value that holds it";
        warnings.push(Mistake::new(line, message));
    }
    if description.chars().count() > MAX_DESCRIPTION_CHARS {
        let message = format!("`description` is cut at {MAX_DESCRIPTION_CHARS} characters");
        warnings.push(Mistake::new(line, message));
    }
    if let Ok((line, text)) = required(&fields, "compatibility")
        && text.chars().count() > MAX_COMPATIBILITY_CHARS
    {
        let message = format!("`compatibility` has over {MAX_COMPATIBILITY_CHARS} characters");
        warnings.push(Mistake::new(line, message));
    }
    Ok(FrontMatter {
        name: read_name(&fields, folder, &mut warnings),
        description: description.chars().take(MAX_DESCRIPTION_CHARS).collect(),
        warnings,
    })
}

/// The lines before the closing fence. The opening one stays, so that their numbers do too.
fn find_front_matter(text: &str) -> Result<Vec<String>, Mistake> {
    let text = without_byte_order_mark(text);
    let start = &text[..text.floor_char_boundary(MAX_FRONT_MATTER_BYTES)];
    let start = start.replace("\r\n", "\n");
    let mut lines: Vec<String> = start.split(['\n', '\r']).map(String::from).collect();
    let is_fence = |line: &String| line.trim_end() == FENCE;
    if !lines.first().is_some_and(is_fence) {
        let message = "the file must start with `---`, then `name:` and `description:`, then `---`";
        return Err(Mistake::new(1, message));
    }
    let Some(count) = lines.iter().skip(1).position(is_fence) else {
        let limit = MAX_FRONT_MATTER_BYTES >> 10;
        let message = format!("no line `---` ends the front matter within {limit} KiB");
        return Err(Mistake::new(1, message));
    };
    lines.truncate(count + 1);
    Ok(lines)
}

/// Many published playbooks have a colon in a description without quotes, which YAML forbids.
fn read_leniently(mut lines: Vec<String>, warnings: &mut Vec<Mistake>) -> Result<Fields, Mistake> {
    let mistake = match read_fields(&lines) {
        Ok(fields) => return Ok(fields),
        Err(mistake) => mistake,
    };
    if let Some(line) = lines.get_mut(mistake.line.saturating_sub(1))
        && let Some(value) = line.strip_prefix("description: ").map(str::trim)
        && value.contains(": ")
        && !value.starts_with(['"', '\''])
    {
        *line = format!("description: '{}'", value.replace('\'', "''"));
        let message = "in YAML, a value that holds \": \" needs quotes";
        warnings.push(Mistake::new(mistake.line, message));
        return read_fields(&lines);
    }
    Err(mistake)
}

/// Aliases are not expanded, so that a small file cannot take much memory.
fn read_fields(lines: &[String]) -> Result<Fields, Mistake> {
    let yaml = lines.join("\n") + "\n";
    let mut parser = Parser::new_from_str(&yaml);
    let mut fields = Fields::new();
    let mut depth = 0usize;
    let mut key: Option<Field> = None;
    loop {
        let (event, marker) = parser.next_token().map_err(not_yaml)?;
        let is_top_level = depth == 1;
        let text = match event {
            Event::StreamEnd => return Ok(fields),
            Event::SequenceStart(..) if depth == 0 => {
                let message = "the front matter must be lines of `key: value`";
                return Err(Mistake::new(marker.line(), message));
            }
            Event::MappingStart(..) | Event::SequenceStart(..) => {
                depth += 1;
                None
            }
            Event::MappingEnd | Event::SequenceEnd => {
                depth = depth.saturating_sub(1);
                continue;
            }
            Event::Scalar(text, TScalarStyle::Plain, ..) if matches!(&*text, "~" | "null") => {
                Some(String::new())
            }
            Event::Scalar(text, ..) => Some(text),
            Event::Alias(_) => None,
            _ => continue,
        };
        if is_top_level {
            add_node(&mut fields, &mut key, text, marker)?;
        }
    }
}

/// The nodes of a table are its keys and its values, in turn.
fn add_node(
    fields: &mut Fields,
    open_key: &mut Option<Field>,
    text: Option<String>,
    marker: Marker,
) -> Result<(), Mistake> {
    let Some(key) = open_key.take() else {
        let line = marker.line();
        *open_key = Some(Field { line, text });
        return Ok(());
    };
    let line = key.line;
    if let Some(name) = key.text
        && fields.insert(name, Field { line, text }).is_some()
    {
        return Err(Mistake::new(line, "this key is given twice"));
    }
    Ok(())
}

fn not_yaml(error: ScanError) -> Mistake {
    let message = format!("the front matter is not valid YAML: {}", error.info());
    Mistake::new(error.marker().line(), message)
}

/// The line and the text of a field that must not be blank.
fn required<'a>(fields: &'a Fields, key: &str) -> Result<(usize, &'a str), Mistake> {
    let missing = || Mistake::new(1, format!("the front matter has no `{key}`"));
    let field = fields.get(key).ok_or_else(missing)?;
    let mistake = |what: &str| Mistake::new(field.line, format!("`{key}` {what}"));
    match field.text.as_deref().map(str::trim) {
        None => Err(mistake("must be text; put it in quotes")),
        Some("") => Err(mistake("is empty")),
        Some(text) => Ok((field.line, text)),
    }
}

fn read_name(
    fields: &Fields,
    folder: &str,
    warnings: &mut Vec<Mistake>,
) -> Result<String, Mistake> {
    let (line, name) = required(fields, "name")?;
    let name: String = name.nfkc().collect();
    let is_word = |word: &str| !word.is_empty() && word.chars().all(char::is_alphanumeric);
    let is_valid = name.split('-').all(is_word)
        && name == name.to_lowercase()
        && name.chars().count() <= MAX_NAME_CHARS;
    if !is_valid {
        let message = format!(
            "`name` must be 1 to {MAX_NAME_CHARS} lowercase letters and digits, with single \
             hyphens between them"
        );
        return Err(Mistake::new(line, message));
    }
    // Nix puts a hash before the name of a folder that it copies to its store.
    let folder: String = folder.nfkc().collect();
    if folder != name && !folder.ends_with(&format!("-{name}")) {
        warnings.push(Mistake::new(line, "`name` should be that of the folder"));
    }
    Ok(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_fields(fields: &str) -> Result<FrontMatter, Mistake> {
        parse(&format!("---\n{fields}\n---\nKnead.\n---\n"), "bread")
    }

    #[test]
    fn every_way_to_write_a_description_is_read() {
        for (written, warnings) in [
            ("Bakes bread.", 0),
            ("\"Bakes bread.\" # a comment", 0),
            (">-\n  Bakes\n  bread.", 0),
            ("Bakes bread. In tin #2", 1),
            ("|\n  Bakes bread.", 0),
            ("Bakes bread.\nmetadata:\n  name: x\n  description: y", 0),
            ("Bakes bread.\nallowed-tools: [Read, {a: b}]", 0),
            ("Bakes bread. Use when: it's Sunday", 1),
        ] {
            let read = with_fields(&format!("name: bread\ndescription: {written}")).unwrap();
            assert_eq!(read.name.as_deref(), Ok("bread"));
            assert!(read.description.starts_with("Bakes bread."), "{read:?}");
            assert_eq!(read.warnings.len(), warnings, "{read:?}");
        }
    }

    #[test]
    fn a_byte_order_mark_and_any_line_end_make_no_difference() {
        for end in ["\r\n", "\r"] {
            let text = "\u{feff}--- \nname: bread\ndescription: >\n  a\n  b\n---";
            let read = parse(&text.replace('\n', end), "bread").unwrap();
            assert_eq!(read.description, "a b");
            assert_eq!(read.warnings, []);
        }
    }

    #[test]
    fn a_mistake_has_its_line() {
        let nested = format!("description: {}", "[".repeat(9000));
        let long = format!("description: {}", "a".repeat(MAX_FRONT_MATTER_BYTES));
        for (fields, line, words) in [
            ("name: bread", 1, "no `description`"),
            ("name: bread\ndescription:", 3, "is empty"),
            ("name: &a bread\ndescription: *a", 3, "must be text"),
            ("name: bread\ndescription: [a]", 3, "must be text"),
            ("name: a\nname: b", 3, "twice"),
            ("name: bread\ndescription: a\nlicense: b: c", 4, "YAML"),
            ("- description\n- a", 2, "key: value"),
            (&nested, 2, "YAML"),
            (&long, 1, "within 16 KiB"),
        ] {
            let mistake = with_fields(fields).unwrap_err();
            assert_eq!(mistake.line, line, "{mistake}");
            assert!(mistake.message.contains(words), "{mistake}");
        }
        assert_eq!(parse("# Bread", "bread").unwrap_err().line, 1);
    }

    #[test]
    fn a_name_follows_the_specification() {
        let name_of = |name: &str| {
            let fields = format!("name: '{name}'\ndescription: a");
            with_fields(&fields).unwrap().name
        };
        for name in ["pdf-2", "caffè", "面包"] {
            assert_eq!(name_of(name).as_deref(), Ok(name));
        }
        for name in ["PDF", "-a", "a-", "a--b", "a b", "../a", &"a".repeat(65)] {
            assert_eq!(name_of(name).unwrap_err().line, 2, "{name}");
        }
    }
}
