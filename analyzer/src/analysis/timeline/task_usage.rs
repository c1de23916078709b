//! What the busiest processes and threads used in each time step.

use indexmap::IndexMap;
use tachograph_schema::EntityId;
use tachograph_schema::catalogue::{Metric, entity, metric};

use crate::analysis::derived::peak_rss;
use crate::load::{Entity, Recording, Span, Track, Window, seconds};

const PROCESS_METRICS: [Metric; 4] = [metric::CPU, metric::RSS, metric::READ, metric::WRITE];
const THREAD_METRICS: [Metric; 2] = [metric::CPU, metric::WAIT];

/// A measure by which a task can stand out.
type Ranking = fn(&Entity) -> Option<f64>;

/// The peak rate finds a task that was busy only briefly, and the range finds a brief allocation.
const PROCESS_RANKINGS: [Ranking; 5] = [
    |process| process.total(metric::CPU),
    |process| Some(process.stats(metric::CPU)?.max),
    peak_rss,
    |process| process.stats(metric::RSS).map(|rss| rss.max - rss.min),
    |process| {
        [metric::READ, metric::WRITE]
            .map(|it| process.total(it))
            .into_iter()
            .flatten()
            .reduce(|a, b| a + b)
    },
];
const THREAD_RANKINGS: [Ranking; 3] = [
    |thread| thread.total(metric::CPU),
    |thread| Some(thread.stats(metric::CPU)?.max),
    |thread| thread.total(metric::WAIT),
];

pub struct TaskUsage<'a> {
    pub steps: Vec<Span>,
    /// The unsampled children of a process count as one more process.
    pub processes: Vec<TaskSteps<'a>>,
    pub threads: Vec<TaskSteps<'a>>,
}

pub struct TaskSteps<'a> {
    pub task: &'a Entity,
    pub series: Vec<TaskSeries>,
}

/// How much a counter counted in each step, or the highest RSS in it.
pub struct TaskSeries {
    pub metric: Metric,
    /// The index of the step that has the first value. The steps outside `values` have none.
    pub first_step: usize,
    pub values: Vec<Option<f64>>,
}

/// Bounds on the size of a [`TaskUsage`].
#[derive(Clone, Copy)]
pub struct TaskLimits {
    /// The maximum number of processes, and also of threads.
    pub tasks: usize,
    pub steps: usize,
    /// The maximum number of times that a value differs from the previous one, in all series.
    pub changes: usize,
}

impl<'a> TaskUsage<'a> {
    /// The `required` processes are chosen first.
    pub fn new(recording: &'a Recording, required: &[EntityId], limits: TaskLimits) -> Self {
        let [mut processes, threads] =
            [entity::PROCESS, entity::THREAD].map(|it| Vec::from_iter(recording.entities_of(it)));
        processes
            .extend(recording.entities_of(entity::REAPED_CHILDREN).filter(|it| is_noticeable(it)));
        let required = required.iter().filter_map(|id| recording.entities.get(id));
        let processes = choose(required, &processes, &PROCESS_RANKINGS, limits.tasks);
        let threads = choose([], &threads, &THREAD_RANKINGS, limits.tasks);

        let all_tracks = Vec::from_iter(
            (processes.iter().flat_map(|it| tracks(it, &PROCESS_METRICS)))
                .chain(threads.iter().flat_map(|it| tracks(it, &THREAD_METRICS))),
        );
        let bounds = recording.window.bounds();
        let changes =
            |count| all_tracks.iter().map(|(_, it)| max_changes(it, bounds, count)).sum::<usize>();
        let mut counts = (1..=limits.steps).map(|joined| limits.steps / joined);
        let steps = bounds.split(counts.find(|&it| changes(it) <= limits.changes).unwrap_or(1));

        let in_steps = |tasks: Vec<&'a Entity>, metrics: &[Metric]| {
            let task_steps = |task| {
                let series = tracks(task, metrics).filter_map(|(metric, it)| {
                    resample(task, metric, it, &steps, &recording.window)
                });
                TaskSteps { task, series: series.collect() }
            };
            tasks.into_iter().map(task_steps).collect()
        };
        let processes = in_steps(processes, &PROCESS_METRICS);
        let threads = in_steps(threads, &THREAD_METRICS);
        TaskUsage { steps, processes, threads }
    }
}

