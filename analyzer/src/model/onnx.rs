//! ONNX: the initializers of the graph and of the graphs inside its nodes.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

use super::cursor::Cursor;
use super::protobuf::Value::{Bytes, Fixed, Varint};
use super::protobuf::{fields, integers};
use super::tally::Dtypes;

const MAX_GRAPH_DEPTH: u32 = 64;
const MAX_DIMENSIONS: usize = 64;

// Field numbers, from onnx.proto.
const MODEL_GRAPH: u64 = 7;
const GRAPH_NODE: u64 = 1;
const GRAPH_INITIALIZER: u64 = 5;
const GRAPH_SPARSE_INITIALIZER: u64 = 15;
const NODE_ATTRIBUTE: u64 = 5;
const ATTRIBUTE_GRAPH: u64 = 6;
const ATTRIBUTE_GRAPHS: u64 = 11;
const SPARSE_VALUES: u64 = 1;
const SPARSE_INDICES: u64 = 2;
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

/// The name and the bits per element of data types 1 and up. Strings have no fixed size.
const DATA_TYPES: [(&str, Option<u64>); 28] = [
    ("FLOAT", Some(32)),
    ("UINT8", Some(8)),
    ("INT8", Some(8)),
    ("UINT16", Some(16)),
    ("INT16", Some(16)),
    ("INT32", Some(32)),
    ("INT64", Some(64)),
    ("STRING", None),
    ("BOOL", Some(8)),
    ("FLOAT16", Some(16)),
    ("DOUBLE", Some(64)),
    ("UINT32", Some(32)),
    ("UINT64", Some(64)),
    ("COMPLEX64", Some(64)),
    ("COMPLEX128", Some(128)),
    ("BFLOAT16", Some(16)),
    ("FLOAT8E4M3FN", Some(8)),
    ("FLOAT8E4M3FNUZ", Some(8)),
    ("FLOAT8E5M2", Some(8)),
    ("FLOAT8E5M2FNUZ", Some(8)),
    ("UINT4", Some(4)),
    ("INT4", Some(4)),
    ("FLOAT4E2M1", Some(4)),
    ("FLOAT8E8M0", Some(8)),
    ("UINT2", Some(2)),
    ("INT2", Some(2)),
    ("FLOAT6E2M3", Some(6)),
    ("FLOAT6E3M2", Some(6)),
];

#[derive(Debug, Default)]
pub struct Initializers {
    pub dtypes: Dtypes,
    pub external_bytes: u64,
    /// How long each external data file must be.
    pub external_ends: BTreeMap<String, u64>,
}

pub fn read(file: &mut Cursor) -> Result<Initializers> {
    let mut found = Initializers::default();
    let mut has_graph = false;
    let end = file.file_bytes();
    fields(file, end, |file, number, value| match (number, value) {
        (MODEL_GRAPH, Bytes(bytes)) => {
            has_graph = true;
            found.add_graph(file, bytes, 0)
        }
        _ => Ok(()),
    })?;
    ensure!(has_graph, "there is no graph before the file ends at byte {end}");
    Ok(found)
}

impl Initializers {
    fn add_graph(&mut self, file: &mut Cursor, bytes: u64, depth: u32) -> Result<()> {
        let at = file.position();
        ensure!(depth < MAX_GRAPH_DEPTH, "graphs nest over {MAX_GRAPH_DEPTH} deep at byte {at}");
        fields(file, bytes, |file, number, value| match (number, value) {
            (GRAPH_NODE, Bytes(bytes)) => self.add_node(file, bytes, depth),
            (GRAPH_INITIALIZER, Bytes(bytes)) => self.add_tensor(file, bytes),
            (GRAPH_SPARSE_INITIALIZER, Bytes(bytes)) => {
                fields(file, bytes, |file, number, value| match (number, value) {
                    (SPARSE_VALUES | SPARSE_INDICES, Bytes(bytes)) => self.add_tensor(file, bytes),
                    _ => Ok(()),
                })
            }
            _ => Ok(()),
        })
    }

    /// The branches of an `If` and the body of a `Loop` are graphs with weights of their own.
    fn add_node(&mut self, file: &mut Cursor, bytes: u64, depth: u32) -> Result<()> {
        fields(file, bytes, |file, number, value| {
            let (NODE_ATTRIBUTE, Bytes(bytes)) = (number, value) else { return Ok(()) };
            fields(file, bytes, |file, number, value| match (number, value) {
                (ATTRIBUTE_GRAPH | ATTRIBUTE_GRAPHS, Bytes(bytes)) => {
                    self.add_graph(file, bytes, depth + 1)
                }
                _ => Ok(()),
            })
        })
    }

    fn add_tensor(&mut self, file: &mut Cursor, bytes: u64) -> Result<()> {
        let at = file.position();
        let tensor =
            Tensor::read(file, bytes).with_context(|| format!("the initializer at byte {at}"))?;
        self.add(&tensor).with_context(|| format!("initializer {:?} at byte {at}", tensor.name))
    }

