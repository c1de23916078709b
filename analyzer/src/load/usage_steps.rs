//! The overall use of CPU, memory, storage and forks in each second of a recording.
//!
//! Spikes are found in these series. They are computed from each slice at full resolution, because a
//! spike may be far shorter than the steps of a downsampled track. They describe the process tree, or
//! the whole system in a recording without a tree.

use tachograph_schema::catalogue::{EntityKind, Metric, entity, metric};

use super::measurements::Measurements;
use super::track::Track;
use super::window::{Micros, Span, seconds};

const SECOND: Micros = 1_000_000;
/// A window of more seconds than this, which is three days, has longer steps.
const MAX_STEPS: Micros = 1 << 18;

/// Step N of each series starts N steps after the start of the recording.
#[derive(Clone, Debug, Default)]
pub struct UsageSteps {
    pub step: Micros,
    /// CPU time in seconds.
    pub cpu: StepSeries,
    /// Resident memory in bytes.
    pub memory: StepSeries,
    /// Bytes that were read from storage or written to it.
    pub io: StepSeries,
    /// The forks of the whole system. Older captures lack them.
    pub system_forks: StepSeries,
    /// The tree's new processes that were sampled.
    pub sampled_forks: StepSeries,
    /// The page faults of the tree's children that no sample saw.
    pub unsampled_faults: StepSeries,
}

impl UsageSteps {
    /// `slice` must be at full resolution, and `bounds` are those of the whole window.
    pub(super) fn new(slice: &Measurements, bounds: Span) -> Self {
        let step = SECOND * (1 + bounds.length() / SECOND / MAX_STEPS);
        let sum = |kind: EntityKind, metrics: &[Metric]| {
            let entities = slice.entities_of(kind);
            let tracks = entities.flat_map(|it| metrics.iter().filter_map(|&name| it.track(name)));
            let mut sum = StepSeries::default();
            tracks.for_each(|track| sum.add_simultaneous(&StepSeries::of_track(track, step)));
            sum
        };
        let system_forks = sum(entity::SYSTEM, &[metric::FORKS]);
        if slice.entity(entity::TREE).is_none() {
            let mut memory = sum(entity::SYSTEM, &[metric::AVAILABLE_MEMORY]);
            let total = slice.entity(entity::SYSTEM).and_then(|it| it.last(metric::TOTAL_MEMORY));
            match total {
                Some(total) => memory.subtract_from(total),
                None => memory = StepSeries::default(),
            }
            let cpu = sum(entity::CPU, &[metric::BUSY]);
            let io = sum(entity::DISK, &[metric::DISK_READ, metric::DISK_WRITE]);
            return UsageSteps { step, cpu, memory, io, system_forks, ..UsageSteps::default() };
        }
        // A birth belongs to the first slice that has the process.
        let own_time = slice.window.bounds();
        let births = slice.entities_of(entity::PROCESS).filter_map(|process| process.born);
        let mut sampled_forks = StepSeries::default();
        for born in births.filter(|&born| born > own_time.from && slice.window.contains(born)) {
            sampled_forks.totals_at(born / step).integral += 1.0;
        }
        UsageSteps {
            step,
            cpu: sum(entity::TREE, &[metric::CPU]),
            memory: sum(entity::TREE, &[metric::RSS]),
            io: sum(entity::TREE, &[metric::READ, metric::WRITE]),
            system_forks,
            sampled_forks,
            unsampled_faults: sum(entity::REAPED_CHILDREN, &[metric::MINOR_FAULTS]),
        }
    }

    pub(super) fn append(&mut self, later: &UsageSteps) {
        self.step = later.step;
        self.cpu.append(&later.cpu);
        self.memory.append(&later.memory);
        self.io.append(&later.io);
        self.system_forks.append(&later.system_forks);
        self.sampled_forks.append(&later.sampled_forks);
        self.unsampled_faults.append(&later.unsampled_faults);
    }
}

/// The totals of one quantity in consecutive steps.
#[derive(Clone, Debug, Default)]
pub struct StepSeries {
    /// The number of the step that `totals` starts with.
    first: i64,
    totals: Vec<StepTotals>,
}

#[derive(Clone, Copy, Debug, Default)]
struct StepTotals {
    /// A counter's increase, or a gauge's integral over time.
    integral: f64,
    /// For how long in the step the quantity was measured.
    covered_s: f64,
}

impl StepSeries {
    /// The integral over some steps, and the seconds in them for which it was measured.
    pub fn total(&self, steps: std::ops::Range<i64>) -> (f64, f64) {
        let index = |step: i64| (step - self.first).clamp(0, self.totals.len() as i64) as usize;
        let totals = self.totals[index(steps.start)..index(steps.end)].iter();
        totals.fold((0.0, 0.0), |(integral, covered_s), it| {
            (integral + it.integral, covered_s + it.covered_s)
        })
    }

    /// A counter's increase across a gap is left out, because its time is not known.
    fn of_track(track: &Track, step: Micros) -> Self {
        let mut series = StepSeries::default();
        for interval in track.intervals().iter().filter(|it| !track.is_in_gap(it.span)) {
            let Span { from, to } = interval.span;
            for number in from / step..=(to - 1).max(from) / step {
                let overlap = to.min((number + 1) * step) - from.max(number * step);
                let Some(stats) = interval.share_of(overlap, || true) else { continue };
                let totals = series.totals_at(number);
                totals.integral += stats.integral;
                totals.covered_s += seconds(stats.covered);
            }
        }
        series
    }

    /// Adds another quantity that was measured at the same time.
    fn add_simultaneous(&mut self, other: &StepSeries) {
        self.merge(other, f64::max);
    }

    /// Adds the same quantity at a later time, which may be within the last step.
    fn append(&mut self, later: &StepSeries) {
        self.merge(later, |earlier_s, later_s| earlier_s + later_s);
    }

    fn merge(&mut self, other: &StepSeries, covered_s: fn(f64, f64) -> f64) {
        for (number, added) in (other.first..).zip(&other.totals) {
            let totals = self.totals_at(number);
            totals.integral += added.integral;
            totals.covered_s = covered_s(totals.covered_s, added.covered_s);
        }
    }

    /// Replaces each value of a gauge with `level` minus that value.
    fn subtract_from(&mut self, level: f64) {
        for totals in &mut self.totals {
            totals.integral = level * totals.covered_s - totals.integral;
        }
    }

    /// Extends the series to include a step.
    fn totals_at(&mut self, step: i64) -> &mut StepTotals {
        if self.totals.is_empty() {
            self.first = step;
        } else if step < self.first {
            let added = std::iter::repeat_n(StepTotals::default(), (self.first - step) as usize);
            self.totals.splice(..0, added);
            self.first = step;
        }
        let index = (step - self.first) as usize;
        self.totals.resize(self.totals.len().max(index + 1), StepTotals::default());
        &mut self.totals[index]
    }
}
