//! GGUF: metadata, then a description of each tensor, then their data at an aligned offset.

use anyhow::{Context, Result, bail, ensure};

use super::cursor::Cursor;
use super::ggml_types::{self, Q2_0};
use super::part::Part;
use super::tally::{self, Dtypes, MAX_TENSORS};

/// The largest vocabularies take about a twentieth of this.
const MAX_HEADER_BYTES: u64 = 256 << 20;
const MAX_DIMENSIONS: u32 = 16;
const MAX_ARRAY_DEPTH: u32 = 16;
const DEFAULT_ALIGNMENT: u64 = 32;

/// The least that each can take: empty names, no dimensions, a value of one byte.
const MIN_TENSOR_BYTES: u64 = 24;
const MIN_KEY_BYTES: u64 = 13;

// Types of metadata values.
const U16: u32 = 2;
const U32: u32 = 4;
const I32: u32 = 5;
const STRING: u32 = 8;
const ARRAY: u32 = 9;

struct Tensor {
    described_at: u64,
    dtype: u32,
    /// From the start of the data.
    offset: u64,
    /// Unknown for a type that is newer than our table.
    bytes: Option<u64>,
}

struct Metadata {
    alignment: u64,
    part: Option<Part>,
}

/// Returns the tensors of this file, and which part it is if the model is split.
pub fn read(file: &mut Cursor) -> Result<(Dtypes, Option<Part>)> {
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
    let Metadata { alignment, part } = read_metadata(file)?;
    let tensors = (1..=count).map(|number| {
        let at = file.position();
        read_tensor(file).with_context(|| format!("tensor {number} at byte {at}"))
    });
    let tensors = tensors.collect::<Result<_>>()?;
    let data_start = file.position().next_multiple_of(alignment);
    Ok((add_up(tensors, data_start, file.file_bytes())?, part))
}

