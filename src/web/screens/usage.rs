//! Money and tokens, by day, group and model.

use jiff::{ToSpan, civil::Date};
use maud::{Markup, html};
use serde::Deserialize;

use super::plots::{self, Bar};
use crate::{
    api::routes::extract::QueryParams,
    domain::money::format_dollars,
    store::usage::{Usage, UsageBy, UsageQuery, UsageReport},
    web::{
        document::Page,
        error::PageResult,
        format::{amount, empty, link},
        frame::{Frame, Section},
    },
};

const PERIODS: [i16; 3] = [7, 30, 90];
const DEFAULT_PERIOD: i16 = 30;

#[derive(Deserialize)]
pub struct Query {
    days: Option<i16>,
}

pub async fn show(frame: Frame, QueryParams(query): QueryParams<Query>) -> PageResult<Page> {
    let days = query
        .days
        .filter(|days| PERIODS.contains(days))
        .unwrap_or(DEFAULT_PERIOD);
    let first = frame.today().saturating_sub((days - 1).days());
    let report = async |by| {
        frame
            .daemon
            .usage_report(&UsageQuery {
                since: Some(first),
                by,
            })
            .await
    };
    let by_day = report(UsageBy::Day).await?;
    let by_group = report(UsageBy::Group).await?;
    let by_model = report(UsageBy::Model).await?;
    let content = html! {
        div .line.top {
            h1 { "Usage" }
            nav .chips aria-label="Periods" {
                @for period in PERIODS {
                    a href=(link(Section::Usage.path(), &[("days", &period.to_string())]))
                        aria-current=[(period == days).then_some("true")] { (period) " days" }
                }
            }
        }
        @if by_day.rows.is_empty() {
            (empty("No model was called in this time. Each call is counted here, with its cost."))
        } @else {
            (totals(&by_day.total))
            (daily(&by_day, first, frame.today()))
            div .halves {
                section { h2 { "By group" } (shares(&by_group)) }
                section { h2 { "By model" } (shares(&by_model)) }
            }
        }
        h2 { "Budgets today" }
        (budgets(&frame))
    };
    Ok(frame.page(Section::Usage, "Usage", content))
}

fn cached_share(usage: &Usage) -> String {
    format!("{}%", 100 * usage.tokens.cached / usage.tokens.input.max(1))
}

fn totals(total: &Usage) -> Markup {
    html! {
        dl .card.facts.large {
            div { dt { "Cost" } dd { (total.cost.to_string()) } }
            div { dt { "Tokens" } dd { (amount(total.tokens.total())) } }
            div { dt { "Read from the cache" } dd { (cached_share(total)) } }
            div { dt { "Model calls" } dd { (amount(total.calls)) } }
        }
    }
}

fn daily(report: &UsageReport, first: Date, last: Date) -> Markup {
    let name = |date: Date| date.strftime("%-d %b").to_string();
    let mut money = Vec::new();
    let mut tokens = Vec::new();
    for date in first.series(1.day()).take_while(|date| *date <= last) {
        let key = Some(date.to_string());
        let row = report.rows.iter().find(|row| row.key == key);
        let usage = row.map(|row| row.usage).unwrap_or_default();
        money.push(Bar {
            title: format!("{}: {}", name(date), usage.cost),
            value: usage.cost.known,
            part: 0.0,
        });
        tokens.push(Bar {
            title: format!("{}: {}", name(date), amount(usage.tokens.total())),
            value: usage.tokens.total() as f64,
            part: usage.tokens.cached as f64,
        });
    }
    let plot = |title: &str, note: String, bars: &[Bar]| {
        html! {
            section {
                h2 { (title) }
                div .card {
                    p .meta { (note) }
                    (plots::columns(title, bars))
                    p .line.meta { span { (name(first)) } span .end { (name(last)) } }
                }
            }
        }
    };
    let mut money_note = format!(
        "The highest bar is {}.",
        format_dollars(plots::highest(&money))
    );
    if report.total.cost.exact().is_none() {
        money_note += " Calls to a model with no price are left out.";
    }
    let most_tokens = amount(plots::highest(&tokens) as u64);
    let tokens_note = format!("The highest bar is {most_tokens}. The fainter part was cached.");
    html! {
        div .halves {
            (plot("Money by day", money_note, &money))
            (plot("Tokens by day", tokens_note, &tokens))
        }
        details { summary { "The figures for each day" } (shares(report)) }
    }
}

fn shares(report: &UsageReport) -> Markup {
    let usages = || report.rows.iter().map(|row| &row.usage);
    let most_money = usages().map(|usage| usage.cost.known).fold(0.0, f64::max);
    let most_tokens = usages()
        .map(|usage| usage.tokens.total())
        .max()
        .unwrap_or(0);
    html! {
        ul .card.rows {
            @for row in &report.rows {
                @let usage = &row.usage;
                li {
                    p { strong { (row.key.as_deref().unwrap_or("not known")) } }
                    div .pair {
                        div { (plots::row(usage.cost.known, 0.0, most_money)) p .meta { (usage.cost.to_string()) } }
                        div {
                            (plots::row(usage.tokens.total() as f64, usage.tokens.cached as f64, most_tokens as f64))
                            p .meta { (amount(usage.tokens.total())) " tokens, " (cached_share(usage)) " cached" }
                        }
                    }
                }
            }
        }
    }
}

fn budgets(frame: &Frame) -> Markup {
    if frame.status.groups.is_empty() {
        return empty("There is no group yet.");
    }
    html! {
        ul .card.rows {
            @for (name, group) in &frame.status.groups {
                li {
                    p { strong { (&**name) } }
                    div .pair {
                        div {
                            (plots::row(group.cost_today.known, 0.0, group.daily_cost.unwrap_or(0.0)))
                            p .meta {
                                (group.cost_today.against(group.daily_cost))
                                @if group.daily_cost.is_none() { ", with no limit" }
                            }
                        }
                        div {
                            (plots::row(group.tokens_today as f64, 0.0, group.daily_tokens as f64))
                            p .meta { (amount(group.tokens_today)) " of " (amount(group.daily_tokens)) " tokens" }
                        }
                    }
                }
            }
        }
    }
}
