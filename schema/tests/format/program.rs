//! Random programs of writer calls, run on the writer and on the model side by side.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value as Json, json};
use tachograph_schema::{Attributes, Change, EntityId, GroupId, SeriesId, Writer};

use crate::dump;
use crate::model::{Group, RecordingModel, Series};

const RECORDING: u64 = u64::MAX - 5;
const START_US: i64 = -1000;

#[derive(Clone, Debug)]
pub enum WriterCall {
    Group(Option<i64>),
    Entity {
        parent: Option<Index>,
        born: bool,
        name: Vec<u8>,
    },
    Update(Index, i64),
    End(Index),
    Series {
        group: Index,
        entity: Index,
        metric: u8,
        counter: bool,
    },
    /// The clock moves by this much first, even backwards.
    Sample(Index, i64),
    Change(Index, Change),
    Event {
        ago_us: i64,
        entity: Option<Index>,
        number: i64,
    },
    EndSegment,
    Seal(ChunkOutcome),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ChunkOutcome {
    Stored,
    Dropped,
    /// Dropped without the writer being told.
    DroppedSilently,
}

pub fn programs(max_calls: usize) -> impl Strategy<Value = Vec<WriterCall>> {
    use proptest::option::of;
    let index = any::<Index>;
    let number =
        || prop_oneof![-2..3_i64, any::<i64>(), select(&[i64::MIN, i64::MAX, 250, 251][..])];
    let change = prop_oneof![
        4 => number().prop_map(Change::Value),
        1 => number().prop_map(Change::Reset),
        2 => select(&["denied", "offline", "é\n"][..]).prop_map(|why| Change::Gap(why.into())),
    ];
    let pause = prop_oneof![4 => Just(100_000), 4 => -50..5000_i64, 1 => 0..100_000_000_i64];
    let outcomes = &[
        ChunkOutcome::Stored,
        ChunkOutcome::Stored,
        ChunkOutcome::Stored,
        ChunkOutcome::Stored,
        ChunkOutcome::Dropped,
        ChunkOutcome::DroppedSilently,
    ];
    let call = prop_oneof![
        1 => of(1..1_000_000_i64).prop_map(WriterCall::Group),
        3 => (of(index()), any::<bool>(), vec(any::<u8>(), 0..6))
            .prop_map(|(parent, born, name)| WriterCall::Entity { parent, born, name }),
        2 => (index(), number()).prop_map(|(entity, number)| WriterCall::Update(entity, number)),
        1 => index().prop_map(WriterCall::End),
        5 => (index(), index(), 0..4_u8, any::<bool>()).prop_map(|(group, entity, metric, counter)| {
            WriterCall::Series { group, entity, metric, counter }
        }),
        12 => (index(), pause).prop_map(|(group, pause)| WriterCall::Sample(group, pause)),
        40 => (index(), change).prop_map(|(series, change)| WriterCall::Change(series, change)),
        2 => (0..1_i64 << 40, of(index()), number())
            .prop_map(|(ago_us, entity, number)| WriterCall::Event { ago_us, entity, number }),
        2 => Just(WriterCall::EndSegment),
        6 => select(&outcomes[..]).prop_map(WriterCall::Seal),
    ];
    vec(call, 0..max_calls)
}

pub struct ProgramRun {
    pub capture: Vec<u8>,
    /// What reading the capture should yield, in the layout of [`dump`], with series sorted.
    pub expected: Vec<Json>,
    writer: Writer,
    groups: Vec<GroupId>,
    series: Vec<SeriesId>,
    model: RecordingModel,
    now_us: i64,
    sealed_us: i64,
    sequence: u64,
    at_last_seal: RecordingModel,
    /// The state before the current segment, or `None` once one of its chunks has been lost.
    before_segment: Option<RecordingModel>,
}

pub fn run(program: &[WriterCall]) -> ProgramRun {
    let mut run = ProgramRun {
        capture: Vec::new(),
        expected: Vec::new(),
        writer: Writer::new(RECORDING, START_US, Attributes::new().with("host", "h")).unwrap(),
        groups: Vec::new(),
        series: Vec::new(),
        model: RecordingModel::default(),
        now_us: START_US,
        sealed_us: START_US,
        sequence: 0,
        at_last_seal: RecordingModel::default(),
        before_segment: None,
    };
    run.call(&WriterCall::Group(None));
    run.call(&WriterCall::Entity { parent: None, born: false, name: Vec::new() });
    program.iter().for_each(|call| run.call(call));
    run.seal(ChunkOutcome::Stored, true);
    run
}

impl ProgramRun {
    fn call(&mut self, call: &WriterCall) {
        let ProgramRun { writer, model, now_us, .. } = self;
        let entities = model.entities.len();
        let pick = |index: Index| index.index(entities) + 1;
        let id = |entity: usize| EntityId(entity as u64);
        match *call {
            WriterCall::Group(interval_us) => {
                let name = format!("group{}", model.groups.len());
                self.groups.push(writer.group(&name, interval_us));
                model.groups.push(Group {
                    name,
                    interval_us,
                    times_us: Vec::new(),
                    has_open_row: false,
                });
            }
            WriterCall::Entity { parent, born, ref name } => {
                let (parent, born_us) = (parent.map(pick), born.then_some(*now_us));
                writer.entity(
                    "task",
                    parent.map(id),
                    born_us,
                    Attributes::new().with("name", &name[..]),
                );
                model.entities.push(json!({
                    "id": entities + 1, "kind": "task", "parent": parent, "born_us": born_us,
                    "ended_us": null, "attributes": {"name": dump::bytes(name)},
                }));
            }
            WriterCall::Update(entity, number) => {
                writer.update(id(pick(entity)), Attributes::new().with("number", number));
                if model.is_alive(pick(entity)) {
                    model.entities[pick(entity) - 1]["attributes"]["number"] = json!(number);
                }
            }
            WriterCall::End(entity) => {
                writer.end(id(pick(entity)), *now_us);
                if model.is_alive(pick(entity)) {
                    model.entities[pick(entity) - 1]["ended_us"] = json!(now_us);
                }
            }
            WriterCall::Series { group, entity, metric, counter } => {
                let (group, entity) = (group.index(self.groups.len()), pick(entity));
                let (metric, unit) = (format!("metric{metric}"), format!("unit{metric}"));
                let declare = if counter { Writer::counter } else { Writer::gauge };
                let handle = declare(writer, self.groups[group], id(entity), &metric, &unit);
                let known =
                    model.series.iter().any(|old| old.entity == entity && old.metric == metric);
                if model.is_alive(entity) && !known {
                    self.series.push(handle);
                    model.series.push(Series {
                        group,
                        entity,
                        metric,
                        unit,
                        counter,
                        points: Vec::new(),
                    });
                }
            }
            WriterCall::Sample(group, pause_us) => {
                *now_us += pause_us;
                writer.sample(*group.get(&self.groups), *now_us);
                model.sample(group.index(self.groups.len()), *now_us);
            }
            WriterCall::Change(..) if self.series.is_empty() => {}
            WriterCall::Change(series, ref change) => {
                let handle = *series.get(&self.series);
                match change {
                    Change::Value(value) => writer.set(handle, *value),
                    Change::Reset(value) => writer.reset(handle, *value),
                    Change::Gap(reason) => writer.gap(handle, reason),
                }
                model.change(series.index(self.series.len()), change.clone(), START_US);
            }
            WriterCall::Event { ago_us, entity, number } => {
                let (time_us, entity) = (*now_us - ago_us, entity.map(pick));
                writer.event(time_us, "mark", entity.map(id), Attributes::new().with("n", number));
                model.events.push(json!({
                    "time_us": time_us, "kind": "mark", "entity": entity, "attributes": {"n": number},
                }));
            }
            WriterCall::EndSegment => writer.end_segment(),
            WriterCall::Seal(outcome) => self.seal(outcome, false),
        }
    }

