//! One series as a counter track.
//!
//! A track cannot say that it has no value: viewers hold the last one. So nothing is written
//! where a series was not read, and a slice named after it covers that time.

use std::io;
use std::sync::Arc;

use serde_json::json;
use tachograph_schema::SeriesKind;
use tachograph_schema::catalogue::metric;

use super::events::{CounterHead, Events};
use crate::format::text::printable;
use crate::format::units::symbol;
use crate::load::{Gap, Micros, Span, Track, Unit};

pub struct Counter {
    pid: i64,
    name: String,
    head: CounterHead,
    scale: f64,
    /// Whether it is truly nothing once its task has gone, as a core's number is not.
    ends_at_zero: bool,
    last: Option<Held>,
    /// Held back, since it may go on in the next slice.
    gap: Option<Gap>,
}

/// The last value written, and until when it is known to have held.
#[derive(Clone, Copy)]
struct Held {
    value: f64,
    until: Micros,
}

impl Counter {
    pub fn new(pid: i64, prefix: &str, track: &Track) -> Self {
        let is_rate = track.kind == SeriesKind::Counter;
        let (unit, scale) = match (&track.unit, is_rate) {
            (Unit::Seconds, true) => ("%".to_owned(), 100.0),
            (Unit::Bytes, true) => ("bytes/s".to_owned(), 1.0),
            (Unit::Count, true) => ("per s".to_owned(), 1.0),
            (unit, true) => (format!("{}/s", symbol(unit)), 1.0),
            (Unit::Bytes, false) => ("MiB".to_owned(), 1.0 / 1_048_576.0),
            (Unit::Hertz, false) => ("MHz".to_owned(), 1e-6),
            (Unit::Count, false) => ("number".to_owned(), 1.0),
            (unit, false) => (symbol(unit).to_owned(), 1.0),
        };
        let name = format!("{prefix}{}", printable(&track.metric));
        let head = CounterHead::new(pid, &name, &printable(&unit));
        let ends_at_zero = *track.metric != metric::CORE;
        Counter { pid, name, head, scale, ends_at_zero, last: None, gap: None }
    }

    /// Writes the changes in the next stretch of the series, and marks each hole that `is_news`.
    pub fn add(
        &mut self,
        track: &Track,
        bounds: Span,
        is_news: impl Fn(Span) -> bool,
        events: &mut Events,
    ) -> io::Result<()> {
        let is_rate = track.kind == SeriesKind::Counter;
        let precision = if is_rate { 1e3 } else { 1e6 };
        let mut gaps = track.gaps.clone();
        // A counter's first reading lasts no time, and has no rate.
        for interval in
            track.intervals().iter().filter(|interval| !is_rate || interval.stats.covered > 0)
        {
            let value = (interval.stats.mean() * self.scale * precision).round() / precision;
            let before = self.last.replace(Held { value, until: interval.span.to });
            if before.is_none_or(|before| before.value != value) {
                events.counter(&self.head, interval.span.from, value)?;
            }
            let hole =
                Span::new(before.map_or(interval.span.from, |it| it.until), interval.span.from);
            let has_reason = |gap: &Gap| gap.span.to > hole.from;
            if hole.length() > 0 && !track.is_in_gap(hole) && !self.gap.iter().any(has_reason) {
                gaps.push(Gap { span: hole, reason: Arc::from("no valid reading") });
            }
        }
        gaps.sort_by_key(|gap| gap.span.from);
        for gap in gaps {
            let Some(span) = gap.span.intersect(bounds).filter(|&it| is_news(it)) else { continue };
            match &mut self.gap {
                Some(open) if open.span.to >= span.from && open.reason == gap.reason => {
                    open.span.to = open.span.to.max(span.to);
                }
                _ => {
                    self.mark_gap(events)?;
                    self.gap = Some(Gap { span, ..gap });
                }
            }
        }
        Ok(())
    }

    /// `ended` is when its task ended, if it did.
    pub fn close(mut self, ended: Option<Micros>, events: &mut Events) -> io::Result<()> {
        if let Some((ended, Held { value, until })) = ended.zip(self.last)
            && self.ends_at_zero
            && value != 0.0
        {
            events.counter(&self.head, ended.max(until), 0.0)?;
        }
        self.mark_gap(events)
    }

    fn mark_gap(&mut self, events: &mut Events) -> io::Result<()> {
        let Some(gap) = self.gap.take() else { return Ok(()) };
        let why = json!({"reason": printable(&gap.reason)});
        events.span(self.pid, &format!("{}: not read", self.name), gap.span, &why)
    }
}
