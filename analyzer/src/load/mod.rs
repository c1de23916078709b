//! Reads capture files into sparse tracks.
//!
//! [`open`] returns a [`Capture`] for each recording, which is an index of its segments. There are
//! three ways to read one, and all of them decode segments in parallel:
//!
//! - [`Capture::slices`] streams a window at full resolution, one [`RecordingSlice`] per segment.
//! - [`CaptureReader::load`] joins a window into one [`Recording`], downsampled if it is long.
//! - [`CaptureReader::at`] and [`CaptureReader::range`] seek, and cache their work for the next call.
//!
//! Slices and recordings both dereference to [`Measurements`], in which entities and tracks are
//! looked up by the constants of the schema's catalogue. [`GrowingCapture`] follows a capture that
//! is still being written.

mod anchors;
mod blocked;
mod capture;
mod cpu_time;
mod decoder;
mod growing;
mod labels;
mod markers;
mod measurements;
mod merge;
mod newest;
mod npu;
mod open;
mod parallel;
mod phase_stats;
mod process_filter;
mod reader;
mod recording;
mod slice;
mod stacks;
mod stats;
mod stream;
mod task_index;
mod task_match;
#[cfg(test)]
mod tests;
mod track;
mod track_sum;
mod usage_steps;
mod window;

pub use anchors::{ClockAnchor, WallClock};
pub use blocked::{BlockedTime, WaitReason, WaitSpan};
pub use capture::{Capture, DataLoss};
pub use growing::GrowingCapture;
pub use markers::{MarkerErrors, Markers, Phase, PhaseRun, WorkCounter};
pub use measurements::{AttributeText, DerivedMetric, Entity, Measurements, RecordingSlice};
pub use newest::newest;
pub use npu::{
    Call, CoreJobTotals, DurationHistogram, ETIMEDOUT, FailureTotals, JobTotals, MAX_CORES,
    NpuJobs, ThreadJobTotals, ThreadJobTracks,
};
pub use open::{capture_files, has_capture_extension, open, open_files};
pub use reader::CaptureReader;
pub use recording::Recording;
pub use slice::MAPPING_CLASSES;
pub use stacks::{
    Activity, Frame, Function, FunctionId, FunctionKind, SampledThread, SampledTime, StackId,
    StackOptions, StackSample, StackTable, StackTotal, Stacks, SymbolFolder,
};
pub use stats::{Interval, TrackStats};
pub use task_index::TaskIds;
pub use task_match::{TaskCandidate, matching_tasks};
pub use track::{Gap, Track};
pub use usage_steps::{StepSeries, UsageSteps};
pub use window::{Micros, Span, Window, micros, seconds};

pub use crate::format::units::Unit;
