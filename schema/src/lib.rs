//! Reads and writes Tachograph captures.
//!
//! A capture describes *entities* (a process, a thermal zone), the *series* of integers sampled on
//! them, and *events*. Kinds and names are strings, so a new metric is no change of format. It is
//! stored as compressed *chunks*, in *segments* that each decode alone.
//!
//! ```
//! use tachograph_schema::{Attributes, Change, Item, Reader, Writer};
//!
//! let mut writer = Writer::new(7, 0, Attributes::new().with("host", "board"))?;
//! let group = writer.group("system", Some(1_000_000));
//! let zone = writer.entity("thermal", None, None, Attributes::new().with("name", "soc"));
//! let heat = writer.gauge(group, zone, "temperature", "millicelsius");
//! writer.sample(group, 0);
//! writer.set(heat, 45_000);
//! let mut capture = Vec::new();
//! writer.finish(0, &mut capture)?;
//!
//! for item in Reader::new(capture.as_slice()) {
//!     if let Item::Segment(stored) = item? {
//!         let segment = stored.decode()?;
//!         assert_eq!(segment.series[0].points[0].change, Change::Value(45_000));
//!     }
//! }
//! # Ok::<(), tachograph_schema::Error>(())
//! ```
//!
//! `docs/format.md` gives the bytes, and `docs/metrics.md` the names that the recorder uses.

#![warn(missing_docs)]

mod attributes;
mod error;
mod markers;
mod read;
mod segment;
mod wire;
mod write;

pub use attributes::{Attributes, Value};
pub use error::Error;
pub use markers::{Marker, MarkerBatch, Stamp, Verb};
pub use read::{Damage, Fault, Item, Reader, StoredSegment};
pub use segment::{
    Change, Entity, EntityId, Event, Group, Point, Reading, Segment, Series, SeriesKind,
};
pub use write::{GroupId, SeriesId, Writer};
