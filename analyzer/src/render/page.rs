//! A page of results, made of blocks that can be written as text or as Markdown.

use super::style::{Style, Styling};
use super::table::Table;
use crate::format::text::{fit, markdown, printable, shorten, wrap};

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
    /// Notes whose labels have a style.
    StyledNotes(Vec<(Style, String, String)>),
    Table(Table),
}

impl Page {
    pub fn to_text(&self, columns: usize) -> String {
        self.to_styled_text(columns, Styling::Off)
    }

    pub fn to_styled_text(&self, columns: usize, styling: Styling) -> String {
        self.to_text_with_title(columns, styling, Style::Heading)
    }

    /// Like [`to_styled_text`](Self::to_styled_text), for a title that has its own style, as a
    /// verdict does.
    pub fn to_text_with_title(&self, columns: usize, styling: Styling, title: Style) -> String {
        let mut text = styling.apply(title, &fit(&self.title, columns)) + "\n";
        for block in &self.blocks {
            text += &match block {
                Block::Paragraph(line) => wrap("", line, columns),
                Block::Warning(line) => styling.apply(Style::Warning, &wrap("", line, columns)),
                Block::Table(table) => format!("\n{}", table.to_styled_text(styling)),
                Block::Notes(_) | Block::StyledNotes(_) => {
                    let notes = block.notes();
                    let width = notes.iter().map(|(_, label, _)| label.len()).max().unwrap_or(0);
                    let note = |(style, label, note): (Style, &str, &str)| {
                        let label = printable(&format!("{label:width$}  "));
                        styling.apply(style, &label) + &wrap(&label, note, columns)[label.len()..]
                    };
                    format!("\n{}", notes.into_iter().map(note).collect::<String>())
                }
            };
        }
        text
    }

    pub fn to_markdown(&self) -> String {
        let note = |(_, label, note)| format!("- **{}:** {}\n", markdown(label), markdown(note));
        let blocks = self.blocks.iter().map(|block| match block {
            Block::Warning(warning) => format!("\n> **{}**\n", markdown(warning)),
            Block::Paragraph(line) => format!("\n{}\n", markdown(line)),
            Block::Notes(_) | Block::StyledNotes(_) => {
                format!("\n{}", block.notes().into_iter().map(note).collect::<String>())
            }
            Block::Table(table) => format!("\n{}", table.to_markdown()),
        });
        format!("### {}\n{}", markdown(&shorten(&self.title, 200)), blocks.collect::<String>())
    }
}

impl Block {
    /// The style, the label and the text of each note in the block.
    fn notes(&self) -> Vec<(Style, &str, &str)> {
        match self {
            Block::Notes(notes) => {
                notes.iter().map(|(label, text)| (Style::Plain, &**label, &**text)).collect()
            }
            Block::StyledNotes(notes) => {
                notes.iter().map(|(style, label, text)| (*style, &**label, &**text)).collect()
            }
            _ => Vec::new(),
        }
    }
}
