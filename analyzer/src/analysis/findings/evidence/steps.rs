//! Time in steps long enough to judge a rate over: run-queue wait arrives in lumps, and the
//! system is read once a second.

use tachograph_schema::catalogue::Metric;

use crate::load::{Entity, Micros, Recording, Span, Track, TrackStats, Window, seconds};

/// A day has steps of about ten seconds.
const MOST_STEPS: usize = 8192;

pub struct Steps<'a> {
    window: &'a Window,
    /// In order. Only those that hold some of the window.
    spans: Vec<Span>,
}

impl<'a> Steps<'a> {
    /// A symptom has lasted if it held for this long and for this share of the time...
    pub const BRIEFEST: Micros = 1_500_000;
    const LEAST_SHARE: f64 = 0.2;
    /// ...or for this long without a break, however long the run.
    const UNBROKEN: Micros = 30_000_000;

    pub fn new(recording: &'a Recording) -> Self {
        let window = &recording.window;
        let count = (seconds(window.bounds().length()).round() as usize).clamp(1, MOST_STEPS);
        let mut spans = window.bounds().split(count);
        spans.retain(|&step| window.overlap(step) > 0);
        Steps { window, spans }
    }

    /// The steps of which something is true. It is asked about each, in order.
    pub fn when(&self, holds: impl FnMut(Span) -> bool) -> Window {
        self.during(self.window, holds)
    }

    /// The same, for the steps that hold some of `time`.
    pub fn during(&self, time: &Window, mut holds: impl FnMut(Span) -> bool) -> Window {
        let (mut next, mut found) = (0, Vec::new());
        for span in time.spans() {
            let first = next.max(self.spans.partition_point(|step| step.to <= span.from));
            next = first.max(self.spans.partition_point(|step| step.from < span.to));
            found.extend(self.spans[first..next].iter().filter(|&&step| holds(step)));
        }
        Window::new(found)
    }

    /// How much of some time was asked about. A step may be only partly in a phase.
    pub fn length(&self, time: &Window) -> Micros {
        time.spans().iter().map(|&span| self.window.overlap(span)).sum()
    }

    pub fn share(&self, time: &Window) -> f64 {
        self.length(time) as f64 / self.window.length().max(1) as f64
    }

    /// Whether a symptom that held at these times is worth a word.
    pub fn lasted(&self, time: &Window) -> bool {
        (self.length(time) >= Self::BRIEFEST && self.share(time) >= Self::LEAST_SHARE)
            || time.spans().iter().any(|&span| self.window.overlap(span) >= Self::UNBROKEN)
    }
}

/// When something is true of a track, as finely as the track tells time.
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

/// What a counter counted in some time.
pub fn total(entity: &Entity, metric: Metric, time: &Window) -> Option<f64> {
    Some(entity.track(metric)?.within(time)?.integral)
}
