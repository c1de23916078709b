//! Reads an ONNX model. Its tensors are the initializers and constants of the graph, of its
//! subgraphs and of its functions.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::cursor::ModelFileCursor;
use super::protobuf::ProtobufValue::{self, Bytes, Fixed, Varint};
use super::protobuf::{for_each_field, for_each_integer};
use super::totals::TensorTotalsByDtype;

const MAX_GRAPH_DEPTH: u32 = 64;

// Field numbers, from onnx.proto.
const MODEL_GRAPH: u64 = 7;
const MODEL_FUNCTION: u64 = 25;
const FUNCTION_NODE: u64 = 7;
const FUNCTION_ATTRIBUTE_DEFAULT: u64 = 11;
const GRAPH_NODE: u64 = 1;
const GRAPH_INITIALIZER: u64 = 5;
const GRAPH_SPARSE_INITIALIZER: u64 = 15;
const NODE_OP_TYPE: u64 = 4;
const NODE_ATTRIBUTE: u64 = 5;
const ATTRIBUTE_TENSOR: u64 = 5;
const ATTRIBUTE_TENSORS: u64 = 10;
const ATTRIBUTE_SPARSE_TENSOR: u64 = 22;
const ATTRIBUTE_SPARSE_TENSORS: u64 = 23;
const ATTRIBUTE_GRAPH: u64 = 6;
const ATTRIBUTE_GRAPHS: u64 = 11;
const SPARSE_VALUES: u64 = 1;
const SPARSE_INDICES: u64 = 2;

#[derive(Debug, Default)]
pub struct OnnxWeights {
    pub dtypes: TensorTotalsByDtype,
    pub external_bytes: u64,
    /// The minimum length of each external data file, by its location.
    pub external_ends: BTreeMap<String, u64>,
}

pub fn read(file: &mut ModelFileCursor) -> Result<OnnxWeights> {
    let mut weights = OnnxWeights::default();
    let mut has_graph = false;
    let end = file.file_bytes();
    for_each_field(file, end, |file, number, value| match (number, value) {
        (MODEL_GRAPH, Bytes(bytes)) => {
            has_graph = true;
            weights.add_graph(file, bytes, 0)
        }
        (MODEL_FUNCTION, Bytes(bytes)) => weights.add_function(file, bytes),
        _ => Ok(()),
    })?;
    ensure!(has_graph, "there is no graph before the file ends at byte {end}");
    Ok(weights)
}

impl OnnxWeights {
    fn add_graph(&mut self, file: &mut ModelFileCursor, bytes: u64, depth: u32) -> Result<()> {
        let at = file.position();
        ensure!(depth < MAX_GRAPH_DEPTH, "graphs nest over {MAX_GRAPH_DEPTH} deep at byte {at}");
        for_each_field(file, bytes, |file, number, value| match (number, value) {
            (GRAPH_NODE, Bytes(bytes)) => self.add_node(file, bytes, depth),
            (GRAPH_INITIALIZER, Bytes(bytes)) => self.add_tensor(file, bytes),
            (GRAPH_SPARSE_INITIALIZER, Bytes(bytes)) => self.add_sparse_tensor(file, bytes),
            _ => Ok(()),
        })
    }

    fn add_function(&mut self, file: &mut ModelFileCursor, bytes: u64) -> Result<()> {
        for_each_field(file, bytes, |file, number, value| match (number, value) {
            (FUNCTION_NODE, Bytes(bytes)) => self.add_node(file, bytes, 0),
            (FUNCTION_ATTRIBUTE_DEFAULT, Bytes(bytes)) => {
                self.add_attribute(file, bytes, 0, &mut OnnxConstantLiteral::default())
            }
            _ => Ok(()),
        })
    }

    fn add_node(&mut self, file: &mut ModelFileCursor, bytes: u64, depth: u32) -> Result<()> {
        let (mut is_constant, mut literal) = (false, OnnxConstantLiteral::default());
        for_each_field(file, bytes, |file, number, value| match (number, value) {
            (NODE_OP_TYPE, Bytes(bytes)) => {
                is_constant = file.name(bytes)? == "Constant";
                Ok(())
            }
            (NODE_ATTRIBUTE, Bytes(bytes)) => self.add_attribute(file, bytes, depth, &mut literal),
            _ => Ok(()),
        })?;
        match literal.data_type {
            Some(data_type) if is_constant => self.dtypes.add(data_type, None, literal.bytes),
            _ => Ok(()),
        }
    }

    /// An attribute may hold tensors, as a `Constant` node's does. It may also hold graphs with
    /// their own weights, such as the branches of an `If` or the body of a `Loop`.
    fn add_attribute(
        &mut self,
        file: &mut ModelFileCursor,
        bytes: u64,
        depth: u32,
        literal: &mut OnnxConstantLiteral,
    ) -> Result<()> {
        for_each_field(file, bytes, |file, number, value| match (number, value) {
            (ATTRIBUTE_TENSOR | ATTRIBUTE_TENSORS, Bytes(bytes)) => self.add_tensor(file, bytes),
            (ATTRIBUTE_SPARSE_TENSOR | ATTRIBUTE_SPARSE_TENSORS, Bytes(bytes)) => {
                self.add_sparse_tensor(file, bytes)
            }
            (ATTRIBUTE_GRAPH | ATTRIBUTE_GRAPHS, Bytes(bytes)) => {
                self.add_graph(file, bytes, depth + 1)
            }
            _ => literal.add_field(file, number, value),
        })
    }

