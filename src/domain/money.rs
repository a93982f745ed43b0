//! What model calls cost.

use std::{fmt, iter::Sum};

use serde::{Deserialize, Serialize, Serializer, ser::SerializeStruct};

use crate::wire::usage::Tokens;

const TOKENS_PER_PRICE: f64 = 1e6;

/// Amounts are rounded to one part in this many of a dollar, which hides the errors of adding
/// floating-point numbers.
const PARTS_PER_DOLLAR: f64 = 1e9;

/// In dollars a million tokens.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Price {
    pub input: f64,
    /// For input that is read from the provider's cache.
    pub cached: f64,
    /// For input that is written to the provider's cache.
    pub cache_write: f64,
    pub output: f64,
}

impl Price {
    /// What these tokens cost, in dollars.
    pub fn of(&self, tokens: Tokens) -> f64 {
        let uncached = tokens
            .input
            .saturating_sub(tokens.cached + tokens.cache_write);
        let sum = uncached as f64 * self.input
            + tokens.cached as f64 * self.cached
            + tokens.cache_write as f64 * self.cache_write
            + tokens.output as f64 * self.output;
        rounded(sum / TOKENS_PER_PRICE)
    }
}

/// What any number of calls cost, some of which may have had no price.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
pub struct Cost {
    /// In dollars, for the calls that had a price.
    #[serde(rename = "known_cost")]
    pub known: f64,
    pub unpriced_calls: u64,
}

impl Cost {
    pub fn new(known: f64, unpriced_calls: u64) -> Self {
        Self {
            known: rounded(known),
            unpriced_calls,
        }
    }

    /// `dollars` is absent if the call had no price.
    pub fn of_call(dollars: Option<f64>) -> Self {
        Self::new(dollars.unwrap_or(0.0), dollars.is_none().into())
    }

    /// The whole cost in dollars, if every call had a price.
    pub fn exact(self) -> Option<f64> {
        (self.unpriced_calls == 0).then_some(self.known)
    }

    /// As in "$0.42 of $5.00", or without a limit, "$0.42".
    pub fn against(self, limit: Option<f64>) -> String {
        match limit {
            Some(limit) => format!("{self} of {}", format_dollars(limit)),
            None => self.to_string(),
        }
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), |sum, cost| {
            Self::new(
                sum.known + cost.known,
                sum.unpriced_calls + cost.unpriced_calls,
            )
        })
    }
}

impl Serialize for Cost {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Cost", 3)?;
        fields.serialize_field("cost", &self.exact())?;
        fields.serialize_field("known_cost", &self.known)?;
        fields.serialize_field("unpriced_calls", &self.unpriced_calls)?;
        fields.end()
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.exact() {
            Some(dollars) => formatter.write_str(&format_dollars(dollars)),
            None if self.known > 0.0 => {
                write!(formatter, "at least {}", format_dollars(self.known))
            }
            None => formatter.write_str("unknown"),
        }
    }
}

fn rounded(dollars: f64) -> f64 {
    (dollars * PARTS_PER_DOLLAR).round() / PARTS_PER_DOLLAR
}

/// Shows cents, and for less than a dollar up to three significant digits.
pub fn format_dollars(dollars: f64) -> String {
    if dollars <= 0.0 || dollars >= 1.0 {
        return format!("${dollars:.2}");
    }
    let leading_zeros = (-dollars.log10()).floor() as usize;
    let precise = format!("${dollars:.*}", leading_zeros + 3);
    format!(
        "{:0<width$}",
        precise.trim_end_matches('0'),
        width = "$0.00".len()
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_kind_of_token_is_charged_once_at_its_own_price() {
        let price = Price {
            input: 2.0,
            cached: 0.2,
            cache_write: 2.5,
            output: 10.0,
        };
        let tokens = Tokens {
            input: 111_000,
            cached: 100_000,
            cache_write: 10_000,
            output: 500,
        };
        // The parts are 0.002, 0.02, 0.025 and 0.005.
        assert_eq!(price.of(tokens), 0.052);
    }

    #[test]
    fn only_nothing_is_shown_as_zero() {
        for (known, unpriced_calls, text) in [
            (0.0, 0, "$0.00"),
            (0.000_000_04, 0, "$0.00000004"),
            (0.004_216, 0, "$0.00422"),
            (0.1, 0, "$0.10"),
            (0.9999, 0, "$1.00"),
            (120.456, 0, "$120.46"),
            (0.0, 2, "unknown"),
            (0.25, 2, "at least $0.25"),
        ] {
            assert_eq!(Cost::new(known, unpriced_calls).to_string(), text);
        }
    }

    #[test]
    fn a_sum_with_an_unpriced_call_is_null_in_json_and_keeps_its_known_part() {
        let calls = [Some(0.1), None, Some(0.2)];
        let sum: Cost = calls.into_iter().map(Cost::of_call).sum();
        let expected = json!({"cost": null, "known_cost": 0.3, "unpriced_calls": 1});
        assert_eq!(json!(sum), expected);
    }
}
