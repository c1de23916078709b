//! The words of a dump, checked and handed on as they stream past.
//!
//! A record is an address, a type index, a size in bytes, the addresses that the object refers
//! to, and -1. The roots come first, then the marker `0 0 0 -1`, then the other objects.

use std::io::{ErrorKind, Read};

use anyhow::{Context, Result, bail, ensure};

use super::absent::AbsentObjects;
use crate::import::heap::histogram::MAX_HEAP_BYTES;

/// PyPy has some thousands of types. The bound keeps tables indexed by type small.
pub const TYPE_LIMIT: u32 = 1 << 20;
const BUFFER_BYTES: usize = 1 << 17;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WordSize {
    Four = 4,
    Eight = 8,
}

/// Ordered by size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Object {
    pub bytes: u64,
    pub type_index: u32,
    pub address: u64,
}

pub trait Visitor {
    fn object(&mut self, object: Object);
    /// From the latest object.
    fn reference(&mut self, address: u64);
    fn end_of_roots(&mut self);
}

impl<A: Visitor, B: Visitor> Visitor for (A, B) {
    fn object(&mut self, object: Object) {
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

/// The word size, if these first bytes can begin a dump.
///
/// There is no header to go by. But bytes 12 to 16 are zero in a 64-bit dump, being the top of a
/// type index, and never in a 32-bit one, where they are a reference or the closing -1.
pub fn word_size(head: &[u8]) -> Option<WordSize> {
    let (words, _) = head.as_chunks::<4>();
    let [_, second, _, fourth] = words.first_chunk()?.map(u32::from_le_bytes);
    match fourth {
        0 => Some(WordSize::Eight),
        // The second test is for UTF-16, whose line ends would pass as type indexes.
        _ if second < TYPE_LIMIT && !head.iter().skip(3).step_by(2).all(|&byte| byte == 0) => {
            Some(WordSize::Four)
        }
        _ => None,
    }
}

pub fn visit<V: Visitor>(input: impl Read, word: WordSize, visitor: V) -> Result<V> {
    match word {
        WordSize::Four => Parser::<V, 4>::new(visitor).run(input),
        WordSize::Eight => Parser::<V, 8>::new(visitor).run(input),
    }
}

struct Parser<V, const WORD: usize> {
    visitor: V,
    absent: AbsentObjects,
    total_bytes: u64,
    past_roots: bool,
    /// Where the record that is still open began. One record can be larger than any buffer.
    open_record: Option<u64>,
}

impl<V: Visitor, const WORD: usize> Parser<V, WORD> {
    const END: u64 = u64::MAX >> (64 - 8 * WORD);

    fn new(visitor: V) -> Self {
        let absent = AbsentObjects::default();
        Parser { visitor, absent, total_bytes: 0, past_roots: false, open_record: None }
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

    /// Returns how many words it used: all but the start of a record that has too few to judge.
    fn parse(&mut self, words: &[[u8; WORD]], offset: u64) -> Result<usize> {
        let mut rest = words;
        loop {
            if self.open_record.is_some() {
                loop {
                    let [word, after @ ..] = rest else { return Ok(words.len()) };
                    rest = after;
                    let address = value(word);
                    if address == Self::END {
                        break;
                    }
                    self.absent.referred_to(address);
                    self.visitor.reference(address);
                }
                self.open_record = None;
            }
            let used = words.len() - rest.len();
            let Some(first_words) = rest.first_chunk::<4>() else { return Ok(used) };
            let start = offset + (used * WORD) as u64;
            let [address, type_index, bytes, next] = first_words.each_ref().map(value);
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
        let negative = bytes > Self::END / 2;
        let fault = if address == Self::END {
            "an address of -1".to_owned()
        } else if type_index >= TYPE_LIMIT.into() {
            format!("a type index of {type_index}")
        } else if negative || bytes > MAX_HEAP_BYTES - self.total_bytes {
            format!("a size of {bytes} bytes")
        } else {
            self.total_bytes += bytes;
            self.open_record = Some(start);
            self.absent.found(address);
            self.visitor.object(Object { address, type_index: type_index as u32, bytes });
            return Ok(());
        };
        bail!("the record at byte {start} has {fault}: it is damaged, or not a PyPy heap dump")
    }

    fn marker(&mut self, rest: [u64; 3], start: u64) -> Result<()> {
        ensure!(
            rest == [0, 0, Self::END],
            "the record at byte {start} has no address: it is damaged, or not a PyPy heap dump"
        );
        ensure!(!self.past_roots, "the roots end a second time at byte {start}: is it two dumps?");
        self.past_roots = true;
        self.visitor.end_of_roots();
        Ok(())
    }

    fn finish(self, parsed: u64, end: u64) -> Result<V> {
        if let Some(start) = self.open_record.or((parsed < end).then_some(parsed)) {
            ensure!(start > 0, "it is cut short at byte {end}, or not a PyPy heap dump at all");
            bail!("it is cut short at byte {end}, inside the record that starts at byte {start}");
        }
        ensure!(self.past_roots, "it is cut short at byte {end}, before the end of the roots");
        match self.absent.count() {
            0 => Ok(self.visitor),
            absent => bail!(
                "it is cut short at byte {end}, or damaged: it lacks {absent} of the objects that \
                 it refers to"
            ),
        }
    }
}

fn value<const WORD: usize>(word: &[u8; WORD]) -> u64 {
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

    impl Visitor for Vec<u64> {
        fn object(&mut self, object: Object) {
            self.extend([object.address, object.type_index.into(), object.bytes]);
        }

        fn reference(&mut self, address: u64) {
            self.push(address);
        }

        fn end_of_roots(&mut self) {
            self.push(0);
        }
    }

    fn encode(words: &[i64], word: WordSize) -> Vec<u8> {
        words.iter().flat_map(|value| value.to_le_bytes().into_iter().take(word as usize)).collect()
    }

    #[test]
    fn a_dump_reads_the_same_wherever_a_read_ends() {
        for word in [WordSize::Four, WordSize::Eight] {
            let bytes = encode(&WORDS, word);
            assert_eq!(word_size(&bytes), Some(word));
            for split in 0..bytes.len() {
                let seen = visit(bytes[..split].chain(&bytes[split..]), word, Vec::new()).unwrap();
                assert_eq!(seen, [64, 1, 24, 128, 4092, 0, 128, 2, 16, 64, 4092, 2, 70_000]);
            }
        }
    }

    #[test]
    fn a_cut_at_any_byte_is_named() {
        for word in [WordSize::Four, WordSize::Eight] {
            let bytes = encode(&WORDS, word);
            for cut in 0..bytes.len() {
                let error = visit(&bytes[..cut], word, Vec::new()).unwrap_err().to_string();
                assert!(error.contains(&format!("cut short at byte {cut},")), "{error}");
            }
        }
    }

    #[test]
    fn absurd_records_are_named() {
        for (position, value, words) in [
            (10, 0, "byte 80 has no address"),
            (10, -1, "byte 80 has an address of -1"),
            (11, 4_000_000_000, "byte 80 has a type index of 4000000000"),
            (12, -8, "byte 80 has a size of"),
            (12, 1 << 48, "byte 80 has a size of"),
        ] {
            let mut damaged = WORDS;
            damaged[position] = value;
            let bytes = encode(&damaged, WordSize::Eight);
            let error = visit(&bytes[..], WordSize::Eight, Vec::new()).unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
    }

    #[test]
    fn text_is_no_dump() {
        assert_eq!(word_size(b"desc: (none)\ncmd: ./a\n"), None);
        assert_eq!(word_size(b"\xff\xfe\r\0\r\0\n\0d\0e\0s\0c\0"), None);
    }
}