/// Reads how many things follow, and checks that so many could.
fn read_count(file: &mut Cursor, min_bytes_each: u64, things: &str) -> Result<u64> {
    let at = file.position();
    let count = file.u64()?;
    let end = count.saturating_mul(min_bytes_each).saturating_add(file.position());
    let claim = || format!("the count at byte {at} asks for {count} {things}");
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

fn read_name(file: &mut Cursor) -> Result<String> {
    let bytes = read_count(file, 1, "bytes of name")?;
    file.name(bytes)
}

fn read_metadata(file: &mut Cursor) -> Result<Metadata> {
    let mut alignment = DEFAULT_ALIGNMENT;
    let (mut split_index, mut split_count) = (None, None);
    for _ in 0..read_count(file, MIN_KEY_BYTES, "metadata keys")? {
        let at = file.position();
        let key = read_name(file)?;
        let place = || format!("metadata {key:?} at byte {at}");
        let kind = file.u32().with_context(place)?;
        match key.as_str() {
            "general.alignment" => {
                alignment = file.u32().with_context(place)?.into();
                ensure!(kind == U32 && alignment > 0, "{}: it is not a u32 above 0", place());
            }
            "split.no" => split_index = read_integer(file, kind).with_context(place)?,
            "split.count" => split_count = read_integer(file, kind).with_context(place)?,
            _ => skip_value(file, kind, 0).with_context(place)?,
        }
    }
    let split = split_index.zip(split_count);
    Ok(Metadata { alignment, part: split.and_then(|(index, count)| Part::new(index + 1, count)) })
}

/// Steps over a value of any other type.
fn read_integer(file: &mut Cursor, kind: u32) -> Result<Option<u64>> {
    match kind {
        U16 => Ok(Some(u16::from_le_bytes(file.array()?).into())),
        U32 | I32 => Ok(Some(file.u32()?.into())),
        _ => skip_value(file, kind, 0).map(|()| None),
    }
}

fn skip_value(file: &mut Cursor, kind: u32, depth: u32) -> Result<()> {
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

/// Exact for all but strings and arrays.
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

fn read_tensor(file: &mut Cursor) -> Result<Tensor> {
    let described_at = file.position();
    let name = read_name(file)?;
    let dimensions = file.u32()?;
    ensure!(
        dimensions <= MAX_DIMENSIONS,
        "{name:?} has {dimensions} dimensions, and the limit is {MAX_DIMENSIONS}"
    );
    let shape = (0..dimensions).map(|_| file.u64()).collect::<Result<Vec<_>>>()?;
    let (dtype, offset) = (file.u32()?, file.u64()?);

    let row = shape.first().copied().unwrap_or(1);
    let layout = ggml_types::by_id(dtype)
        .filter(|of| dtype != Q2_0 || row.is_multiple_of(of.block_elements));
    let bytes = layout.map(|of| {
        ensure!(
            row.is_multiple_of(of.block_elements),
            "{name:?} has rows of {row}, but {} comes in blocks of {}",
            of.name,
            of.block_elements
        );
        (shape.iter().skip(1).chain([&of.block_bytes]))
            .try_fold(row / of.block_elements, |product, &factor| product.checked_mul(factor))
            .with_context(|| format!("{name:?} has the impossible shape {shape:?}"))
    });
    Ok(Tensor { described_at, dtype, offset, bytes: bytes.transpose()? })
}

fn add_up(mut tensors: Vec<Tensor>, data_start: u64, file_end: u64) -> Result<Dtypes> {
    // Of tensors at one offset, the empty ones go first and leave the gap to the last.
    tensors.sort_by_key(|tensor| (tensor.offset, tensor.bytes != Some(0)));
    forget_foreign_q2_0(&mut tensors);
    let start_of = |tensor: &Tensor| data_start.saturating_add(tensor.offset);
    let mut dtypes = Dtypes::default();
    let mut extents = Vec::with_capacity(tensors.len());
    for (index, tensor) in tensors.iter().enumerate() {
        let place = || format!("the tensor described at byte {}", tensor.described_at);
        let start = start_of(tensor);
        let next = tensors.get(index + 1).map_or(file_end, start_of);
        let bytes = tensor.bytes.unwrap_or(next.saturating_sub(start));
        let end = start.saturating_add(bytes);
        ensure!(
            end <= file_end,
            "{} has {bytes} bytes of data at byte {start}, but the file ends at byte {file_end}",
            place()
        );
        let name = (ggml_types::by_id(tensor.dtype).filter(|_| tensor.bytes.is_some()))
            .map_or_else(|| format!("type{}", tensor.dtype), |of| of.name.to_owned());
        dtypes.add(&name, None, bytes).with_context(place)?;
        extents.push(start..end);
    }
    tally::ensure_apart(extents)?;
    Ok(dtypes)
}

/// If any tensor with Q2_0's number does not fit its layout, a fork wrote the file, and all those
/// tensors are of an unknown type. `tensors` are in order of offset.
fn forget_foreign_q2_0(tensors: &mut [Tensor]) {
    let fits = |(index, tensor): (usize, &Tensor)| {
        let room = tensors.get(index + 1).map_or(u64::MAX, |next| next.offset - tensor.offset);
        tensor.dtype != Q2_0 || tensor.bytes.is_some_and(|bytes| bytes <= room)
    };
    if !tensors.iter().enumerate().all(fits) {
        tensors.iter_mut().filter(|it| it.dtype == Q2_0).for_each(|it| it.bytes = None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::import::model::staged::gguf::{array, file, key, string, tensor};

    fn parse(keys: &[Vec<u8>], tensors: &[Vec<u8>], file_bytes: usize) -> Result<Dtypes> {
        read(&mut Cursor::over(file(keys, tensors, file_bytes))).map(|(dtypes, _)| dtypes)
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
    fn an_unknown_type_takes_the_gap_after_it() {
        let keys = [key("general.alignment", U32, &512u32.to_le_bytes())];
        let tensors = [tensor(&[9], 99, 1536), tensor(&[9], 98, 0), tensor(&[64, 3], 2, 1024)];
        let dtypes = parse(&keys, &tensors, 512 + 1536 + 70).unwrap();
        assert_eq!(dtypes.rows(), [("Q4_0", 1, 108), ("type98", 1, 1024), ("type99", 1, 70)]);
    }

    #[test]
    fn nested_metadata_is_stepped_over() {
        let words = array(STRING, 2, &[string("a"), string("bc")].concat());
        let nested = array(ARRAY, 2, &[words, array(2, 3, &[7; 6])].concat());
        let dtypes = parse(&[key("k", ARRAY, &nested)], &[tensor(&[], 0, 0)], 200).unwrap();
        assert_eq!(dtypes.rows(), [("F32", 1, 4)]);
    }

    #[test]
    fn absurd_headers_are_refused() {
        let check = |keys: &[Vec<u8>], tensors: &[Vec<u8>], words: &str| {
            let error = format!("{:#}", parse(keys, tensors, 1000).unwrap_err());
            assert!(error.contains(words), "{error}");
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
