//! Bad captures whose checksums are right. Random damage would never get past those.

use std::collections::HashMap;

use tachograph_schema::{
    Attributes, Change, Item, Marker, MarkerBatch, Reader, Segment, SeriesKind, Stamp, Value, Verb,
    Writer,
};

use super::engine::Dice;

const HEADER_BYTES: usize = 56;
/// Where a header has its frame's length, its records' length, and the two checksums.
const LENGTHS_AT: usize = 40;

pub fn segments(capture: &[u8]) -> Vec<Segment> {
    let decode = |item| match item {
        Ok(Item::Segment(stored)) => stored.decode().unwrap(),
        _ => panic!("the seed is damaged"),
    };
    Reader::new(capture).map(decode).collect()
}

/// Changes the records or the header of one chunk.
pub fn resealed(dice: &mut Dice, mut capture: &[u8]) -> Vec<u8> {
    let mut chunks = Vec::new();
    while let Some(length) = capture.get(LENGTHS_AT..).and_then(<[u8]>::first_chunk) {
        let length = HEADER_BYTES + u32::from_le_bytes(*length) as usize;
        chunks.push(capture.split_off(..length).unwrap().to_vec());
    }
    let at = dice.below(chunks.len());
    let mut header = chunks[at][..LENGTHS_AT].to_vec();
    let mut records = zstd::decode_all(&chunks[at][HEADER_BYTES..]).unwrap_or_default();
    match dice.below(8) {
        0 => return dice.mutate(&chunks.concat()),
        1 => {
            let field = *dice.pick(&[16, 24, 32]);
            header[field..field + 8].copy_from_slice(&dice.extreme().to_le_bytes()[..8]);
        }
        2 | 3 => records = dice.mutate(&records),
        // This keeps the records' lengths true.
        _ => {
            let at = dice.below(records.len());
            records.iter_mut().skip(at).take(1).for_each(|byte| *byte = dice.below(256) as u8);
        }
    }
    let frame = zstd::bulk::compress(&records, 1).unwrap();
    header.extend(
        [frame.len() as u32, records.len() as u32, crc(&frame)].map(u32::to_le_bytes).concat(),
    );
    header.extend(crc(&header).to_le_bytes());
    chunks[at] = [header, frame].concat();
    chunks.concat()
}

fn crc(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

/// Passes values on, spoiling one in `rarity`.
struct Spoiler<'a> {
    dice: &'a mut Dice,
    rarity: usize,
    /// One bad column has the capture refused, which would hide every other fault in it.
    spares_columns: bool,
}

impl Spoiler<'_> {
    fn strikes(&mut self) -> bool {
        self.dice.one_in(self.rarity)
    }

    fn number(&mut self, number: i64) -> i64 {
        if self.strikes() { self.dice.extreme() as i64 } else { number }
    }

    fn attributes(&mut self, good: &Attributes) -> Attributes {
        if self.spares_columns && good.bytes("flags").is_some() {
            return good.clone();
        }
        good.iter().fold(Attributes::new(), |bad, (name, value)| match value {
            _ if self.strikes() && self.dice.one_in(3) => bad,
            Value::Int(number) => bad.with(name, self.number(*number)),
            Value::Bytes(bytes) if self.strikes() => bad.with(name, &*self.dice.mutate(bytes)),
            Value::Bytes(bytes) => bad.with(name, &**bytes),
        })
    }

    fn markers(&mut self, time_us: i64) -> Attributes {
        let mut batch = MarkerBatch::default();
        for step in 0..*self.dice.pick(&[0, 1, 2, 3, 5, 5, 8, 400]) {
            let count = Verb::Count(self.number(1) as u64);
            batch.push(Marker {
                verb: *self.dice.pick(&[Verb::Begin, Verb::End, Verb::Mark, count]),
                name: self.dice.pick(&["decode", "decode", "tokens", ""]).as_bytes(),
                id: self.dice.one_in(4).then_some(b"1"),
                time_us: self.number(time_us.saturating_add(step)),
                stamp: *self.dice.pick(&[Stamp::Writer, Stamp::Polled]),
                cpu_us: Some(self.number(time_us)).filter(|_| self.dice.one_in(2)),
            });
        }
        self.attributes(&batch.take())
    }
}

