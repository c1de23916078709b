//! Reads a GGUF file, which holds metadata, a description of each tensor, and then the tensors'
//! data at an aligned offset.

use anyhow::{Context, Result, bail, ensure};

use super::cursor::ModelFileCursor;
use super::format::SplitModelPart;
use super::totals::{self, MAX_TENSORS, TensorTotalsByDtype};

/// Models with the largest vocabularies use about a twentieth of this limit.
const MAX_HEADER_BYTES: u64 = 256 << 20;
const MAX_DIMENSIONS: u32 = 16;
const MAX_ARRAY_DEPTH: u32 = 16;
const DEFAULT_ALIGNMENT: u64 = 32;

/// The smallest possible entries have an empty name, no dimensions and a one-byte value.
const MIN_TENSOR_BYTES: u64 = 24;
const MIN_KEY_BYTES: u64 = 13;

// Types of metadata values.
const U16: u32 = 2;
const U32: u32 = 4;
const I32: u32 = 5;
const STRING: u32 = 8;
const ARRAY: u32 = 9;

struct GgufTensor {
    description_offset: u64,
    dtype: u32,
    /// The offset from the start of the data section.
    offset: u64,
    /// This is `None` for a type that `ggml_type_by_id` does not know.
    bytes: Option<u64>,
}

struct GgufMetadata {
    alignment: u64,
    part: Option<SplitModelPart>,
}

/// Returns the totals of this file's tensors, and its part number if the model is split.
pub fn read(file: &mut ModelFileCursor) -> Result<(TensorTotalsByDtype, Option<SplitModelPart>)> {
    ensure!(&file.array()? == b"GGUF", "byte 0 does not start the signature \"GGUF\"");
    match file.u32()? {
        2 | 3 => {}
        swapped if matches!(swapped.swap_bytes(), 2 | 3) => {
            bail!("the version at byte 4 is big-endian, and only little-endian files can be read")
        }
        version => bail!("the version at byte 4 is {version}, and only 2 and 3 can be read"),
    }
    let count = read_count(file, MIN_TENSOR_BYTES, "tensors")?;
    ensure!(
        count <= MAX_TENSORS,
        "the count at byte 8 is {count}, and the limit is {MAX_TENSORS} tensors"
    );
    let GgufMetadata { alignment, part } = read_metadata(file)?;
    let tensors = (1..=count).map(|number| {
        let at = file.position();
        read_tensor(file).with_context(|| format!("tensor {number} at byte {at}"))
    });
    let tensors = tensors.collect::<Result<_>>()?;
    let data_start = file.position().next_multiple_of(alignment);
    Ok((sum_by_dtype(tensors, data_start, file.file_bytes())?, part))
}

/// Reads a count of items, and checks that so many items fit in the file and the header limit.
fn read_count(file: &mut ModelFileCursor, min_bytes_each: u64, items: &str) -> Result<u64> {
    let at = file.position();
    let count = file.u64()?;
    let end = count.saturating_mul(min_bytes_each).saturating_add(file.position());
    let claim = || format!("the count at byte {at} asks for {count} {items}");
    let file_end = file.file_bytes();
    ensure!(end <= file_end, "{}, but the file ends at byte {file_end}", claim());
    ensure!(
        end <= MAX_HEADER_BYTES,
        "{}, and the limit for a header is {} MiB",
        claim(),
        MAX_HEADER_BYTES >> 20
    );
    Ok(count)
}

fn read_name(file: &mut ModelFileCursor) -> Result<String> {
    let bytes = read_count(file, 1, "bytes of name")?;
    file.name(bytes)
}

