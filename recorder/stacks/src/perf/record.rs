//! Parses the records in a perf ring buffer. `perf_event_open(2)` describes their layout.

use crate::arch;

/// The fields of a sample: IP, TID, TIME, ID, REGS_USER and STACK_USER.
pub const SAMPLE_TYPE: u64 = 1 << 0 | 1 << 1 | 1 << 2 | 1 << 6 | 1 << 12 | 1 << 13;

const LOST: u32 = 2;
const COMM: u32 = 3;
const EXIT: u32 = 4;
const THROTTLE: u32 = 5;
const FORK: u32 = 7;
const SAMPLE: u32 = 9;
const MMAP2: u32 = 10;

const MISC_CPU_MODE: u16 = 7;
const MISC_USER_MODE: u16 = 2;
const MISC_COMM_EXEC: u16 = 1 << 13;

const ABI_NONE: u64 = 0;
const ABI_64: u64 = 2;

const HEADER_LEN: usize = 8;
/// Every record but a sample ends with the TID, TIME and ID fields.
const TRAILER_LEN: usize = 24;

#[derive(Debug, PartialEq)]
pub enum Record<'a> {
    Sample(Sample<'a>),
    /// A process has mapped executable memory.
    Mmap {
        pid: u32,
        tid: u32,
        mapping: MappedRange<'a>,
    },
    Exec {
        pid: u32,
    },
    /// A new process, or a new thread if `pid` equals `parent_pid`.
    Fork {
        pid: u32,
        tid: u32,
        parent_pid: u32,
    },
    Exit {
        pid: u32,
        tid: u32,
    },
    /// The ring was full, so the kernel dropped this many records.
    Lost {
        count: u64,
    },
    /// The kernel has paused sampling to keep within `perf_event_max_sample_rate`.
    Throttle,
    Other,
}

#[derive(Debug, PartialEq)]
pub struct Sample<'a> {
    pub pid: u32,
    pub tid: u32,
    /// The event that was opened. An inherited event reports the one that it derives from.
    pub event_id: u64,
    pub in_kernel: bool,
    pub user: UserState<'a>,
}

/// Where a sampled thread was in user space.
#[derive(Debug, PartialEq)]
pub enum UserState<'a> {
    /// The thread has no user space any more, or its registers cannot be interpreted.
    Unknown,
    /// The thread runs code of an architecture that this build cannot unwind.
    LeafOnly { pc: u64 },
    /// `stack` is a copy of the memory from the stack pointer up.
    Full { registers: arch::Registers, stack: &'a [u8] },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MappedRange<'a> {
    pub start: u64,
    pub end: u64,
    pub file_offset: u64,
    /// The major and minor numbers.
    pub device: (u32, u32),
    /// This is zero for memory that no file backs.
    pub inode: u64,
    pub path: &'a [u8],
}

/// The length and the timestamp of a record, which are all that merging the rings needs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RecordHeader {
    pub len: usize,
    pub time_ns: u64,
}

/// Reads the header of the first record in a ring's unread bytes.
pub fn peek([first, second]: [&[u8]; 2]) -> Option<RecordHeader> {
    // Records are aligned to eight bytes, so the end of the ring never splits a word.
    let word_at = |offset: usize| match offset.checked_sub(first.len()) {
        None => first.get(offset..).map(Fields),
        Some(rest) => second.get(rest..).map(Fields),
    };
    let mut header = word_at(0)?;
    let (kind, _misc, len) = (header.u32()?, header.u16()?, usize::from(header.u16()?));
    if len < HEADER_LEN + TRAILER_LEN || len > first.len() + second.len() {
        return None;
    }
    let time_offset = if kind == SAMPLE { HEADER_LEN + 16 } else { len - 16 };
    Some(RecordHeader { len, time_ns: word_at(time_offset)?.u64()? })
}

/// Parses one whole record. Returns `None` if it is malformed.
pub fn parse(bytes: &[u8]) -> Option<Record<'_>> {
    let mut fields = Fields(bytes);
    let (kind, misc, _len) = (fields.u32()?, fields.u16()?, fields.u16()?);
    Some(match kind {
        SAMPLE => Record::Sample(parse_sample(fields, misc)?),
        MMAP2 => {
            let (pid, tid) = (fields.u32()?, fields.u32()?);
            let (start, len, file_offset) = (fields.u64()?, fields.u64()?, fields.u64()?);
            let (device, inode) = ((fields.u32()?, fields.u32()?), fields.u64()?);
            let _generation_and_protection = fields.bytes(16)?;
            let path = std::ffi::CStr::from_bytes_until_nul(fields.0).ok()?.to_bytes();
            let end = start.checked_add(len)?;
            Record::Mmap {
                pid,
                tid,
                mapping: MappedRange { start, end, file_offset, device, inode, path },
            }
        }
        COMM if misc & MISC_COMM_EXEC != 0 => Record::Exec { pid: fields.u32()? },
        FORK | EXIT => {
            let (pid, parent_pid, tid) = (fields.u32()?, fields.u32()?, fields.u32()?);
            if kind == FORK {
                Record::Fork { pid, tid, parent_pid }
            } else {
                Record::Exit { pid, tid }
            }
        }
        LOST => {
            let _event_id = fields.u64()?;
            Record::Lost { count: fields.u64()? }
        }
        THROTTLE => Record::Throttle,
        _ => Record::Other,
    })
}

fn parse_sample(mut fields: Fields<'_>, misc: u16) -> Option<Sample<'_>> {
    let (ip, pid, tid) = (fields.u64()?, fields.u32()?, fields.u32()?);
    let (_time, event_id, abi) = (fields.u64()?, fields.u64()?, fields.u64()?);
    let in_kernel = misc & MISC_CPU_MODE != MISC_USER_MODE;
    let mut sample = Sample { pid, tid, event_id, in_kernel, user: UserState::Unknown };
    if abi == ABI_NONE {
        return Some(sample);
    }

    let mut values = [0; arch::SAMPLED_REGISTERS.count_ones() as usize];
    for value in &mut values {
        *value = fields.u64()?;
    }
    let registers = arch::registers(values);
    sample.user = if arch::CAN_UNWIND && abi == ABI_64 {
        // The kernel reserves the size that was asked for, and then says how much it has filled.
        let reserved = usize::try_from(fields.u64()?).ok()?;
        let copy = fields.bytes(reserved)?;
        let filled = if reserved == 0 { 0 } else { usize::try_from(fields.u64()?).ok()? };
        UserState::Full { registers, stack: copy.get(..filled)? }
    } else if !in_kernel {
        UserState::LeafOnly { pc: ip }
    } else if abi != ABI_64 {
        UserState::LeafOnly { pc: registers.pc }
    } else {
        UserState::Unknown
    };
    Some(sample)
}

/// The fields of a record that have not been read yet.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn bytes(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.try_into().ok()
    }

    fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_ne_bytes)
    }

    fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_ne_bytes)
    }

    fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_ne_bytes)
    }
}
