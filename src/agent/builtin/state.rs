//! What the built-in engine knows during one turn.

use std::mem;

use super::{
    conversation::{Conversation, stored_transcript},
    fallback::FallbackChain,
    fit::{self, Shortened},
    learnt::identity,
    message::{Content, Message, hide_pictures, pictures, prompt_index},
    model::Request,
    picture::{self, Picture},
    prefix::Prefix,
    tools::Toolbox,
    view,
};
use crate::{
    agent::{archive, attachments, image, output::TurnOutput, prompt, reporter::Reporter},
    wire::{LeftOutTool, MAX_LINE, Model, Section, Steer, Turn, Web, text::keep_ends},
};

const SAW_ONLY_THE_ENDS: &str =
    "That was more than the model can read at once, so it saw the start and the end.";

pub struct TurnState<'a> {
    pub turn: &'a Turn,
    pub toolbox: &'a Toolbox,
    /// What the system prompt says of the tools that are not listed.
    tool_notes: Vec<Section>,
    pub conversation: Conversation,
    pub models: FallbackChain,
    /// The group's model. Its context shrinks for this turn if its server finds a request too long.
    pub own_model: Model,
    /// The conversation is to be compacted, even if it seems to fit.
    pub must_compact: bool,
    /// A transcript of what has been removed from the conversation. It is archived only once the
    /// model has accepted the rest, because a turn that fails leaves the stored conversation whole.
    removed: String,
    pub output: TurnOutput,
}

impl<'a> TurnState<'a> {
    /// Continues the stored conversation if that is possible, and otherwise starts a new one.
    pub fn resume(
        turn: &'a Turn,
        toolbox: &'a Toolbox,
        tool_notes: Vec<Section>,
        models: FallbackChain,
    ) -> Self {
        let stored = turn.conversation.as_deref();
        let resumed = stored.filter(|_| !turn.fresh).and_then(Conversation::parse);
        let unusable = stored.filter(|_| resumed.is_none());
        // Signed reasoning takes more bytes than its tokens suggest.
        let is_huge = stored.is_some_and(|stored| stored.get().len() > MAX_LINE / 2);
        let mut state = Self {
            turn,
            toolbox,
            tool_notes,
            must_compact: is_huge && resumed.is_some(),
            conversation: resumed.unwrap_or_else(Conversation::new),
            models,
            own_model: turn.model.clone(),
            removed: unusable.map(stored_transcript).unwrap_or_default(),
            output: TurnOutput::default(),
        };
        for learnt in state.conversation.models.values_mut() {
            learnt.forget_if_old();
        }
        let messages = &mut state.conversation.messages;
        if !turn.isolated {
            picture::keep_only(pictures(messages));
        }
        let lost_pictures = hide_pictures(messages, |picture| picture.load().is_err());
        if lost_pictures > 0 || !state.conversation.prefix.is_usable() {
            state.renew_prefix();
        }
        state
    }

    /// The model that is being asked, as its server really serves it.
    pub fn model(&self) -> Model {
        let model = self.models.current();
        self.conversation.learnt(model).apply(model)
    }

    /// The prefix that a new conversation would have now.
    pub fn current_prefix(&self) -> Prefix {
        let tools = self.toolbox.offered().to_vec();
        Prefix::new(
            prompt::sections(self.turn, &self.tool_notes),
            tools,
            self.turn.web == Web::Public,
        )
    }

    pub fn renew_prefix(&mut self) {
        self.conversation.renew(self.current_prefix());
    }

    pub fn replace_conversation(&mut self, shortened: Shortened) {
        self.removed += &shortened.removed;
        self.conversation = shortened.conversation;
    }

    /// The request that asks the current model to continue `conversation`.
    pub fn request(&self, conversation: &Conversation) -> Request {
        let model = self.model();
        let is_smaller = model.context_tokens < self.own_model.context_tokens;
        if is_smaller && !fit::fits(conversation, &model) {
            return view::shortened_request(conversation, &model, &self.current_prefix());
        }
        view::request(conversation, &model)
    }

    /// A request to the current model that is no part of the conversation.
    pub fn side_request(&self, system: &str, text: &str) -> Request {
        let model = self.model();
        let message = Message::User(text.into());
        Request {
            max_output_tokens: Request::output_limit(&model, message.estimated_tokens()),
            learnt: self.conversation.learnt(&model),
            model,
            system: system.into(),
            tools: Vec::new(),
            messages: vec![message],
            view: None,
        }
    }

