//! One tensor: its type, its shape and where its data is.

use anyhow::{Context, Result, ensure};

use super::protobuf::Value::{Bytes, Fixed, Varint};
use super::protobuf::{fields, integers};
use crate::import::model::cursor::Cursor;

const MAX_DIMENSIONS: usize = 64;

// Field numbers, from onnx.proto.
const TENSOR_DIMS: u64 = 1;
const TENSOR_DATA_TYPE: u64 = 2;
/// `float_data`, `int32_data`, `string_data`, `int64_data`, `double_data` and `uint64_data`.
const TENSOR_LISTS: [u64; 6] = [4, 5, 6, 7, 10, 11];
const TENSOR_NAME: u64 = 8;
const TENSOR_RAW_DATA: u64 = 9;
const TENSOR_EXTERNAL_DATA: u64 = 13;
const TENSOR_DATA_LOCATION: u64 = 14;
const ENTRY_KEY: u64 = 1;
const ENTRY_VALUE: u64 = 2;

#[derive(Default)]
pub struct Tensor {
    pub name: String,
    shape: Vec<i64>,
    pub data_type: u64,
    raw_bytes: Option<u64>,
    /// What its lists of values take in the file, where integers shrink to as little as a byte.
    listed_bytes: u64,
    /// Its data is in another file, which the fields below describe.
    pub is_external: bool,
    pub location: String,
    pub offset: u64,
    length: Option<u64>,
}

impl Tensor {
    pub fn read(file: &mut Cursor, bytes: u64) -> Result<Tensor> {
        let mut tensor = Tensor::default();
        fields(file, bytes, |file, number, value| {
            match (number, value) {
                (TENSOR_DIMS, _) => integers(file, value, |size| {
                    let has_room = tensor.shape.len() < MAX_DIMENSIONS;
                    ensure!(has_room, "it has over {MAX_DIMENSIONS} dimensions");
                    tensor.shape.push(size.cast_signed());
                    Ok(())
                })?,
                (TENSOR_DATA_TYPE, Varint(id)) => tensor.data_type = id,
                (TENSOR_NAME, Bytes(bytes)) => tensor.name = file.name(bytes)?,
                (TENSOR_RAW_DATA, Bytes(bytes)) => tensor.raw_bytes = Some(bytes),
                (TENSOR_EXTERNAL_DATA, Bytes(bytes)) => tensor.read_external_entry(file, bytes)?,
                (TENSOR_DATA_LOCATION, Varint(place)) => tensor.is_external = place == 1,
                _ if !TENSOR_LISTS.contains(&number) => {}
                (_, Bytes(bytes) | Fixed(bytes)) => tensor.listed_bytes += bytes,
                (_, Varint(_)) => tensor.listed_bytes += 1,
            }
            Ok(())
        })?;
        Ok(tensor)
    }

    fn read_external_entry(&mut self, file: &mut Cursor, bytes: u64) -> Result<()> {
        let (mut key, mut text) = (String::new(), String::new());
        fields(file, bytes, |file, number, value| {
            match (number, value) {
                (ENTRY_KEY, Bytes(bytes)) => key = file.name(bytes)?,
                (ENTRY_VALUE, Bytes(bytes)) => text = file.name(bytes)?,
                _ => {}
            }
            Ok(())
        })?;
        let number = || text.parse().with_context(|| format!("its external {key} is {text:?}"));
        match key.as_str() {
            "offset" => self.offset = number()?,
            "length" => self.length = Some(number()?),
            "location" => self.location = text,
            _ => {}
        }
        Ok(())
    }

    /// Its size once loaded, or as stored if its elements have no size that we know.
    pub fn bytes(&self, bits: Option<u64>) -> Result<u64> {
        // ONNX Runtime and the onnx package both take an external length of 0 as no length.
        let length = self.length.filter(|&length| length > 0 || self.shape.contains(&0));
        let stored = if self.is_external { length } else { self.raw_bytes };
        let Some(bits) = bits else {
            let is_sized = stored.is_some() || !self.is_external;
            ensure!(is_sized, "neither its data type nor its external data gives a size");
            return Ok(stored.unwrap_or(self.listed_bytes));
        };
        let shape = &self.shape;
        let bytes_at = |bits: u64| {
            (shape.iter())
                .try_fold(bits, |product, &size| product.checked_mul(size.try_into().ok()?))
                .map(|bits| bits.div_ceil(8))
                .with_context(|| format!("it has the impossible shape {shape:?}"))
        };
        let needed = bytes_at(bits)?;
        let fits = match stored {
            Some(stored) => stored == needed,
            None => self.is_external || self.listed_bytes >= bytes_at(bits.min(8))?,
        };
        let held = stored.unwrap_or(self.listed_bytes);
        ensure!(fits, "its shape {shape:?} needs {needed} bytes, but it has {held}");
        Ok(needed)
    }
}
