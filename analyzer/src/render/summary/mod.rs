//! The summary for people: a few blocks that fit on one screen, as text or as Markdown.

mod curves;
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
        let mut blocks = vec![Block::Paragraph(circumstances(summary))];
        blocks.extend(notes::cautions(summary).into_iter().map(Block::Caution));
        let tables = [
            curves::table(summary, timeline),
            phases::costs(summary),
            phases::board(summary),
            tasks::processes(summary),
            tasks::threads(summary),
        ];
        blocks.extend(tables.into_iter().filter(|table| !table.is_empty()).map(Block::Table));
        blocks.push(Block::Notes(notes::details(summary, timeline)));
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
