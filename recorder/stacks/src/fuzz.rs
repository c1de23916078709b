//! Fuzz targets. One damages an executable and unwinds arbitrary stacks through it, and the other
//! damages the records of a perf ring.

#[allow(dead_code, reason = "the other programs' targets use more of it")]
#[path = "../../../fixtures/fuzz/harness/mod.rs"]
mod harness;

use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use object::{Object, ObjectSection};
use tachograph_schema::stacks::StackBlock;
use tachograph_schema::stacks::protocol::{MessageBuffer, Report};

use self::harness::InputGenerator;
use crate::arch::{self, Registers};
use crate::native::collector::Collector;
use crate::perf::record::{self, MappedRange, Record, Sample, UserState};

/// Every system has this small program, with unwind tables for its own architecture.
const EXECUTABLE: &str = "/bin/true";
const CODE_START: u64 = 0x5555_0000_0000;
const STACK_START: u64 = 0x7fff_0000_0000;
const STACK_WORDS: usize = 64;
const SAMPLE_COUNT: usize = 40;

fn section_range(file: &object::File, name: &str) -> Option<Range<usize>> {
    let (start, len) = file.section_by_name(name)?.file_range()?;
    Some(start as usize..(start + len) as usize)
}

/// Returns the executable with a symbol table that covers its code. It is installed stripped, so
/// the functions that it imports are turned into overlapping ones of its own.
fn executable_with_symbols() -> Vec<u8> {
    let mut bytes = fs::read(EXECUTABLE).unwrap();
    let file = object::File::parse(&bytes[..]).unwrap();
    let text = file.section_by_name(".text").unwrap();
    let (section, address, size) = (text.index().0 as u16, text.address(), text.size());
    let table = section_range(&file, ".dynsym").unwrap();
    let (symbols, _) = bytes[table].as_chunks_mut::<24>();
    let step = size / symbols.len() as u64;
    for (index, symbol) in (0..).zip(symbols) {
        symbol[6..8].copy_from_slice(&section.to_le_bytes());
        symbol[8..16].copy_from_slice(&(address + index * step).to_le_bytes());
        symbol[16..].copy_from_slice(&(2 * step).to_le_bytes());
    }
    bytes
}

/// Damages some of the parts that the sampler reads, and leaves every part in its place.
fn damage(generator: &mut InputGenerator, valid: &[u8], file: &object::File) -> Vec<u8> {
    let sections = [".eh_frame", ".eh_frame_hdr", ".dynsym", ".dynstr", ".note.gnu.build-id"];
    let sections = sections.into_iter().filter_map(|name| section_range(file, name));
    // The program headers are at the start, and the section headers at the end.
    let parts = sections.chain([0..1024, valid.len() - 2048..valid.len()]);
    let mut bytes = valid.to_vec();
    for part in parts {
        if generator.one_in(3) {
            let mut mutated = generator.mutate(&valid[part.clone()]);
            mutated.resize(part.len(), 0);
            bytes[part].copy_from_slice(&mutated);
        }
    }
    bytes
}

#[test]
fn stacks() {
    let valid = executable_with_symbols();
    let file = object::File::parse(&valid[..]).unwrap();
    let text = section_range(&file, ".text").unwrap();
    harness::run("stacks", 1000, |generator| {
        fs::write("program", damage(generator, &valid, &file)).unwrap();
        let path = fs::canonicalize("program").unwrap();
        let mapping = MappedRange {
            start: CODE_START,
            end: CODE_START + valid.len() as u64,
            file_offset: 0,
            device: (0, 0),
            inode: fs::metadata(&path).unwrap().ino(),
            path: path.as_os_str().as_bytes(),
        };
        let (mut collector, pid) = (Collector::new(1000), std::process::id());
        collector.add_record(0, 0, Record::Exec { pid });
        collector.add_record(0, 0, Record::Mmap { pid, tid: pid, mapping });

        let code = |generator: &mut InputGenerator| {
            CODE_START + (text.start + generator.below(text.len())) as u64
        };
        let word = |generator: &mut InputGenerator| match generator.below(8) {
            0 => generator.boundary_integer() as u64,
            1 | 2 => STACK_START + 8 * generator.below(STACK_WORDS) as u64,
            _ => code(generator),
        };
        let stack = Vec::from_iter((0..STACK_WORDS).flat_map(|_| word(generator).to_ne_bytes()));
        for _ in 0..SAMPLE_COUNT {
            let (pc, fp, lr) = (code(generator), word(generator), word(generator));
            let sp = if generator.one_in(10) { word(generator) } else { STACK_START };
            let user = UserState::Full { registers: Registers { pc, sp, fp, lr }, stack: &stack };
            let sample = Sample { pid, tid: pid, event_id: 1, in_kernel: false, user };
            collector.add_record(0, 0, Record::Sample(sample));
        }

        // Every sample must reach the recorder, however little is known about it.
        let blocks = send_blocks(collector);
        assert_eq!(blocks.iter().map(|block| block.samples.len()).sum::<usize>(), SAMPLE_COUNT);
        blocks.iter().any(|block| {
            block.samples.iter().any(|it| block.frames_of(it.stack).count() > 2)
                && block.functions.iter().any(|name| !name.is_empty())
        })
    });
}

