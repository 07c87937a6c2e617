//! Tokens and what they cost.

use std::fmt;

use serde_json::Value;

use super::json::integer;

/// The hosts' names for the input tokens that were read from a cache.
const CACHED_FIELDS: [&str; 6] = [
    "cache_read_input_tokens",
    "cached_input_tokens",
    "cache_read_tokens",
    "cacheReadTokens",
    "cacheRead",
    "cached",
];
/// The [size](Usage::step) at which a run's first step ends.
const FIRST_STEP_SIZE: u64 = 20_000;
/// Roughly what a token of input costs, in millionths of a dollar.
const TOKEN_MICROS: u64 = 5;

/// What one response, or a whole run, has used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Usage {
    /// Those that were read from a cache or written to one count too.
    pub input_tokens: u64,
    /// Those of the input that were read from a cache.
    pub cached_tokens: u64,
    pub output_tokens: u64,
    /// Millionths of a US dollar, if the source says.
    pub cost_micros: Option<u64>,
}

impl Usage {
    /// Reads an object that has `output_tokens`, and whose input is the sum of `input_fields`.
    pub fn of(fields: &Value, input_fields: &[&str]) -> Self {
        Self::summed(fields, input_fields, &["output_tokens"])
    }

    /// Reads an object whose input and output are each the sum of some of its fields.
    pub fn summed(fields: &Value, inputs: &[&str], outputs: &[&str]) -> Self {
        let sum = |names: &[&str]| {
            let counts = names.iter().filter_map(|name| integer::<u64>(&fields[name]));
            counts.fold(0, u64::saturating_add)
        };
        Self {
            input_tokens: sum(inputs),
            cached_tokens: sum(&CACHED_FIELDS),
            output_tokens: sum(outputs),
            cost_micros: None,
        }
    }

    /// Adds a cost that is given in dollars, if it is a sound number.
    pub fn costing(self, dollars: &Value) -> Self {
        let dollars = dollars.as_f64().filter(|dollars| *dollars > 0.0);
        Self { cost_micros: dollars.map(|dollars| (dollars * 1e6).round() as u64), ..self }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            cached_tokens: self.cached_tokens.saturating_add(other.cached_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            cost_micros: [self.cost_micros, other.cost_micros]
                .into_iter()
                .flatten()
                .reduce(u64::saturating_add),
        }
    }

    /// Its tokens beyond those of an earlier count.
    pub fn since(self, earlier: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_sub(earlier.input_tokens),
            cached_tokens: self.cached_tokens.saturating_sub(earlier.cached_tokens),
            output_tokens: self.output_tokens.saturating_sub(earlier.output_tokens),
            cost_micros: None,
        }
    }

    /// How many steps of a tenth it has grown by. Its size weighs tokens roughly as they are priced.
    pub fn step(self) -> usize {
        let fresh = self.input_tokens.saturating_sub(self.cached_tokens);
        let weighed = [fresh, self.cached_tokens / 10, self.output_tokens.saturating_mul(5)];
        let of_tokens = weighed.into_iter().fold(0, u64::saturating_add);
        let size = of_tokens.max(self.cost_micros.unwrap_or(0) / TOKEN_MICROS);
        let ends = std::iter::successors(Some(FIRST_STEP_SIZE), |end| end.checked_add(end / 10));
        ends.take_while(|end| *end <= size).count()
    }

    /// The greater of each figure, for two counts of the same.
    pub fn at_least(self, other: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.max(other.input_tokens),
            cached_tokens: self.cached_tokens.max(other.cached_tokens),
            output_tokens: self.output_tokens.max(other.output_tokens),
            cost_micros: self.cost_micros.max(other.cost_micros),
        }
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} tokens in and {} out", self.input_tokens, self.output_tokens)?;
        match self.cost_micros {
            Some(micros) => write!(f, ", for ${:.4}", micros as f64 / 1e6),
            None => Ok(()),
        }
    }
}
