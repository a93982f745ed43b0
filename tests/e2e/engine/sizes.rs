//! What a request costs.

use super::{APIS, MAIN, has, history, lacks, last};
use crate::harness::{HOME, Rig, script::obey, sizes};

#[test]
fn hi_stays_small_on_every_api_however_many_tools_there_are() {
    for api in APIS {
        for (tools, limit) in [(0, 9000), (100, 12_000), (1000, 16_000)] {
            let rig = Rig::new(obey);
            sizes::start(&rig, api, tools);
            let request = sizes::turn(&rig, "hi").remove(0);
            has(&request.system(), "weekly-shop");
            let bytes = request.bytes.len();
            println!("{bytes} bytes with {tools} tools and {api:?}");
            assert!(bytes <= limit);
        }
    }
}

#[test]
fn a_message_costs_its_words_and_100_bytes_also_after_an_edit_of_memory() {
    let rig = Rig::new(obey);
    sizes::start(&rig, "", 0);
    sizes::turn(&rig, "hi");
    let overhead = sizes::overhead(&rig);
    assert!(overhead.plain <= 100, "{}", overhead.plain);
    assert_eq!(overhead.after_own_edit, overhead.plain);
    let after_owners_edits = overhead.after_owners_edits;
    let largest = after_owners_edits.iter().max().unwrap();
    assert!(*largest <= 100, "{after_owners_edits:?}");
}

#[test]
fn only_an_edit_that_the_model_can_read_from_its_own_call_goes_untold() {
    let rig = Rig::start(MAIN);
    let told_after = |request: &str| {
        rig.ask("main", request);
        rig.ask("main", "hello");
        last(&rig).prompt()
    };
    for request in [
        "run: echo 'Pia likes tea.' >> CLAUDE.md",
        r#"call: edit_file {"path": "CLAUDE.md", "old": "tea", "new": "figs"}"#,
        r#"call: write_file {"path": "/workspace/group/CLAUDE.md", "content": "Ugo sings.\n"}"#,
    ] {
        lacks(&told_after(request), "<edit>");
    }
    let computed = told_after("run: echo Ugo is $((6 + 1)). >> CLAUDE.md");
    has(&computed, "Ugo is 7.");
    lacks(&computed, "figs");
    let removed = told_after("run: sed -i /sings/d CLAUDE.md");
    has(&removed, "CLAUDE.md\n-Ugo sings.</edit>");

    rig.shell("main", "echo 'Pia likes tea' >> CLAUDE.md");
    rig.write(
        "state/groups/main/CLAUDE.md",
        "Ugo is 7.\nPia likes tea cakes",
    );
    rig.ask("main", "hello");
    has(&last(&rig).prompt(), "Pia likes tea cakes");
}

#[test]
fn the_chat_and_the_zone_are_given_when_they_change_and_again_after_a_compaction() {
    let rig = Rig::start(&format!("models.default.context_tokens = 8192\n{HOME}"));
    let prompt_of = |text| sizes::turn(&rig, text).pop().unwrap().prompt();
    let place = r#" id="chat:home" zone="Europe/Rome">"#;
    has(&prompt_of("one"), place);
    let second = prompt_of("two");
    has(&second, "<chat now=\"");
    has(&second, r#"<message sender="pia">two"#);
    lacks(&second, "zone");
    rig.ask("main", "three");
    has(&last(&rig).prompt(), r#" id="terminal""#);
    has(&prompt_of("four"), place);

    let long = "Stir well. ".repeat(100);
    for _ in 0..5 {
        rig.ask("main", &long);
    }
    let messages = history(&last(&rig));
    has(&messages, "<earlier>");
    let after_summary = messages.rsplit("</earlier>").next().unwrap();
    let prompts = Vec::from_iter(after_summary.split("<chat ").skip(1));
    has(prompts[0], "Europe/Rome");
    lacks(&prompts[1..].concat(), "Europe/Rome");
}
