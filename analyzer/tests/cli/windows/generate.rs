//! Generates varied captures from a seed, with all the irregularities that the format allows.

use std::collections::BTreeMap;

use tachograph_schema::npu::CallKind::{MemSync, Run, Submit};
use tachograph_schema::npu::{JobDetails, LostCalls, NpuCall};
use tachograph_schema::stacks::{LostSamples, SampleKind};
use tachograph_schema::{Attributes, EntityId, GroupId, Marker, SeriesId, Stamp, Verb, Writer};

use crate::phases::batch;
use crate::scripted::stacks::{self, SETTINGS, native};
use crate::scripted::{START_US, about};

pub struct SeededRandom {
    seed: u64,
    draws: u64,
}

impl SeededRandom {
    pub fn new(seed: u64) -> Self {
        SeededRandom { seed, draws: 0 }
    }

    pub fn below(&mut self, limit: i64) -> i64 {
        self.draws += 1;
        let hash = xxhash_rust::xxh3::xxh3_64_with_seed(&self.draws.to_le_bytes(), self.seed);
        (hash % limit.max(1) as u64) as i64
    }

    pub fn one_in(&mut self, cases: i64) -> bool {
        self.below(cases) == 0
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len() as i64) as usize]
    }
}

pub struct GeneratedCapture {
    pub bytes: Vec<u8>,
    /// The times of its samples, process starts and markers, in microseconds since the start.
    pub times_us: Vec<i64>,
    /// Whether the power sensors were read from the first sample to the last.
    pub has_all_power_readings: bool,
}

/// How a series changes. The number is a gauge's maximum, or else the maximum rise per sample.
#[derive(Clone, Copy)]
enum SeriesBehavior {
    Gauge(i64),
    Counter(i64),
    HighWaterMark(i64),
    /// The id of one of the first entities, which are the wait channels, or else 0.
    WaitChannel,
}
use SeriesBehavior::{Counter, Gauge, HighWaterMark, WaitChannel};

/// The metric, the unit and the behavior of each series of an entity.
type SeriesSpecs = &'static [(&'static str, &'static str, SeriesBehavior)];

/// These constants are indexes into `GROUPS`.
const TASKS: usize = 0;
const SYSTEM: usize = 1;
const BOARD: usize = 2;
const MAPS: usize = 3;
const RECORDER: usize = 4;
const WAITS: usize = 5;
const GROUPS: [(&str, Option<i64>); 6] = [
    ("tasks", Some(100_000)),
    ("system", Some(300_000)),
    ("board", Some(200_000)),
    ("maps", None),
    ("recorder", None),
    ("waits", None),
];
const WAIT_CHANNELS: [&str; 3] = ["__futex_wait", "hrtimer_nanosleep", "pipe_read"];

const TASK: SeriesSpecs = &[
    ("cpu", "us", Counter(90_000)),
    ("user", "ticks", Counter(6)),
    ("system", "ticks", Counter(3)),
    ("minor_faults", "count", Counter(900)),
    ("major_faults", "count", Counter(90)),
    ("read", "bytes", Counter(90_000)),
    ("write", "bytes", Counter(90_000)),
    ("rss", "kib", Gauge(9000)),
    ("swap", "kib", Gauge(900)),
];
const PROCESS: SeriesSpecs = &[
    ("peak_rss", "kib", HighWaterMark(2000)),
    ("open_files", "count", Gauge(90)),
    ("dma_buf", "bytes", Gauge(9000)),
];
const TREE: SeriesSpecs =
    &[("wait", "us", Counter(9000)), ("reaped_peak_rss", "kib", HighWaterMark(900))];
