//! The sizes of requests, and how well `find_tools` finds. Neither needs a release build.

use std::{collections::BTreeSet, fs, path::Path};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    OPTIONS,
    harness::{Rig, script::obey, sizes},
    report::{goal, median, note, table, time, timed},
    setup::rig_with,
};

/// Written and labelled by a language model.
const REQUESTS: &str = include_str!("../tool_requests.tsv");

const MAX_OVERHEAD: usize = 100;

#[derive(Deserialize)]
struct LabelledRequest {
    server: String,
    set: String,
    /// Any of these is right. Commas separate them.
    tools: String,
    request: String,
    /// What a model wrote for `find_tools`, when it knew only the request and the scopes' names.
    query: String,
}

pub fn run() {
    request_sizes();
    match &OPTIONS.tool_lists {
        Some(folder) => finding(folder),
        None => note("`find_tools` is measured only with `--tool-lists`; see docs/performance.md."),
    }
}

/// The servers that list the tools run on the host, so the harness's own must too.
fn new_rig() -> Rig {
    let mut rig = rig_with(obey);
    rig.place = "host".into();
    rig
}

fn bytes_goal(what: &str, bytes: usize, limit: usize) -> Vec<String> {
    let wanted = format!("at most {limit} bytes");
    goal(what, &wanted, format!("{bytes} bytes"), bytes <= limit);
    vec![what.into(), bytes.to_string()]
}

fn request_sizes() {
    let mut rows = Vec::new();
    for (tools, limit) in [(0, 9000), (100, 12_000), (1000, 16_000)] {
        let rig = new_rig();
        sizes::start(&rig, "", tools);
        let bytes = sizes::turn(&rig, "hi")[0].bytes.len();
        let what = format!("\"hi\", with {tools} tools of 600 bytes");
        rows.push(bytes_goal(&what, bytes, limit));
    }
    let rig = new_rig();
    sizes::start(&rig, "", 0);
    sizes::turn(&rig, "hi");
    let overhead = sizes::overhead(&rig);
    let [appended, changed, inserted, removed] = overhead.after_owners_edits;
    for (when, bytes) in [
        ("for each message", overhead.plain),
        ("after the agent edits its memory", overhead.after_own_edit),
        ("after the owner adds a line at its end", appended),
        ("after the owner changes a line", changed),
        ("after the owner adds a line in its middle", inserted),
        ("after the owner removes a line", removed),
    ] {
        let what = format!("Uncached beside the talk, {when}");
        rows.push(bytes_goal(&what, bytes, MAX_OVERHEAD));
    }
    table(&["A request", "Bytes"], rows);
    note(
        "The built-in engine on Anthropic's API, in an admin group with a chat, a playbook and the web. \
         The talk is the messages' words and the lines of memory that are quoted, in the API's own JSON around them.",
    );
}

fn finding(folder: &Path) {
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(b'\t')
        .from_reader(REQUESTS.as_bytes());
    let requests: Vec<LabelledRequest> = reader.deserialize().map(Result::unwrap).collect();
    let rows = ["tuning", "held-out", "blind"].map(|set| {
        let of_set = Vec::from_iter(requests.iter().filter(|request| request.set == set));
        find_in_set(folder, set, &of_set)
    });
    let head = [
        "Set",
        "The query",
        "Searched",
        "First",
        "In the first five",
        "In the result",
        "A search",
    ];
    table(&head, rows.concat());
    note("The requests are model-labelled.");
}

/// The tools of all the servers that the requests name are searched together.
fn find_in_set(folder: &Path, set: &str, requests: &[&LabelledRequest]) -> Vec<Vec<String>> {
    let servers = BTreeSet::from_iter(requests.iter().map(|request| &request.server));
    let rig = new_rig();
    let mut config = format!("[groups.main]\nscopes = {:?}\n", Vec::from_iter(&servers));
    let mut tool_count = 0;
    for server in &servers {
        let tools = read_tools(&folder.join(format!("{server}.json")));
        tool_count += tools.len();
        config += &sizes::scope_with(&rig, server, &tools);
    }
    rig.configure(&config);
    rig.run();

    let searched = format!("{tool_count} tools of {} servers", servers.len());
    let row = |kind: &str, query_of: fn(&LabelledRequest) -> &str| {
        let mut seconds = Vec::new();
        let mut places = Vec::new();
        for request in requests {
            let find = || places.push(place_of_right_tool(&rig, request, query_of(request)));
            seconds.push(timed(find));
        }
        let count_within = |count| places.iter().flatten().filter(|at| **at < count).count();
        let share = |count| format!("{} of {}", count_within(count), places.len());
        let what = format!("The right tool is among the first five ({set}; {kind})");
        let is_met = count_within(5) * 100 >= places.len() * 95;
        goal(&what, "95% of requests", share(5), is_met);
        vec![
            set.into(),
            kind.into(),
            searched.clone(),
            share(1),
            share(5),
            share(usize::MAX),
            time(median(seconds)),
        ]
    };
    vec![
        row("a model's keywords", |request| &request.query),
        row("the request word for word", |request| &request.request),
    ]
}

fn read_tools(path: &Path) -> Vec<Value> {
    #[derive(Deserialize)]
    struct List {
        tools: Vec<Value>,
    }
    let json = fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    serde_json::from_slice::<List>(&json).unwrap().tools
}

/// Counted from 0, in the order in which the model reads the result.
fn place_of_right_tool(rig: &Rig, request: &LabelledRequest, query: &str) -> Option<usize> {
    let query = json!({"query": query});
    let found = rig.mcp("main").call("find_tools", query).unwrap();
    let mut names: Vec<String> = Vec::new();
    for line in found.lines() {
        if let Ok(tool) = serde_json::from_str::<Value>(line) {
            names.extend(tool["name"].as_str().map(String::from));
        } else if let Some((_, others)) = line.split_once(": ") {
            names.extend(others.split(", ").map(String::from));
        }
    }
    let right = request.tools.split(',');
    let right = Vec::from_iter(right.map(|tool| format!("{}__{tool}", request.server)));
    names.iter().position(|name| right.contains(name))
}
