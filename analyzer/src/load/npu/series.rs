//! Sums jobs in equal steps of time, and turns the sums into tracks for charts and findings.

use std::collections::BTreeMap;

use tachograph_schema::SeriesKind;
use tachograph_schema::npu::CallKind;

use super::calls::{Call, MAX_CORES};
use crate::format::units::Unit;
use crate::load::markers::WorkCounter;
use crate::load::stats::{Interval, TrackStats};
use crate::load::task_index::TaskIds;
use crate::load::track::Track;
use crate::load::window::{Micros, Span, Window, seconds};

const MAX_STEPS: Micros = 16_384;
const MIN_STEP: Micros = 10_000;
/// A job's time is spread over at most this many steps. Only a hung job could need more, and then
/// the rest of its time is left out, which keeps the work in proportion to the number of jobs.
const MAX_STEPS_PER_JOB: usize = 1024;

/// The jobs over time. Each track is a counter that covers the whole window.
#[derive(Clone, Debug)]
pub struct JobTracks {
    /// For each core, the seconds for which [a job was on it](Call::on_cores) that did not fail.
    pub busy: Vec<Track>,
    /// For each core, the seconds for which jobs waited behind other jobs of the target.
    pub waiting: Vec<Track>,
    /// The seconds for which a job was on any core, including jobs that timed out.
    pub any_busy: Track,
    pub threads: BTreeMap<TaskIds, ThreadJobTracks>,
    /// The number of jobs that did not fail.
    pub finished: Track,
    /// The same jobs, as if the program had counted them.
    pub count: WorkCounter,
}

#[derive(Clone, Debug)]
pub struct ThreadJobTracks {
    pub jobs: Track,
    /// The seconds for which the thread's jobs were on a core.
    pub busy: Track,
    /// The seconds for which they waited behind other jobs of the target.
    pub waiting: Track,
    /// The seconds for which the thread was in its jobs' calls.
    pub in_calls: Track,
}

/// Divides the window's bounds into steps.
#[derive(Clone, Copy)]
pub(super) struct StepGrid {
    bounds: Span,
    length: Micros,
}

impl StepGrid {
    pub fn new(bounds: Span) -> Self {
        StepGrid { bounds, length: MIN_STEP.max(bounds.length() / MAX_STEPS + 1) }
    }

    fn step_of(self, time: Micros) -> Micros {
        (time.min(self.bounds.to - 1) - self.bounds.from).max(0) / self.length
    }

    fn span_of(self, step: Micros) -> Span {
        let from = self.bounds.from + step * self.length;
        Span::new(from, (from + self.length).min(self.bounds.to))
    }
}

/// An amount for each step that has any, in order.
#[derive(Default)]
struct StepSums(Vec<(Micros, f64)>);

impl StepSums {
    fn add(&mut self, step: Micros, amount: f64) {
        // The step is nearly always the last one.
        let index = match self.0.last() {
            Some(&(last, _)) if last == step => self.0.len() - 1,
            _ => self.0.partition_point(|&(known, _)| known < step),
        };
        match self.0.get_mut(index) {
            Some((known, sum)) if *known == step => *sum += amount,
            _ => self.0.insert(index, (step, amount)),
        }
    }

    fn add_span(&mut self, grid: StepGrid, span: Span) {
        for step in (grid.step_of(span.from)..=grid.step_of(span.to)).take(MAX_STEPS_PER_JOB) {
            let overlap = grid.span_of(step).intersect(span).map_or(0, Span::length);
            if overlap > 0 {
                self.add(step, seconds(overlap));
            }
        }
    }

    fn merge(&mut self, later: StepSums) {
        later.0.into_iter().for_each(|(step, amount)| self.add(step, amount));
    }

