//! The path of a figure in the summary: `cpu.total_s`, `clocks."fdab0000.npu".min_hz`.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};
use serde::{Serialize, Serializer};
use serde_json::Value;

/// Far longer than any real key, and short enough to search for what was meant.
const MAX_BYTES: usize = 1024;
const MAX_STEPS: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Name(String),
    Index(usize),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Key(pub Vec<Step>);

impl Key {
    /// The name at a place in the path, or "" if there is none.
    pub fn name(&self, place: usize) -> &str {
        match self.0.get(place) {
            Some(Step::Name(name)) => name,
            _ => "",
        }
    }

    /// The last name, which holds the unit.
    pub fn field(&self) -> &str {
        self.name(self.0.len().saturating_sub(1))
    }

    /// The key of another field of the same object.
    pub fn sibling(&self, field: &str) -> Key {
        let parent = self.0.split_last().map_or(&[][..], |(_, parent)| parent);
        Key([parent, &[Step::Name(field.to_owned())]].concat())
    }

    pub fn find<'a>(&self, summary: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(summary, |value, step| match step {
            Step::Name(name) => value.get(name),
            Step::Index(index) => value.get(index),
        })
    }

    /// What this may have been before a shell took the quotes from a name with dots in it.
    pub fn requoted(&self) -> impl Iterator<Item = Key> {
        let steps = self.0.len();
        let spans = (1..steps).flat_map(move |from| (from + 2..steps).map(move |to| from..to));
        spans.filter_map(|span| {
            let names: Vec<&str> = span.clone().map(|place| self.name(place)).collect();
            let mut key = self.clone();
            key.0.splice(span, [Step::Name(names.join("."))]);
            (!names.contains(&"")).then_some(key)
        })
    }

    /// Visits each number in `value`, which is what this key leads to.
    pub fn each_number(&mut self, value: &Value, visit: &mut impl FnMut(&Key, f64)) {
        if let Some(number) = value.as_f64() {
            return visit(self, number);
        }
        let fields = value.as_object().into_iter().flatten();
        let fields = fields.map(|(name, value)| (Step::Name(name.clone()), value));
        let items = value.as_array().into_iter().flatten().enumerate();
        for (step, value) in fields.chain(items.map(|(index, item)| (Step::Index(index), item))) {
            self.0.push(step);
            self.each_number(value, visit);
            self.0.pop();
        }
    }
}

impl FromStr for Key {
    type Err = Error;

    fn from_str(text: &str) -> Result<Key> {
        ensure!(text.len() <= MAX_BYTES, "a key is at most {MAX_BYTES} bytes long");
        let mut steps = Vec::new();
        // A leading dot is how jq spells the same path.
        let mut rest = text.trim().strip_prefix('.').unwrap_or(text.trim());
        loop {
            let name;
            (name, rest) = split_name(rest)?;
            steps.push(Step::Name(name));
            while let Some(inside) = rest.strip_prefix('[') {
                let index;
                (index, rest) = inside.split_once(']').context("a [ in the key has no ]")?;
                let index = index.trim().parse().ok().context("an index is a number, as in [0]")?;
                steps.push(Step::Index(index));
            }
            ensure!(steps.len() <= MAX_STEPS, "a key has at most {MAX_STEPS} parts");
            match rest.strip_prefix('.') {
                Some(more) => rest = more,
                None if rest.is_empty() => return Ok(Key(steps)),
                None => bail!("the key needs a dot before {rest}"),
            }
        }
    }
}

/// A name, bare or as a JSON string, and what follows it.
fn split_name(text: &str) -> Result<(String, &str)> {
    if text.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
        let name = strings.next().and_then(Result::ok);
        let name = name.context("a quoted name ends with \", and has \\\\ for a backslash")?;
        return Ok((name, &text[strings.byte_offset()..]));
    }
    let (name, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
    ensure!(!name.is_empty(), "a name is missing from the key");
    Ok((name.to_owned(), rest))
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let is_plain = |c: char| c.is_alphanumeric() || "_-".contains(c);
        for (place, step) in self.0.iter().enumerate() {
            let dot = if place == 0 { "" } else { "." };
            match step {
                Step::Index(index) => write!(f, "[{index}]")?,
                Step::Name(name) if !name.is_empty() && name.chars().all(is_plain) => {
                    write!(f, "{dot}{name}")?
                }
                Step::Name(name) => write!(f, "{dot}{}", Value::from(name.as_str()))?,
            }
        }
        Ok(())
    }
}

impl Serialize for Key {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_number_is_found_again_by_its_printed_key() {
        let summary = json!({"a": [{"b": 1}, [2]], "x.y": {"": 3, "q\"[\\\n=": 4, "推论": 5}});
        let mut found = Vec::new();
        Key::default().each_number(&summary, &mut |key, number| {
            let typed: Key = key.to_string().parse().unwrap();
            assert_eq!(typed.find(&summary).unwrap().as_f64(), Some(number));
            found.push(key.to_string());
        });
        assert_eq!(found.len(), 5);
        assert_eq!(found[..3], ["a[0].b", "a[1][0]", r#""x.y"."""#]);
    }

    #[test]
    fn malformed_keys_are_refused() {
        for text in ["", "a..b", "a.", "a[", "a[-1]", "a[x]", "a[0]b", "a.\"b", "\"a\"b"] {
            assert!(text.parse::<Key>().is_err(), "{text}");
        }
    }
}
