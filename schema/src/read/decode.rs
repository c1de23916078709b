//! From a segment's chunks to its entities, series and events. Every index and time is checked.

use std::collections::HashMap;
use std::sync::Arc;

use zstd::bulk::Decompressor;

use super::scan::Chunk;
use crate::wire::record::{self, Framed, Record};
use crate::wire::{MAX_TIME_US, op, varint};
use crate::{
    Change, Entity, EntityId, Error, Event, Group, Point, Reading, Segment, Series, SeriesKind,
};

/// A few kilobytes can decompress to millions of things. Each has a weight that follows its
/// size in memory: 1 for a row or a step, and more for a record, an attribute or a reason.
const MAX_WEIGHT: usize = 1 << 23;
const HEAVY: usize = 4;

pub fn segment(chunks: &[Chunk]) -> Result<Segment, Error> {
    let decoder = Decoder::run(chunks, |_| true)?;
    ensure(decoder.opened, "a segment has no opening record")?;
    let Segment { groups, series, .. } = &decoder.segment;
    ensure(distinct(groups.iter().map(|group| &group.name)), "two groups have one name")?;
    let keys = series.iter().map(|series| (series.entity, &series.metric));
    ensure(distinct(keys), "an entity has a metric twice")?;
    Ok(decoder.segment)
}

pub fn events(chunks: &[Chunk]) -> Result<Vec<Event>, Error> {
    Ok(Decoder::run(chunks, |kind| kind == record::Event::KIND)?.segment.events)
}

fn distinct<T: Ord>(keys: impl Iterator<Item = T>) -> bool {
    let mut keys: Vec<T> = keys.collect();
    keys.sort_unstable();
    keys.is_sorted_by(|a, b| a < b)
}

#[derive(Default)]
struct Weight(usize);

impl Weight {
    fn add(&mut self, weight: usize) -> Result<(), Error> {
        self.0 = self.0.saturating_add(weight);
        if self.0 <= MAX_WEIGHT { Ok(()) } else { Err(Error::SegmentTooLarge) }
    }
}

#[derive(Default)]
struct Decoder {
    segment: Segment,
    opened: bool,
    /// Of the chunk that is being decoded.
    sealed_us: i64,
    weight: Weight,
    entity_index: HashMap<u64, usize>,
    /// The last value of each series, which its next delta is added to.
    values: Vec<i64>,
}

impl Decoder {
    /// Takes in the records whose kind is `wanted`.
    fn run(chunks: &[Chunk], wanted: impl Fn(u64) -> bool) -> Result<Self, Error> {
        let mut decoder = Decoder::default();
        let mut decompressor = Decompressor::new()?;
        for chunk in chunks {
            let length = chunk.header.record_bytes as usize;
            let records = decompressor.decompress(&chunk.stored, length).ok();
            let records = records.filter(|records| records.len() == length);
            let records =
                records.ok_or(Error::Malformed("it does not decompress to its length"))?;
            decoder.sealed_us = chunk.header.sealed_us;
            let mut rest = records.as_slice();
            while !rest.is_empty() {
                let framed = Framed::take(&mut rest)?;
                if wanted(framed.kind) {
                    decoder.apply(&framed)?;
                }
            }
        }
        Ok(decoder)
    }

    fn apply(&mut self, framed: &Framed) -> Result<(), Error> {
        self.weight.add(HEAVY)?;
        match framed.kind {
            record::Opening::KIND => {
                let record::Opening { start_us, metadata } = framed.decode()?;
                ensure(!self.opened, "a segment has two opening records")?;
                self.weight.add(HEAVY * metadata.0.len())?;
                (self.segment.start_us, self.segment.metadata) = (time(start_us)?, metadata);
                self.opened = true;
            }
            record::Group::KIND => {
                let record::Group { name, interval_us, previous_us } = framed.decode()?;
                self.segment.groups.push(Group {
                    name,
                    interval_us: interval_us.map(time).transpose()?,
                    previous_us: previous_us.map(time).transpose()?,
                    times_us: Vec::new(),
                });
            }
            record::Entity::KIND => self.entity(framed.decode()?)?,
            record::Series::KIND => self.series(framed.decode()?)?,
            record::Samples::KIND => self.samples(framed.decode()?)?,
            record::Event::KIND => {
                let record::Event { time_us, kind, entity, attributes } = framed.decode()?;
                self.weight.add(HEAVY * attributes.0.len())?;
                self.segment.events.push(Event {
                    time_us: time(time_us)?,
                    kind: kind.to_owned(),
                    entity: entity.map(EntityId),
                    attributes,
                });
            }
            record::Ended::KIND => {
                let record::Ended { entity, time_us } = framed.decode()?;
                let index = self.declared(entity)?;
                let earlier = self.segment.entities[index].ended_us.replace(time(time_us)?);
                ensure(earlier.is_none(), "an entity ends twice")?;
            }
            kind if framed.must_understand => return Err(Error::UnknownRecord(kind)),
            _ => self.segment.skipped_records += 1,
        }
        Ok(())
    }

    fn declared(&self, entity: u64) -> Result<usize, Error> {
        self.entity_index.get(&entity).copied().ok_or(Error::Malformed("an entity is not declared"))
    }

    fn entity(&mut self, record: record::Entity) -> Result<(), Error> {
        // So that nobody who follows parents can go round in a circle.
        ensure(record.parent < Some(record.id), "an entity is older than its parent")?;
        self.weight.add(HEAVY * record.attributes.0.len())?;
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
        self.declared(record.entity)?;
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
        self.weight.add(varint::count(times) + varint::count(steps) + HEAVY * reasons.len())?;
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

/// The index that lies `skipped` past `next`, which then moves beyond it.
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
fn ensure(holds: bool, otherwise: &'static str) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::Malformed(otherwise)) }
}