const THREAD: SeriesSpecs = &[
    ("cpu", "us", Counter(40_000)),
    ("wait", "us", Counter(9000)),
    ("switches", "count", Counter(90)),
];
const MAP_CLASS: SeriesSpecs = &[("rss", "kib", Gauge(9000)), ("pss", "kib", Gauge(9000))];
const CGROUP: SeriesSpecs = &[
    ("cpu", "us", Counter(400_000)),
    ("user", "us", Counter(300_000)),
    ("system", "us", Counter(100_000)),
    ("throttled", "us", Counter(9000)),
    ("periods", "count", Counter(90)),
    ("throttled_periods", "count", Counter(40)),
    ("oom_kills", "count", Counter(9)),
    ("memory", "bytes", Gauge(1 << 30)),
    ("memory_limit", "bytes", Gauge(1 << 30)),
    ("cpu_limit", "percent", Gauge(400)),
];
const MACHINE: &[(usize, &str, &str, SeriesSpecs)] = &[
    (SYSTEM, "cpu", "cpu0", &[("busy", "us", Counter(90_000)), ("idle", "us", Counter(90_000))]),
    (
        SYSTEM,
        "system",
        "system",
        &[
            ("total_memory", "kib", Gauge(9000)),
            ("available_memory", "kib", Gauge(9000)),
            ("total_swap", "kib", Gauge(9000)),
            ("free_swap", "kib", Gauge(4000)),
            ("load_average", "hundredths", Gauge(900)),
            ("cpu_pressure", "us", Counter(9000)),
            ("oom_kills", "count", Counter(9)),
        ],
    ),
    (SYSTEM, "disk", "sda", &[("read", "bytes", Counter(9000)), ("write", "bytes", Counter(9000))]),
    (
        SYSTEM,
        "network",
        "eth0",
        &[("received", "bytes", Counter(9000)), ("sent", "bytes", Counter(9000))],
    ),
    // A load above 100% is invalid.
    (BOARD, "npu_core", "npu0", &[("load", "percent", Gauge(130))]),
    (BOARD, "thermal", "soc", &[("temperature", "millicelsius", Gauge(90_000))]),
    (
        BOARD,
        "clock",
        "policy0",
        &[("frequency", "khz", Gauge(2_000_000)), ("cap", "khz", Gauge(2_000_000))],
    ),
    (BOARD, "cooling", "fan", &[("state", "count", Gauge(9))]),
    (BOARD, "engine", "gpu", &[("load", "percent", Gauge(100))]),
    (BOARD, "engine", "npu0-powered", &[("active", "ms", Counter(150))]),
    (BOARD, "sensor", "cpu-rail", &[("value", "microwatts", Gauge(5_000_000))]),
    (BOARD, "sensor", "npu-rail", &[("value", "microwatts", Gauge(5_000_000))]),
    (
        RECORDER,
        "recorder",
        "recorder",
        &[
            ("cpu", "us", Counter(9000)),
            ("missed_samples", "count", Counter(9)),
            ("peak_rss", "kib", HighWaterMark(90)),
        ],
    ),
];
/// The first phase has `cpu=` on every marker, the second on most, and the rest on none.
pub const PHASES: [&str; 4] = ["timed", "partly timed", "outer", "inner"];

struct GeneratedSeries {
    id: SeriesId,
    group: usize,
    entity: EntityId,
    behavior: SeriesBehavior,
    value: i64,
    /// The number of rows that remain in the current gap.
    unread_rows: i64,
    is_reliable: bool,
}

struct CaptureGenerator {
    random: SeededRandom,
    writer: Writer,
    groups: [GroupId; 6],
    series: Vec<GeneratedSeries>,
    /// Each live process, followed by the entities that end with it.
    processes: Vec<Vec<EntityId>>,
    last_pid: i64,
    open: Vec<Marker<'static>>,
    totals: BTreeMap<&'static str, u64>,
    slept_us: i64,
    chunks: Vec<Vec<u8>>,
    times_us: Vec<i64>,
}

pub fn capture(seed: u64) -> GeneratedCapture {
    let mut writer = Writer::new(
        seed,
        START_US,
        about!(mode = "launch", clock_ticks_hz = 100, npu_jobs = 1, simulated = 1),
    )
    .unwrap();
    let mut generator = CaptureGenerator {
        random: SeededRandom::new(seed),
        groups: GROUPS.map(|(name, interval_us)| writer.group(name, interval_us)),
        writer,
        series: Vec::new(),
        processes: Vec::new(),
        last_pid: 0,
        open: Vec::new(),
        totals: BTreeMap::new(),
        slept_us: 0,
        chunks: Vec::new(),
        times_us: Vec::new(),
    };
    // Every other capture is undamaged, with no stall and no gap in its power readings.
    let is_undamaged = seed.is_multiple_of(2);
    generator.declare_machine(is_undamaged);
    generator.record(is_undamaged);
    let CaptureGenerator { mut chunks, mut random, times_us, .. } = generator;
    if !is_undamaged {
        let inner = chunks.len() as i64 - 4;
        chunks.remove(1 + random.below(inner) as usize);
        chunks.drain(..random.below(2) as usize);
    }
    GeneratedCapture { bytes: chunks.concat(), times_us, has_all_power_readings: is_undamaged }
}

