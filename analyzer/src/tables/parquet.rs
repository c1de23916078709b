//! Writes a Parquet file in row groups of a bounded size.

use std::io::Write;

use anyhow::Result;
use polars::io::parquet::write::BatchedWriter;
use polars::prelude::*;
use polars_parquet::write::{
    CompressedPage, CompressionOptions, Encoding, ParquetType, Version, WriteOptions,
    array_to_columns, compress,
};
use rayon::prelude::*;

/// Each row group leaves a few kilobytes in memory until the footer is written, so batches are
/// combined into groups of about this many rows.
const ROW_GROUP_ROWS: usize = 100_000;

pub struct ParquetEncoder<'a> {
    writer: BatchedWriter<&'a mut dyn Write>,
    pending: DataFrame,
}

impl<'a> ParquetEncoder<'a> {
    pub fn new(schema: &Schema, out: &'a mut dyn Write) -> Result<Self> {
        let writer =
            ParquetWriter::new(out).with_statistics(StatisticsOptions::empty()).batched(schema)?;
        Ok(ParquetEncoder { writer, pending: DataFrame::empty() })
    }

    pub fn push(&mut self, rows: DataFrame) -> Result<()> {
        match self.pending.height() {
            0 => self.pending = rows,
            _ => drop(self.pending.vstack_mut_owned(rows)?),
        }
        if self.pending.height() >= ROW_GROUP_ROWS { self.flush() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        self.writer.finish()?;
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let group = std::mem::replace(&mut self.pending, DataFrame::empty());
        if group.height() == 0 {
            return Ok(());
        }
        let types = self.writer.parquet_schema().fields();
        let arrays = group.rechunk_to_arrow(CompatLevel::newest());
        let columns = arrays.par_iter().zip(types).map(|(array, kind)| pages(array, kind));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        Ok(self.writer.write_row_group(group.height() as u64, &columns)?)
    }
}

/// Encodes a column without a dictionary. Building dictionaries takes most of the default writer's
/// time, and zstd removes the same repetition.
fn pages(array: &ArrayRef, kind: &ParquetType) -> Result<Vec<CompressedPage>> {
    let options = WriteOptions {
        // Every group contains every series, so statistics would rarely let a reader skip one.
        statistics: StatisticsOptions::empty(),
        version: Version::V1,
        compression: CompressionOptions::Zstd(None),
        data_page_size: None,
    };
    let pages = array_to_columns(array, kind.clone(), options, &[Encoding::Plain])?;
    pages
        .into_iter()
        .flatten()
        .map(|page| Ok(compress(page?, Vec::new(), options.compression)?))
        .collect()
}
