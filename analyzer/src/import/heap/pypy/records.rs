//! Validates the records of a dump and streams them to a visitor.
//!
//! A record is a series of words: an address, a type index, a size in bytes, the addresses that the
//! object refers to, and -1. The roots come first, then the marker `0 0 0 -1`, then the other
//! objects.

use std::io::{ErrorKind, Read};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use super::missing_objects::MissingObjectDetector;
use crate::import::heap::histogram::MAX_HEAP_BYTES;

/// PyPy has a few thousand types. This exclusive limit keeps tables that are indexed by type small.
pub const TYPE_INDEX_LIMIT: u32 = 1 << 20;
const BUFFER_BYTES: usize = 1 << 17;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PypyWordSize {
    Four = 4,
    Eight = 8,
}

/// One object in a dump. The derived ordering compares sizes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PypyObject {
    pub bytes: u64,
    pub type_index: u32,
    pub address: u64,
}

/// One object as it appears in the results.
#[derive(Serialize)]
pub struct ReportedHeapObject {
    pub name: String,
    pub index: u32,
    /// The address is a string, because JSON readers may round large numbers.
    pub address: String,
    pub bytes: u64,
}

impl From<PypyObject> for ReportedHeapObject {
    fn from(object: PypyObject) -> Self {
        ReportedHeapObject {
            name: String::new(),
            index: object.type_index,
            address: format!("{:#x}", object.address),
            bytes: object.bytes,
        }
    }
}

pub trait PypyRecordVisitor {
    fn object(&mut self, object: PypyObject);
    /// Receives a reference from the latest object.
    fn reference(&mut self, address: u64);
    fn end_of_roots(&mut self);
}

impl<A: PypyRecordVisitor, B: PypyRecordVisitor> PypyRecordVisitor for (A, B) {
    fn object(&mut self, object: PypyObject) {
        self.0.object(object);
        self.1.object(object);
    }

    fn reference(&mut self, address: u64) {
        self.0.reference(address);
        self.1.reference(address);
    }

    fn end_of_roots(&mut self) {
        self.0.end_of_roots();
        self.1.end_of_roots();
    }
}

/// Returns the word size if `head` could be the start of a dump.
///
/// A dump has no header. In a 64-bit dump, bytes 12 to 16 are the top half of a type index, so they
/// are zero. In a 32-bit dump they are a reference or the closing -1, so they are never zero.
pub fn word_size(head: &[u8]) -> Option<PypyWordSize> {
    let (words, _) = head.as_chunks::<4>();
    let [_, second, _, fourth] = words.first_chunk()?.map(u32::from_le_bytes);
    match fourth {
        0 => Some(PypyWordSize::Eight),
        // The second condition excludes UTF-16 text, whose line endings look like type indexes.
        _ if second < TYPE_INDEX_LIMIT
            && !head.iter().skip(3).step_by(2).all(|&byte| byte == 0) =>
        {
            Some(PypyWordSize::Four)
        }
        _ => None,
    }
}

pub fn visit<V: PypyRecordVisitor>(input: impl Read, word: PypyWordSize, visitor: V) -> Result<V> {
    match word {
        PypyWordSize::Four => PypyRecordParser::<V, 4>::new(visitor).run(input),
        PypyWordSize::Eight => PypyRecordParser::<V, 8>::new(visitor).run(input),
    }
}

struct PypyRecordParser<V, const WORD: usize> {
    visitor: V,
    missing: MissingObjectDetector,
    total_bytes: u64,
    past_roots: bool,
    /// The offset of the record that is being parsed. One record can be larger than the buffer.
    open_record: Option<u64>,
}

impl<V: PypyRecordVisitor, const WORD: usize> PypyRecordParser<V, WORD> {
    const END_OF_RECORD: u64 = u64::MAX >> (64 - 8 * WORD);

    fn new(visitor: V) -> Self {
        let missing = MissingObjectDetector::default();
        PypyRecordParser { visitor, missing, total_bytes: 0, past_roots: false, open_record: None }
    }

    fn run(mut self, mut input: impl Read) -> Result<V> {
        let mut buffer = vec![0; BUFFER_BYTES];
        let (mut offset, mut filled) = (0, 0);
        loop {
            filled += match input.read(&mut buffer[filled..]) {
                Ok(0) => return self.finish(offset, offset + filled as u64),
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                read => read.with_context(|| format!("after byte {offset} of the dump"))?,
            };
            let used = self.parse(buffer[..filled].as_chunks().0, offset)? * WORD;
            buffer.copy_within(used..filled, 0);
            offset += used as u64;
            filled -= used;
        }
    }

    /// Returns the number of words consumed. Up to three words at the start of a record are left
    /// for the next call, because it takes four to tell an object from the marker.
    fn parse(&mut self, words: &[[u8; WORD]], offset: u64) -> Result<usize> {
        let mut rest = words;
        loop {
            if self.open_record.is_some() {
                loop {
                    let [word, after @ ..] = rest else { return Ok(words.len()) };
                    rest = after;
                    let address = word_value(word);
                    if address == Self::END_OF_RECORD {
                        break;
                    }
                    self.missing.referred_to(address);
                    self.visitor.reference(address);
                }
                self.open_record = None;
            }
            let used = words.len() - rest.len();
            let Some(first_words) = rest.first_chunk::<4>() else { return Ok(used) };
            let start = offset + (used * WORD) as u64;
            let [address, type_index, bytes, next] = first_words.each_ref().map(word_value);
            if address == 0 {
                self.marker([type_index, bytes, next], start)?;
                rest = &rest[4..];
            } else {
                self.object([address, type_index, bytes], start)?;
                rest = &rest[3..];
            }
        }
    }

