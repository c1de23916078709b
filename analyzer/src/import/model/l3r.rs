//! `.l3r`: a header that points to a table of tensors.
//!
//! Neither a signature nor names for its numbers are public. Bounds are all that tells such a
//! file from any other, and types and roles go by number.

use anyhow::{Context, Result, ensure};

use super::cursor::Cursor;
use super::tally::{Dtypes, MAX_TENSORS};

const HEADER_BYTES: u64 = 256;
const COUNT_AT: u64 = 20;
const TABLE_OFFSET_AT: u64 = 32;

const ENTRY_BYTES: u64 = 160;
const DTYPE_AT: u64 = 8;
const ROLE_AT: u64 = 16;
const DATA_BYTES_AT: u64 = 56;

pub fn read(file: &mut Cursor) -> Result<Dtypes> {
    let end = file.file_bytes();
    file.skip(HEADER_BYTES).context("the header")?;
    file.seek(COUNT_AT)?;
    let count = u64::from(file.u32()?);
    file.seek(TABLE_OFFSET_AT)?;
    let table = file.u64()?;
    ensure!(
        (HEADER_BYTES..=end).contains(&table),
        "the table offset at byte {TABLE_OFFSET_AT} is {table}, which is not between the header \
         and the end of the file, at byte {end}"
    );
    ensure!(
        count * ENTRY_BYTES <= end - table,
        "the count at byte {COUNT_AT} asks for {count} entries from byte {table}, but the file \
         ends at byte {end}"
    );
    ensure!(
        count <= MAX_TENSORS,
        "the count at byte {COUNT_AT} is {count}, and the limit is {MAX_TENSORS} tensors"
    );

    let data_bytes = end - HEADER_BYTES - count * ENTRY_BYTES;
    let mut dtypes = Dtypes::default();
    for index in 0..count {
        let entry = table + index * ENTRY_BYTES;
        add_entry(file, entry, data_bytes, &mut dtypes)
            .with_context(|| format!("entry {} at byte {entry}", index + 1))?;
    }
    Ok(dtypes)
}

fn add_entry(file: &mut Cursor, entry: u64, data_bytes: u64, dtypes: &mut Dtypes) -> Result<()> {
    file.seek(entry + DTYPE_AT)?;
    let dtype = file.u32()?;
    file.seek(entry + ROLE_AT)?;
    let role = file.u32()?;
    file.seek(entry + DATA_BYTES_AT)?;
    let bytes = file.u64()?;
    let left = data_bytes - dtypes.total.bytes;
    ensure!(bytes <= left, "it has {bytes} bytes of data, but only {left} are left in the file");
    dtypes.add(&format!("dtype{dtype}"), Some(&format!("role{role}")), bytes)
}
