//! CPU use by task over time, split into user and system.

use tachograph_schema::EntityId;
use tachograph_schema::catalogue::{entity, metric};

use super::figures::user_share;
use super::summary::tasks::busiest_first;
use super::timeline::steps;
use crate::load::{Entity, Micros, Recording, RecordingSlice, Span, Track, Window, seconds};

/// A picture has at most this many tasks. Beside threads, processes get a third of them.
const SHOWN: usize = 24;

/// In percent of one core.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub user: f64,
    pub system: f64,
}

impl Usage {
    /// Zero where the task did not exist, and `None` where it was not read.
    pub fn of(task: &Entity, step: Span, window: &Window) -> Option<Usage> {
        let cpu = task.track(metric::CPU);
        let Some(used) = cpu.and_then(|cpu| cpu.during(step)).filter(|used| used.covered > 0)
        else {
            let lived = task.lifetime.intersect(step).is_some_and(|lived| lived.length() > 0);
            return (!lived).then(Usage::default);
        };
        let length = window.overlap(step);
        if length == 0 || cpu?.is_in_gap(step) {
            return None;
        }
        if used.integral == 0.0 {
            return Some(Usage::default());
        }
        let total = 100.0 * used.integral / seconds(length);
        let share = user_share(task, |track: &Track| track.during(step));
        Some(Usage { user: total * share, system: total * (1.0 - share) })
    }
}

/// A process or a thread.
pub struct Task<'a> {
    pub entity: &'a Entity,
    /// `812`, or `812/813` for a thread. A second task with the same id is `812.2`.
    pub key: String,
    /// Whether it is the process that was launched or named.
    pub is_root: bool,
}

/// In order of pid, each process before its threads.
pub fn tasks(recording: &Recording, with_threads: bool) -> Vec<Task<'_>> {
    let threads = recording.children(entity::THREAD);
    let mut tasks = Vec::new();
    for (key, entity) in keyed(recording.entities_of(entity::PROCESS).collect(), "pid") {
        let is_root = entity.is_root();
        tasks.push(Task { entity, key: key.clone(), is_root });
        let own = threads.get(&entity.id).filter(|_| with_threads).cloned().unwrap_or_default();
        let thread = |(tid, entity)| Task { entity, key: format!("{key}/{tid}"), is_root: false };
        tasks.extend(keyed(own, "tid").into_iter().map(thread));
    }
    tasks
}

fn keyed<'a>(mut tasks: Vec<&'a Entity>, id: &str) -> Vec<(String, &'a Entity)> {
    let id = |task: &Entity| task.attributes.int(id).unwrap_or(0);
    tasks.sort_by_key(|task| id(task));
    let alike = tasks.chunk_by(|a, b| id(a) == id(b));
    let key = |(repeat, &task): (usize, &&'a Entity)| match repeat {
        0 => (id(task).to_string(), task),
        _ => (format!("{}.{}", id(task), repeat + 1), task),
    };
    alike.flat_map(|alike| alike.iter().enumerate().map(key)).collect()
}

/// The busiest tasks one by one, and the others together.
pub struct Busiest<'a> {
    pub steps: Vec<Span>,
    pub curves: Vec<Curve<'a>>,
}

pub struct Curve<'a> {
    pub of: Subject<'a>,
    pub cpu_s: Option<f64>,
    pub values: Vec<Option<Usage>>,
}

pub enum Subject<'a> {
    Task(&'a Task<'a>),
    OtherProcesses(usize),
    OtherThreads(usize),
}

impl<'a> Busiest<'a> {
    pub fn new(recording: &Recording, tasks: &'a [Task<'a>], most_steps: usize) -> Self {
        let (processes, threads): (Vec<_>, Vec<_>) =
            tasks.iter().partition(|task| task.entity.kind == entity::PROCESS);
        let room = SHOWN.saturating_sub(threads.len()).max(SHOWN / 3).min(processes.len());
        let mut busiest = Busiest { steps: steps(recording, most_steps), curves: Vec::new() };
        busiest.add(processes, room, Subject::OtherProcesses, &recording.window);
        busiest.add(threads, SHOWN - room, Subject::OtherThreads, &recording.window);
        busiest
    }

    fn add(
        &mut self,
        mut tasks: Vec<&'a Task<'a>>,
        room: usize,
        others: fn(usize) -> Subject<'a>,
        window: &Window,
    ) {
        busiest_first(&mut tasks, |task| task.entity.total(metric::CPU));
        tasks.sort_by_key(|task| !task.is_root);
        // Where some must go without a panel, those that never ran go too.
        let ran = |task: &&&Task| task.is_root || task.entity.total(metric::CPU) > Some(0.0);
        let worthy =
            if tasks.len() > room { tasks.iter().filter(ran).count() } else { tasks.len() };
        let (shown, rest) = tasks.split_at(room.min(worthy));
        for task in shown {
            let values = self.steps.iter().map(|&step| Usage::of(task.entity, step, window));
            let (of, cpu_s) = (Subject::Task(task), task.entity.total(metric::CPU));
            self.curves.push(Curve { of, cpu_s, values: values.collect() });
        }
        if !rest.is_empty() {
            let cpu_s =
                rest.iter().filter_map(|it| it.entity.total(metric::CPU)).reduce(|a, b| a + b);
            let values = self.sum(rest, window);
            self.curves.push(Curve { of: others(rest.len()), cpu_s, values });
        }
    }

    /// Of those that were read. It visits only the steps that each was sampled in.
    fn sum(&self, tasks: &[&Task], window: &Window) -> Vec<Option<Usage>> {
        let mut sums = vec![Usage::default(); self.steps.len()];
        for Task { entity, .. } in tasks {
            let intervals = entity.track(metric::CPU).map(Track::intervals).unwrap_or_default();
            let Some((first, last)) = intervals.first().zip(intervals.last()) else { continue };
            let start = self.steps.partition_point(|step| step.to <= first.span.from);
            let steps = self.steps[start..].iter().take_while(|step| step.from < last.span.to);
            for (sum, &step) in sums[start..].iter_mut().zip(steps) {
                let usage = Usage::of(entity, step, window).unwrap_or_default();
                *sum = Usage { user: sum.user + usage.user, system: sum.system + usage.system };
            }
        }
        sums.into_iter().map(Some).collect()
    }
}

/// The usage of some tasks between one sample and the next, in a slice of a recording.
pub fn rows<'a>(
    slice: &'a RecordingSlice,
    tasks: &[EntityId],
    after: Micros,
    window: &'a Window,
) -> impl Iterator<Item = (Span, Vec<Option<Usage>>)> + use<'a> {
    let alive: Vec<Option<&Entity>> = tasks.iter().map(|id| slice.entities.get(id)).collect();
    let times = slice.sample_times.iter();
    let steps = times.scan(Span::new(after, after), |last, &time| {
        *last = Span::new(last.to, time);
        Some(*last)
    });
    steps.filter(|step| step.length() > 0).map(move |step| {
        let usage = |task: &Option<&Entity>| match task {
            Some(task) => Usage::of(task, step, window),
            None => Some(Usage::default()),
        };
        (step, alive.iter().map(usage).collect())
    })
}
