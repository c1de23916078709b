//! Reduces a series, as it streams past, to one value for each time step.
//!
//! Steps start at multiples of their length, so all counters change at the same times. A step's
//! value is its mean over the time in which the series was read, so a rate still adds up to its
//! total.

use crate::load::{Micros, Span};

/// A value, and the time from which it applies.
type Point = (Micros, f64);

pub struct Downsampler {
    step: Micros,
    /// If this is false, a step gets its last value rather than its mean.
    has_mean: bool,
    open: Option<OpenStep>,
}

/// The step that later values may still fall into.
struct OpenStep {
    /// When the series was first read in this step.
    from: Micros,
    covered: Micros,
    integral: f64,
    last_value: f64,
}

impl Downsampler {
    pub fn new(step: Micros, has_mean: bool) -> Self {
        Downsampler { step, has_mean, open: None }
    }

    /// Adds the value of the next span, and returns the points that are now final: that of an
    /// earlier step, that of the step in which the span starts, and one for all the steps that it
    /// covers after that.
    pub fn add(&mut self, span: Span, value: f64) -> [Option<Point>; 3] {
        let step = self.step;
        let start_of_step = |time: Micros| time - time.rem_euclid(step);
        let is_later = |open: &OpenStep| start_of_step(open.from) < start_of_step(span.from);
        let earlier =
            self.open.as_ref().is_some_and(is_later).then(|| self.finish_step()).flatten();

        let (first_end, last_start) = (start_of_step(span.from) + step, start_of_step(span.to));
        self.add_to_step(Span::new(span.from, span.to.min(first_end)), value);
        if span.to < first_end {
            return [earlier, None, None];
        }
        let first = self.finish_step();
        if span.to > last_start {
            self.add_to_step(Span::new(last_start, span.to), value);
        }
        [earlier, first, (first_end < last_start).then_some((first_end, value))]
    }

    /// Returns the point of the open step, if there is one.
    pub fn finish_step(&mut self) -> Option<Point> {
        let OpenStep { from, covered, integral, last_value } = self.open.take()?;
        let has_mean = self.has_mean && covered > 0;
        Some((from, if has_mean { integral / covered as f64 } else { last_value }))
    }

    fn add_to_step(&mut self, span: Span, value: f64) {
        let empty = OpenStep { from: span.from, covered: 0, integral: 0.0, last_value: value };
        let open = self.open.get_or_insert(empty);
        open.covered += span.length();
        open.integral += value * span.length() as f64;
        open.last_value = value;
    }
}
