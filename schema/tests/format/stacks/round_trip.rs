//! The reader returns the samples that the writer was given, however they are split into blocks,
//! chunks and segments.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Debug;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use tachograph_schema::stacks::{
    Frame, FrameKind, LostSamples, SampleKind, SegmentStacks, StackBlock, StackBlockBuilder,
    StackSample, StackSettings, ThreadState,
};
use tachograph_schema::{Attributes, Writer};

use super::read_stacks;

const SETTINGS: StackSettings =
    StackSettings { native_hz: 99, python_hz: 25, samples_kernel: true };
const SAMPLE: StackSample = StackSample {
    time_us: 0,
    pid: 1,
    tid: 1,
    stack: 0,
    weight_us: 1,
    kind: SampleKind::Native,
    state: ThreadState::Running,
    holds_gil: false,
};

/// A frame's kind, path, build id, function name and location.
type NamedFrame = (FrameKind, Vec<u8>, Vec<u8>, Vec<u8>, u64);

#[derive(Clone, Debug)]
pub enum StackCall {
    Settings(StackSettings),
    /// The frames are listed from the innermost, and the sample's `stack` is 0.
    Sample(StackSample, Vec<NamedFrame>),
    ThreadName(i32, Vec<u8>),
    Lost(LostSamples),
    EndBlock,
    Seal {
        ends_segment: bool,
    },
    DropChunk,
}

/// The stacks of a segment, without any tables.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PlainStacks {
    settings: StackSettings,
    samples: Vec<(StackSample, Vec<NamedFrame>)>,
    thread_names: BTreeMap<i32, Vec<u8>>,
    losses: Vec<LostSamples>,
}

pub fn programs(max_calls: usize) -> impl Strategy<Value = Vec<StackCall>> {
    use FrameKind::*;
    // Most values come from small sets, so that many table entries are used again.
    let name = || prop_oneof![8 => vec(b'a'..b'c', 0..2), 1 => vec(any::<u8>(), 0..200)];
    let id = || prop_oneof![4 => -1..3, 1 => any::<i32>(), 1 => select(&[i32::MIN, i32::MAX][..])];
    let time_us = || prop_oneof![0..1000_i64, -1_i64 << 56..=1 << 56];
    let location = prop_oneof![8 => 0..2_u64, 1 => any::<u64>(), 1 => Just(u64::MAX)];
    let frame_kind = select(&[Native, Native, Native, Python, Kernel, Unknown, Truncated][..]);
    let frame = (frame_kind, name(), name(), name(), location);
    let kind = || select(&[SampleKind::Native, SampleKind::Python][..]);
    let state = select(&[ThreadState::Running, ThreadState::Runnable, ThreadState::Blocked][..]);
    let sample = (time_us(), id(), id(), any::<u32>(), kind(), state, any::<bool>()).prop_map(
        |(time_us, pid, tid, weight_us, kind, state, holds_gil)| StackSample {
            time_us,
            pid,
            tid,
            stack: 0,
            weight_us,
            kind,
            state,
            holds_gil,
        },
    );
    let call = prop_oneof![
        1 => any::<(u32, u32, bool)>().prop_map(|(native_hz, python_hz, samples_kernel)| {
            StackCall::Settings(StackSettings { native_hz, python_hz, samples_kernel })
        }),
        30 => (sample, vec(frame, 1..5)).prop_map(|(sample, frames)| StackCall::Sample(sample, frames)),
        4 => (id(), name()).prop_map(|(tid, name)| StackCall::ThreadName(tid, name)),
        2 => (time_us(), kind(), any::<u32>())
            .prop_map(|(time_us, kind, count)| StackCall::Lost(LostSamples { time_us, kind, count })),
        6 => Just(StackCall::EndBlock),
        4 => prop::bool::weighted(0.3).prop_map(|ends_segment| StackCall::Seal { ends_segment }),
        1 => Just(StackCall::DropChunk),
    ];
    vec(call, 0..max_calls)
}

/// Returns the capture, and what each of its segments should hold.
pub fn run(program: &[StackCall]) -> (Vec<u8>, Vec<PlainStacks>) {
    let (mut writer, mut builder) = (writer(), StackBlockBuilder::default());
    let (mut capture, mut segments) = (Vec::new(), Vec::new());
    let mut segment = PlainStacks { settings: SETTINGS, ..PlainStacks::default() };
    // This is the current segment as of its last stored chunk.
    let mut stored = None;
    for call in program.iter().chain([&StackCall::Seal { ends_segment: true }]).cloned() {
        match call {
            StackCall::Settings(settings) => {
                writer.stack_settings(settings);
                segment.settings = settings;
            }
            StackCall::Sample(sample, frames) => {
                add_sample(&mut builder, sample, &frames);
                segment.samples.push((sample, frames));
            }
            StackCall::ThreadName(tid, name) => {
                builder.thread_name(7, tid, &name);
                segment.thread_names.insert(tid, name);
            }
            StackCall::Lost(lost) => {
                builder.lost(lost);
                segment.losses.push(lost);
            }
            StackCall::EndBlock => writer.stacks(&builder.take()),
            StackCall::Seal { .. } | StackCall::DropChunk => {
                writer.stacks(&builder.take());
                if matches!(call, StackCall::DropChunk) {
                    writer.seal(0, &mut Vec::new()).unwrap();
                } else {
                    writer.seal(0, &mut capture).unwrap();
                    stored = Some(segment.clone());
                }
                if !matches!(call, StackCall::Seal { ends_segment: false }) {
                    writer.end_segment();
                    segments.extend(stored.take());
                    segment = PlainStacks { settings: segment.settings, ..PlainStacks::default() };
                }
            }
        }
    }
    (capture, segments)
}