    fn add_sparse_tensor(&mut self, file: &mut ModelFileCursor, bytes: u64) -> Result<()> {
        for_each_field(file, bytes, |file, number, value| match (number, value) {
            (SPARSE_VALUES | SPARSE_INDICES, Bytes(bytes)) => self.add_tensor(file, bytes),
            _ => Ok(()),
        })
    }

    fn add_tensor(&mut self, file: &mut ModelFileCursor, bytes: u64) -> Result<()> {
        let at = file.position();
        let tensor =
            OnnxTensor::read(file, bytes).with_context(|| format!("the tensor at byte {at}"))?;
        self.add(&tensor).with_context(|| format!("tensor {:?} at byte {at}", tensor.name))
    }

    fn add(&mut self, tensor: &OnnxTensor) -> Result<()> {
        let data_type = data_type_by_id(tensor.data_type).context("it has no data type")?;
        let bytes = tensor.bytes(data_type.bits)?;
        self.dtypes.add(&data_type.name, None, bytes)?;
        if tensor.is_external {
            ensure!(!tensor.location.is_empty(), "its external data has no location");
            self.external_bytes += bytes;
            let end = self.external_ends.entry(tensor.location.clone()).or_default();
            *end = tensor.offset.saturating_add(bytes).max(*end);
        }
        Ok(())
    }
}

const MAX_DIMENSIONS: usize = 64;

// Field numbers of `TensorProto` and of its `external_data` entries.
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

/// The type and shape of one tensor, and the location of its data.
#[derive(Default)]
struct OnnxTensor {
    name: String,
    shape: Vec<i64>,
    data_type: u64,
    raw_bytes: Option<u64>,
    /// The bytes that its lists of values occupy in the file, where an integer can take one byte.
    listed_bytes: u64,
    /// Whether its data is in another file, which the next three fields describe.
    is_external: bool,
    location: String,
    offset: u64,
    length: Option<u64>,
}

impl OnnxTensor {
    fn read(file: &mut ModelFileCursor, bytes: u64) -> Result<OnnxTensor> {
        let mut tensor = OnnxTensor::default();
        for_each_field(file, bytes, |file, number, value| {
            match (number, value) {
                (TENSOR_DIMS, _) => for_each_integer(file, value, |size| {
                    let has_room = tensor.shape.len() < MAX_DIMENSIONS;
                    ensure!(has_room, "it has over {MAX_DIMENSIONS} dimensions");
                    tensor.shape.push(size.cast_signed());
                    Ok(())
                })?,
                (TENSOR_DATA_TYPE, Varint(id)) => tensor.data_type = id,
                (TENSOR_NAME, Bytes(bytes)) => tensor.name = file.name(bytes)?,
                (TENSOR_RAW_DATA, Bytes(bytes)) => tensor.raw_bytes = Some(bytes),
                (TENSOR_EXTERNAL_DATA, Bytes(bytes)) => tensor.read_external_entry(file, bytes)?,
                (TENSOR_DATA_LOCATION, Varint(location)) => tensor.is_external = location == 1,
                _ if !TENSOR_LISTS.contains(&number) => {}
                (_, Bytes(bytes) | Fixed(bytes)) => tensor.listed_bytes += bytes,
                (_, Varint(_)) => tensor.listed_bytes += 1,
            }
            Ok(())
        })?;
        Ok(tensor)
    }

