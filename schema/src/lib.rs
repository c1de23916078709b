//! Reads Tachograph captures.
//!
//! A capture describes *entities* (a process, a thermal zone), the *series* of integers sampled on
//! them, and *events*. Kinds and names are strings, so a new metric does not change the format. A
//! capture is stored as compressed *chunks*, grouped into *segments* that each decode
//! independently.
//!
//! This lists the processes in a capture:
//!
//! ```no_run
//! use tachograph_schema::{Item, Reader};
//!
//! for item in Reader::new(std::fs::File::open("run.tacho")?) {
//!     match item? {
//!         Item::Segment(stored) => {
//!             let segment = stored.decode()?;
//!             for process in segment.entities.iter().filter(|it| it.kind == "process") {
//!                 let name = process.attributes.bytes("name").unwrap_or_default();
//!                 println!("{}", name.escape_ascii());
//!             }
//!         }
//!         Item::Damage(damage) => eprintln!("bytes {:?} cannot be used", damage.bytes),
//!         _ => {}
//!     }
//! }
//! # Ok::<(), tachograph_schema::Error>(())
//! ```
//!
//! `docs/reference/format.md` specifies the bytes, and `docs/reference/metrics.md` lists the names
//! that the recorder uses.
//!
//! The `internal-writer` feature is only for `tacho-record`. What it adds is not public API.

#![warn(missing_docs)]

mod attributes;
// The two programs share the catalogue. It is not public API.
#[doc(hidden)]
pub mod catalogue;
mod error;
mod markers;
// The recorder and the analyzer share these types. They are not public API.
#[doc(hidden)]
pub mod npu;
// Both programs parse their options with this. It is not public API.
#[doc(hidden)]
pub mod quantity;
mod read;
// `tacho run` and the recorder share these messages. They are not public API.
#[doc(hidden)]
#[allow(missing_docs)]
pub mod relay;
mod segment;
// The three programs share these types. They are not public API.
#[doc(hidden)]
pub mod stacks;
mod version;
#[cfg_attr(
    not(feature = "internal-writer"),
    allow(dead_code, reason = "only the writer uses some of it")
)]
mod wire;
#[cfg(feature = "internal-writer")]
mod write;

pub use attributes::{Attributes, Value};
pub use error::Error;
pub use markers::{Marker, Stamp, Verb};
pub use read::{Damage, Fault, Item, Reader, StoredSegment};
pub use segment::{
    Change, Entity, EntityId, Event, Group, Point, Reading, Segment, Series, SeriesKind,
};
#[cfg(feature = "internal-writer")]
#[doc(hidden)]
pub use {
    wire::header::is_capture,
    write::{GroupId, MarkerBatch, SeriesId, Writer},
};
