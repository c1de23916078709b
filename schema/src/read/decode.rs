//! Decodes a segment's chunks into entities, series and events. Every index and time is checked.

use std::cell::Cell;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use zstd::bulk::Decompressor;

use super::scan::Chunk;
use crate::npu::NpuCalls;
use crate::stacks::SegmentStacks;
use crate::stacks::decode::{self as stack_decode, StackDecoder};
use crate::wire::record::{self, RawRecord, Record};
use crate::wire::{MAX_TIME_US, op, varint};
use crate::{
    Change, Entity, EntityId, Error, Event, Group, Point, Reading, Segment, Series, SeriesKind,
};

/// A few kilobytes can decompress to millions of items, so their memory is limited. A row or a step
/// costs 1, and a record, an attribute or a reason costs `RECORD_COST`.
const MAX_DECODE_COST: usize = 1 << 23;
const RECORD_COST: usize = 4;
/// Room for at most this many points in a segment is reserved before they are known to exist.
const MAX_EXPECTED_POINTS: usize = 1 << 18;

/// Also returns whether the segment has stack records.
pub fn segment(chunks: &[Chunk]) -> Result<(Segment, bool), Error> {
    let decoder = RecordDecoder::run(chunks, |_| true)?;
    decoder.check_whole_segment()?;
    Ok((decoder.segment, decoder.has_stacks))
}

pub fn events(chunks: &[Chunk]) -> Result<Vec<Event>, Error> {
    Ok(RecordDecoder::run(chunks, |kind| kind == record::Event::KIND)?.segment.events)
}

pub fn stacks(chunks: &[Chunk]) -> Result<Option<SegmentStacks>, Error> {
    let (mut settings, mut decoder) = (None, StackDecoder::default());
    for_each_record(chunks, |_, raw| match raw.kind {
        record::StackSettings::KIND => stack_decode::settings(raw).map(|it| settings = Some(it)),
        record::Stacks::KIND => {
            ensure(settings.is_some(), "stacks come before their settings")?;
            decoder.add(raw)
        }
        _ => Ok(()),
    })?;
    Ok(settings.map(|settings| SegmentStacks { settings, block: decoder.block }))
}

pub fn npu_calls(chunks: &[Chunk]) -> Result<NpuCalls, Error> {
    let mut calls = NpuCalls::default();
    for_each_record(chunks, |_, raw| match raw.kind {
        record::NpuCalls::KIND => calls.add_record(raw),
        _ => Ok(()),
    })?;
    Ok(calls)
}

/// Visits each record with the index of its chunk.
fn for_each_record(
    chunks: &[Chunk],
    mut visit: impl FnMut(usize, &RawRecord) -> Result<(), Error>,
) -> Result<(), Error> {
    thread_local! {
        /// Creating a decompressor costs as much as decompressing several chunks.
        static DECOMPRESSOR: Cell<Option<Decompressor<'static>>> = const { Cell::new(None) };
    }
    let mut decompressor = DECOMPRESSOR.take().map_or_else(Decompressor::new, Ok)?;
    let mut records = Vec::new();
    for (index, chunk) in chunks.iter().enumerate() {
        let length = chunk.header.record_bytes as usize;
        records.clear();
        records.reserve_exact(length);
        let decompressed = decompressor.decompress_to_buffer(&chunk.stored, &mut records);
        ensure(decompressed.ok() == Some(length), "it does not decompress to its length")?;
        let mut rest = records.as_slice();
        while !rest.is_empty() {
            visit(index, &RawRecord::take(&mut rest)?)?;
        }
    }
    DECOMPRESSOR.set(Some(decompressor));
    Ok(())
}

fn distinct<T: Ord>(keys: &mut [T]) -> bool {
    keys.sort_unstable();
    keys.is_sorted_by(|a, b| a < b)
}

#[derive(Default)]
struct DecodeCost(usize);

impl DecodeCost {
    fn add(&mut self, cost: usize) -> Result<(), Error> {
        self.0 = self.0.saturating_add(cost);
        if self.0 <= MAX_DECODE_COST { Ok(()) } else { Err(Error::SegmentTooLarge) }
    }
}

#[derive(Default)]
struct RecordDecoder {
    segment: Segment,
    has_opening: bool,
    has_stacks: bool,
    /// When the chunk that is being decoded was sealed.
    sealed_us: i64,
    /// The number of chunks from that one on.
    chunks_left: usize,
    /// How much of `MAX_EXPECTED_POINTS` has been used.
    expected_points: usize,
    cost: DecodeCost,
    entity_index: HashMap<u64, usize>,
    /// The last value of each series, which its next delta is added to.
    values: Vec<i64>,
}

impl RecordDecoder {
    /// Decodes the records whose kind `is_wanted`.
    fn run(chunks: &[Chunk], is_wanted: impl Fn(u64) -> bool) -> Result<Self, Error> {
        let mut decoder = RecordDecoder::default();
        for_each_record(chunks, |index, raw| {
            decoder.sealed_us = chunks[index].header.sealed_us;
            decoder.chunks_left = chunks.len() - index;
            if is_wanted(raw.kind) { decoder.apply(raw) } else { Ok(()) }
        })?;
        Ok(decoder)
    }

