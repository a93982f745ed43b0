//! How much `recall` finds, and how fast.

use std::{collections::HashSet, fmt::Write, fs, path::Path};

use jiff::civil::{DateTime, date};
use nonnaclaw::domain::text::escape;
use serde_json::{Value, json};

use crate::{
    OPTIONS,
    harness::{Rig, http::Endpoint},
    report::{cell, compare, goal, median, note, size, table, time, timed},
    setup::{command, command_once, rig},
    sized,
};

/// The weights of the ranking were tuned on these files of LoCoMo, and on no others.
const TUNING_FILES: [&str; 5] = ["26", "30", "41", "42", "43"];

/// Its questions have no answer in the conversation.
const UNANSWERABLE_CATEGORY: u64 = 5;

const VOCABULARY: usize = 50_000;
const MESSAGES_PER_FILE: usize = 10_000;
const PEOPLE: [&str; 4] = ["Pia", "Marco", "Rosa", "Ugo"];

pub fn run() {
    match &OPTIONS.locomo {
        Some(folder) => evidence_found(folder),
        None => note("The share of evidence found was not measured; give `--locomo DIR`."),
    }
    speed();
}

/// A daemon has run on it, and it has no groups yet. A past is given to a group as an archive.
fn empty_rig() -> Rig {
    let rig = rig("[groups.main]\n");
    rig.run();
    rig.stop();
    rig
}

fn element(sender: &str, name: &str, time: DateTime, text: &str) -> String {
    let time = time.strftime("%a %Y-%m-%d %H:%M");
    let text = escape(text);
    format!("<message sender=\"{sender}\" name=\"{name}\" time=\"{time}\">{text}</message>\n")
}

fn write_archive(rig: &Rig, group: &str, number: usize, elements: &str) {
    let path = format!("state/groups/{group}/conversations/{number:04}.md");
    let chat = "<chat id=\"chat:home\" zone=\"Europe/Rome\">";
    rig.write(
        &path,
        format!("# Archived now\n\n## User\n{chat}\n{elements}</chat>\n"),
    );
}

fn search(rig: &Rig, group: &str, query: Value) -> Vec<Value> {
    let socket = rig.path("state/run/control.sock");
    let found = Endpoint::unix(socket, &format!("/v1/groups/{group}/recall")).post(query);
    found.json().as_array().expect(&found.body).clone()
}

fn evidence_found(folder: &Path) {
    let rig = empty_rig();
    rig.run();
    let mut tuning = Vec::new();
    let mut others = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_none_or(|extension| extension != "json") {
            continue;
        }
        let name = path.file_stem().unwrap().to_str().unwrap();
        let data = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        let shares = if TUNING_FILES.contains(&name) {
            &mut tuning
        } else {
            &mut others
        };
        shares.extend(shares_found(&rig, &format!("g{name}"), &data));
    }
    let all = [&tuning[..], &others].concat();
    let mean = |shares: &[f64]| 100.0 * shares.iter().sum::<f64>() / shares.len() as f64;
    let sets = [
        ("Tuned on", &tuning),
        ("Not tuned on", &others),
        ("All", &all),
    ];
    let rows = sets.map(|(name, shares)| {
        vec![
            name.into(),
            shares.len().to_string(),
            format!("{:.1}%", mean(shares)),
        ]
    });
    table(
        &["LoCoMo's files", "Questions", "Evidence among 30 messages"],
        rows,
    );
    let share = mean(&all);
    goal(
        "LoCoMo's evidence among 30 messages",
        "at least 85%",
        format!("{share:.1}%"),
        share >= 85.0,
    );
}

/// For each question, the share of its evidence that is found. A message's id is its sender.
fn shares_found(rig: &Rig, group: &str, data: &Value) -> Vec<f64> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut elements = String::new();
    for session in
        (1..).map_while(|number| Some((number, data[format!("session_{number}")].as_array()?)))
    {
        let (number, messages) = session;
        let start = text(&data[format!("session_{number}_date_time")]);
        let start = DateTime::strptime("%I:%M %p on %d %B, %Y", start).unwrap();
        for message in messages {
            let id = text(&message["dia_id"]);
            elements += &element(
                &id,
                &text(&message["speaker"]),
                start,
                &text(&message["text"]),
            );
        }
    }
    write_archive(rig, group, 0, &elements);

    let id_pattern = regex::Regex::new(r"D\d+:\d+").unwrap();
    let mut shares = Vec::new();
    for question in data["qa"].as_array().unwrap() {
        let evidence = question["evidence"].to_string();
        let evidence: HashSet<_> = id_pattern
            .find_iter(&evidence)
            .map(|id| id.as_str())
            .collect();
        if question["category"] == UNANSWERABLE_CATEGORY || evidence.is_empty() {
            continue;
        }
        let found = search(
            rig,
            group,
            json!({"query": question["question"], "limit": 30}),
        );
        let is_found = |id: &&&str| found.iter().any(|message| message["sender"] == **id);
        shares.push(evidence.iter().filter(is_found).count() as f64 / evidence.len() as f64);
    }
    shares
}

