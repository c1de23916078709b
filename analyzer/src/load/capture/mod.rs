//! The index of one recording on disk: where its segments are, and what is lost.

mod ending;
mod file;
mod loss;

use std::cmp::Reverse;
use std::path::Path;

use anyhow::Result;
use tachograph_schema::{Attributes, Event, Segment, npu};

pub(super) use self::file::{CaptureFile, SegmentRef, StreamCopyError};
pub use self::loss::DataLoss;
use super::anchors::ClockAnchor;
use super::markers::holds_markers;
use super::measurements::is_simulated;
use super::process_filter::ProcessFilter;
use super::window::{Micros, Span, Window};

/// The index of one recording. Samples stay on disk until they are asked for.
pub struct Capture {
    pub id: u64,
    /// The recording's file, or the folder of its files, as the user named it.
    pub name: String,
    pub metadata: Attributes,
    /// When the recording started, on the recorder's monotonic clock.
    pub start_us: i64,
    /// The time that the files cover. It starts after 0 if rotation deleted earlier files.
    pub span: Span,
    /// This is empty if the files are undamaged, and the recording ends cleanly or continues in
    /// another file.
    pub losses: Vec<DataLoss>,
    /// The attributes of the `exit` event, if a launched command was seen to end.
    pub exit: Option<Attributes>,
    /// When the recording started in Unix time, counted back from its last clock anchor.
    pub(super) start_wall_us: Option<i64>,
    pub(super) has_markers: bool,
    /// Whether the capture has stack records.
    pub has_stacks: bool,
    /// If this is set, everything that is loaded leaves out the other processes.
    pub(super) process_filter: Option<ProcessFilter>,
    /// The segments in order. There is at least one.
    pub(super) segments: Vec<SegmentRef>,
}

impl Capture {
    /// This decodes the last segment. With `keeps_last_segment`, the first load reuses that work.
    pub(super) fn new(
        id: u64,
        mut segments: Vec<SegmentRef>,
        mut losses: Vec<DataLoss>,
        keeps_last_segment: bool,
    ) -> Result<Self> {
        // Copies of one file count once, even if some were taken while the file was growing.
        segments
            .sort_by_key(|segment| (*segment.sequence.start(), Reverse(*segment.sequence.end())));
        segments.dedup_by(|next, kept| next.sequence.start() <= kept.sequence.end());
        // Every segment after the first stack record has one too.
        let (last, has_stacks) = segments[segments.len() - 1].decode_and_detect_stacks()?;
        let start_us = last.start_us;
        let exit = ending::exit_event(&segments, &last);
        let run_end =
            ending::end_us(&segments[segments.len() - 1], &last, exit.as_ref()) - start_us;

        let missing_chunks = assign_spans(&mut segments, start_us, run_end, &losses)?;
        losses.extend(missing_chunks);
        let (first, end) = (&segments[0], segments[segments.len() - 1].span.to);
        let span = Span::new(if first.follows_loss { 0 } else { first.span.from }, end);

        let is_rotated = last.events.last().is_some_and(|event| event.kind == "rotated");
        if !segments[segments.len() - 1].ends_recording && !is_rotated {
            losses.push(DataLoss::MissingEnd { after: end });
        }
        // After the first marker, every segment has a marker event.
        let has_markers = last.events.iter().any(holds_markers);
        let anchor = |event: &Event| ClockAnchor::from_event(event, start_us);
        let start_wall_us =
            ClockAnchor::wall_time(last.events.iter().rev().find_map(anchor).as_slice(), 0);
        let metadata = last.metadata.clone();
        if keeps_last_segment && let Some(location) = segments.last_mut() {
            location.keep(last);
        }
        Ok(Capture {
            id,
            name: display_name(&segments),
            metadata,
            start_us,
            span,
            losses,
            exit: exit.map(|exit| exit.attributes),
            start_wall_us,
            has_markers,
            has_stacks,
            process_filter: None,
            segments,
        })
    }

    /// Whether the capture runs from the recording's start to a clean end, with nothing lost.
    pub fn is_complete(&self) -> bool {
        self.losses.is_empty() && self.has_start() && self.has_end()
    }

    /// Whether the recorder started the command that it recorded.
    pub fn is_launched(&self) -> bool {
        self.metadata.bytes("mode") == Some(b"launch")
    }

    pub fn is_simulated(&self) -> bool {
        is_simulated(&self.metadata)
    }

    /// Whether the recorder was set to record NPU jobs.
    pub fn has_npu_jobs(&self) -> bool {
        self.metadata.int(npu::METADATA_KEY) == Some(1)
    }

