//! The readers of JSON from agents, skills and model servers.

use nonnaclaw::{
    domain::json::{count_parts, on_one_line},
    policy::{
        meter::{Meter, ResponseEnd},
        model_request::{Refusal, Rules},
        scope::{Policy, Rule, declared_arguments},
    },
    wire::json::repair,
    wire::{Api, Model},
};
use serde_json::{Value, json};

/// `value` and all that is inside it.
fn nodes(value: &Value) -> Vec<&Value> {
    let fields = value
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.values());
    fields
        .chain(value.as_array().into_iter().flatten())
        .flat_map(nodes)
        .chain([value])
        .collect()
}

fn keys(value: &Value) -> usize {
    nodes(value)
        .into_iter()
        .filter_map(Value::as_object)
        .map(|fields| fields.len())
        .sum()
}

pub fn counting(json: &[u8]) {
    let repaired = repair(json);
    assert_eq!(repair(repaired.as_bytes()), repaired);
    let counted = count_parts(json);
    let Ok(value) = serde_json::from_slice::<Value>(json) else {
        return;
    };
    assert_eq!(repaired.as_bytes(), json, "valid JSON was changed");
    // serde_json drops a repeated key, so only what it wrote itself must agree exactly.
    assert_eq!(count_parts(value.to_string().as_bytes()).keys, keys(&value));
    assert!(
        counted.keys >= keys(&value) && counted.values + 1 >= nodes(&value).len(),
        "{counted:?} is too few"
    );
    assert_eq!(
        serde_json::from_slice::<Value>(&on_one_line(json)).unwrap(),
        value
    );
}

pub fn grant([listed, schema, sent]: [&str; 3]) {
    let Ok(schema) = serde_json::from_str::<Value>(schema) else {
        return;
    };
    let args: Option<Vec<String>> =
        (!listed.is_empty()).then(|| listed.split(',').map(Into::into).collect());
    let rule = Rule {
        args: args.clone(),
        ..Rule::default()
    };
    for pins in [json!({"o": "acme"}), json!({"p": {"c": "{chat}"}})] {
        let tools = vec!["t".into()];
        let pin = pins.as_object().unwrap().clone();
        let policy = Policy {
            tools,
            pin,
            rules: [("t".into(), rule.clone())].into(),
            ..Policy::default()
        };
        let grants = policy.grant(&[json!({"name": "t", "inputSchema": schema})], None);
        assert_ne!(
            grants.tools.is_empty(),
            grants.problems.is_empty(),
            "a tool is granted, or else it is said why"
        );
        let Some(grant) = grants.tools.get("t") else {
            continue;
        };
        let (pinned, value) = if pins["p"].is_null() {
            ("/o", "acme")
        } else {
            ("/p/c", "room\"")
        };
        let shown = grant.visible_tool["inputSchema"].pointer(&pinned.replace('/', "/properties/"));
        assert_eq!(shown, None, "a pinned argument is shown");

        let Ok(line) = grant.rebuild_arguments(Some(sent), Some("room\"")) else {
            continue;
        };
        assert!(!line.contains(['\n', '\r']), "the call is not one line");
        assert_eq!(
            grant
                .rebuild_arguments(Some(&line), Some("room\""))
                .as_ref(),
            Ok(&line)
        );
        // A free value stays raw, and may be a number or a depth that serde_json does not take.
        let Ok(forwarded) = serde_json::from_str::<Value>(&line) else {
            continue;
        };
        assert_eq!(forwarded.pointer(pinned), Some(&value.into()), "{line}");
        for name in forwarded.as_object().unwrap().keys() {
            assert!(
                declared_arguments(&schema).any(|declared| declared == name),
                "`{name}` is not declared"
            );
            let related = |item: &String| {
                let item = format!("{item}.");
                let name = format!("{name}.");
                item.starts_with(&name) || name.starts_with(&item)
            };
            let allowed = args.as_ref().is_none_or(|args| args.iter().any(related));
            assert!(
                allowed || pins.get(name).is_some(),
                "`{name}` is not listed"
            );
        }
    }
}

/// The body that would be sent in place of this one, if any.
fn judge(
    protocol: Api,
    model: &Model,
    public_web: bool,
    body: &[u8],
) -> Result<Option<Vec<u8>>, Refusal> {
    let rules = Rules {
        protocol,
        model,
        public_web,
        extra: &Default::default(),
    };
    Ok(rules.admit(body, &count_parts(body))?.replacement)
}

pub fn request(body: &[u8]) {
    for api in [
        Api::Anthropic,
        Api::Openai,
        Api::OpenaiResponses,
        Api::Ollama,
    ] {
        let model = Model {
            api,
            name: "m".into(),
            ..Model::default()
        };
        let closed = judge(api, &model, false, body);
        let public = judge(api, &model, true, body);
        assert!(
            closed.is_err() || closed == public,
            "the web takes a right away"
        );
        let Ok(replaced) = public else { continue };
        let sent = replaced.as_deref().unwrap_or(body);
        assert_eq!(
            judge(api, &model, closed.is_err(), sent),
            Ok(None),
            "what is sent on would not pass"
        );
        let request: Value = serde_json::from_slice(sent).unwrap();
        assert_eq!(
            (&request["model"], count_parts(sent).keys),
            (&json!("m"), keys(&request))
        );
        if api == Api::Openai && request["stream"] == true {
            assert_eq!(
                request["stream_options"]["include_usage"], true,
                "a stream is not metered"
            );
        }
        if closed.is_ok() {
            let mut kinds = request["tools"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|tool| tool["type"].as_str());
            assert!(
                request.get("mcp_servers").is_none() && !kinds.any(|kind| kind.starts_with("web_"))
            );
        }
    }
}

pub fn meter(response: &[u8]) {
    let total = |parts: &[&[u8]]| {
        let mut meter = Meter::new(400, 100);
        parts.iter().for_each(|part| meter.read(part));
        let billed = |end| {
            let reading = meter.total(end, std::time::Duration::ZERO)?;
            Some((reading.tokens.input, reading.tokens.output))
        };
        let complete = billed(ResponseEnd::Complete);
        assert!(
            billed(ResponseEnd::Abandoned) >= complete,
            "hanging up is cheaper"
        );
        complete
    };
    let lines: Vec<_> = response
        .split(|byte| *byte == b'\n')
        .map(|line| [b"data: ", line, b"\n"].concat())
        .collect();
    let lines: Vec<_> = lines.iter().map(Vec::as_slice).collect();
    assert_eq!(
        total(&lines),
        total(&[&lines.concat()]),
        "the count depends on how the lines arrive"
    );
    let answer = json!({"text": String::from_utf8_lossy(response), "usage": {"input_tokens": 1, "output_tokens": 2}});
    assert_eq!(
        total(&[answer.to_string().as_bytes()]),
        Some((1, 2)),
        "a model's text changed the count"
    );
}
