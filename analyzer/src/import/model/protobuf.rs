//! Reads the protobuf wire format directly from a file. Protobuf libraries decode whole messages,
//! which for a model means loading the weights. These functions seek past any field that the caller
//! does not read.

use anyhow::{Result, bail, ensure};

use super::cursor::ModelFileCursor;

#[derive(Clone, Copy)]
pub enum ProtobufValue {
    Varint(u64),
    /// The length of a string, a nested message or packed numbers. The cursor is at the first byte.
    Bytes(u64),
    /// The width in bytes of a fixed-size number.
    Fixed(u64),
}

/// Calls `visit` with the number and value of each field of the message in the next `bytes` bytes.
pub fn for_each_field(
    file: &mut ModelFileCursor,
    bytes: u64,
    mut visit: impl FnMut(&mut ModelFileCursor, u64, ProtobufValue) -> Result<()>,
) -> Result<()> {
    let end = file.position() + bytes;
    while file.position() < end {
        let at = file.position();
        let key = varint(file)?;
        let number = key >> 3;
        let value = match (number, key & 7) {
            (1.., 0) => ProtobufValue::Varint(varint(file)?),
            (1.., 1) => ProtobufValue::Fixed(8),
            (1.., 2) => ProtobufValue::Bytes(varint(file)?),
            (1.., 5) => ProtobufValue::Fixed(4),
            _ => bail!("byte {at} does not start a protobuf field"),
        };
        let next = match value {
            ProtobufValue::Varint(_) => file.position(),
            ProtobufValue::Bytes(bytes) | ProtobufValue::Fixed(bytes) => {
                file.position().saturating_add(bytes)
            }
        };
        let container = if end == file.file_bytes() { "the file" } else { "its message" };
        ensure!(
            next <= end,
            "the field at byte {at} runs to byte {next}, but {container} ends at byte {end}"
        );
        visit(file, number, value)?;
        file.seek(next)?;
    }
    Ok(())
}

/// Calls `visit` with each integer of a repeated field, whether or not the field is packed.
pub fn for_each_integer(
    file: &mut ModelFileCursor,
    value: ProtobufValue,
    mut visit: impl FnMut(u64) -> Result<()>,
) -> Result<()> {
    match value {
        ProtobufValue::Varint(integer) => visit(integer),
        ProtobufValue::Bytes(bytes) => {
            let end = file.position() + bytes;
            while file.position() < end {
                visit(varint(file)?)?;
            }
            ensure!(file.position() == end, "a number runs past its field's end at byte {end}");
            Ok(())
        }
        ProtobufValue::Fixed(_) => bail!("byte {} does not start an integer", file.position()),
    }
}

fn varint(file: &mut ModelFileCursor) -> Result<u64> {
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
