//! Builds a capture in memory, one chunk at a time. The caller stores the chunks.

mod chunks;
mod columns;
mod live;
mod markers;

use std::collections::BTreeMap;

use self::chunks::ChunkBuilder;
use self::columns::ColumnBuffers;
use self::live::{LiveGroup, LiveSeries};
pub use self::markers::MarkerBatch;
use crate::catalogue::{EntityKind, Metric};
use crate::npu::encode::NpuCallEncoder;
use crate::npu::{LostCalls, NpuCall};
use crate::stacks::encode::SegmentStackEncoder;
use crate::stacks::{StackBlock, StackSettings};
use crate::wire::{clamp_time, record};
use crate::{Attributes, EntityId, Error, SeriesKind};

/// A chunk of this size should be sealed without waiting for the next flush.
const FULL_CHUNK_BYTES: usize = 128 << 10;

/// A group of series that are sampled together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupId(u32);

/// A handle to a series. Once its entity has ended, writes to it are ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SeriesId {
    slot: u32,
    serial: u64,
}

struct LiveEntity {
    record: record::Entity,
    series_slots: Vec<u32>,
}

/// Encodes one recording. Its memory use depends only on the live entities, and a steady sample
/// allocates nothing.
///
/// Times are microseconds on one monotonic clock, and are clamped to ±2⁵⁶.
pub struct Writer {
    opening: record::Opening,
    groups: Vec<LiveGroup>,
    entities: BTreeMap<u64, LiveEntity>,
    series: Vec<Option<LiveSeries>>,
    free_slots: Vec<u32>,
    last_entity: u64,
    last_serial: u64,
    /// The last value encoded for each column of the segment.
    written: Vec<i64>,
    buffers: ColumnBuffers,
    stacks: Option<Box<SegmentStackEncoder>>,
    npu_calls: Option<Box<NpuCallEncoder>>,
    chunks: ChunkBuilder,
}

impl Writer {
    /// Starts a recording. `recording` is a random number that distinguishes it from all others.
    pub fn new(recording: u64, start_us: i64, metadata: Attributes) -> Result<Self, Error> {
        let start_us = clamp_time(start_us);
        Ok(Writer {
            opening: record::Opening { start_us, metadata },
            groups: Vec::new(),
            entities: BTreeMap::new(),
            series: Vec::new(),
            free_slots: Vec::new(),
            last_entity: 0,
            last_serial: 0,
            written: Vec::new(),
            buffers: ColumnBuffers::default(),
            stacks: None,
            npu_calls: None,
            chunks: ChunkBuilder::new(recording, start_us)?,
        })
    }

    /// Returns the group with that name, and declares it if it is new.
    pub fn group(&mut self, name: &str, interval_us: Option<i64>) -> GroupId {
        if let Some(known) = self.groups.iter().position(|group| group.record.name == name) {
            return GroupId(known as u32);
        }
        let interval_us = interval_us.map(clamp_time);
        let record = record::Group { name: name.to_owned(), interval_us, previous_us: None };
        record::put(self.records(), &record);
        self.groups.push(LiveGroup::new(record));
        GroupId(self.groups.len() as u32 - 1)
    }

    /// Declares an entity. Give `born_us` only if the entity was created during the recording. Its
    /// counters then count from zero at that time, and otherwise from their first reading.
    #[inline]
    pub fn declare_entity(
        &mut self,
        kind: EntityKind,
        parent: Option<EntityId>,
        born_us: Option<i64>,
        attributes: Attributes,
    ) -> EntityId {
        self.entity(kind.name(), parent, born_us, attributes)
    }

    /// Declares a series of a live entity. If the entity already has the metric, this returns the
    /// existing series.
    #[inline]
    pub fn declare_series(&mut self, group: GroupId, entity: EntityId, metric: Metric) -> SeriesId {
        let is_counter = metric.kind() == SeriesKind::Counter;
        self.declare(group, entity, metric.name(), metric.unit().name(), is_counter)
    }

    /// Like [`declare_entity`](Self::declare_entity), for tests that need a kind of any name.
    pub fn entity(
        &mut self,
        kind: &str,
        parent: Option<EntityId>,
        born_us: Option<i64>,
        attributes: Attributes,
    ) -> EntityId {
        self.last_entity += 1;
        let (id, born_us) = (self.last_entity, born_us.map(clamp_time));
        let parent = parent.map(|parent| parent.0).filter(|&parent| parent < id);
        let record = record::Entity { id, kind: kind.to_owned(), parent, born_us, attributes };
        record::put(self.records(), &record);
        self.entities.insert(id, LiveEntity { record, series_slots: Vec::new() });
        EntityId(id)
    }

