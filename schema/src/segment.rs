//! What a segment holds, once decoded. Times are microseconds on the recorder's monotonic clock.

use std::sync::Arc;

use crate::Attributes;

/// Up to a minute of a recording, with all that is needed to understand it.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Segment {
    /// When the recording started.
    pub start_us: i64,
    /// The host, the recorder's options and the like.
    pub metadata: Attributes,
    /// The entities that were alive at any time in the segment.
    pub entities: Vec<Entity>,
    /// The times of the samples.
    pub groups: Vec<Group>,
    /// The values of the samples.
    pub series: Vec<Series>,
    /// In the order they were written, which need not be the order of their times.
    pub events: Vec<Event>,
    /// How many optional records of a later release were skipped.
    pub skipped_records: usize,
}

/// Names an entity for the whole of a recording. It is never a pid, and never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EntityId(pub u64);

/// Something that is measured.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Entity {
    /// The same in every segment.
    pub id: EntityId,
    /// Such as `process` or `thermal`.
    pub kind: String,
    /// What it belongs to, which has a lower id and may have ended in an earlier segment.
    pub parent: Option<EntityId>,
    /// When it came to be, if that was during the recording.
    pub born_us: Option<i64>,
    /// When it ended, if that was in this segment. Its series end with it.
    pub ended_us: Option<i64>,
    /// As they stood at the end of the segment.
    pub attributes: Attributes,
}

/// Series that are sampled together.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Group {
    /// The same in every segment.
    pub name: String,
    /// The planned time between samples, if they are regular.
    pub interval_us: Option<i64>,
    /// The time of the last sample before this segment.
    pub previous_us: Option<i64>,
    /// The time of each sample, or *row*. They never fall, but may repeat.
    pub times_us: Vec<i64>,
}

/// How to understand the values of a series.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SeriesKind {
    /// A level, such as a temperature.
    Gauge,
    /// A running total, such as CPU time.
    Counter,
}

/// One metric of one entity. That pair names it for the whole of a recording.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Series {
    /// What is measured.
    pub entity: EntityId,
    /// An index into [`Segment::groups`].
    pub group: usize,
    /// Such as `cpu` or `rss`.
    pub metric: String,
    /// Such as `us` or `kib`.
    pub unit: String,
    /// A level or a running total.
    pub kind: SeriesKind,
    /// Where a counter started: `latest` less this is all that it counted before this segment.
    pub baseline: Option<Reading>,
    /// The last value before this segment, and the last time that it was known to hold.
    pub latest: Option<Reading>,
    /// Why the series is not being read as the segment starts. Empty if it has yet to be read.
    pub gap: Option<Arc<str>>,
    /// The rows where something changed. In every other row it is as in the row before.
    pub points: Vec<Point>,
}

/// A value at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    /// When.
    pub time_us: i64,
    /// In the unit of its series.
    pub value: i64,
}

/// A change in a series.
#[derive(Clone, Debug, PartialEq)]
pub struct Point {
    /// An index into its group's [`Group::times_us`].
    pub row: usize,
    /// What changed.
    pub change: Change,
}

/// The three things that can happen to a series.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// It was read, and has this value.
    Value(i64),
    /// A counter goes on from this value. What it counted since the row before is unknown.
    Reset(i64),
    /// It is not read from this row on, for this reason.
    Gap(Arc<str>),
}

/// Something that happened.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Event {
    /// When.
    pub time_us: i64,
    /// Such as `exec` or `anchor`.
    pub kind: String,
    /// To what, if not to the recording as a whole.
    pub entity: Option<EntityId>,
    /// The particulars.
    pub attributes: Attributes,
}
