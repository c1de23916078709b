//! Builds captures in which every value is a function of time, so that tests can compute the
//! expected results.

pub mod machine;
pub mod npu;
pub mod stacks;
pub mod threads;

use std::collections::HashMap;

use tachograph_schema::npu::NpuCall;
use tachograph_schema::stacks::StackSettings;
use tachograph_schema::{Attributes, EntityId, GroupId, SeriesId, Writer};

use self::stacks::ScriptedSample;

/// Recordings do not start at zero on the recorder's clock.
pub const START_US: i64 = 5_000_000_000;
/// When a scripted recording starts: 2026-01-01T00:00:00Z.
pub const START_UNIX_S: i64 = 1_767_225_600;
/// The reason for each gap.
pub const UNREADABLE: &str = "scripted to be unreadable";

/// Builds attributes, as in `about!(pid = 7, name = "init")`.
macro_rules! about {
    ($($name:ident = $value:expr),* $(,)?) => {
        tachograph_schema::Attributes::new()$(.with(stringify!($name), $value))*
    };
}
pub(crate) use about;

/// A series' metric, unit, whether it is a counter, and its value at a time in seconds.
type ScriptedSeries = (&'static str, &'static str, bool, Box<dyn Fn(f64) -> Option<f64>>);

/// Something that is sampled, as a function of the time in seconds.
type Sampled<T> = Option<Box<dyn Fn(f64) -> T>>;

pub struct ScriptedEntity {
    index: usize,
    kind: &'static str,
    attributes: Attributes,
    parent: Option<usize>,
    born_s: Option<f64>,
    ends_s: Option<f64>,
    series_list: Vec<ScriptedSeries>,
    declared: Option<(EntityId, Vec<SeriesId>)>,
    wait_channel: Sampled<Option<&'static str>>,
    wait_series: Option<SeriesId>,
}

impl ScriptedEntity {
    pub fn id(&self) -> usize {
        self.index
    }

    pub fn child_of(&mut self, parent: usize) -> &mut Self {
        self.parent = Some(parent);
        self
    }

    pub fn lives(&mut self, from_s: f64, to_s: f64) -> &mut Self {
        (self.born_s, self.ends_s) = (Some(from_s), Some(to_s));
        self
    }

    /// The value is an `f64`, or an `Option` of one where `None` is a gap.
    pub fn gauge<V: Into<Option<f64>>>(
        &mut self,
        metric: &'static str,
        unit: &'static str,
        value: impl Fn(f64) -> V + 'static,
    ) -> &mut Self {
        self.series_list.push((metric, unit, false, Box::new(move |t| value(t).into())));
        self
    }

    pub fn counter<V: Into<Option<f64>>>(
        &mut self,
        metric: &'static str,
        unit: &'static str,
        value: impl Fn(f64) -> V + 'static,
    ) -> &mut Self {
        self.series_list.push((metric, unit, true, Box::new(move |t| value(t).into())));
        self
    }

    /// Sets the kernel function that a thread is blocked in. It is read between the other samples.
    pub fn wait_channel(
        &mut self,
        symbol: impl Fn(f64) -> Option<&'static str> + 'static,
    ) -> &mut Self {
        self.wait_channel = Some(Box::new(symbol));
        self
    }

    fn group(&self) -> usize {
        match self.kind {
            "tree" | "process" | "thread" | "reaped_children" => 0,
            "cpu" | "system" | "recorder" | "cgroup" => 1,
            "npu_core" => 3,
            _ => 2,
        }
    }
}

/// A recording with the recorder's default intervals, and a chunk every two seconds.
pub struct Script {
    pub id: u64,
    /// The start time on the recorder's clock.
    pub start_us: i64,
    pub metadata: Attributes,
    /// Returns how far the boot clock and the wall clock have jumped ahead at a time, in seconds.
    pub clock_jumps: fn(f64) -> (f64, f64),
    /// The time between samples of tasks, which is a multiple of a tenth of a second.
    pub task_interval_us: i64,
    pub stack_settings: StackSettings,
    /// Each is stored at the first sample after it returns.
    pub npu_calls: Vec<NpuCall>,
    stacks: Sampled<Vec<ScriptedSample>>,
    wait_channels: HashMap<&'static str, EntityId>,
    duration_s: f64,
    entities: Vec<ScriptedEntity>,
    events: Vec<(f64, &'static str, Attributes)>,
}

const GROUPS: [(&str, i64); 4] =
    [("tasks", 100_000), ("system", 1_000_000), ("board", 1_000_000), ("npu", 500_000)];

fn us(seconds: f64) -> i64 {
    (seconds * 1e6).round() as i64
}

impl Script {
    pub fn new(duration_s: f64) -> Self {
        let metadata = about!(mode = "attach", host = "scripted", simulated = 1);
        let clock_jumps = |_| (0.0, 0.0);
        Script {
            id: 1,
            start_us: START_US,
            metadata,
            clock_jumps,
            task_interval_us: GROUPS[0].1,
            stack_settings: stacks::SETTINGS,
            npu_calls: Vec::new(),
            stacks: None,
            wait_channels: HashMap::new(),
            duration_s,
            entities: Vec::new(),
            events: Vec::new(),
        }
    }

    pub fn add(&mut self, kind: &'static str, attributes: Attributes) -> &mut ScriptedEntity {
        let (index, series_list) = (self.entities.len(), Vec::new());
        let (parent, born_s, ends_s, declared) = (None, None, None, None);
        self.entities.push(ScriptedEntity {
            index,
            kind,
            attributes,
            parent,
            born_s,
            ends_s,
            series_list,
            declared,
            wait_channel: None,
            wait_series: None,
        });
        &mut self.entities[index]
    }

