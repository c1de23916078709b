//! Reads parts of a summary's JSON without building the whole of it.

use anyhow::Result;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::analysis::compare::key::{KeySegment, MetricKey};
pub use crate::analysis::compare::named_totals::SummaryWithNamedTotals;

type Members<'a> = IndexMap<String, &'a RawValue>;

/// A summary that is split into its sections, each of which is still text.
pub struct SummaryJson<'a>(Members<'a>);

impl<'a> SummaryJson<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        Ok(SummaryJson(serde_json::from_str(text)?))
    }

    /// Returns `None` if the section is absent or has another type.
    pub fn section<T: Deserialize<'a>>(&self, name: &str) -> Option<T> {
        parse(self.0.get(name)?)
    }

    /// Returns `None` if the key is absent or has another type.
    pub fn get<T: Deserialize<'a>>(&self, key: &MetricKey) -> Option<T> {
        let step = |value, segment: &KeySegment| match segment {
            KeySegment::Name(name) => parse::<Members>(value)?.get(name).copied(),
            KeySegment::Index(index) => parse::<Vec<&RawValue>>(value)?.get(*index).copied(),
        };
        parse(key.0.get(1..)?.iter().try_fold(*self.0.get(key.name(0))?, step)?)
    }

    /// Whether this is a [`SummaryWithNamedTotals`], rather than the summary alone.
    pub fn has_named_totals(&self) -> bool {
        self.0.contains_key("programs")
    }

    /// The names of an object's members, in order.
    pub fn names(&self, key: &MetricKey) -> Vec<String> {
        self.get::<Members>(key).unwrap_or_default().into_keys().collect()
    }

    /// The summary with only these sections.
    pub fn with_only(&self, sections: &[&str]) -> Value {
        sections.iter().map(|&name| (name, self.section(name).unwrap_or(Value::Null))).collect()
    }
}

fn parse<'a, T: Deserialize<'a>>(value: &'a RawValue) -> Option<T> {
    serde_json::from_str(value.get()).ok()
}

/// Makes the key that consists of these names.
pub fn key_of<const N: usize>(names: [&str; N]) -> MetricKey {
    MetricKey(names.map(|name| KeySegment::Name(name.to_owned())).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_finds_only_a_number_at_exactly_its_path() {
        let json = SummaryJson::parse(r#"{"a": {"q\"": [1, {"b": 2.5}], "n": null, "t": "3"}}"#);
        let number = |key: &str| json.as_ref().unwrap().get::<f64>(&key.parse().unwrap());
        assert_eq!(number(r#"a."q\""[1].b"#), Some(2.5));
        for absent in ["a", "a.n", "a.t", "a[0]", "b", r#"a."q\""[2]"#, r#"a."q\""[0].b"#] {
            assert_eq!(number(absent), None, "{absent}");
        }
    }
}
