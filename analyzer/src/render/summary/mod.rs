//! The summary for people: a few blocks that fit on one screen, as text or as Markdown.

mod curves;
mod findings;
mod notes;
mod phases;
mod tasks;

pub use self::notes::{cautions, details};
use super::table::Table;
use super::text::{markdown, printable, shorten, wrap};
use super::units;
use crate::analysis::summary::Summary;
use crate::analysis::summary::run::Exit;
use crate::analysis::timeline::Timeline;

/// The columns that a row of curves needs beside its sparkline.
const BESIDE_CURVE: usize = 62;

const SCREEN_LINES: usize = 40;

/// Notes on what stood still, or is told again by a finding.
const LESSER_NOTES: [&str; 6] = ["Traffic", "Heat", "Cooling", "Clocks", "Engines", "Sensors"];

/// What a page has room for.
#[derive(Clone, Copy)]
struct Room {
    processes: usize,
    threads: usize,
    lesser_notes: bool,
    board_by_phase: bool,
    /// How many findings come with their advice.
    advised: usize,
}

impl Room {
    const AMPLE: Room = Room {
        processes: 5,
        threads: 5,
        lesser_notes: true,
        board_by_phase: true,
        advised: usize::MAX,
    };

    /// What gives way to findings when a screen is too short, in order.
    const SAVINGS: [fn(Room) -> Room; 6] = [
        |room| Room { processes: 3, threads: 3, ..room },
        |room| Room { lesser_notes: false, ..room },
        |room| Room { processes: 2, threads: 2, ..room },
        |room| Room { board_by_phase: false, ..room },
        |room| Room { processes: 1, threads: 0, ..room },
        |room| Room { advised: 1, ..room },
    ];
}

pub struct Page {
    pub title: String,
    pub blocks: Vec<Block>,
}

pub enum Block {
    /// Something that changes how the rest is to be read.
    Caution(String),
    Paragraph(String),
    /// Short notes, each with its label.
    Notes(Vec<(String, String)>),
    Table(Table),
}

/// How many steps a timeline should have, for a terminal this wide.
pub fn curve_steps(columns: usize) -> usize {
    columns.saturating_sub(BESIDE_CURVE).clamp(12, 48)
}

impl Page {
    pub fn new(summary: &Summary, timeline: &Timeline) -> Self {
        Self::with_room(summary, timeline, Room::AMPLE)
    }

    /// With as much as fits on one screen beside the findings.
    pub fn for_screen(summary: &Summary, timeline: &Timeline, columns: usize) -> Self {
        let mut page = Self::new(summary, timeline);
        let mut room = Room::AMPLE;
        for save in Room::SAVINGS {
            if summary.findings.is_empty() || page.to_text(columns).lines().count() <= SCREEN_LINES
            {
                break;
            }
            room = save(room);
            page = Self::with_room(summary, timeline, room);
        }
        page
    }

    fn with_room(summary: &Summary, timeline: &Timeline, room: Room) -> Self {
        let mut blocks = vec![Block::Paragraph(circumstances(summary))];
        let is_new =
            |caution: &String| !summary.findings.iter().any(|it| it.text.contains(caution));
        blocks.extend(notes::cautions(summary).into_iter().filter(is_new).map(Block::Caution));
        if !summary.findings.is_empty() {
            blocks.push(Block::Notes(findings::notes(&summary.findings, room.advised)));
        }
        let tables = [
            curves::table(summary, timeline),
            phases::costs(summary),
            if room.board_by_phase { phases::board(summary) } else { Table::new([]) },
            tasks::processes(summary, room.processes),
            tasks::threads(summary, room.threads),
        ];
        blocks.extend(tables.into_iter().filter(|table| !table.is_empty()).map(Block::Table));
        let mut details = notes::details(summary, timeline);
        details.retain(|(label, _)| room.lesser_notes || !LESSER_NOTES.contains(&label.as_str()));
        blocks.push(Block::Notes(details));
        Page { title: title(summary), blocks }
    }

    pub fn to_text(&self, columns: usize) -> String {
        let mut text = shorten(&printable(&self.title), columns) + "\n";
        for block in &self.blocks {
            text += &match block {
                Block::Paragraph(line) | Block::Caution(line) => wrap("", line, columns),
                Block::Table(table) => format!("\n{}", table.to_text()),
                Block::Notes(notes) => {
                    let width = notes.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
                    let note = |(label, note): &(String, String)| {
                        wrap(&format!("{label:width$}  "), note, columns)
                    };
                    format!("\n{}", notes.iter().map(note).collect::<String>())
                }
            };
        }
        text
    }

    pub fn to_markdown(&self) -> String {
        let note = |(label, note): &(String, String)| {
            format!("- **{}:** {}\n", markdown(label), markdown(note))
        };
        let blocks = self.blocks.iter().map(|block| match block {
            Block::Caution(caution) => format!("\n> **{}**\n", markdown(caution)),
            Block::Paragraph(line) => format!("\n{}\n", markdown(line)),
            Block::Notes(notes) => format!("\n{}", notes.iter().map(note).collect::<String>()),
            Block::Table(table) => format!("\n{}", table.to_markdown()),
        });
        format!("### {}\n{}", markdown(&shorten(&self.title, 200)), blocks.collect::<String>())
    }
}

/// The label and the words of each row of curves, for a page that has charts of its own.
pub fn figures(summary: &Summary, timeline: &Timeline) -> Vec<(String, String)> {
    let table = curves::table(summary, timeline);
    table.rows().iter().map(|row| (row[0].clone(), row[2].clone())).collect()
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

fn ending(exit: &Exit) -> String {
    match (exit.code, exit.signal) {
        (_, Some(signal)) => format!("killed by {}", units::signal(signal)),
        (Some(code), _) => format!("exit {code}"),
        (None, None) => "no exit recorded".to_owned(),
    }
}