impl CaptureGenerator {
    fn declare_machine(&mut self, is_undamaged: bool) {
        for symbol in WAIT_CHANNELS {
            self.writer.entity("wait_channel", None, None, about!(name = symbol));
        }
        self.writer.stack_settings(SETTINGS);
        let tree = self.writer.entity("tree", None, Some(START_US), about!());
        self.declare(TASKS, tree, &TASK[1..]);
        self.declare(TASKS, tree, TREE);
        // The tree is mostly ahead of its processes, but a reader must not rely on that.
        self.declare(TASKS, tree, &[("cpu", "us", Counter(400_000))]);
        if self.random.one_in(3) {
            let cgroup = self.writer.entity("cgroup", None, None, about!(name = "service"));
            let group = self.random.pick(&[TASKS, SYSTEM]);
            self.declare(group, cgroup, CGROUP);
        }
        for &(group, kind, name, metrics) in MACHINE {
            let about = about!(name = name, index = 0, top_hz = 2_000_000_000, max_state = 9);
            let entity = self.writer.entity(kind, None, None, about);
            self.declare(group, entity, metrics);
            self.series.last_mut().unwrap().is_reliable = is_undamaged && kind == "sensor";
        }
        self.start_process(None);
    }

    fn declare(&mut self, group: usize, entity: EntityId, metrics: SeriesSpecs) {
        for &(metric, unit, behavior) in metrics {
            let declare = if let Counter(_) = behavior { Writer::counter } else { Writer::gauge };
            let id = declare(&mut self.writer, self.groups[group], entity, metric, unit);
            let (value, unread_rows, is_reliable) = (0, 0, false);
            self.series.push(GeneratedSeries {
                id,
                group,
                entity,
                behavior,
                value,
                unread_rows,
                is_reliable,
            });
        }
    }

    fn record(&mut self, is_undamaged: bool) {
        let (rows, mut now_us, mut before_us) = (40 + self.random.below(40), 0, 0);
        self.write_clock_anchor(0);
        self.sample(RECORDER, 0);
        for row in 0..=rows {
            self.write_markers(before_us, now_us);
            if self.random.one_in(3) {
                self.sample(WAITS, before_us.midpoint(now_us));
            }
            self.sample_stacks(before_us, now_us);
            self.write_npu_calls(before_us, now_us);
            self.sample_tasks(before_us, now_us);
            for (group, every) in [(SYSTEM, 3), (BOARD, 2)] {
                if row % every == 0 || row == rows {
                    self.sample(group, now_us);
                }
            }
            if self.random.one_in(12) {
                self.slept_us += 2_000_000;
                self.write_clock_anchor(now_us);
            }
            if row % 4 == 3 && row < rows {
                let ends_segment = self.random.one_in(2);
                let sealed_us = now_us + self.random.pick(&[0, 300]);
                self.seal(sealed_us, ends_segment);
                now_us = sealed_us;
            }
            let stall_us = if is_undamaged { 100_000 } else { 2_000_000 };
            let steps_us = [0, 5_000, 100_000, 100_000, 100_000, 100_123, 100_000, 100_000, 99_000];
            let step_us =
                if self.random.one_in(40) { stall_us } else { self.random.pick(&steps_us) };
            (before_us, now_us) = (now_us, now_us + step_us);
        }
        // The command has ended, and a backlog of markers is stored.
        self.writer.event(START_US + before_us, "exit", None, about!(code = 3));
        for backlog in 0..2 {
            self.seal(before_us + 1000 * backlog, true);
            self.write_markers(before_us + 1000 * backlog, before_us + 1000 * (backlog + 1));
        }
        self.writer.finish(START_US + before_us + 2000, self.chunks.push_mut(Vec::new())).unwrap();
    }

