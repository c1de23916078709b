//! Generates corrupted captures with valid checksums, which random damage would never have.

use std::collections::HashMap;

use tachograph_schema::catalogue::WAITS_GROUP;
use tachograph_schema::npu::{CallKind, JobDetails, METADATA_KEY, NpuCall};
use tachograph_schema::stacks::{
    Frame, FrameKind, SampleKind, StackBlock, StackBlockBuilder, StackSample, StackSettings,
    ThreadState,
};
use tachograph_schema::{
    Attributes, Change, Item, Marker, MarkerBatch, Reader, Segment, SeriesKind, Stamp, Value, Verb,
    Writer,
};

use super::harness::InputGenerator;

const HEADER_BYTES: usize = 56;
/// The offset in a chunk header of the frame's length, the records' length and the two checksums.
const LENGTHS_OFFSET: usize = 40;

pub fn segments(capture: &[u8]) -> Vec<Segment> {
    let decode = |item| match item {
        Ok(Item::Segment(stored)) => stored.decode().unwrap(),
        _ => panic!("the seed is damaged"),
    };
    Reader::new(capture).map(decode).collect()
}

/// Changes the records or the header of one chunk, and recomputes its checksums.
pub fn corrupt_chunk(generator: &mut InputGenerator, mut capture: &[u8]) -> Vec<u8> {
    let mut chunks = Vec::new();
    while let Some(length) = capture.get(LENGTHS_OFFSET..).and_then(<[u8]>::first_chunk) {
        let length = HEADER_BYTES + u32::from_le_bytes(*length) as usize;
        chunks.push(capture.split_off(..length).unwrap().to_vec());
    }
    let at = generator.below(chunks.len());
    let mut header = chunks[at][..LENGTHS_OFFSET].to_vec();
    let mut records = zstd::decode_all(&chunks[at][HEADER_BYTES..]).unwrap_or_default();
    match generator.below(8) {
        0 => return generator.mutate(&chunks.concat()),
        1 => {
            let field = *generator.pick(&[16, 24, 32]);
            header[field..field + 8]
                .copy_from_slice(&generator.boundary_integer().to_le_bytes()[..8]);
        }
        2 | 3 => records = generator.mutate(&records),
        // This keeps the records' lengths correct.
        _ => {
            let at = generator.below(records.len());
            records.iter_mut().skip(at).take(1).for_each(|byte| *byte = generator.below(256) as u8);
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

/// Copies values, and corrupts one in `corruption_odds`.
struct Corruptor<'a> {
    generator: &'a mut InputGenerator,
    corruption_odds: usize,
    /// One invalid marker column makes the reader reject the capture, which would hide other faults.
    preserves_marker_columns: bool,
}

impl Corruptor<'_> {
    fn should_corrupt(&mut self) -> bool {
        self.generator.one_in(self.corruption_odds)
    }

    fn number(&mut self, number: i64) -> i64 {
        if self.should_corrupt() { self.generator.boundary_integer() as i64 } else { number }
    }

    fn attributes(&mut self, good: &Attributes) -> Attributes {
        if self.preserves_marker_columns && good.bytes("flags").is_some() {
            return good.clone();
        }
        good.iter().fold(Attributes::new(), |bad, (name, value)| match value {
            _ if self.should_corrupt() && self.generator.one_in(3) => bad,
            Value::Int(number) => bad.with(name, self.number(*number)),
            Value::Bytes(bytes) if self.should_corrupt() => {
                bad.with(name, &*self.generator.mutate(bytes))
            }
            Value::Bytes(bytes) => bad.with(name, &**bytes),
        })
    }

    /// One sample of each of the seed's threads, in one of a few stacks.
    fn stacks(&mut self, seed: &Segment, time_us: i64) -> StackBlock {
        use {FrameKind as Kind, ThreadState::*};
        let mut block = StackBlockBuilder::default();
        for tid in seed.entities.iter().filter_map(|entity| entity.attributes.int("tid")) {
            let (module, function) = (block.module(b"a.py", b""), block.function(b"f"));
            let kind = *self.generator.pick(&[Kind::Python, Kind::Native, Kind::Kernel]);
            let location = self.number(tid % 3) as u64;
            let frame = block.frame(Frame { kind, module, function, location });
            let stack = block.stack(&[frame; 3][self.generator.below(4)..], true);
            block.sample(StackSample {
                time_us: self.number(time_us),
                pid: self.number(2410) as i32,
                tid: self.number(tid) as i32,
                stack,
                weight_us: self.number(40_000) as u32,
                kind: *self.generator.pick(&[SampleKind::Python, SampleKind::Native]),
                state: *self.generator.pick(&[Running, Runnable, Blocked]),
                holds_gil: false,
            });
        }
        block.take()
    }

    fn npu_call(&mut self, start_us: i64) -> NpuCall {
        let job = JobDetails {
            hardware_us: Some(self.number(400_000) as u32).filter(|_| !self.generator.one_in(8)),
            cores: self.number(1) as u8,
            is_nonblocking: self.should_corrupt(),
            ..JobDetails::default()
        };
        NpuCall {
            start_us: self.number(start_us),
            duration_us: self.number(500_000) as u32,
            pid: self.number(2410) as i32,
            tid: self.number(2410) as i32,
            kind: *self.generator.pick(&[CallKind::Submit, CallKind::Submit, CallKind::Run]),
            error: self.number(0) as i32,
            job,
        }
    }

    fn markers(&mut self, time_us: i64) -> Attributes {
        let mut batch = MarkerBatch::default();
        for step in 0..*self.generator.pick(&[0, 1, 2, 3, 5, 5, 8, 400]) {
            let count = Verb::Count(self.number(1) as u64);
            let marker = Marker {
                verb: *self.generator.pick(&[Verb::Begin, Verb::End, Verb::Mark, count]),
                name: self.generator.pick(&["decode", "decode", "tokens", ""]).as_bytes(),
                id: self.generator.one_in(4).then_some(b"1"),
                time_us: self.number(time_us.saturating_add(step)),
                stamp: *self.generator.pick(&[Stamp::Writer, Stamp::Polled]),
                cpu_us: Some(self.number(time_us)).filter(|_| self.generator.one_in(2)),
            };
            batch.push_with_tid(marker, u32::try_from(step % 3).ok().filter(|&tid| tid > 0));
        }
        self.attributes(&batch.take())
    }
}

/// Builds a capture from a few rows of one of `segments`, with times, values, names and markers
/// that no real machine would produce.
pub fn with_extreme_values(generator: &mut InputGenerator, segments: &[Segment]) -> Vec<u8> {
    let seed = generator.pick(segments);
    let (corruption_odds, rows) =
        (*generator.pick(&[2, 8, 40, 400]), *generator.pick(&[1, 2, 5, 12, 30]));
    let step_us =
        *generator.pick(&[0, 1, 100_000, 1_000_000, 1_000_000, 60_000_000, 1 << 40, 1 << 54]);
    let series_odds = *generator.pick(&[1, 1, 2, 8]);
    let mut corruptor =
        Corruptor { preserves_marker_columns: !generator.one_in(10), generator, corruption_odds };

    let mut now_us = corruptor.number(seed.start_us);
    // A recording with wait samples gets stacks and NPU calls too.
    let has_stacks = seed.groups.iter().any(|group| group.name == WAITS_GROUP);
    let metadata = corruptor.attributes(&seed.metadata).with(METADATA_KEY, i64::from(has_stacks));
    let mut writer = Writer::new(1, now_us, metadata).unwrap();
    let groups =
        seed.groups.iter().map(|it| writer.group(&it.name, Some(corruptor.number(step_us))));
    let groups: Vec<_> = groups.collect();
    let mut entities = HashMap::new();
    for entity in &seed.entities {
        let parent = entity.parent.and_then(|parent| entities.get(&parent).copied());
        let born_us = entity.born_us.map(|_| corruptor.number(now_us));
        let attributes = corruptor.attributes(&entity.attributes);
        entities.insert(entity.id, writer.entity(&entity.kind, parent, born_us, attributes));
    }
    let mut series = Vec::new();
    for good in &seed.series {
        let (group, of) = (groups[good.group], entities[&good.entity]);
        let unit = if corruptor.should_corrupt() {
            &corruptor.generator.pick(&seed.series).unit
        } else {
            &good.unit
        };
        let is_counter = (good.kind == SeriesKind::Counter)
            != (corruptor.should_corrupt() && corruptor.should_corrupt());
        let declare = if is_counter { Writer::counter } else { Writer::gauge };
        if corruptor.generator.one_in(series_odds) {
            series.push((
                declare(&mut writer, group, of, &good.metric, unit),
                good,
                corruptor.number(0),
            ));
        }
    }

    if has_stacks {
        let [native_hz, python_hz] = [99, 25].map(|hz| corruptor.number(hz) as u32);
        writer.stack_settings(StackSettings { native_hz, python_hz, samples_kernel: false });
    }
    let mut capture = Vec::new();
    for row in 0..rows {
        now_us = now_us.saturating_add(if corruptor.generator.one_in(8) {
            corruptor.number(0)
        } else {
            step_us
        });
        groups.iter().for_each(|&group| writer.sample(group, now_us));
        for &(id, good, offset) in &series {
            match good.points.get(row * good.points.len() / rows).map(|point| &point.change) {
                _ if corruptor.should_corrupt() && corruptor.generator.one_in(4) => {
                    writer.gap(id, "spoiled")
                }
                Some(Change::Value(value)) => {
                    writer.set(id, corruptor.number(value.wrapping_add(offset)))
                }
                Some(_) => writer.reset(id, corruptor.number(0)),
                None => writer.set(id, good.latest.map_or(0, |it| it.value).wrapping_add(offset)),
            }
        }
        if has_stacks {
            writer.stacks(&corruptor.stacks(seed, now_us));
            (0..3).for_each(|_| writer.npu_call(&corruptor.npu_call(now_us)));
        }
        let kind = *corruptor.generator.pick(&["markers", "markers", "markers_restated"]);
        writer.event(now_us, kind, None, corruptor.markers(now_us));
        let events = &corruptor.generator.pick(segments).events;
        let event = corruptor.generator.pick(events);
        let of = event.entity.and_then(|entity| entities.get(&entity).copied());
        writer.event(
            corruptor.number(now_us),
            &event.kind,
            of,
            corruptor.attributes(&event.attributes),
        );
        if corruptor.should_corrupt() {
            writer.end(
                entities[&corruptor.generator.pick(&seed.entities).id],
                corruptor.number(now_us),
            );
        }
        if corruptor.generator.one_in(12) {
            writer.end_segment();
            writer.seal(corruptor.number(now_us), &mut capture).unwrap();
        }
    }
    let how = if corruptor.generator.one_in(2) { "code" } else { "signal" };
    let exit = Attributes::new().with(how, corruptor.number(9));
    writer.event(now_us, "exit", None, exit);
    let close = if corruptor.generator.one_in(4) { Writer::seal } else { Writer::finish };
    close(&mut writer, corruptor.number(now_us), &mut capture).unwrap();
    capture
}
