//! Reads a safetensors file, which holds a header length, a JSON header that describes the tensors,
//! and then their data.

use std::fmt;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::{Deserializer, Error, IgnoredAny, MapAccess, Visitor};

use super::cursor::ModelFileCursor;
use super::totals::{self, TensorTotalsByDtype};
use crate::format::text::shorten;

/// The safetensors library has the same limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;
const MAX_DTYPE_BYTES: usize = 64;

pub fn read(file: &mut ModelFileCursor) -> Result<TensorTotalsByDtype> {
    let header_bytes = file.u64()?;
    let claim = format!("the length at byte 0 asks for a header of {header_bytes} bytes");
    let file_end = file.file_bytes();
    ensure!(header_bytes <= file.remaining(), "{claim}, but the file ends at byte {file_end}");
    ensure!(header_bytes <= MAX_HEADER_BYTES, "{claim}, and the limit is {MAX_HEADER_BYTES}");

    let mut tensors = SafetensorsHeaderVisitor {
        data: file.position() + header_bytes..file_end,
        dtypes: TensorTotalsByDtype::default(),
        extents: Vec::new(),
    };
    file.with_reader(header_bytes, |header| {
        let mut json = serde_json::Deserializer::from_reader(header);
        json.deserialize_map(&mut tensors)?;
        json.end()
    })?
    .context("in the header from byte 8")?;
    totals::ensure_no_overlap(tensors.extents)?;
    Ok(tensors.dtypes)
}

#[derive(Deserialize)]
#[serde(expecting = "a tensor's dtype and data_offsets")]
struct SafetensorsEntry {
    dtype: String,
    data_offsets: [u64; 2],
}

/// Adds up the tensors as they are parsed, so that the whole header is never in memory.
struct SafetensorsHeaderVisitor {
    data: Range<u64>,
    dtypes: TensorTotalsByDtype,
    extents: Vec<Range<u64>>,
}

impl SafetensorsHeaderVisitor {
    fn add(
        &mut self,
        SafetensorsEntry { dtype, data_offsets: [start, end] }: SafetensorsEntry,
    ) -> Result<()> {
        let data_bytes = self.data.end - self.data.start;
        ensure!(start <= end, "its data ends at offset {end}, before its start at {start}");
        ensure!(
            end <= data_bytes,
            "its data ends at offset {end}, but the file's data ends at {data_bytes}"
        );
        ensure!(dtype.len() <= MAX_DTYPE_BYTES, "its dtype is over {MAX_DTYPE_BYTES} bytes long");
        self.extents.push(self.data.start + start..self.data.start + end);
        self.dtypes.add(&dtype, None, end - start)
    }
}

impl<'de> Visitor<'de> for &mut SafetensorsHeaderVisitor {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object of tensors")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(name) = map.next_key::<String>()? {
            if name == "__metadata__" {
                map.next_value::<IgnoredAny>()?;
            } else if let Err(error) = self.add(map.next_value()?) {
                let name = shorten(&name, 200);
                // serde_json completes this message by appending "at line L column C".
                return Err(Error::custom(format!("tensor {name:?}: {error}; it is described")));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(header: &str) -> Result<TensorTotalsByDtype> {
        let bytes = [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &[0; 16]].concat();
        read(&mut ModelFileCursor::from_bytes(bytes))
    }

    #[test]
    fn any_dtype_is_sized_by_its_offsets() {
        let header = r#"{"a": {"dtype": "F4", "shape": [6], "data_offsets": [13, 16]},
            "__metadata__": {"dtype": "x"}, "b": {"dtype": "F4", "data_offsets": [0, 13]}}  "#;
        assert_eq!(parse(header).unwrap().rows(), [("F4", 2, 16)]);
    }

    #[test]
    fn the_length_of_a_dtype_name_is_limited() {
        let header = |dtype| format!(r#"{{"w": {{"dtype": "{dtype}", "data_offsets": [0, 1]}}}}"#);
        assert!(parse(&header("x".repeat(64))).is_ok());
        let error = format!("{:#}", parse(&header("x".repeat(65))).unwrap_err());
        assert!(error.contains("over 64 bytes"), "{error}");
    }

    #[test]
    fn an_offset_error_names_the_tensor() {
        for (offsets, expected) in [("[9, 8]", "before its start"), ("[0, 17]", "ends at 16")] {
            let header = format!(r#"{{"w": {{"dtype": "U8", "data_offsets": {offsets}}}}}"#);
            let error = format!("{:#}", parse(&header).unwrap_err());
            assert!(error.contains("tensor \"w\"") && error.contains(expected), "{error}");
        }
    }
}
