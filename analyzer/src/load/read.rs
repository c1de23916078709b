//! The ways to read a capture: folded into one recording, or streamed a slice at a time.

use std::ops::Range;

use anyhow::{Context, Result};
use rayon::prelude::*;
use tachograph_schema::Segment;

use super::markers::{Pairing, holds_markers};
use super::slice::{self, Before};
use super::{Anchor, Capture, Markers, Recording, Span, Window, by_phase};

/// How many segments are decoded at once. It is fixed so that results are the same on any machine.
const BATCH: usize = 16;
/// A loaded recording with more pieces than this, about 100 MB of them, is thinned.
const MAX_PIECES: usize = 2_000_000;
/// Thinning first leaves this many steps of time, and halves them as needed, down to the fewest.
const FIRST_STEPS: i64 = 32_768;
const FEWEST_STEPS: i64 = 2_048;

impl Capture {
    /// All that was measured in a window. A long one is thinned to fit in bounded memory.
    pub fn load(&self, window: &Window) -> Result<Recording> {
        let markers = self.markers(window)?;
        let recording = self.fold(window, |index| {
            let mut slice = self.slice(index, self.parts[index].decode()?, window)?;
            by_phase::measure(&mut slice, &markers);
            Ok(slice)
        })?;
        Ok(Recording { markers, ..recording })
    }

    /// Every entity and event of the whole capture, with no markers and only the tracks of these
    /// metrics. It costs little more than decoding.
    pub fn outline(&self, metrics: &[&str]) -> Result<Recording> {
        let whole = self.whole();
        self.fold(&whole, |index| {
            let mut segment = self.parts[index].decode()?;
            segment.series.retain(|series| metrics.contains(&series.metric.as_str()));
            self.slice(index, segment, &whole)
        })
    }

    /// The phases, instants and counts in a window. This reads the whole capture if it has any,
    /// since a program may write them long after their time.
    pub fn markers(&self, window: &Window) -> Result<Markers> {
        if !self.has_markers {
            return Ok(Markers::default());
        }
        let mut pairing = Pairing::new(window, self.start_us, self.span.to);
        let read = |index: usize| {
            let events = self.parts[index].events()?;
            Ok((index, events.into_iter().filter(holds_markers).collect::<Vec<_>>()))
        };
        self.stream(self.span, read, |(index, events)| {
            if index > 0 && self.parts[index].follows_loss {
                pairing.break_off(self.parts[index - 1].span.to);
            }
            pairing
                .add(&events)
                .with_context(|| format!("cannot read the markers of {}", self.name))
        })?;
        Ok(pairing.finish())
    }

    /// Streams a window at full resolution: `map` sees slices in parallel, and `fold` its
    /// results in order. A slice is about a minute, and each piece of a track is in just one.
    pub fn slices<T: Send>(
        &self,
        window: &Window,
        map: impl Fn(Recording) -> T + Sync,
        fold: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let read = |index: usize| self.slice(index, self.parts[index].decode()?, window).map(&map);
        self.stream(window.hull(), read, fold)
    }

    /// Like [`slices`](Self::slices), for segments as they are stored. Their times are the
    /// recorder's own, and some lie outside the span.
    pub fn segments<T: Send>(
        &self,
        span: Span,
        map: impl Fn(Segment) -> T + Sync,
        fold: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        self.stream(span, |index| self.parts[index].decode().map(&map), fold)
    }

    pub fn anchors(&self) -> Result<Vec<Anchor>> {
        let mut anchors = Vec::new();
        let read = |index: usize| self.parts[index].events();
        self.stream(self.span, read, |events| {
            anchors.extend(events.iter().filter_map(|it| Anchor::from_event(it, self.start_us)));
            Ok(())
        })?;
        Ok(anchors)
    }

    /// Joins the slices that `read` makes of the parts, thinning them once there are too many pieces.
    fn fold(
        &self,
        window: &Window,
        read: impl Fn(usize) -> Result<Recording> + Sync,
    ) -> Result<Recording> {
        let length = window.hull().length();
        let mut recording = Recording { window: window.clone(), ..Recording::default() };
        for batch in self.batches(window.hull()) {
            let resolution = recording.resolution;
            let thinned = |index| {
                let mut slice = read(index)?;
                slice.thin(resolution);
                Ok(slice)
            };
            for slice in batch.into_par_iter().map(thinned).collect::<Result<Vec<_>>>()? {
                recording.append(slice);
            }
            while 2 * recording.resolution < length / FEWEST_STEPS
                && recording.pieces() > MAX_PIECES
            {
                recording.thin((2 * recording.resolution).max(length / FIRST_STEPS).max(1));
            }
        }
        Ok(recording)
    }

    fn stream<T: Send>(
        &self,
        span: Span,
        read: impl Fn(usize) -> Result<T> + Sync,
        mut fold: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        for batch in self.batches(span) {
            let results: Vec<Result<T>> = batch.into_par_iter().map(&read).collect();
            results.into_iter().try_for_each(|result| fold(result?))?;
        }
        Ok(())
    }

    /// The parts that cover a span, and one more: what happened up to a sample is stored with it.
    fn batches(&self, span: Span) -> impl Iterator<Item = Range<usize>> {
        let first = self.parts.partition_point(|part| part.span.to < span.from);
        let end = self.parts.partition_point(|part| part.span.from <= span.to);
        let end = (end + 1).min(self.parts.len());
        (first..end).step_by(BATCH).map(move |start| start..end.min(start + BATCH))
    }

    /// `segment` is that of the part at `index`.
    fn slice(&self, index: usize, segment: Segment, window: &Window) -> Result<Recording> {
        let part = &self.parts[index];
        let before = if part.follows_loss {
            let last_read = index.checked_sub(1).map(|before| self.parts[before].decode());
            Before::Loss(last_read.transpose()?.map(Box::new))
        } else {
            Before::Nothing
        };
        Ok(slice::slice(segment, part.span, before, window))
    }
}
