//! Detects threads that waited on the run queue, or were throttled by a cgroup's CPU quota.

use indexmap::IndexMap;
use tachograph_schema::catalogue::{entity, metric};

use super::evidence::{Evidence, TimeSteps, mean, total};
use super::rule::{Detection, Requirement, Rule};
use super::wording::{duration, list, name, task};
use crate::analysis::derived::core_load;
use crate::analysis::lower_bounds::is_of_all_processes;
use crate::format::units::{self, counted, percent, three_digits};
use crate::load::{Entity, Recording, Span, Track, Window, seconds};

pub const RULE: Rule = Rule {
    summary: "Threads waited for a core, or reached a CPU quota",
    description: "
One of these was sustained:

- The recorded cgroup was throttled by its quota for a tenth of the time.
- The tree's threads waited for a core for 0.4 s a second, and for half as long as they ran.
- With `--all`, the machine was saturated: programs used three quarters of all cores, and either
  threads waited for 0.4 s a second and 0.4 times as long as they ran, or CPU pressure was 40%. The
  text names the programs that used a tenth of the CPU time.

If [a CPU quota](targets.md#cpu-quotas) of cgroup version 1 or 2 throttled its cgroup for a tenth of
the time while the tree waited, the text names that quota.

A tree that uses three quarters of all cores competes only with itself, as a parallel build does.
Without `--all`, that is reported only if threads that live for four fifths of the time waited 1.5
times as long as the tree ran, as in a pool with far more threads than cores. For a tree that uses
less, the text names CPU affinity as the cause if 0.7 cores were idle, and otherwise other programs.
Kernels without `schedstat` do not report run-queue time.",
    numbers: &[
        "duration_s",
        "wait_s",
        "cpu_s",
        "throttled_s",
        "cpu_limit_pct",
        "others_cpu_pct",
        "cpu_pressure_pct",
    ],
    requires: &[Requirement::AnyMetric("run-queue time", &[(entity::TREE, metric::WAIT)])],
    min_duration: TimeSteps::MIN_DURATION,
    evaluate: |evidence| detect(evidence).into(),
};

/// A cgroup counts as throttled if it was for this share of the time.
const MIN_THROTTLED_SHARE: f64 = 0.1;
/// Starved threads spend this many seconds on the run queue for each second of wall time, and
/// `MIN_WAIT_PER_RUN` for each second of CPU time.
const MIN_WAIT_RATE: f64 = 0.4;
const MIN_WAIT_PER_RUN: f64 = 0.5;
/// A tree that uses this share of all cores competes only with itself, which is usually harmless.
const FULL_MACHINE_SHARE: f64 = 0.75;
/// A long-lived thread exists for this share of the time.
const LONG_LIVED_SHARE: f64 = 0.8;
/// Such a tree has too many threads if its long-lived ones wait this many times its CPU time.
const OVERSUBSCRIBED_WAIT_PER_RUN: f64 = 1.5;
/// With this many cores idle, something must have prevented the threads from using them.
const MIN_IDLE_CORES: f64 = 0.7;
/// A full machine is saturated if threads wait this long for each second that they run, or if its
/// CPU pressure is this high.
const SATURATION_THRESHOLD: f64 = 0.4;
/// A program is named if it used this share of a saturated machine's CPU time.
const MIN_NAMED_SHARE: f64 = 0.1;

fn detect(Evidence { recording, steps, .. }: &Evidence) -> Option<Detection> {
    throttled_cgroup(recording, steps)
        .or_else(|| throttled_target(recording, steps))
        .or_else(|| run_queue_wait(recording, steps))
        .or_else(|| saturated_machine(recording, steps))
}

fn throttled_cgroup(recording: &Recording, steps: &TimeSteps) -> Option<Detection> {
    let cgroup = recording.entity(entity::CGROUP)?;
    let time = steps.when(|step| is_throttled(cgroup, step));
    describe_quota(cgroup, "The cgroup", &time, steps)
}

/// Other programs may share such a quota, so it counts only while the target waits.
fn throttled_target(recording: &Recording, steps: &TimeSteps) -> Option<Detection> {
    let tree = recording.entity(entity::TREE)?;
    let throttling = recording.entities_of(entity::CPU_QUOTA).filter_map(|quota| {
        let time = steps
            .when(|step| is_throttled(quota, step) && is_waiting(tree, step, MIN_WAIT_PER_RUN));
        Some((
            total(quota, metric::THROTTLED, &time).filter(|_| steps.is_sustained(&time))?,
            quota,
            time,
        ))
    });
    let (_, quota, time) = throttling.max_by(|a, b| a.0.total_cmp(&b.0))?;
    let folder = quota.name();
    let subject = format!("The cgroup {}", name(folder.rsplit('/').next().unwrap_or(&folder)));
    let detection = describe_quota(quota, &subject, &time, steps)?;
    let (wait_s, cpu_s) = (total(tree, metric::WAIT, &time), total(tree, metric::CPU, &time));
    Some(detection.number("wait_s", wait_s).number("cpu_s", cpu_s))
}

fn is_throttled(cgroup: &Entity, step: Span) -> bool {
    mean(cgroup, metric::THROTTLED, step) >= Some(MIN_THROTTLED_SHARE)
}

fn describe_quota(
    cgroup: &Entity,
    subject: &str,
    time: &Window,
    steps: &TimeSteps,
) -> Option<Detection> {
    let throttled_s =
        total(cgroup, metric::THROTTLED, time).filter(|_| steps.is_sustained(time))?;
    let limit_pct =
        cgroup.track(metric::CPU_LIMIT).and_then(|limit| Some(limit.within(time)?.mean()));
    let length = steps.length(time);
    let text = format!(
        "{subject} kept using up its CPU quota{}, and was throttled for {} in {}.",
        limit_pct.map(|limit| format!(" ({} of a core)", percent(limit))).unwrap_or_default(),
        units::seconds(throttled_s),
        duration(length),
    );
    let advice = match cgroup.attributes.int("version") {
        Some(1) => "Raise the quota (cpu.cfs_quota_us, CPUQuota= or --cpus), or run fewer threads.",
        _ => "Raise the quota (cpu.max, CPUQuota= or --cpus), or run fewer threads.",
    };
    let detection = Detection::new(time.bounds(), text, advice)
        .subject(cgroup.name())
        .number("duration_s", seconds(length))
        .number("throttled_s", throttled_s)
        .number("cpu_limit_pct", limit_pct);
    Some(detection)
}

fn run_queue_wait(recording: &Recording, steps: &TimeSteps) -> Option<Detection> {
    let tree = recording.entity(entity::TREE)?;
    let time = steps.when(|step| is_waiting(tree, step, MIN_WAIT_PER_RUN));
    let wait_s = total(tree, metric::WAIT, &time).filter(|_| steps.is_sustained(&time))?;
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
    let advice_unless_all = |advice| match is_of_all_processes(recording) {
        true => "Look for work that /proc does not show, such as another container's.",
        false => advice,
    };
    let (cause, advice) = if loads.is_empty() {
        (String::new(), advice_unless_all("Record with --all to see what else uses the cores."))
    } else if own >= FULL_MACHINE_SHARE * cores {
        let long_lived = waits().filter(|(thread, _)| is_long_lived(thread, &time));
        if long_lived.map(|(_, wait)| wait).sum::<f64>() < OVERSUBSCRIBED_WAIT_PER_RUN * cpu_s {
            return None;
        }
        let ready = (cpu_s + wait_s) / seconds(length);
        let cores = counted(loads.len(), "core", "cores");
        (
            format!(": about {ready:.0} of them shared {cores}"),
            "Run no more busy threads than there are cores.",
        )
    } else if cores - busy >= MIN_IDLE_CORES {
        (
            format!(", while {} of {cores} cores were idle", three_digits(cores - busy)),
            "Check what restricts them to fewer cores: taskset, a cpuset or a container's quota.",
        )
    } else {
        (
            format!(", while other programs used {} of {cores} cores", three_digits(busy - own)),
            advice_unless_all(
                "Record with --all to see which. Stop them, or give them a lower priority.",
            ),
        )
    };
    let (waited, ran) = (units::seconds(wait_s), units::seconds(cpu_s));
    let mut text = format!(
        "In {}, threads ran for {ran} and waited {waited} for a core{cause}.",
        duration(length)
    );
    let longest = waits().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(thread, _)| thread);
    text.extend(longest.map(|thread| format!(" {} waited longest.", task(thread))));
    let detection = Detection::new(time.bounds(), text, advice)
        .subject(longest.map(Entity::name))
        .number("duration_s", seconds(length))
        .number("wait_s", wait_s)
        .number("cpu_s", cpu_s)
        .number("others_cpu_pct", (cores > 0.0).then_some(100.0 * (busy - own)));
    Some(detection)
}

