//! Walking protobuf's wire format in place. Libraries for it decode whole messages, which for
//! a model means loading the weights; this seeks past whatever is not asked for.

use anyhow::{Result, bail, ensure};

use crate::import::model::cursor::Cursor;

#[derive(Clone, Copy)]
pub enum Value {
    Varint(u64),
    /// Text, a message or packed numbers. The cursor is at the first of these bytes.
    Bytes(u64),
    /// A number of this many bytes.
    Fixed(u64),
}

/// Shows `visit` each field of the message that takes the next `bytes`.
pub fn fields(
    file: &mut Cursor,
    bytes: u64,
    mut visit: impl FnMut(&mut Cursor, u64, Value) -> Result<()>,
) -> Result<()> {
    let end = file.position() + bytes;
    while file.position() < end {
        let at = file.position();
        let key = varint(file)?;
        let number = key >> 3;
        let value = match (number, key & 7) {
            (1.., 0) => Value::Varint(varint(file)?),
            (1.., 1) => Value::Fixed(8),
            (1.., 2) => Value::Bytes(varint(file)?),
            (1.., 5) => Value::Fixed(4),
            _ => bail!("byte {at} does not start a protobuf field"),
        };
        let next = match value {
            Value::Varint(_) => file.position(),
            Value::Bytes(bytes) | Value::Fixed(bytes) => file.position().saturating_add(bytes),
        };
        let holder = if end == file.file_bytes() { "the file" } else { "its message" };
        ensure!(
            next <= end,
            "the field at byte {at} runs to byte {next}, but {holder} ends at byte {end}"
        );
        visit(file, number, value)?;
        file.seek(next)?;
    }
    Ok(())
}

/// Shows `visit` the integers of a repeated field, which a writer may pack or not.
pub fn integers(
    file: &mut Cursor,
    value: Value,
    mut visit: impl FnMut(u64) -> Result<()>,
) -> Result<()> {
    match value {
        Value::Varint(integer) => visit(integer),
        Value::Bytes(bytes) => {
            let end = file.position() + bytes;
            while file.position() < end {
                visit(varint(file)?)?;
            }
            ensure!(file.position() == end, "a number runs past its field's end at byte {end}");
            Ok(())
        }
        Value::Fixed(_) => bail!("byte {} does not start an integer", file.position()),
    }
}

fn varint(file: &mut Cursor) -> Result<u64> {
    let at = file.position();
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let [byte] = file.array()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    bail!("the number at byte {at} has over 64 bits")
}