    fn add(&mut self, tensor: &Tensor) -> Result<()> {
        let index = tensor.data_type.checked_sub(1).context("it has no data type")?;
        let known = usize::try_from(index).ok().and_then(|index| DATA_TYPES.get(index));
        let bytes = tensor.bytes(known.and_then(|(_, bits)| *bits))?;
        match known {
            Some((name, _)) => self.dtypes.add(name, None, bytes)?,
            None => self.dtypes.add(&format!("type{}", tensor.data_type), None, bytes)?,
        }
        if tensor.is_external {
            ensure!(!tensor.location.is_empty(), "its external data has no location");
            self.external_bytes += bytes;
            let end = self.external_ends.entry(tensor.location.clone()).or_default();
            *end = tensor.offset.saturating_add(bytes).max(*end);
        }
        Ok(())
    }
}

#[derive(Default)]
struct Tensor {
    name: String,
    shape: Vec<i64>,
    data_type: u64,
    raw_bytes: Option<u64>,
    /// What its lists of values take in the file, where integers shrink to as little as a byte.
    listed_bytes: u64,
    is_external: bool,
    location: String,
    offset: u64,
    length: Option<u64>,
}

impl Tensor {
    fn read(file: &mut Cursor, bytes: u64) -> Result<Tensor> {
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
    fn bytes(&self, bits: Option<u64>) -> Result<u64> {
        let stored = if self.is_external { self.length } else { self.raw_bytes };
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
        let held = match stored {
            Some(stored) if stored != needed => stored,
            None if !self.is_external && self.listed_bytes < bytes_at(bits.min(8))? => {
                self.listed_bytes
            }
            _ => return Ok(needed),
        };
        bail!("its shape {shape:?} needs {needed} bytes, but it has {held}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn varint(value: u64) -> Vec<u8> {
        match value {
            ..0x80 => vec![value as u8],
            _ => [vec![value as u8 | 0x80], varint(value >> 7)].concat(),
        }
    }

    fn int(number: u64, value: u64) -> Vec<u8> {
        [varint(number << 3), varint(value)].concat()
    }

    fn nest(number: u64, bytes: impl AsRef<[u8]>) -> Vec<u8> {
        let bytes = bytes.as_ref();
        [&varint(number << 3 | 2), &varint(bytes.len() as u64), bytes].concat()
    }

    fn tensor(elements: u64, data_type: u64, data: Vec<u8>) -> Vec<u8> {
        [int(1, elements), int(2, data_type), nest(8, "w"), data].concat()
    }

    fn subgraph(graph: Vec<u8>) -> Vec<u8> {
        nest(1, nest(5, nest(6, graph)))
    }

    fn parse(graph: &[Vec<u8>]) -> Result<Initializers> {
        read(&mut Cursor::over(nest(7, graph.concat())))
    }

    #[test]
    fn every_way_of_storing_a_tensor_is_sized() {
        let sparse = [nest(1, tensor(1, 11, nest(9, [0; 8]))), nest(2, tensor(1, 7, int(7, 5)))];
        let found = parse(&[
            nest(5, [nest(1, [2, 3]), int(2, 7), nest(7, [1; 6])].concat()),
            nest(5, tensor(5, 22, nest(9, [0; 3]))),
            nest(5, tensor(2, 8, [nest(6, "ab"), nest(6, "cde")].concat())),
            nest(5, tensor(4, 99, nest(9, [0; 11]))),
            nest(15, sparse.concat()),
            subgraph(nest(5, tensor(3, 10, nest(9, [0; 6])))),
        ]);
        let expected = [
            ("DOUBLE", 1, 8),
            ("FLOAT16", 1, 6),
            ("INT4", 1, 3),
            ("INT64", 2, 56),
            ("STRING", 1, 5),
            ("type99", 1, 11),
        ];
        assert_eq!(found.unwrap().dtypes.rows(), expected);
    }

    #[test]
    fn absurd_graphs_are_refused() {
        let check = |graph: Vec<u8>, words: &str| {
            let error = format!("{:#}", parse(&[graph]).unwrap_err());
            assert!(error.contains(words), "{error}");
        };
        check(nest(5, tensor(4_000_000_000, 1, vec![])), "needs 16000000000 bytes, but it has 0");
        check(nest(5, tensor(2, 1, nest(9, [0; 7]))), "\"w\" at byte 4: its shape [2] needs 8");
        check(nest(5, tensor(u64::MAX, 1, vec![])), "impossible shape [-1]");
        check(nest(5, tensor(1, 0, vec![])), "no data type");
        check(nest(5, tensor(1, 1, int(14, 1))), "no location");
        check((0..70).fold(vec![], |graph, _| subgraph(graph)), "nest over 64 deep");
        check(vec![0xff; 11], "at byte 2 has over 64 bits");
    }
}
