//! Encodes one column of a row group as compressed Parquet pages.
//!
//! polars would encode every row of an Arrow array. This writes a run of nulls or of equal text or
//! integers as one run of Parquet's run-length encoding, so only floats cost time for each row.

use std::cell::Cell;
use std::hash::Hash;

use anyhow::Result;
use indexmap::IndexSet;
use polars_parquet::parquet::CowBuffer;
use polars_parquet::parquet::compression::Compression;
use polars_parquet::parquet::encoding::hybrid_rle::{Encoder, bitpacked_encode};
use polars_parquet::parquet::page::{CompressedDictPage, DataPageHeader, DataPageHeaderV1};
use polars_parquet::write::{CompressedDataPage, CompressedPage, Descriptor, Encoding};
use zstd::bulk::Compressor;

use super::table::{Cells, Runs};

/// A column gets a dictionary if its runs are this long on average. With shorter runs, building one
/// takes longer than it takes zstd to remove the same repetition.
const MIN_DICTIONARY_RUN: usize = 8;
/// zstd would make a shorter page longer. A table of one row has dozens of them.
const MIN_COMPRESSED_BYTES: usize = 32;

/// Returns a data page with all `height` cells, after its dictionary if it has one.
pub fn pages(cells: &Cells, height: usize, column: &Descriptor) -> Result<Vec<CompressedPage>> {
    let mut pages = Vec::new();
    let mut data = match cells {
        Cells::Text(runs) => definition_levels(&presence(runs))?,
        Cells::Int(runs) => definition_levels(&presence(runs))?,
        Cells::Flag(runs) => definition_levels(&presence(runs))?,
        Cells::Float { is_present, .. } => definition_levels(is_present)?,
    };
    match cells {
        Cells::Text(runs) if is_repetitive(runs, height) => {
            pages.push(put_dictionary_indexes(&mut data, runs, |out, text| put_text(out, text))?);
        }
        Cells::Int(runs) if is_repetitive(runs, height) => {
            let put = |out: &mut Vec<u8>, value: &i64| out.extend(value.to_le_bytes());
            pages.push(put_dictionary_indexes(&mut data, runs, put)?);
        }
        Cells::Text(runs) => runs.rows().flatten().for_each(|text| put_text(&mut data, text)),
        Cells::Int(runs) => {
            for (value, rows) in present(runs) {
                data.extend(std::iter::repeat_n(value.to_le_bytes(), rows).flatten());
            }
        }
        Cells::Flag(runs) => {
            let mut flags = Vec::new();
            present(runs).for_each(|(&flag, rows)| flags.resize(flags.len() + rows, flag));
            bitpacked_encode(&mut data, flags.into_iter())?;
        }
        Cells::Float { values, .. } => data.extend(values.iter().flat_map(|it| it.to_le_bytes())),
    }
    let encoding = if pages.is_empty() { Encoding::Plain } else { Encoding::RleDictionary };
    let header = DataPageHeader::V1(DataPageHeaderV1 {
        num_values: height.try_into()?,
        encoding: encoding.into(),
        definition_level_encoding: Encoding::Rle.into(),
        repetition_level_encoding: Encoding::Rle.into(),
        statistics: None,
    });
    // A page must have the codec of its dictionary.
    let bytes = data.len();
    let (stored, codec) = if bytes < MIN_COMPRESSED_BYTES && pages.is_empty() {
        (CowBuffer::Owned(data), Compression::Uncompressed)
    } else {
        (compress(&data)?, Compression::Zstd)
    };
    let page = CompressedDataPage::new(header, stored, codec, bytes, column.clone(), height);
    pages.push(CompressedPage::Data(page));
    Ok(pages)
}

fn presence<T>(runs: &Runs<Option<T>>) -> Runs<bool> {
    runs.0.iter().map(|(value, rows)| (value.is_some(), *rows)).collect()
}

/// The runs that are not null.
fn present<T>(runs: &Runs<Option<T>>) -> impl Iterator<Item = (&T, usize)> {
    runs.0.iter().filter_map(|(value, rows)| Some((value.as_ref()?, *rows)))
}

/// The start of a data page, which says which cells are not null.
fn definition_levels(is_present: &Runs<bool>) -> Result<Vec<u8>> {
    let mut levels = Vec::new();
    for &(is_present, rows) in &is_present.0 {
        u32::run_length_encode(&mut levels, rows, is_present.into(), 1)?;
    }
    Ok([&u32::try_from(levels.len())?.to_le_bytes(), &levels[..]].concat())
}

fn is_repetitive<T>(runs: &Runs<Option<T>>, height: usize) -> bool {
    height >= MIN_DICTIONARY_RUN * runs.0.len() && present(runs).next().is_some()
}

/// Appends each value's index in a dictionary to `data`, and returns the page of that dictionary.
fn put_dictionary_indexes<T: Eq + Hash>(
    data: &mut Vec<u8>,
    runs: &Runs<Option<T>>,
    put_entry: impl Fn(&mut Vec<u8>, &T),
) -> Result<CompressedPage> {
    let mut distinct = IndexSet::new();
    let indexes = present(runs).map(|(value, rows)| (distinct.insert_full(value).0 as u32, rows));
    let indexes = Vec::from_iter(indexes);
    let index_bits = distinct.len().next_power_of_two().ilog2().max(1);
    data.push(index_bits as u8);
    for (index, rows) in indexes {
        u32::run_length_encode(data, rows, index, index_bits)?;
    }
    let mut entries = Vec::new();
    distinct.iter().for_each(|value| put_entry(&mut entries, value));
    let (stored, codec) = (compress(&entries)?, Compression::Zstd);
    let page = CompressedDictPage::new(stored, codec, entries.len(), distinct.len(), false);
    Ok(CompressedPage::Dict(page))
}

fn put_text(out: &mut Vec<u8>, text: &str) {
    out.extend((text.len() as u32).to_le_bytes());
    out.extend(text.as_bytes());
}

fn compress(page: &[u8]) -> Result<CowBuffer> {
    thread_local! {
        /// Creating a compressor takes longer than compressing a small page.
        static COMPRESSOR: Cell<Option<Compressor<'static>>> = const { Cell::new(None) };
    }
    let new = || Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL);
    let mut compressor = COMPRESSOR.take().map_or_else(new, Ok)?;
    let stored = compressor.compress(page)?;
    COMPRESSOR.set(Some(compressor));
    Ok(CowBuffer::Owned(stored))
}
