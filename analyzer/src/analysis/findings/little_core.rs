//! A busy thread ran on a little core while a big one was free.

use tachograph_schema::catalogue::entity;

use super::evidence::{Steps, busy_threads};
use super::wording::{duration, task};
use super::{Finding, Kind};
use crate::analysis::derived::core_load;
use crate::format::units::{counted, percent};
use crate::load::{Entity, Recording, Track, seconds};

/// Of the biggest core's capacity.
const LITTLE: f64 = 0.7;
/// Of the time, running or ready to.
const BUSY: f64 = 0.7;
const FREE_PCT: f64 = 25.0;

pub fn find(recording: &Recording, steps: &Steps) -> Option<Finding> {
    let capacity = |cpu: &Entity| Some(cpu.attributes.int("capacity")? as f64);
    let most = recording.entities_of(entity::CPU).filter_map(capacity).reduce(f64::max)?;
    let known = recording.entities_of(entity::CPU).filter(|cpu| capacity(cpu).is_some());
    let (little, big): (Vec<_>, Vec<_>) =
        known.partition(|cpu| capacity(cpu) <= Some(LITTLE * most));
    let capacity_pct = 100.0 * capacity(little.first()?)? / most;
    let big_free = steps.when(|step| {
        let load = |cpu: &&Entity| core_load(cpu, |track: &Track| track.during(step));
        big.iter().filter_map(load).any(|load| load <= FREE_PCT)
    });
    let (little, big) = (indices(&little), indices(&big));
    let threads = busy_threads(recording, steps, BUSY);
    let misplaced = threads.iter().map(|thread| (thread, thread.on(&little).intersect(&big_free)));
    let misplaced: Vec<_> = misplaced.filter(|(_, time)| steps.lasted(time)).collect();
    let (busy, time) = misplaced.iter().max_by_key(|(_, time)| time.length())?;

    let (length, cpu_pct) = (steps.length(time), busy.load(time)?);
    let mut text = format!(
        "Thread {} used {} of a little core for {} while a big one was free. \
         A little core has {} of the capacity.",
        task(busy.thread),
        percent(cpu_pct),
        duration(length),
        percent(capacity_pct),
    );
    if misplaced.len() > 1 {
        text += &format!(" {} did the same.", counted(misplaced.len() - 1, "other", "others"));
    }
    let advice = format!("Keep it on the big cores: taskset -c {} COMMAND.", cpu_list(&big));
    let finding = Finding::new(Kind::LittleCore, time.bounds(), text, advice)
        .about(busy.thread.name())
        .with("duration_s", seconds(length))
        .with("cpu_pct", cpu_pct)
        .with("capacity_pct", capacity_pct)
        .with("threads", misplaced.len() as f64);
    Some(finding)
}

fn indices(cores: &[&Entity]) -> Vec<i64> {
    cores.iter().filter_map(|cpu| cpu.attributes.int("index")).collect()
}

/// As `taskset` takes it: `0,4-7`.
fn cpu_list(indices: &[i64]) -> String {
    let range = |run: &[i64]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    indices.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(range).collect::<Vec<_>>().join(",")
}
