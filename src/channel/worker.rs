//! `nonnaclaw jq`: the process that runs a channel's filters. jq can loop, recurse or allocate
//! without end, and only a process of its own can be stopped from doing so.

use std::{
    collections::HashMap,
    io::{
        Write, {self},
    },
};

use jaq_json::{Val, read};
use serde::{Deserialize, Serialize};

use crate::{
    domain::{json::mend_surrogates, text::clip},
    policy::jq::Filter,
};

const MAX_OUTPUTS: usize = 200_000;
const MAX_MEMORY: u64 = 4 << 30;

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub code: String,
    /// Each variable's name and JSON.
    pub vars: Vec<(String, String)>,
    /// The filter runs once on each.
    pub inputs: Vec<Input>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Input {
    Json(String),
    Csv(String),
    Text(String),
    /// Parsed where it is JSON, else the string.
    Either(String),
}

/// Each output as JSON, or the error in its place.
pub type Outputs = Vec<Result<String, String>>;

/// Answers one job a line until its input ends.
pub fn run() -> anyhow::Result<()> {
    let limit = rustix::process::Rlimit {
        current: Some(MAX_MEMORY),
        maximum: Some(MAX_MEMORY),
    };
    let _ = rustix::process::setrlimit(rustix::process::Resource::As, limit);
    let mut filters = HashMap::new();
    for line in io::stdin().lines() {
        let job: Job = serde_json::from_str(&line?)?;
        let names: Vec<_> = job.vars.iter().map(|(name, _)| name.as_str()).collect();
        let filter = filters
            .entry((job.code.clone(), names.concat()))
            .or_insert_with(|| Filter::compile(&job.code, &names));
        let outputs = filter
            .as_ref()
            .map_err(Clone::clone)
            .and_then(|filter| work(filter, &job));
        io::stdout().write_all((serde_json::to_string(&outputs)? + "\n").as_bytes())?;
    }
    Ok(())
}

fn work(filter: &Filter, job: &Job) -> Result<Outputs, String> {
    let vars = job
        .vars
        .iter()
        .map(|(_, json)| read::parse_single(json.as_bytes()).map_err(|error| error.to_string()));
    let vars = vars.collect::<Result<Vec<_>, _>>()?;
    let run = |value| -> Outputs {
        let outputs = filter.run(value, vars.clone()).take(MAX_OUTPUTS + 1);
        outputs
            .map(|output| {
                output
                    .map(|value| value.to_string())
                    .map_err(|error| clip(&error, 300))
            })
            .collect()
    };
    let mut outputs = Vec::new();
    for input in &job.inputs {
        match (decode(input), input) {
            (Err(error), _) => outputs.push(Err(error)),
            (Ok(rows), Input::Csv(_)) => {
                // A filter written for one row, rather than for the list, works too.
                let of_list = run(rows.iter().cloned().collect());
                let suits_list = of_list.is_empty() || of_list.iter().any(Result::is_ok);
                outputs.extend(if suits_list {
                    of_list
                } else {
                    rows.into_iter().flat_map(run).collect()
                });
            }
            (Ok(values), _) => outputs.extend(values.into_iter().flat_map(run)),
        }
    }
    if outputs.len() > MAX_OUTPUTS {
        Err(format!("it yields more than {MAX_OUTPUTS} values"))
    } else {
        Ok(outputs)
    }
}

fn decode(input: &Input) -> Result<Vec<Val>, String> {
    let refuse = |format: &str, text: &str, cause: &str| {
        format!("the reply is not {format} ({cause}): {:?}", clip(text, 120))
    };
    match input {
        Input::Text(text) => Ok(vec![text.clone().into()]),
        Input::Either(text) => Ok(vec![
            read::parse_single(&mend_surrogates(text.as_bytes()))
                .unwrap_or_else(|_| text.clone().into()),
        ]),
        Input::Json(text) => {
            let json = mend_surrogates(text.trim_start_matches('\u{feff}').as_bytes());
            match read::parse_many(&json).collect::<Result<Vec<_>, _>>() {
                Ok(values) if !values.is_empty() => Ok(values),
                Ok(_) => Err(refuse("JSON", text, "there is no value")),
                Err(error) => Err(refuse("JSON", text, &error.to_string())),
            }
        }
        Input::Csv(text) => {
            let mut reader = csv::ReaderBuilder::new()
                .flexible(true)
                .from_reader(text.as_bytes());
            let header = reader
                .headers()
                .map_err(|error| refuse("CSV", text, &error.to_string()))?
                .clone();
            // An error message in prose would pass for a header with no rows.
            let prose = |name: &str| {
                name.contains(": ") || name.starts_with(['{', '[']) || name.split(' ').count() > 3
            };
            if header.len() < 2 || (text.trim().lines().count() == 1 && header.iter().any(prose)) {
                return Err(refuse("CSV", text, "it has no header"));
            }
            let cell = |(name, value): (&str, &str)| {
                (
                    Val::from(name.trim().to_owned()),
                    Val::from(value.to_owned()),
                )
            };
            let row =
                |row: csv::StringRecord| Val::obj(header.iter().zip(&row).map(cell).collect());
            reader
                .records()
                .map(|record| {
                    record
                        .map(row)
                        .map_err(|error| refuse("CSV", text, &error.to_string()))
                })
                .collect()
        }
    }
}
