//! The reader's side of the ring, whose layout `preload/ring.h` and `preload/ring.c` define.
//!
//! Writers take sequence numbers from a counter at the start of the file, and never wait. Calls
//! that were overwritten before they were read are therefore the distance to the counter, less the
//! number of slots. A slot is valid only if its checksum matches the sequence number expected there.
//!
//! Any process of the target can write anything to the file. It is read with `pread` rather than
//! mapped, so not even truncating it can harm the recorder.

use std::fs::File;
use std::os::unix::fs::FileExt;

pub const SLOTS: u64 = 16_384;
pub const HEADER_BYTES: usize = 64;
pub const SLOT_BYTES: usize = 48;
pub const RING_BYTES: usize = HEADER_BYTES + SLOTS as usize * SLOT_BYTES;

const SLOTS_PER_READ: usize = 128;
/// The most slots to look at again, whose writers may only have been preempted.
const MAX_UNFINISHED: usize = 64;
/// Each call makes two system calls, so no machine advances the counter faster than this.
const MAX_CALLS_PER_US: u64 = 1000;

/// A call as the library wrote it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RawCall {
    pub start_ns: u64,
    pub duration_ns: u64,
    pub hardware_ns: i64,
    pub pid: i32,
    pub tid: i32,
    pub error: i32,
    pub context_hash: u32,
    pub kind: u8,
    pub is_nonblocking: bool,
    pub requested_cores: u8,
    pub cores: u8,
}

/// The ring's counter has an impossible value, so an unknown number of calls were lost.
#[derive(Debug, PartialEq)]
pub struct RingDamaged;

pub struct RingReader {
    file: File,
    next_sequence: u64,
    read_us: i64,
    /// The sequence numbers that had been taken but not filled when they were read, oldest first.
    unfinished: Vec<u64>,
}

impl RingReader {
    pub fn new(file: File, now_us: i64) -> Self {
        RingReader { file, next_sequence: 0, read_us: now_us, unfinished: Vec::new() }
    }

    /// Passes on the calls since the last read, and returns how many were lost.
    pub fn read(
        &mut self,
        now_us: i64,
        accept: &mut dyn FnMut(RawCall),
    ) -> Result<u64, RingDamaged> {
        let mut counter = [0; 8];
        self.file.read_exact_at(&mut counter, 0).map_err(|_| RingDamaged)?;
        let end = u64::from_le_bytes(counter);
        let start = std::mem::replace(&mut self.next_sequence, end);
        // The recorder may have been held up since it read the clock, so a second is added.
        let elapsed_us = now_us.abs_diff(std::mem::replace(&mut self.read_us, now_us)) + 1_000_000;
        let written = end.wrapping_sub(start);
        if written > elapsed_us.saturating_mul(MAX_CALLS_PER_US) {
            self.unfinished.clear();
            return Err(RingDamaged);
        }

        let mut lost = written.saturating_sub(SLOTS);
        let mut buffer = [[0; SLOT_BYTES]; SLOTS_PER_READ];
        self.unfinished.retain(|&sequence| {
            if end.wrapping_sub(sequence) > SLOTS {
                lost += 1;
                return false;
            }
            read_slots(&self.file, sequence, &mut buffer[..1]);
            decode(sequence, &buffer[0]).map(&mut *accept).is_none()
        });
        let mut sequence = end.wrapping_sub(written.min(SLOTS));
        while sequence != end {
            let count = end.wrapping_sub(sequence).min(SLOTS - sequence % SLOTS) as usize;
            let slots = &mut buffer[..count.min(SLOTS_PER_READ)];
            read_slots(&self.file, sequence, slots);
            for slot in slots {
                match decode(sequence, slot) {
                    Some(call) => accept(call),
                    None if self.unfinished.len() < MAX_UNFINISHED => {
                        self.unfinished.push(sequence);
                    }
                    None => {
                        self.unfinished.rotate_left(1);
                        self.unfinished[MAX_UNFINISHED - 1] = sequence;
                        lost += 1;
                    }
                }
                sequence = sequence.wrapping_add(1);
            }
        }
        Ok(lost)
    }

    /// Stops waiting for the slots that are still unfinished, and returns their number.
    pub fn abandon_unfinished(&mut self) -> u64 {
        self.unfinished.drain(..).len() as u64
    }
}

/// After a failure the buffer holds other slots, whose checksums do not match.
fn read_slots(file: &File, sequence: u64, slots: &mut [[u8; SLOT_BYTES]]) {
    let _ = file.read_exact_at(slots.as_flattened_mut(), slot_offset(sequence));
}

