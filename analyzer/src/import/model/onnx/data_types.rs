//! The data types of ONNX.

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

pub struct DataType {
    pub name: String,
    /// Of an element. Unknown for strings, and for a type that is newer than our table.
    pub bits: Option<u64>,
}

/// None for 0, which stands for no type.
pub fn by_id(id: u64) -> Option<DataType> {
    let known = usize::try_from(id.checked_sub(1)?).ok().and_then(|index| DATA_TYPES.get(index));
    Some(match known {
        Some(&(name, bits)) => DataType { name: name.to_owned(), bits },
        None => DataType { name: format!("type{id}"), bits: None },
    })
}
