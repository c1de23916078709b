//! From capture files to sparse tables of what was measured.
//!
//! A [`Capture`] is an index of one recording's segments. It decodes them in parallel, a batch
//! at a time, to stream them at full resolution or to fold them into one [`Recording`].

mod anchors;
mod by_phase;
mod capture;
mod catalog;
mod cgroup_cpu;
mod classes;
mod coverage;
mod cpu_time;
mod derive;
mod ending;
mod entity;
mod growing;
mod loss;
mod map_readings;
mod markers;
mod newest;
mod part;
mod pieces;
mod read;
mod recording;
mod slice;
mod stats;
mod store;
mod track;
mod unit;
mod validate;
mod window;

pub use crate::format::units::Unit;
pub use anchors::ClockAnchor;
pub use capture::Capture;
pub use catalog::{has_capture_extension, open, open_files};
pub use classes::MAPPING_CLASSES;
pub use entity::{AttributeText, Entity};
pub use growing::GrowingCapture;
pub use loss::DataLoss;
pub use markers::{MarkerCount, MarkerErrors, Markers, Phase, PhaseRun};
pub use newest::newest;
pub use read::CaptureReader;
pub use recording::{DerivedMetric, Measurements, Recording, RecordingSlice};
pub use stats::{Interval, TrackStats};
pub use track::{Gap, Track};
pub use window::{Micros, Span, Window, micros, seconds};