    fn sample_tasks(&mut self, before_us: i64, now_us: i64) {
        let existing = self.processes.len();
        if existing < 4 && self.random.one_in(4) {
            // Some processes are discovered only a few samples after they start.
            let age_us = self.random.pick(&[0, (now_us - before_us) / 3, 250_000]);
            self.start_process(Some((now_us - age_us).max(0)));
        }
        if self.random.one_in(6) {
            let index = self.random.below(existing as i64) as usize;
            self.start_thread(index, Some(before_us.midpoint(now_us)));
        }
        self.sample(TASKS, now_us);
        if self.random.one_in(4) {
            self.sample(MAPS, now_us);
        }
        let index = self.random.below(self.processes.len() as i64) as usize;
        let ended = match self.random.below(8) {
            0 if index > 0 => self.processes.remove(index),
            1 if self.processes[index].len() > 3 => self.processes[index].split_off(3),
            _ => Vec::new(),
        };
        let ended_us = self.random.pick(&[now_us, now_us - (now_us - before_us) / 4]);
        self.times_us.push(ended_us);
        ended.iter().for_each(|&entity| self.writer.end(entity, START_US + ended_us));
        self.series.retain(|series| !ended.contains(&series.entity));
    }

    /// Samples reach the recorder late, so one may be from before the segment.
    fn sample_stacks(&mut self, before_us: i64, now_us: i64) {
        let time_us = START_US + self.random.pick(&[before_us, before_us.midpoint(now_us), now_us]);
        let mut block =
            stacks::block(&[native(1, 2, self.random.pick(&["a", "a;b", "c;a;a"]))], time_us);
        let lost = LostSamples { time_us, kind: SampleKind::Native, count: 2 };
        block.losses.extend(self.random.one_in(4).then_some(lost));
        self.writer.stacks(&block);
    }

    fn write_npu_calls(&mut self, before_us: i64, now_us: i64) {
        let CaptureGenerator { random, writer, .. } = self;
        for _ in 0..random.below(4) {
            let start_us = random.pick(&[before_us, before_us.midpoint(now_us), now_us]);
            let duration_us = random.pick(&[0, now_us - start_us]) as u32;
            let job = JobDetails {
                hardware_us: (!random.one_in(4)).then_some(duration_us / 2),
                cores: random.pick(&[1, 2, 7]),
                ..JobDetails::default()
            };
            let (kind, error) =
                (random.pick(&[Submit, Submit, MemSync, Run]), random.pick(&[0, 0, 110]));
            let start_us = START_US + start_us;
            writer.npu_call(&NpuCall { start_us, duration_us, pid: 1, tid: 2, kind, error, job });
        }
        if random.one_in(3) {
            writer.lost_npu_calls(LostCalls { time_us: START_US + now_us, count: 3 });
        }
    }

    fn start_process(&mut self, born_us: Option<i64>) {
        self.last_pid += 1;
        self.times_us.extend(born_us);
        let about =
            about!(pid = self.last_pid, name = "worker", root = i64::from(born_us.is_none()));
        let born = born_us.map(|born_us| START_US + born_us);
        let process = self.writer.entity("process", None, born, about);
        self.declare(TASKS, process, TASK);
        self.declare(TASKS, process, PROCESS);
        let about = about!(class = self.random.pick(&["heap", "model"]));
        let class = self.writer.entity("map_class", Some(process), born, about);
        self.declare(MAPS, class, MAP_CLASS);
        self.processes.push(vec![process, class]);
        self.start_thread(self.processes.len() - 1, born_us);
    }

    fn start_thread(&mut self, process_index: usize, born_us: Option<i64>) {
        self.last_pid += 1;
        let (process, born) =
            (self.processes[process_index][0], born_us.map(|born_us| START_US + born_us));
        let thread = self.writer.entity("thread", Some(process), born, about!(tid = self.last_pid));
        self.declare(TASKS, thread, THREAD);
        self.declare(WAITS, thread, &[("wchan", "count", WaitChannel)]);
        self.processes[process_index].push(thread);
    }

