//! Prints one turn for a person to read.
//!
//! Each event is a heading with its time. Whatever a chat, a model or a tool wrote stands under it
//! behind a bar, so that it cannot pass for a heading.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::{Timestamp, tz::TimeZone};

use crate::{
    api::types::TurnDetail,
    cli::time::{date_and_time, time_of_day, zone_name},
    domain::{
        event::{Call, Event, TurnEnd, TurnOutcome},
        money::Cost,
        text::one_line,
        time::TimeExt,
    },
    store::turns::TimedEvent,
    wire::usage::Tokens,
};

const QUOTE: &str = "          │";

pub fn render(turn: &TurnDetail, zone: &TimeZone) -> String {
    let mut timeline = Timeline {
        zone,
        lines: overview(turn, zone),
        tools: HashMap::new(),
        last_text: "",
    };
    timeline.lines.push(String::new());
    // The prompt has the messages too, but a turn may end before there is one.
    if !turn
        .events
        .iter()
        .any(|timed| matches!(timed.event, Event::Prompt { .. }))
    {
        for message in &turn.messages {
            let heading = match &turn.summary.schedule {
                Some(name) => format!("The schedule {name} was due"),
                None => format!("{} wrote", message.sender),
            };
            timeline.add(message.time, &heading, &message.text);
        }
    }
    let calls_with_results = calls_with_results(&turn.events);
    for TimedEvent { time, event } in &turn.events {
        timeline.add_event(*time, event, &calls_with_results);
    }
    timeline.lines.join("\n")
}

fn overview(turn: &TurnDetail, zone: &TimeZone) -> Vec<String> {
    let summary = &turn.summary;
    let duration = summary
        .ended
        .map(|ended| ended.elapsed_since(summary.started).as_secs_f64());
    let duration = duration.map_or_else(String::new, |seconds| format!(" after {seconds:.1} s"));
    let mut fields = vec![
        (
            "Turn",
            format!("{}, {}{duration}", summary.id, summary.outcome),
        ),
        ("Group", summary.group.to_string()),
        ("Chat", summary.chat.to_string()),
    ];
    fields.extend(summary.schedule.clone().map(|name| ("Schedule", name)));
    fields.push((
        "Started",
        format!(
            "{} ({})",
            date_and_time(summary.started, zone),
            zone_name(zone)
        ),
    ));
    for (model, tokens) in tokens_by_model(&turn.events) {
        fields.push(("Tokens", format!("{model}: {}", describe_tokens(tokens))));
    }
    fields.push(("Cost", summary.cost.to_string()));
    fields
        .into_iter()
        .map(|(name, value)| format!("{name:<10}{}", one_line(&value)))
        .collect()
}

fn tokens_by_model(events: &[TimedEvent]) -> BTreeMap<&str, Tokens> {
    let mut totals = BTreeMap::<&str, Tokens>::new();
    for timed in events {
        if let Event::Tokens { model, tokens, .. } = &timed.event {
            *totals.entry(model).or_default() += *tokens;
        }
    }
    totals
}

fn describe_tokens(tokens: Tokens) -> String {
    let cache = match (tokens.cached, tokens.cache_write) {
        (0, 0) => String::new(),
        (cached, 0) => format!(" ({cached} cached)"),
        (cached, written) => format!(" ({cached} cached, {written} written to the cache)"),
    };
    format!("{} in{cache}, {} out", tokens.input, tokens.output)
}

fn calls_with_results(events: &[TimedEvent]) -> HashSet<u32> {
    let results = events.iter().filter_map(|timed| match timed.event {
        Event::Result { call, .. } => Some(call),
        _ => None,
    });
    results.collect()
}

struct Timeline<'a> {
    zone: &'a TimeZone,
    lines: Vec<String>,
    /// The tool of each call so far, by the call's number.
    tools: HashMap<u32, &'a str>,
    /// What the model wrote last.
    last_text: &'a str,
}

impl<'a> Timeline<'a> {
    fn add_event(&mut self, time: Timestamp, event: &'a Event, calls_with_results: &HashSet<u32>) {
        match event {
            Event::Gate {
                command,
                status,
                output,
            } => {
                let status = status.map_or("no exit status".into(), |status| {
                    format!("exit status {status}")
                });
                self.add(
                    time,
                    &format!("The gate ended with {status}"),
                    &format!("$ {command}\n{output}"),
                );
            }
            Event::Prompt {
                text,
                images,
                isolated,
            } => {
                let heading = if *isolated {
                    "The model was told, isolated from the group's conversation"
                } else {
                    "The model was told"
                };
                self.add(time, heading, text);
                if !images.is_empty() {
                    self.add(time, "These images came with that", &images.join("\n"));
                }
            }
            Event::Instructions { text } => self.add(time, "Its instructions were", text),
            Event::Steer { text, .. } => self.add(time, "The model was told, in mid-turn", text),
            Event::Text { text } => {
                self.last_text = text;
                self.add(time, "The model wrote", text);
            }
            Event::Call(call) => {
                self.tools.insert(call.number, &call.tool);
                self.add(
                    time,
                    &call_heading(call, calls_with_results.contains(&call.number)),
                    &call.arguments,
                );
            }
            Event::Result {
                call,
                output,
                failed,
            } => {
                let tool = self.tools.get(call).copied().unwrap_or("its tool");
                let verb = if *failed { "FAILED" } else { "returned" };
                self.add(time, &format!("Call {call} ({tool}) {verb}"), output);
            }
            Event::Tokens {
                model,
                tokens,
                cost,
                estimated,
            } => {
                let verb = if *estimated {
                    "was charged an estimated"
                } else {
                    "used"
                };
                let tokens = describe_tokens(*tokens);
                let cost = Cost::of_call(*cost);
                self.add(time, &format!("{model} {verb} {tokens}; cost: {cost}"), "");
            }
            Event::Note { text } => self.add(time, "Note", text),
            Event::End(end) => self.add_end(time, end),
        }
    }

    fn add_end(&mut self, time: Timestamp, end: &TurnEnd) {
        match &end.reply {
            Some(reply) if reply == self.last_text.trim() => {
                self.add(time, "That was queued as the reply", "")
            }
            Some(reply) => self.add(time, "This was queued as the reply", reply),
            None if end.outcome == TurnOutcome::Answered => {
                self.add(time, "There was no reply to send", "")
            }
            None => {}
        }
        for notice in &end.notices {
            self.add(time, "This notice was queued", notice);
        }
        let consequence = end
            .consequence
            .as_ref()
            .map_or_else(String::new, |text| format!("; {text}"));
        self.add(
            time,
            &format!("The turn ended: {}{consequence}", end.outcome),
            end.reason.as_deref().unwrap_or(""),
        );
    }

    fn add(&mut self, time: Timestamp, heading: &str, quoted: &str) {
        self.lines.push(format!(
            "{}  {}",
            time_of_day(time, self.zone),
            one_line(heading)
        ));
        self.lines
            .extend(quoted.lines().map(|line| format!("{QUOTE} {line}")));
    }
}

fn call_heading(call: &Call, has_result: bool) -> String {
    let place = if call.ran_in_sandbox() {
        "in the sandbox"
    } else {
        "through the host"
    };
    let remark = if call.replayed {
        "; an earlier try made it, so it was not made again"
    } else if has_result {
        ""
    } else {
        "; no result was recorded"
    };
    format!("Call {}: {}, {place}{remark}", call.number, call.tool)
}
