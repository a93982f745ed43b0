//! A daemon between two strict servers, whose answers a test gives turn by turn. After each turn it
//! checks what must hold throughout a conversation.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};

use super::strict::{Provider, Server, binding, local, schema, tokens};
use crate::{
    engine::archive,
    harness::{Answer, Request, Rig, model::Api},
    saving,
};

/// What the user says in the first turn. A summary keeps it only if it was shown it.
pub const EARLY_FACT: &str = "the key is under the geranium";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Who {
    First,
    Fallback,
}

/// One answer of a model.
pub struct Step {
    by: Who,
    text: String,
    calls: Vec<(String, Value)>,
    output_tokens: u64,
    then: Option<Box<dyn FnOnce() + Send>>,
}

pub fn say(text: &str) -> Step {
    Step {
        by: Who::First,
        text: text.into(),
        calls: Vec::new(),
        output_tokens: 50,
        then: None,
    }
}

pub fn call(tool: &str, arguments: Value) -> Step {
    say("").and_call(tool, arguments)
}

impl Step {
    pub fn and_call(mut self, tool: &str, arguments: Value) -> Self {
        self.calls.push((tool.into(), arguments));
        self
    }

    pub fn by_fallback(mut self) -> Self {
        self.by = Who::Fallback;
        self
    }

    pub fn after_thinking(mut self, tokens: u64) -> Self {
        self.output_tokens += tokens;
        self
    }

    /// Runs after the request has been accepted, and before the answer is sent.
    pub fn then(mut self, action: impl FnOnce() + Send + 'static) -> Self {
        self.then = Some(Box::new(action));
        self
    }

    fn answer(self, request: &Request) -> Answer {
        let mut answer = Answer::text(self.text).usage(0, self.output_tokens);
        for (name, arguments) in self.calls {
            answer = match schema::tools(request).find(|tool| tool.name == name) {
                Some(tool) => answer.and_tool(name, as_offered(&arguments, tool.schema)),
                None => answer.and_tool("call_tool", json!({"name": name, "arguments": arguments})),
            };
        }
        if let Some(action) = self.then {
            action();
        }
        answer
    }
}

/// A model gives only the arguments that it was offered, and spells them as they were offered.
fn as_offered(arguments: &Value, schema: &Value) -> Value {
    let letters = |name: &str| name.replace(|letter: char| !letter.is_alphanumeric(), "");
    let offered = schema["properties"].as_object().into_iter().flatten();
    let given = |(name, _): (&String, _)| {
        let (_, value) = arguments
            .as_object()?
            .iter()
            .find(|(own, _)| letters(own) == letters(name))?;
        Some((name.clone(), value.clone()))
    };
    Value::Object(offered.filter_map(given).collect())
}

#[derive(Default)]
struct Script {
    steps: VecDeque<Step>,
    /// The requests of the current turn that a server accepted.
    accepted: Vec<(Who, Request)>,
}

fn wants_summary(request: &Request) -> bool {
    request.system().starts_with("Summarise")
}

fn is_saving(request: &Request) -> bool {
    request.body.to_string().contains(saving::REQUEST)
}

fn answer(script: &Mutex<Script>, who: Who, request: &Request) -> Answer {
    let mut script = script.lock().unwrap();
    script.accepted.push((who, request.clone()));
    if wants_summary(request) {
        let was_shown = request.body.to_string().contains(EARLY_FACT);
        return Answer::text(format!(
            "They cooked. {}",
            if was_shown { EARLY_FACT } else { "" }
        ));
    }
    if is_saving(request) {
        return Answer::text("Done.");
    }
    let step = script.steps.pop_front();
    drop(script);
    step.unwrap_or_else(|| say("One request too many."))
        .answer(request)
}

pub struct Talk {
    pub rig: Rig,
    pub first: Server,
    pub fallback: Server,
    pub turns: usize,
    pub compactions: usize,
    script: Arc<Mutex<Script>>,
    /// The newest request to each model since the last compaction.
    previous: [Option<Request>; 2],
    /// The newest request that was not for a summary.
    last: Option<Request>,
    archived: String,
}

