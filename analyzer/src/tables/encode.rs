//! Data frames as Parquet, CSV or JSON lines, a part at a time.

use std::borrow::Cow;
use std::io::Write;

use anyhow::{Result, bail};
use polars::io::csv;
use polars::prelude::*;
use serde_json::Value;

use super::parquet::Parquet;

const PART_ROWS: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    /// Typed and compressed
    Parquet,
    /// For spreadsheets
    Csv,
    /// A JSON object on each line
    Jsonl,
}

impl Format {
    pub fn extension(self) -> &'static str {
        match self {
            Format::Parquet => "parquet",
            Format::Csv => "csv",
            Format::Jsonl => "jsonl",
        }
    }
}

/// A table that is all in memory.
pub fn write(table: DataFrame, format: Format, out: &mut dyn Write) -> Result<()> {
    let mut encoder = Encoder::new(table.schema(), format, out)?;
    encoder.push(table)?;
    encoder.finish()
}

/// A table that is made and written a part at a time.
pub fn write_in_parts<R>(
    mut rows: impl Iterator<Item = R>,
    format: Format,
    out: &mut dyn Write,
    table: impl Fn(&[R]) -> Result<DataFrame>,
) -> Result<()> {
    let mut encoder = Encoder::new(table(&[])?.schema(), format, out)?;
    loop {
        match Vec::from_iter(rows.by_ref().take(PART_ROWS)).as_slice() {
            [] => return encoder.finish(),
            part => encoder.push(table(part)?)?,
        }
    }
}

pub enum Encoder<'a> {
    Parquet(Box<Parquet<'a>>),
    Csv(csv::write::BatchedWriter<&'a mut dyn Write>),
    Jsonl(&'a mut dyn Write),
}

impl<'a> Encoder<'a> {
    pub fn new(schema: &Schema, format: Format, out: &'a mut dyn Write) -> Result<Self> {
        Ok(match format {
            Format::Parquet => Encoder::Parquet(Box::new(Parquet::new(schema, out)?)),
            Format::Csv => {
                // Quotes tell empty text from null, and keep `a;=b` in one cell in any locale.
                let writer = CsvWriter::new(out).with_quote_style(QuoteStyle::NonNumeric);
                Encoder::Csv(writer.batched(schema)?)
            }
            Format::Jsonl => Encoder::Jsonl(out),
        })
    }

    pub fn push(&mut self, rows: DataFrame) -> Result<()> {
        match self {
            Encoder::Parquet(writer) => writer.push(rows),
            Encoder::Csv(writer) => Ok(writer.write_batch(&without_formulas(rows)?)?),
            Encoder::Jsonl(out) => json_lines(&rows, out),
        }
    }

    pub fn finish(self) -> Result<()> {
        match self {
            Encoder::Parquet(writer) => writer.finish()?,
            Encoder::Csv(mut writer) => writer.finish()?,
            Encoder::Jsonl(_) => {}
        }
        Ok(())
    }
}

fn without_formulas(rows: DataFrame) -> Result<DataFrame> {
    let defused = |column: &Column| match column.try_str() {
        Some(texts) if texts.iter().flatten().any(needs_apostrophe) => {
            let texts = texts.iter().map(|text| text.map(spreadsheet_text));
            StringChunked::from_iter_options(column.name().clone(), texts).into_column()
        }
        _ => column.clone(),
    };
    Ok(DataFrame::new(rows.height(), rows.columns().iter().map(defused).collect())?)
}

/// Spreadsheets run a cell that starts like a formula, even in quotes. Text that starts with an
/// apostrophe of its own gets another, so that taking one off always gives the text back.
fn needs_apostrophe(text: &str) -> bool {
    text.starts_with(['\'', '\t', '\r', '\n'])
        || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

fn spreadsheet_text(text: &str) -> Cow<'_, str> {
    if needs_apostrophe(text) { format!("'{text}").into() } else { text.into() }
}

fn json_lines(rows: &DataFrame, out: &mut dyn Write) -> Result<()> {
    let mut columns = Vec::new();
    for column in rows.columns() {
        let cells: Box<dyn Iterator<Item = Value>> = match column.dtype() {
            DataType::String => Box::new(column.str()?.iter().map(Value::from)),
            DataType::Int64 => Box::new(column.i64()?.iter().map(Value::from)),
            DataType::Float64 => Box::new(column.f64()?.iter().map(Value::from)),
            DataType::Boolean => Box::new(column.bool()?.iter().map(Value::from)),
            other => bail!("JSON has no type for {other}"),
        };
        let before = if columns.is_empty() { '{' } else { ',' };
        columns.push((format!("{before}{}:", Value::from(column.name().as_str())), cells));
    }
    let mut line = Vec::new();
    for _ in 0..rows.height() {
        line.clear();
        for (key, cells) in &mut columns {
            line.extend(key.as_bytes());
            serde_json::to_writer(&mut line, &cells.next())?;
        }
        line.extend(b"}\n");
        out.write_all(&line)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_text_that_a_spreadsheet_would_change_gets_an_apostrophe() {
        for text in ["=1+1", "+1", "-bash", "@A1", " =1", "\t1", "\r=1", "＝1", "'quoted'"] {
            assert_eq!(spreadsheet_text(text), format!("'{text}"));
        }
        for text in ["", "a=1", "kworker/0:1-events", " x"] {
            assert_eq!(spreadsheet_text(text), text);
        }
    }
}