/// With `--all` the tree is the whole machine, so it can only compete with itself.
fn saturated_machine(recording: &Recording, steps: &TimeSteps) -> Option<Detection> {
    let tree = recording.entity(entity::TREE).filter(|_| is_of_all_processes(recording))?;
    let (system, cores) =
        (recording.entity(entity::SYSTEM), recording.entities_of(entity::CPU).count());
    let time = steps.when(|step| {
        // Threads that are too short-lived to be sampled show only in the CPU pressure.
        let pressure = system.and_then(|system| mean(system, metric::CPU_PRESSURE, step));
        mean(tree, metric::CPU, step) >= Some(FULL_MACHINE_SHARE * cores as f64)
            && (is_waiting(tree, step, SATURATION_THRESHOLD)
                || pressure >= Some(SATURATION_THRESHOLD))
    });
    let cpu_s =
        total(tree, metric::CPU, &time).filter(|_| cores > 0 && steps.is_sustained(&time))?;
    let (wait_s, length) = (total(tree, metric::WAIT, &time), steps.length(&time));
    let stalled_s = system.and_then(|system| total(system, metric::CPU_PRESSURE, &time));
    let pressure_pct = stalled_s.map(|stalled_s| 100.0 * stalled_s / seconds(length));

    let symptom =
        match (wait_s.filter(|&wait_s| wait_s >= SATURATION_THRESHOLD * cpu_s), pressure_pct) {
            (None, Some(pressure)) => format!("CPU pressure was {}", percent(pressure)),
            _ => format!("threads waited {} for a core", units::seconds(wait_s?)),
        };
    let mut text = format!(
        "The machine was saturated for {}: programs used {} of {}, and {symptom}.",
        duration(length),
        three_digits(cpu_s / seconds(length)),
        counted(cores, "core", "cores"),
    );
    let busiest = busiest_programs(recording, &time, MIN_NAMED_SHARE * cpu_s);
    if !busiest.is_empty() {
        let share = |(program, used): &(String, f64)| {
            format!("{} ({})", name(program), percent(100.0 * used / cpu_s))
        };
        text += &format!(" Most CPU time went to {}.", list(busiest.iter().map(share)));
    }
    let advice = "Run less at once, or lower the priority of background work.";
    let detection = Detection::new(time.bounds(), text, advice)
        .subject(busiest.into_iter().next().map(|(program, _)| program))
        .number("duration_s", seconds(length))
        .number("wait_s", wait_s)
        .number("cpu_s", cpu_s)
        .number("cpu_pressure_pct", pressure_pct);
    Some(detection)
}

/// The programs that used at least `min_cpu_s`, with their CPU times, busiest first.
fn busiest_programs(recording: &Recording, time: &Window, min_cpu_s: f64) -> Vec<(String, f64)> {
    let mut programs = IndexMap::<String, f64>::new();
    for process in recording.entities_of(entity::PROCESS) {
        *programs.entry(process.name()).or_default() +=
            total(process, metric::CPU, time).unwrap_or(0.0);
    }
    programs.retain(|_, used| *used >= min_cpu_s);
    programs.sorted_by(|_, a, _, b| b.total_cmp(a)).collect()
}

fn is_waiting(tree: &Entity, step: Span, wait_per_run: f64) -> bool {
    let rates = mean(tree, metric::WAIT, step).zip(mean(tree, metric::CPU, step));
    rates.is_some_and(|(wait, cpu)| wait >= MIN_WAIT_RATE.max(wait_per_run * cpu))
}

/// This distinguishes the workers of a thread pool from the compilers of a parallel build.
fn is_long_lived(thread: &Entity, time: &Window) -> bool {
    time.overlap(thread.lifetime) as f64 >= LONG_LIVED_SHARE * time.length() as f64
}