/// A few rows from one of `segments`, with times, values, names and markers that no machine gives.
pub fn absurd(dice: &mut Dice, segments: &[Segment]) -> Vec<u8> {
    let seed = dice.pick(segments);
    let (rarity, rows) = (*dice.pick(&[2, 8, 40, 400]), *dice.pick(&[1, 2, 5, 12, 30]));
    let step_us = *dice.pick(&[0, 1, 100_000, 1_000_000, 1_000_000, 60_000_000, 1 << 40, 1 << 54]);
    let sparseness = *dice.pick(&[1, 1, 2, 8]);
    let mut bad = Spoiler { spares_columns: !dice.one_in(10), dice, rarity };

    let mut now_us = bad.number(seed.start_us);
    let mut writer = Writer::new(1, now_us, bad.attributes(&seed.metadata)).unwrap();
    let groups = seed.groups.iter().map(|it| writer.group(&it.name, Some(bad.number(step_us))));
    let groups: Vec<_> = groups.collect();
    let mut entities = HashMap::new();
    for entity in &seed.entities {
        let parent = entity.parent.and_then(|parent| entities.get(&parent).copied());
        let born_us = entity.born_us.map(|_| bad.number(now_us));
        let about = bad.attributes(&entity.attributes);
        entities.insert(entity.id, writer.entity(&entity.kind, parent, born_us, about));
    }
    let mut series = Vec::new();
    for good in &seed.series {
        let (group, of) = (groups[good.group], entities[&good.entity]);
        let unit = if bad.strikes() { &bad.dice.pick(&seed.series).unit } else { &good.unit };
        let is_counter = (good.kind == SeriesKind::Counter) != (bad.strikes() && bad.strikes());
        let declare = if is_counter { Writer::counter } else { Writer::gauge };
        if bad.dice.one_in(sparseness) {
            series.push((declare(&mut writer, group, of, &good.metric, unit), good, bad.number(0)));
        }
    }

    let mut capture = Vec::new();
    for row in 0..rows {
        now_us = now_us.saturating_add(if bad.dice.one_in(8) { bad.number(0) } else { step_us });
        groups.iter().for_each(|&group| writer.sample(group, now_us));
        for &(id, good, offset) in &series {
            match good.points.get(row * good.points.len() / rows).map(|point| &point.change) {
                _ if bad.strikes() && bad.dice.one_in(4) => writer.gap(id, "spoiled"),
                Some(Change::Value(value)) => {
                    writer.set(id, bad.number(value.wrapping_add(offset)))
                }
                Some(_) => writer.reset(id, bad.number(0)),
                None => writer.set(id, good.latest.map_or(0, |it| it.value).wrapping_add(offset)),
            }
        }
        let kind = *bad.dice.pick(&["markers", "markers", "markers_restated"]);
        writer.event(now_us, kind, None, bad.markers(now_us));
        let events = &bad.dice.pick(segments).events;
        let event = bad.dice.pick(events);
        let of = event.entity.and_then(|entity| entities.get(&entity).copied());
        writer.event(bad.number(now_us), &event.kind, of, bad.attributes(&event.attributes));
        if bad.strikes() {
            writer.end(entities[&bad.dice.pick(&seed.entities).id], bad.number(now_us));
        }
        if bad.dice.one_in(12) {
            writer.end_segment();
            writer.seal(bad.number(now_us), &mut capture).unwrap();
        }
    }
    let how = if bad.dice.one_in(2) { "code" } else { "signal" };
    let exit = Attributes::new().with(how, bad.number(9));
    writer.event(now_us, "exit", None, exit);
    let close = if bad.dice.one_in(4) { Writer::seal } else { Writer::finish };
    close(&mut writer, bad.number(now_us), &mut capture).unwrap();
    capture
}
