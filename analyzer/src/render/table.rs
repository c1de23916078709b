//! Tables for a terminal or for Markdown. Cells hold raw text, which is escaped on output.

use unicode_width::UnicodeWidthStr;

use super::style::{Style, Styling};
use crate::format::text::{markdown, printable};

#[derive(Clone, Copy, PartialEq)]
pub enum Align {
    Left,
    Right,
}

pub struct Table {
    aligns: Vec<Align>,
    /// The first row holds the headings.
    rows: Vec<Vec<String>>,
    /// The style of each cell of `rows`.
    styles: Vec<Vec<Style>>,
}

impl Table {
    pub fn new<'a>(columns: impl IntoIterator<Item = (&'a str, Align)>) -> Self {
        let (headings, aligns): (Vec<_>, _) =
            columns.into_iter().map(|(heading, align)| (heading.to_owned(), align)).unzip();
        Table { aligns, styles: vec![vec![Style::Heading; headings.len()]], rows: vec![headings] }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.styled_row(cells.into_iter().map(|cell| (Style::Plain, cell)));
    }

    pub fn styled_row(&mut self, cells: impl IntoIterator<Item = (Style, String)>) {
        let (styles, cells) = cells.into_iter().unzip();
        self.styles.push(styles);
        self.rows.push(cells);
    }

    pub fn rows(&self) -> &[Vec<String>] {
        &self.rows[1..]
    }

    pub fn is_empty(&self) -> bool {
        self.rows.len() == 1
    }

    /// Removes each column in which every row has an empty cell. The first column always stays.
    pub fn without_empty_columns(mut self) -> Self {
        for column in (1..self.aligns.len()).rev() {
            if self.rows().iter().all(|row| row[column].is_empty()) {
                self.aligns.remove(column);
                self.rows.iter_mut().for_each(|row| drop(row.remove(column)));
                self.styles.iter_mut().for_each(|row| _ = row.remove(column));
            }
        }
        self
    }

    /// Formats aligned columns. The heading line is omitted if all headings are empty.
    pub fn to_text(&self) -> String {
        self.to_styled_text(Styling::Off)
    }

    pub fn to_styled_text(&self, styling: Styling) -> String {
        let (rows, styles): (Vec<Vec<String>>, Vec<_>) = (self.rows.iter().zip(&self.styles))
            .filter(|(row, _)| row.iter().any(|cell| !cell.is_empty()))
            .map(|(row, styles)| (row.iter().map(|cell| printable(cell)).collect(), styles))
            .unzip();
        let widths: Vec<usize> = (0..self.aligns.len())
            .map(|column| rows.iter().filter_map(move |row| row.get(column)))
            .map(|cells| cells.map(|cell| cell.width()).max().unwrap_or(0))
            .collect();
        let mut text = String::new();
        for (row, styles) in rows.iter().zip(styles) {
            let cells = row.iter().zip(&widths).zip(&self.aligns).map(|((cell, width), align)| {
                let padding = " ".repeat(width - cell.width());
                match align {
                    Align::Left => format!("{cell}{padding}"),
                    Align::Right => format!("{padding}{cell}"),
                }
            });
            let cells = cells.zip(styles).map(|(cell, &style)| styling.apply(style, &cell));
            text += cells.collect::<Vec<_>>().join("  ").trim_end();
            text.push('\n');
        }
        text
    }

    pub fn to_markdown(&self) -> String {
        let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let mut lines: Vec<String> =
            self.rows.iter().map(|row| line(row.iter().map(|c| markdown(c)).collect())).collect();
        let rule = |align: &Align| if *align == Align::Left { "---" } else { "---:" }.to_owned();
        lines.insert(1, line(self.aligns.iter().map(rule).collect()));
        lines.concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_are_aligned_and_escaped() {
        let mut table = Table::new([("Name", Align::Left), ("CPU", Align::Right)]);
        table.row(["推论|\n".to_owned(), "5".to_owned()]);
        assert_eq!(table.to_text(), "Name     CPU\n推论|\\n    5\n");
        assert_eq!(table.to_markdown(), "| Name | CPU |\n| --- | ---: |\n| 推论\\|\\\\n | 5 |\n");
    }
}
