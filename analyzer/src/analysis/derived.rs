//! Values that several results derive from tracks, and the rounding of results.

use tachograph_schema::catalogue::{entity, metric};

use crate::load::{Entity, Recording, Span, Track, TrackStats};

/// Rounds to six decimals, which is a capture's precision. Later digits are floating-point error.
pub fn round_decimals(value: f64) -> f64 {
    // Adding zero turns -0.0 into 0.0.
    (value * 1e6).round() / 1e6 + 0.0
}

pub fn round_to_int(value: f64) -> i64 {
    value.round() as i64
}

/// A function that computes a track's statistics over some time: all of it, a span or a phase.
pub trait StatsFn: Fn(&Track) -> Option<TrackStats> + Copy {}

impl<F: Fn(&Track) -> Option<TrackStats> + Copy> StatsFn for F {}

/// How busy a core was, in percent of the time that the kernel accounted for.
pub fn core_load(cpu: &Entity, over: impl StatsFn) -> Option<f64> {
    let time = |metric| Some(over(cpu.track(metric)?)?.integral);
    let busy = time(metric::BUSY)?;
    let all = busy
        + [metric::IDLE, metric::IOWAIT, metric::STEAL].into_iter().filter_map(time).sum::<f64>();
    (all > 0.0).then(|| 100.0 * busy / all)
}

/// An engine's load in percent. If the engine reports only its powered time, this is that share.
pub fn engine_load(engine: &Entity, over: impl StatsFn) -> Option<TrackStats> {
    if let Some(load) = engine.track(metric::LOAD) {
        return over(load);
    }
    let active =
        over(engine.track(metric::ACTIVE)?).filter(|active| active.covered > 0)?.scaled(100.0);
    Some(TrackStats { min: active.min.min(100.0), max: active.max.min(100.0), ..active })
}

/// A clock's top frequency, unless the kernel gave a placeholder for it.
pub fn top_hz(clock: &Entity) -> Option<i64> {
    let valid = metric::CAP.valid_values(entity::CLOCK, b"")?;
    clock.attributes.int("top_hz").filter(|&hz| valid.check(hz).is_ok())
}

/// The share of a task's CPU time that was spent in user mode. As in the kernel, time counts as
/// user time until a tick has been accounted to either mode.
pub fn user_share(task: &Entity, over: impl StatsFn) -> f64 {
    let share = |over: &dyn Fn(&Track) -> Option<TrackStats>| {
        let time = |metric| task.track(metric).and_then(over).map_or(0.0, |stats| stats.integral);
        let (user, system) = (time(metric::USER), time(metric::SYSTEM));
        (user + system > 0.0).then(|| user / (user + system))
    };
    share(&over).or_else(|| share(&Track::stats)).unwrap_or(1.0)
}

/// The larger of a process's or a tree's sampled RSS and the high-water marks that it set.
pub fn peak_rss(entity: &Entity) -> Option<f64> {
    let marks = entity.rss_peaks.iter().map(|&(_, bytes)| bytes);
    largest_rss(marks.chain(entity.stats(metric::RSS).map(|rss| rss.max)))
}

/// The largest nonzero reading. RSS is zero only before a process starts and after it exits, so
/// zeros alone mean that the peak is unknown.
pub fn largest_rss(readings: impl Iterator<Item = f64>) -> Option<f64> {
    readings.filter(|&bytes| bytes > 0.0).reduce(f64::max)
}

/// The peak RSS of the process tree. Its processes' high-water marks catch spikes between samples.
pub fn tree_peak_rss(recording: &Recording) -> Option<f64> {
    recording
        .entities_of(entity::TREE)
        .chain(recording.entities_of(entity::PROCESS))
        .filter_map(peak_rss)
        .reduce(f64::max)
}

/// How much some counters counted together in each of the `steps`, which are in order. A counter is
/// visited only in the steps that it has data for, because a build can have many brief threads.
pub fn totals_by_step<'a>(counters: impl Iterator<Item = &'a Track>, steps: &[Span]) -> Vec<f64> {
    let mut totals = vec![0.0; steps.len()];
    for (counter, span) in counters.filter_map(|counter| Some((counter, counter.span()?))) {
        let first = steps.partition_point(|step| step.to <= span.from);
        let steps = steps[first..].iter().take_while(|step| step.from < span.to);
        for (total, &step) in totals[first..].iter_mut().zip(steps) {
            *total += counter.during(step).map_or(0.0, |stats| stats.integral);
        }
    }
    totals
}