fn read_metadata(file: &mut ModelFileCursor) -> Result<GgufMetadata> {
    let mut alignment = DEFAULT_ALIGNMENT;
    let (mut split_index, mut split_count) = (None, None);
    for _ in 0..read_count(file, MIN_KEY_BYTES, "metadata keys")? {
        let at = file.position();
        let key = read_name(file)?;
        let context = || format!("metadata {key:?} at byte {at}");
        let kind = file.u32().with_context(context)?;
        match key.as_str() {
            "general.alignment" => {
                alignment = file.u32().with_context(context)?.into();
                ensure!(kind == U32 && alignment > 0, "{}: it is not a u32 above 0", context());
            }
            "split.no" => split_index = read_integer(file, kind).with_context(context)?,
            "split.count" => split_count = read_integer(file, kind).with_context(context)?,
            _ => skip_value(file, kind, 0).with_context(context)?,
        }
    }
    let split = split_index.zip(split_count);
    Ok(GgufMetadata {
        alignment,
        part: split.and_then(|(index, count)| SplitModelPart::new(index + 1, count)),
    })
}

/// Reads an integer value. A value of any other type is skipped, and gives `None`.
fn read_integer(file: &mut ModelFileCursor, kind: u32) -> Result<Option<u64>> {
    match kind {
        U16 => Ok(Some(u16::from_le_bytes(file.array()?).into())),
        U32 | I32 => Ok(Some(file.u32()?.into())),
        _ => skip_value(file, kind, 0).map(|()| None),
    }
}

fn skip_value(file: &mut ModelFileCursor, kind: u32, depth: u32) -> Result<()> {
    match kind {
        STRING => {
            let bytes = read_count(file, 1, "bytes of text")?;
            file.skip(bytes)
        }
        ARRAY => {
            ensure!(depth < MAX_ARRAY_DEPTH, "arrays nest more than {MAX_ARRAY_DEPTH} deep");
            let kind = file.u32()?;
            let each = min_value_bytes(kind)?;
            let count = read_count(file, each, "values")?;
            match kind {
                STRING | ARRAY => (0..count).try_for_each(|_| skip_value(file, kind, depth + 1)),
                _ => file.skip(count * each),
            }
        }
        _ => file.skip(min_value_bytes(kind)?),
    }
}

/// Returns the minimum size of a value, which is its exact size except for strings and arrays.
fn min_value_bytes(kind: u32) -> Result<u64> {
    Ok(match kind {
        0 | 1 | 7 => 1,
        2 | 3 => 2,
        4..=6 => 4,
        STRING | 10..=12 => 8,
        ARRAY => 12,
        _ => bail!("{kind} is not a type of value"),
    })
}

fn read_tensor(file: &mut ModelFileCursor) -> Result<GgufTensor> {
    let description_offset = file.position();
    let name = read_name(file)?;
    let dimensions = file.u32()?;
    ensure!(
        dimensions <= MAX_DIMENSIONS,
        "{name:?} has {dimensions} dimensions, and the limit is {MAX_DIMENSIONS}"
    );
    let shape = (0..dimensions).map(|_| file.u64()).collect::<Result<Vec<_>>>()?;
    let (dtype, offset) = (file.u32()?, file.u64()?);

    let row = shape.first().copied().unwrap_or(1);
    let layout = ggml_type_by_id(dtype)
        .filter(|layout| dtype != Q2_0 || row.is_multiple_of(layout.block_elements));
    let bytes = layout.map(|layout| {
        ensure!(
            row.is_multiple_of(layout.block_elements),
            "{name:?} has rows of {row}, but {} comes in blocks of {}",
            layout.name,
            layout.block_elements
        );
        (shape.iter().skip(1).chain([&layout.block_bytes]))
            .try_fold(row / layout.block_elements, |product, &factor| product.checked_mul(factor))
            .with_context(|| format!("{name:?} has the impossible shape {shape:?}"))
    });
    Ok(GgufTensor { description_offset, dtype, offset, bytes: bytes.transpose()? })
}

