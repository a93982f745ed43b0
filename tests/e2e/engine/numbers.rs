//! A number in a call reaches the tool, and later the model, just as the model wrote it.

use serde_json::json;

use super::{APIS, MAIN, answer_first, has, lacks, last};
use crate::harness::{
    Answer, Request, Rig,
    model::{Api, Frame},
    sizes::scope_with,
};

const NUMBERS: &str = "[123456789012345678901234567890,-0.12345678901234567890123,1.50]";

/// Replaces a stream with a call. The turn's message names the way in which that is written.
fn call_with_numbers(frames: &mut Vec<Frame>, request: &Request) {
    let asked = |way: &str| request.prompt().contains(way);
    let plain = format!(r#"{{"$ids":{NUMBERS}}}"#);
    let (name, arguments) = if asked("indirect") {
        let arguments = format!(r#"{{"name":"bank__pay.now","arguments":{plain}}}"#);
        ("call_tool", arguments)
    } else if asked("portable") {
        let items = Vec::from_iter(NUMBERS.trim_matches(['[', ']']).split(','));
        ("bank__pay_now", json!({"_ids": items}).to_string())
    } else {
        ("bank__pay_now", plain)
    };
    let quoted = json!(arguments).to_string();
    let is_whole = asked("whole");
    let id = format!("call_{}", request.messages().len());
    let start = |input: &str| {
        format!(
            r#"{{"type":"content_block_start","index":0,"content_block":{{"type":"tool_use","id":"{id}","name":"{name}","input":{input}}}}}"#
        )
    };
    let stop = r#"{"type":"message_delta","delta":{"stop_reason":"tool_use"}}"#.to_owned();
    let calls = |arguments: &str| {
        format!(
            r#"{{"tool_calls":[{{"id":"{id}","function":{{"name":"{name}","arguments":{arguments}}}}}]}}"#
        )
    };
    let events = match request.api() {
        Api::Anthropic if is_whole => vec![start(&arguments), stop],
        Api::Anthropic => {
            let delta = json!({"type": "input_json_delta", "partial_json": arguments});
            let event = json!({"type": "content_block_delta", "index": 0, "delta": delta});
            vec![start("{}"), event.to_string(), stop]
        }
        Api::Chat => {
            let delta = calls(if is_whole { &arguments } else { &quoted });
            vec![format!(
                r#"{{"choices":[{{"delta":{delta},"finish_reason":"tool_calls"}}]}}"#
            )]
        }
        Api::Responses => {
            let item = json!({"type": "function_call", "id": id, "call_id": id, "name": name, "arguments": arguments});
            vec![json!({"type": "response.completed", "response": {"output": [item]}}).to_string()]
        }
        Api::Ollama => {
            let line = format!(r#"{{"message":{},"done":true}}"#, calls(&arguments));
            *frames = vec![Frame::Line(line.leak())];
            return;
        }
    };
    let line = |event| Frame::Line(format!("data: {event}").leak());
    *frames = events.into_iter().map(line).collect();
}

#[test]
fn no_digit_is_lost_on_any_api_in_any_way_of_calling() {
    let ways = ["streamed", "whole", "indirect", "portable"];
    for api in APIS {
        let mut call = Answer::default();
        call.quirks = &[call_with_numbers];
        let answers = ways.map(|_| [call.clone(), Answer::text("Paid.")]);
        let rig = Rig::new(answer_first(answers.concat()));
        let schema = json!({"type": "object", "properties": {"$ids": {}}});
        let tools = [json!({"name": "pay.now", "inputSchema": schema})];
        let scope = scope_with(&rig, "bank", &tools);
        rig.configure(&format!("{api}{scope}{MAIN}scopes = ['bank']"));
        rig.run();
        for way in ways {
            assert_eq!(rig.ask("main", way), "Paid.");
        }
        let calls = rig.lines("tools/calls.jsonl");
        assert_eq!(calls.len(), ways.len(), "{api}");
        for call in calls {
            let line = call["line"].as_str().unwrap();
            has(line, &format!(r#"{{"$ids":{NUMBERS}}}"#));
        }
        let sent_back = String::from_utf8(last(&rig).bytes.into()).unwrap();
        assert_eq!(sent_back.matches(NUMBERS).count(), 3, "{sent_back}");
        lacks(&sent_back, "nonnaclaw::number");
    }
}