    fn seal(&mut self, outcome: ChunkOutcome, last: bool) {
        let starts_segment = self.writer.starts_segment();
        let start = self.capture.len();
        let seal = if last { Writer::finish } else { Writer::seal };
        seal(&mut self.writer, self.now_us, &mut self.capture).unwrap();

        self.model.groups.iter_mut().for_each(|group| group.has_open_row = false);
        let rows = self.model.groups.iter().flat_map(|group| &group.times_us);
        self.sealed_us = rows.copied().fold(self.sealed_us.max(self.now_us), i64::max);
        let before_chunk = std::mem::replace(&mut self.at_last_seal, self.model.clone());
        if starts_segment {
            self.before_segment = Some(before_chunk);
        }
        if outcome == ChunkOutcome::Stored {
            self.expect_chunk(start, starts_segment, last);
        } else {
            self.capture.truncate(start);
            self.before_segment = None;
        }
        if outcome == ChunkOutcome::Dropped {
            self.writer.end_segment();
            assert!(self.writer.starts_segment());
        }
        self.sequence += 1;
    }

    fn expect_chunk(&mut self, start: usize, starts_segment: bool, last: bool) {
        let end = self.capture.len();
        let Some(before) = &self.before_segment else {
            match self.expected.last_mut().and_then(|item| item.get_mut("damage")) {
                Some(damage) => damage[1] = json!(end),
                None => self.expected.push(json!({"damage": [start, end]})),
            }
            return;
        };
        let mut segment = self.model.since(before);
        segment["bytes"] = json!([start, end]);
        segment["sequence"] = json!([self.sequence, self.sequence]);
        if let Some(shorter) = self.expected.pop_if(|_| !starts_segment) {
            segment["bytes"][0] = shorter["bytes"][0].clone();
            segment["sequence"][0] = shorter["sequence"][0].clone();
        }
        segment["recording"] = json!(RECORDING);
        segment["sealed_us"] = json!(self.sealed_us);
        segment["ends_recording"] = json!(last);
        segment["start_us"] = json!(START_US);
        segment["metadata"] = json!({"host": "h"});
        segment["skipped_records"] = json!(0);
        self.expected.push(segment);
    }
}
