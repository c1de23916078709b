//! What the NPU was doing, allowing for its driver telling late.

use tachograph_schema::catalogue::{entity, metric};

use super::{mean, when};
use crate::load::{Entity, Micros, Recording, Span, Window};

/// The driver gives the busy share of the second before.
const LAG: Micros = 1_000_000;
/// A core with this load is at work, and with less it mostly waits.
const BUSY_PCT: f64 = 50.0;

pub struct Npu<'a> {
    pub cores: Vec<&'a Entity>,
}

impl<'a> Npu<'a> {
    pub fn new(recording: &'a Recording) -> Self {
        Npu { cores: recording.entities_of(entity::NPU_CORE).collect() }
    }

    /// Whether some core was at work, going both by the step's readings and by those just after.
    pub fn is_busy(&self, step: Span) -> bool {
        self.agree(step, |step| Some(self.loads(step).flatten().reduce(f64::max)? >= BUSY_PCT))
    }

    /// The same, for every core being known to be mostly idle.
    pub fn is_waiting(&self, step: Span) -> bool {
        let is_waiting =
            |step| self.loads(step).try_fold(true, |all, it| Some(all && it? < BUSY_PCT));
        !self.cores.is_empty() && self.agree(step, is_waiting)
    }

    /// Each core's, in percent.
    pub fn loads(&self, step: Span) -> impl Iterator<Item = Option<f64>> {
        self.cores.iter().map(move |core| mean(core, metric::LOAD, step))
    }

    /// The core with the highest mean load in some time, and that load.
    pub fn busiest(&self, time: &Window) -> Option<(&'a Entity, f64)> {
        let load =
            |&core: &&'a Entity| Some((core, core.track(metric::LOAD)?.within(time)?.mean()));
        self.cores.iter().filter_map(load).max_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// From its first work to its last.
    pub fn in_use(&self) -> Option<Span> {
        let loads = self.cores.iter().filter_map(|core| core.track(metric::LOAD));
        let used = Window::union(loads.map(|load| when(load, |load| load.max > 0.0)));
        (used.length() > 0).then(|| used.bounds())
    }

    fn agree(&self, step: Span, holds: impl Fn(Span) -> Option<bool>) -> bool {
        holds(step) == Some(true) && holds(Span::new(step.from + LAG, step.to + LAG)) != Some(false)
    }
}
