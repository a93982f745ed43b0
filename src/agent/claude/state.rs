//! What the Claude Code engine knows during one turn, which may take several processes.

use std::{collections::VecDeque, fs, sync::Arc};

use serde_json::Value;
use uuid::Uuid;

use super::{
    conversation::Conversation,
    exchange::Progress,
    launch::{LaunchSettings, Purpose, find_extension_files},
    message::{message_for, user_content},
    refused_tools::RefusedTools,
    reply::ReplyBuilder,
    session::Session,
};
use crate::{
    agent::{
        briefing::with_update, engine::Failure, mcp::Tool, prompt, reporter::Reporter, tool_notes,
    },
    wire::{Api, Blame, Model, Section, Turn, paths},
};

const GO_ON: &str = "A fault of the model's server interrupted you. Go on from where you were. Do \
                     not repeat a call that has its result, or what you have already written.";

pub struct TurnState<'a> {
    pub turn: &'a Turn,
    /// Its position is the one at which the next process resumes.
    pub conversation: Conversation,
    /// The turn's prompt lies before that position.
    pub is_prompt_kept: bool,
    /// The system prompt that a new conversation would have now.
    pub sections: Vec<Section>,
    /// What the model is told before the prompt.
    pub changes: String,
    pub host_tools: Arc<[Tool]>,
    /// The model that is being asked.
    pub model: &'a Model,
    pub next_models: VecDeque<&'a Model>,
    /// Claude Code writes the conversation to disk, so that another process can continue it.
    pub is_resumable: bool,
    session_ids: Vec<Uuid>,
    pub reply: ReplyBuilder,
    pub progress: Progress,
}

impl<'a> TurnState<'a> {
    /// Continues the stored conversation if that is possible, and otherwise starts a new one.
    pub fn resume(turn: &'a Turn, host_tools: Vec<Tool>) -> Result<Self, Failure> {
        let speaks_messages = |model: &&Model| matches!(model.api, Api::Anthropic | Api::Ollama);
        let mut models: VecDeque<_> = turn.models.iter().filter(speaks_messages).collect();
        let model = models.pop_front().ok_or_else(|| Failure {
            reason: "Claude Code needs an \"anthropic\" or \"ollama\" model".into(),
            blame: Blame::Model,
        })?;

        let sections = prompt::sections(turn, &tool_notes::sections(turn, &host_tools));
        let stored = turn.conversation.as_deref().and_then(Conversation::parse);
        let mut conversation = stored
            .filter(|stored| !turn.fresh && stored.position.has_begun())
            .unwrap_or_else(|| Conversation::new(&sections));
        Ok(Self {
            turn,
            changes: conversation.tell_changes(&sections),
            conversation,
            is_prompt_kept: false,
            sections,
            host_tools: host_tools.into(),
            model,
            is_resumable: !turn.isolated || !models.is_empty(),
            next_models: models,
            session_ids: Vec::new(),
            reply: ReplyBuilder::default(),
            progress: Progress::default(),
        })
    }

    pub async fn report_changes(&self, reporter: &mut Reporter<'_>) {
        if !self.changes.is_empty() {
            let note = format!("Told the model of changes:\n{}", self.changes);
            reporter.note(&note).await;
        }
    }

    /// A process that is stopped before the model's first step may not have saved the prompt.
    pub fn note_interruption(&mut self) {
        if !self.changes.is_empty() && !self.progress.has_done_anything() {
            self.conversation.needs_renewal = true;
        }
    }

    /// Reads the memory files again, for a conversation that has not begun.
    pub fn renew_sections(&mut self) {
        let notes = tool_notes::sections(self.turn, &self.host_tools);
        self.sections = prompt::sections(self.turn, &notes);
        self.start_afresh();
    }

    pub fn start_afresh(&mut self) {
        self.conversation = Conversation::new(&self.sections);
        self.changes.clear();
    }

    pub fn launch_settings(&self, refused_tools: &RefusedTools) -> LaunchSettings {
        LaunchSettings {
            purpose: Purpose::Turns,
            group: self.turn.group.clone(),
            model: self.model.clone(),
            has_few_retries: !self.next_models.is_empty() || self.turn.in_outage,
            web: self.turn.web,
            max_steps: self.turn.max_steps,
            isolated: self.turn.isolated,
            is_resumable: self.is_resumable,
            system_prompt: prompt::system_prompt(&self.conversation.briefing.sections, self.model),
            host_tools: self.host_tools.clone(),
            refused_tools: refused_tools.names(self.model),
            extensions: find_extension_files(),
        }
    }

    /// The turn's prompt, or a request to go on if the conversation already holds that.
    pub async fn next_message(&self, reporter: &mut Reporter<'_>) -> Vec<Value> {
        if self.is_prompt_kept {
            return user_content(GO_ON, &[]);
        }
        let text = with_update(&self.changes, &self.turn.prompt);
        message_for(self.model, text, &self.turn.files, reporter).await
    }

    /// Makes what the process has added a part of the conversation.
    pub fn keep_position(&mut self, session: &Session) {
        self.conversation.position = session.position.clone();
        self.conversation.needs_renewal |= self.progress.has_compacted;
        self.is_prompt_kept = true;
    }

    pub fn note_session(&mut self, session: &Session) {
        let id = Uuid::parse_str(&session.position.session);
        self.session_ids.extend(id);
    }

    /// Deletes the files in which Claude Code has saved this turn's conversations.
    pub fn delete_saved_sessions(&self) {
        for id in &self.session_ids {
            let pattern = format!("{}/.claude/projects/*/{id}*", paths::HOME);
            for path in glob::glob(&pattern).into_iter().flatten().flatten() {
                // Claude Code deletes old conversations itself, so a failure costs little.
                let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
            }
        }
    }
}
