//! From a file to a value, and back from a key to where it is written.

use std::{
    collections::{HashMap, HashSet},
    fs::OpenOptions,
    io::{
        Read, {self},
    },
    ops::Range,
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use indexmap::IndexMap;
use serde_json::{Value, value::RawValue};
use toml::de::{DeTable, DeValue};

use crate::config::key::{
    Key, {self},
};

const MAX_BYTES: u64 = 16 << 20;
pub const MAX_NESTING: usize = 32;

/// Where each key's name and its value are written.
pub type Spans = HashMap<Key, [Range<usize>; 2]>;

/// A fault in the syntax, and where it is.
pub type Fault = (Range<usize>, String);

/// Reads a regular file as text, without a byte order mark and with Unix line ends.
pub fn read(path: &Path) -> io::Result<String> {
    // Opening a FIFO would otherwise wait for a writer.
    let file = OpenOptions::new()
        .read(true)
        .custom_flags(rustix::fs::OFlags::NONBLOCK.bits() as i32)
        .open(path)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    if file.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(io::Error::other(format!(
            "it is larger than the limit of {} MiB",
            MAX_BYTES >> 20
        )));
    }
    let text = String::from_utf8(bytes)
        .map_err(|error| io::Error::other(format!("it is not UTF-8: {error}")))?;
    Ok(text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n"))
}

/// As much of a TOML document as can be read.
pub fn toml(text: &str) -> (Value, Vec<Fault>) {
    let (table, errors) = DeTable::parse_recoverable(text);
    let mut faults = errors
        .iter()
        .map(|error| (error.span().unwrap_or(0..0), error.message().into()))
        .collect();
    (
        from_toml(DeValue::Table(table.into_inner()), 0..0, 0, &mut faults),
        faults,
    )
}

/// One TOML value, such as `["a", "b"]`.
pub fn toml_value(text: &str) -> Option<Value> {
    let mut faults = vec![];
    let value = from_toml(
        DeValue::parse(text).ok()?.into_inner(),
        0..0,
        0,
        &mut faults,
    );
    faults.is_empty().then_some(value)
}

fn from_toml(value: DeValue, span: Range<usize>, depth: usize, faults: &mut Vec<Fault>) -> Value {
    let mut inner = |item: toml::Spanned<DeValue>| {
        let span = item.span();
        from_toml(item.into_inner(), span, depth + 1, faults)
    };
    let read = match value {
        _ if depth > MAX_NESTING => Err(too_deep()),
        DeValue::String(text) => Ok(text.into()),
        DeValue::Boolean(yes) => Ok(yes.into()),
        DeValue::Datetime(time) => Ok(time.to_string().into()),
        DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
            .map(Into::into)
            .map_err(|_| "this integer does not fit in 64 bits".into()),
        DeValue::Float(number) => (number
            .as_str()
            .parse()
            .ok()
            .and_then(serde_json::Number::from_f64))
        .map(Into::into)
        .ok_or_else(|| "this number is not finite".into()),
        DeValue::Array(items) => Ok(items.into_iter().map(inner).collect()),
        DeValue::Table(table) => Ok(table
            .into_iter()
            .map(|(name, item)| (name.into_inner(), inner(item)))
            .collect()),
    };
    read.unwrap_or_else(|fault| {
        faults.push((span, fault));
        Value::Null
    })
}

pub fn json(text: &str) -> (Value, Vec<Fault>) {
    let (at, fault) = match serde_json::from_str::<Value>(text) {
        Ok(value) if nesting(&value) > MAX_NESTING => (0, too_deep()),
        Ok(value @ Value::Object(_)) => match repeated_key(text, &value) {
            Some(at) => (at, "this key is repeated further on".into()),
            None => return (value, vec![]),
        },
        Ok(_) => (0, "the file must hold one JSON object".into()),
        Err(error) => {
            let before: usize = text
                .split_inclusive('\n')
                .take(error.line().saturating_sub(1))
                .map(str::len)
                .sum();
            let message = error.to_string();
            (
                before + error.column().saturating_sub(1),
                message.split(" at line ").next().unwrap_or_default().into(),
            )
        }
    };
    (Value::Object(Default::default()), vec![(at..at, fault)])
}

/// serde_json keeps the last of two equal keys, and says nothing.
fn repeated_key(text: &str, value: &Value) -> Option<usize> {
    fn count(value: &Value) -> usize {
        value.as_object().map_or(0, |table| table.len()) + items(value).map(count).sum::<usize>()
    }
    let strings = regex::Regex::new(r#""([^"\\]|\\.)*"(\s*:\s*)?"#).ok()?;
    let keys = || {
        strings
            .find_iter(text)
            .filter(|string| !string.as_str().ends_with('"'))
    };
    if keys().count() == count(value) {
        return None;
    }
    let kept: HashSet<_> = json_spans(text, &[])
        .into_values()
        .map(|[_, value]| value.start)
        .collect();
    keys()
        .find(|key| !kept.contains(&key.end()))
        .map(|key| key.start())
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten().chain(
        value
            .as_object()
            .into_iter()
            .flat_map(|table| table.values()),
    )
}

fn nesting(value: &Value) -> usize {
    items(value)
        .map(|item| nesting(item) + 1)
        .max()
        .unwrap_or(0)
}

fn too_deep() -> String {
    format!("values are nested deeper than the limit of {MAX_NESTING}")
}

pub fn toml_spans(text: &str, root: &[String]) -> Spans {
    let (mut spans, document) = (
        Spans::new(),
        DeValue::Table(DeTable::parse_recoverable(text).0.into_inner()),
    );
    let mut open = vec![(root.to_vec(), &document)];
    while let Some((key, value)) = open.pop() {
        let named = value.as_table().into_iter().flatten();
        let named = named.map(|(name, item)| (name.get_ref().to_string(), name.span(), item));
        let listed = value.as_array().into_iter().flatten().enumerate();
        for (part, name, item) in
            named.chain(listed.map(|(at, item)| (at.to_string(), item.span(), item)))
        {
            let key = key::join(&key, &[&part]);
            spans.insert(key.clone(), [name, item.span()]);
            open.push((key, item.get_ref()));
        }
    }
    spans
}

pub fn json_spans(text: &str, root: &[String]) -> Spans {
    let (mut spans, mut open) = (Spans::new(), vec![(root.to_vec(), text)]);
    while let Some((key, json)) = open.pop() {
        let named = serde_json::from_str::<IndexMap<String, &RawValue>>(json).unwrap_or_default();
        let listed = serde_json::from_str::<Vec<&RawValue>>(json).unwrap_or_default();
        for (part, item) in named
            .into_iter()
            .chain((0..).map(|at: usize| at.to_string()).zip(listed))
        {
            let start = item.get().as_ptr().addr() - text.as_ptr().addr();
            let value = start..start + item.get().len();
            let before = text[..start]
                .trim_end()
                .strip_suffix(':')
                .map(str::trim_end);
            let name = before.and_then(|before| {
                Some(before.strip_suffix(&format!("\"{part}\""))?.len()..before.len())
            });
            let key = key::join(&key, &[&part]);
            spans.insert(key.clone(), [name.unwrap_or(value.clone()), value]);
            open.push((key, item.get()));
        }
    }
    spans
}
