//! Tools on demand: when an engine gets `find_tools` and `call_tool` in place of a group's scoped
//! tools, and what those two answer.

mod answers;
mod search;
mod synonyms;

use serde_json::{Value, json};

pub use self::answers::{CALL_TOOL_USAGE, Query, has_failed, with_help};
use crate::wire::on_demand::{FIND_TOOLS, call_tool_definition};

/// With the host's and the engine's own tools, this is well below every provider's limit.
const MAX_LISTED_TOOLS: usize = 64;

const MAX_LISTED_BYTES: usize = 12_000;

/// The tools that a caller may call.
pub struct Listing {
    pub listed: Vec<Value>,
    pub on_demand: Vec<Value>,
}

impl Listing {
    pub fn whole(mut scoped: Vec<Value>, host: Vec<Value>) -> Self {
        scoped.extend(host);
        Self {
            listed: scoped,
            on_demand: Vec::new(),
        }
    }

    /// `context_tokens` is that of the group's model.
    pub fn for_engine(scoped: Vec<Value>, mut host: Vec<Value>, context_tokens: usize) -> Self {
        if !would_crowd(&scoped, context_tokens) {
            return Self::whole(scoped, host);
        }
        host.extend([find_tools_definition(), call_tool_definition()]);
        Self {
            listed: host,
            on_demand: scoped,
        }
    }
}

fn would_crowd(tools: &[Value], context_tokens: usize) -> bool {
    // At three bytes a token, this is an eighth of the context.
    let max_bytes = (context_tokens / 8 * 3).min(MAX_LISTED_BYTES);
    let sizes = tools.iter().map(|tool| answers::definition(tool).len());
    tools.len() > MAX_LISTED_TOOLS || sizes.sum::<usize>() > max_bytes
}

/// It is the same whatever is granted, so that a change of grants leaves a request's start alone.
fn find_tools_definition() -> Value {
    json!({
        "name": FIND_TOOLS,
        "description": "Get the definitions of more tools, to use with call_tool.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "query": {"type": "string", "description": "Tools' names, or English keywords, as in: update calendar event"},
            },
            "required": ["query"],
        },
        "annotations": {"readOnlyHint": true},
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tools_crowd_by_their_number_or_their_size_and_sooner_in_a_small_context() {
        let tools = |count, bytes| vec![json!({"description": "x".repeat(bytes)}); count];
        assert!(!would_crowd(&tools(64, 1), 200_000));
        assert!(would_crowd(&tools(65, 1), 200_000));
        assert!(!would_crowd(&tools(10, 1000), 200_000));
        assert!(would_crowd(&tools(12, 1000), 200_000));
        assert!(!would_crowd(&tools(2, 1000), 8192));
        assert!(would_crowd(&tools(3, 1000), 8192));
    }
}
