//! What a slow spell cost, going by something that the program counted.

use crate::load::{MarkerCount, Markers, Micros, Recording, Span, Window, seconds};

/// The usual rate is taken from about as long as the spell lasted, on either side of it and in
/// its breaks. Further off, the program may have been doing something else.
const LEAST_REACH: Micros = 5_000_000;
const MOST_REACH: Micros = 60_000_000;
/// A rate needs this much time, and this many of the things counted.
const LEAST_TIME: Micros = 500_000;
const LEAST_COUNT: u64 = 5;
/// A silence this long, and this many times the usual, is a pause in the work.
const LEAST_PAUSE: Micros = 2_000_000;
const PAUSE_FACTOR: i64 = 5;

/// Rates are in things a second.
pub struct Throughput<'a> {
    pub name: &'a str,
    pub usual: f64,
    pub slowed: f64,
}

impl<'a> Throughput<'a> {
    /// Of the count that rose most in the spell. `None` unless it also rose outside it.
    pub fn new(recording: &'a Recording, spell: &Window) -> Option<Self> {
        let markers = &recording.markers;
        let (name, count) = markers.counts.iter().max_by_key(|(_, count)| count.within(spell))?;
        let reach = spell.length().clamp(LEAST_REACH, MOST_REACH);
        let near = Span::new(spell.bounds().from - reach, spell.bounds().to + reach);
        let mut work = at_work(count)?.within(near).intersect(&recording.window);
        if let Some(phase) = phase_of(markers, count, spell) {
            work = work.intersect(phase);
        }
        let rate = |time: Window| {
            let (length, counted) = (time.length(), count.within(&time));
            (length >= LEAST_TIME && counted >= LEAST_COUNT)
                .then(|| counted as f64 / seconds(length))
        };
        let usual = rate(work.without(spell))?;
        Some(Throughput { name, usual, slowed: rate(work.intersect(spell))? })
    }

    pub fn lost_pct(&self) -> f64 {
        100.0 * (1.0 - self.slowed / self.usual)
    }
}

/// From a count's first step to its last, without the pauses.
fn at_work(count: &MarkerCount) -> Option<Window> {
    let whole = count.span()?;
    let usual_silence = whole.length() / count.increments().count() as i64;
    let pause = LEAST_PAUSE.max(PAUSE_FACTOR * usual_silence);
    let times = || count.increments().map(|(time, _)| time);
    let silences = times().zip(times().skip(1)).map(|(from, to)| Span::new(from, to));
    Some(Window::from(whole).without(&Window::new(silences.filter(|it| it.length() > pause))))
}

/// The narrowest phase that holds nearly all of the spell's work, so that inference is not
/// compared with warm-up.
fn phase_of<'a>(markers: &'a Markers, count: &MarkerCount, spell: &Window) -> Option<&'a Window> {
    let nearly_all = 0.9 * count.within(spell) as f64;
    let holds_work =
        |phase: &&Window| count.within(&(*phase).clone().intersect(spell)) as f64 >= nearly_all;
    let phases = markers.phases.values().map(|phase| &phase.window);
    phases.filter(holds_work).min_by_key(|phase| phase.length())
}