    /// The entity that was added as number `index`, from 0.
    pub fn entity(&mut self, index: usize) -> &mut ScriptedEntity {
        &mut self.entities[index]
    }

    /// `samples` is called at the end of each tenth of a second.
    pub fn sample_stacks(&mut self, samples: impl Fn(f64) -> Vec<ScriptedSample> + 'static) {
        self.stacks = Some(Box::new(samples));
    }

    pub fn event(&mut self, at_s: f64, kind: &'static str, attributes: Attributes) {
        self.events.push((at_s, kind, attributes));
    }

    pub fn bytes(self) -> Vec<u8> {
        self.chunks().concat()
    }

    /// Chunk N holds the samples after 2N seconds, up to and including the one at 2N + 2.
    pub fn chunks(mut self) -> Vec<Vec<u8>> {
        let mut writer = Writer::new(self.id, self.start_us, self.metadata.clone()).unwrap();
        let mut intervals = GROUPS;
        intervals[0].1 = self.task_interval_us;
        let groups = intervals.map(|(name, interval_us)| writer.group(name, Some(interval_us)));
        let has_waits = self.entities.iter().any(|entity| entity.wait_channel.is_some());
        let waits = has_waits.then(|| writer.group("waits", None));
        if self.stacks.is_some() {
            writer.stack_settings(self.stack_settings);
        }
        let (mut chunks, mut jumps) = (Vec::new(), None);
        let end_us = us(self.duration_s);
        for now_us in (0..=end_us).step_by(100_000) {
            let (t, last) = (now_us as f64 / 1e6, now_us + 100_000 > end_us);
            let (boot, wall) = (self.clock_jumps)(t);
            if jumps.replace((boot, wall)) != Some((boot, wall)) {
                let (boot_us, wall_us) = (us(t + boot), us(t + wall) + START_UNIX_S * 1_000_000);
                writer.event(
                    self.start_us + now_us,
                    "anchor",
                    None,
                    about!(boot_us = boot_us, wall_us = wall_us),
                );
            }
            if let Some(group) = waits.filter(|_| now_us > 0) {
                self.sample_waits(&mut writer, group, now_us - 50_000);
            }
            if let Some(samples) = self.stacks.as_ref().filter(|_| now_us > 0) {
                writer.stacks(&stacks::block(&samples(t), self.start_us + now_us));
            }
            let has_returned = |call: &mut NpuCall| {
                call.start_us + i64::from(call.duration_us) <= self.start_us + now_us
            };
            self.npu_calls.extract_if(.., has_returned).for_each(|call| writer.npu_call(&call));
            for (index, &group) in groups.iter().enumerate() {
                if last || now_us % intervals[index].1 == 0 {
                    self.sample(&mut writer, index, group, now_us);
                }
            }
            for (at_s, kind, attributes) in self.events.extract_if(.., |event| last || event.0 <= t)
            {
                writer.event(self.start_us + us(at_s), kind, None, attributes);
            }
            if last || (now_us > 0 && now_us % 2_000_000 == 0) {
                let mut chunk = Vec::new();
                let seal = if last { Writer::finish } else { Writer::seal };
                seal(&mut writer, self.start_us + now_us, &mut chunk).unwrap();
                chunks.push(chunk);
                jumps = jumps.filter(|_| !writer.starts_segment());
            }
        }
        chunks
    }

    fn sample_waits(&mut self, writer: &mut Writer, group: GroupId, now_us: i64) {
        writer.sample(group, self.start_us + now_us);
        for entity in &mut self.entities {
            let (Some(symbol), Some((id, _))) = (&entity.wait_channel, &entity.declared) else {
                continue;
            };
            let value = symbol(now_us as f64 / 1e6).map_or(0, |symbol| {
                let declare = || writer.entity("wait_channel", None, None, about!(name = symbol));
                self.wait_channels.entry(symbol).or_insert_with(declare).0 as i64
            });
            let series = entity
                .wait_series
                .get_or_insert_with(|| writer.gauge(group, *id, "wchan", "count"));
            writer.set(*series, value);
        }
    }

    fn sample(&mut self, writer: &mut Writer, index: usize, group: GroupId, now_us: i64) {
        writer.sample(group, self.start_us + now_us);
        for at in 0..self.entities.len() {
            let parent = self.entities[at]
                .parent
                .and_then(|it| Some(self.entities[it].declared.as_ref()?.0));
            let entity = &mut self.entities[at];
            if entity.group() != index || entity.born_s.map(us) > Some(now_us) {
                continue;
            }
            let (id, series) = entity.declared.get_or_insert_with(|| {
                let born_us = entity.born_s.map(|born_s| self.start_us + us(born_s));
                let id = writer.entity(entity.kind, parent, born_us, entity.attributes.clone());
                let declare = |&(metric, unit, is_counter, _): &ScriptedSeries| {
                    let declare = if is_counter { Writer::counter } else { Writer::gauge };
                    declare(writer, group, id, metric, unit)
                };
                (id, entity.series_list.iter().map(declare).collect())
            });
            let until_us = entity.ends_s.map_or(now_us, |ends_s| us(ends_s).min(now_us));
            for (&series, (.., value)) in series.iter().zip(&entity.series_list) {
                match value(until_us as f64 / 1e6) {
                    Some(value) => writer.set(series, value.round() as i64),
                    None => writer.gap(series, UNREADABLE),
                }
            }
            if entity.ends_s.is_some_and(|ends_s| us(ends_s) <= now_us) {
                writer.end(*id, self.start_us + until_us);
            }
        }
    }
}