    /// The segments that may hold a window's stack samples or NPU calls. Those reach the recorder
    /// after their time, so they can be in the segment after the window.
    pub(super) fn segments_with_late_data(&self, window: &Window) -> Vec<usize> {
        (self.first_segment_in(window.bounds())..=self.next_segment_after(window.bounds()))
            .collect()
    }

    pub fn has_start(&self) -> bool {
        *self.segments[0].sequence.start() == 0
    }

    pub fn has_end(&self) -> bool {
        self.last_segment().ends_recording
    }

    /// Whether the last file was closed by rotation, and the next is not known to be missing.
    pub fn continues_in_later_file(&self) -> bool {
        !self.has_end()
            && !self.losses.iter().any(|loss| matches!(loss, DataLoss::MissingEnd { .. }))
    }

    pub(super) fn last_file(&self) -> &Path {
        &self.last_segment().file.path
    }

    /// The files that hold the recording, each listed once.
    pub fn files(&self) -> Vec<&Path> {
        let mut files: Vec<&Path> =
            self.segments.iter().map(|segment| &*segment.file.path).collect();
        files.dedup();
        files
    }

    /// The stored size of the segments.
    pub fn bytes(&self) -> u64 {
        self.segments.iter().map(SegmentRef::stored_bytes).sum()
    }

    /// How many times as much data all these segments hold as the first `read` of them. Their sizes
    /// count as well as their number, so that a busy start does not stand for an idle remainder.
    pub(super) fn expected_growth(&self, indexes: &[usize], read: usize) -> f64 {
        let bytes = |indexes: &[usize]| -> u64 {
            indexes.iter().map(|&index| self.segments[index].stored_bytes()).sum()
        };
        let by_size = bytes(indexes) as f64 / bytes(&indexes[..read]) as f64;
        by_size.min(indexes.len() as f64 / read as f64)
    }

    pub fn full_window(&self) -> Window {
        self.span.into()
    }

    /// The index of the first segment that does not end before a span.
    pub(super) fn first_segment_in(&self, span: Span) -> usize {
        self.segments.partition_point(|segment| segment.span.to < span.from)
    }

    /// The index of the first segment that starts after a span, or else of the last segment.
    pub(super) fn next_segment_after(&self, span: Span) -> usize {
        let next = self.segments.partition_point(|segment| segment.span.from <= span.to);
        next.min(self.segments.len() - 1)
    }

    /// Moves everything in the `decoded` segment at `index` that is after the run to the run's end.
    pub(super) fn clamp_to_end(&self, index: usize, decoded: &mut Segment) {
        if self.segments[index].sealed_us - self.start_us > self.span.to {
            ending::clamp(decoded, self.span.to);
        }
    }

    fn last_segment(&self) -> &SegmentRef {
        &self.segments[self.segments.len() - 1]
    }
}

/// Sets the time that each segment covers, up to the `end` of the run. Returns the chunks that are
/// missing between segments.
fn assign_spans(
    segments: &mut [SegmentRef],
    start_us: i64,
    end: Micros,
    damage: &[DataLoss],
) -> Result<Vec<DataLoss>> {
    // Chunks before the first segment were deleted by rotation, unless its file starts with damage.
    let first_file = &segments[0].file.name;
    let starts_damaged = damage.iter().any(|loss| {
        matches!(loss, DataLoss::DamagedBytes { file, bytes, .. } if file == first_file && bytes.start == 0)
    });
    let mut missing_chunks = Vec::new();
    let (mut next_sequence, mut time) = (0, 0);
    for segment in segments {
        let count = segment.sequence.start() - next_sequence;
        if count > 0 {
            let resumed = segment.resumed_at()?.min(end).max(time);
            segment.follows_loss = next_sequence > 0 || starts_damaged;
            if segment.follows_loss {
                missing_chunks
                    .push(DataLoss::MissingChunks { count, span: Span::new(time, resumed) });
            }
            time = resumed;
        }
        segment.span = Span::new(time, end.min(segment.sealed_us - start_us));
        (next_sequence, time) = (segment.sequence.end() + 1, segment.span.to);
    }
    Ok(missing_chunks)
}

fn display_name(segments: &[SegmentRef]) -> String {
    let first = &segments[0].file;
    let folder = first.path.parent().filter(|folder| *folder != Path::new(""));
    if segments.iter().all(|segment| segment.file.name == first.name) {
        first.name.clone()
    } else {
        folder.unwrap_or(Path::new(".")).display().to_string()
    }
}
