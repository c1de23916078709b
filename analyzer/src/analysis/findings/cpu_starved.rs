//! Threads waited for a core, or for their cgroup's quota.

use super::evidence::{Steps, mean, total};
use super::wording::{duration, task};
use super::{Finding, Kind};
use crate::analysis::figures::core_load;
use crate::load::{Entity, Recording, Track, Window, seconds};
use crate::words::units::{self, counted, figures, percent};

/// Seconds a second that a cgroup was held back.
const HELD_BACK: f64 = 0.1;
/// Seconds a second spent waiting, and the same for each second spent running.
const WAITING: f64 = 0.4;
const WAIT_PER_RUN: f64 = 0.5;
/// A tree that uses this share of all cores waits only for itself. That does no harm, unless
/// threads that stay for most of the time wait this much longer than the tree runs.
const FILLS_MACHINE: f64 = 0.75;
const STAYS: f64 = 0.8;
const CROWDED: f64 = 1.5;
/// With this many cores idle, something kept the threads off them.
const IDLE_CORES: f64 = 0.7;

pub fn find(recording: &Recording, steps: &Steps) -> Option<Finding> {
    for_quota(recording, steps).or_else(|| for_a_core(recording, steps))
}

fn for_quota(recording: &Recording, steps: &Steps) -> Option<Finding> {
    let cgroup = recording.the("cgroup")?;
    let time = steps.when(|step| mean(cgroup, "throttled", step) >= Some(HELD_BACK));
    let held_s = total(cgroup, "throttled", &time).filter(|_| steps.lasted(&time))?;
    let limit_pct = cgroup.track("cpu_limit").and_then(|limit| Some(limit.within(&time)?.mean()));
    let length = steps.length(&time);
    let text = format!(
        "The cgroup kept using up its CPU quota{}, and was held back for {} in {}.",
        limit_pct.map(|limit| format!(" ({} of a core)", percent(limit))).unwrap_or_default(),
        units::seconds(held_s),
        duration(length),
    );
    let advice = "Raise the quota (cpu.max, CPUQuota= or --cpus), or run fewer threads.";
    let finding = Finding::new(Kind::CpuStarved, time.hull(), text, advice)
        .about(cgroup.name())
        .with("duration_s", seconds(length))
        .with("throttled_s", held_s)
        .with("cpu_limit_pct", limit_pct);
    Some(finding)
}

fn for_a_core(recording: &Recording, steps: &Steps) -> Option<Finding> {
    let tree = recording.the("tree")?;
    let time = steps.when(|step| {
        let rates = mean(tree, "wait", step).zip(mean(tree, "cpu", step));
        rates.is_some_and(|(wait, cpu)| wait >= WAITING.max(WAIT_PER_RUN * cpu))
    });
    let wait_s = total(tree, "wait", &time).filter(|_| steps.lasted(&time))?;
    let (cpu_s, length) = (total(tree, "cpu", &time)?, steps.length(&time));
    let waits = || recording.all("thread").filter_map(|it| Some((it, total(it, "wait", &time)?)));

    let load = |cpu: &Entity| core_load(cpu, |track: &Track| track.within(&time));
    let loads: Vec<f64> = recording.all("cpu").filter_map(load).collect();
    let (cores, own) = (loads.len() as f64, cpu_s / seconds(length));
    let busy = own.max(loads.iter().sum::<f64>() / 100.0);
    let (cause, advice) = if loads.is_empty() {
        (String::new(), "Record with --all to see what else wants the cores.")
    } else if own >= FILLS_MACHINE * cores {
        let stayed = waits().filter(|(thread, _)| stays(thread, &time));
        if stayed.map(|(_, wait)| wait).sum::<f64>() < CROWDED * cpu_s {
            return None;
        }
        let ready = (cpu_s + wait_s) / seconds(length);
        let cores = counted(loads.len(), "core", "cores");
        (
            format!(": about {ready:.0} of them shared {cores}"),
            "Run no more busy threads than there are cores.",
        )
    } else if cores - busy >= IDLE_CORES {
        (
            format!(", while {} of {cores} cores stood idle", figures(cores - busy)),
            "See what keeps them off the idle cores: taskset, a cpuset or a container's quota.",
        )
    } else {
        (
            format!(", while other programs used {} of {cores} cores", figures(busy - own)),
            "Record with --all to see which. Stop them, or give them a lower priority.",
        )
    };
    let (waited, ran) = (units::seconds(wait_s), units::seconds(cpu_s));
    let mut text = format!(
        "In {}, threads ran for {ran} and waited {waited} for a core{cause}.",
        duration(length)
    );
    let longest = waits().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(thread, _)| thread);
    text.extend(longest.map(|thread| format!(" {} waited longest.", task(thread))));
    let finding = Finding::new(Kind::CpuStarved, time.hull(), text, advice)
        .about(longest.map(Entity::name))
        .with("duration_s", seconds(length))
        .with("wait_s", wait_s)
        .with("cpu_s", cpu_s)
        .with("others_cpu_pct", (cores > 0.0).then_some(100.0 * (busy - own)));
    Some(finding)
}

/// As a pool's workers do, and a build's compilers don't.
fn stays(thread: &Entity, time: &Window) -> bool {
    time.overlap(thread.life) as f64 >= STAYS * time.length() as f64
}