fn writer() -> Writer {
    let mut writer = Writer::new(1, 0, Attributes::new()).unwrap();
    writer.stack_settings(SETTINGS);
    writer
}

fn add_sample(builder: &mut StackBlockBuilder, sample: StackSample, frames: &[NamedFrame]) {
    let frames = Vec::from_iter(frames.iter().map(|(kind, path, build_id, name, location)| {
        let (module, function) = (builder.module(path, build_id), builder.function(name));
        builder.frame(Frame { kind: *kind, module, function, location: *location })
    }));
    let stack = builder.stack(&frames, true);
    builder.sample(StackSample { stack, ..sample });
}

/// Follows every index in the samples.
pub fn without_tables(SegmentStacks { settings, block }: &SegmentStacks) -> PlainStacks {
    let named = |frame: u32| {
        let Frame { kind, module, function, location } = block.frames[frame as usize];
        let (module, name) = (&block.modules[module as usize], &block.functions[function as usize]);
        (kind, module.path.to_vec(), module.build_id.to_vec(), name.to_vec(), location)
    };
    let samples = block.samples.iter().map(|&sample| {
        (StackSample { stack: 0, ..sample }, block.frames_of(sample.stack).map(named).collect())
    });
    PlainStacks {
        settings: *settings,
        samples: samples.collect(),
        thread_names: block.thread_names.iter().map(|it| (it.tid, it.name.to_vec())).collect(),
        losses: block.losses.clone(),
    }
}

fn has_no_duplicates(table: &[impl Debug]) -> bool {
    table.iter().map(|entry| format!("{entry:?}")).collect::<HashSet<_>>().len() == table.len()
}

fn read_plain(capture: &[u8]) -> Vec<PlainStacks> {
    let segments = read_stacks(capture).unwrap();
    segments.iter().map(|stacks| without_tables(stacks.as_ref().unwrap())).collect()
}

proptest! {
    #![proptest_config(crate::seeded(100))]

    #[test]
    fn any_samples_read_back_and_each_table_entry_is_stored_once(program in programs(200)) {
        let (capture, expected) = run(&program);
        prop_assert_eq!(read_plain(&capture), expected);
        for SegmentStacks { block, .. } in read_stacks(&capture).unwrap().into_iter().flatten() {
            prop_assert!(has_no_duplicates(&block.modules) && has_no_duplicates(&block.functions));
            prop_assert!(has_no_duplicates(&block.frames) && has_no_duplicates(&block.stacks));
        }
    }
}

fn native(name: &[u8], location: u64) -> NamedFrame {
    (FrameKind::Native, b"/bin/a".to_vec(), Vec::new(), name.to_vec(), location)
}

#[test]
fn deep_stacks_and_long_names_are_cut_to_the_limits() {
    let frames = |depth| Vec::from_iter((0..depth).map(|location| native(b"f", location)));
    let given = [frames(1024), frames(1025), Vec::new(), vec![native(&[b'x'; 4097], 0)]];
    let (capture, _) = run(&given.map(|frames| StackCall::Sample(SAMPLE, frames)));

    let truncated = vec![(FrameKind::Truncated, Vec::new(), Vec::new(), Vec::new(), 0)];
    let innermost = [frames(1023), truncated.clone()].concat();
    let expected = [frames(1024), innermost, truncated, vec![native(&[b'x'; 4096], 0)]];
    assert_eq!(read_plain(&capture)[0].samples, expected.map(|frames| (SAMPLE, frames)));
}

#[test]
fn a_block_that_a_segment_has_no_room_for_is_counted_as_lost() {
    // Each block has 1,280 samples, and 5 MiB of names that the others do not have.
    let block = |letter: u8| -> StackBlock {
        let mut builder = StackBlockBuilder::default();
        for number in 0..1280_u32 {
            let name = [&number.to_le_bytes()[..], &[letter; 4092]].concat();
            add_sample(&mut builder, SAMPLE, &[native(&name, 0)]);
        }
        builder.take()
    };
    let (mut writer, mut capture) = (writer(), Vec::new());
    writer.stacks(&block(b'a'));
    assert!(writer.is_full());
    writer.stacks(&block(b'b'));
    writer.seal(0, &mut capture).unwrap();
    writer.stacks(&block(b'c'));
    writer.finish(0, &mut capture).unwrap();

    let counts = read_plain(&capture).into_iter().map(|it| (it.samples.len(), it.losses));
    let lost = LostSamples { time_us: 0, kind: SampleKind::Native, count: 1280 };
    assert_eq!(Vec::from_iter(counts), [(1280, vec![lost]), (1280, vec![])]);
}
