//! The keys that a summary can have, derived from its types. They distinguish a mistyped key,
//! which is an error, from a metric that a particular capture lacks.

use std::sync::LazyLock;

use anyhow::{Result, bail};
use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::key::{KeySegment, MetricKey};
use super::named_totals::SummaryWithNamedTotals;
use super::runs::ComparedRun;

/// Edit distance takes quadratic time, and nobody types a key this long.
const MAX_SUGGESTION_BYTES: usize = 256;
/// A suggestion must be more similar than this, on a scale from 0 to 1.
const MIN_SIMILARITY: f64 = 0.5;

static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<SummaryWithNamedTotals>().to_value()
});

/// Returns the key that the user meant, or an error if no summary can have it.
pub fn resolve(typed: &MetricKey, runs: &[&ComparedRun]) -> Result<MetricKey> {
    let is_present = |key: &MetricKey| runs.iter().any(|run| run.number(key).is_some());
    let is_known = |key: &MetricKey| known_keys(key).contains(key);
    if is_present(typed) || is_known(typed) {
        return Ok(typed.clone());
    }
    // A phase contains objects, so an extra word after its name is more likely a typo than a part
    // of the name.
    let is_plausible = |key: &MetricKey| {
        is_known(key) && (!key.is_under("phases") || key.name(1) == typed.name(1))
    };
    let restored = || typed.with_quotes_restored();
    if let Some(key) = restored().find(is_present).or_else(|| restored().find(is_plausible)) {
        return Ok(key);
    }
    let present = runs.first().map(|run| present_keys(run)).unwrap_or_default();
    let problem = match runs.iter().find_map(|run| typed.find(&run.json)) {
        Some(_) => "is not a number",
        None => "is not a key of the summary",
    };
    match closest_match(typed, known_keys(typed).into_iter().chain(present)) {
        Some(key) => bail!("{typed} {problem}: did you mean {key}?"),
        None => bail!("{typed} {problem}: `tacho summary --format json` shows the keys"),
    }
}

/// Finds the same metric of a similarly named phase, zone or task that the run does have.
pub fn similar_present_key(key: &MetricKey, run: &ComparedRun) -> Option<MetricKey> {
    let differs_in_one_name = |other: &MetricKey| {
        let differing = other.0.iter().zip(&key.0).filter(|(a, b)| a != b);
        (other.name(0), other.field(), other.0.len()) == (key.name(0), key.field(), key.0.len())
            && differing.count() == 1
    };
    closest_match(key, present_keys(run).into_iter().filter(differs_in_one_name))
}

/// Picks a suggestion for mistyped text: the first candidate that contains all its words, because
/// people omit parts of a key, or else the one that is closest by edit distance.
pub fn closest_match<T: ToString>(
    typed: &impl ToString,
    candidates: impl IntoIterator<Item = T>,
) -> Option<T> {
    let typed = typed.to_string().to_lowercase();
    if typed.is_empty() || typed.len() > MAX_SUGGESTION_BYTES {
        return None;
    }
    let similarity = |candidate: &T| match candidate.to_string().to_lowercase() {
        text if typed.split(['.', '_']).all(|word| text.contains(word)) => 1.0,
        text => strsim::normalized_damerau_levenshtein(&typed, &text),
    };
    let scored = candidates.into_iter().map(|candidate| (similarity(&candidate), candidate));
    let best = scored.min_by(|a, b| b.0.total_cmp(&a.0));
    best.filter(|(similarity, _)| *similarity > MIN_SIMILARITY).map(|(_, candidate)| candidate)
}

/// Lists the key of every number in the schema. Where the schema allows any name or index, the
/// keys have the one from `typed`.
fn known_keys(typed: &MetricKey) -> Vec<MetricKey> {
    let typed_parents = typed.0.split_last().map_or(&[][..], |(_, parents)| parents);
    let mut keys = Vec::new();
    collect_keys(&SCHEMA, typed_parents, Vec::new(), &mut keys);
    keys
}

fn collect_keys(
    schema: &Value,
    typed: &[KeySegment],
    path: Vec<KeySegment>,
    keys: &mut Vec<MetricKey>,
) {
    // An optional field has a list of types, such as ["number", "null"].
    let first_type = schema["type"].as_str().or(schema["type"][0].as_str());
    let name = |name: &str| KeySegment::Name(name.to_owned());
    let (entry, item) = (&schema["additionalProperties"], &schema["items"]);
    let children = if let Some(fields) = schema["properties"].as_object() {
        fields.iter().map(|(field, schema)| (name(field), schema)).collect()
    } else if let Some(allowed) = schema["propertyNames"]["enum"].as_array() {
        allowed.iter().filter_map(Value::as_str).map(|allowed| (name(allowed), entry)).collect()
    } else {
        match (first_type, typed.get(path.len())) {
            (Some("number" | "integer"), _) => return keys.push(MetricKey(path)),
            (Some("object"), Some(given @ KeySegment::Name(_))) => vec![(given.clone(), entry)],
            (Some("object"), _) => vec![(name("NAME"), entry)],
            (Some("array"), Some(given @ KeySegment::Index(_))) => vec![(given.clone(), item)],
            (Some("array"), _) => vec![(KeySegment::Index(0), item)],
            _ => return,
        }
    };
    for (segment, child) in children {
        collect_keys(child, typed, [&path[..], &[segment]].concat(), keys);
    }
}

/// Lists the keys that a run has, except those of individual processes, which can be very many.
fn present_keys(run: &ComparedRun) -> Vec<MetricKey> {
    let mut keys = Vec::new();
    let objects = run.json.as_object().into_iter().flatten();
    for (name, object) in objects.filter(|(name, _)| *name != "processes") {
        let mut root = MetricKey(vec![KeySegment::Name(name.clone())]);
        root.for_each_number(object, &mut |key, _| keys.push(key.clone()));
    }
    keys
}

/// Asserts that each pattern, and each name of a field, matches some key of the summary.
#[cfg(test)]
#[track_caller]
pub fn assert_known(patterns: &[&str], fields: &[&str]) {
    let keys = known_keys(&MetricKey::default());
    for pattern in patterns {
        assert!(keys.iter().any(|key| key.is_under(pattern)), "no key matches {pattern}");
    }
    for field in fields {
        assert!(keys.iter().any(|key| key.field() == *field), "no key ends with {field}");
    }
}
