//! Bars, as SVG. The page's policy allows no inline style, so their sizes are attributes.

use maud::{Markup, html};

pub struct Bar {
    /// What it stands for, and its figures.
    pub title: String,
    pub value: f64,
    /// The part of `value` that is drawn fainter.
    pub part: f64,
}

fn percent(value: f64, highest: f64) -> f64 {
    if highest > 0.0 {
        (100.0 * value / highest).min(100.0)
    } else {
        0.0
    }
}

fn length(percent: f64) -> String {
    format!("{percent:.2}%")
}

pub fn highest(bars: &[Bar]) -> f64 {
    bars.iter().map(|bar| bar.value).fold(0.0, f64::max)
}

/// Upright bars, side by side.
pub fn columns(label: &str, bars: &[Bar]) -> Markup {
    let highest = highest(bars);
    let step = 100.0 / bars.len() as f64;
    let column = |index: usize, value: f64, class: &str| {
        let height = percent(value, highest);
        html! {
            rect class=(class) x=(length(step * (index as f64 + 0.15))) width=(length(step * 0.7))
                y=(length(100.0 - height)) height=(length(height)) {}
        }
    };
    html! {
        svg .columns role="img" aria-label=(label) {
            @for (index, bar) in bars.iter().enumerate() {
                g { title { (bar.title) } (column(index, bar.value, "whole")) (column(index, bar.part, "part")) }
            }
        }
    }
}

/// One bar that lies on its side. The figures stand beside it as text.
pub fn row(value: f64, part: f64, highest: f64) -> Markup {
    html! {
        svg .bar aria-hidden="true" {
            rect .whole height="100%" width=(length(percent(value, highest))) {}
            rect .part height="100%" width=(length(percent(part, highest))) {}
        }
    }
}