/// Made-up words, each as frequent as Zipf's law has it.
struct Words(fastrand::Rng);

impl Words {
    fn next(&mut self) -> String {
        let mut rank = (VOCABULARY as f64).powf(self.0.f64()) as usize;
        let mut word = String::new();
        while rank > 0 {
            word.push(b"bcdfgklmnprstvz"[rank % 15].into());
            word.push(b"aeiou"[rank / 15 % 5].into());
            rank /= 75;
        }
        word + "x"
    }

    fn sentence(&mut self, most_words: usize) -> String {
        let count = self.0.usize(1..=most_words);
        (0..count).fold(String::new(), |mut text, _| {
            write!(text, "{} ", self.next()).unwrap();
            text
        })
    }
}

fn write_past(rig: &Rig, count: usize, words: &mut Words) {
    let start = date(2016, 1, 1).at(0, 0, 0, 0);
    let numbers: Vec<_> = (0..count).collect();
    for (file, numbers) in numbers.chunks(MESSAGES_PER_FILE).enumerate() {
        let elements = numbers.iter().map(|&number| {
            let time = start + jiff::SignedDuration::from_mins(5 * number as i64);
            let name = PEOPLE[words.0.usize(..PEOPLE.len())];
            element(name, name, time, &words.sentence(24))
        });
        write_archive(rig, "past", file, &String::from_iter(elements));
    }
}

fn speed() {
    let largest = sized(1_000_000, 20_000);
    compare("Messages", [1000, largest], |count| {
        let rig = empty_rig();
        let mut words = Words(fastrand::Rng::with_seed(1));
        write_past(&rig, count, &mut words);
        let indexing = command_once(&rig, &["recall", "-g", "past", "cax"], "cax");
        let files = ["state/nonnaclaw.db", "state/nonnaclaw.db-wal"].map(|file| rig.path(file));
        let bytes: u64 = files
            .iter()
            .flat_map(fs::metadata)
            .map(|file| file.len())
            .sum();
        rig.configure("[groups.past]\n");
        rig.run();

        let mut times_of = |prefix: &str, more: Value| {
            let time_query = |_| {
                let mut query = more.clone();
                query["query"] = (prefix.to_owned() + &words.sentence(8)).into();
                timed(|| drop(search(&rig, "past", query)))
            };
            let mut times: Vec<_> = (0..sized(200, 20)).map(time_query).collect();
            times.sort_by(f64::total_cmp);
            times
        };
        let plain = times_of("", json!({}));
        let nearly_slowest = plain[plain.len() * 95 / 100];
        let with_name = median(times_of("Rosa ", json!({})));
        let in_chat = median(times_of("", json!({"chat": "chat:home"})));
        let of_old_days = median(times_of("", json!({"until": "2016-06-01T00:00:00Z"})));
        if count == largest {
            let what = "A query at a million messages, 95th percentile";
            goal(
                what,
                "under 20 ms",
                time(nearly_slowest),
                nearly_slowest < 0.020,
            );
        }
        let tool = rig.mcp("past");
        let call_tool = || {
            tool.call("recall", json!({"query": words.sentence(8)}))
                .unwrap()
        };
        let as_tool = median_of(call_tool);
        let forget = ["forget", "-g", "past", "--matching", "cacacax", "--yes"];
        vec![
            cell("Indexing an archive (one run)", time(indexing)),
            cell("The database", size(bytes as f64)),
            cell("A query of 1 to 8 words", time(median(plain))),
            cell("The same, 95th percentile", time(nearly_slowest)),
            cell("With a sender's name", time(with_name)),
            cell("In one chat", time(in_chat)),
            cell("Up to a day", time(of_old_days)),
            cell("As a tool", time(as_tool)),
            cell(
                "`recall`",
                time(command(&rig, &["recall", "-g", "past", "cax dax"], "cax")),
            ),
            cell(
                "`forget` (one run)",
                time(command_once(&rig, &forget, "rase")),
            ),
        ]
    });
    note(
        "Queries go through the API, each on a new connection. The words are made up, and follow Zipf's law.",
    );
}

fn median_of(mut call: impl FnMut() -> String) -> f64 {
    median((0..sized(50, 5)).map(|_| timed(|| drop(call()))))
}