    fn check_whole_segment(&self) -> Result<(), Error> {
        ensure(self.has_opening, "a segment has no opening record")?;
        let Segment { groups, series, .. } = &self.segment;
        let mut names = Vec::from_iter(groups.iter().map(|group| &group.name));
        ensure(distinct(&mut names), "two groups have one name")?;
        // The series are mostly in the order of their entities already. Most of an entity's metrics
        // differ in length, which is quicker to compare than their text.
        let mut keys =
            Vec::from_iter(series.iter().map(|it| (it.entity, it.metric.len(), &it.metric)));
        keys.sort_by_key(|&(entity, ..)| entity);
        ensure(keys.chunk_by_mut(|a, b| a.0 == b.0).all(distinct), "an entity has a metric twice")
    }

    fn apply(&mut self, raw: &RawRecord) -> Result<(), Error> {
        self.cost.add(RECORD_COST)?;
        match raw.kind {
            record::Opening::KIND => {
                let record::Opening { start_us, metadata } = raw.decode()?;
                ensure(!self.has_opening, "a segment has two opening records")?;
                self.cost.add(RECORD_COST * metadata.0.len())?;
                (self.segment.start_us, self.segment.metadata) = (time(start_us)?, metadata);
                self.has_opening = true;
            }
            record::Group::KIND => {
                let record::Group { name, interval_us, previous_us } = raw.decode()?;
                self.segment.groups.push(Group {
                    name,
                    interval_us: interval_us.map(time).transpose()?,
                    previous_us: previous_us.map(time).transpose()?,
                    times_us: Vec::new(),
                });
            }
            record::Entity::KIND => self.entity(raw.decode()?)?,
            record::Series::KIND => self.series(raw.decode()?)?,
            record::Samples::KIND => self.samples(raw.decode()?)?,
            record::Event::KIND => {
                let record::Event { time_us, kind, entity, attributes } = raw.decode()?;
                self.cost.add(RECORD_COST * attributes.0.len())?;
                self.segment.events.push(Event {
                    time_us: time(time_us)?,
                    kind: kind.to_owned(),
                    entity: entity.map(EntityId),
                    attributes,
                });
            }
            record::Ended::KIND => {
                let record::Ended { entity, time_us } = raw.decode()?;
                let index = self.index_of_entity(entity)?;
                let earlier = self.segment.entities[index].ended_us.replace(time(time_us)?);
                ensure(earlier.is_none(), "an entity ends twice")?;
            }
            kind if raw.must_understand => return Err(Error::UnknownRecord(kind)),
            record::StackSettings::KIND | record::Stacks::KIND => self.has_stacks = true,
            record::NpuCalls::KIND => {}
            _ => self.segment.skipped_records += 1,
        }
        Ok(())
    }

    fn index_of_entity(&self, entity: u64) -> Result<usize, Error> {
        self.entity_index.get(&entity).copied().ok_or(Error::Malformed("an entity is not declared"))
    }

    fn entity(&mut self, record: record::Entity) -> Result<(), Error> {
        // This ensures that a chain of parents has no cycle.
        ensure(record.parent < Some(record.id), "an entity is older than its parent")?;
        self.cost.add(RECORD_COST * record.attributes.0.len())?;
        let entities = &mut self.segment.entities;
        let index = *self.entity_index.entry(record.id).or_insert(entities.len());
        match entities.get_mut(index) {
            Some(known) => known.attributes = record.attributes,
            None => entities.push(Entity {
                id: EntityId(record.id),
                kind: record.kind,
                parent: record.parent.map(EntityId),
                born_us: record.born_us.map(time).transpose()?,
                ended_us: None,
                attributes: record.attributes,
            }),
        }
        Ok(())
    }

    fn series(&mut self, record: record::Series) -> Result<(), Error> {
        self.index_of_entity(record.entity)?;
        let group = record.group as usize;
        ensure(group < self.segment.groups.len(), "a group is not declared")?;
        let reading = |(time_us, value)| time(time_us).map(|time_us| Reading { time_us, value });
        self.values.push(record.latest.map_or(0, |(_, value)| value));
        self.segment.series.push(Series {
            entity: EntityId(record.entity),
            group,
            metric: record.metric.to_owned(),
            unit: record.unit.to_owned(),
            kind: if record.counter { SeriesKind::Counter } else { SeriesKind::Gauge },
            baseline: record.baseline.map(reading).transpose()?,
            latest: record.latest.map(reading).transpose()?,
            gap: record.gap.map(Arc::from),
            points: Vec::new(),
        });
        Ok(())
    }

