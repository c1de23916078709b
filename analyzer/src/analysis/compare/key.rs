//! The path of a metric in the summary, such as `cpu.total_s` or `clocks."fdab0000.npu".min_hz`.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};
use serde::{Serialize, Serializer};
use serde_json::Value;

/// These limits are far above any real key, and keep the search for a mistyped key fast.
const MAX_KEY_BYTES: usize = 1024;
const MAX_SEGMENTS: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum KeySegment {
    Name(String),
    Index(usize),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct MetricKey(pub Vec<KeySegment>);

impl MetricKey {
    /// Returns the name at a position in the path, or "" if there is none.
    pub fn name(&self, position: usize) -> &str {
        match self.0.get(position) {
            Some(KeySegment::Name(name)) => name,
            _ => "",
        }
    }

    /// Returns the last name, whose suffix is the unit.
    pub fn field(&self) -> &str {
        self.name(self.0.len().saturating_sub(1))
    }

    /// Whether the last name is a reason for being blocked, which has no suffix for its unit.
    pub fn is_wait_reason(&self) -> bool {
        self.is_under_any(&["threads.*.blocked_on.*", "processes.*.threads.*.blocked_on.*"])
    }

    /// Whether this key equals `pattern` or lies below it. In a pattern, `*` matches any one name.
    pub fn is_under(&self, pattern: &str) -> bool {
        let mut rest = pattern;
        for position in 0..self.0.len() {
            let after = rest.strip_prefix('*').or_else(|| rest.strip_prefix(self.name(position)));
            match after.and_then(|after| after.strip_prefix('.')) {
                Some(more) => rest = more,
                None => return after == Some(""),
            }
        }
        false
    }

    pub fn is_under_any(&self, patterns: &[&str]) -> bool {
        patterns.iter().any(|pattern| self.is_under(pattern))
    }

    pub fn find<'a>(&self, summary: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(summary, |value, segment| match segment {
            KeySegment::Name(name) => value.get(name),
            KeySegment::Index(index) => value.get(index),
        })
    }

    /// Lists the keys that this one may have been, if a shell removed the quotes from a name that
    /// contains dots.
    pub fn with_quotes_restored(&self) -> impl Iterator<Item = MetricKey> {
        let segments = self.0.len();
        let spans =
            (1..segments).flat_map(move |from| (from + 2..segments).map(move |to| from..to));
        spans.filter_map(|span| {
            let names: Vec<&str> = span.clone().map(|position| self.name(position)).collect();
            let mut key = self.clone();
            key.0.splice(span, [KeySegment::Name(names.join("."))]);
            (!names.contains(&"")).then_some(key)
        })
    }

    /// Visits each number in `value`, which is the part of the summary at this key.
    pub fn for_each_number(&mut self, value: &Value, visit: &mut impl FnMut(&MetricKey, f64)) {
        if let Some(number) = value.as_f64() {
            return visit(self, number);
        }
        let fields = value.as_object().into_iter().flatten();
        let fields = fields.map(|(name, value)| (KeySegment::Name(name.clone()), value));
        let items = value.as_array().into_iter().flatten().enumerate();
        for (segment, value) in
            fields.chain(items.map(|(index, item)| (KeySegment::Index(index), item)))
        {
            self.0.push(segment);
            self.for_each_number(value, visit);
            self.0.pop();
        }
    }
}

impl FromStr for MetricKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<MetricKey> {
        ensure!(text.len() <= MAX_KEY_BYTES, "a key is at most {MAX_KEY_BYTES} bytes long");
        let mut segments = Vec::new();
        // jq writes the same path with a leading dot.
        let mut rest = text.trim().strip_prefix('.').unwrap_or(text.trim());
        loop {
            let name;
            (name, rest) = split_name(rest)?;
            segments.push(KeySegment::Name(name));
            while let Some(inside) = rest.strip_prefix('[') {
                let index;
                (index, rest) = inside.split_once(']').context("a [ in the key has no ]")?;
                let index =
                    index.trim().parse().ok().context("an index must be a number, as in [0]")?;
                segments.push(KeySegment::Index(index));
            }
            ensure!(segments.len() <= MAX_SEGMENTS, "a key has at most {MAX_SEGMENTS} parts");
            match rest.strip_prefix('.') {
                Some(more) => rest = more,
                None if rest.is_empty() => return Ok(MetricKey(segments)),
                None => bail!("the key needs a dot before {rest}"),
            }
        }
    }
}

/// Splits off the first name, which is either bare or a JSON string.
fn split_name(text: &str) -> Result<(String, &str)> {
    if text.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
        let name = strings.next().and_then(Result::ok);
        let name = name.context("a quoted name must end with \", and write a backslash as \\\\")?;
        return Ok((name, &text[strings.byte_offset()..]));
    }
    let (name, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
    ensure!(!name.is_empty(), "a name is missing from the key");
    Ok((name.to_owned(), rest))
}

impl fmt::Display for MetricKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let is_plain = |c: char| c.is_alphanumeric() || "_-".contains(c);
        for (position, segment) in self.0.iter().enumerate() {
            let dot = if position == 0 { "" } else { "." };
            match segment {
                KeySegment::Index(index) => write!(f, "[{index}]")?,
                KeySegment::Name(name) if !name.is_empty() && name.chars().all(is_plain) => {
                    write!(f, "{dot}{name}")?
                }
                KeySegment::Name(name) => write!(f, "{dot}{}", Value::from(name.as_str()))?,
            }
        }
        Ok(())
    }
}

impl Serialize for MetricKey {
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
        MetricKey::default().for_each_number(&summary, &mut |key, number| {
            let typed: MetricKey = key.to_string().parse().unwrap();
            assert_eq!(typed.find(&summary).unwrap().as_f64(), Some(number));
            found.push(key.to_string());
        });
        assert_eq!(found.len(), 5);
        assert_eq!(found[..3], ["a[0].b", "a[1][0]", r#""x.y"."""#]);
    }

    #[test]
    fn a_pattern_matches_whole_names_from_the_start() {
        let key: MetricKey = r#"phases."a.b".cpu_s"#.parse().unwrap();
        for pattern in ["phases", "phases.*", "phases.*.cpu_s"] {
            assert!(key.is_under(pattern), "{pattern}");
        }
        for pattern in ["phase", "phases_x", "cpu_s", "phases.*.cpu", "phases.*.cpu_s.*"] {
            assert!(!key.is_under(pattern), "{pattern}");
        }
    }

    #[test]
    fn malformed_keys_are_rejected() {
        for text in ["", "a..b", "a.", "a[", "a[-1]", "a[x]", "a[0]b", "a.\"b", "\"a\"b"] {
            assert!(text.parse::<MetricKey>().is_err(), "{text}");
        }
    }
}
