use super::{ResponseEnd::*, *};

const MESSAGE_START: &str = r#"data: {"type":"message_start","message":{"usage":{"input_tokens":7,"cache_read_input_tokens": 90,"output_tokens":1}}}"#;
const RESPONSE_CREATED: &str =
    r#"data: {"type":"response.created","response":{"error":null,"usage":null}}"#;
const DELTA: &str = r#"data: {"delta":"\"output_tokens\":999, \"error\", message_stop"}"#;
const OVERLOADED: &str = r#"data: {"type":"error","error":{"type":"overloaded_error"}}"#;

/// A meter that has read these lines, for a request of about 1,000 tokens.
fn meter(lines: &[&str]) -> Meter {
    let mut meter = Meter::new(4000, 128_000);
    meter.read(lines.join("\n\n").as_bytes());
    meter
}

/// The input, the output, and whether they are estimated, after nine seconds.
fn billed(lines: &[&str], end: ResponseEnd) -> Option<(u64, u64, bool)> {
    let Reading { tokens, estimated } = meter(lines).total(end, Duration::from_secs(9))?;
    Some((tokens.input, tokens.output, estimated))
}

#[test]
fn usage_is_read_from_a_stream_and_estimated_when_that_is_cut() {
    let start = [&[MESSAGE_START][..], &[DELTA; 20]].concat();
    assert_eq!(billed(&start, Broken), Some((97, 20, true)));

    let failed = [&start[..], &[OVERLOADED]].concat();
    assert_eq!(billed(&failed, Complete), Some((97, 20, true)));

    let whole = [&start[..], &[r#"data: {"usage":{"output_tokens":12}}"#]].concat();
    assert_eq!(billed(&whole, Complete), Some((97, 12, false)));
}

#[test]
fn only_a_documents_own_usage_is_read() {
    let lines = [
        "{",
        r#""content": [{"input": {"usage": {"input_tokens": 999}}}],"#,
        r#""usage": {"input_tokens": 5, "output_tokens": 2}"#,
        "}",
    ];
    assert_eq!(billed(&lines, Complete), Some((5, 2, false)));
}

#[test]
fn an_answer_without_usage_is_estimated_from_sizes() {
    let answer = r#"{"choices":[{"message":{"content":"Hello"}}]}"#;
    assert_eq!(billed(&[answer], Complete), Some((1000, 11, true)));
}

#[test]
fn a_call_that_fails_before_any_output_is_billed_only_what_the_server_reported() {
    let failed = r#"data: {"type":"response.failed","response":{"error":{},"usage":null}}"#;
    assert_eq!(billed(&[], Broken), None);
    assert_eq!(billed(&[": keep-alive", RESPONSE_CREATED], Broken), None);
    assert_eq!(billed(&[RESPONSE_CREATED, failed], Abandoned), None);
    assert_eq!(billed(&["event: error", OVERLOADED], Abandoned), None);
    assert_eq!(billed(&[r#"{"error":"out of memory"}"#], Complete), None);
    let pinged = [MESSAGE_START, r#"data: {"type": "ping"}"#];
    assert_eq!(billed(&pinged, Broken), Some((97, 1, false)));
}

#[test]
fn an_abandoned_call_is_billed_for_its_time_up_to_its_cap() {
    assert_eq!(billed(&[], Abandoned), Some((1000, 2500, true)));
    assert_eq!(billed(&[DELTA; 3000], Abandoned), Some((1000, 3000, true)));
    let after_an_hour = meter(&[DELTA]).total(Abandoned, Duration::from_secs(3600));
    assert_eq!(after_an_hour.unwrap().tokens.output, 128_000);
}

#[test]
fn hanging_up_costs_nothing_more_once_the_last_event_has_come() {
    let usage = r#""usage":{"input_tokens":5,"output_tokens":3}"#;
    let responses = ["completed", "incomplete", "failed"]
        .map(|end| format!(r#"data: {{"type":"response.{end}","response":{{{usage}}}}}"#));
    let others = [
        format!("data: {{{usage}}}\ndata: [DONE]"),
        format!("data: {{{usage}}}\ndata: {{\"type\":\"message_stop\"}}"),
        r#"{"done":true,"prompt_eval_count":5,"eval_count":3}"#.into(),
    ];
    for ending in responses.iter().chain(&others) {
        let billed = billed(&[DELTA, DELTA, ending], Abandoned);
        assert_eq!(billed, Some((5, 3, false)), "{ending}");
    }
}

#[test]
fn hanging_up_between_the_last_events_name_and_its_counts_is_abandoning() {
    let lines = [DELTA, "event: response.completed"];
    assert_eq!(billed(&lines, Abandoned), Some((1000, 2500, true)));
}

#[test]
fn an_abandoned_call_that_is_not_streamed_costs_its_whole_cap() {
    let meter = Meter::new(4000, 128_000).unstreamed();
    let reading = meter.total(ResponseEnd::Abandoned, Duration::ZERO).unwrap();
    assert_eq!(reading.tokens.output, 128_000);
}

#[test]
fn an_answer_is_whole_only_if_it_says_so() {
    let chunk = r#"data: {"choices":[{"delta":{"content":"a"},"finish_reason":null}]}"#;
    let cut: [&[&str]; 6] = [
        &[],
        &[MESSAGE_START, DELTA],
        &[chunk, chunk],
        &[r#"{"message":{"content":"a"},"done":false}"#],
        &[r#"{"status":"ok"}"#],
        &["<html>", "Please sign in.", "</html>"],
    ];
    for lines in cut {
        assert!(!meter(lines).has_whole_answer(), "{lines:?}");
    }
    let whole: [&[&str]; 6] = [
        &[chunk, r#"data: {"choices":[{"finish_reason": "stop"}]}"#],
        &[RESPONSE_CREATED, r#"data: {"type":"message_stop"}"#],
        &[r#"{"message":{},"done":true,"eval_count":1}"#],
        &[r#"{"choices":[{"message":{"content":"Hello"}}]}"#],
        &["{", r#""output": []"#, "}"],
        &[r#"{"input_tokens": 100}"#],
    ];
    for lines in whole {
        assert!(meter(lines).has_whole_answer(), "{lines:?}");
    }
    assert_eq!(billed(&["<html>", "Please sign in."], Broken), None);
}
