//! Writes a Parquet file in row groups of a bounded size.

use std::io::Write;

use anyhow::Result;
use polars::io::parquet::write::BatchedWriter;
use polars::prelude::{ParquetWriter, Schema, StatisticsOptions};
use rayon::prelude::*;

use super::parquet_pages::pages;
use super::table::Table;

/// Each row group leaves a few kilobytes in memory until the footer is written, so batches are
/// combined into groups of about this many rows.
const ROW_GROUP_ROWS: usize = 100_000;
const MIN_PARALLEL_ROWS: usize = 1_000;

pub struct ParquetEncoder<'a> {
    writer: BatchedWriter<&'a mut dyn Write>,
    pending: Table,
}

impl<'a> ParquetEncoder<'a> {
    pub fn new(schema: &Schema, out: &'a mut dyn Write) -> Result<Self> {
        // Every group contains every series, so statistics would rarely let a reader skip one.
        let writer =
            ParquetWriter::new(out).with_statistics(StatisticsOptions::empty()).batched(schema)?;
        Ok(ParquetEncoder { writer, pending: Table::default() })
    }

    pub fn push(&mut self, rows: Table) -> Result<()> {
        self.pending.append(rows);
        if self.pending.height >= ROW_GROUP_ROWS { self.flush() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        self.writer.finish()?;
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let Table { height, columns } = std::mem::take(&mut self.pending);
        if height == 0 {
            return Ok(());
        }
        let columns = Vec::from_iter(columns.values().zip(self.writer.parquet_schema().columns()));
        // Handing a few rows to another thread would cost more than encoding them.
        let per_job = if height < MIN_PARALLEL_ROWS { columns.len() } else { 1 };
        let columns = columns
            .par_iter()
            .with_min_len(per_job)
            .map(|(cells, column)| pages(cells, height, &column.descriptor));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        Ok(self.writer.write_row_group(height as u64, &columns)?)
    }
}
