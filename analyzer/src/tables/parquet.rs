//! A Parquet file, written in row groups of a bounded size.

use std::io::Write;

use anyhow::Result;
use polars::io::parquet::write::BatchedWriter;
use polars::prelude::*;
use polars_parquet::write::{
    CompressedPage, CompressionOptions, Encoding, ParquetType, Version, WriteOptions,
    array_to_columns, compress,
};
use rayon::prelude::*;

/// Each row group leaves a few kilobytes in memory until the footer is written, so parts are
/// gathered into groups of about this many rows.
const GROUP_ROWS: usize = 100_000;

pub struct Parquet<'a> {
    writer: BatchedWriter<&'a mut dyn Write>,
    waiting: DataFrame,
}

impl<'a> Parquet<'a> {
    pub fn new(schema: &Schema, out: &'a mut dyn Write) -> Result<Self> {
        let writer =
            ParquetWriter::new(out).with_statistics(StatisticsOptions::empty()).batched(schema)?;
        Ok(Parquet { writer, waiting: DataFrame::empty() })
    }

    pub fn push(&mut self, rows: DataFrame) -> Result<()> {
        match self.waiting.height() {
            0 => self.waiting = rows,
            _ => drop(self.waiting.vstack_mut_owned(rows)?),
        }
        if self.waiting.height() >= GROUP_ROWS { self.flush() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        self.writer.finish()?;
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let group = std::mem::replace(&mut self.waiting, DataFrame::empty());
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

/// Left to itself the writer seeks a dictionary for each column. That takes most of its time, and
/// zstd finds the same repeats.
fn pages(array: &ArrayRef, kind: &ParquetType) -> Result<Vec<CompressedPage>> {
    let options = WriteOptions {
        // Every group has every series, so its extremes would let a reader skip little.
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