/// Checks that the recorder can decode every report, and returns the blocks of samples.
fn send_blocks(mut collector: Collector) -> Vec<StackBlock> {
    collector.finish_block();
    let mut blocks = Vec::new();
    for report in collector.reports {
        let (mut received, bytes) = (MessageBuffer::default(), report.encode());
        let mut unread = &bytes[..];
        while received.read_from(&mut unread).unwrap() > 0 {}
        assert_eq!(received.next_report().unwrap().as_ref(), Some(&report));
        if let Report::Block(block) = report {
            blocks.push(block);
        }
    }
    blocks
}

/// Returns a valid record of any kind about this process, which has mapped `program`.
fn perf_record(generator: &mut InputGenerator, program: &Path) -> Vec<u8> {
    let pid = u64::from(std::process::id());
    let (ids, code) = (pid << 32 | pid, CODE_START + generator.below(1 << 15) as u64);
    let (kind, misc, mut words) = match generator.below(12) {
        0 => (2, 0, vec![1, 5]),
        1 => (3, 1 << 13, vec![ids, 0]),
        2 => (*generator.pick(&[4, 5, 7]), 0, vec![ids, ids, 1000]),
        3 | 4 => {
            let inode = fs::metadata(program).unwrap().ino();
            let mut path = program.as_os_str().as_bytes().to_vec();
            path.resize((path.len() + 1).next_multiple_of(8), 0);
            let path = path.as_chunks().0.iter().copied().map(u64::from_ne_bytes);
            let fields = [ids, CODE_START, 1 << 15, 0, 0, inode, 0, 0];
            (10, 0, fields.into_iter().chain(path).collect())
        }
        _ => {
            let mut words = vec![code, ids, 1000, 1, *generator.pick(&[0, 1, 2, 2, 2, 2])];
            let registers = arch::SAMPLED_REGISTERS.count_ones();
            words.extend((0..registers).map(|_| *generator.pick(&[code, STACK_START])));
            words.extend([32, code, STACK_START, code, code, 32]);
            (9, *generator.pick(&[1, 2, 2]), words)
        }
    };
    words.extend([ids, 1000, 1]);
    let header: u64 = kind | misc << 32 | (8 * (1 + words.len() as u64)) << 48;
    [header].into_iter().chain(words).flat_map(u64::to_ne_bytes).collect()
}

/// Whether the collector would look at a process or a file that is not part of the case.
fn names_outsider(record: &Record, program: &Path) -> bool {
    const PID_LIMIT: u32 = 1 << 22;
    let is_other = |tid: u32| tid != std::process::id() && tid <= PID_LIMIT;
    match record {
        Record::Sample(sample) => is_other(sample.tid),
        Record::Mmap { tid, mapping, .. } => {
            is_other(*tid) || mapping.path != program.as_os_str().as_bytes()
        }
        _ => false,
    }
}

#[test]
fn perf_records() {
    let valid = executable_with_symbols();
    harness::run("perf_records", 300, |generator| {
        fs::write("program", &valid).unwrap();
        let program = fs::canonicalize("program").unwrap();
        let mut ring = Vec::new();
        for _ in 0..SAMPLE_COUNT {
            let mut bytes = perf_record(generator, &program);
            let len = bytes.len();
            if generator.one_in(4) {
                bytes = generator.mutate(&bytes);
                bytes.resize(len, 0);
            }
            ring.extend(bytes);
        }
        fs::write("ring", &ring).unwrap();

        let (mut collector, mut unread) = (Collector::new(1000), &ring[..]);
        // The ring may wrap around at any word.
        while let Some(header) =
            record::peek(unread.split_at(8 * generator.below(unread.len() / 8)).into())
        {
            let record = record::parse(unread.split_off(..header.len).unwrap());
            if let Some(record) = record.filter(|it| !names_outsider(it, &program)) {
                collector.add_record(0, header.time_ns.cast_signed() / 1000, record);
            }
        }
        collector.remove_exited();
        send_blocks(collector).iter().any(|block| !block.samples.is_empty())
    });
}
