//! Builds small model files for the parsers' tests and for the fuzzer's seeds.

pub mod gguf {
    pub fn string(text: &str) -> Vec<u8> {
        [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
    }

    pub fn key(name: &str, kind: u32, value: &[u8]) -> Vec<u8> {
        [&string(name), &kind.to_le_bytes()[..], value].concat()
    }

    pub fn array(kind: u32, count: u64, values: &[u8]) -> Vec<u8> {
        [&kind.to_le_bytes()[..], &count.to_le_bytes(), values].concat()
    }

    pub fn tensor(shape: &[u64], dtype: u32, offset: u64) -> Vec<u8> {
        let mut bytes = string("t");
        bytes.extend((shape.len() as u32).to_le_bytes());
        bytes.extend(shape.iter().flat_map(|size| size.to_le_bytes()));
        bytes.extend(dtype.to_le_bytes());
        bytes.extend(offset.to_le_bytes());
        bytes
    }

    /// Returns a GGUF file that is padded with zeros to `file_bytes`.
    pub fn file(keys: &[Vec<u8>], tensors: &[Vec<u8>], file_bytes: usize) -> Vec<u8> {
        let mut bytes = b"GGUF\x03\0\0\0".to_vec();
        bytes.extend([tensors.len() as u64, keys.len() as u64].map(u64::to_le_bytes).concat());
        bytes.extend([keys.concat(), tensors.concat()].concat());
        bytes.resize(file_bytes, 0);
        bytes
    }
}

/// The numeric arguments in this module are field numbers from onnx.proto.
pub mod onnx {
    fn varint(value: u64) -> Vec<u8> {
        match value {
            ..0x80 => vec![value as u8],
            _ => [vec![value as u8 | 0x80], varint(value >> 7)].concat(),
        }
    }

    pub fn int(number: u64, value: u64) -> Vec<u8> {
        [varint(number << 3), varint(value)].concat()
    }

    pub fn nest(number: u64, bytes: impl AsRef<[u8]>) -> Vec<u8> {
        let bytes = bytes.as_ref();
        [&varint(number << 3 | 2), &varint(bytes.len() as u64), bytes].concat()
    }

    pub fn tensor(elements: u64, data_type: u64, data: Vec<u8>) -> Vec<u8> {
        [int(1, elements), int(2, data_type), nest(8, "w"), data].concat()
    }

    pub fn subgraph(graph: Vec<u8>) -> Vec<u8> {
        nest(1, nest(5, nest(6, graph)))
    }

    /// Returns a node with one attribute, whose encoded fields are `attribute`.
    pub fn node(op_type: &str, attribute: Vec<u8>) -> Vec<u8> {
        [nest(5, attribute), nest(4, op_type)].concat()
    }

    /// Returns graph fields that store tensors in every way: as lists, raw data, strings, an
    /// unknown type, sparse data, and inside a subgraph.
    pub fn every_storage() -> Vec<Vec<u8>> {
        let sparse = [nest(1, tensor(1, 11, nest(9, [0; 8]))), nest(2, tensor(1, 7, int(7, 5)))];
        vec![
            nest(5, [nest(1, [2, 3]), int(2, 7), nest(7, [1; 6])].concat()),
            nest(5, tensor(5, 22, nest(9, [0; 3]))),
            nest(5, tensor(2, 8, [nest(6, "ab"), nest(6, "cde")].concat())),
            nest(5, tensor(4, 99, nest(9, [0; 11]))),
            nest(15, sparse.concat()),
            subgraph(nest(5, tensor(3, 10, nest(9, [0; 6])))),
        ]
    }
}
