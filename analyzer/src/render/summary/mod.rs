//! Renders the summary as a page: text that fits on one screen, or Markdown.

mod functions;
mod layout;
mod notes;
mod npu_jobs;
mod phases;
mod sample_json;
mod sparklines;
mod spikes;
mod tasks;

use self::layout::{Layout, MAX_MARKDOWN_ROWS};
pub use self::notes::warnings;
pub use self::sample_json::SampleJsonWriter;
pub use self::spikes::spike_level;
use super::page::{Block, Page};
use super::style::Style;
use crate::analysis::summary::Summary;
use crate::analysis::summary::run::ExitSummary;
use crate::analysis::timeline::Timeline;
use crate::format::units;

/// The width of a sparkline's label and statistics.
const COLUMNS_BESIDE_SPARKLINE: usize = 62;
const MAX_SCREEN_LINES: usize = 40;

/// Returns the number of time steps in a sparkline, for a terminal of this width.
pub fn sparkline_steps(columns: usize) -> usize {
    columns.saturating_sub(COLUMNS_BESIDE_SPARKLINE).clamp(12, 48)
}

/// Returns a page with every block, and with a note if a table of tasks is truncated.
pub fn markdown_page(summary: &Summary, timeline: &Timeline) -> Page {
    let mut page = page(summary, timeline, Layout::MARKDOWN);
    if tasks::is_truncated(summary, MAX_MARKDOWN_ROWS) {
        let note = format!("--format json lists all tasks, not only the top {MAX_MARKDOWN_ROWS}");
        page.blocks.push(Block::Notes(vec![("More".to_owned(), note)]));
    }
    page
}

/// Returns a page that is shortened to fit on one screen of this width.
pub fn screen_page(summary: &Summary, timeline: &Timeline, columns: usize) -> Page {
    let line_count = |layout| page(summary, timeline, layout).to_text(columns).lines().count();
    page(summary, timeline, Layout::reduced_until(|layout| line_count(layout) <= MAX_SCREEN_LINES))
}

fn page(summary: &Summary, timeline: &Timeline, layout: Layout) -> Page {
    let mut blocks = vec![Block::Paragraph(subtitle(summary))];
    blocks.extend(notes::warnings_beside_findings(summary).into_iter().map(Block::Warning));
    if !summary.findings.is_empty() {
        let findings = notes::findings(&summary.findings, layout).into_iter();
        let findings = findings.map(|(kind, text)| (Style::Bad, kind, text));
        blocks.push(Block::StyledNotes(findings.collect()));
    }
    let tables = [
        Some(sparklines::table(summary, timeline, layout)),
        Some(spikes::table(&summary.spikes, layout.max_spikes)),
        Some(npu_jobs::cycle_table(summary, layout.max_threads.max(1))),
        Some(phases::cost_table(summary, layout.max_phases)),
        layout.shows_board_by_phase.then(|| phases::board_table(summary, layout.max_phases)),
        Some(tasks::process_table(summary, layout.max_processes)),
        Some(tasks::thread_table(summary, layout.max_threads)),
        Some(functions::table(summary, layout.max_functions)),
    ];
    blocks.extend(tables.into_iter().flatten().filter(|it| !it.is_empty()).map(Block::Table));
    let mut details = notes::details(summary, timeline, layout);
    if layout.omits_details() {
        details.push(("More".to_owned(), "--format markdown shows what did not fit".to_owned()));
    }
    blocks.push(Block::Notes(details));
    Page { title: title(summary), blocks }
}

/// Returns the label and the statistics of each sparkline, for the HTML report.
pub fn report_metrics(summary: &Summary, timeline: &Timeline) -> Vec<(String, String)> {
    let table = sparklines::table(summary, timeline, Layout::REPORT);
    table.rows().iter().map(|row| (row[0].clone(), row[2].clone())).collect()
}

/// Returns the label and the text of each note, for the HTML report.
pub fn report_notes(summary: &Summary, timeline: &Timeline) -> Vec<(String, String)> {
    notes::details(summary, timeline, Layout::REPORT)
}

pub fn title(summary: &Summary) -> String {
    let capture = &summary.capture;
    let root = summary.processes.iter().find(|process| process.root).map(|root| root.label.clone());
    let subject = match (capture.mode.as_deref(), &summary.cgroup) {
        (_, Some(cgroup)) => format!("cgroup {}", cgroup.name),
        (Some("all"), _) => "every process".to_owned(),
        (Some("system"), _) => "the system".to_owned(),
        _ => (capture.command.as_ref().map(|words| words.join(" ")).or(root))
            .unwrap_or_else(|| "no process".to_owned()),
    };
    match &capture.process {
        Some(process) => format!("{}: process {process} and its descendants", capture.name),
        None => format!("{}: {subject}", capture.name),
    }
}

/// Describes the run's duration, host, start time and exit status in one line.
pub fn subtitle(summary: &Summary) -> String {
    let (capture, host) = (&summary.capture, &summary.host);
    let mut time = units::seconds(capture.duration_s);
    if capture.from_s > 0.0 {
        time += &format!(" (from {})", units::seconds(capture.from_s));
    }
    if let Some(name) = &host.name {
        time += &format!(" on {name}");
    }
    let parts = [
        Some(time),
        host.board.clone(),
        host.kernel.as_ref().map(|kernel| format!("Linux {kernel}")),
        capture.started_at.as_ref().map(|date| date.replace('T', " ").replace('Z', " UTC")),
        summary.exit.as_ref().map(exit_status),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

/// Keeps the first `max_items` of a list, followed by the number of the others.
fn truncate_list(mut items: Vec<String>, max_items: usize) -> Vec<String> {
    if items.len() > max_items {
        let omitted = items.drain(max_items..).len();
        items.push(format!("{omitted} more"));
    }
    items
}

fn exit_status(exit: &ExitSummary) -> String {
    match (exit.code, exit.signal) {
        (_, Some(signal)) => format!("killed by {}", units::signal(signal)),
        (Some(code), _) => format!("exit {code}"),
        (None, None) => "no exit recorded".to_owned(),
    }
}
