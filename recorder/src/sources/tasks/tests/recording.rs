//! Test helpers that record a process tree on the scripted kernel and inspect the capture.

use std::cell::{RefCell, RefMut};
use std::rc::Rc;

use tachograph_schema::catalogue::{EntityKind, Metric, entity, metric};
use tachograph_schema::{Attributes, Change, Entity, Item, Reader, Segment, Series, Writer};

use super::scripted::{INIT, KernelState, RECORDER, ScriptedKernel};
use crate::sources::Source;
use crate::sources::tasks::{
    ChildExit, Pid, ProcessSelection, ProcessTree, ProcessTreeConfig, ReapedChild,
};

/// The target's pid.
pub const ROOT: Pid = 20;

pub struct ScriptedRecording {
    kernel: Rc<RefCell<KernelState>>,
    writer: Writer,
    pub tree: ProcessTree,
}

impl ScriptedRecording {
    /// Takes the first sample. Unless the target is launched, the clock first advances by a second.
    pub fn start(kernel: KernelState, scope: ProcessSelection) -> Self {
        ScriptedRecording::start_with(kernel, scope, false)
    }

    /// Like [`start`](Self::start), with or without `--waits`.
    pub fn start_with(mut kernel: KernelState, scope: ProcessSelection, waits: bool) -> Self {
        if !matches!(scope, ProcessSelection::Launched { .. }) {
            kernel.now_us += 1_000_000;
        }
        let now_us = kernel.now_us;
        let kernel = Rc::new(RefCell::new(kernel));
        let scripted = Box::new(ScriptedKernel { state: kernel.clone(), text: Vec::new() });
        let config = ProcessTreeConfig {
            procfs: "/proc".into(),
            interval_us: 100_000,
            threads: true,
            waits,
            full_samples: false,
            cmdline: false,
            scope,
            excluded: Vec::new(),
        };
        let mut writer = Writer::new(1, now_us, Attributes::new()).unwrap();
        let mut tree = ProcessTree::with_kernel(scripted, &mut writer, config, 1, now_us).unwrap();
        tree.sample(&mut writer, now_us);
        ScriptedRecording { kernel, writer, tree }
    }

    /// Attaches to [`ROOT`], after `prepare` has set up the kernel's state.
    pub fn attach(prepare: impl FnOnce(&mut KernelState)) -> Self {
        let mut kernel = KernelState::new();
        prepare(kernel.fork(INIT, ROOT));
        ScriptedRecording::start(kernel, ProcessSelection::Pids(vec![ROOT]))
    }

    pub fn launch() -> Self {
        let mut kernel = KernelState::new();
        kernel.fork(RECORDER, ROOT).reaper = RECORDER;
        let born_us = kernel.now_us;
        ScriptedRecording::start(
            kernel,
            ProcessSelection::Launched { pid: ROOT, born_us, helpers: Vec::new() },
        )
    }

    pub fn kernel(&self) -> RefMut<'_, KernelState> {
        self.kernel.borrow_mut()
    }

    /// Applies `change` to the kernel, and takes a sample 100 ms after the previous one.
    pub fn step(&mut self, change: impl FnOnce(&mut KernelState)) {
        self.kernel().now_us += 50_000;
        change(&mut self.kernel());
        self.kernel().now_us += 50_000;
        let now_us = self.kernel().now_us;
        self.tree.sample(&mut self.writer, now_us);
    }

    /// Calls `change` in each millisecond, with its number. The tree is sampled every 100 ms, and
    /// its waits when they are due.
    pub fn run_ms(&mut self, ms: i64, mut change: impl FnMut(&mut KernelState, i64)) {
        for number in 1..=ms {
            self.kernel().now_us += 1000;
            change(&mut self.kernel(), number);
            let now_us = self.kernel().now_us;
            if number % 100 == 0 {
                self.tree.sample(&mut self.writer, now_us);
            }
            if self.tree.off_schedule_due_us().is_some_and(|due_us| due_us <= now_us) {
                self.tree.sample_off_schedule(&mut self.writer, now_us);
            }
        }
    }

    pub fn idle(&mut self, samples: usize) {
        (0..samples).for_each(|_| self.step(|_| ()));
    }

    /// Reaps a zombie as the recorder does. `own_pid` is its pid in the recorder's namespace.
    pub fn reap_as(&mut self, pid: Pid, own_pid: Pid) {
        self.kernel().now_us += 1000;
        let now_us = self.kernel().now_us;
        self.tree.before_reap(&mut self.writer, own_pid, now_us);
        let usage = self.kernel().reap(pid);
        let reaped = ReapedChild { pid: own_pid, exit: ChildExit::Code(3), usage };
        self.tree.after_reap(&mut self.writer, reaped, now_us);
    }

    pub fn reap(&mut self, pid: Pid) {
        self.reap_as(pid, pid);
    }

    /// Ends the recording, and checks the invariants that hold for every recording.
    pub fn finish(mut self) -> DecodedCapture {
        let now_us = self.kernel().now_us + 1000;
        self.tree.finish(&mut self.writer, now_us);
        let mut bytes = Vec::new();
        self.writer.finish(now_us, &mut bytes).unwrap();
        let Some(Ok(Item::Segment(stored))) = Reader::new(&*bytes).next() else {
            panic!("no segment")
        };
        let capture = DecodedCapture(stored.decode().unwrap());
        capture.check_sums();
        capture
    }
}

