//! The built-in engine: asks the model, runs the tools that it calls, and repeats.

mod compact;
mod conversation;
mod model;
mod tools;

use std::time::Duration;

use serde_json::value::RawValue;
use tokio::time::Instant;

use self::{
    conversation::{BYTES_PER_TOKEN, Content, Conversation, Message, tokens, transcript},
    model::{Fault, Reply, Request, Stop},
    tools::Toolbox,
};
use super::{Done, Failed, archive, gateway::Gateway, image, link::Reporter, mcp, prompt};
use crate::wire::{Turn, text::keep_ends};

/// Whatever the model's context, the stored conversation stays far below the link's longest line.
const MAX_CONTEXT: usize = 700_000;

const SUMMARISE: &str = "Summarise the conversation below for the assistant that will continue it. Keep who said \
    what, facts, decisions, open requests, file names and what tools have already done. Be brief. Do not answer it.";

struct Run<'a> {
    turn: &'a Turn,
    gateway: &'a Gateway,
    reporter: &'a Reporter,
    deadline: Instant,
    toolbox: Toolbox<'a>,
    conversation: Conversation,
    system: String,
    /// False once the model has refused this turn's images.
    images: bool,
    /// What has been cut. It is archived once the model has taken the rest, because a turn that
    /// fails leaves the stored conversation whole.
    cut: String,
    notices: Vec<String>,
}

/// A stored conversation of any engine, as text for the archive.
pub fn as_text(stored: &RawValue) -> String {
    Conversation::parse(stored).map_or_else(
        || format!("{stored}\n"),
        |stored| transcript(&stored.messages),
    )
}

pub async fn run(turn: &Turn, gateway: &Gateway, reporter: &Reporter) -> Result<Done, Failed> {
    let deadline = Instant::now() + Duration::from_millis(turn.timeout_ms);
    let stored = turn.conversation.as_deref();
    let resumed = stored.filter(|_| !turn.fresh).and_then(Conversation::parse);
    let resumed = resumed.and_then(|mut stored| stored.adopt(&turn.model).then_some(stored));
    let cut = stored
        .filter(|_| resumed.is_none())
        .map(as_text)
        .unwrap_or_default();
    let conversation = resumed.unwrap_or_else(|| Conversation::new(&turn.model));
    let tools = turn.model.tools && !conversation.learnt.no_tools;
    let listed = if tools {
        mcp::list(gateway, &turn.group).await?
    } else {
        Vec::new()
    };
    let (toolbox, system) = (
        Toolbox::new(turn, gateway, listed),
        prompt::system(turn, tools),
    );
    let (images, notices) = (turn.model.images, Vec::new());
    let mut run = Run {
        turn,
        gateway,
        reporter,
        deadline,
        toolbox,
        conversation,
        system,
        images,
        cut,
        notices,
    };

    run.add_prompt();
    let (reply, cap) = match tokio::time::timeout_at(deadline, run.steps()).await {
        Ok(Ok(Some(reply))) => (reply, None),
        Ok(Ok(None)) => (String::new(), Some(super::out_of_steps(turn))),
        Ok(Err(failed)) => return Err(failed),
        Err(_) => (String::new(), Some(super::OUT_OF_TIME.into())),
    };
    if let Some(cap) = cap {
        run.conversation.close(&cap);
        run.notices.push(cap);
    }
    run.archive();
    let conversation =
        serde_json::value::to_raw_value(&run.conversation).map_err(anyhow::Error::from)?;
    Ok(Done {
        reply,
        notices: run.notices,
        conversation,
    })
}

