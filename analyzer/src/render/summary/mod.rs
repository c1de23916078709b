//! The summary for people: a few blocks that fit on one screen, as text or as Markdown.

mod curves;
mod findings;
mod notes;
mod phases;
mod room;
mod sample_json;
mod tasks;

pub use self::notes::cautions;
use self::room::{MARKDOWN_ROWS, Room};
pub use self::sample_json::SampleJson;
use super::page::{Block, Page};
use super::table::Table;
use crate::analysis::summary::Summary;
use crate::analysis::summary::run::ExitSummary;
use crate::analysis::timeline::Timeline;
use crate::format::units;

/// The columns that a row of curves needs beside its sparkline.
const BESIDE_CURVE: usize = 62;

const SCREEN_LINES: usize = 40;
/// How many items a list in a note usually has.
const LISTED: usize = 12;

/// How many steps a timeline should have, for a terminal this wide.
pub fn curve_steps(columns: usize) -> usize {
    columns.saturating_sub(BESIDE_CURVE).clamp(12, 48)
}

/// The Markdown page. It has every block, and says so if a table is past its limit of rows.
pub fn page(summary: &Summary, timeline: &Timeline) -> Page {
    let mut page = page_within(summary, timeline, Room::MARKDOWN);
    if tasks::exceed(summary, MARKDOWN_ROWS) {
        let note = format!("--format json has the tasks past the busiest {MARKDOWN_ROWS}");
        page.blocks.push(Block::Notes(vec![("More".to_owned(), note)]));
    }
    page
}

/// With as much as fits on one screen.
pub fn page_for_screen(summary: &Summary, timeline: &Timeline, columns: usize) -> Page {
    let page = |room| page_within(summary, timeline, room);
    page(Room::that(|room| page(room).to_text(columns).lines().count() <= SCREEN_LINES))
}

fn page_within(summary: &Summary, timeline: &Timeline, room: Room) -> Page {
    let mut blocks = vec![Block::Paragraph(circumstances(summary))];
    let is_new = |caution: &String| !summary.findings.iter().any(|it| it.text.contains(caution));
    blocks.extend(notes::cautions(summary).into_iter().filter(is_new).map(Block::Caution));
    if !summary.findings.is_empty() {
        blocks.push(Block::Notes(findings::notes(&summary.findings, room.advised)));
    }
    let tables = [
        curves::table(summary, timeline, room),
        phases::costs(summary, room.phases),
        if room.board_by_phase { phases::board(summary, room.phases) } else { Table::new([]) },
        tasks::processes(summary, room.processes),
        tasks::threads(summary, room.threads),
    ];
    blocks.extend(tables.into_iter().filter(|table| !table.is_empty()).map(Block::Table));
    let mut details = notes::details(summary, timeline, room.phases, room.listed);
    details.retain(|(label, _)| room.has_note(label));
    if room.hides() {
        details.push(("More".to_owned(), "--format markdown has what did not fit".to_owned()));
    }
    blocks.push(Block::Notes(details));
    Page { title: title(summary), blocks }
}

/// The label and the words of each row of curves, for a page that has charts of its own.
pub fn figures(summary: &Summary, timeline: &Timeline) -> Vec<(String, String)> {
    let table = curves::table(summary, timeline, Room::AMPLE);
    table.rows().iter().map(|row| (row[0].clone(), row[2].clone())).collect()
}

/// The notes, for a page that lists every phase.
pub fn details(summary: &Summary, timeline: &Timeline) -> Vec<(String, String)> {
    notes::details(summary, timeline, usize::MAX, LISTED)
}

pub fn title(summary: &Summary) -> String {
    let capture = &summary.capture;
    let root = summary.processes.iter().find(|process| process.root).map(|root| root.name.clone());
    let subject = match (capture.mode.as_deref(), &summary.cgroup) {
        (_, Some(cgroup)) => format!("cgroup {}", cgroup.name),
        (Some("all"), _) => "every process".to_owned(),
        (Some("system"), _) => "the system".to_owned(),
        _ => (capture.command.as_ref().map(|words| words.join(" ")).or(root))
            .unwrap_or_else(|| "no process".to_owned()),
    };
    format!("{}: {subject}", capture.name)
}

pub fn circumstances(summary: &Summary) -> String {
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
        summary.exit.as_ref().map(ending),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

/// Cuts a list in a note short, and says how many more the JSON has.
fn abridged(items: Vec<String>) -> Vec<String> {
    abridged_to(LISTED, items)
}

fn abridged_to(most: usize, mut items: Vec<String>) -> Vec<String> {
    if items.len() > most {
        let more = items.drain(most..).len();
        items.push(format!("{more} more"));
    }
    items
}

fn ending(exit: &ExitSummary) -> String {
    match (exit.code, exit.signal) {
        (_, Some(signal)) => format!("killed by {}", units::signal(signal)),
        (Some(code), _) => format!("exit {code}"),
        (None, None) => "no exit recorded".to_owned(),
    }
}