pub struct DecodedCapture(pub Segment);

impl DecodedCapture {
    pub fn all(&self, kind: EntityKind) -> Vec<&Entity> {
        self.0.entities.iter().filter(|entity| entity.kind == kind).collect()
    }

    pub fn tree(&self) -> &Entity {
        self.all(entity::TREE)[0]
    }

    pub fn processes(&self, pid: Pid) -> Vec<&Entity> {
        self.with("pid", pid)
    }

    pub fn threads(&self, tid: Pid) -> Vec<&Entity> {
        self.with("tid", tid)
    }

    /// Returns the total increase of a counter.
    pub fn total(&self, entity: &Entity, metric: Metric) -> i64 {
        self.counted_by(self.series(entity, metric), usize::MAX)
    }

    pub fn cpu_ms(&self, entity: &Entity) -> i64 {
        self.total(entity, metric::CPU) / 1000
    }

    /// Returns the CPU time of the tree, and the part of it that is attributed to no process.
    pub fn total_and_unsampled_ms(&self) -> (i64, i64) {
        let seen: i64 =
            self.all(entity::PROCESS).iter().map(|process| self.total(process, metric::CPU)).sum();
        (self.cpu_ms(self.tree()), (self.total(self.tree(), metric::CPU) - seen) / 1000)
    }

    pub fn changes(&self, entity: &Entity, metric: Metric) -> Vec<Change> {
        self.series(entity, metric).points.iter().map(|point| point.change.clone()).collect()
    }

    pub fn is_lower_bound(&self) -> bool {
        self.tree().attributes.bytes("lower_bound").is_some()
    }

    pub fn missing(&self) -> Vec<&[u8]> {
        self.all(entity::MISSING)
            .iter()
            .filter_map(|absence| absence.attributes.bytes("source"))
            .collect()
    }

    fn with(&self, key: &str, id: Pid) -> Vec<&Entity> {
        self.0
            .entities
            .iter()
            .filter(|entity| entity.attributes.int(key) == Some(id.into()))
            .collect()
    }

    pub fn series(&self, entity: &Entity, metric: Metric) -> &Series {
        let is_it = |series: &&Series| series.entity == entity.id && series.metric == metric;
        self.0.series.iter().find(is_it).unwrap()
    }

    fn counted_by(&self, series: &Series, row: usize) -> i64 {
        let points = series.points.iter().filter(|point| point.row <= row);
        let mut values = points.filter_map(|point| match point.change {
            Change::Value(value) => Some(value),
            _ => None,
        });
        let baseline = series.baseline.map(|baseline| baseline.value).or(values.clone().next());
        values.next_back().zip(baseline).map_or(0, |(last, baseline)| last - baseline)
    }

    /// Checks in each row that the tree's CPU time has not decreased and is at least the sum of its
    /// processes', and that each process's is at least the sum of its threads'.
    fn check_sums(&self) {
        let mut before = 0;
        for row in 0..self.0.groups[0].times_us.len() {
            let cpu = |entity: &Entity| self.counted_by(self.series(entity, metric::CPU), row);
            let tree = cpu(self.tree());
            assert!(
                tree >= before.max(self.all(entity::PROCESS).into_iter().map(cpu).sum()),
                "row {row}"
            );
            before = tree;
            for process in self.all(entity::PROCESS) {
                let threads = self
                    .all(entity::THREAD)
                    .into_iter()
                    .filter(|thread| thread.parent == Some(process.id));
                assert!(cpu(process) >= threads.map(cpu).sum(), "row {row}");
            }
        }
    }
}