    #[inline]
    fn object(&mut self, [address, type_index, bytes]: [u64; 3], start: u64) -> Result<()> {
        let negative = bytes > Self::END_OF_RECORD / 2;
        let problem = if address == Self::END_OF_RECORD {
            "an address of -1".to_owned()
        } else if type_index >= TYPE_INDEX_LIMIT.into() {
            format!("a type index of {type_index}")
        } else if negative || bytes > MAX_HEAP_BYTES - self.total_bytes {
            format!("a size of {bytes} bytes")
        } else {
            self.total_bytes += bytes;
            self.open_record = Some(start);
            self.missing.found(address);
            self.visitor.object(PypyObject { address, type_index: type_index as u32, bytes });
            return Ok(());
        };
        bail!(
            "the record at byte {start} has {problem}: the file is damaged, or not a PyPy heap dump"
        )
    }

    fn marker(&mut self, rest: [u64; 3], start: u64) -> Result<()> {
        ensure!(
            rest == [0, 0, Self::END_OF_RECORD],
            "the record at byte {start} has no address: the file is damaged, or not a PyPy heap \
             dump"
        );
        ensure!(
            !self.past_roots,
            "the roots end a second time at byte {start}: the file may hold two dumps"
        );
        self.past_roots = true;
        self.visitor.end_of_roots();
        Ok(())
    }

    fn finish(self, parsed: u64, end: u64) -> Result<V> {
        if let Some(start) = self.open_record.or((parsed < end).then_some(parsed)) {
            ensure!(
                start > 0,
                "the file is cut short at byte {end}, or not a PyPy heap dump at all"
            );
            bail!(
                "the file is cut short at byte {end}, inside the record that starts at byte {start}"
            );
        }
        ensure!(
            self.past_roots,
            "the file is cut short at byte {end}, before the end of the roots"
        );
        match self.missing.count() {
            0 => Ok(self.visitor),
            missing => bail!(
                "the file is cut short at byte {end}, or damaged: it lacks {missing} of the \
                 objects that it refers to"
            ),
        }
    }
}

fn word_value<const WORD: usize>(word: &[u8; WORD]) -> u64 {
    let mut bytes = [0; 8];
    bytes[..WORD].copy_from_slice(word);
    u64::from_le_bytes(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A root that refers to two objects, the first of which refers back to it.
    const WORDS: [i64; 19] =
        [64, 1, 24, 128, 4092, -1, 0, 0, 0, -1, 128, 2, 16, 64, -1, 4092, 2, 70_000, -1];

    impl PypyRecordVisitor for Vec<u64> {
        fn object(&mut self, object: PypyObject) {
            self.extend([object.address, object.type_index.into(), object.bytes]);
        }

        fn reference(&mut self, address: u64) {
            self.push(address);
        }

        fn end_of_roots(&mut self) {
            self.push(0);
        }
    }

    fn encode(words: &[i64], word: PypyWordSize) -> Vec<u8> {
        words.iter().flat_map(|value| value.to_le_bytes().into_iter().take(word as usize)).collect()
    }

    #[test]
    fn results_do_not_depend_on_read_boundaries() {
        for word in [PypyWordSize::Four, PypyWordSize::Eight] {
            let bytes = encode(&WORDS, word);
            assert_eq!(word_size(&bytes), Some(word));
            for split in 0..bytes.len() {
                let seen = visit(bytes[..split].chain(&bytes[split..]), word, Vec::new()).unwrap();
                assert_eq!(seen, [64, 1, 24, 128, 4092, 0, 128, 2, 16, 64, 4092, 2, 70_000]);
            }
        }
    }

    #[test]
    fn truncation_at_any_byte_is_reported() {
        for word in [PypyWordSize::Four, PypyWordSize::Eight] {
            let bytes = encode(&WORDS, word);
            for cut in 0..bytes.len() {
                let error = visit(&bytes[..cut], word, Vec::new()).unwrap_err().to_string();
                assert!(error.contains(&format!("cut short at byte {cut},")), "{error}");
            }
        }
    }

    #[test]
    fn invalid_records_are_rejected_with_their_offset() {
        for (position, value, words) in [
            (10, 0, "byte 80 has no address"),
            (10, -1, "byte 80 has an address of -1"),
            (11, 4_000_000_000, "byte 80 has a type index of 4000000000"),
            (12, -8, "byte 80 has a size of"),
            (12, 1 << 48, "byte 80 has a size of"),
        ] {
            let mut damaged = WORDS;
            damaged[position] = value;
            let bytes = encode(&damaged, PypyWordSize::Eight);
            let error = visit(&bytes[..], PypyWordSize::Eight, Vec::new()).unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
    }

    #[test]
    fn text_is_not_mistaken_for_a_dump() {
        assert_eq!(word_size(b"desc: (none)\ncmd: ./a\n"), None);
        assert_eq!(word_size(b"\xff\xfe\r\0\r\0\n\0d\0e\0s\0c\0"), None);
    }
}
