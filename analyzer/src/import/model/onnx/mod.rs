//! ONNX: the initializers and constants of the graph, its subgraphs and its functions.

mod constant;
mod data_types;
mod protobuf;
mod tensor;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use self::constant::Literal;
use self::protobuf::Value::Bytes;
use self::protobuf::fields;
use self::tensor::Tensor;
use super::cursor::Cursor;
use super::tally::Dtypes;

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
pub struct Weights {
    pub dtypes: Dtypes,
    pub external_bytes: u64,
    /// How long each external data file must be.
    pub external_ends: BTreeMap<String, u64>,
}

pub fn read(file: &mut Cursor) -> Result<Weights> {
    let mut found = Weights::default();
    let mut has_graph = false;
    let end = file.file_bytes();
    fields(file, end, |file, number, value| match (number, value) {
        (MODEL_GRAPH, Bytes(bytes)) => {
            has_graph = true;
            found.add_graph(file, bytes, 0)
        }
        (MODEL_FUNCTION, Bytes(bytes)) => found.add_function(file, bytes),
        _ => Ok(()),
    })?;
    ensure!(has_graph, "there is no graph before the file ends at byte {end}");
    Ok(found)
}

impl Weights {
    fn add_graph(&mut self, file: &mut Cursor, bytes: u64, depth: u32) -> Result<()> {
        let at = file.position();
        ensure!(depth < MAX_GRAPH_DEPTH, "graphs nest over {MAX_GRAPH_DEPTH} deep at byte {at}");
        fields(file, bytes, |file, number, value| match (number, value) {
            (GRAPH_NODE, Bytes(bytes)) => self.add_node(file, bytes, depth),
            (GRAPH_INITIALIZER, Bytes(bytes)) => self.add_tensor(file, bytes),
            (GRAPH_SPARSE_INITIALIZER, Bytes(bytes)) => self.add_sparse_tensor(file, bytes),
            _ => Ok(()),
        })
    }

    fn add_function(&mut self, file: &mut Cursor, bytes: u64) -> Result<()> {
        fields(file, bytes, |file, number, value| match (number, value) {
            (FUNCTION_NODE, Bytes(bytes)) => self.add_node(file, bytes, 0),
            (FUNCTION_ATTRIBUTE_DEFAULT, Bytes(bytes)) => {
                self.add_attribute(file, bytes, 0, &mut Literal::default())
            }
            _ => Ok(()),
        })
    }

    fn add_node(&mut self, file: &mut Cursor, bytes: u64, depth: u32) -> Result<()> {
        let (mut is_constant, mut literal) = (false, Literal::default());
        fields(file, bytes, |file, number, value| match (number, value) {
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

    /// An attribute may hold tensors, as that of a `Constant` does. The branches of an `If` and the
    /// body of a `Loop` are graphs with weights of their own.
    fn add_attribute(
        &mut self,
        file: &mut Cursor,
        bytes: u64,
        depth: u32,
        literal: &mut Literal,
    ) -> Result<()> {
        fields(file, bytes, |file, number, value| match (number, value) {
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

    fn add_sparse_tensor(&mut self, file: &mut Cursor, bytes: u64) -> Result<()> {
        fields(file, bytes, |file, number, value| match (number, value) {
            (SPARSE_VALUES | SPARSE_INDICES, Bytes(bytes)) => self.add_tensor(file, bytes),
            _ => Ok(()),
        })
    }

    fn add_tensor(&mut self, file: &mut Cursor, bytes: u64) -> Result<()> {
        let at = file.position();
        let tensor =
            Tensor::read(file, bytes).with_context(|| format!("the tensor at byte {at}"))?;
        self.add(&tensor).with_context(|| format!("tensor {:?} at byte {at}", tensor.name))
    }

    fn add(&mut self, tensor: &Tensor) -> Result<()> {
        let data_type = data_types::by_id(tensor.data_type).context("it has no data type")?;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::import::model::staged::onnx::{every_storage, int, nest, node, subgraph, tensor};

    fn parse(graph: &[Vec<u8>]) -> Result<Weights> {
        read(&mut Cursor::over(nest(7, graph.concat())))
    }

    #[test]
    fn every_way_of_storing_a_tensor_is_sized() {
        let found = parse(&every_storage());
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
        assert_eq!(read(&mut Cursor::over(model)).unwrap().dtypes.rows(), expected);
    }

    #[test]
    fn lists_are_tensors_only_in_constant_nodes() {
        let one_float = vec![2 << 3 | 5, 0, 0, 0, 0];
        let found = parse(&[
            nest(1, node("Constant", one_float)),
            nest(1, node("Constant", nest(7, [0; 12]))),
            nest(1, node("Constant", [int(8, 300), nest(8, [1, 2])].concat())),
            nest(1, node("Constant", [nest(9, "ab"), nest(9, "c")].concat())),
            nest(1, node("Constant", nest(21, "an attribute of the function"))),
            nest(1, node("Conv", nest(8, [3, 3]))),
        ]);
        let expected = [("FLOAT", 2, 16), ("INT64", 1, 24), ("STRING", 1, 3)];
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
        check(nest(5, nest(1, [1; 65])), "over 64 dimensions");
        check(vec![0xff; 11], "at byte 2 has over 64 bits");
    }
}