    fn to_track(&self, grid: StepGrid, unit: Unit) -> Track {
        let (mut track, mut end) =
            (Track::new("npu_jobs", unit, SeriesKind::Counter), grid.bounds.from);
        let steps = self.0.iter().map(|&(step, amount)| (grid.span_of(step), amount));
        for (span, amount) in steps.chain([(Span::new(grid.bounds.to, grid.bounds.to), 0.0)]) {
            for (span, amount) in [(Span::new(end, span.from), 0.0), (span, amount)] {
                track.push(Interval { span, stats: TrackStats::increase(amount, span.length()) });
            }
            end = span.to;
        }
        track
    }
}

/// The sums behind [`JobTracks`].
#[derive(Default)]
pub(super) struct JobSeries {
    busy: [StepSums; MAX_CORES],
    waiting: [StepSums; MAX_CORES],
    any_busy: StepSums,
    /// A thread's jobs, busy time, waiting time and time in calls.
    threads: BTreeMap<TaskIds, [StepSums; 4]>,
    finished: StepSums,
    /// The time of the last finished job in each step.
    last_finished: BTreeMap<Micros, Micros>,
}

impl JobSeries {
    pub fn new(calls: &[Call], grid: StepGrid, threads: &BTreeMap<(i32, i32), TaskIds>) -> Self {
        let mut series = JobSeries::default();
        let jobs = || calls.iter().filter(|call| call.kind == CallKind::Submit);
        for job in jobs() {
            let [count, busy, waiting, in_calls] =
                series.threads.entry(threads[&(job.pid, job.tid)]).or_default();
            let step = grid.step_of(job.time);
            count.add(step, 1.0);
            in_calls.add_span(grid, job.span);
            if job.error != 0 {
                continue;
            }
            series.finished.add(step, 1.0);
            series.last_finished.insert(step, job.time);
            let Some(on_cores) = job.on_cores else { continue };
            let wait = Span::new(job.span.from, job.waited_until);
            busy.add_span(grid, on_cores);
            waiting.add_span(grid, wait);
            for core in job.cores() {
                series.busy[core].add_span(grid, on_cores);
                series.waiting[core].add_span(grid, wait);
            }
        }
        let any_busy = Window::new(jobs().filter_map(|job| job.on_cores));
        any_busy.spans().iter().for_each(|&span| series.any_busy.add_span(grid, span));
        series
    }

    pub fn merge(&mut self, later: JobSeries) {
        let merge_all = |sums: &mut [StepSums], later: &mut dyn Iterator<Item = StepSums>| {
            sums.iter_mut().zip(later).for_each(|(sums, later)| sums.merge(later));
        };
        merge_all(&mut self.busy, &mut later.busy.into_iter());
        merge_all(&mut self.waiting, &mut later.waiting.into_iter());
        for (thread, later) in later.threads {
            merge_all(self.threads.entry(thread).or_default(), &mut later.into_iter());
        }
        self.any_busy.merge(later.any_busy);
        self.finished.merge(later.finished);
        self.last_finished.extend(later.last_finished);
    }

    /// `end` is the end of the run.
    pub fn into_tracks(
        self,
        grid: StepGrid,
        cores: usize,
        window: &Window,
        end: Micros,
    ) -> JobTracks {
        let time = |sums: &StepSums| sums.to_track(grid, Unit::Seconds);
        let thread = |(ids, [jobs, busy, waiting, in_calls]): (TaskIds, [StepSums; 4])| {
            let jobs = jobs.to_track(grid, Unit::Count);
            let [busy, waiting, in_calls] = [&busy, &waiting, &in_calls].map(time);
            (ids, ThreadJobTracks { jobs, busy, waiting, in_calls })
        };
        let increments =
            self.last_finished.into_values().zip(self.finished.0.iter().map(|it| it.1 as u64));
        JobTracks {
            busy: self.busy[..cores].iter().map(time).collect(),
            waiting: self.waiting[..cores].iter().map(time).collect(),
            any_busy: time(&self.any_busy),
            threads: self.threads.into_iter().map(thread).collect(),
            finished: self.finished.to_track(grid, Unit::Count),
            count: WorkCounter::new(increments.collect(), 0, window, end),
        }
    }
}