fn sum_by_dtype(
    mut tensors: Vec<GgufTensor>,
    data_start: u64,
    file_end: u64,
) -> Result<TensorTotalsByDtype> {
    // A tensor of unknown type is sized by the gap up to the next tensor. Empty tensors sort first,
    // so that they do not hide that gap from another tensor at the same offset.
    tensors.sort_by_key(|tensor| (tensor.offset, tensor.bytes != Some(0)));
    mark_forked_q2_0_unknown(&mut tensors);
    let start_of = |tensor: &GgufTensor| data_start.saturating_add(tensor.offset);
    let mut dtypes = TensorTotalsByDtype::default();
    let mut extents = Vec::with_capacity(tensors.len());
    for (index, tensor) in tensors.iter().enumerate() {
        let context = || format!("the tensor described at byte {}", tensor.description_offset);
        let start = start_of(tensor);
        let next = tensors.get(index + 1).map_or(file_end, start_of);
        let bytes = tensor.bytes.unwrap_or(next.saturating_sub(start));
        let end = start.saturating_add(bytes);
        ensure!(
            end <= file_end,
            "{} has {bytes} bytes of data at byte {start}, but the file ends at byte {file_end}",
            context()
        );
        let name = (ggml_type_by_id(tensor.dtype).filter(|_| tensor.bytes.is_some()))
            .map_or_else(|| format!("type{}", tensor.dtype), |layout| layout.name.to_owned());
        dtypes.add(&name, None, bytes).with_context(context)?;
        extents.push(start..end);
    }
    totals::ensure_no_overlap(extents)?;
    Ok(dtypes)
}

/// If any tensor with Q2_0's type number does not fit the Q2_0 layout, a fork of ggml wrote the
/// file, so all such tensors are marked as being of unknown type. `tensors` must be sorted by
/// offset.
fn mark_forked_q2_0_unknown(tensors: &mut [GgufTensor]) {
    let fits = |(index, tensor): (usize, &GgufTensor)| {
        let gap = tensors.get(index + 1).map_or(u64::MAX, |next| next.offset - tensor.offset);
        tensor.dtype != Q2_0 || tensor.bytes.is_some_and(|bytes| bytes <= gap)
    };
    if !tensors.iter().enumerate().all(fits) {
        tensors
            .iter_mut()
            .filter(|tensor| tensor.dtype == Q2_0)
            .for_each(|tensor| tensor.bytes = None);
    }
}

/// Forks of ggml used this type number for other layouts before it became Q2_0.
const Q2_0: u32 = 42;

/// A ggml data type. A quantised type stores a block of elements in a fixed number of bytes.
struct GgmlTensorType {
    name: &'static str,
    block_elements: u64,
    block_bytes: u64,
}