    fn sample(&mut self, group: usize, now_us: i64) {
        let CaptureGenerator { random, writer, .. } = self;
        writer.sample(self.groups[group], START_US + now_us);
        self.times_us.push(now_us);
        for series in self.series.iter_mut().filter(|series| series.group == group) {
            series.value = match series.behavior {
                _ if random.one_in(3) => series.value,
                Gauge(max) => 1 + random.below(max),
                WaitChannel => random.below(WAIT_CHANNELS.len() as i64 + 1),
                Counter(max) => series.value + random.below(max),
                HighWaterMark(max) => series.value + random.below(max) * random.below(2),
            };
            if !series.is_reliable && series.unread_rows == 0 && random.one_in(60) {
                series.unread_rows = random.pick(&[1, 3, 25]);
            }
            if series.unread_rows > 0 {
                series.unread_rows -= 1;
                writer.gap(series.id, "generated");
            } else if matches!(series.behavior, Counter(_)) && random.one_in(60) {
                series.value = 0;
                writer.reset(series.id, 0);
            } else {
                writer.set(series.id, series.value);
            }
        }
    }

    fn write_markers(&mut self, from_us: i64, to_us: i64) {
        let mut markers = Vec::new();
        let mut time_us = from_us;
        for _ in 0..self.random.below(4) {
            time_us = self.random.pick(&[time_us, time_us.midpoint(to_us), to_us]);
            self.times_us.push(time_us);
            let marker = self.next_marker(START_US + time_us);
            markers.push(marker);
        }
        self.writer.event(START_US + to_us, "markers", None, batch(markers));
    }

    fn next_marker(&mut self, time_us: i64) -> Marker<'static> {
        let stamp = self.random.pick(&[Stamp::Writer, Stamp::Writer, Stamp::Polled]);
        let cpu_us = Some((time_us - START_US) / 3);
        let mark =
            Marker { verb: Verb::Mark, name: b"tick", id: None, time_us, stamp, cpu_us: None };
        match self.random.below(7) {
            0 => mark,
            1 | 2 => {
                let (name, amount) =
                    (self.random.pick(&["frames", "tokens"]), self.random.below(9) as u64);
                *self.totals.entry(name).or_default() += amount;
                Marker { verb: Verb::Count(amount), name: name.as_bytes(), ..mark }
            }
            3 | 4 if !self.open.is_empty() => {
                let begin = self.open.remove(self.random.below(self.open.len() as i64) as usize);
                Marker { verb: Verb::End, time_us, cpu_us: begin.cpu_us.and(cpu_us), ..begin }
            }
            _ => {
                let name = self.random.pick(&PHASES);
                let is_timed = name == PHASES[0] || (name == PHASES[1] && !self.random.one_in(4));
                let id = self.random.pick(&[None, Some(&b"a"[..]), Some(&b"b"[..])]);
                let (name, cpu_us) = (name.as_bytes(), cpu_us.filter(|_| is_timed));
                *self.open.push_mut(Marker { verb: Verb::Begin, name, id, cpu_us, ..mark })
            }
        }
    }

    fn write_clock_anchor(&mut self, now_us: i64) {
        let boot_us = now_us + self.slept_us;
        let clocks: Attributes = about!(boot_us = boot_us, wall_us = boot_us);
        self.writer.event(START_US + now_us, "anchor", None, clocks);
    }

    fn seal(&mut self, now_us: i64, ends_segment: bool) {
        if self.writer.starts_segment() {
            self.write_clock_anchor(now_us);
        }
        self.sample(RECORDER, now_us);
        self.writer.seal(START_US + now_us, self.chunks.push_mut(Vec::new())).unwrap();
        if ends_segment {
            self.writer.end_segment();
            let time_us = START_US + now_us;
            let totals = self.totals.iter().map(|(name, &total)| {
                let (verb, name) = (Verb::Count(total), name.as_bytes());
                Marker { verb, name, id: None, time_us, stamp: Stamp::Polled, cpu_us: None }
            });
            let restated = batch(self.open.iter().copied().chain(totals));
            self.writer.event(time_us, "markers_restated", None, restated);
        }
    }
}