pub fn slot_offset(sequence: u64) -> u64 {
    HEADER_BYTES as u64 + sequence % SLOTS * SLOT_BYTES as u64
}

fn words(slot: &[u8; SLOT_BYTES]) -> [u64; 6] {
    std::array::from_fn(|index| u64::from_le_bytes(slot.as_chunks().0[index]))
}

/// The checksum of a slot, whose last four bytes are where it is stored.
pub fn checksum(sequence: u64, slot: &[u8; SLOT_BYTES]) -> u32 {
    let mix = |hash: u64, word: u64| {
        let product = (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        product ^ product >> 32
    };
    let mut words = words(slot);
    words[5] &= u64::from(u32::MAX);
    words.into_iter().fold(mix(0, !sequence), mix) as u32
}

fn decode(sequence: u64, slot: &[u8; SLOT_BYTES]) -> Option<RawCall> {
    let [start_ns, duration_ns, hardware_ns, task, outcome, last] = words(slot);
    let [kind, is_nonblocking, requested_cores, cores, ..] = last.to_le_bytes();
    (checksum(sequence, slot) == (last >> 32) as u32).then_some(RawCall {
        start_ns,
        duration_ns,
        hardware_ns: hardware_ns.cast_signed(),
        pid: task as i32,
        tid: (task >> 32) as i32,
        error: outcome as i32,
        context_hash: (outcome >> 32) as u32,
        kind,
        is_nonblocking: is_nonblocking != 0,
        requested_cores,
        cores,
    })
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    struct TestRing {
        file: File,
        reader: RingReader,
    }

    impl TestRing {
        fn new() -> Self {
            let file = tempfile::tempfile().unwrap();
            file.set_len(RING_BYTES as u64).unwrap();
            TestRing { reader: RingReader::new(file.try_clone().unwrap(), 0), file }
        }

        /// Each call's start is its sequence number.
        fn fill(&self, sequences: Range<u64>) {
            for sequence in sequences {
                let mut slot = [0; SLOT_BYTES];
                slot[..8].copy_from_slice(&sequence.to_le_bytes());
                let checksum = checksum(sequence, &slot);
                slot[44..].copy_from_slice(&checksum.to_le_bytes());
                self.file.write_all_at(&slot, slot_offset(sequence)).unwrap();
            }
        }

        fn read_until(&mut self, counter: u64) -> Result<(Vec<u64>, u64), RingDamaged> {
            self.file.write_all_at(&counter.to_le_bytes(), 0).unwrap();
            let mut starts = Vec::new();
            let lost = self.reader.read(0, &mut |call| starts.push(call.start_ns))?;
            Ok((starts, lost))
        }
    }

    #[test]
    fn overwritten_calls_are_counted_and_the_rest_read_in_order() {
        let mut ring = TestRing::new();
        ring.fill(0..20_000);
        assert_eq!(ring.read_until(20_000), Ok(((3616..20_000).collect(), 3616)));
        assert_eq!(ring.read_until(20_000), Ok((vec![], 0)));
    }

    #[test]
    fn a_preempted_writer_delays_only_its_own_call() {
        let mut ring = TestRing::new();
        ring.fill(1..3);
        assert_eq!(ring.read_until(3), Ok((vec![1, 2], 0)));
        ring.fill(0..1);
        assert_eq!(ring.read_until(3), Ok((vec![0], 0)));
        assert_eq!(ring.reader.abandon_unfinished(), 0);
    }

    #[test]
    fn a_slot_that_is_never_filled_is_lost_once() {
        let mut ring = TestRing::new();
        assert_eq!(ring.read_until(1), Ok((vec![], 0)));
        ring.fill(1..SLOTS + 1);
        assert_eq!(ring.read_until(SLOTS + 1), Ok(((1..SLOTS + 1).collect(), 1)));
        // These hundred slots still hold the calls of the previous lap.
        assert_eq!(ring.read_until(SLOTS + 101), Ok((vec![], 36)));
        assert_eq!(ring.reader.abandon_unfinished(), 64);
    }

    #[test]
    fn reading_resumes_after_an_impossible_counter() {
        let mut ring = TestRing::new();
        for counter in [1 << 60, 5] {
            assert_eq!(ring.read_until(counter), Err(RingDamaged));
            ring.fill(counter..counter + 1);
            assert_eq!(ring.read_until(counter + 1), Ok((vec![counter], 0)));
        }
    }
}