impl Run<'_> {
    fn tools(&self) -> bool {
        self.turn.model.tools && !self.conversation.learnt.no_tools
    }

    /// The tokens of a request that are not messages.
    fn fixed(&self) -> usize {
        tokens(&self.system)
            + tokens(&self.conversation.summary)
            + if self.tools() { self.toolbox.tokens } else { 0 }
    }

    /// The tokens that a request may hold.
    fn limit(&self) -> usize {
        let model = &self.turn.model;
        (model.context_tokens.saturating_sub(model.max_output_tokens) as usize).min(MAX_CONTEXT) * 9
            / 10
    }

    /// The tokens that its messages may hold. Never none, however many tools there are.
    fn room(&self) -> usize {
        self.limit()
            .saturating_sub(self.fixed())
            .max(self.limit() / 4)
            .max(256)
    }

    fn add_prompt(&mut self) {
        let (mut text, max) = (
            self.turn.prompt.clone(),
            self.room() * BYTES_PER_TOKEN * 3 / 4,
        );
        if text.len() > max {
            self.notices.extend(archive::append(
                &Message::User(text.as_str().into()).to_string(),
            ));
            self.notices.push(
                "That was more than the model can read at once, so it saw the start and the end."
                    .into(),
            );
            text = keep_ends(&text, max) + "\n[The whole of it is in conversations/.]";
        }
        let images = image::attached(&self.turn.images, &mut text);
        self.conversation
            .messages
            .push(Message::User(Content { text, images }));
    }

    /// The reply, or `None` if the steps ran out first.
    async fn steps(&mut self) -> Result<Option<String>, Failed> {
        for _ in 0..self.turn.max_steps {
            let Reply {
                mut answer,
                stop,
                searches,
            } = self.ask().await?;
            self.archive();
            self.tell_limits();
            for search in &searches {
                self.reporter.tool("web_search", search, true).await?;
            }
            if !self.tools() {
                answer.calls.clear();
            }
            let (text, calls) = (answer.text.clone(), answer.calls.clone());
            self.conversation.messages.push(Message::Assistant(answer));
            if calls.is_empty() {
                match stop {
                    Stop::Paused => continue,
                    Stop::Length => self
                        .notices
                        .push("The answer was cut off at max_output_tokens.".into()),
                    Stop::Declined => self.notices.push("The model declined to answer.".into()),
                    Stop::Finished => {}
                }
                return Ok(Some(text));
            }
            self.conversation.messages.push(Message::Results {
                results: Vec::new(),
            });
            // A step's results together take a quarter of the room, so that compaction can keep them.
            let max =
                (self.room() * BYTES_PER_TOKEN / 4 / calls.len()).clamp(400, tools::MAX_OUTPUT);
            for call in calls {
                let result = match stop {
                    Stop::Length => Err(
                        "Not run: your answer was cut off at its length limit. Write less.".into(),
                    ),
                    _ => self.toolbox.call(&call, max, self.reporter).await,
                };
                if let Some(Message::Results { results }) = self.conversation.messages.last_mut() {
                    results.push(call.outcome(result));
                }
            }
        }
        Ok(None)
    }

    /// Asks the model, giving up whatever it refuses. Each thing is given up once, so this ends.
    async fn ask(&mut self) -> Result<Reply, Failed> {
        if compact::size(&self.conversation.messages, self.fixed()) > self.fixed() + self.room() {
            self.compact().await;
        }
        loop {
            let mut messages = compact::view(&self.conversation, self.tools(), self.images);
            let tools = if self.tools() {
                &self.toolbox.offered[..]
            } else {
                &[]
            };
            let request = self.request(&self.system, &messages);
            let fault = match model::ask(self.gateway, &Request { tools, ..request }, self.deadline)
                .await
            {
                Ok(reply) => return Ok(reply),
                Err(fault) => fault,
            };
            let pictured = messages
                .iter_mut()
                .flat_map(Message::contents)
                .any(|content| !content.images.is_empty());
            if !self.give_way(&fault, pictured) {
                return Err(fault.into());
            }
        }
    }

    /// Changes the next request so that the model may take it. False if nothing is left to try.
    fn give_way(&mut self, fault: &Fault, pictured: bool) -> bool {
        let (tools, messages) = (self.tools(), &mut self.conversation.messages);
        let (learnt, prompt) = (&mut self.conversation.learnt, compact::prompt_at(messages));
        if fault.wants_max_completion_tokens() && !learnt.max_completion_tokens {
            learnt.max_completion_tokens = true;
        } else if fault.refuses_tools() && tools {
            learnt.no_tools = true;
            self.system = prompt::system(self.turn, false);
        } else if fault.refuses_images() && pictured {
            self.images = false;
        } else if fault.refuses_request() && (prompt > 0 || !self.conversation.summary.is_empty()) {
            self.cut += &transcript(&messages.drain(..prompt).collect::<Vec<_>>());
            self.conversation.summary.clear();
            self.conversation.forget_native(0);
            let hint = if fault.too_long() {
                " If this recurs, lower the model's context_tokens."
            } else {
                ""
            };
            self.notices.push(format!(
                "The model refused our conversation, so I archived it and started afresh.{hint}"
            ));
        } else if fault.too_long() && messages.len() > 1 {
            let steps = transcript(&messages.split_off(1));
            // Without some word of its own steps, the model would take them again.
            self.conversation.summary = format!(
                "Your steps so far on the request below:\n{}",
                keep_ends(&steps, 1500)
            );
            self.cut += &steps;
        } else {
            return false;
        }
        true
    }

    fn request<'a>(&'a self, system: &'a str, messages: &'a [Message]) -> Request<'a> {
        Request {
            model: &self.turn.model,
            learnt: &self.conversation.learnt,
            system,
            messages,
            tools: &[],
        }
    }

    /// Replaces the older messages with a summary, or with their two ends if the model gives none.
    async fn compact(&mut self) {
        let room = self.room();
        // Our guess at the size is below the room when it was the API's count that called for this.
        let keep = room.min(self.conversation.messages.iter().map(Message::tokens).sum()) / 3;
        let cut = transcript(&compact::cut(&mut self.conversation.messages, keep));
        self.conversation
            .forget_native(compact::prompt_at(&self.conversation.messages));
        if cut.is_empty() {
            return;
        }
        self.cut += &cut;
        let earlier = format!("{}\n\n{cut}", self.conversation.summary);
        let question = [Message::User(keep_ends(&earlier, self.limit() * 2).into())];
        let summary = model::ask(
            self.gateway,
            &self.request(SUMMARISE, &question),
            self.deadline,
        )
        .await;
        let summary = summary
            .ok()
            .map(|reply| reply.answer.text)
            .filter(|text| !text.trim().is_empty());
        let summary = keep_ends(
            &summary.unwrap_or(earlier),
            (room * BYTES_PER_TOKEN / 6).min(16 << 10),
        );
        self.conversation.summary =
            format!("A summary of what came before, which is in conversations/:\n{summary}");
    }

    fn archive(&mut self) {
        self.notices
            .extend(archive::append(&std::mem::take(&mut self.cut)));
    }

    fn tell_limits(&mut self) {
        let crowded = self.fixed() > self.limit();
        let (name, tools, learnt) = (
            &self.turn.model.name,
            self.tools(),
            &mut self.conversation.learnt,
        );
        // Each isolated turn is a new conversation, so a schedule would repeat what the owner configured.
        let news = self.turn.model.tools || !self.turn.isolated;
        if !tools && news && !std::mem::replace(&mut learnt.told_no_tools, true) {
            self.notices.push(format!(
                "The model {name} cannot use tools, so I can only chat."
            ));
        }
        if !self.images
            && !self.turn.images.is_empty()
            && !std::mem::replace(&mut learnt.told_no_images, true)
        {
            self.notices
                .push(format!("The model {name} cannot see images like this one."));
        }
        if crowded && !std::mem::replace(&mut learnt.told_crowded, true) {
            self.notices.push(
                "Tools and memory fill the model's context. Raise context_tokens, or grant less."
                    .into(),
            );
        }
    }
}
