//! Builds the HTML report of one or more recordings.

use anyhow::Result;

use crate::analysis::compare::runs::{ComparedRun, TargetOutcome};
use crate::analysis::marker_bands::bands;
use crate::analysis::profile::CallTreeOverTime;
use crate::analysis::summary::Summary;
use crate::analysis::summary::run::tags;
use crate::analysis::timeline::{TaskUsage, Timeline};
use crate::progress::{Progress, Total};
use crate::render::report::{ReportBuilder, ReportScope, RunResults, run_labels};
use crate::selection::{SelectedRecording, TimeFilter};

/// Returns the page, with the runs overlaid on the same charts. `filter` is what selected the runs'
/// windows, and `index_link` is the relative URL of a batch's index.
pub fn html(
    runs: &[SelectedRecording],
    filter: &TimeFilter,
    index_link: Option<String>,
) -> Result<String> {
    let _building = Progress::start("Building the report", Total::Unknown);
    let mut report = ReportBuilder::new(runs.len());
    let named = runs.iter().map(|run| (run.capture.name.as_str(), tags(&run.capture.metadata)));
    let total = Total::Items(runs.len() as u64);
    let progress = (runs.len() > 1).then(|| Progress::start("Analysing runs", total));
    for (run, label) in runs.iter().zip(run_labels(&Vec::from_iter(named))) {
        add_run(&mut report, run, &label, runs.len() > 1)?;
        progress.iter().for_each(|progress| progress.advance(1));
    }
    let process = runs.first().and_then(|run| run.capture.selected_process());
    let filters = [("phase", filter.phase.clone()), ("process", process)];
    let filters = filters.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
    report.into_html(&ReportScope { filters, index_link })
}

fn add_run(
    report: &mut ReportBuilder,
    run: &SelectedRecording,
    label: &str,
    is_compared: bool,
) -> Result<()> {
    let recording = &run.load()?;
    let (timeline, summary) = &rayon::join(
        || Timeline::new(recording, report.max_steps(&Timeline::new(recording, 1))),
        || Summary::new(&run.capture, recording),
    );
    let bands = &bands(&recording.markers, &timeline.steps);
    let culprits = Vec::from_iter(summary.spikes.iter().filter_map(|spike| spike.process));
    let task_usage = &TaskUsage::new(recording, &culprits, report.task_limits(timeline));
    report.add(&RunResults { label, recording, summary, timeline, bands, task_usage });
    if is_compared {
        let outcome =
            summary.exit.as_ref().map_or(TargetOutcome::Success, TargetOutcome::from_launched);
        report.add_comparison(ComparedRun::new(summary, recording, outcome)?);
    }
    if let Some(jobs) = recording.npu_jobs.as_ref().filter(|jobs| jobs.totals.all.jobs > 0) {
        report.add_npu_jobs(jobs);
    }
    if let Some((profile, stacks)) = summary.profile.as_ref().zip(recording.stacks.as_ref()) {
        report.add_flame_graph(profile, &CallTreeOverTime::new(recording, stacks));
    }
    Ok(())
}
