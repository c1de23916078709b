//! Reads parts of a summary's JSON without building the whole of it.

use anyhow::Result;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::analysis::compare::key::{KeySegment, MetricKey};
use crate::analysis::compare::named_totals::SummaryWithNamedTotals;
use crate::analysis::summary::Summary;

type Members<'a> = IndexMap<String, &'a RawValue>;

/// A summary that is split into its sections, each of which is still text. It may have only some of
/// them.
pub struct SummaryJson {
    pub sections: IndexMap<String, String>,
}

impl SummaryJson {
    /// Includes everything that a key can address.
    pub fn new(summary: &Summary) -> Result<Self> {
        Self::parse(&serde_json::to_string(&SummaryWithNamedTotals::new(summary))?)
    }

    pub fn parse(text: &str) -> Result<Self> {
        let members = serde_json::from_str::<Members>(text)?.into_iter();
        Ok(SummaryJson {
            sections: members.map(|(name, it)| (name, it.get().to_owned())).collect(),
        })
    }

    /// Returns `None` if the key is absent or has another type.
    pub fn get<'a, T: Deserialize<'a>>(&'a self, key: &MetricKey) -> Option<T> {
        let step = |text: &'a str, segment: &KeySegment| match segment {
            KeySegment::Name(name) => Some(parse::<Members>(text)?.get(name)?.get()),
            KeySegment::Index(index) => Some(parse::<Vec<&RawValue>>(text)?.get(*index)?.get()),
        };
        parse(key.0.get(1..)?.iter().try_fold(self.sections.get(key.name(0))?.as_str(), step)?)
    }

    /// The names of an object's members, in order.
    pub fn names(&self, key: &MetricKey) -> Vec<String> {
        self.get::<Members>(key).unwrap_or_default().into_keys().collect()
    }

    /// Builds the sections that `is_wanted` accepts.
    pub fn to_value(&self, is_wanted: impl Fn(&str) -> bool) -> Value {
        let wanted = self.sections.iter().filter(|(name, _)| is_wanted(name));
        wanted.map(|(name, text)| (name, parse::<Value>(text).unwrap_or_default())).collect()
    }
}

fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Option<T> {
    serde_json::from_str(text).ok()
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
