//! Decodes a segment's chunks into entities, series and events. Every index and time is checked.

use std::collections::HashMap;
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

pub fn segment(chunks: &[Chunk]) -> Result<Segment, Error> {
    let decoder = RecordDecoder::run(chunks, |_| true)?;
    ensure(decoder.has_opening, "a segment has no opening record")?;
    let Segment { groups, series, .. } = &decoder.segment;
    ensure(distinct(groups.iter().map(|group| &group.name)), "two groups have one name")?;
    let keys = series.iter().map(|series| (series.entity, &series.metric));
    ensure(distinct(keys), "an entity has a metric twice")?;
    Ok(decoder.segment)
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

fn for_each_record(
    chunks: &[Chunk],
    mut visit: impl FnMut(&Chunk, &RawRecord) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut decompressor = Decompressor::new()?;
    for chunk in chunks {
        let length = chunk.header.record_bytes as usize;
        let records = decompressor.decompress(&chunk.stored, length).ok();
        let records = records.filter(|records| records.len() == length);
        let records = records.ok_or(Error::Malformed("it does not decompress to its length"))?;
        let mut rest = records.as_slice();
        while !rest.is_empty() {
            visit(chunk, &RawRecord::take(&mut rest)?)?;
        }
    }
    Ok(())
}

fn distinct<T: Ord>(keys: impl Iterator<Item = T>) -> bool {
    let mut keys: Vec<T> = keys.collect();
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
    /// When the chunk that is being decoded was sealed.
    sealed_us: i64,
    cost: DecodeCost,
    entity_index: HashMap<u64, usize>,
    /// The last value of each series, which its next delta is added to.
    values: Vec<i64>,
}

impl RecordDecoder {
    /// Decodes the records whose kind `is_wanted`.
    fn run(chunks: &[Chunk], is_wanted: impl Fn(u64) -> bool) -> Result<Self, Error> {
        let mut decoder = RecordDecoder::default();
        for_each_record(chunks, |chunk, raw| {
            decoder.sealed_us = chunk.header.sealed_us;
            if is_wanted(raw.kind) { decoder.apply(raw) } else { Ok(()) }
        })?;
        Ok(decoder)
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
            record::StackSettings::KIND | record::Stacks::KIND | record::NpuCalls::KIND => {}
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
        let record::Samples { group, times, mut columns, mut steps, mut values, reasons } = record;
        let group_index = group as usize;
        let group = self.segment.groups.get_mut(group_index);
        let group = group.ok_or(Error::Malformed("a group is not declared"))?;
        let first_row = group.times_us.len();
        self.cost.add(varint::count(times) + varint::count(steps) + RECORD_COST * reasons.len())?;
        append_times(group, times)?;
        ensure(group.times_us.last() <= Some(&self.sealed_us), "a sample is later than its chunk")?;
        let reasons: Vec<Arc<str>> = reasons.into_iter().map(Arc::from).collect();

        let mut next_column = 0;
        while !columns.is_empty() {
            let column = advance(&mut next_column, varint::take(&mut columns)?);
            let series = self.segment.series.get_mut(column);
            let series = series.filter(|series| series.group == group_index);
            let series = series.ok_or(Error::Malformed("a series is not declared in its group"))?;
            let value = &mut self.values[column];
            let mut next_row = first_row;
            for _ in 0..varint::take(&mut columns)? {
                let step = varint::take(&mut steps)?;
                let row = advance(&mut next_row, step >> op::BITS);
                ensure(row < group.times_us.len(), "a value has no row")?;
                let change = match step & ((1 << op::BITS) - 1) {
                    op::VALUE => Change::Value(add_delta(value, &mut values)?),
                    op::RESET => Change::Reset(add_delta(value, &mut values)?),
                    op::GAP => {
                        let reason = reasons.get(advance(&mut 0, varint::take(&mut values)?));
                        Change::Gap(reason.ok_or(Error::Malformed("a gap has no reason"))?.clone())
                    }
                    _ => return Err(Error::Malformed("a step is of no known kind")),
                };
                series.points.push(Point { row, change });
            }
        }
        ensure(steps.is_empty() && values.is_empty(), "values belong to no series")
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
    *value = value.wrapping_add(varint::take_signed(deltas)?);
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
