//! One recording on disk, and the ways to read it.

use std::cmp::Reverse;
use std::io::Read;
use std::ops::{Range, RangeInclusive};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use tachograph_schema::{Attributes, Event, Item, Reader, Segment, StoredSegment};

use super::markers::{Pairing, holds_markers};
use super::slice::{self, Before};
use super::store::Store;
use super::{Anchor, Loss, Markers, Micros, Recording, Span, Window, by_phase};

/// How many segments are decoded at once. It is fixed so that results are the same on any machine.
const BATCH: usize = 16;
/// A loaded recording with more pieces than this, about 100 MB of them, is thinned.
const MAX_PIECES: usize = 2_000_000;
/// Thinning first leaves about this many steps of time, and never fewer than the second number.
const STEPS: Range<i64> = 2_048..32_768;

/// Where a segment is.
pub(super) struct Part {
    store: Arc<Store>,
    bytes: Range<u64>,
    sequence: RangeInclusive<u64>,
    sealed_us: i64,
    ends_recording: bool,
    /// The time that it covers. This and the next are known once all parts are in order.
    span: Span,
    follows_loss: bool,
}

impl Part {
    pub fn new(store: &Arc<Store>, stored: &StoredSegment) -> Self {
        Part {
            store: Arc::clone(store),
            bytes: stored.bytes(),
            sequence: stored.sequence(),
            sealed_us: stored.sealed_us(),
            ends_recording: stored.ends_recording(),
            span: Span::default(),
            follows_loss: false,
        }
    }

    fn decode(&self) -> Result<Segment> {
        let decode = || {
            let Range { start, end } = self.bytes;
            match self
                .store
                .read_from(start, |file| Ok(Reader::new(file.take(end - start)).next()))?
            {
                Some(Ok(Item::Segment(stored))) if stored.sealed_us() == self.sealed_us => {
                    Ok(stored.decode()?)
                }
                _ => bail!("it changed while it was being read"),
            }
        };
        decode().with_context(|| {
            format!("cannot read {} at byte {}", self.store.name, self.bytes.start)
        })
    }
}

/// An index of one recording. Samples stay on disk until they are asked for.
pub struct Capture {
    pub id: u64,
    /// Its file, or the folder of its files, as the user named it.
    pub name: String,
    pub metadata: Attributes,
    /// When it started, on the recorder's own clock.
    pub start_us: i64,
    /// The time that its files cover. It starts late if earlier ones were rotated away.
    pub span: Span,
    /// Empty if all of it that is here is sound, and it ends cleanly or goes on in another file.
    pub losses: Vec<Loss>,
    /// The events of its last segment, which say how it ended. Times are since the start.
    pub last_events: Vec<Event>,
    has_markers: bool,
    /// In order, and never empty.
    parts: Vec<Part>,
}

impl Capture {
    pub(super) fn new(id: u64, mut parts: Vec<Part>, mut losses: Vec<Loss>) -> Result<Self> {
        // Copies of one file, some perhaps taken while it grew, count once.
        parts.sort_by_key(|part| (*part.sequence.start(), Reverse(*part.sequence.end())));
        parts.dedup_by(|next, kept| next.sequence.start() <= kept.sequence.end());
        let last = parts[parts.len() - 1].decode()?;
        let start_us = last.start_us;

        let first_file = &parts[0].store.name;
        let starts_damaged = losses.iter().any(|loss| {
            matches!(loss, Loss::Bytes { file, bytes, .. } if file == first_file && bytes.start == 0)
        });
        let (mut next_sequence, mut time) = (0, 0);
        for part in &mut parts {
            let count = part.sequence.start() - next_sequence;
            if count > 0 {
                let resumed = resumed_at(&part.decode()?).max(time);
                part.follows_loss = next_sequence > 0 || starts_damaged;
                if part.follows_loss {
                    losses.push(Loss::Chunks { count, span: Span::new(time, resumed) });
                }
                time = resumed;
            }
            part.span = Span::new(time, part.sealed_us - start_us);
            (next_sequence, time) = (part.sequence.end() + 1, part.span.to);
        }

        let goes_on = last.events.last().is_some_and(|event| event.kind == "rotated");
        if !parts[parts.len() - 1].ends_recording && !goes_on {
            losses.push(Loss::End { after: time });
        }
        let mut last_events = last.events;
        // Once there has been a marker, each later segment says so.
        let has_markers = last_events.extract_if(.., |event| holds_markers(event)).count() > 0;
        last_events.iter_mut().for_each(|event| event.time_us -= start_us);
        Ok(Capture {
            id,
            name: name(&parts),
            metadata: last.metadata,
            start_us,
            span: Span::new(if parts[0].follows_loss { 0 } else { parts[0].span.from }, time),
            losses,
            last_events,
            has_markers,
            parts,
        })
    }