    /// Adds to or replaces attributes of a live entity. Nothing is written if none changes.
    pub fn update(&mut self, entity: EntityId, changes: Attributes) {
        self.open_chunk();
        let Some(LiveEntity { record, .. }) = self.entities.get_mut(&entity.0) else { return };
        let before = record.attributes.clone();
        for (name, value) in changes.iter() {
            record.attributes.set(name, value.clone());
        }
        if record.attributes != before {
            record::put(&mut self.chunks.records, record);
        }
    }

    /// Ends an entity and its series. Its children stay alive until they are ended too.
    pub fn end(&mut self, entity: EntityId, time_us: i64) {
        self.open_chunk();
        let Some(ended) = self.entities.remove(&entity.0) else { return };
        for slot in ended.series_slots {
            self.series[slot as usize] = None;
            self.free_slots.push(slot);
        }
        record::put(
            self.records(),
            &record::Ended { entity: entity.0, time_us: clamp_time(time_us) },
        );
    }

    /// Like [`declare_series`](Self::declare_series), for tests that need a gauge of any name.
    pub fn gauge(
        &mut self,
        group: GroupId,
        entity: EntityId,
        metric: &str,
        unit: &str,
    ) -> SeriesId {
        self.declare(group, entity, metric, unit, false)
    }

    /// Like [`declare_series`](Self::declare_series), for tests that need a counter of any name.
    pub fn counter(
        &mut self,
        group: GroupId,
        entity: EntityId,
        metric: &str,
        unit: &str,
    ) -> SeriesId {
        self.declare(group, entity, metric, unit, true)
    }

    /// Opens a row of a group. A series that is not written to keeps its state.
    pub fn sample(&mut self, group: GroupId, time_us: i64) {
        self.open_chunk();
        self.groups[group.0 as usize].open_row(clamp_time(time_us));
    }

    /// Gives a series its value in the open row of its group.
    ///
    /// Within a row, a value replaces a value, and anything replaces a gap. Any other second
    /// change to a series opens another row at the same time, so that neither is lost.
    pub fn set(&mut self, series: SeriesId, value: i64) {
        if let Some((series, group, time_us)) = self.in_open_row(series) {
            group.set(series, time_us, value);
        }
    }

    /// Records that a counter continues from `value`, which is unrelated to its previous value.
    pub fn reset(&mut self, series: SeriesId, value: i64) {
        if let Some((series, group, time_us)) = self.in_open_row(series) {
            group.reset(series, time_us, value);
        }
    }

    /// Records that a series is not read, from the open row until it is next given a value.
    pub fn gap(&mut self, series: SeriesId, reason: &str) {
        if let Some((series, group, time_us)) = self.in_open_row(series) {
            group.gap(series, time_us, reason);
        }
    }

    /// Records an event, which may have happened earlier.
    pub fn event(
        &mut self,
        time_us: i64,
        kind: &str,
        entity: Option<EntityId>,
        attributes: Attributes,
    ) {
        let (time_us, entity) = (clamp_time(time_us), entity.map(|entity| entity.0));
        record::put(self.records(), &record::Event { time_us, kind, entity, attributes });
    }

    /// Records that stacks are sampled, and how. Every later segment repeats this.
    pub fn stack_settings(&mut self, settings: StackSettings) {
        self.open_chunk();
        let out = &mut self.chunks.records;
        match &mut self.stacks {
            Some(stacks) => stacks.set_settings(settings, out),
            None => self.stacks = Some(Box::new(SegmentStackEncoder::new(settings, out))),
        }
    }

    /// Records stack samples. They are ignored until the [settings](Self::stack_settings) have been
    /// given. A block that the segment has no room for is counted as lost.
    pub fn stacks(&mut self, block: &StackBlock) {
        self.open_chunk();
        if self.stacks.as_mut().is_some_and(|stacks| !stacks.append(block)) {
            self.end_segment();
        }
    }

    /// Records a call to the NPU's driver or runtime. The caller must seal the chunk once it
    /// [is full](Self::is_full), or within 200,000 further calls.
    pub fn npu_call(&mut self, call: &NpuCall) {
        self.open_chunk();
        self.npu_calls.get_or_insert_default().add(call);
    }

    /// Counts NPU calls that could not be recorded.
    pub fn lost_npu_calls(&mut self, lost: LostCalls) {
        self.open_chunk();
        self.npu_calls.get_or_insert_default().add_lost(lost);
    }

    /// Whether the chunk has grown so large that it should be sealed early.
    pub fn is_full(&self) -> bool {
        let rows: usize = self.groups.iter().map(|group| group.rows.bytes()).sum();
        let stacks = self.stacks.as_ref().map_or(0, |stacks| stacks.pending_bytes());
        let npu_calls = self.npu_calls.as_ref().map_or(0, |calls| calls.pending_bytes());
        self.chunks.records.len() + rows + stacks + npu_calls >= FULL_CHUNK_BYTES
    }