    /// Adds the turn's prompt to the conversation, with its images and what has changed.
    pub async fn add_prompt(&mut self, reporter: &mut Reporter<'_>) {
        let turn = self.turn;
        let content = self.read(turn.prompt.clone(), &turn.files, reporter).await;
        let current = self.current_prefix();
        let on_demand = |name: &str| self.toolbox.on_demand(name);
        let update = self.conversation.prefix.tell_changes(&current, on_demand);
        self.conversation.messages.push(Message::User(Content {
            update: update.clone(),
            ..content
        }));
        if !update.is_empty() {
            let note = format!(
                "Told the model of changes:\n{}{}",
                update.instructions, update.tools
            );
            reporter.note(&note).await;
        }
    }

    pub async fn add_steer(&mut self, steer: Steer, reporter: &mut Reporter<'_>) {
        let content = self.read(steer.text, &steer.files, reporter).await;
        self.conversation.messages.push(Message::Steer(content));
    }

    /// What the model is given of a text and its attachments.
    async fn read(
        &mut self,
        text: String,
        files: &[String],
        reporter: &mut Reporter<'_>,
    ) -> Content {
        let mut text = self.fit_user_text(text);
        let max_bytes = fit::max_user_bytes(&self.conversation, &self.own_model);
        let room = max_bytes.saturating_sub(text.len()) / 2;
        let images = attachments::read(files, room, &mut text).await;
        if !images.is_empty() && !self.model().images {
            reporter.note(image::NOT_SHOWN_NOTE).await;
        }
        Content {
            text,
            images: images.into_iter().map(Picture::from).collect(),
            ..Content::default()
        }
    }

    /// If `text` is too long, this archives it and returns its two ends.
    fn fit_user_text(&mut self, text: String) -> String {
        let max_bytes = fit::max_user_bytes(&self.conversation, &self.own_model);
        if text.len() <= max_bytes {
            return text;
        }
        let shortened = keep_ends(&text, max_bytes) + "\n[The whole of it is in conversations/.]";
        if let Err(error) = archive::append(&Message::User(text.into()).to_string()) {
            self.output.notices.push(error.to_string());
        }
        self.output.notices.push(SAW_ONLY_THE_ENDS.into());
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
        let model = self.model();
        let name = &model.name;
        // Each isolated turn is a new conversation, so a schedule would tell the owner again and
        // again what the owner has configured.
        let owner_knows = self.turn.isolated && !self.models.current().tools;
        let lacks_tools = !model.tools && !owner_knows;
        let messages = &self.conversation.messages;
        let mut new_pictures = pictures(&messages[prompt_index(messages)..]);
        let misses_images = new_pictures
            .any(|picture| !model.images || picture.refused_by.contains(&identity(&model)));
        let prompt = messages
            .get(prompt_index(messages))
            .map(Message::contents)
            .unwrap_or_default();
        let is_smaller = model.context_tokens < self.own_model.context_tokens;
        let max_bytes = fit::max_user_bytes(&self.conversation, &model);
        let is_cut = is_smaller
            && prompt.iter().any(|content| content.text.len() > max_bytes)
            && !fit::fits(&self.conversation, &model);
        let is_crowded = fit::is_crowded(&self.conversation, &self.own_model);

        let told = &mut self.conversation.told;
        let notices = &mut self.output.notices;
        if is_cut && !notices.iter().any(|notice| notice == SAW_ONLY_THE_ENDS) {
            notices.push(SAW_ONLY_THE_ENDS.into());
        }
        if lacks_tools && !told.told_no_tools {
            notices.push(format!(
                "The model {name} cannot use tools, so I can only chat."
            ));
        }
        // If the tools come back and go again, the user is told again.
        told.told_no_tools = lacks_tools;
        if misses_images && !mem::replace(&mut told.told_no_images, true) {
            notices.push(format!("The model {name} cannot see images like this one."));
        }
        if is_crowded && !mem::replace(&mut told.told_crowded, true) {
            notices.push(
                "Tools and memory fill the model's context. Raise context_tokens, or grant less."
                    .into(),
            );
        }
    }

    /// Tells the host of each tool that the group has, and that one of its models is not offered.
    pub async fn report_refused_tools(&self, reporter: &mut Reporter<'_>) {
        for model in &self.turn.models {
            for (name, reason) in self.conversation.learnt(model).refused_tools {
                // One that has changed since is offered through `call_tool`.
                if let Some(tool) = self.toolbox.host_name(&name)
                    && !self.conversation.prefix.has_changed(&name)
                {
                    let tool = tool.into();
                    let model = model.id.clone();
                    reporter
                        .left_out(LeftOutTool {
                            tool,
                            model,
                            reason,
                        })
                        .await;
                }
            }
        }
    }

    pub async fn save_pictures(&self, reporter: &mut Reporter<'_>) {
        if !self.turn.isolated
            && let Err(error) = pictures(&self.conversation.messages).try_for_each(Picture::save)
        {
            let note = format!("Could not keep the images for later turns: {error}");
            reporter.note(&note).await;
        }
    }
}
