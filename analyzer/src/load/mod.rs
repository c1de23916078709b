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

pub use anchors::Anchor;
pub use capture::Capture;
pub use catalog::{is_named_as_capture, open, open_files};
pub use classes::CLASSES;
pub use entity::{Described, Entity};
pub use growing::Growing;
pub use loss::Loss;
pub use markers::{Count, Faults, Markers, Phase, Run};
pub use newest::newest;
pub use recording::Recording;
pub use stats::{Piece, Stats};
pub use track::{Gap, Track};
pub use unit::Unit;
pub use window::{Micros, Span, Window, micros, seconds};
