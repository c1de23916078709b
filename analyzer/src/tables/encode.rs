//! Encodes tables as Parquet, CSV or JSON Lines, one batch of rows at a time.

use std::borrow::Cow;
use std::io::Write;

use anyhow::{Result, bail};
use polars::io::csv;
use polars::prelude::*;
use serde_json::Value;

use super::parquet::ParquetEncoder;
use super::table::Table;

const BATCH_ROWS: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
pub enum TableFormat {
    Parquet,
    Csv,
    Jsonl,
}

impl TableFormat {
    pub fn extension(self) -> &'static str {
        match self {
            TableFormat::Parquet => "parquet",
            TableFormat::Csv => "csv",
            TableFormat::Jsonl => "jsonl",
        }
    }
}

/// Writes a table that is entirely in memory.
pub fn write(table: Table, format: TableFormat, out: &mut dyn Write) -> Result<()> {
    let mut encoder = TableEncoder::new(&table, format, out)?;
    encoder.push(table)?;
    encoder.finish()
}

/// Builds and writes a table in batches of rows, to bound memory use.
pub fn write_in_batches<R>(
    mut rows: impl Iterator<Item = R>,
    format: TableFormat,
    out: &mut dyn Write,
    table: impl Fn(&[R]) -> Result<Table>,
) -> Result<()> {
    let mut encoder = TableEncoder::new(&table(&[])?, format, out)?;
    loop {
        match Vec::from_iter(rows.by_ref().take(BATCH_ROWS)).as_slice() {
            [] => return encoder.finish(),
            batch => encoder.push(table(batch)?)?,
        }
    }
}

pub enum TableEncoder<'a> {
    Parquet(Box<ParquetEncoder<'a>>),
    Csv(csv::write::BatchedWriter<&'a mut dyn Write>),
    Jsonl(&'a mut dyn Write),
}

impl<'a> TableEncoder<'a> {
    /// The rows that are pushed must have the columns of `example`, whose own rows are not written.
    pub fn new(example: &Table, format: TableFormat, out: &'a mut dyn Write) -> Result<Self> {
        let schema = &example.schema();
        Ok(match format {
            TableFormat::Parquet => {
                TableEncoder::Parquet(Box::new(ParquetEncoder::new(schema, out)?))
            }
            TableFormat::Csv => {
                // Quotes distinguish empty text from null, and keep `a;=b` in one cell in any
                // locale.
                let writer = CsvWriter::new(out).with_quote_style(QuoteStyle::NonNumeric);
                TableEncoder::Csv(writer.batched(schema)?)
            }
            TableFormat::Jsonl => TableEncoder::Jsonl(out),
        })
    }

    pub fn push(&mut self, rows: Table) -> Result<()> {
        match self {
            TableEncoder::Parquet(writer) => writer.push(rows),
            TableEncoder::Csv(writer) => {
                Ok(writer.write_batch(&escape_formulas(rows.to_data_frame()?)?)?)
            }
            TableEncoder::Jsonl(out) => json_lines(&rows.to_data_frame()?, out),
        }
    }

    pub fn finish(self) -> Result<()> {
        match self {
            TableEncoder::Parquet(writer) => writer.finish()?,
            TableEncoder::Csv(mut writer) => writer.finish()?,
            TableEncoder::Jsonl(_) => {}
        }
        Ok(())
    }
}

fn escape_formulas(rows: DataFrame) -> Result<DataFrame> {
    let escaped = |column: &Column| match column.try_str() {
        Some(texts) if texts.iter().flatten().any(needs_apostrophe) => {
            let texts = texts.iter().map(|text| text.map(spreadsheet_text));
            StringChunked::from_iter_options(column.name().clone(), texts).into_column()
        }
        _ => column.clone(),
    };
    Ok(DataFrame::new(rows.height(), rows.columns().iter().map(escaped).collect())?)
}

/// Spreadsheets evaluate a cell that starts like a formula, even in quotes. Text that starts with
/// an apostrophe gets a second one, so that removing one always restores the original text.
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

#[cfg(test)]
mod parquet_tests {
    use std::io::Cursor;

    use polars::prelude::{ParquetReader, SerReader};

    use super::{TableEncoder, TableFormat};
    use crate::tables::builder::TableBuilder;

    /// The table has 300 distinct texts, whose indexes take two bytes, and several row groups.
    #[test]
    fn polars_reads_back_runs_of_any_length() {
        let table = |cells: &[Option<i64>]| {
            TableBuilder::of(cells)
                .text("text", |cell| cell.map(|it| format!("é{}", it % 300)))
                .text("nothing", |_| None::<&str>)
                .int("int", |&cell| cell)
                .float("float", |cell| cell.map(|it| it as f64 / 4.0))
                .flag("flag", |cell| cell.map(|it| it % 2 == 0))
                .finish(|_| true)
                .unwrap()
        };
        for (height, run) in [(0, 1), (1, 1), (1_000, 1), (1_000, 500), (130_000, 11)] {
            let cells =
                Vec::from_iter((0..height).map(|row| Some(row / run).filter(|it| it % 7 != 1)));
            let mut file = Vec::new();
            let mut encoder =
                TableEncoder::new(&table(&[]), TableFormat::Parquet, &mut file).unwrap();
            cells.chunks(40_001).for_each(|batch| encoder.push(table(batch)).unwrap());
            encoder.finish().unwrap();
            let read = ParquetReader::new(Cursor::new(file)).finish().unwrap();
            assert!(read.equals_missing(&table(&cells).to_data_frame().unwrap()), "{height} {run}");
        }
    }
}
