//! Rebuilds a call's arguments from what the caller may send and what is pinned.

use std::{borrow::Cow, slice};

use indexmap::IndexMap;
use serde_json::{Value, value::RawValue};

use super::schema;
use crate::{
    domain::{json::on_one_line, text::clip},
    policy::pin::{self, Pins},
};

/// How many bytes we reserve for the pins that are added to a call's arguments.
const SPACE_FOR_PINS: usize = 64;

/// A refusal quotes at most this much of the name of an argument.
const MAX_QUOTED_NAME_LENGTH: usize = 80;

/// The arguments of one object. A call that has any other argument is refused.
#[derive(Debug)]
pub struct AllowedArguments(IndexMap<String, Argument>);

#[derive(Debug)]
enum Argument {
    /// The caller chooses the value.
    Free,
    /// This value is sent, whatever the caller sends.
    Pinned(Value),
    /// An object of which some part is pinned, or of which only some parts are allowed.
    Nested(AllowedArguments),
}

impl AllowedArguments {
    /// `root` is the tool's schema. A caller may send an argument only if each of `allow_lists`
    /// allows it. These lists hold dotted paths.
    pub fn new(root: &Value, pins: &Pins, allow_lists: &[&[String]]) -> Self {
        let builder = Builder {
            root,
            pins,
            allow_lists,
        };
        builder.object(&[], &[root])
    }

    /// Whether a caller could choose the value at a pin's path. If the tool declares that argument,
    /// it is also a bypass when the pin would not be sent.
    pub fn can_bypass_pin(&self, path: &[String], is_declared: bool) -> bool {
        let Some((name, rest)) = path.split_first() else {
            return is_declared;
        };
        match self.0.get(name) {
            None => is_declared,
            Some(Argument::Free) => true,
            Some(Argument::Pinned(_)) => false,
            Some(Argument::Nested(inner)) => {
                rest.is_empty() || inner.can_bypass_pin(rest, is_declared)
            }
        }
    }

    /// The tool's schema with only what a caller can send.
    pub fn visible_schema(&self, root: &Value) -> Value {
        let is_free = |name: &String| matches!(self.0.get(name), Some(Argument::Free));
        if let Some(whole) = root.as_object()
            && schema::declared_arguments(root).all(is_free)
        {
            let mut whole = whole.clone();
            schema::close(&mut whole);
            return whole.into();
        }
        let mut visible = self.visible_object_schema(root, &[root]);
        schema::drop_unused_definitions(&mut visible);
        visible
    }

    fn visible_object_schema(&self, root: &Value, schemas: &[&Value]) -> Value {
        let mut visible = schema::flatten(root, schemas);
        let declared = schema::properties(root, schemas);
        if let Some(Value::Object(properties)) = visible.get_mut("properties") {
            properties.retain(|name, _| self.is_visible(name));
            for (name, property) in properties {
                if let Some(Argument::Nested(inner)) = self.0.get(name) {
                    *property = inner.visible_object_schema(root, &declared[name]);
                }
            }
        }
        if let Some(Value::Array(required)) = visible.get_mut("required") {
            required.retain(|name| name.as_str().is_some_and(|name| self.is_visible(name)));
        }
        visible.into()
    }

    fn is_visible(&self, name: &str) -> bool {
        matches!(self.0.get(name), Some(Argument::Free | Argument::Nested(_)))
    }

    /// The arguments to send, as one line of JSON, or why the call is refused.
    pub fn rebuild(&self, sent: Option<&str>, chat: Option<&str>) -> Result<String, String> {
        let mut out = String::with_capacity(sent.map_or(0, str::len) + SPACE_FOR_PINS);
        self.write_object(sent, chat, "", &mut out)?;
        Ok(out)
    }

    /// Free values stay raw, so that a 30-digit integer arrives as it was sent. Keys are decoded
    /// and written again, so that the server cannot read an escaped or repeated key differently
    /// from us. `prefix` is the dotted path of this object with a final dot, or empty at the top.
    fn write_object(
        &self,
        sent: Option<&str>,
        chat: Option<&str>,
        prefix: &str,
        out: &mut String,
    ) -> Result<(), String> {
        let sent = parse_object(sent, prefix)?;
        if let Some(unknown) = sent.keys().find(|name| !self.0.contains_key(*name)) {
            return Err(self.not_allowed_message(prefix, unknown));
        }
        out.push('{');
        for (name, argument) in &self.0 {
            let sent_value = sent.get(name).map(|raw| raw.get());
            if sent_value.is_none() && !argument.contains_pin() {
                continue;
            }
            if !out.ends_with('{') {
                out.push(',');
            }
            out.push_str(&Value::from(name.as_str()).to_string());
            out.push(':');
            match argument {
                Argument::Free => write_on_one_line(sent_value.unwrap_or("null"), out),
                Argument::Pinned(value) => write_pin(value, chat, out)?,
                Argument::Nested(inner) => {
                    inner.write_object(sent_value, chat, &format!("{prefix}{name}."), out)?;
                }
            }
        }
        out.push('}');
        Ok(())
    }

