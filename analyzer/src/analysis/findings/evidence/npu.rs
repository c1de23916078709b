//! The load of the NPU's cores, allowing for the delay with which the driver reports it.

use tachograph_schema::catalogue::{entity, metric};

use super::{mean, when};
use crate::load::{Entity, Micros, Recording, Span, Window};

/// The driver reports the load of the previous second.
const REPORTING_DELAY: Micros = 1_000_000;
/// A core with at least this load is busy. With less, it is mostly idle.
const BUSY_PCT: f64 = 50.0;

pub struct NpuLoad<'a> {
    pub cores: Vec<&'a Entity>,
}

impl<'a> NpuLoad<'a> {
    pub fn new(recording: &'a Recording) -> Self {
        NpuLoad { cores: recording.entities_of(entity::NPU_CORE).collect() }
    }

    /// Whether any core was busy, according to both the step's readings and those a second later.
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
        self.cores.iter().map(move |core| mean(core, metric::LOAD, step))
    }

    /// The core with the highest mean load during `time`, and that load.
    pub fn busiest(&self, time: &Window) -> Option<(&'a Entity, f64)> {
        let load =
            |&core: &&'a Entity| Some((core, core.track(metric::LOAD)?.within(time)?.mean()));
        self.cores.iter().filter_map(load).max_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// The span from the first load above zero to the last.
    pub fn active_span(&self) -> Option<Span> {
        let loads = self.cores.iter().filter_map(|core| core.track(metric::LOAD));
        let used = Window::union(loads.map(|load| when(load, |load| load.max > 0.0)));
        (used.length() > 0).then(|| used.bounds())
    }

    fn holds_despite_delay(&self, step: Span, holds: impl Fn(Span) -> Option<bool>) -> bool {
        holds(step) == Some(true)
            && holds(Span::new(step.from + REPORTING_DELAY, step.to + REPORTING_DELAY))
                != Some(false)
    }
}
