//! Thresholds, as the user wrote them and after their keys and units are resolved.

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::key::MetricKey;
use super::known_keys;
use super::runs::ComparedRun;
use super::unit::{MetricUnit, split_number_and_unit};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ThresholdKind {
    Max,
    Min,
    MaxIncrease,
    MaxDecrease,
}

impl ThresholdKind {
    pub const ALL: [ThresholdKind; 4] = [
        ThresholdKind::Max,
        ThresholdKind::Min,
        ThresholdKind::MaxIncrease,
        ThresholdKind::MaxDecrease,
    ];

    /// The name of the command-line option, and of the table in a budget file.
    pub fn name(self) -> &'static str {
        match self {
            ThresholdKind::Max => "max",
            ThresholdKind::Min => "min",
            ThresholdKind::MaxIncrease => "max-increase",
            ThresholdKind::MaxDecrease => "max-decrease",
        }
    }

    pub fn is_upper(self) -> bool {
        matches!(self, ThresholdKind::Max | ThresholdKind::MaxIncrease)
    }

    pub fn needs_baseline(self) -> bool {
        matches!(self, ThresholdKind::MaxIncrease | ThresholdKind::MaxDecrease)
    }
}

/// A threshold as the user wrote it, before its key and value are parsed.
#[derive(Debug, PartialEq)]
pub struct ThresholdText {
    /// The option or the line that the threshold came from, for error messages.
    pub origin: String,
    pub kind: ThresholdKind,
    pub key: String,
    pub value: String,
}

pub struct Threshold {
    pub kind: ThresholdKind,
    pub key: MetricKey,
    pub unit: MetricUnit,
    pub value: ThresholdValue,
    /// The value as the user wrote it.
    pub value_text: String,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub enum ThresholdValue {
    /// A value in the key's unit.
    #[serde(rename = "limit")]
    Absolute(f64),
    /// A percentage of the baseline.
    #[serde(rename = "limit_pct")]
    Percent(f64),
}

impl ThresholdText {
    /// Splits an option's `KEY=VALUE`. Only the key can contain another `=`.
    pub fn from_option(kind: ThresholdKind, text: &str) -> Result<ThresholdText> {
        let origin = format!("--{} {text}", kind.name());
        let (key, value) =
            text.rsplit_once('=').with_context(|| format!("{origin}: expected KEY=VALUE"))?;
        Ok(ThresholdText { origin, kind, key: key.to_owned(), value: value.to_owned() })
    }

    /// Parses the key and the value. The runs supply the keys that exist and their sensors' units.
    pub fn resolve(&self, runs: &[&ComparedRun]) -> Result<Threshold> {
        let resolve = || {
            let key = known_keys::resolve(&self.key.parse()?, runs)?;
            let unit = MetricUnit::of(&key, runs.iter().copied());
            let (value, value_text) = (self.parse_value(unit)?, self.value.trim().to_owned());
            anyhow::Ok(Threshold { kind: self.kind, key, unit, value, value_text })
        };
        resolve().with_context(|| self.origin.clone())
    }

    fn parse_value(&self, unit: MetricUnit) -> Result<ThresholdValue> {
        if !self.kind.needs_baseline() {
            return unit.parse(&self.value).map(ThresholdValue::Absolute);
        }
        let (number, suffix) = split_number_and_unit(&self.value)?;
        ensure!(number >= 0.0, "give the size of the change, without a minus sign");
        ensure!(
            number == 0.0 || !suffix.is_empty(),
            "{number} could be a percentage or an amount: write {number}%, or give a unit"
        );
        match suffix.as_str() {
            "%" => Ok(ThresholdValue::Percent(number)),
            _ => unit.parse(&self.value).map(ThresholdValue::Absolute),
        }
    }
}
