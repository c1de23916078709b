//! The load of the NPU's cores: from the driver, allowing for the delay with which it reports it, or
//! from the target's own jobs.

use tachograph_schema::catalogue::{entity, metric};

use super::{total, when};
use crate::analysis::missing_sources::recorded_npu_jobs;
use crate::load::{
    Entity, Micros, NpuJobs, Recording, Span, ThreadJobTotals, ThreadJobTracks, Track, Window,
    seconds,
};

/// The driver reports the load of the previous second.
const REPORTING_DELAY: Micros = 1_000_000;
/// A core with at least this load is busy. With less, it is mostly idle.
const BUSY_PCT: f64 = 50.0;
/// Jobs give the load only if at most this share of them was lost or not waited for.
const MAX_UNKNOWN_SHARE: f64 = 0.05;
/// A thread has no spare time if it is running, runnable or in a job's call for this share of it.
const MIN_OCCUPIED_SHARE: f64 = 0.9;

pub struct NpuLoad<'a> {
    pub cores: Vec<CoreLoad<'a>>,
    /// Whether the loads are those of the target's jobs, which have no delay.
    pub is_from_jobs: bool,
}

pub struct CoreLoad<'a> {
    pub name: String,
    track: Option<&'a Track>,
}

/// The target's jobs, if they show when its cores were busy.
pub fn complete_jobs(recording: &Recording) -> Option<&NpuJobs> {
    recorded_npu_jobs(recording).filter(|NpuJobs { totals, core_count, .. }| {
        let unknown = (totals.lost + totals.nonblocking) as f64;
        *core_count > 0 && unknown <= MAX_UNKNOWN_SHARE * totals.all.jobs as f64
    })
}

/// A thread that submitted jobs, and was sampled.
pub struct SubmittingThread<'a> {
    pub entity: &'a Entity,
    pub totals: &'a ThreadJobTotals,
    pub tracks: &'a ThreadJobTracks,
}

impl<'a> SubmittingThread<'a> {
    pub fn all(recording: &'a Recording, jobs: &'a NpuJobs) -> impl Iterator<Item = Self> {
        jobs.tracks.threads.iter().filter_map(|(ids, tracks)| {
            let entity = recording.entities.get(&ids.thread?)?;
            Some(SubmittingThread { entity, totals: jobs.totals.threads.get(ids)?, tracks })
        })
    }

    /// Whether the thread was also blocked on something else, such as a camera. Faster jobs would
    /// then only make it wait longer for that.
    pub fn has_spare_time(&self, time: &Window) -> bool {
        let in_jobs = |track: &Track| track.within(time).map_or(0.0, |stats| stats.integral);
        let own = |metric| total(self.entity, metric, time).unwrap_or(0.0);
        // Some of the time in the run queue is within the calls, and must not count twice.
        let on_npu = in_jobs(&self.tracks.busy) + in_jobs(&self.tracks.waiting);
        let occupied =
            own(metric::CPU) + in_jobs(&self.tracks.in_calls).max(on_npu + own(metric::WAIT));
        occupied < MIN_OCCUPIED_SHARE * seconds(time.length())
    }
}

impl<'a> NpuLoad<'a> {
    /// The load of all programs, as the driver reports it.
    pub fn reported(recording: &'a Recording) -> Self {
        let cores = recording.entities_of(entity::NPU_CORE);
        let cores =
            cores.map(|core| CoreLoad { name: core.name(), track: core.track(metric::LOAD) });
        NpuLoad { cores: cores.collect(), is_from_jobs: false }
    }

    /// The load of the target's jobs if that is known, or else the reported load.
    pub fn of_target(recording: &'a Recording) -> Self {
        let Some(jobs) = complete_jobs(recording) else { return Self::reported(recording) };
        let core = |(index, busy)| CoreLoad { name: format!("npu{index}"), track: Some(busy) };
        NpuLoad {
            cores: jobs.tracks.busy.iter().enumerate().map(core).collect(),
            is_from_jobs: true,
        }
    }

    /// Whether any core was busy, according to both the step's readings and any delayed ones.
    pub fn is_busy(&self, step: Span) -> bool {
        self.holds_despite_delay(step, |step| {
            Some(self.loads(step).flatten().reduce(f64::max)? >= BUSY_PCT)
        })
    }

    /// Whether every core is known to have been mostly idle, according to the same readings.
    pub fn is_mostly_idle(&self, step: Span) -> bool {
        let is_mostly_idle =
            |step| self.loads(step).try_fold(true, |all, it| Some(all && it? < BUSY_PCT));
        !self.cores.is_empty() && self.holds_despite_delay(step, is_mostly_idle)
    }

    /// The mean load of each core, in percent.
    pub fn loads(&self, step: Span) -> impl Iterator<Item = Option<f64>> {
        self.cores.iter().map(move |core| {
            let stats = core.track?.measured_during(step).filter(|stats| stats.covered > 0)?;
            Some(self.percent(stats.mean()))
        })
    }

    /// The core with the highest mean load during `time`, and that load.
    pub fn busiest(&self, time: &Window) -> Option<(&CoreLoad<'a>, f64)> {
        let loads =
            self.cores.iter().filter_map(|core| Some((core, core.track?.within(time)?.mean())));
        loads.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(core, load)| (core, self.percent(load)))
    }

    /// The span from the first load above zero to the last.
    pub fn active_span(&self) -> Option<Span> {
        let loads = self.cores.iter().filter_map(|core| core.track);
        let used = Window::union(loads.map(|load| when(load, |load| load.max > 0.0)));
        (used.length() > 0).then(|| used.bounds())
    }

    fn percent(&self, load: f64) -> f64 {
        if self.is_from_jobs { (100.0 * load).min(100.0) } else { load }
    }

    fn holds_despite_delay(&self, step: Span, holds: impl Fn(Span) -> Option<bool>) -> bool {
        let delayed = Span::new(step.from + REPORTING_DELAY, step.to + REPORTING_DELAY);
        holds(step) == Some(true) && (self.is_from_jobs || holds(delayed) != Some(false))
    }
}
