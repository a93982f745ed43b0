//! One conversation of 30 turns on each provider, with a fallback of another API. No request may
//! be refused.

use std::{sync::Arc, thread, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{
    sdks,
    strict::{
        Provider, State,
        anthropic::ANTHROPIC,
        compatible::{DEEPSEEK, GROQ, OPENROUTER},
        gemini::GEMINI,
        local::{CONTEXT_TOKENS, LLAMA_CPP, LM_STUDIO, OLLAMA, VLLM},
        mistral::MISTRAL,
        openai::{CHAT, RESPONSES},
    },
    talk::{EARLY_FACT, Step, Talk, call, say},
};
use crate::{
    engine::{archive, has, lacks},
    harness::{append_messages, wait},
    media::samples::{DOT, dot},
};

const FEW_SHELVES: usize = 2;
/// More tools than OpenAI takes in a request.
const MANY_SHELVES: usize = 140;

const MEMORY: &str = "/workspace/group/CLAUDE.md";
/// A model is passed over for this long after it fails, and twice as long after it fails again.
const PASSED_OVER: Duration = Duration::from_secs(1);
const MARGIN: Duration = Duration::from_millis(300);

const SKILLS: &str = r#"
[skills.chat.outbound]
style = "Write with asterisks."

[skills.radio]
command = "/usr/bin/python3"
args = ["-B", "{dir}/servers/chat.py"]
cwd = "radio"
place = "host"
inbound = { tool = "read", every = "100ms", args = '{room: $chat}', messages = '.events[] | {id, sender, text: .body, own: (.sender == "me")}', newest_first = true }
outbound = { tool = "post", args = '{room: $chat, body: $text}', style = "Write with no markup." }

[scopes]
kitchen = { skill = "kitchen", tools = ["camera", "find_recipe", "cookbook", "shelf_*"] }
stove = { skill = "kitchen", tools = ["oven"] }
outside = { skill = "kitchen", tools = ["garden"] }
"#;

struct Conversation {
    talk: Talk,
    shelves: usize,
}

fn converse(first: Provider, fallback: Provider, shelves: usize) -> Talk {
    let mut conversation = Conversation {
        talk: Talk::new(first, fallback),
        shelves,
    };
    conversation.start();
    conversation.tools();
    conversation.memory();
    conversation.channels_and_photos();
    conversation.grants();
    conversation.outage_that_begins_within_a_turn();
    conversation.compaction();
    conversation.outage_that_ends_within_a_turn();
    conversation.end();
    conversation.talk
}

fn bash(command: &str) -> Step {
    call("bash", json!({"command": command}))
}

/// A PNG that no other has the bytes of.
fn photo(name: &str) -> String {
    STANDARD.encode(dot(name))
}

/// Brings a server back, and waits until its model is no longer passed over.
fn recover(server: &Arc<State>, passed_over: Duration) {
    server.set_down(false);
    let since_failure = server.last_failure().unwrap().elapsed();
    thread::sleep((passed_over + MARGIN).saturating_sub(since_failure));
}

impl Conversation {
    fn config(&self, scopes: &str) -> String {
        let first = self.talk.first.config("default");
        let fallback = self.talk.fallback.config("spare");
        let shelves = self.shelves;
        format!(
            "{first}context_tokens = {CONTEXT_TOKENS}\nfallback = ['spare']\n\
             {fallback}context_tokens = {CONTEXT_TOKENS}\n\
             [skills.kitchen]\ncommand = '/usr/bin/python3'\ncwd = 'kitchen'\nplace = 'host'\n\
             args = ['-B', '{{dir}}/servers/kitchen.py', '{shelves}']\n\
             [groups.main]\nchats = ['chat:home', 'radio:den']\ntrigger = false\nscopes = [{scopes}]\n{SKILLS}"
        )
    }

    fn start(&mut self) {
        let rig = &self.talk.rig;
        rig.write(
            "servers/kitchen.py",
            include_str!("../../servers/kitchen.py"),
        );
        rig.write("kitchen/calls.jsonl", "");
        rig.write("radio/messages.jsonl", "");
        rig.configure(&self.config("'kitchen', 'stove'"));
        rig.run();
        self.talk.ask(
            &format!("Note that {EARLY_FACT}."),
            [say("I will keep it in mind.")],
        );
        self.talk.ask(
            "Plan a hard menu.",
            [say("Soup, then risotto.").after_thinking(10_000)],
        );
    }

    /// A turn in the chat of one of the two channels.
    #[track_caller]
    fn write(&mut self, skill: &str, mut message: Value, step: Step) {
        message["room"] = if skill == "chat" { "home" } else { "den" }.into();
        message["sender"] = "pia".into();
        self.talk.turn([step], |rig| {
            let sent = || rig.lines(&format!("{skill}/sent.jsonl"));
            let before = sent().len();
            append_messages(&rig.path(&format!("{skill}/messages.jsonl")), &[message]);
            wait("the reply", || {
                Some(sent().get(before)?["body"].as_str()?.to_owned())
            })
        });
    }

    #[track_caller]
    fn send_photo(&mut self, name: &str, step: Step) {
        let files = json!([{"name": format!("{name}.png"), "data": photo(name)}]);
        self.write(
            "chat",
            json!({"body": "What is this?", "files": files}),
            step,
        );
        self.talk.model_saw(&photo(name));
    }

    /// The newest user message starts with an update that has this text.
    #[track_caller]
    fn was_updated(&self, text: &str) {
        let prompt = self.talk.last().prompt();
        assert!(prompt.starts_with("<edit>"), "{prompt}");
        has(&prompt, text);
    }

    /// How an update names a tool, which depends on whether tools are given on demand.
    fn told_as<'a>(&self, listed: &'a str, on_demand: &'a str) -> &'a str {
        if self.shelves == MANY_SHELVES {
            on_demand
        } else {
            listed
        }
    }

    /// The arguments of each call that has reached a tool.
    fn calls_of(&self, tool: &str) -> Vec<Value> {
        let calls = self.talk.rig.lines("kitchen/calls.jsonl").into_iter();
        calls
            .filter(|call| call["tool"] == tool)
            .map(|call| call["arguments"].clone())
            .collect()
    }

    fn tools(&mut self) {
        let talk = &mut self.talk;
        let last_shelf = format!("kitchen__shelf_{:03}", self.shelves);
        let three_calls = say("Let me look.")
            .and_call("kitchen__shelf_001", json!({}))
            .and_call(&last_shelf, json!({}))
            .and_call("stove__oven", json!({}));
        talk.ask(
            "What do we have?",
            [three_calls, say("Jars, and a hot oven.")],
        );
        talk.model_saw("Shelf 1 holds jars.");
        talk.model_saw(&format!("Shelf {} holds jars.", self.shelves));
        talk.model_saw("The oven is hot.");

        talk.ask(
            "Try three commands.",
            [
                bash("true"),
                bash("exit 3"),
                bash("expr 1200 + 34"),
                say("One of them failed."),
            ],
        );
        talk.model_saw("1234");

        let camera = call("kitchen__camera", json!({})).and_call("kitchen__shelf_002", json!({}));
        talk.ask(
            "Look at the stove.",
            [camera, bash("true"), say("I see a red pot.")],
        );
        talk.model_saw(DOT);

        let search = json!({"$filter": "rice", "minutes": {"from": 10, "to": 30}, "mode": "exact", "note": "più caldo", "stars": 2});
        talk.ask(
            "Find a recipe.",
            [
                call("kitchen__find_recipe", search.clone()),
                say("Make risotto."),
            ],
        );
        assert_eq!(self.calls_of("find_recipe"), [search]);
    }

    fn memory(&mut self) {
        let write = call(
            "write_file",
            json!({"path": MEMORY, "content": "Pia is vegetarian.\n"}),
        );
        self.talk
            .ask("Remember what I eat.", [write, say("Remembered.")]);
        self.talk.ask("What is for lunch?", [say("Beans.")]);
        self.talk.model_saw("Pia is vegetarian.");

        let edit = call(
            "edit_file",
            json!({"path": MEMORY, "old": "vegetarian", "new": "vegan"}),
        );
        self.talk.ask("No cheese either.", [edit, say("Changed.")]);
        self.talk.ask("And for dinner?", [say("More beans.")]);
        self.talk.model_saw("vegan");
        lacks(&self.talk.last().prompt(), "<edit>");
    }

    fn channels_and_photos(&mut self) {
        self.send_photo("pear", say("A pear."));
        self.was_updated("Write with asterisks.");
        self.write(
            "radio",
            json!({"body": "Do you hear me?"}),
            say("Loud and clear."),
        );
        self.was_updated("Write with no markup.");
    }

    fn grants(&mut self) {
        self.talk
            .rig
            .reconfigure(&self.config("'kitchen', 'stove', 'outside'"));
        self.talk
            .ask("Anything new?", [say("I can see the garden now.")]);
        self.was_updated(self.told_as("outside__garden", "<from-now>outside__*:\ngarden"));
        self.talk.ask(
            "How is the garden?",
            [call("outside__garden", json!({})), say("Pick the basil.")],
        );
        self.talk.model_saw("The basil is ready.");

        self.talk
            .rig
            .reconfigure(&self.config("'kitchen', 'outside'"));
        self.talk.ask(
            "Is the oven hot?",
            [call("stove__oven", json!({})), say("I may not look.")],
        );
        self.was_updated(self.told_as("stove__oven", "<no-longer>stove__*:\noven"));
        assert_eq!(self.calls_of("oven").len(), 1, "a revoked tool was called");
    }

    fn outage_that_begins_within_a_turn(&mut self) {
        let first = self.talk.first.state.clone();
        let steps = [
            bash("echo once >> count")
                .and_call("kitchen__shelf_001", json!({}))
                .then(move || first.set_down(true)),
            bash("wc -l count").by_fallback(),
            say("It ran once.").by_fallback(),
        ];
        self.talk.ask("Count for me.", steps);
        self.talk.model_saw("1 count");
        self.send_photo("plum", say("A plum.").by_fallback());

        recover(&self.talk.first.state, 2 * PASSED_OVER);
        self.talk
            .ask("Are you back?", [bash("true"), say("I am back.")]);
        self.talk.model_saw("It ran once.");
        self.talk.model_saw(&photo("pear"));
    }

    fn compaction(&mut self) {
        assert_eq!(self.talk.compactions, 0);
        for chapter in 1..=4 {
            let read =
                call("kitchen__cookbook", json!({})).and_call("kitchen__cookbook", json!({}));
            self.talk.ask(
                &format!("Read chapter {chapter}."),
                [read, say("It says to stir.")],
            );
        }
        self.talk
            .ask("Where is the key?", [say("Under the geranium.")]);
        assert!(
            self.talk.compactions > 0,
            "the conversation was not compacted"
        );
        self.talk.model_saw("They cooked.");
        has(&archive(&self.talk.rig), "I will keep it in mind.");
        has(&self.talk.last().system(), "Pia is vegan.");
        assert!(!self.talk.last().tools().contains(&"stove__oven".into()));
    }

    fn outage_that_ends_within_a_turn(&mut self) {
        self.talk.ask(
            "Check the garden.",
            [call("outside__garden", json!({})), say("Still green.")],
        );
        let first = self.talk.first.state.clone();
        let fallback = self.talk.fallback.state.clone();
        first.set_down(true);
        let swap = move || {
            recover(&first, PASSED_OVER);
            fallback.set_down(true);
        };
        let steps = [
            say("Counting.")
                .and_call("bash", json!({"command": "echo twice >> count"}))
                .by_fallback()
                .then(swap),
            bash("wc -l count"),
            say("Now it is two."),
        ];
        self.talk.ask("Count again.", steps);
        self.talk.model_saw("2 count");
        self.talk.fallback.state.set_down(false);
    }

    fn end(&mut self) {
        self.talk.rig.write(
            "state/groups/main/CLAUDE.md",
            "Pia is vegan, and likes figs.\n",
        );
        self.talk.ask("What do I like?", [say("Figs.")]);
        self.was_updated("likes figs");
        self.send_photo("fig", say("A fig."));
        self.write("radio", json!({"body": "Over and out."}), say("Out."));
        self.talk.ask(
            "One last look.",
            [call("kitchen__shelf_001", json!({})), say("Only jars.")],
        );
        self.talk.ask("Good night.", [say("Good night, Pia.")]);

        assert_eq!(self.talk.turns, 30);
        if let Some(reasoning) = self.talk.first.provider.sent_back {
            self.talk.model_saw(reasoning);
        }
    }
}

#[test]
fn anthropic_refuses_nothing() {
    sdks::assert_fit(&converse(ANTHROPIC, DEEPSEEK, FEW_SHELVES).first);
}

#[test]
fn openai_responses_refuses_nothing() {
    sdks::assert_fit(&converse(RESPONSES, ANTHROPIC, MANY_SHELVES).first);
}

#[test]
fn openai_chat_completions_refuses_nothing() {
    sdks::assert_fit(&converse(CHAT, ANTHROPIC, MANY_SHELVES).first);
}

#[test]
fn ollama_refuses_nothing() {
    sdks::assert_fit(&converse(OLLAMA, MISTRAL, FEW_SHELVES).first);
}

#[test]
fn deepseek_refuses_nothing() {
    converse(DEEPSEEK, RESPONSES, FEW_SHELVES);
}

#[test]
fn mistral_refuses_nothing() {
    converse(MISTRAL, ANTHROPIC, FEW_SHELVES);
}

#[test]
fn groq_refuses_nothing() {
    converse(GROQ, OLLAMA, FEW_SHELVES);
}

#[test]
fn openrouter_refuses_nothing() {
    converse(OPENROUTER, RESPONSES, FEW_SHELVES);
}

#[test]
fn gemini_refuses_nothing() {
    converse(GEMINI, ANTHROPIC, FEW_SHELVES);
}

#[test]
fn llama_cpp_refuses_nothing() {
    converse(LLAMA_CPP, ANTHROPIC, FEW_SHELVES);
}

#[test]
fn vllm_refuses_nothing() {
    converse(VLLM, RESPONSES, FEW_SHELVES);
}

#[test]
fn lm_studio_refuses_nothing() {
    converse(LM_STUDIO, OLLAMA, FEW_SHELVES);
}