    fn not_allowed_message(&self, prefix: &str, name: &str) -> String {
        let names = self.0.keys().map(String::as_str);
        let allowed: Vec<_> = names.filter(|name| self.is_visible(name)).collect();
        format!(
            "the argument `{prefix}{}` is not allowed; allowed: [{}]",
            clip(name, MAX_QUOTED_NAME_LENGTH),
            allowed.join(", ")
        )
    }
}

impl Argument {
    fn contains_pin(&self) -> bool {
        match self {
            Self::Free => false,
            Self::Pinned(_) => true,
            Self::Nested(inner) => inner.0.values().any(Self::contains_pin),
        }
    }
}

/// An object that is null, or that was not sent, counts as empty.
fn parse_object<'a>(
    sent: Option<&'a str>,
    prefix: &str,
) -> Result<IndexMap<String, &'a RawValue>, String> {
    match serde_json::from_str::<Option<_>>(sent.unwrap_or("null")) {
        Ok(fields) => Ok(fields.unwrap_or_default()),
        Err(_) => {
            let path = prefix.strip_suffix('.').unwrap_or("arguments");
            Err(format!("`{path}` must be a JSON object"))
        }
    }
}

fn write_on_one_line(json: &str, out: &mut String) {
    match on_one_line(json.as_bytes()) {
        Cow::Borrowed(_) => out.push_str(json),
        Cow::Owned(line) => out.push_str(&String::from_utf8_lossy(&line)),
    }
}

fn write_pin(value: &Value, chat: Option<&str>, out: &mut String) -> Result<(), String> {
    let json = if pin::uses_chat(value) {
        let chat =
            chat.ok_or("this scope is pinned to a chat, and the group has none on its skill")?;
        pin::with_chat(value, chat).to_string()
    } else {
        value.to_string()
    };
    out.push_str(&json);
    Ok(())
}

/// Walks a tool's schema and decides what each argument is.
struct Builder<'a> {
    root: &'a Value,
    pins: &'a Pins,
    allow_lists: &'a [&'a [String]],
}

impl Builder<'_> {
    /// The arguments of the object at `path`, which `schemas` describe.
    fn object(&self, path: &[String], schemas: &[&Value]) -> AllowedArguments {
        let mut arguments = IndexMap::new();
        for (name, inner_schemas) in schema::properties(self.root, schemas) {
            let inner_path = [path, slice::from_ref(name)].concat();
            if let Some(argument) = self.argument(&inner_path, &inner_schemas) {
                arguments.insert(name.clone(), argument);
            }
        }
        AllowedArguments(arguments)
    }

    /// Returns `None` if the argument at `path` is not allowed.
    fn argument(&self, path: &[String], schemas: &[&Value]) -> Option<Argument> {
        if let Some(value) = self.pins.0.get(path) {
            return Some(Argument::Pinned(value.clone()));
        }
        if self.pins.paths().any(|pinned| pinned.starts_with(path)) {
            // An object that declares no properties may still accept the pinned argument. We
            // cannot tell, so the whole object is not allowed.
            if schema::properties(self.root, schemas).is_empty() {
                return None;
            }
            return Some(Argument::Nested(self.object(path, schemas)));
        }
        let dotted = path.join(".");
        let lists = self.allow_lists;
        if lists.iter().all(|list| allows_all_of(list, &dotted)) {
            Some(Argument::Free)
        } else if lists.iter().all(|list| allows_some_of(list, &dotted)) {
            Some(Argument::Nested(self.object(path, schemas)))
        } else {
            None
        }
    }
}

/// Whether the list names the argument at the dotted `path`, or an object that contains it.
fn allows_all_of(list: &[String], path: &str) -> bool {
    list.iter()
        .any(|allowed| allowed == path || is_inside(path, allowed))
}

/// Whether the list allows the argument at the dotted `path`, or at least something inside it.
fn allows_some_of(list: &[String], path: &str) -> bool {
    allows_all_of(list, path) || list.iter().any(|allowed| is_inside(allowed, path))
}

/// Whether the dotted path `inner` leads to something inside the object at `outer`.
fn is_inside(inner: &str, outer: &str) -> bool {
    inner
        .strip_prefix(outer)
        .is_some_and(|rest| rest.starts_with('.'))
}