    fn samples(&mut self, record: record::Samples) -> Result<(), Error> {
        let record::Samples { group, times, mut columns, steps, values, reasons } = record;
        let group_index = group as usize;
        let group = self.segment.groups.get_mut(group_index);
        let group = group.ok_or(Error::Malformed("a group is not declared"))?;
        let first_row = group.times_us.len();
        self.cost.add(varint::count(times) + varint::count(steps) + RECORD_COST * reasons.len())?;
        append_times(group, times)?;
        ensure(group.times_us.last() <= Some(&self.sealed_us), "a sample is later than its chunk")?;
        let reasons = reasons.into_iter().map(Arc::from).collect();
        let mut points =
            PointReader { steps, values, reasons, rows: first_row..group.times_us.len() };

        let mut next_column = 0;
        while !columns.is_empty() {
            let column = advance(&mut next_column, varint::take_usually_one_byte(&mut columns)?);
            let series = self.segment.series.get_mut(column);
            let series = series.filter(|series| series.group == group_index);
            let series = series.ok_or(Error::Malformed("a series is not declared in its group"))?;
            let count = varint::take_usually_one_byte(&mut columns)?;
            // A series that changes in most rows usually goes on doing so. Making room for that
            // once saves copying its points as they grow.
            let rows = points.rows.len();
            let expected = (rows + 1).saturating_mul(self.chunks_left);
            if series.points.is_empty()
                && count > rows as u64 / 2
                && expected <= MAX_EXPECTED_POINTS - self.expected_points
            {
                self.expected_points += expected;
                series.points.reserve_exact(expected);
            }
            points.read(count, &mut self.values[column], &mut series.points)?;
        }
        ensure(points.steps.is_empty() && points.values.is_empty(), "values belong to no series")
    }
}

/// Reads the changes in one record of samples, for one series after another.
struct PointReader<'a> {
    steps: &'a [u8],
    values: &'a [u8],
    reasons: Vec<Arc<str>>,
    /// The rows that the record adds to its group.
    rows: Range<usize>,
}

impl PointReader<'_> {
    /// Appends the next `count` changes to the `points` of a series whose last value is `latest`.
    #[inline(never)]
    fn read(&mut self, count: u64, latest: &mut i64, points: &mut Vec<Point>) -> Result<(), Error> {
        points.reserve(self.steps.len().min(usize::try_from(count).unwrap_or(usize::MAX)));
        // The loop works on copies, which can stay in registers.
        let (mut steps, mut values, mut value) = (self.steps, self.values, *latest);
        let mut next_row = self.rows.start;
        for _ in 0..count {
            let step = varint::take_usually_one_byte(&mut steps)?;
            let row = advance(&mut next_row, step >> op::BITS);
            ensure(row < self.rows.end, "a value has no row")?;
            let operand = varint::take_usually_short(&mut values)?;
            let op = step & ((1 << op::BITS) - 1);
            if op == op::VALUE {
                value = value.wrapping_add(varint::to_signed(operand));
                // Unlike `push`, this builds the point in its place rather than copying it there.
                points.extend(std::iter::once_with(|| Point { row, change: Change::Value(value) }));
            } else if op == op::RESET {
                value = value.wrapping_add(varint::to_signed(operand));
                points.push(Point { row, change: Change::Reset(value) });
            } else {
                ensure(op == op::GAP, "a step is of no known kind")?;
                let reason = self.reasons.get(advance(&mut 0, operand));
                let reason = reason.ok_or(Error::Malformed("a gap has no reason"))?;
                points.push(Point { row, change: Change::Gap(reason.clone()) });
            }
        }
        (self.steps, self.values, *latest) = (steps, values, value);
        Ok(())
    }
}

fn append_times(group: &mut Group, mut times: &[u8]) -> Result<(), Error> {
    let (mut previous_us, mut step): (Option<i64>, i64) = (None, 0);
    while !times.is_empty() {
        let time_us = time(match previous_us {
            None => varint::take_signed(&mut times)?,
            Some(previous_us) => previous_us.wrapping_add(add_delta(&mut step, &mut times)?),
        })?;
        let before = group.times_us.last().copied().or(group.previous_us);
        ensure(before <= Some(time_us), "sample times run backwards")?;
        group.times_us.push(time_us);
        previous_us = Some(time_us);
    }
    Ok(())
}

#[inline]
fn add_delta(value: &mut i64, deltas: &mut &[u8]) -> Result<i64, Error> {
    *value = value.wrapping_add(varint::to_signed(varint::take_usually_short(deltas)?));
    Ok(*value)
}

/// Returns the index that is `skipped` places past `next`, and moves `next` beyond it.
#[inline]
fn advance(next: &mut usize, skipped: u64) -> usize {
    let index = next.saturating_add(usize::try_from(skipped).unwrap_or(usize::MAX));
    *next = index.saturating_add(1);
    index
}

fn time(time_us: i64) -> Result<i64, Error> {
    ensure((-MAX_TIME_US..=MAX_TIME_US).contains(&time_us), "a time is out of range")?;
    Ok(time_us)
}

#[inline]
fn ensure(condition: bool, message: &'static str) -> Result<(), Error> {
    if condition { Ok(()) } else { Err(Error::Malformed(message)) }
}