    fn read_external_entry(&mut self, file: &mut ModelFileCursor, bytes: u64) -> Result<()> {
        let (mut key, mut text) = (String::new(), String::new());
        for_each_field(file, bytes, |file, number, value| {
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

    /// Returns the tensor's size once loaded, or its stored size if the element size is unknown.
    fn bytes(&self, bits: Option<u64>) -> Result<u64> {
        // ONNX Runtime and the onnx package both treat an external length of 0 as unspecified.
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
        let actual = stored.unwrap_or(self.listed_bytes);
        ensure!(fits, "its shape {shape:?} needs {needed} bytes, but it has {actual}");
        Ok(needed)
    }
}

// Field numbers of `AttributeProto` that hold plain values.
const ATTRIBUTE_FLOAT: u64 = 2;
const ATTRIBUTE_INT: u64 = 3;
const ATTRIBUTE_STRING: u64 = 4;
const ATTRIBUTE_FLOATS: u64 = 7;
const ATTRIBUTE_INTS: u64 = 8;
const ATTRIBUTE_STRINGS: u64 = 9;

/// The value of a `Constant` node that is given as numbers or strings (`value_float`, `value_ints`
/// and so on) instead of as a tensor.
#[derive(Default)]
struct OnnxConstantLiteral {
    /// This is `None` until a field with a value has been read.
    data_type: Option<&'static str>,
    bytes: u64,
}

impl OnnxConstantLiteral {
    /// Adds one field of an attribute. Fields that hold no plain value are ignored.
    fn add_field(
        &mut self,
        file: &mut ModelFileCursor,
        number: u64,
        value: ProtobufValue,
    ) -> Result<()> {
        let (data_type, bytes) = match (number, value) {
            (ATTRIBUTE_FLOAT | ATTRIBUTE_FLOATS, Fixed(bytes) | Bytes(bytes)) => ("FLOAT", bytes),
            (ATTRIBUTE_STRING | ATTRIBUTE_STRINGS, Bytes(bytes)) => ("STRING", bytes),
            (ATTRIBUTE_INT | ATTRIBUTE_INTS, _) => {
                let mut bytes = 0;
                for_each_integer(file, value, |_| {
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

/// The name and bits per element of each data type, starting at number 1. Strings have no fixed
/// size.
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

struct OnnxDataType {
    name: String,
    /// Bits per element. This is `None` for strings and for types that are newer than `DATA_TYPES`.
    bits: Option<u64>,
}

/// Returns `None` for number 0, which means that the type is undefined.
fn data_type_by_id(id: u64) -> Option<OnnxDataType> {
    let known = usize::try_from(id.checked_sub(1)?).ok().and_then(|index| DATA_TYPES.get(index));
    Some(match known {
        Some(&(name, bits)) => OnnxDataType { name: name.to_owned(), bits },
        None => OnnxDataType { name: format!("type{id}"), bits: None },
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::import::model::test_files::onnx::{
        every_storage, int, nest, node, subgraph, tensor,
    };

    fn parse(graph: &[Vec<u8>]) -> Result<OnnxWeights> {
        read(&mut ModelFileCursor::from_bytes(nest(7, graph.concat())))
    }

    #[test]
    fn tensors_are_sized_in_every_storage_form() {
        let weights = parse(&every_storage());
        let expected = [
            ("DOUBLE", 1, 8),
            ("FLOAT16", 1, 6),
            ("INT4", 1, 3),
            ("INT64", 2, 56),
            ("STRING", 1, 5),
            ("type99", 1, 11),
        ];
        assert_eq!(weights.unwrap().dtypes.rows(), expected);
    }

    #[test]
    fn constants_are_counted_in_graphs_subgraphs_and_functions() {
        let dense = |data_type, bytes| nest(5, tensor(4, data_type, nest(9, vec![0; bytes])));
        let sparse = [nest(1, tensor(1, 11, nest(9, [0; 8]))), nest(2, tensor(1, 6, int(5, 5)))];
        let graph = [
            nest(1, node("Constant", dense(1, 16))),
            nest(1, node("Constant", nest(22, sparse.concat()))),
            subgraph(nest(1, node("Constant", dense(10, 8)))),
        ];
        let function = [nest(7, node("Constant", dense(3, 4))), nest(11, dense(2, 4))];
        let model = [nest(7, graph.concat()), nest(25, function.concat())].concat();
        let expected = [
            ("DOUBLE", 1, 8),
            ("FLOAT", 1, 16),
            ("FLOAT16", 1, 8),
            ("INT32", 1, 4),
            ("INT8", 1, 4),
            ("UINT8", 1, 4),
        ];
        assert_eq!(read(&mut ModelFileCursor::from_bytes(model)).unwrap().dtypes.rows(), expected);
    }

    #[test]
    fn lists_are_tensors_only_in_constant_nodes() {
        let one_float = vec![2 << 3 | 5, 0, 0, 0, 0];
        let weights = parse(&[
            nest(1, node("Constant", one_float)),
            nest(1, node("Constant", nest(7, [0; 12]))),
            nest(1, node("Constant", [int(8, 300), nest(8, [1, 2])].concat())),
            nest(1, node("Constant", [nest(9, "ab"), nest(9, "c")].concat())),
            nest(1, node("Constant", nest(21, "an attribute of the function"))),
            nest(1, node("Conv", nest(8, [3, 3]))),
        ]);
        let expected = [("FLOAT", 2, 16), ("INT64", 1, 24), ("STRING", 1, 3)];
        assert_eq!(weights.unwrap().dtypes.rows(), expected);
    }

    #[test]
    fn invalid_graphs_are_rejected() {
        let check = |graph: Vec<u8>, expected: &str| {
            let error = format!("{:#}", parse(&[graph]).unwrap_err());
            assert!(error.contains(expected), "{error}");
        };
        check(nest(5, tensor(4_000_000_000, 1, vec![])), "needs 16000000000 bytes, but it has 0");
        check(nest(5, tensor(2, 1, nest(9, [0; 7]))), "\"w\" at byte 4: its shape [2] needs 8");
        check(nest(5, tensor(u64::MAX, 1, vec![])), "impossible shape [-1]");
        check(nest(5, tensor(1, 0, vec![])), "no data type");
        check(nest(5, tensor(1, 1, int(14, 1))), "no location");
        check((0..70).fold(vec![], |graph, _| subgraph(graph)), "nest over 64 deep");
        check(nest(5, nest(1, [1; 65])), "over 64 dimensions");
        check(vec![0xff; 11], "at byte 2 has over 64 bits");
    }
}
