//! Finds the servers in the JSON that READMEs show, as people paste it.

use std::sync::LazyLock;

use anyhow::{Result, anyhow, bail, ensure};
use indexmap::IndexMap;
use jsonc_parser::{ParseOptions, parse_to_serde_value};
use regex::Regex;
use serde_json::{Map, Value};

use crate::wire::text::BYTE_ORDER_MARK;

const URL_KEYS: [&str; 3] = ["url", "serverUrl", "httpUrl"];
const CODE_FENCE: &str = "```";

/// A line that stands for the reader's other servers.
static ELLIPSIS_LINE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^[ \t]*(\.\.\.|…)[^\n]*$").expect("the pattern is a constant")
});

#[derive(Default)]
pub struct PastedServer {
    /// Empty if the JSON has only the server's own keys.
    pub name: String,
    /// The program and its arguments. Empty for a remote server.
    pub words: Vec<String>,
    pub url: Option<String>,
    pub cwd: Option<String>,
    pub env: IndexMap<String, String>,
    pub headers: IndexMap<String, String>,
    pub has_env_file: bool,
    pub is_disabled: bool,
}

/// No error quotes the text, which may hold a secret.
pub fn servers(text: &str) -> Result<Vec<PastedServer>> {
    let mut servers = Vec::new();
    collect("", &parse(text)?, &mut servers)?;
    ensure!(
        !servers.is_empty(),
        "the JSON has no server: an object with a `command` or a `url`"
    );
    Ok(servers)
}

fn parse(text: &str) -> Result<Value> {
    let text = text.replace(BYTE_ORDER_MARK, "").replace('\u{a0}', " ");
    let text = ELLIPSIS_LINE.replace_all(inside_code_fence(&text), "");
    let text = text.trim().trim_matches(',');
    let options = ParseOptions::default();
    let as_whole = parse_to_serde_value(text, &options);
    let as_fragment = || parse_to_serde_value(&format!("{{{text}\n}}"), &options);
    let error = match as_whole {
        Ok(value) => return Ok(value),
        Err(error) => match as_fragment() {
            Ok(value) => return Ok(value),
            Err(other) if other.range().start > error.range().start => other,
            Err(_) => error,
        },
    };
    if text.contains(['“', '”']) {
        bail!("this is not JSON: it has curly quotes; replace them with straight ones");
    }
    Err(anyhow!(
        "this is not JSON: {} in line {}",
        error.kind().to_string().to_lowercase(),
        error.line_display()
    ))
}

/// The first fenced block that has JSON, without the name of its language. Without one, all of it.
fn inside_code_fence(text: &str) -> &str {
    let is_fenced = text
        .lines()
        .any(|line| line.trim_start().starts_with(CODE_FENCE));
    let blocks = text.split(CODE_FENCE).filter(|_| is_fenced);
    let mut blocks = blocks.enumerate().filter(|(_, block)| block.contains('{'));
    // The opening fence may have been left behind, so that the JSON is outside any block.
    let inside = blocks.clone().find(|(index, _)| index % 2 == 1);
    match inside.or_else(|| blocks.next()) {
        Some((_, block)) => block.trim_start_matches(|c: char| c.is_ascii_alphanumeric()),
        None => text,
    }
}

/// Each client has its own keys around the servers, so they are looked for at any depth.
fn collect(name: &str, value: &Value, servers: &mut Vec<PastedServer>) -> Result<()> {
    match value {
        // VS Code's questions to its user may have a `command` too.
        _ if name == "inputs" => {}
        Value::Object(keys) if is_server(keys) => servers.push(read_server(name, value)?),
        Value::Object(keys) => {
            for (name, value) in keys {
                collect(name, value, servers)?;
            }
        }
        Value::Array(items) => {
            for item in items {
                collect(item["name"].as_str().unwrap_or_default(), item, servers)?;
            }
        }
        _ => {}
    }
    Ok(())
}

fn is_server(keys: &Map<String, Value>) -> bool {
    let has_command = keys.get("command").is_some_and(|command| {
        command.is_string() || command.is_array() || command["path"].is_string()
    });
    has_command
        || URL_KEYS
            .iter()
            .any(|key| keys.get(*key).is_some_and(Value::is_string))
}

fn read_server(name: &str, keys: &Value) -> Result<PastedServer> {
    let url = URL_KEYS.iter().find_map(|key| keys[key].as_str());
    // Zed has the program, its arguments and its variables in an object of their own.
    let (command, process) = match &keys["command"] {
        nested @ Value::Object(_) => (&nested["path"], nested),
        command => (command, keys),
    };
    let mut words = match command.as_str() {
        Some(path) if path.starts_with(['/', '~']) && !process["args"].is_null() => {
            vec![path.into()]
        }
        _ => words_of(command)?,
    };
    words.extend(words_of(&process["args"])?);
    ensure!(
        url.is_some() || words.first().is_some_and(|program| !program.is_empty()),
        "a server's `command` is empty"
    );
    let mut env = table_of("env", process)?;
    env.extend(table_of("environment", process)?);
    Ok(PastedServer {
        name: name.into(),
        words,
        url: url.map(Into::into),
        cwd: keys["cwd"].as_str().map(Into::into),
        env,
        headers: table_of("headers", keys)?,
        has_env_file: keys["envFile"].is_string(),
        is_disabled: keys["disabled"] == true || keys["enabled"] == false,
    })
}

/// The items of a list, or the words of one string as a shell would split it.
fn words_of(value: &Value) -> Result<Vec<String>> {
    let words = match value {
        Value::Null => Some(Vec::new()),
        Value::Array(items) => Some(items.iter().map(text_of).collect()),
        // A backslash is part of a path on Windows, and a shell would drop it.
        Value::String(line) if line.contains('\\') => Some(vec![line.clone()]),
        Value::String(line) => shlex::split(line),
        _ => None,
    };
    words.ok_or_else(|| anyhow!("a server's `command` or `args` is not a list of words"))
}

fn table_of(key: &str, server: &Value) -> Result<IndexMap<String, String>> {
    match &server[key] {
        Value::Null => Ok(IndexMap::new()),
        Value::Object(table) => Ok(table
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| (name.clone(), text_of(value)))
            .collect()),
        _ => bail!("a server's `{key}` must be an object of names and values"),
    }
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}
