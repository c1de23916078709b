//! Matches the keys and phases of a request with what the runs have, and explains any mistake.

use anyhow::{Result, bail};
use indexmap::IndexSet;
use serde_json::Value;

use super::run::{PhaseData, StatsRequest, StatsRun, default_keys, spellings};
use crate::analysis::across_runs::order::most_common;
use crate::analysis::compare::key::MetricKey;
use crate::analysis::compare::known_keys::{self, closest_match};
use crate::analysis::compare::unit::MetricUnit;
use crate::format::units::counted;

/// A request that names no value gets the rates of at most this many counts.
const MAX_DEFAULT_COUNTS: usize = 8;
const RERUN_ADVICE: &str = "run `tacho batch` on those captures again";

/// One metric of the result.
pub struct ValueColumn {
    pub key: MetricKey,
    pub unit: MetricUnit,
}

pub fn choose(
    request: &StatsRequest,
    runs: &[StatsRun],
    example: impl Fn() -> Option<Value>,
    warnings: &mut Vec<String>,
) -> Result<Vec<ValueColumn>> {
    let present = |key: MetricKey| {
        let (.., unit) = runs.iter().flat_map(|run| &run.values).find(|(own, ..)| *own == key)?;
        Some(ValueColumn { key, unit: *unit })
    };
    if request.is_default() {
        let counts = runs.iter().flat_map(|run| &run.count_names).map(String::as_str);
        let (counts, others) = most_common(counts, MAX_DEFAULT_COUNTS);
        if others > 0 {
            let others = counted(others, "rarer count", "rarer counts");
            warnings.push(format!("The default values leave out {others}: use --value."));
        }
        return Ok(default_keys(counts).filter_map(present).collect());
    }
    let mut columns = Vec::<ValueColumn>::new();
    for typed in &request.values {
        let column = match spellings(typed).find_map(present) {
            Some(column) => column,
            None => {
                let key = resolve_absent(typed, runs, &example)?;
                warnings.push(format!("No run has a value for {key}."));
                ValueColumn { unit: MetricUnit::of(&key, []), key }
            }
        };
        let lacks_value = |run: &&StatsRun| run.value(&column.key).is_none();
        let old = runs.iter().filter(|run| run.is_from_earlier_release).filter(lacks_value).count();
        if old > 0 {
            warnings.push(format!(
                "An earlier release analysed {} without {}. It may not have stored that: {RERUN_ADVICE}.",
                counted(old, "run", "runs"),
                column.key,
            ));
        }
        if columns.iter().all(|other| other.key != column.key) {
            columns.push(column);
        }
    }
    Ok(columns)
}

/// Returns a key that no run has, unless it seems to be mistyped.
fn resolve_absent(
    typed: &MetricKey,
    runs: &[StatsRun],
    example: impl Fn() -> Option<Value>,
) -> Result<MetricKey> {
    let example = example().unwrap_or_default();
    if typed.find(&example).is_some_and(|value| value.is_string() || value.is_boolean()) {
        bail!("{typed} is not a number");
    }
    let key = known_keys::resolve(typed, &[])?;
    if key.is_under("phases") {
        ensure_phase_exists(key.name(1), runs)?;
    }
    // A name is wrong if the example has no such object, but has the metric under a similar name.
    let parent = MetricKey(key.0[..key.0.len().saturating_sub(1)].to_vec());
    let mut others = Vec::new();
    MetricKey::default().for_each_number(&example, &mut |other, _| {
        let differing = other.0.iter().zip(&key.0).filter(|(a, b)| a != b).count();
        let has_same_ends = (other.name(0), other.field()) == (key.name(0), key.field());
        if has_same_ends && other.0.len() == key.0.len() && differing == 1 {
            others.push(other.clone());
        }
    });
    match closest_match(&key, others).filter(|_| parent.find(&example).is_none()) {
        Some(similar) => bail!("no run has {key}: did you mean {similar}?"),
        None => Ok(key),
    }
}

pub fn ensure_phases_have_lengths(request: &StatsRequest, runs: &[StatsRun]) -> Result<()> {
    for (phase, name) in request.phases.iter().enumerate() {
        ensure_phase_exists(name, runs)?;
        let is_lacking = |run: &&StatsRun| matches!(run.phases[phase], PhaseData::NotStored);
        if let lacking @ [first, ..] = Vec::from_iter(runs.iter().filter(is_lacking)).as_slice() {
            bail!(
                "--latency needs the length of every run of {name}, which an earlier release did not \
                 store for {}, such as {}: {RERUN_ADVICE}, or give the captures instead of the results",
                counted(lacking.len(), "recording", "recordings"),
                first.name,
            );
        }
    }
    Ok(())
}

fn ensure_phase_exists(name: &str, runs: &[StatsRun]) -> Result<()> {
    ensure_name_exists("phase", name, runs.iter().flat_map(|run| &run.phase_names))
}

pub fn ensure_tag_exists<'a>(name: &str, runs: impl Iterator<Item = &'a StatsRun>) -> Result<()> {
    ensure_name_exists("tag", name, runs.flat_map(|run| &run.tag_names))
}

fn ensure_name_exists<'a>(
    kind: &str,
    name: &str,
    names: impl Iterator<Item = &'a String>,
) -> Result<()> {
    const MAX_LISTED: usize = 10;
    let names: IndexSet<&str> = names.map(String::as_str).collect();
    if names.contains(name) {
        return Ok(());
    }
    let listed = Vec::from_iter(names.iter().copied().take(MAX_LISTED)).join(", ");
    let hint = match closest_match(&name, names.iter()) {
        Some(similar) => format!("did you mean {similar}?"),
        None if names.is_empty() => format!("the runs have no {kind}s"),
        None if names.len() > MAX_LISTED => format!("the runs have {listed} and more"),
        None => format!("the runs have {listed}"),
    };
    bail!("no run has the {kind} {name}: {hint}")
}