    /// For when all of its files are here. One that promises another was then the last before a crash.
    pub(super) fn expect_no_later_file(&mut self) {
        let end = Loss::End { after: self.span.to };
        if !self.has_end() && !self.losses.contains(&end) {
            self.losses.push(end);
        }
    }

    /// Whether it runs from the recording's start to a clean end, with nothing lost.
    pub fn is_complete(&self) -> bool {
        self.losses.is_empty() && self.has_start() && self.has_end()
    }

    pub fn has_start(&self) -> bool {
        *self.parts[0].sequence.start() == 0
    }

    pub fn has_end(&self) -> bool {
        self.parts[self.parts.len() - 1].ends_recording
    }

    /// The files that it is read from, each once.
    pub fn files(&self) -> Vec<&Path> {
        let mut files: Vec<&Path> = self.parts.iter().map(|part| &*part.store.path).collect();
        files.dedup();
        files
    }

    /// The size of its segments as stored.
    pub fn bytes(&self) -> u64 {
        self.parts.iter().map(|part| part.bytes.end - part.bytes.start).sum()
    }

    pub fn whole(&self) -> Window {
        self.span.into()
    }

    /// All that was measured in a window. A long one is thinned to fit in bounded memory.
    pub fn load(&self, window: &Window) -> Result<Recording> {
        let length = window.hull().length();
        let markers = self.markers(window)?;
        let mut recording = Recording { window: window.clone(), ..Recording::default() };
        for batch in self.batches(window.hull()) {
            let resolution = recording.resolution;
            let slices = batch.into_par_iter().map(|index| {
                let mut slice = self.slice(index, window)?;
                by_phase::measure(&mut slice, &markers);
                slice.thin(resolution);
                Ok(slice)
            });
            slices
                .collect::<Result<Vec<_>>>()?
                .into_iter()
                .for_each(|slice| recording.append(slice));
            while 2 * recording.resolution < length / STEPS.start && recording.pieces() > MAX_PIECES
            {
                recording.thin((2 * recording.resolution).max(length / STEPS.end).max(1));
            }
        }
        Ok(Recording { markers, ..recording })
    }

    /// The phases, instants and counts in a window. This reads the whole capture if it has any,
    /// since a program may write them long after their time.
    pub fn markers(&self, window: &Window) -> Result<Markers> {
        if !self.has_markers {
            return Ok(Markers::default());
        }
        let mut pairing = Pairing::new(window, self.start_us, self.span.to);
        let read = |index: usize| {
            let events = self.parts[index].decode()?.events;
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
        self.stream(window.hull(), |index| self.slice(index, window).map(&map), fold)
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
        let of_segment = |segment: Segment| -> Vec<Anchor> {
            segment
                .events
                .iter()
                .filter_map(|event| Anchor::from_event(event, self.start_us))
                .collect()
        };
        self.segments(self.span, of_segment, |found| {
            anchors.extend(found);
            Ok(())
        })?;
        Ok(anchors)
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

    fn slice(&self, index: usize, window: &Window) -> Result<Recording> {
        let part = &self.parts[index];
        let before = if part.follows_loss {
            let last_read = index.checked_sub(1).map(|before| self.parts[before].decode());
            Before::Loss(last_read.transpose()?.map(Box::new))
        } else {
            Before::Nothing
        };
        Ok(slice::slice(part.decode()?, part.span, before, window))
    }
}

/// The last sample before a segment, whose values it restates.
fn resumed_at(segment: &Segment) -> Micros {
    let previous_us = match slice::main_group(segment) {
        Some(main) => segment.groups[main].previous_us,
        None => segment.groups.iter().filter_map(|group| group.previous_us).max(),
    };
    previous_us.map_or(0, |previous_us| previous_us - segment.start_us)
}

fn name(parts: &[Part]) -> String {
    let first = &parts[0].store;
    let folder = first.path.parent().filter(|folder| *folder != Path::new(""));
    if parts.iter().all(|part| part.store.name == first.name) {
        first.name.clone()
    } else {
        folder.unwrap_or(Path::new(".")).display().to_string()
    }
}
