//! CPU use by task over time, split into user and system.

use tachograph_schema::EntityId;
use tachograph_schema::catalogue::{entity, metric};

use super::derived::user_share;
use super::summary::tasks::busiest_first;
use super::timeline::steps;
use crate::load::{Entity, Micros, Recording, RecordingSlice, Span, Track, Window, seconds};

/// A plot shows at most this many tasks. If it shows threads, processes get at least a third.
const MAX_PLOTTED_TASKS: usize = 24;

/// CPU use in percent of one core.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CpuUsage {
    pub user: f64,
    pub system: f64,
}

impl CpuUsage {
    /// Zero where the task did not exist, and `None` where it was not read.
    pub fn of(task: &Entity, step: Span, window: &Window) -> Option<CpuUsage> {
        let cpu = task.track(metric::CPU);
        let Some(used) = cpu.and_then(|cpu| cpu.during(step)).filter(|used| used.covered > 0)
        else {
            let lived = task.lifetime.intersect(step).is_some_and(|lived| lived.length() > 0);
            return (!lived).then(CpuUsage::default);
        };
        let length = window.overlap(step);
        if length == 0 || cpu?.is_in_gap(step) {
            return None;
        }
        if used.integral == 0.0 {
            return Some(CpuUsage::default());
        }
        let total = 100.0 * used.integral / seconds(length);
        let share = user_share(task, |track: &Track| track.during(step));
        Some(CpuUsage { user: total * share, system: total * (1.0 - share) })
    }
}

/// A process or a thread, with a unique key.
pub struct KeyedTask<'a> {
    pub entity: &'a Entity,
    /// `812`, or `812/813` for a thread. A second task with the same id is `812.2`.
    pub key: String,
    /// Whether it is the process that was launched or named.
    pub is_root: bool,
}

/// Lists the tasks in pid order, with each process before its threads.
pub fn tasks(recording: &Recording, with_threads: bool) -> Vec<KeyedTask<'_>> {
    let threads = recording.children(entity::THREAD);
    let mut tasks = Vec::new();
    for (key, entity) in keyed(recording.entities_of(entity::PROCESS).collect(), "pid") {
        let is_root = entity.is_root();
        tasks.push(KeyedTask { entity, key: key.clone(), is_root });
        let own = threads.get(&entity.id).filter(|_| with_threads).cloned().unwrap_or_default();
        let thread =
            |(tid, entity)| KeyedTask { entity, key: format!("{key}/{tid}"), is_root: false };
        tasks.extend(keyed(own, "tid").into_iter().map(thread));
    }
    tasks
}

fn keyed<'a>(mut tasks: Vec<&'a Entity>, id: &str) -> Vec<(String, &'a Entity)> {
    let id = |task: &Entity| task.attributes.int(id).unwrap_or(0);
    tasks.sort_by_key(|task| id(task));
    let same_id = tasks.chunk_by(|a, b| id(a) == id(b));
    let key = |(repeat, &task): (usize, &&'a Entity)| match repeat {
        0 => (id(task).to_string(), task),
        _ => (format!("{}.{}", id(task), repeat + 1), task),
    };
    same_id.flat_map(|same_id| same_id.iter().enumerate().map(key)).collect()
}

/// One curve for each of the busiest tasks, and one for the sum of the others.
pub struct BusiestTasks<'a> {
    pub steps: Vec<Span>,
    pub curves: Vec<UsageCurve<'a>>,
}

pub struct UsageCurve<'a> {
    pub of: CurveSubject<'a>,
    pub cpu_s: Option<f64>,
    pub values: Vec<Option<CpuUsage>>,
}

pub enum CurveSubject<'a> {
    Task(&'a KeyedTask<'a>),
    OtherProcesses(usize),
    OtherThreads(usize),
}

impl<'a> BusiestTasks<'a> {
    pub fn new(recording: &Recording, tasks: &'a [KeyedTask<'a>], max_steps: usize) -> Self {
        let (processes, threads): (Vec<_>, Vec<_>) =
            tasks.iter().partition(|task| task.entity.kind == entity::PROCESS);
        let limit = MAX_PLOTTED_TASKS
            .saturating_sub(threads.len())
            .max(MAX_PLOTTED_TASKS / 3)
            .min(processes.len());
        let mut busiest = BusiestTasks { steps: steps(recording, max_steps), curves: Vec::new() };
        busiest.add(processes, limit, CurveSubject::OtherProcesses, &recording.window);
        busiest.add(
            threads,
            MAX_PLOTTED_TASKS - limit,
            CurveSubject::OtherThreads,
            &recording.window,
        );
        busiest
    }

    fn add(
        &mut self,
        mut tasks: Vec<&'a KeyedTask<'a>>,
        limit: usize,
        others: fn(usize) -> CurveSubject<'a>,
        window: &Window,
    ) {
        busiest_first(&mut tasks, |task| task.entity.total(metric::CPU));
        tasks.sort_by_key(|task| !task.is_root);
        // If there are too many tasks, those that never ran get no panel either.
        let ran = |task: &&&KeyedTask| task.is_root || task.entity.total(metric::CPU) > Some(0.0);
        let eligible =
            if tasks.len() > limit { tasks.iter().filter(ran).count() } else { tasks.len() };
        let (shown, rest) = tasks.split_at(limit.min(eligible));
        for task in shown {
            let values = self.steps.iter().map(|&step| CpuUsage::of(task.entity, step, window));
            let (of, cpu_s) = (CurveSubject::Task(task), task.entity.total(metric::CPU));
            self.curves.push(UsageCurve { of, cpu_s, values: values.collect() });
        }
        if !rest.is_empty() {
            let cpu_s =
                rest.iter().filter_map(|it| it.entity.total(metric::CPU)).reduce(|a, b| a + b);
            let values = self.sum(rest, window);
            self.curves.push(UsageCurve { of: others(rest.len()), cpu_s, values });
        }
    }

    /// Sums the tasks that were read. Only the steps in which a task was sampled are visited.
    fn sum(&self, tasks: &[&KeyedTask], window: &Window) -> Vec<Option<CpuUsage>> {
        let mut sums = vec![CpuUsage::default(); self.steps.len()];
        for KeyedTask { entity, .. } in tasks {
            let intervals = entity.track(metric::CPU).map(Track::intervals).unwrap_or_default();
            let Some((first, last)) = intervals.first().zip(intervals.last()) else { continue };
            let start = self.steps.partition_point(|step| step.to <= first.span.from);
            let steps = self.steps[start..].iter().take_while(|step| step.from < last.span.to);
            for (sum, &step) in sums[start..].iter_mut().zip(steps) {
                let usage = CpuUsage::of(entity, step, window).unwrap_or_default();
                *sum = CpuUsage { user: sum.user + usage.user, system: sum.system + usage.system };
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
) -> impl Iterator<Item = (Span, Vec<Option<CpuUsage>>)> + use<'a> {
    let alive: Vec<Option<&Entity>> = tasks.iter().map(|id| slice.entities.get(id)).collect();
    let times = slice.sample_times.iter();
    let steps = times.scan(Span::new(after, after), |last, &time| {
        *last = Span::new(last.to, time);
        Some(*last)
    });
    steps.filter(|step| step.length() > 0).map(move |step| {
        let usage = |task: &Option<&Entity>| match task {
            Some(task) => CpuUsage::of(task, step, window),
            None => Some(CpuUsage::default()),
        };
        (step, alive.iter().map(usage).collect())
    })
}
