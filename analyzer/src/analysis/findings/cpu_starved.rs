//! Threads waited for a core, or for a cgroup's quota.

use indexmap::IndexMap;
use tachograph_schema::catalogue::{entity, metric};

use super::evidence::{Steps, mean, total};
use super::wording::{duration, list, name, task};
use super::{Finding, Kind};
use crate::analysis::derived::core_load;
use crate::analysis::lower_bounds::is_of_all_processes;
use crate::format::units::{self, counted, figures, percent};
use crate::load::{Entity, Recording, Span, Track, Window, seconds};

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
/// A full machine is saturated if threads wait this long for each second that they run, or if its
/// CPU pressure is this high.
const SATURATED: f64 = 0.4;
/// A program is named if it used this share of a saturated machine's CPU time.
const NAMED_SHARE: f64 = 0.1;

pub fn find(recording: &Recording, steps: &Steps) -> Option<Finding> {
    for_recorded_cgroup(recording, steps)
        .or_else(|| for_quota_on_target(recording, steps))
        .or_else(|| for_a_core(recording, steps))
        .or_else(|| for_saturation(recording, steps))
}

fn for_recorded_cgroup(recording: &Recording, steps: &Steps) -> Option<Finding> {
    let cgroup = recording.entity(entity::CGROUP)?;
    let time = steps.when(|step| is_throttled(cgroup, step));
    for_quota(cgroup, "The cgroup", &time, steps)
}

/// Other programs may share such a quota, so it counts only while the target waits.
fn for_quota_on_target(recording: &Recording, steps: &Steps) -> Option<Finding> {
    let tree = recording.entity(entity::TREE)?;
    let throttling = recording.entities_of(entity::CPU_QUOTA).filter_map(|quota| {
        let time =
            steps.when(|step| is_throttled(quota, step) && is_waiting(tree, step, WAIT_PER_RUN));
        Some((total(quota, metric::THROTTLED, &time).filter(|_| steps.lasted(&time))?, quota, time))
    });
    let (_, quota, time) = throttling.max_by(|a, b| a.0.total_cmp(&b.0))?;
    let folder = quota.name();
    let subject = format!("The cgroup {}", name(folder.rsplit('/').next().unwrap_or(&folder)));
    let finding = for_quota(quota, &subject, &time, steps)?;
    Some(
        finding
            .with("wait_s", total(tree, metric::WAIT, &time))
            .with("cpu_s", total(tree, metric::CPU, &time)),
    )
}

fn is_throttled(cgroup: &Entity, step: Span) -> bool {
    mean(cgroup, metric::THROTTLED, step) >= Some(HELD_BACK)
}

fn for_quota(cgroup: &Entity, subject: &str, time: &Window, steps: &Steps) -> Option<Finding> {
    let held_s = total(cgroup, metric::THROTTLED, time).filter(|_| steps.lasted(time))?;
    let limit_pct =
        cgroup.track(metric::CPU_LIMIT).and_then(|limit| Some(limit.within(time)?.mean()));
    let length = steps.length(time);
    let text = format!(
        "{subject} kept using up its CPU quota{}, and was held back for {} in {}.",
        limit_pct.map(|limit| format!(" ({} of a core)", percent(limit))).unwrap_or_default(),
        units::seconds(held_s),
        duration(length),
    );
    let advice = match cgroup.attributes.int("version") {
        Some(1) => "Raise the quota (cpu.cfs_quota_us, CPUQuota= or --cpus), or run fewer threads.",
        _ => "Raise the quota (cpu.max, CPUQuota= or --cpus), or run fewer threads.",
    };
    let finding = Finding::new(Kind::CpuStarved, time.bounds(), text, advice)
        .about(cgroup.name())
        .with("duration_s", seconds(length))
        .with("throttled_s", held_s)
        .with("cpu_limit_pct", limit_pct);
    Some(finding)
}

