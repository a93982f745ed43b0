//! Rebuilds a call's arguments from what the caller may send and what is pinned.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde_json::{Value, value::RawValue};

use super::schema;
use crate::{
    domain::{json::on_one_line, text::clip},
    policy::pin::{
        Pins, {self},
    },
};

/// The arguments of one object. One that is absent here refuses the call.
#[derive(Debug)]
pub struct Shape(IndexMap<String, Argument>);

#[derive(Debug)]
enum Argument {
    Free,
    Pinned(Value),
    /// An object with a pin or a list of arguments somewhere inside.
    Nested(Shape),
}

impl Shape {
    /// An argument must be in each of `lists`, which hold dotted paths.
    pub fn new(root: &Value, pins: &Pins, lists: &[&[String]]) -> Self {
        Self::at(root, &[root], &[], pins, lists)
    }

    fn at(
        root: &Value,
        nodes: &[&Value],
        parent: &[String],
        pins: &Pins,
        lists: &[&[String]],
    ) -> Self {
        let arguments = schema::properties(root, nodes)
            .into_iter()
            .filter_map(|(name, inner)| {
                let path = [parent, std::slice::from_ref(name)].concat();
                let dotted = path.join(".");
                let inside = |outer: &str, inner: &str| {
                    inner
                        .strip_prefix(outer)
                        .is_some_and(|rest| rest.starts_with('.'))
                };
                let whole = |list: &&[String]| {
                    list.iter()
                        .any(|item| *item == dotted || inside(item, &dotted))
                };
                let partly =
                    |list: &&[String]| whole(list) || list.iter().any(|item| inside(&dotted, item));
                let holds_pin = pins.0.keys().any(|pinned| pinned.starts_with(&path));
                let argument = match pins.0.get(&path) {
                    Some(value) => Argument::Pinned(value.clone()),
                    None if !holds_pin && lists.iter().all(whole) => Argument::Free,
                    // An object that declares nothing cannot be told from one that hides the pinned argument.
                    None if holds_pin && schema::properties(root, &inner).is_empty() => {
                        return None;
                    }
                    None if holds_pin || lists.iter().all(partly) => {
                        Argument::Nested(Self::at(root, &inner, &path, pins, lists))
                    }
                    None => return None,
                };
                Some((name.clone(), argument))
            });
        Self(arguments.collect())
    }

    /// Whether a caller could choose the value at a pin's path, or leave out one that the tool `takes`.
    pub fn lets_slip(&self, path: &[String], takes: bool) -> bool {
        match path
            .split_first()
            .and_then(|(name, rest)| Some((self.0.get(name)?, rest)))
        {
            Some((Argument::Pinned(_), _)) => false,
            Some((Argument::Nested(shape), rest)) if !rest.is_empty() => {
                shape.lets_slip(rest, takes)
            }
            Some(_) => true,
            None => takes,
        }
    }

    /// The tool's schema with only what a caller can send.
    pub fn shown(&self, root: &Value) -> Value {
        let open = |name: &String| matches!(self.0.get(name), Some(Argument::Free));
        if root.is_object() && schema::properties(root, &[root]).into_keys().all(open) {
            return root.clone();
        }
        let mut shown = self.shown_at(root, &[root]);
        schema::drop_unused_definitions(&mut shown);
        shown
    }

    fn shown_at(&self, root: &Value, nodes: &[&Value]) -> Value {
        let (mut flat, declared) = (
            schema::flattened(root, nodes),
            schema::properties(root, nodes),
        );
        if let Some(Value::Object(properties)) = flat.get_mut("properties") {
            properties.retain(|name, inner| match self.0.get(name) {
                Some(Argument::Nested(shape)) => {
                    *inner = shape.shown_at(root, &declared[name]);
                    true
                }
                argument => matches!(argument, Some(Argument::Free)),
            });
        }
        if let Some(Value::Array(required)) = flat.get_mut("required") {
            let argument = |name: &Value| self.0.get(name.as_str()?);
            required.retain(|name| {
                matches!(argument(name), Some(Argument::Free | Argument::Nested(_)))
            });
        }
        flat.into()
    }

    pub fn rebuild(&self, arguments: Option<&str>, chat: Option<&str>) -> Result<String, String> {
        let mut out = String::with_capacity(arguments.map_or(0, str::len) + 64);
        self.write(arguments, chat, "", &mut out)?;
        Ok(out)
    }

    /// Free values stay raw, so that a 30-digit integer arrives as it was sent. Keys are decoded
    /// and written afresh, so that no spelling or repetition of one can differ between readers.
    fn write(
        &self,
        sent: Option<&str>,
        chat: Option<&str>,
        parent: &str,
        out: &mut String,
    ) -> Result<(), String> {
        let sent: Option<IndexMap<String, &RawValue>> =
            serde_json::from_str(sent.unwrap_or("null")).map_err(|_| {
                format!(
                    "`{}` must be a JSON object",
                    parent.strip_suffix('.').unwrap_or("arguments")
                )
            })?;
        let sent = sent.unwrap_or_default();
        if let Some(unknown) = sent.keys().find(|name| !self.0.contains_key(*name)) {
            let open = self
                .0
                .iter()
                .filter(|(_, argument)| !matches!(argument, Argument::Pinned(_)));
            let open = open
                .map(|(name, _)| name.as_str())
                .collect::<Vec<_>>()
                .join(", ");
            return Err(format!(
                "the argument `{parent}{}` is not allowed; allowed: [{open}]",
                clip(unknown, 80)
            ));
        }
        out.push('{');
        for (name, argument) in &self.0 {
            let value = sent.get(name).map(|raw| raw.get());
            if value.is_none() && !argument.holds_pin() {
                continue;
            }
            if !out.ends_with('{') {
                out.push(',');
            }
            out.push_str(&Value::from(name.as_str()).to_string());
            out.push(':');
            match argument {
                Argument::Free => match on_one_line(value.unwrap_or("null").as_bytes()) {
                    Cow::Borrowed(_) => out.push_str(value.unwrap_or("null")),
                    Cow::Owned(joined) => out.push_str(&String::from_utf8_lossy(&joined)),
                },
                Argument::Nested(shape) => {
                    shape.write(value, chat, &format!("{parent}{name}."), out)?
                }
                Argument::Pinned(value) if pin::uses_chat(value) => {
                    let chat = chat.ok_or(
                        "this scope is pinned to a chat, and the group has none on its skill",
                    )?;
                    out.push_str(&pin::with_chat(value, chat).to_string());
                }
                Argument::Pinned(value) => out.push_str(&value.to_string()),
            }
        }
        out.push('}');
        Ok(())
    }
}

impl Argument {
    fn holds_pin(&self) -> bool {
        match self {
            Self::Free => false,
            Self::Pinned(_) => true,
            Self::Nested(shape) => shape.0.values().any(Self::holds_pin),
        }
    }
}
