//! Limits: as they were written, and once their keys and units are understood.

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::catalogue;
use super::key::Key;
use super::measure::{Measure, split_amount};
use super::runs::Run;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Bound {
    Max,
    Min,
    MaxIncrease,
    MaxDecrease,
}

impl Bound {
    pub const ALL: [Bound; 4] = [Bound::Max, Bound::Min, Bound::MaxIncrease, Bound::MaxDecrease];

    /// Its option, and its table in a budget.
    pub fn name(self) -> &'static str {
        match self {
            Bound::Max => "max",
            Bound::Min => "min",
            Bound::MaxIncrease => "max-increase",
            Bound::MaxDecrease => "max-decrease",
        }
    }

    pub fn is_upper(self) -> bool {
        matches!(self, Bound::Max | Bound::MaxIncrease)
    }

    pub fn needs_baseline(self) -> bool {
        matches!(self, Bound::MaxIncrease | Bound::MaxDecrease)
    }
}

/// A limit as it was written.
#[derive(Debug, PartialEq)]
pub struct Written {
    /// The option or the line that it came from.
    pub origin: String,
    pub bound: Bound,
    pub key: String,
    pub value: String,
}

pub struct Limit {
    pub bound: Bound,
    pub key: Key,
    pub measure: Measure,
    pub amount: Amount,
    /// The amount in the user's own words.
    pub written: String,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub enum Amount {
    /// In the key's unit.
    #[serde(rename = "limit")]
    Absolute(f64),
    /// Of the baseline.
    #[serde(rename = "limit_pct")]
    Percent(f64),
}

impl Written {
    /// From an option's `KEY=VALUE`. Only the key can hold another `=`.
    pub fn from_option(bound: Bound, text: &str) -> Result<Written> {
        let origin = format!("--{} {text}", bound.name());
        let (key, value) =
            text.rsplit_once('=').with_context(|| format!("{origin}: expected KEY=VALUE"))?;
        Ok(Written { origin, bound, key: key.to_owned(), value: value.to_owned() })
    }

    /// The runs are asked for the keys that they have, and for their sensors' units.
    pub fn understand(&self, runs: &[&Run]) -> Result<Limit> {
        let understand = || {
            let key = catalogue::figure(&self.key.parse()?, runs)?;
            let measure = Measure::of(&key, runs.iter().copied());
            let (amount, written) = (self.amount(measure)?, self.value.trim().to_owned());
            anyhow::Ok(Limit { bound: self.bound, key, measure, amount, written })
        };
        understand().with_context(|| self.origin.clone())
    }

    fn amount(&self, measure: Measure) -> Result<Amount> {
        if !self.bound.needs_baseline() {
            return measure.parse(&self.value).map(Amount::Absolute);
        }
        let (number, unit) = split_amount(&self.value)?;
        ensure!(number >= 0.0, "give the size of the change, without a minus sign");
        ensure!(
            number == 0.0 || !unit.is_empty(),
            "{number} could be a share or an amount: write {number}%, or give a unit"
        );
        match unit.as_str() {
            "%" => Ok(Amount::Percent(number)),
            _ => measure.parse(&self.value).map(Amount::Absolute),
        }
    }
}
