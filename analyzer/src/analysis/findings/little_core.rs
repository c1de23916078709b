//! Detects a busy thread that ran on a little core while a big one was free.

use tachograph_schema::catalogue::entity;

use super::evidence::{Evidence, TimeSteps, busy_threads};
use super::rule::{Detection, Requirement, Rule};
use super::wording::{duration, task};
use crate::analysis::derived::core_load;
use crate::format::units::{counted, percent};
use crate::load::{Entity, Track, seconds};

pub const RULE: Rule = Rule {
    summary: "A busy thread ran on a little core while a big one was free",
    description: "
For a sustained time, a thread was 70% busy on a core with at most 70% of the biggest core's
capacity, while a bigger core had at most 25% load. `threads` is how many threads did so.",
    numbers: &["duration_s", "cpu_pct", "capacity_pct", "threads"],
    requires: &[
        Requirement::PROCESSES,
        Requirement::Condition("capacities of cores", |recording| {
            recording.entities_of(entity::CPU).any(|cpu| cpu.attributes.int("capacity").is_some())
        }),
    ],
    min_duration: TimeSteps::MIN_DURATION,
    evaluate: |evidence| detect(evidence).into(),
};

/// A little core has at max_capacity this share of the biggest core's capacity.
const MAX_LITTLE_CAPACITY: f64 = 0.7;
/// A busy thread is running or runnable for this share of the time.
const BUSY_SHARE: f64 = 0.7;
/// A big core with at max_capacity this load is free.
const MAX_FREE_LOAD_PCT: f64 = 25.0;

fn detect(Evidence { recording, steps, .. }: &Evidence) -> Option<Detection> {
    let capacity = |cpu: &Entity| Some(cpu.attributes.int("capacity")? as f64);
    let max_capacity = recording.entities_of(entity::CPU).filter_map(capacity).reduce(f64::max)?;
    let known = recording.entities_of(entity::CPU).filter(|cpu| capacity(cpu).is_some());
    let (little, big): (Vec<_>, Vec<_>) =
        known.partition(|cpu| capacity(cpu) <= Some(MAX_LITTLE_CAPACITY * max_capacity));
    let capacity_pct = 100.0 * capacity(little.first()?)? / max_capacity;
    let big_free = steps.when(|step| {
        let load = |cpu: &&Entity| core_load(cpu, |track: &Track| track.during(step));
        big.iter().filter_map(load).any(|load| load <= MAX_FREE_LOAD_PCT)
    });
    let (little, big) = (indices(&little), indices(&big));
    let threads = busy_threads(recording, steps, BUSY_SHARE);
    let misplaced =
        threads.iter().map(|thread| (thread, thread.busy_on(&little).intersect(&big_free)));
    let misplaced: Vec<_> = misplaced.filter(|(_, time)| steps.is_sustained(time)).collect();
    let (busy, time) = misplaced.iter().max_by_key(|(_, time)| time.length())?;

    let (length, cpu_pct) = (steps.length(time), busy.cpu_pct(time)?);
    let mut text = format!(
        "Thread {} used {} of a little core for {} while a big one was free. \
         A little core has {} of the capacity.",
        task(busy.thread),
        percent(cpu_pct),
        duration(length),
        percent(capacity_pct),
    );
    if misplaced.len() > 1 {
        text += &format!(
            " {} did the same.",
            counted(misplaced.len() - 1, "other thread", "other threads")
        );
    }
    let advice = format!("Keep it on the big cores: taskset -c {} COMMAND.", cpu_list(&big));
    let detection = Detection::new(time.bounds(), text, advice)
        .subject(busy.thread.name())
        .number("duration_s", seconds(length))
        .number("cpu_pct", cpu_pct)
        .number("capacity_pct", capacity_pct)
        .number("threads", misplaced.len() as f64);
    Some(detection)
}

fn indices(cores: &[&Entity]) -> Vec<i64> {
    cores.iter().filter_map(|cpu| cpu.attributes.int("index")).collect()
}

/// Formats core numbers for `taskset`: `0,4-7`.
fn cpu_list(indices: &[i64]) -> String {
    let range = |run: &[i64]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    indices.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(range).collect::<Vec<_>>().join(",")
}
