//! Divides the window into steps of about a second. A rate over less time would be too noisy: the
//! kernel adds run-queue time in bursts, and the system is read only once a second.

use tachograph_schema::catalogue::Metric;

use crate::analysis::derived::totals_by_step;
use crate::load::{Entity, Micros, Recording, Span, Track, TrackStats, Window, seconds};

/// With this limit, a day has steps of about ten seconds.
const MAX_STEPS: usize = 8192;

pub struct TimeSteps<'a> {
    window: &'a Window,
    /// The steps that overlap the window, in order.
    spans: Vec<Span>,
}

impl<'a> TimeSteps<'a> {
    /// A symptom is sustained if it was present for this long and for `MIN_SHARE` of the window.
    pub const MIN_DURATION: Micros = 1_500_000;
    const MIN_SHARE: f64 = 0.2;
    /// A symptom is also sustained if it was present for this long without a break.
    const CONTINUOUS_DURATION: Micros = 30_000_000;

    pub fn new(recording: &'a Recording) -> Self {
        let window = &recording.window;
        let count = (seconds(window.bounds().length()).round() as usize).clamp(1, MAX_STEPS);
        let mut spans = window.bounds().split(count);
        spans.retain(|&step| window.overlap(step) > 0);
        TimeSteps { window, spans }
    }

    /// The steps for which `holds` returns true. It is called once for each step, in order.
    pub fn when(&self, holds: impl FnMut(Span) -> bool) -> Window {
        self.during(self.window, holds)
    }

    /// Like [`when`](Self::when), but only for the steps that overlap `time`.
    pub fn during(&self, time: &Window, mut holds: impl FnMut(Span) -> bool) -> Window {
        let (mut next, mut found) = (0, Vec::new());
        for span in time.spans() {
            let first = next.max(self.spans.partition_point(|step| step.to <= span.from));
            next = first.max(self.spans.partition_point(|step| step.from < span.to));
            found.extend(self.spans[first..next].iter().filter(|&&step| holds(step)));
        }
        Window::new(found)
    }

    /// The steps in which the rates of some counters add up to at least `min_rate`. Each counter
    /// is visited only in the steps that it has data for.
    pub fn when_total<'t>(
        &self,
        counters: impl Iterator<Item = &'t Track>,
        min_rate: f64,
    ) -> Window {
        let mut totals = totals_by_step(counters, &self.spans).into_iter();
        self.when(|step| totals.next() >= Some(min_rate * seconds(self.window.overlap(step))))
    }

    /// How much of `time` is inside the window. A step may be only partly inside a selected phase.
    pub fn length(&self, time: &Window) -> Micros {
        time.spans().iter().map(|&span| self.window.overlap(span)).sum()
    }

    pub fn share(&self, time: &Window) -> f64 {
        self.length(time) as f64 / self.window.length().max(1) as f64
    }

    /// Whether a symptom that was present during `time` lasted long enough to be reported.
    pub fn is_sustained(&self, time: &Window) -> bool {
        (self.length(time) >= Self::MIN_DURATION && self.share(time) >= Self::MIN_SHARE)
            || time
                .spans()
                .iter()
                .any(|&span| self.window.overlap(span) >= Self::CONTINUOUS_DURATION)
    }
}

/// The times at which `holds` is true of a track, at the track's own resolution.
pub fn when(track: &Track, holds: impl Fn(TrackStats) -> bool) -> Window {
    Window::new(
        track
            .intervals()
            .iter()
            .filter(|interval| holds(interval.stats))
            .map(|interval| interval.span),
    )
}

/// A gauge's level or a counter's rate in a step, if it was read.
pub fn mean(entity: &Entity, metric: Metric, step: Span) -> Option<f64> {
    let stats = entity.track(metric)?.measured_during(step)?;
    (stats.covered > 0).then(|| stats.mean())
}

/// A counter's increase during `time`.
pub fn total(entity: &Entity, metric: Metric, time: &Window) -> Option<f64> {
    Some(entity.track(metric)?.within(time)?.integral)
}
