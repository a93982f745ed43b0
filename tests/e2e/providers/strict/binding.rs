//! Anthropic binds each thinking block to all that came before it. Source: the API's reference on
//! preserved thinking.
//!
//! A signature here is `NUMBER.PREVIOUS.DIGEST`: the block's own number, that of the thinking block
//! before it, and a digest of the system prompt, the tools and the other blocks before it.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::{Check, Refusal, string};
use crate::harness::{
    Answer, Request,
    model::{items, next_number, text},
};

const BETA: &str = "thinking-binding-controls-2026-08-01";

pub struct Block<'a> {
    pub role: &'a str,
    pub path: String,
    pub value: Value,
}

/// The blocks of all messages in one list, since the API joins neighbours of the same role.
pub fn blocks(request: &Request) -> Vec<Block<'_>> {
    let mut blocks = Vec::new();
    for (index, message) in request.messages().iter().enumerate() {
        let values = match &message["content"] {
            Value::String(text) => vec![json!({"type": "text", "text": text})],
            list => items(list).to_vec(),
        };
        blocks.extend(
            values
                .into_iter()
                .enumerate()
                .map(|(position, value)| Block {
                    role: string(&message["role"]),
                    path: format!("messages.{index}.content.{position}"),
                    value,
                }),
        );
    }
    blocks
}

pub fn without_cache_marks(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter(|(key, _)| *key != "cache_control")
            .map(|(key, value)| (key.as_str(), without_cache_marks(value)))
            .collect(),
        Value::Array(list) => list.iter().map(without_cache_marks).collect(),
        other => other.clone(),
    }
}

/// What the next thinking block is bound to.
struct Prefix {
    digest: DefaultHasher,
    last_thinking: Option<String>,
}

impl Prefix {
    fn before_messages(request: &Request) -> Self {
        let mut tools = items(&request.body["tools"]).to_vec();
        tools.sort_by(|one, other| string(&one["name"]).cmp(string(&other["name"])));
        let mut digest = DefaultHasher::new();
        text(&request.body["system"]).hash(&mut digest);
        without_cache_marks(&tools.into()).hash(&mut digest);
        Self {
            digest,
            last_thinking: None,
        }
    }

    fn add(&mut self, block: &Block) {
        if block.value["type"] == "thinking" {
            self.last_thinking = string(&block.value["signature"])
                .split('.')
                .next()
                .map(Into::into);
        } else {
            (block.role, without_cache_marks(&block.value)).hash(&mut self.digest);
        }
    }

    fn verify(&self, block: &Block, may_drop: bool) -> Check {
        let invalid = format!("{}: Invalid `signature` in `thinking` block", block.path);
        let parts: Vec<_> = string(&block.value["signature"]).split('.').collect();
        let [_, previous, digest] = parts[..] else {
            return Err(Refusal::bad(invalid));
        };
        require!(
            block.value["thinking"] == "",
            "{}: `thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified.",
            block.path
        );
        // Blocks may be left out from the start, but those that are kept must be an unbroken run.
        let is_unbroken = self
            .last_thinking
            .as_ref()
            .is_none_or(|last| last == previous);
        require!(
            may_drop || (is_unbroken && digest == self.digest.finish().to_string()),
            "{invalid}. The block is bound to a different conversation. Remove the block, or set \
             `thinking.block_binding.prefix_mismatch_behavior` to \"drop_block\"."
        );
        Ok(())
    }
}

/// Current models always think, and by default show a signature with no text.
pub fn think(answer: &mut Answer, request: &Request) {
    let mut prefix = Prefix::before_messages(request);
    blocks(request).iter().for_each(|block| prefix.add(block));
    let previous = prefix.last_thinking.unwrap_or_default();
    answer.reasoning = Some(String::new());
    answer.signature = Some(format!(
        "{}.{previous}.{}",
        next_number(),
        prefix.digest.finish()
    ));
}

pub fn check(request: &Request) -> Check {
    let controls = &request.body["thinking"]["block_binding"];
    let has_beta = request
        .header("anthropic-beta")
        .is_some_and(|betas| betas.contains(BETA));
    require!(
        controls.is_null() || has_beta,
        "thinking.adaptive.block_binding: Extra inputs are not permitted"
    );
    let may_drop = controls["prefix_mismatch_behavior"] == "drop_block";
    let mut prefix = Prefix::before_messages(request);
    for block in blocks(request) {
        if block.value["type"] == "thinking" {
            prefix.verify(&block, may_drop)?;
        }
        prefix.add(&block);
    }
    Ok(())
}