fn ggml_type_by_id(id: u32) -> Option<GgmlTensorType> {
    let (name, block_elements, block_bytes) = match id {
        0 => ("F32", 1, 4),
        1 => ("F16", 1, 2),
        2 => ("Q4_0", 32, 18),
        3 => ("Q4_1", 32, 20),
        6 => ("Q5_0", 32, 22),
        7 => ("Q5_1", 32, 24),
        8 => ("Q8_0", 32, 34),
        9 => ("Q8_1", 32, 36),
        10 => ("Q2_K", 256, 84),
        11 => ("Q3_K", 256, 110),
        12 => ("Q4_K", 256, 144),
        13 => ("Q5_K", 256, 176),
        14 => ("Q6_K", 256, 210),
        15 => ("Q8_K", 256, 292),
        16 => ("IQ2_XXS", 256, 66),
        17 => ("IQ2_XS", 256, 74),
        18 => ("IQ3_XXS", 256, 98),
        19 => ("IQ1_S", 256, 50),
        20 => ("IQ4_NL", 32, 18),
        21 => ("IQ3_S", 256, 110),
        22 => ("IQ2_S", 256, 82),
        23 => ("IQ4_XS", 256, 136),
        24 => ("I8", 1, 1),
        25 => ("I16", 1, 2),
        26 => ("I32", 1, 4),
        27 => ("I64", 1, 8),
        28 => ("F64", 1, 8),
        29 => ("IQ1_M", 256, 56),
        30 => ("BF16", 1, 2),
        34 => ("TQ1_0", 256, 54),
        35 => ("TQ2_0", 256, 66),
        39 => ("MXFP4", 32, 17),
        40 => ("NVFP4", 64, 36),
        41 => ("Q1_0", 128, 18),
        Q2_0 => ("Q2_0", 64, 18),
        _ => return None,
    };
    Some(GgmlTensorType { name, block_elements, block_bytes })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::import::model::test_files::gguf::{array, file, key, string, tensor};

    fn parse(
        keys: &[Vec<u8>],
        tensors: &[Vec<u8>],
        file_bytes: usize,
    ) -> Result<TensorTotalsByDtype> {
        read(&mut ModelFileCursor::from_bytes(file(keys, tensors, file_bytes)))
            .map(|(dtypes, _)| dtypes)
    }

    #[test]
    fn q8_1_and_q2_0_have_the_block_sizes_of_ggml() {
        let tensors = [tensor(&[256], 9, 0), tensor(&[64, 3], 42, 288), tensor(&[8], 0, 352)];
        let dtypes = parse(&[], &tensors, 1000).unwrap();
        assert_eq!(dtypes.rows(), [("F32", 1, 32), ("Q2_0", 1, 3 * 18), ("Q8_1", 1, 8 * 36)]);
    }

    #[test]
    fn another_layout_with_the_number_of_q2_0_is_an_unknown_type() {
        // Blocks of 128 elements in 34 bytes. The header takes 96 bytes.
        let tensors = [tensor(&[2048], 42, 0), tensor(&[128], 42, 544)];
        assert_eq!(parse(&[], &tensors, 96 + 578).unwrap().rows(), [("type42", 2, 578)]);
    }

    #[test]
    fn an_unknown_type_is_sized_by_the_gap_to_the_next_tensor() {
        let keys = [key("general.alignment", U32, &512u32.to_le_bytes())];
        let tensors = [tensor(&[9], 99, 1536), tensor(&[9], 98, 0), tensor(&[64, 3], 2, 1024)];
        let dtypes = parse(&keys, &tensors, 512 + 1536 + 70).unwrap();
        assert_eq!(dtypes.rows(), [("Q4_0", 1, 108), ("type98", 1, 1024), ("type99", 1, 70)]);
    }

    #[test]
    fn nested_metadata_is_skipped() {
        let strings = array(STRING, 2, &[string("a"), string("bc")].concat());
        let nested = array(ARRAY, 2, &[strings, array(2, 3, &[7; 6])].concat());
        let dtypes = parse(&[key("k", ARRAY, &nested)], &[tensor(&[], 0, 0)], 200).unwrap();
        assert_eq!(dtypes.rows(), [("F32", 1, 4)]);
    }

    #[test]
    fn invalid_headers_are_rejected() {
        let check = |keys: &[Vec<u8>], tensors: &[Vec<u8>], expected: &str| {
            let error = format!("{:#}", parse(keys, tensors, 1000).unwrap_err());
            assert!(error.contains(expected), "{error}");
        };
        check(&[key("general.alignment", U32, &[0; 4])], &[], "not a u32 above 0");
        check(&[key("k", ARRAY, &array(STRING, 4_000_000_000, &[]))], &[], "4000000000 values");
        check(&[key("k", ARRAY, &array(ARRAY, 1, &[]).repeat(20))], &[], "nest more than 16");
        check(&[key("k", 13, &[])], &[], "at byte 24: 13 is not a type");
        check(&[], &[tensor(&[1 << 40, 1 << 40], 0, 0)], "impossible shape");
        check(&[], &[tensor(&[1; 17], 0, 0)], "has 17 dimensions, and the limit is 16");
        check(&[], &[tensor(&[33], 2, 0)], "blocks of 32");
        check(&[], &[tensor(&[1], 0, u64::MAX)], "the file ends at byte 1000");
        check(&[], &[tensor(&[1], 99, 5000)], "the file ends at byte 1000");
        check(&[], &[tensor(&[9], 0, 0), tensor(&[9], 0, 32)], "overlap");
    }
}
