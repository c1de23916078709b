//! The value of a `Constant` node that is given as numbers or strings instead of a tensor.

use anyhow::Result;

use super::protobuf::Value::{self, Bytes, Fixed};
use super::protobuf::integers;
use crate::import::model::cursor::Cursor;

// Field numbers, from onnx.proto.
const ATTRIBUTE_FLOAT: u64 = 2;
const ATTRIBUTE_INT: u64 = 3;
const ATTRIBUTE_STRING: u64 = 4;
const ATTRIBUTE_FLOATS: u64 = 7;
const ATTRIBUTE_INTS: u64 = 8;
const ATTRIBUTE_STRINGS: u64 = 9;

/// The tensor that `value_float`, `value_ints` and the like stand for.
#[derive(Default)]
pub struct Literal {
    /// `None` until a field with a value has been seen.
    pub data_type: Option<&'static str>,
    pub bytes: u64,
}

impl Literal {
    /// Takes in any field of an attribute.
    pub fn add_field(&mut self, file: &mut Cursor, number: u64, value: Value) -> Result<()> {
        let (data_type, bytes) = match (number, value) {
            (ATTRIBUTE_FLOAT | ATTRIBUTE_FLOATS, Fixed(bytes) | Bytes(bytes)) => ("FLOAT", bytes),
            (ATTRIBUTE_STRING | ATTRIBUTE_STRINGS, Bytes(bytes)) => ("STRING", bytes),
            (ATTRIBUTE_INT | ATTRIBUTE_INTS, _) => {
                let mut bytes = 0;
                integers(file, value, |_| {
                    bytes += 8;
                    Ok(())
                })?;
                ("INT64", bytes)
            }
            _ => return Ok(()),
        };
        self.data_type = Some(data_type);
        self.bytes += bytes;
        Ok(())
    }
}
