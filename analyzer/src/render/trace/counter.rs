//! Writes one series as a counter track.
//!
//! The trace format has no missing values, and viewers continue to show the last value. A gap is
//! therefore marked by a separate slice that is named after the series.

use std::io;
use std::sync::Arc;

use serde_json::json;
use tachograph_schema::SeriesKind;
use tachograph_schema::catalogue::metric;

use super::downsample::Downsampler;
use super::events::{CounterPrefix, EventWriter};
use super::size::CounterSize;
use crate::format::text::printable;
use crate::format::units::symbol;
use crate::load::{Gap, Micros, Span, Track, Unit};

pub struct CounterTrack {
    pid: i64,
    name: String,
    event_prefix: CounterPrefix,
    scale: f64,
    /// Values are rounded to multiples of the inverse of this.
    precision: f64,
    downsampler: Option<Downsampler>,
    /// Whether the value is zero after the task has ended. That is not true of a core's number or a limit.
    ends_at_zero: bool,
    /// The last value that was written.
    last_value: Option<f64>,
    /// The time until which the series has been read.
    read_until: Option<Micros>,
    size: CounterSize,
    /// A gap that is not written yet, because it may continue in the next segment.
    pending_gap: Option<Gap>,
}

impl CounterTrack {
    /// With a `step`, the track gets at most one value in each time step of that length.
    pub fn new(pid: i64, prefix: &str, track: &Track, step: Option<Micros>) -> Self {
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
        let event_prefix = CounterPrefix::new(pid, &name, &printable(&unit));
        let ends_at_zero =
            ![metric::CORE, metric::OPEN_FILES_LIMIT].iter().any(|it| *track.metric == *it);
        // The mean of the numbers of cores would mean nothing.
        let has_mean = *track.metric != metric::CORE;
        CounterTrack {
            pid,
            name,
            event_prefix,
            scale,
            precision: if is_rate { 1e3 } else { 1e6 },
            downsampler: step.map(|step| Downsampler::new(step, has_mean)),
            ends_at_zero,
            last_value: None,
            read_until: None,
            size: CounterSize::default(),
            pending_gap: None,
        }
    }

    /// Writes the changes in the next part of the series, and marks the gaps that `should_mark`
    /// accepts.
    pub fn add(
        &mut self,
        track: &Track,
        bounds: Span,
        should_mark: impl Fn(Span) -> bool,
        events: &mut EventWriter,
    ) -> io::Result<()> {
        let is_rate = track.kind == SeriesKind::Counter;
        let mut gaps = track.gaps.clone();
        // A counter's first reading covers no time, so it has no rate.
        for interval in
            track.intervals().iter().filter(|interval| !is_rate || interval.stats.covered > 0)
        {
            let (span, value) = (interval.span, interval.stats.mean() * self.scale);
            let points = match &mut self.downsampler {
                Some(downsampler) => downsampler.add(span, value),
                None => [Some((span.from, value)), None, None],
            };
            points.into_iter().flatten().try_for_each(|point| self.write(point, events))?;
            let unread =
                Span::new(self.read_until.replace(span.to).unwrap_or(span.from), span.from);
            let has_reason = |gap: &Gap| gap.span.to > unread.from;
            if unread.length() > 0
                && !track.is_in_gap(unread)
                && !self.pending_gap.iter().any(has_reason)
            {
                gaps.push(Gap { span: unread, reason: Arc::from("no valid reading") });
            }
        }
        gaps.sort_by_key(|gap| gap.span.from);
        for gap in gaps {
            let Some(span) = gap.span.intersect(bounds).filter(|&it| should_mark(it)) else {
                continue;
            };
            match &mut self.pending_gap {
                Some(open) if open.span.to >= span.from && open.reason == gap.reason => {
                    open.span.to = open.span.to.max(span.to);
                }
                _ => {
                    self.mark_gap(events)?;
                    self.pending_gap = Some(Gap { span, ..gap });
                }
            }
        }
        Ok(())
    }

    /// `ended` is the time at which the series' task ended, if it did.
    pub fn close(mut self, ended: Option<Micros>, events: &mut EventWriter) -> io::Result<()> {
        if let Some(point) = self.downsampler.as_mut().and_then(Downsampler::finish_step) {
            self.write(point, events)?;
        }
        if let Some((ended, until)) = ended.zip(self.read_until).filter(|_| self.ends_at_zero) {
            self.write((ended.max(until), 0.0), events)?;
        }
        events.size.add_counter(&self.size);
        self.mark_gap(events)
    }

    /// Writes a value, unless the track already has it.
    fn write(&mut self, (time, value): (Micros, f64), events: &mut EventWriter) -> io::Result<()> {
        let value = (value * self.precision).round() / self.precision;
        if self.last_value.replace(value) != Some(value) {
            let bytes_before = events.size.bytes;
            events.counter(&self.event_prefix, time, value)?;
            self.size.add_event(time, events.size.bytes - bytes_before);
        }
        Ok(())
    }

    fn mark_gap(&mut self, events: &mut EventWriter) -> io::Result<()> {
        let Some(gap) = self.pending_gap.take() else { return Ok(()) };
        let event_args = json!({"reason": printable(&gap.reason)});
        events.span(self.pid, &format!("{}: not read", self.name), gap.span, &event_args)
    }
}
