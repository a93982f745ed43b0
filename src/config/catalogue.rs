//! The limits, prices and retirement dates of hosted models. The data is in `catalogue.toml`.

use std::collections::BTreeMap;

use jiff::civil::Date;
use serde::Deserialize;
use url::Url;

use super::types::Price;
use crate::wire::Api;

const DATA: &str = include_str!("catalogue.toml");

/// Each request pays for the whole conversation. At a million tokens, one message would cost more
/// than a dollar, and thirty would spend the default `daily_tokens`.
const MAX_DEFAULT_CONTEXT: u32 = 272_000;

/// Its `sources` and `read` are only for people.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Vendor {
    default: String,
    models: Vec<KnownModel>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownModel {
    names: Vec<String>,
    context: Option<u32>,
    surcharge_above: Option<u32>,
    pub output: Option<u32>,
    pub images: Option<usize>,
    price: Option<Price>,
    priced_at: Option<String>,
    pub retirement: Option<Retirement>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Retirement {
    pub date: Date,
    pub successor: String,
}

impl KnownModel {
    /// The largest context for which its `price` holds, up to [`MAX_DEFAULT_CONTEXT`].
    pub fn default_context(&self) -> Option<u32> {
        let context = self.surcharge_above.or(self.context)?;
        Some(context.min(MAX_DEFAULT_CONTEXT))
    }

    pub fn price_at(&self, url: &Url) -> Option<Price> {
        let holds = self.priced_at.is_none() || self.priced_at.as_deref() == url.domain();
        self.price.filter(|_| holds)
    }
}

/// The model that a new config names.
pub fn default_model(api: Api) -> String {
    let vendor = match api {
        Api::Anthropic => "anthropic",
        Api::Openai | Api::OpenaiResponses => "openai",
        Api::Ollama => "ollama",
    };
    parse(DATA)[vendor].default.clone()
}

/// Finds a model by its name, whichever server offers it. In Ollama, anyone can give any name to
/// any model, so nothing is found there.
pub fn find(api: Api, name: &str) -> Option<KnownModel> {
    if api == Api::Ollama {
        return None;
    }
    find_exactly(name).or_else(|| find_exactly(without_date(name)?))
}

/// Parses only the paragraphs that have the name, since the whole file would slow every command.
fn find_exactly(name: &str) -> Option<KnownModel> {
    let quoted = format!("\"{name}\"");
    DATA.split("\n\n")
        .filter(|paragraph| paragraph.contains(&quoted))
        .flat_map(models_in)
        .find(|model| model.names.iter().any(|known| known == name))
}

fn models_in(text: &str) -> impl Iterator<Item = KnownModel> {
    parse(text).into_values().flat_map(|vendor| vendor.models)
}

fn parse(text: &str) -> BTreeMap<String, Vendor> {
    toml::from_str(text).expect("the catalogue is a constant")
}

/// The name of a snapshot, less its date in the form 20251001 or 2025-10-01.
fn without_date(name: &str) -> Option<&str> {
    let mut dashes = name.match_indices('-').map(|(index, _)| index);
    let dash = dashes.find(|index| name[index + 1..].parse::<Date>().is_ok())?;
    Some(&name[..dash])
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn is_current(name: &str) -> bool {
        find_exactly(name).is_some_and(|model| model.retirement.is_none())
    }

    #[test]
    fn every_default_and_every_successor_is_listed_with_no_retirement_date() {
        let defaults = [Api::Anthropic, Api::Openai, Api::Ollama].map(default_model);
        let successors = models_in(DATA).filter_map(|model| Some(model.retirement?.successor));
        for name in successors.chain(defaults) {
            assert!(is_current(&name), "{name}");
        }
    }

    #[test]
    fn no_name_is_listed_twice_and_the_figures_fit_each_other() {
        let mut seen = BTreeSet::new();
        for model in models_in(DATA) {
            let names = &model.names;
            assert!(
                names.iter().all(|name| seen.insert(name.clone())),
                "{names:?}"
            );
            assert!(model.surcharge_above <= model.context, "{names:?}");
            if let Some(price) = model.price {
                assert!(price.cached < Some(price.input), "{names:?}");
                assert!(price.input < price.output, "{names:?}");
            }
        }
    }

    #[test]
    fn each_model_is_whole_in_one_paragraph() {
        let by_paragraph: Vec<_> = DATA.split("\n\n").flat_map(models_in).collect();
        for model in models_in(DATA) {
            assert!(by_paragraph.contains(&model), "{model:?}");
        }
    }

    #[test]
    fn a_snapshot_is_found_under_its_own_name_or_else_its_models() {
        let first_name = |name| find(Api::Openai, name).map(|model| model.names[0].clone());
        assert_eq!(
            first_name("claude-haiku-4-5-20251001"),
            Some("claude-haiku-4-5".into())
        );
        assert_eq!(first_name("gpt-4o-2024-11-20"), Some("gpt-4o".into()));
        assert_eq!(first_name("gpt-4o-2024-05-13"), Some("gpt-4".into()));
        for name in ["claude-sonnet-5-9", "gpt-5.5-pro", "gpt-5-", "é-", ""] {
            assert_eq!(first_name(name), None, "{name}");
        }
    }
}