fn for_a_core(recording: &Recording, steps: &Steps) -> Option<Finding> {
    let tree = recording.entity(entity::TREE)?;
    let time = steps.when(|step| is_waiting(tree, step, WAIT_PER_RUN));
    let wait_s = total(tree, metric::WAIT, &time).filter(|_| steps.lasted(&time))?;
    let (cpu_s, length) = (total(tree, metric::CPU, &time)?, steps.length(&time));
    let waits = || {
        recording
            .entities_of(entity::THREAD)
            .filter_map(|it| Some((it, total(it, metric::WAIT, &time)?)))
    };

    let load = |cpu: &Entity| core_load(cpu, |track: &Track| track.within(&time));
    let loads: Vec<f64> = recording.entities_of(entity::CPU).filter_map(load).collect();
    let (cores, own) = (loads.len() as f64, cpu_s / seconds(length));
    let busy = own.max(loads.iter().sum::<f64>() / 100.0);
    let unless_all = |advice| match is_of_all_processes(recording) {
        true => "Look for work that /proc does not show, such as another container's.",
        false => advice,
    };
    let (cause, advice) = if loads.is_empty() {
        (String::new(), unless_all("Record with --all to see what else wants the cores."))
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
            unless_all("Record with --all to see which. Stop them, or give them a lower priority."),
        )
    };
    let (waited, ran) = (units::seconds(wait_s), units::seconds(cpu_s));
    let mut text = format!(
        "In {}, threads ran for {ran} and waited {waited} for a core{cause}.",
        duration(length)
    );
    let longest = waits().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(thread, _)| thread);
    text.extend(longest.map(|thread| format!(" {} waited longest.", task(thread))));
    let finding = Finding::new(Kind::CpuStarved, time.bounds(), text, advice)
        .about(longest.map(Entity::name))
        .with("duration_s", seconds(length))
        .with("wait_s", wait_s)
        .with("cpu_s", cpu_s)
        .with("others_cpu_pct", (cores > 0.0).then_some(100.0 * (busy - own)));
    Some(finding)
}

/// With `--all` the tree is the whole machine, so it can wait for nothing but itself.
fn for_saturation(recording: &Recording, steps: &Steps) -> Option<Finding> {
    let tree = recording.entity(entity::TREE).filter(|_| is_of_all_processes(recording))?;
    let (system, cores) =
        (recording.entity(entity::SYSTEM), recording.entities_of(entity::CPU).count());
    let time = steps.when(|step| {
        // The waits of threads that are too brief to sample show only in the pressure.
        let pressure = system.and_then(|system| mean(system, metric::CPU_PRESSURE, step));
        mean(tree, metric::CPU, step) >= Some(FILLS_MACHINE * cores as f64)
            && (is_waiting(tree, step, SATURATED) || pressure >= Some(SATURATED))
    });
    let cpu_s = total(tree, metric::CPU, &time).filter(|_| cores > 0 && steps.lasted(&time))?;
    let (wait_s, length) = (total(tree, metric::WAIT, &time), steps.length(&time));
    let stalled_s = system.and_then(|system| total(system, metric::CPU_PRESSURE, &time));
    let pressure_pct = stalled_s.map(|stalled_s| 100.0 * stalled_s / seconds(length));

    let symptom = match (wait_s.filter(|&wait_s| wait_s >= SATURATED * cpu_s), pressure_pct) {
        (None, Some(pressure)) => format!("CPU pressure was {}", percent(pressure)),
        _ => format!("threads waited {} for a core", units::seconds(wait_s?)),
    };
    let mut text = format!(
        "The machine was saturated for {}: programs used {} of {}, and {symptom}.",
        duration(length),
        figures(cpu_s / seconds(length)),
        counted(cores, "core", "cores"),
    );
    let busiest = busiest_programs(recording, &time, NAMED_SHARE * cpu_s);
    if !busiest.is_empty() {
        let share = |(program, used): &(String, f64)| {
            format!("{} ({})", name(program), percent(100.0 * used / cpu_s))
        };
        text += &format!(" Most CPU time went to {}.", list(busiest.iter().map(share)));
    }
    let advice = "Run less at once, or give what can wait a lower priority.";
    let finding = Finding::new(Kind::CpuStarved, time.bounds(), text, advice)
        .about(busiest.into_iter().next().map(|(program, _)| program))
        .with("duration_s", seconds(length))
        .with("wait_s", wait_s)
        .with("cpu_s", cpu_s)
        .with("cpu_pressure_pct", pressure_pct);
    Some(finding)
}

/// The names of the programs that used at least `least_s` of CPU time, and how much, busiest first.
fn busiest_programs(recording: &Recording, time: &Window, least_s: f64) -> Vec<(String, f64)> {
    let mut programs = IndexMap::<String, f64>::new();
    for process in recording.entities_of(entity::PROCESS) {
        *programs.entry(process.name()).or_default() +=
            total(process, metric::CPU, time).unwrap_or(0.0);
    }
    programs.retain(|_, used| *used >= least_s);
    programs.sorted_by(|_, a, _, b| b.total_cmp(a)).collect()
}

fn is_waiting(tree: &Entity, step: Span, wait_per_run: f64) -> bool {
    let rates = mean(tree, metric::WAIT, step).zip(mean(tree, metric::CPU, step));
    rates.is_some_and(|(wait, cpu)| wait >= WAITING.max(wait_per_run * cpu))
}

/// As a pool's workers do, and a build's compilers don't.
fn stays(thread: &Entity, time: &Window) -> bool {
    time.overlap(thread.lifetime) as f64 >= STAYS * time.length() as f64
}
