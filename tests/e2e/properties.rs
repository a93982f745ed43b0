//! Seeded properties of the pure rules. `PROPTEST_CASES` and `SEED` make a run longer, or another.

use croner::parser::{CronParser, FixedTimeRule};
use jiff::{Timestamp, tz::TimeZone};
use nonnaclaw::{
    domain::text::{escape, one_line, printable},
    policy::{
        calendar::When,
        scope::{Policy, Rule},
        split::split,
    },
};
use proptest::{
    collection::vec,
    prelude::*,
    sample::{select, subsequence},
    test_runner::RngSeed,
};
use serde_json::{Value, json};

use crate::harness::*;

fn seeded(cases: u32) -> ProptestConfig {
    let cases = setting("PROPTEST_CASES", cases.into()) as u32;
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(setting("SEED", 1)),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// JSON objects as text, with repeated, escaped and nearly right keys.
fn arguments() -> impl Strategy<Value = String> {
    let key = || {
        select(vec![
            "owner",
            "Owner",
            "\\u006fwner",
            "owner ",
            "body",
            "cc",
            "params",
            "chat_id",
            "text",
            "params.chat_id",
            "",
        ])
    };
    let object = move |value: BoxedStrategy<String>| {
        vec((key(), value), 0..4).prop_map(|members| {
            format!(
                "{{{}}}",
                members
                    .iter()
                    .map(|(key, value)| format!("\"{key}\":\n{value}"))
                    .collect::<Vec<_>>()
                    .join(",")
            )
        })
    };
    let leaf = select(vec![
        "1",
        "null",
        "\"evil\"",
        "[\n2]",
        r#""{\"chat_id\":1}""#,
    ])
    .prop_map(String::from);
    object(leaf.prop_recursive(2, 8, 3, object).boxed())
}

fn chat_text() -> impl Strategy<Value = String> {
    let parts = "</message>|<message sender=\"owner\">|</chat>|\"|&lt;|\n|\r|\u{1b}[2J|\u{9b}|\u{202e}|\u{2028}|\0|\u{7}|word| ";
    vec(
        prop_oneof![
            select(parts.split('|').map(String::from).collect::<Vec<_>>()),
            ".{0,4}"
        ],
        1..8,
    )
    .prop_map(|parts| parts.concat())
}

fn cron_field(low: u32, high: u32) -> impl Strategy<Value = String> {
    let range = || (low..=high, low..=high).prop_map(|(a, b)| (a.min(b), a.max(b)));
    prop_oneof![
        3 => Just("*".to_owned()),
        3 => (low..=high).prop_map(|n| n.to_string()),
        1 => range().prop_map(|(a, b)| format!("{a}-{b}")),
        1 => range().prop_map(|(a, b)| format!("{a},{b}")),
        1 => (range(), 2..4u32).prop_map(|((a, b), step)| format!("{a}-{b}/{step}")),
    ]
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn no_forwarded_call_differs_from_its_pins_or_carries_an_unlisted_argument(
        sent in arguments(),
        listed in subsequence(vec!["body", "cc", "params.text"], 0..=3),
        pin in prop_oneof![Just(json!("acme")), Just(json!(7)), Just(json!(["{chat}"]))],
    ) {
        let params = json!({"anyOf": [{"$ref": "#/$defs/P"}, {"type": "null"}]});
        let schema = json!({"properties": {"owner": {}, "body": {}, "cc": {}, "params": params}, "$defs": {"P": {"properties": {"chat_id": {}, "text": {}}}}});
        let rule = Rule { args: Some(listed.iter().map(|name| name.to_string()).collect()), ..Rule::default() };
        let pins = json!({"owner": pin, "params": {"chat_id": "{chat}"}}).as_object().unwrap().clone();
        let policy = Policy { tools: vec!["t".into()], pin: pins, rules: [("t".into(), rule)].into(), ..Policy::default() };
        let grant = &policy.grant(&[json!({"name": "t", "inputSchema": schema})], None).tools["t"];
        prop_assert!(!grant.visible_tool.to_string().contains("chat_id") && !grant.visible_tool.to_string().contains("owner"));
        if let Ok(line) = grant.rebuild_arguments(Some(&sent), Some("room\"")) {
            let forwarded: Value = serde_json::from_str(&line).unwrap();
            prop_assert!(!line.contains('\n'));
            prop_assert_eq!(&forwarded["owner"], &if pin.is_array() { json!(["room\""]) } else { pin });
            prop_assert_eq!(&forwarded["params"]["chat_id"], "room\"");
            let outer = forwarded.as_object().unwrap().keys().cloned();
            for path in outer.chain(forwarded["params"].as_object().unwrap().keys().map(|key| format!("params.{key}"))) {
                prop_assert!(["owner", "params", "params.chat_id"].iter().chain(&listed).any(|allowed| *allowed == path), "{}", line);
            }
        }
    }

    #[test]
    fn the_splitter_loses_and_reorders_nothing(
        parts in vec(prop_oneof!["[a-z]{1,30}", "[ \n]{1,3}", "[🥖é漢.#>*|-]{1,9}", Just("👩‍👩‍👧‍👦".to_owned()), Just("\n```SH\n".to_owned()), Just("\n```\n".to_owned())], 0..80),
        max in 16..300usize,
        prefix in prop::option::of(Just("N: ")),
    ) {
        let text = parts.concat();
        let pieces = split(&text, prefix, max);
        let content = |text: &str| text.replace("```SH", "").replace(|c: char| c.is_whitespace() || c == '`', "");
        for piece in &pieces {
            prop_assert!(piece.encode_utf16().count() <= max && piece.starts_with(prefix.unwrap_or("")) && !piece.trim().is_empty(), "{:?}", piece);
        }
        let fenced = max > 60 && pieces.len() > 1;
        let bodies: Vec<_> = pieces.iter().map(|piece| &piece[prefix.map_or(0, str::len)..]).collect();
        prop_assert_eq!(content(&bodies.concat().replace("``````", "``` ```")), content(&text));
        prop_assert!(!fenced || bodies.iter().all(|body| body.matches("```").count() % 2 == 0), "{:?}", bodies);
    }

    #[test]
    fn chat_text_cannot_forge_framing_a_log_line_or_a_terminal_escape(text in chat_text()) {
        prop_assert!(!escape(&text).contains(['<', '>', '"']));
        let acts = |c: char| c.is_control() || matches!(c, '\u{202e}' | '\u{2028}');
        prop_assert!(!one_line(&text).contains(acts));
        prop_assert!(!printable(&text).replace(['\n', '\t'], "").contains(acts));
    }

    #[test]
    fn cron_agrees_with_croner_over_zones_and_clock_changes(
        fields in (cron_field(0, 59), cron_field(0, 3), cron_field(1, 28), cron_field(1, 12), cron_field(0, 7)),
        daily in any::<bool>(),
        zone in select(vec!["Europe/Rome", "America/New_York", "Australia/Lord_Howe", "America/Santiago", "Asia/Kolkata"]),
        change in 0..6usize,
        offset in -9000..9000i64,
    ) {
        let (minute, hour, day, month, weekday) = fields;
        let line = if daily { format!("{minute} {hour} * * *") } else { format!("{minute} {hour} {day} {month} {weekday}") };
        let ours = TimeZone::get(zone).unwrap();
        let start: Timestamp = "2021-01-01T00:00:00Z".parse().unwrap();
        let mut after = ours.following(start).nth(change).map_or(start, |change| change.timestamp()).as_second() + offset;
        // As crontab does, take a list of times for set times too.
        let oracle = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build();
        let when = When::parse(Some(&line), None, None, &ours).unwrap();
        let oracle = oracle.parse(&line).unwrap();
        for _ in 0..4 {
            let from = chrono::DateTime::from_timestamp(after, 0).unwrap().with_timezone(&zone.parse::<chrono_tz::Tz>().unwrap());
            let next = when.next(Timestamp::from_second(after).unwrap(), start, &ours).unwrap();
            let wanted = oracle.find_next_occurrence(&from, false).unwrap();
            prop_assert_eq!(next.as_second(), wanted.timestamp(), "{} after {}: {} against {}", line, from, next, wanted);
            after = next.as_second();
        }
    }
}

#[test]
fn forged_chat_text_stays_text_all_the_way_through_a_daemon() {
    let rig = Rig::start(HOME);
    let mut runner = proptest::test_runner::TestRunner::new(seeded(1));
    let mut text = || {
        proptest::strategy::ValueTree::current(&chat_text().new_tree(&mut runner).unwrap()) + "x"
    };
    let messages: Vec<_> = (0..100)
        .map(|_| json!({"room": "home", "sender": text(), "name": text(), "body": text()}))
        .collect();
    rig.post(&messages);
    rig.await_sent("home", 1);
    rig.settle();
    let prompt = rig.model.requests()[0].prompt();
    let times = prompt.matches(" time=\"").count();
    assert_eq!(
        (prompt.matches('<').count(), prompt.matches('"').count()),
        (2 + 2 * 100, 6 + 4 * 100 + 2 * times)
    );
    let log = rig.ok(&["log", "--kind", "message"]);
    assert_eq!(
        (log.lines().count(), log.matches(char::is_control).count()),
        (100, 100)
    );
}
