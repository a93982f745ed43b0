//! The JSON-RPC messages of a client, and ours to it.

use bytes::Bytes;
use rmcp::model::ProtocolVersion;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json, value::RawValue};

use crate::{
    domain::text::clip,
    mcp::{Json, rpc},
};

/// From 2026-07-28, the results of these say how long they may be cached.
const CACHEABLE: [&str; 6] = [
    "server/discover",
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
    "resources/read",
];

const OPENING: &[u8] = br#"{"jsonrpc":"2.0","id":"#;

/// Both come back in every answer and notification.
const MAX_ID: usize = 256;

#[derive(Deserialize)]
pub struct Message {
    pub id: Option<Box<RawValue>>,
    pub method: Option<String>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub params: Params,
}

/// All that any method takes. Nothing else of a request goes any further.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Params {
    pub name: Option<String>,
    pub arguments: Option<Box<RawValue>>,
    pub uri: Option<String>,
    pub protocol_version: Option<String>,
    pub request_id: Option<Box<RawValue>>,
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

impl Params {
    /// What a request about resources or prompts may say.
    pub fn relayed(&self) -> Result<Value, Value> {
        let arguments = self
            .arguments
            .as_ref()
            .map(|raw| serde_json::from_str::<Value>(raw.get()))
            .transpose();
        let arguments = arguments
            .map_err(|error| rpc::error(rpc::INVALID_PARAMS, &format!("`arguments`: {error}")))?;
        let Self {
            name,
            uri,
            reference,
            argument,
            context,
            ..
        } = self;
        Ok(json!({
            "name": name, "uri": uri, "arguments": arguments, "ref": reference, "argument": argument, "context": context,
        }))
    }
}

fn null_as_default<'de, D: serde::Deserializer<'de>, T: Default + Deserialize<'de>>(
    input: D,
) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

pub fn notification(method: &str, params: &Value) -> Bytes {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
        .to_string()
        .into()
}

fn unsupported(version: &str) -> Value {
    let data = json!({"supported": ProtocolVersion::KNOWN_VERSIONS, "requested": version});
    json!({"code": rpc::UNSUPPORTED_VERSION, "message": "unsupported protocol version", "data": data})
}

pub fn check_version(version: Option<&str>) -> Result<(), Value> {
    let unknown = |version: &&str| {
        ProtocolVersion::KNOWN_VERSIONS
            .iter()
            .all(|known| known.as_str() != *version)
    };
    version
        .filter(unknown)
        .map_or(Ok(()), |version| Err(unsupported(version)))
}

/// Whether a revision is 2026-07-28 or later, where each request stands alone.
pub fn is_stateless(version: Option<&str>) -> bool {
    version >= Some(ProtocolVersion::NO_INITIALIZE.as_str())
}

pub fn incomplete() -> Value {
    rpc::error(
        rpc::INVALID_PARAMS,
        "from 2026-07-28, `_meta` must hold the protocol version and the client's capabilities",
    )
}

/// A message, a batch of them, or the response to something that is neither.
pub fn parse(body: &[u8]) -> Result<(Vec<Message>, bool), Bytes> {
    let batch = body.trim_ascii_start().starts_with(b"[");
    let parsed: Result<Vec<Message>, _> = if batch {
        serde_json::from_slice(body)
    } else {
        serde_json::from_slice(body).map(|one| vec![one])
    };
    let (code, why) = match parsed {
        Ok(messages)
            if messages
                .iter()
                .any(|message| message.id.is_none() && message.method.is_none()) =>
        {
            (rpc::INVALID_REQUEST, "a message needs a `method`".into())
        }
        Ok(messages) if messages.iter().any(Message::has_long_id) => (
            rpc::INVALID_REQUEST,
            format!("an id or a progress token may have at most {MAX_ID} bytes"),
        ),
        Ok(messages) if (1..=64).contains(&messages.len()) => return Ok((messages, batch)),
        Ok(_) => (
            rpc::INVALID_REQUEST,
            "a batch must hold 1 to 64 messages".into(),
        ),
        Err(error) => (
            if error.is_data() {
                rpc::INVALID_REQUEST
            } else {
                rpc::PARSE_ERROR
            },
            error.to_string(),
        ),
    };
    #[derive(Deserialize)]
    struct Id {
        id: Box<RawValue>,
    }
    let id = serde_json::from_slice::<Id>(body)
        .ok()
        .map(|message| message.id)
        .filter(|id| !batch && id.get().len() <= MAX_ID);
    let unread = Message {
        id,
        method: None,
        params: Params::default(),
    };
    Err(unread.response(Err(rpc::error(code, &clip(&why, 200)))))
}

impl Message {
    fn has_long_id(&self) -> bool {
        let token = self
            .params
            .meta
            .progress_token
            .as_ref()
            .map_or(0, |token| token.to_string().len());
        self.id.as_ref().map_or(0, |id| id.get().len()).max(token) > MAX_ID
    }

    pub fn is(&self, method: &str) -> bool {
        self.method.as_deref() == Some(method)
    }

    pub fn is_stateless(&self) -> bool {
        is_stateless(self.params.meta.version.as_deref())
    }

    pub fn check_meta(&self) -> Result<(), Value> {
        check_version(self.params.meta.version.as_deref())?;
        if self.is_stateless() && self.params.meta.capabilities.is_none() {
            Err(incomplete())
        } else {
            Ok(())
        }
    }

    /// The code in a response to this message, if that is an error.
    pub fn error_code(&self, response: &[u8]) -> Option<i64> {
        let after_id = response.get(OPENING.len() + self.id.as_ref()?.get().len()..)?;
        let error = after_id.strip_prefix(br#","error":"#)?.strip_suffix(b"}")?;
        serde_json::from_slice::<Value>(error).ok()?["code"].as_i64()
    }

    pub fn response(&self, outcome: Result<Json, Value>) -> Bytes {
        let id = self.id.as_ref().map_or("null", |id| id.get());
        let (key, value) = match outcome {
            Ok(result) if self.is_stateless() => ("result", self.completed(result)),
            Ok(result) => ("result", result),
            Err(error) => ("error", error.into()),
        };
        [
            OPENING,
            id.as_bytes(),
            b",\"",
            key.as_bytes(),
            b"\":",
            &value.0,
            b"}",
        ]
        .concat()
        .into()
    }

    /// Puts in front of a result the fields that this client requires and an older server leaves out.
    fn completed(&self, result: Json) -> Json {
        let Ok(fields) = result.parse::<std::collections::HashMap<String, IgnoredAny>>() else {
            return result;
        };
        let required = [
            ("resultType", r#""complete""#),
            ("ttlMs", "0"),
            ("cacheScope", r#""private""#),
        ];
        let required = required.iter().take(
            if self
                .method
                .as_deref()
                .is_some_and(|method| CACHEABLE.contains(&method))
            {
                3
            } else {
                1
            },
        );
        let added: Vec<_> = required
            .filter(|(key, _)| !fields.contains_key(*key))
            .map(|(key, value)| format!(r#""{key}":{value}"#))
            .collect();
        let comma = if added.is_empty() || fields.is_empty() {
            ""
        } else {
            ","
        };
        Json(
            [
                b"{",
                added.join(",").as_bytes(),
                comma.as_bytes(),
                &result.0[1..],
            ]
            .concat()
            .into(),
        )
    }
}
