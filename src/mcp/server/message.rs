//! One JSON-RPC message from a client.

use serde::{Deserialize, Deserializer, de::IgnoredAny};
use serde_json::{Value, json, value::RawValue};

use super::revision;
use crate::mcp::{protocol, rpc};

/// A request has an id and a method. A notification has no id, and a response has no method.
#[derive(Deserialize)]
pub struct Message {
    pub id: Option<Box<RawValue>>,
    pub method: Option<String>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub params: Params,
}

/// The parameters of all the methods that we serve. Any other is dropped, and reaches no server.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Params {
    pub name: Option<String>,
    pub arguments: Option<Box<RawValue>>,
    pub uri: Option<String>,
    pub protocol_version: Option<String>,
    request_id: Option<Box<RawValue>>,
    #[serde(rename = "ref")]
    reference: Option<Box<Value>>,
    argument: Option<Box<Value>>,
    context: Option<Box<Value>>,
    pub notifications: Option<Box<Value>>,
    #[serde(rename = "_meta", default, deserialize_with = "null_as_default")]
    pub meta: Meta,
}

#[derive(Default, Deserialize)]
pub struct Meta {
    #[serde(rename = "progressToken")]
    pub progress_token: Option<Value>,
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    pub version: Option<String>,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    capabilities: Option<IgnoredAny>,
}

impl Message {
    pub fn has_method(&self, method: &str) -> bool {
        self.method.as_deref() == Some(method)
    }

    pub fn is_initialize(&self) -> bool {
        self.has_method(protocol::INITIALIZE)
    }

    /// Whether this is the notification that ends the handshake.
    pub fn is_initialized(&self) -> bool {
        self.has_method(protocol::INITIALIZED)
    }

    pub fn is_tool_call(&self) -> bool {
        self.has_method(protocol::CALL_TOOL)
    }

    pub fn is_listen(&self) -> bool {
        self.has_method("subscriptions/listen")
    }

    /// Whether this is a request that asks for notifications before its response.
    pub fn wants_notifications(&self) -> bool {
        let wants_progress = self.params.meta.progress_token.is_some() && self.is_tool_call();
        self.id.is_some() && (wants_progress || self.is_listen())
    }

    /// The id of the request that this message cancels, as JSON text.
    pub fn cancelled_id(&self) -> Option<&str> {
        if !self.has_method(protocol::CANCELLED) {
            return None;
        }
        self.params.request_id.as_deref().map(RawValue::get)
    }

    /// Whether the message names a revision in which each request stands alone.
    pub fn is_stateless(&self) -> bool {
        revision::is_stateless(self.params.meta.version.as_deref())
    }

    /// Checks that `_meta` names no unknown revision, and holds all that its revision requires.
    pub fn check_meta(&self) -> Result<(), Value> {
        let meta = &self.params.meta;
        revision::check_supported(meta.version.as_deref())?;
        if self.is_stateless() && meta.capabilities.is_none() {
            return Err(revision::incomplete_meta_error());
        }
        Ok(())
    }
}

impl Params {
    /// The arguments as the client wrote them.
    pub fn raw_arguments(&self) -> Option<&str> {
        self.arguments.as_deref().map(RawValue::get)
    }

    /// The parameters that a request about resources or prompts may have.
    pub fn for_resources_and_prompts(&self) -> Result<Value, Value> {
        let arguments: Value = serde_json::from_str(self.raw_arguments().unwrap_or("null"))
            .map_err(|error| rpc::error(rpc::INVALID_PARAMS, &format!("`arguments`: {error}")))?;
        Ok(json!({
            "name": self.name,
            "uri": self.uri,
            "arguments": arguments,
            "ref": self.reference,
            "argument": self.argument,
            "context": self.context,
        }))
    }
}

fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Default + Deserialize<'de>,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}
