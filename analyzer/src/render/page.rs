//! A result for people as a few blocks, which can be written as text or as Markdown.

use super::table::Table;
use crate::format::text::{markdown, printable, shorten, wrap};

pub const SIMULATED: &str = "SIMULATED: these figures are not from a real board.";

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

impl Page {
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
