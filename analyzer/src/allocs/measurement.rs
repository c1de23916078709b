//! One call of one module, and the six things measured of it.

use std::borrow::Cow;
use std::fmt;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde::Deserialize;
use serde::de::{Deserializer, Error, Unexpected, Visitor};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
#[value(rename_all = "camelCase")]
pub enum Field {
    /// Bytes still held at the end of the call, less those it freed
    Added,
    /// Number of allocations
    NAlloc,
    /// Number of deallocations
    NDealloc,
    /// Bytes of the largest single allocation
    #[value(name = "max1Alloc")]
    Max1Alloc,
    /// Lowest point of the running total of bytes during the call
    MinTemp,
    /// Highest point of the running total of bytes during the call
    MaxTemp,
}

impl Field {
    /// In the order of their discriminants, which index `Measurement::values`.
    pub const ALL: [Field; 6] =
        [Self::Added, Self::NAlloc, Self::NDealloc, Self::Max1Alloc, Self::MinTemp, Self::MaxTemp];

    pub fn key(self) -> &'static str {
        ["added", "nAlloc", "nDealloc", "max1Alloc", "minTemp", "maxTemp"][self as usize]
    }
}

pub struct Measurement<'a> {
    pub label: Cow<'a, str>,
    pub activity: Cow<'a, str>,
    pub transition: Cow<'a, str>,
    pub start_us: i64,
    pub end_us: i64,
    /// Of the field that was asked for, which alone must be present.
    pub value: i64,
    pub values: [Option<i64>; 6],
    /// It comes from a group, so its position in the file says nothing about its time.
    pub is_grouped: bool,
}

/// A measurement as the file has it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a measurement")]
pub struct Entry<'a> {
    #[serde(borrow)]
    label: Option<Text<'a>>,
    #[serde(borrow)]
    activity: Text<'a>,
    #[serde(borrow)]
    transition: Text<'a>,
    time_range: [Whole; 2],
    alloc: Alloc,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object of allocation counts")]
struct Alloc {
    added: Option<Whole>,
    n_alloc: Option<Whole>,
    n_dealloc: Option<Whole>,
    max1_alloc: Option<Whole>,
    min_temp: Option<Whole>,
    max_temp: Option<Whole>,
}

impl<'a> Entry<'a> {
    pub fn check(self, group: Option<&'a str>, field: Field) -> Result<Measurement<'a>> {
        let [Whole(start_us), Whole(end_us)] = self.time_range;
        ensure!(start_us >= 0, "it starts at {start_us}, before the program does");
        ensure!(start_us <= end_us, "it ends at {end_us}, before its start at {start_us}");
        let Alloc { added, n_alloc, n_dealloc, max1_alloc, min_temp, max_temp } = self.alloc;
        let values = [added, n_alloc, n_dealloc, max1_alloc, min_temp, max_temp]
            .map(|value| value.map(|Whole(value)| value));
        let label = group.map(Cow::from).or(self.label.map(|label| label.0));
        Ok(Measurement {
            label: label.context("missing field `label`")?,
            activity: self.activity.0,
            transition: self.transition.0,
            start_us,
            end_us,
            value: (values[field as usize])
                .with_context(|| format!("missing field `{}` in `alloc`", field.key()))?,
            values,
            is_grouped: group.is_some(),
        })
    }
}

/// Borrowed unless it has escapes, which serde does for a `Cow` only if it is a field itself.
#[derive(Deserialize)]
#[serde(transparent)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// An integer, also when a tool that the file passed through has respelt it as `5.0` or `1e6`.
struct Whole(i64);

impl<'de> Deserialize<'de> for Whole {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_i64(WholeVisitor).map(Whole)
    }
}

struct WholeVisitor;

impl Visitor<'_> for WholeVisitor {
    type Value = i64;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a whole number that fits 64 bits with its sign")
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<i64, E> {
        Ok(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<i64, E> {
        value.try_into().map_err(|_| E::invalid_value(Unexpected::Unsigned(value), &self))
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<i64, E> {
        if value.fract() == 0.0 && value.abs() < i64::MAX as f64 {
            Ok(value as i64)
        } else {
            Err(E::invalid_value(Unexpected::Float(value), &self))
        }
    }
}