    /// Whether the chunk that the next [`seal`](Self::seal) gives will start a segment.
    /// A file may begin with such a chunk, and the caller's own state should be restated in it.
    pub fn starts_segment(&self) -> bool {
        self.chunks.opened.unwrap_or(self.chunks.segment_due)
    }

    /// Starts a segment as soon as possible: with this chunk if nothing has been written to it
    /// yet, else with the next. Call it after losing a chunk, and before changing files.
    pub fn end_segment(&mut self) {
        self.chunks.segment_due = true;
    }

    /// Appends everything that was written since the last chunk to `out`, as one chunk. After an
    /// error that data is lost, and the writer continues with a new segment.
    pub fn seal(&mut self, now_us: i64, out: &mut Vec<u8>) -> Result<(), Error> {
        self.close_chunk(now_us, false, out)
    }

    /// Like [`seal`](Self::seal), and marks the recording as having ended cleanly.
    pub fn finish(&mut self, now_us: i64, out: &mut Vec<u8>) -> Result<(), Error> {
        self.close_chunk(now_us, true, out)
    }

    fn declare(
        &mut self,
        group: GroupId,
        entity: EntityId,
        metric: &str,
        unit: &str,
        counter: bool,
    ) -> SeriesId {
        self.open_chunk();
        self.last_serial += 1;
        let serial = self.last_serial;
        let Some(owner) = self.entities.get_mut(&entity.0) else {
            return SeriesId { slot: u32::MAX, serial };
        };
        for &slot in &owner.series_slots {
            if let Some(known) = &self.series[slot as usize]
                && *known.metric == *metric
            {
                return SeriesId { slot, serial: known.serial };
            }
        }
        let start = owner.record.born_us.filter(|_| counter).map(|born_us| (born_us, 0));
        let mut series = LiveSeries {
            serial,
            group: group.0,
            entity: entity.0,
            metric: metric.into(),
            unit: unit.into(),
            counter,
            baseline: start,
            is_baseline_latest: false,
            latest: start,
            gap: Some("".into()),
            column: 0,
            last_cell: usize::MAX,
        };
        series.declare(&mut self.written, &mut self.chunks.records);
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.series.push(None);
            self.series.len() as u32 - 1
        });
        self.series[slot as usize] = Some(series);
        owner.series_slots.push(slot);
        SeriesId { slot, serial }
    }

    /// A live series with its group, and the time of that group's open row. If a chunk was
    /// sealed since the row was opened, the row is opened again at the same time.
    fn in_open_row(&mut self, id: SeriesId) -> Option<(&mut LiveSeries, &mut LiveGroup, i64)> {
        self.open_chunk();
        let series = self.series.get_mut(id.slot as usize)?.as_mut();
        let series = series.filter(|series| series.serial == id.serial)?;
        let group = &mut self.groups[series.group as usize];
        let time_us = group.record.previous_us.unwrap_or(self.opening.start_us);
        if group.rows.is_empty() {
            group.open_row(time_us);
        }
        Some((series, group, time_us))
    }

    fn records(&mut self) -> &mut Vec<u8> {
        self.open_chunk();
        &mut self.chunks.records
    }

    /// This must be called before any change of state, so that a new segment restates the state
    /// from before the change.
    #[inline]
    fn open_chunk(&mut self) {
        if self.chunks.opened.is_none() {
            let starts_segment = std::mem::take(&mut self.chunks.segment_due);
            self.chunks.opened = Some(starts_segment);
            if starts_segment {
                self.restate();
            }
        }
    }

    #[cold]
    fn restate(&mut self) {
        let out = &mut self.chunks.records;
        record::put(out, &self.opening);
        self.groups.iter().for_each(|group| record::put(out, &group.record));
        self.entities.values().for_each(|entity| record::put(out, &entity.record));
        self.written.clear();
        for series in self.series.iter_mut().flatten() {
            series.extend_latest_to(self.groups[series.group as usize].record.previous_us);
            series.declare(&mut self.written, out);
        }
        if let Some(stacks) = &mut self.stacks {
            stacks.start_segment(out);
        }
    }

    fn close_chunk(&mut self, now_us: i64, is_last: bool, out: &mut Vec<u8>) -> Result<(), Error> {
        self.open_chunk();
        for (index, group) in self.groups.iter_mut().enumerate() {
            if !group.rows.is_empty() {
                let records = &mut self.chunks.records;
                group.rows.drain(index as u32, &mut self.written, &mut self.buffers, records);
            }
        }
        if let Some(stacks) = &mut self.stacks {
            stacks.drain(&mut self.chunks.records);
        }
        if let Some(calls) = &mut self.npu_calls {
            calls.drain(&mut self.chunks.records);
        }
        // The caller may have read its clock before the last sample was taken.
        let last_rows = self.groups.iter().filter_map(|group| group.record.previous_us);
        self.chunks.seal(last_rows.fold(clamp_time(now_us), i64::max), is_last, out)
    }
}
