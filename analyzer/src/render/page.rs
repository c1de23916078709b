//! A page of results, made of blocks that can be written as text or as Markdown.

use super::table::Table;
use crate::format::text::{fit, markdown, shorten, wrap};

pub const SIMULATED: &str = "SIMULATED: these values are not from a real board.";

pub struct Page {
    pub title: String,
    pub blocks: Vec<Block>,
}

pub enum Block {
    /// A warning that affects how the rest of the page should be read.
    Warning(String),
    Paragraph(String),
    /// The label and the text of each note.
    Notes(Vec<(String, String)>),
    Table(Table),
}

impl Page {
    pub fn to_text(&self, columns: usize) -> String {
        let mut text = fit(&self.title, columns) + "\n";
        for block in &self.blocks {
            text += &match block {
                Block::Paragraph(line) | Block::Warning(line) => wrap("", line, columns),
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
            Block::Warning(warning) => format!("\n> **{}**\n", markdown(warning)),
            Block::Paragraph(line) => format!("\n{}\n", markdown(line)),
            Block::Notes(notes) => format!("\n{}", notes.iter().map(note).collect::<String>()),
            Block::Table(table) => format!("\n{}", table.to_markdown()),
        });
        format!("### {}\n{}", markdown(&shorten(&self.title, 200)), blocks.collect::<String>())
    }
}
