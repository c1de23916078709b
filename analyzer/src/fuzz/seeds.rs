//! Valid binary files that together use every feature of their formats.

#[path = "../import/model/test_files.rs"]
mod test_files;

use self::test_files::{gguf, onnx};

/// The file beside [`onnx()`] that holds one of its tensors.
pub const EXTERNAL_DATA: &str = "weights";

const END_OF_ROOTS: [i64; 3] = [0, 0, 0];

/// A dump of two roots, a cycle below them, and a chain of large objects that is too long to print
/// as a path.
pub fn pypy_dump(word_bytes: usize) -> Vec<u8> {
    let mut records = vec![
        vec![0x1000, 1, 32, 0x3000, 0x4000],
        vec![0x2000, 2, 4096, 0x4000, 0x10_0000],
        END_OF_ROOTS.to_vec(),
        vec![0x3000, 3, 64, 0x5000],
        vec![0x4000, 4, 16],
        vec![0x5000, 0, 24, 0x3000, 0x1000],
    ];
    records.extend((1..20).map(|link| vec![link << 20, 5, 70_000, (link + 1) << 20]));
    records.push(vec![20 << 20, 9, 70_000]);
    words(&records, word_bytes)
}

/// A ring of roots so far apart that their addresses are hashed.
pub fn scattered_pypy_dump() -> Vec<u8> {
    let object = |number: i64| vec![number << 32, 1, 8, (number % 140 + 1) << 32];
    words(&Vec::from_iter((1..=140).map(object).chain([END_OF_ROOTS.to_vec()])), 8)
}

/// Each record is an address, a type, a size and references.
fn words(records: &[Vec<i64>], word_bytes: usize) -> Vec<u8> {
    let words = records.iter().flat_map(|record| record.iter().chain(&[-1]));
    words.flat_map(|word| word.to_le_bytes().into_iter().take(word_bytes)).collect()
}

/// A model with an alignment, nested arrays, and tensors that are quantised, empty and of an unknown type.
pub fn gguf() -> Vec<u8> {
    use gguf::{array, file, key, string, tensor};
    let words = array(8, 2, &[string("a"), string("bc")].concat());
    let keys = [
        key("general.alignment", 4, &64u32.to_le_bytes()),
        key("nested", 9, &array(9, 2, &[words, array(2, 3, &[7; 6])].concat())),
        key("wide", 12, &[0; 8]),
        key("split.no", 2, &[1, 0]),
        key("split.count", 4, &[2, 0, 0, 0]),
    ];
    file(&keys, &[tensor(&[32, 2], 2, 0), tensor(&[0], 0, 64), tensor(&[9], 99, 64)], 512)
}

/// A model that stores tensors in every possible way, including an external file.
pub fn onnx() -> Vec<u8> {
    use onnx::{every_storage, int, nest, node, tensor};
    let entry = |key: &str, value: &str| nest(13, [nest(1, key), nest(2, value)].concat());
    let outside =
        [int(14, 1), entry("location", EXTERNAL_DATA), entry("offset", "8"), entry("length", "16")];
    let graph = [every_storage().concat(), nest(5, tensor(4, 1, outside.concat()))];
    let constants = [nest(5, tensor(1, 1, nest(9, [0; 4]))), nest(7, [0; 8]), nest(8, [1, 2])];
    let function = constants.map(|value| nest(7, node("Constant", value)));
    [int(1, 8), nest(7, graph.concat()), nest(25, function.concat())].concat()
}