impl Talk {
    /// With no config and no daemon yet.
    pub fn new(first: Provider, fallback: Provider) -> Self {
        let script = Arc::<Mutex<Script>>::default();
        let start = |provider, who| {
            let script = script.clone();
            Server::start(provider, move |request| answer(&script, who, request))
        };
        Self {
            rig: Rig::new(|_| Answer::error(404, "this server is not in the config")),
            first: start(first, Who::First),
            fallback: start(fallback, Who::Fallback),
            turns: 0,
            compactions: 0,
            script,
            previous: [None, None],
            last: None,
            archived: String::new(),
        }
    }

    pub fn last(&self) -> &Request {
        self.last.as_ref().unwrap()
    }

    /// The newest request holds this text somewhere.
    #[track_caller]
    pub fn model_saw(&self, text: &str) {
        let body = self.last().body.to_string();
        let end = &body[body.floor_char_boundary(body.len().saturating_sub(1500))..];
        assert!(
            body.contains(text),
            "turn {}: {text:?} is not in the request, which ends {end}",
            self.turns
        );
    }

    /// A turn from the terminal.
    #[track_caller]
    pub fn ask(&mut self, text: &str, steps: impl IntoIterator<Item = Step>) {
        self.turn(steps, |rig| {
            let output = rig.cli(&["chat", "-g", "main", "-m", text]);
            let printed = if output.status.success() {
                output.stdout
            } else {
                output.stderr
            };
            String::from_utf8(printed).unwrap()
        });
    }

    /// `exchange` sends the user's message and returns the reply.
    #[track_caller]
    pub fn turn(
        &mut self,
        steps: impl IntoIterator<Item = Step>,
        exchange: impl FnOnce(&Rig) -> String,
    ) {
        let steps: VecDeque<Step> = steps.into_iter().collect();
        let written: Vec<_> = steps.iter().map(|step| step.text.clone()).collect();
        let models: Vec<_> = steps.iter().map(|step| step.by).collect();
        self.script.lock().unwrap().steps = steps;
        self.turns += 1;
        let turn = self.turns;

        let reply = exchange(&self.rig);

        for server in [&self.first, &self.fallback] {
            // Later refusals can follow from what the engine did about the first.
            if let Some(refusal) = server.state.refusals().first() {
                panic!(
                    "turn {turn}: {} refused: {refusal:?}",
                    server.provider.model
                );
            }
        }
        assert_eq!(
            words(&reply),
            words(&written.join(" ")),
            "turn {turn}: the reply"
        );
        let accepted = std::mem::take(&mut self.script.lock().unwrap().accepted);
        let asked = accepted
            .iter()
            .filter(|(_, request)| !wants_summary(request) && !is_saving(request));
        assert_eq!(
            Vec::from_iter(asked.map(|(who, _)| *who)),
            models,
            "turn {turn}: who answered"
        );

        let compactions = self.compactions;
        for (who, request) in accepted {
            self.check_request(who, request);
        }
        let archived = archive(&self.rig);
        assert!(
            self.compactions > compactions || archived == self.archived,
            "turn {turn}: messages were archived with no compaction"
        );
        self.archived = archived;
    }

    #[track_caller]
    fn check_request(&mut self, who: Who, request: Request) {
        let turn = self.turns;
        if request.api() == Api::Ollama {
            let context = local::ollama_context_tokens(&request);
            assert!(
                tokens(&request) <= context,
                "turn {turn}: Ollama would drop the oldest messages"
            );
        }
        if wants_summary(&request) {
            self.compactions += 1;
            self.previous = [None, None];
            return;
        }
        if is_saving(&request) {
            return;
        }
        if let Some(previous) = self.previous[who as usize].replace(request.clone()) {
            let now = parts(&request);
            for (index, before) in parts(&previous).iter().enumerate() {
                assert_eq!(
                    now.get(index),
                    Some(before),
                    "turn {turn}: part {index} of the request to {who:?} changed"
                );
            }
        }
        self.last = Some(request);
        self.model_saw(EARLY_FACT);
    }
}

fn words(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// The system prompt, the tools and then the messages, less the cache marks.
fn parts(request: &Request) -> Vec<Value> {
    let messages = match request.api() {
        Api::Anthropic => binding::blocks(request)
            .iter()
            .map(|block| json!([block.role, block.value]))
            .collect(),
        _ => request.messages().to_vec(),
    };
    let start = [request.system().into(), request.body["tools"].clone()];
    start
        .iter()
        .chain(&messages)
        .map(binding::without_cache_marks)
        .collect()
}
