//! The throughput that was lost in a slow period, according to one of the program's counts or to
//! its NPU jobs.

use crate::load::{Markers, Micros, Recording, Span, Window, WorkCounter, seconds};

/// The baseline is measured in the breaks of the slow period, and on both sides of it for about as
/// long as it lasted. Further away, the program may have been doing something else.
const MIN_BASELINE_MARGIN: Micros = 5_000_000;
const MAX_BASELINE_MARGIN: Micros = 60_000_000;
/// A rate needs at least this much time and this many counted items.
const MIN_TIME: Micros = 500_000;
const MIN_COUNT: u64 = 5;
/// A gap between increments is a pause if it is this long, and `PAUSE_FACTOR` times the mean gap.
const MIN_PAUSE: Micros = 2_000_000;
const PAUSE_FACTOR: i64 = 5;

/// A count's rate in a slow period and around it.
pub struct ThroughputDrop<'a> {
    pub name: &'a str,
    pub usual_per_s: f64,
    pub slow_per_s: f64,
}

impl<'a> ThroughputDrop<'a> {
    /// Uses the count that rose most in the period. Returns `None` unless it also rose outside it.
    pub fn new(recording: &'a Recording, period: &Window) -> Option<Self> {
        let markers = &recording.markers;
        let (name, count) =
            recording.work_counts().max_by_key(|(_, count)| count.within(period))?;
        let margin = period.length().clamp(MIN_BASELINE_MARGIN, MAX_BASELINE_MARGIN);
        let near = Span::new(period.bounds().from - margin, period.bounds().to + margin);
        let mut work = active_time(count)?.within(near).intersect(&recording.window);
        if let Some(phase) = enclosing_phase(markers, count, period) {
            work = work.intersect(phase);
        }
        let rate = |time: Window| {
            let (length, counted) = (time.length(), count.within(&time));
            (length >= MIN_TIME && counted >= MIN_COUNT).then(|| counted as f64 / seconds(length))
        };
        let usual_per_s = rate(work.without(period))?;
        Some(ThroughputDrop { name, usual_per_s, slow_per_s: rate(work.intersect(period))? })
    }

    pub fn lost_pct(&self) -> f64 {
        100.0 * (1.0 - self.slow_per_s / self.usual_per_s)
    }
}

/// A longer gap than this between a count's increments is a pause, and not slow work.
pub fn pause_length(count: &WorkCounter) -> Micros {
    let mean_gap = count.span().map_or(0, |it| it.length() / count.increments().count() as i64);
    MIN_PAUSE.max(PAUSE_FACTOR * mean_gap)
}

/// The time from a count's first increment to its last, without the pauses.
fn active_time(count: &WorkCounter) -> Option<Window> {
    let whole = count.span()?;
    let pause = pause_length(count);
    let times = || count.increments().map(|(time, _)| time);
    let gaps = times().zip(times().skip(1)).map(|(from, to)| Span::new(from, to));
    Some(Window::from(whole).without(&Window::new(gaps.filter(|it| it.length() > pause))))
}

/// The shortest phase that contains nearly all of the period's work, so that inference is not
/// compared with warm-up.
fn enclosing_phase<'a>(
    markers: &'a Markers,
    count: &WorkCounter,
    period: &Window,
) -> Option<&'a Window> {
    let nearly_all = 0.9 * count.within(period) as f64;
    let holds_work =
        |phase: &&Window| count.within(&(*phase).clone().intersect(period)) as f64 >= nearly_all;
    let phases = markers.phases.values().map(|phase| &phase.window);
    phases.filter(holds_work).min_by_key(|phase| phase.length())
}
