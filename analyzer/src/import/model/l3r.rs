//! Reads an `.l3r` file, whose header points to a table of tensors.
//!
//! The format has no public signature, so only bounds checks can reject other files. The names of
//! its data types and roles are not public either, so they are reported by number.

use anyhow::{Context, Result, ensure};

use super::cursor::ModelFileCursor;
use super::totals::{MAX_TENSORS, TensorTotalsByDtype};

const HEADER_BYTES: u64 = 256;
// Each `_FIELD` constant is a byte offset within the header or within a table entry.
const COUNT_FIELD: u64 = 20;
const TABLE_OFFSET_FIELD: u64 = 32;

const ENTRY_BYTES: u64 = 160;
const DTYPE_FIELD: u64 = 8;
const ROLE_FIELD: u64 = 16;
const DATA_BYTES_FIELD: u64 = 56;

pub fn read(file: &mut ModelFileCursor) -> Result<TensorTotalsByDtype> {
    let end = file.file_bytes();
    file.skip(HEADER_BYTES).context("the header")?;
    file.seek(COUNT_FIELD)?;
    let count = u64::from(file.u32()?);
    file.seek(TABLE_OFFSET_FIELD)?;
    let table = file.u64()?;
    ensure!(
        (HEADER_BYTES..=end).contains(&table),
        "the table offset at byte {TABLE_OFFSET_FIELD} is {table}, which is not between the header \
         and the end of the file, at byte {end}"
    );
    ensure!(
        count * ENTRY_BYTES <= end - table,
        "the count at byte {COUNT_FIELD} asks for {count} entries from byte {table}, but the file \
         ends at byte {end}"
    );
    ensure!(
        count <= MAX_TENSORS,
        "the count at byte {COUNT_FIELD} is {count}, and the limit is {MAX_TENSORS} tensors"
    );

    let data_bytes = end - HEADER_BYTES - count * ENTRY_BYTES;
    let mut dtypes = TensorTotalsByDtype::default();
    for index in 0..count {
        let entry = table + index * ENTRY_BYTES;
        add_entry(file, entry, data_bytes, &mut dtypes)
            .with_context(|| format!("entry {} at byte {entry}", index + 1))?;
    }
    Ok(dtypes)
}

fn add_entry(
    file: &mut ModelFileCursor,
    entry: u64,
    data_bytes: u64,
    dtypes: &mut TensorTotalsByDtype,
) -> Result<()> {
    file.seek(entry + DTYPE_FIELD)?;
    let dtype = file.u32()?;
    file.seek(entry + ROLE_FIELD)?;
    let role = file.u32()?;
    file.seek(entry + DATA_BYTES_FIELD)?;
    let bytes = file.u64()?;
    let remaining = data_bytes - dtypes.total.bytes;
    ensure!(
        bytes <= remaining,
        "it has {bytes} bytes of data, but only {remaining} are left in the file"
    );
    dtypes.add(&format!("dtype{dtype}"), Some(&format!("role{role}")), bytes)
}
