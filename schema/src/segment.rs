//! The contents of a decoded segment. Times are microseconds on the recorder's monotonic clock.

use std::sync::Arc;

use crate::Attributes;

/// Up to a minute of a recording, with everything that is needed to interpret it.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Segment {
    /// When the recording started.
    pub start_us: i64,
    /// Facts about the recording, such as the host and the recorder's options.
    pub metadata: Attributes,
    /// The entities that were alive at any time in the segment.
    pub entities: Vec<Entity>,
    /// The times of the samples.
    pub groups: Vec<Group>,
    /// The values of the samples.
    pub series: Vec<Series>,
    /// The events in the order they were written, which need not be the order of their times.
    pub events: Vec<Event>,
    /// How many optional records of a later release were skipped.
    pub skipped_records: usize,
}

/// Identifies an entity throughout a recording. It is not a pid, and is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EntityId(pub u64);

/// Something that is measured, such as a process or a thermal zone.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Entity {
    /// The entity's id, which is the same in every segment.
    pub id: EntityId,
    /// The kind of entity, such as `process` or `thermal`.
    pub kind: String,
    /// The entity that this one belongs to. The parent has a lower id, and may have ended in an
    /// earlier segment.
    pub parent: Option<EntityId>,
    /// When the entity was created, if that was during the recording.
    pub born_us: Option<i64>,
    /// When the entity ended, if that was in this segment. Its series end with it.
    pub ended_us: Option<i64>,
    /// The attributes as they were at the end of the segment.
    pub attributes: Attributes,
}

/// Series that are sampled together.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Group {
    /// The group's name, which is the same in every segment.
    pub name: String,
    /// The planned time between samples, if they are regular.
    pub interval_us: Option<i64>,
    /// The time of the last sample before this segment.
    pub previous_us: Option<i64>,
    /// The time of each sample, or *row*. The times never decrease, but may repeat.
    pub times_us: Vec<i64>,
}

/// How to interpret the values of a series.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SeriesKind {
    /// A value at a point in time, such as a temperature.
    Gauge,
    /// A running total, such as CPU time.
    Counter,
}

/// One metric of one entity. That pair identifies the series throughout a recording.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Series {
    /// The entity that is measured.
    pub entity: EntityId,
    /// An index into [`Segment::groups`].
    pub group: usize,
    /// The name of the metric, such as `cpu` or `rss`.
    pub metric: String,
    /// The unit of the values, such as `us` or `kib`.
    pub unit: String,
    /// Whether the series is a gauge or a counter.
    pub kind: SeriesKind,
    /// Where a counter started. `latest` minus this is the total that it counted before this
    /// segment.
    pub baseline: Option<Reading>,
    /// The last value before this segment, and the last time that it was known to hold.
    pub latest: Option<Reading>,
    /// Why the series is not being read at the start of the segment. The reason is empty if the
    /// series has not been read yet.
    pub gap: Option<Arc<str>>,
    /// The rows in which the series changed. Every other row equals the row before it.
    pub points: Vec<Point>,
}

/// A value at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    /// The time of the reading.
    pub time_us: i64,
    /// The value, in the unit of its series.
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
    /// The series was read, and has this value.
    Value(i64),
    /// A counter continues from this value. Its increase since the previous row is unknown.
    Reset(i64),
    /// The series is not read from this row on, for this reason.
    Gap(Arc<str>),
}

/// Something that happened at a point in time.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Event {
    /// The time of the event.
    pub time_us: i64,
    /// The kind of event, such as `exec` or `anchor`.
    pub kind: String,
    /// The entity that the event concerns, or `None` for the recording as a whole.
    pub entity: Option<EntityId>,
    /// The details of the event.
    pub attributes: Attributes,
}