/// Nearly every parent has a trace of unsampled usage, from the last moments of its children.
fn is_noticeable(children: &Entity) -> bool {
    const MIN_CPU_S: f64 = 0.1;
    const MIN_BYTES: f64 = (1 << 20) as f64;
    children.total(metric::CPU) >= Some(MIN_CPU_S)
        || [metric::READ, metric::WRITE].iter().any(|&it| children.total(it) >= Some(MIN_BYTES))
}

/// Takes the first of each ranking, then the second of each, and so on. A task that has none of the
/// measures is left out.
fn choose<'a>(
    required: impl IntoIterator<Item = &'a Entity>,
    tasks: &[&'a Entity],
    rankings: &[Ranking],
    max_tasks: usize,
) -> Vec<&'a Entity> {
    let rank = |measure: &Ranking| {
        let mut ranked = Vec::from_iter(tasks.iter().filter_map(|&it| Some((it, measure(it)?))));
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        ranked.truncate(max_tasks);
        ranked
    };
    let ranked = Vec::from_iter(rankings.iter().map(rank));
    let in_turns =
        (0..max_tasks).flat_map(|place| ranked.iter().filter_map(move |it| it.get(place)));
    // A task that used nothing by one measure must not take the place of one that used something.
    let (used, idle): (Vec<_>, Vec<_>) = in_turns.partition(|(_, measure)| *measure > 0.0);
    let candidates = required.into_iter().chain(used.into_iter().chain(idle).map(|&(it, _)| it));
    let chosen: IndexMap<EntityId, &Entity> = candidates.map(|task| (task.id, task)).collect();
    chosen.into_values().take(max_tasks).collect()
}

fn tracks<'a>(task: &'a Entity, metrics: &[Metric]) -> impl Iterator<Item = (Metric, &'a Track)> {
    metrics.iter().filter_map(|&metric| Some((metric, task.track(metric)?)))
}

/// An interval can change the value of the step in which it starts, and of the next.
fn max_changes(track: &Track, bounds: Span, step_count: usize) -> usize {
    let share = track.span().map_or(0, Span::length) as f64 / bounds.length().max(1) as f64;
    (2 * track.intervals().len()).min((share * step_count as f64) as usize + 2)
}

fn resample(
    task: &Entity,
    metric: Metric,
    track: &Track,
    steps: &[Span],
    window: &Window,
) -> Option<TaskSeries> {
    let span = track.span()?;
    let first_step = steps.partition_point(|step| step.to <= span.from).min(steps.len() - 1);
    let end = steps.partition_point(|step| step.from < span.to).max(first_step + 1);
    let value = |&step: &Span| {
        let stats = track.measured_during(step).filter(|_| window.touches(step))?;
        Some(if metric == metric::RSS {
            stats.max
        } else if window.spans().len() > 1 {
            // A constant interval can span the time between two repeats of a phase.
            stats.mean() * seconds(window.overlap(step.intersect(span)?))
        } else {
            stats.integral
        })
    };
    let mut values = Vec::from_iter(steps[first_step..end].iter().map(value));
    // A peak between two samples shows only in the high-water mark.
    for &(time, bytes) in task.rss_peaks.iter().filter(|_| metric == metric::RSS) {
        let step = steps[first_step..end].partition_point(|step| step.to < time);
        if let Some(Some(peak)) = values.get_mut(step) {
            *peak = peak.max(bytes);
        }
    }
    Some(TaskSeries { metric, first_step, values })
}
