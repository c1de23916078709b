//! Builds the HTML report of one or more recordings.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;

use crate::analysis::marker_bands::bands;
use crate::analysis::profile::CallTreeOverTime;
use crate::analysis::summary::Summary;
use crate::analysis::timeline::Timeline;
use crate::render::report::ReportBuilder;
use crate::selection::SelectedRecording;

/// Returns the page, with the runs overlaid on the same charts.
pub fn html(runs: &[SelectedRecording]) -> Result<String> {
    let mut report = ReportBuilder::new(runs.len());
    for (run, label) in runs.iter().zip(labels(runs)) {
        let recording = run.load()?;
        let timeline = Timeline::new(&recording, report.max_steps(&Timeline::new(&recording, 1)));
        let bands = bands(&recording.markers, &timeline.steps);
        let summary = Summary::new(&run.capture, &recording);
        report.add(&label, &summary, &timeline, &bands);
        if let Some(jobs) = recording.npu_jobs.as_ref().filter(|jobs| jobs.totals.all.jobs > 0) {
            report.add_npu_jobs(jobs);
        }
        if let Some((profile, stacks)) = summary.profile.as_ref().zip(recording.stacks.as_ref()) {
            report.add_flame_graph(profile, &CallTreeOverTime::new(&recording, stacks));
        }
    }
    report.into_html()
}

/// Returns the shortest distinct labels for the runs: file names, full paths, or else numbers.
fn labels(runs: &[SelectedRecording]) -> Vec<String> {
    let paths = || runs.iter().map(|run| Path::new(&run.capture.name));
    let stems =
        paths().map(|path| path.file_stem().unwrap_or(path.as_os_str()).display().to_string());
    let full_paths = paths().map(|path| path.display().to_string());
    let are_distinct =
        |labels: &Vec<String>| HashSet::<&String>::from_iter(labels).len() == runs.len();
    let distinct = [stems.collect(), full_paths.collect()].into_iter().find(are_distinct);
    distinct.unwrap_or_else(|| (1..=runs.len()).map(|number| format!("run {number}")).collect())
}
