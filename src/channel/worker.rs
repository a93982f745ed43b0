//! `nonnaclaw jq`: the process that runs a channel's filters. jq can loop, recurse or allocate
//! without end, and only a process of its own can be stopped from doing so.

use std::{
    collections::HashMap,
    io::{self, Write},
};

use csv::StringRecord;
use jaq_json::{Val, read};
use serde::{Deserialize, Serialize};

use crate::{
    domain::text::clip,
    platform::{limits::limit_address_space, memory::release_memory},
    policy::jq::Filter,
    wire::{json::repair, text::without_byte_order_mark},
};

const MAX_OUTPUTS: usize = 200_000;
const MAX_MEMORY_BYTES: u64 = 4 << 30;

/// The longest error of a filter, in bytes.
const MAX_ERROR: usize = 300;

/// How much of an unreadable reply an error quotes, in bytes.
pub(super) const MAX_QUOTED_REPLY: usize = 120;

/// A CSV column's name with more words than this is probably a sentence.
const MAX_WORDS_IN_COLUMN_NAME: usize = 3;

/// Asks the worker to run one filter.
#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub code: String,
    /// Each variable's name and JSON.
    pub vars: Vec<(String, String)>,
    /// The filter runs once on each.
    pub inputs: Vec<Input>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Input {
    Json(String),
    Csv(String),
    Text(String),
    /// Parsed if it is JSON, and otherwise taken as a string.
    JsonOrText(String),
}

/// Each output as JSON, or the error in its place.
pub(super) type Outputs = Vec<Result<String, String>>;

/// The outputs, or why the filter could not be run.
pub(super) type Response = Result<Outputs, String>;

/// Answers one request on each line until its input ends.
pub fn run() -> anyhow::Result<()> {
    limit_address_space(MAX_MEMORY_BYTES);
    release_memory();
    let mut evaluator = Evaluator::default();
    for line in io::stdin().lines() {
        let request: Request = serde_json::from_str(&line?)?;
        let response = serde_json::to_string(&evaluator.answer(&request))? + "\n";
        io::stdout().write_all(response.as_bytes())?;
    }
    Ok(())
}

/// Runs filters, and compiles each only once.
#[derive(Default)]
pub(super) struct Evaluator {
    /// By the filter's code and the names of its variables.
    compiled: HashMap<(String, String), Result<Filter, String>>,
}

impl Evaluator {
    pub fn answer(&mut self, request: &Request) -> Response {
        let names: Vec<_> = request.vars.iter().map(|(name, _)| name.as_str()).collect();
        let compiled = self
            .compiled
            .entry((request.code.clone(), names.concat()))
            .or_insert_with(|| Filter::compile(&request.code, &names));
        match compiled {
            Ok(filter) => run_on_inputs(filter, request),
            Err(error) => Err(error.clone()),
        }
    }
}

fn run_on_inputs(filter: &Filter, request: &Request) -> Response {
    let mut vars = Vec::new();
    for (_, json) in &request.vars {
        vars.push(read::parse_single(json.as_bytes()).map_err(|error| error.to_string())?);
    }
    let mut outputs = Vec::new();
    for input in &request.inputs {
        match (decode(input), input) {
            (Err(error), _) => outputs.push(Err(error)),
            (Ok(rows), Input::Csv(_)) => outputs.extend(run_on_rows(filter, rows, &vars)),
            (Ok(values), _) => outputs.extend(run_on_each(filter, values, &vars)),
        }
    }
    if outputs.len() > MAX_OUTPUTS {
        return Err(format!("it yields more than {MAX_OUTPUTS} values"));
    }
    Ok(outputs)
}

/// The filter gets the list of all rows. If it only fails on that, it was written for one row, and
/// gets each in turn.
fn run_on_rows(filter: &Filter, rows: Vec<Val>, vars: &[Val]) -> Outputs {
    let list: Val = rows.iter().cloned().collect();
    let outputs = run_on_each(filter, [list], vars);
    if outputs.is_empty() || outputs.iter().any(Result::is_ok) {
        outputs
    } else {
        run_on_each(filter, rows, vars)
    }
}

fn run_on_each(filter: &Filter, values: impl IntoIterator<Item = Val>, vars: &[Val]) -> Outputs {
    let mut outputs = Vec::new();
    for value in values {
        // One output more than the limit is enough to show that the limit was passed.
        for output in filter.run(value, vars.to_vec()).take(MAX_OUTPUTS + 1) {
            outputs.push(match output {
                Ok(value) => Ok(value.to_string()),
                Err(error) => Err(clip(&error, MAX_ERROR)),
            });
        }
    }
    outputs
}

fn decode(input: &Input) -> Result<Vec<Val>, String> {
    match input {
        Input::Text(text) => Ok(vec![text.clone().into()]),
        Input::JsonOrText(text) => {
            let parsed = read::parse_single(repair(text.as_bytes()).as_bytes());
            Ok(vec![parsed.unwrap_or_else(|_| text.clone().into())])
        }
        Input::Json(text) => decode_json(text).map_err(|cause| unreadable("JSON", text, &cause)),
        Input::Csv(text) => decode_csv(text).map_err(|cause| unreadable("CSV", text, &cause)),
    }
}

fn unreadable(format: &str, text: &str, cause: &str) -> String {
    let quoted = clip(text, MAX_QUOTED_REPLY);
    format!("the reply is not {format} ({cause}): {quoted:?}")
}

fn decode_json(text: &str) -> Result<Vec<Val>, String> {
    let json = repair(without_byte_order_mark(text).as_bytes());
    match read::parse_many(json.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(values) if values.is_empty() => Err("there is no value".into()),
        Ok(values) => Ok(values),
        Err(error) => Err(error.to_string()),
    }
}

/// One object for each row.
fn decode_csv(text: &str) -> Result<Vec<Val>, String> {
    let mut reader = csv::ReaderBuilder::new()
        .flexible(true)
        .from_reader(text.as_bytes());
    let header = reader.headers().map_err(|error| error.to_string())?.clone();
    // An error message in prose would otherwise be taken for a header with no rows.
    let is_prose = text.trim().lines().count() == 1 && header.iter().any(looks_like_prose);
    if header.len() < 2 || is_prose {
        return Err("it has no header".into());
    }
    let mut rows = Vec::new();
    for record in reader.records() {
        let record = record.map_err(|error| error.to_string())?;
        rows.push(row_as_object(&header, &record));
    }
    Ok(rows)
}

fn looks_like_prose(column_name: &str) -> bool {
    column_name.contains(": ")
        || column_name.starts_with(['{', '['])
        || column_name.split(' ').count() > MAX_WORDS_IN_COLUMN_NAME
}

fn row_as_object(header: &StringRecord, row: &StringRecord) -> Val {
    let names = header.iter().map(|name| Val::from(name.trim().to_owned()));
    let cells = row.iter().map(|cell| Val::from(cell.to_owned()));
    Val::obj(names.zip(cells).collect())
}
