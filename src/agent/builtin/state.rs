//! What the built-in engine knows during one turn, and how much of it fits in a request.

use std::mem;

use super::conversation::{Content, Conversation, Message, estimate_tokens, stored_transcript};
use crate::{
    agent::{
        archive,
        engine::TurnOutput,
        image,
        prompt::{BYTES_PER_TOKEN, system_prompt},
        reporter::Reporter,
    },
    wire::{Turn, text::keep_ends},
};

/// However large the model's context is, the stored conversation stays far below the longest line
/// that the link carries.
const MAX_CONTEXT_TOKENS: usize = 700_000;

const MIN_MESSAGE_TOKENS: usize = 256;

pub struct TurnState<'a> {
    pub turn: &'a Turn,
    pub conversation: Conversation,
    pub system_prompt: String,
    /// The size of the tools' definitions in a request.
    pub tool_tokens: usize,
    /// False if the model takes no images, or has refused those of this turn.
    pub shows_images: bool,
    /// A transcript of what has been removed from the conversation. It is archived only once the
    /// model has accepted the rest, because a turn that fails leaves the stored conversation whole.
    pub removed: String,
    pub output: TurnOutput,
}

impl<'a> TurnState<'a> {
    /// Continues the stored conversation if that is possible, and otherwise starts a new one.
    pub fn resume(turn: &'a Turn) -> Self {
        let mut resumed = None;
        let mut removed = String::new();
        if let Some(stored) = &turn.conversation {
            if !turn.fresh {
                resumed = Conversation::resume(stored, &turn.model);
            }
            if resumed.is_none() {
                removed = stored_transcript(stored);
            }
        }
        let mut state = Self {
            turn,
            conversation: resumed.unwrap_or_else(|| Conversation::new(&turn.model)),
            system_prompt: String::new(),
            tool_tokens: 0,
            shows_images: turn.model.images,
            removed,
            output: TurnOutput::default(),
        };
        state.build_system_prompt();
        state
    }

    pub fn has_tools(&self) -> bool {
        self.turn.model.tools && !self.conversation.learnt.no_tools
    }

    pub fn build_system_prompt(&mut self) {
        self.system_prompt = system_prompt(self.turn, self.has_tools());
    }

    /// The tokens of a request that are not in its messages.
    pub fn overhead_tokens(&self) -> usize {
        let tools = if self.has_tools() {
            self.tool_tokens
        } else {
            0
        };
        estimate_tokens(&self.system_prompt) + estimate_tokens(&self.conversation.summary) + tools
    }

    /// The tokens that a request may hold. A tenth is kept free, since sizes are estimates.
    pub fn max_request_tokens(&self) -> usize {
        let model = &self.turn.model;
        let for_input = model
            .context_tokens
            .saturating_sub(model.reserved_output_tokens()) as usize;
        for_input.min(MAX_CONTEXT_TOKENS) * 9 / 10
    }

    /// The tokens that a request's messages may hold. However many tools there are, messages get
    /// at least a quarter of the request.
    pub fn max_message_tokens(&self) -> usize {
        let max_request = self.max_request_tokens();
        max_request
            .saturating_sub(self.overhead_tokens())
            .max(max_request / 4)
            .max(MIN_MESSAGE_TOKENS)
    }

    pub fn max_message_bytes(&self) -> usize {
        self.max_message_tokens() * BYTES_PER_TOKEN
    }

    /// Adds the turn's prompt to the conversation, with its images.
    pub fn add_prompt(&mut self) {
        let mut text = self.fit_user_text(self.turn.prompt.clone());
        let images = image::read_attachments(&self.turn.images, &mut text);
        let prompt = Message::User(Content { text, images });
        self.conversation.messages.push(prompt);
    }

    pub fn add_steer(&mut self, text: String) {
        let text = self.fit_user_text(text);
        self.conversation.messages.push(Message::Steer(text.into()));
    }

    /// If `text` would take more than three quarters of the room for messages, this archives it
    /// and returns its two ends.
    fn fit_user_text(&mut self, text: String) -> String {
        let max_bytes = self.max_message_bytes() * 3 / 4;
        if text.len() <= max_bytes {
            return text;
        }
        let shortened = keep_ends(&text, max_bytes) + "\n[The whole of it is in conversations/.]";
        if let Err(error) = archive::append(&Message::User(text.into()).to_string()) {
            self.output.notices.push(error.to_string());
        }
        self.output.notices.push(
            "That was more than the model can read at once, so it saw the start and the end."
                .into(),
        );
        shortened
    }

    pub async fn archive_removed(&mut self, reporter: &mut Reporter<'_>) {
        let removed = mem::take(&mut self.removed);
        if removed.is_empty() {
            return;
        }
        match archive::append(&removed) {
            Ok(()) => reporter.note(archive::ARCHIVED_NOTE).await,
            Err(error) => self.output.notices.push(error.to_string()),
        }
    }

    /// Tells the user what the model cannot do. Each thing is said once in a conversation.
    pub fn add_notices_of_limits(&mut self) {
        let turn = self.turn;
        let model_name = &turn.model.name;
        // Each isolated turn is a new conversation, so a schedule would tell the owner again and
        // again what the owner has configured.
        let owner_knows = turn.isolated && !turn.model.tools;
        let lacks_tools = !self.has_tools() && !owner_knows;
        let misses_images = !self.shows_images && !turn.images.is_empty();
        let is_crowded = self.overhead_tokens() > self.max_request_tokens();

        let learnt = &mut self.conversation.learnt;
        let notices = &mut self.output.notices;
        if lacks_tools && !learnt.told_no_tools {
            learnt.told_no_tools = true;
            notices.push(format!(
                "The model {model_name} cannot use tools, so I can only chat."
            ));
        }
        if misses_images && !learnt.told_no_images {
            learnt.told_no_images = true;
            notices.push(format!(
                "The model {model_name} cannot see images like this one."
            ));
        }
        if is_crowded && !learnt.told_crowded {
            learnt.told_crowded = true;
            notices.push(
                "Tools and memory fill the model's context. Raise context_tokens, or grant less."
                    .into(),
            );
        }
    }
}
