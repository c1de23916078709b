//! Builds the data of the lanes and tables of tasks, which `web/report/tasks.js` reads.

use serde_json::{Map, Value, json};
use tachograph_schema::catalogue::{entity, metric};

use super::values::{is_downsampled, number, short_label};
use crate::analysis::timeline::{TaskLimits, TaskSeries, TaskSteps, TaskUsage};
use crate::format::units::count;
use crate::load::{Entity, Recording, seconds};

/// These limits, which the runs share, keep the data under about 0.7 MB.
const MAX_TASKS: usize = 100;
const MAX_CHANGES: usize = 120_000;
/// Each run may have this many processes and threads, however many runs there are.
const MIN_TASKS: usize = 8;

/// `chart_steps` is the number of time steps in the run's charts.
pub fn limits(run_count: usize, chart_steps: usize) -> TaskLimits {
    TaskLimits {
        tasks: (MAX_TASKS / run_count).max(MIN_TASKS),
        steps: chart_steps,
        changes: MAX_CHANGES / run_count,
    }
}

/// Says how many of a run's `total` processes or threads were chosen, unless all were.
pub fn omission_note(chosen: &[TaskSteps], total: usize) -> Option<String> {
    let chosen = chosen.iter().filter(|it| it.task.kind != entity::REAPED_CHILDREN).count();
    let [chosen_text, total_text] = [chosen, total].map(|number| count(number as u64));
    (chosen < total).then(|| {
        format!("Like the lanes, it has only the {chosen_text} of {total_text} that stood out most overall.")
    })
}

pub fn to_json(usage: &TaskUsage, recording: &Recording) -> Value {
    let label = |task: &Entity| short_label(&task.label());
    let task = |TaskSteps { task, series }: &TaskSteps, id, process: Option<String>| {
        json!({
            "label": label(task), "id": task.attributes.int(id), "process": process,
            "values": Map::from_iter(series.iter().map(named_values)),
        })
    };
    let thread = |thread: &TaskSteps| {
        let process = thread.task.parent.and_then(|parent| recording.entities.get(&parent));
        task(thread, "tid", Some(process.map(label).unwrap_or_default()))
    };
    let (window, step_count) = (&recording.window, usage.steps.len());
    let covered_ms = usage.steps.iter().map(|&step| Some(1e3 * seconds(window.overlap(step))));
    json!({
        "step": seconds(window.bounds().length()) / step_count as f64,
        "is_downsampled": is_downsampled(recording, step_count),
        "covered_ms": run_length_encoded(covered_ms),
        "processes": Value::from_iter(usage.processes.iter().map(|it| task(it, "pid", None))),
        "threads": Value::from_iter(usage.threads.iter().map(thread)),
    })
}

/// The units keep most numbers short.
fn named_values(series: &TaskSeries) -> (String, Value) {
    let (name, scale) = match series.metric {
        metric::CPU => ("cpu_ms", 1e3),
        metric::WAIT => ("wait_ms", 1e3),
        metric::READ => ("read_kib", 1.0 / 1024.0),
        metric::WRITE => ("write_kib", 1.0 / 1024.0),
        _ => ("rss_kib", 1.0 / 1024.0),
    };
    let scaled = series.values.iter().map(|value| value.map(|value| value * scale));
    let before = std::iter::repeat_n(None, series.first_step);
    (name.to_owned(), run_length_encoded(before.chain(scaled)))
}

/// A value that repeats becomes `[value, repeats]`. Most tasks are idle most of the time.
fn run_length_encoded(values: impl Iterator<Item = Option<f64>>) -> Value {
    let values = Vec::from_iter(values.map(|value| Value::from(value.and_then(number))));
    let item = |equal: &[Value]| match equal {
        [value] => value.clone(),
        _ => json!([equal[0], equal.len()]),
    };
    values.chunk_by(PartialEq::eq).map(item).collect()
}
