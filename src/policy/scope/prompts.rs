//! A scope's pins, applied to a prompt. They are enforced by the same code as those of a tool.

use serde_json::{Map, Value, json};

use super::arguments::AllowedArguments;
use crate::policy::pin::{PinTable, Pins};

/// The arguments to send for a prompt that declares the arguments `declared`, or why the request
/// is refused. Whatever else the caller `sent` is left out.
pub fn prompt_arguments(
    pins: &PinTable,
    declared: &[&str],
    sent: &Value,
    chat: Option<&str>,
) -> Result<Map<String, Value>, String> {
    let properties: Map<_, _> = declared
        .iter()
        .map(|name| (name.to_string(), json!({})))
        .collect();
    // A prompt's arguments are never nested, so each pin is for one whole argument.
    let pins = Pins(
        pins.iter()
            .map(|(name, value)| (vec![name.clone()], value.clone()))
            .collect(),
    );
    let allowed = AllowedArguments::new(&json!({"properties": properties}), &pins, &[]);

    let sent: Value = declared
        .iter()
        .filter_map(|name| Some((*name, sent.get(name)?.clone())))
        .collect();
    let rebuilt = allowed.rebuild(Some(&sent.to_string()), chat)?;
    let mut arguments: Map<String, Value> =
        serde_json::from_str(&rebuilt).map_err(|error| error.to_string())?;
    // MCP allows only strings here.
    for value in arguments.values_mut().filter(|value| !value.is_string()) {
        *value = value.to_string().into();
    }
    Ok(arguments)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pins_replace_what_was_sent_and_undeclared_arguments_are_left_out() {
        let Value::Object(pins) = json!({"room": "{chat}", "limit": 5, "unused": "x"}) else {
            panic!()
        };
        let declared = ["room", "limit", "topic"];
        let sent = json!({"room": "other", "topic": "bread", "extra": "x"});
        let arguments = prompt_arguments(&pins, &declared, &sent, Some("home")).unwrap();
        assert_eq!(
            Value::from(arguments),
            json!({"room": "home", "limit": "5", "topic": "bread"})
        );
        assert!(
            prompt_arguments(&pins, &declared, &sent, None)
                .unwrap_err()
                .contains("pinned to a chat")
        );
    }
}
