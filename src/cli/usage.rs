//! `nonnaclaw usage`

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use strum::VariantNames;

use super::{global::Global, output, time::start_of};
use crate::{
    policy::calendar::PastTime,
    store::usage::{Usage, UsageBy, UsageQuery, UsageReport},
};

#[derive(clap::Args)]
pub struct Args {
    /// Only since a day ("2027-03-01") or of the last while ("7d"). Whole days are counted
    #[arg(long, value_name = "WHEN")]
    since: Option<PastTime>,
    /// What each row stands for
    #[arg(long, default_value = "day", value_parser = by_parser())]
    by: UsageBy,
}

fn by_parser() -> impl TypedValueParser<Value = UsageBy> {
    PossibleValuesParser::new(UsageBy::VARIANTS).try_map(|by| by.parse::<UsageBy>())
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let client = global.history().await?;
    let mut query = UsageQuery {
        since: None,
        by: args.by,
    };
    if let Some(since) = args.since {
        let zone = global.zone(&client).await?;
        query.since = Some(zone.to_datetime(start_of(&since, &zone)?).date());
    }
    let report = client.usage_report(&query).await?;
    if global.json {
        return output::json(&report);
    }
    print(&report)
}

fn print(report: &UsageReport) -> Result<()> {
    if report.rows.is_empty() {
        return output::line("No model call matches.");
    }
    if let Some(day) = report.since {
        output::note(&format!("Counting from the start of {day}."));
    }
    let without_key = match report.by {
        UsageBy::Schedule => "(none)",
        _ => "(unknown)",
    };
    let rows = report.rows.iter();
    let rows = rows.map(|row| cells(row.key.as_deref().unwrap_or(without_key), &row.usage));
    let title = <&str>::from(report.by).to_uppercase();
    let header = [
        &title,
        "CALLS",
        "TOKENS IN",
        "CACHED",
        "CACHE WRITE",
        "TOKENS OUT",
        "COST",
    ];
    output::table(header, rows.chain([cells("Total", &report.total)]))
}

fn cells(key: &str, usage: &Usage) -> [String; 7] {
    [
        key.into(),
        usage.calls.to_string(),
        usage.tokens.input.to_string(),
        usage.tokens.cached.to_string(),
        usage.tokens.cache_write.to_string(),
        usage.tokens.output.to_string(),
        usage.cost.to_string(),
    ]
}
