//! The fuzz target. It damages an executable, and unwinds arbitrary stacks through it.

#[allow(dead_code, reason = "the other programs' targets use more of it")]
#[path = "../../../fixtures/fuzz/harness/mod.rs"]
mod harness;

use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use object::{Object, ObjectSection};
use tachograph_schema::stacks::protocol::{MessageBuffer, Report};

use self::harness::InputGenerator;
use crate::arch::Registers;
use crate::native::collector::Collector;
use crate::perf::record::{MappedRange, Record, Sample, UserState};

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
    let valid = fs::read(EXECUTABLE).unwrap();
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
        collector.finish_block();

        // Every sample must reach the recorder, however little is known about it.
        let (mut sample_count, mut has_callers) = (0, false);
        for report in &collector.reports {
            let (mut received, bytes) = (MessageBuffer::default(), report.encode());
            let mut unread = &bytes[..];
            while received.read_from(&mut unread).unwrap() > 0 {}
            assert_eq!(received.next_report().unwrap().as_ref(), Some(report));
            if let Report::Block(block) = report {
                sample_count += block.samples.len();
                has_callers |= block.samples.iter().any(|it| block.frames_of(it.stack).count() > 2);
            }
        }
        assert_eq!(sample_count, SAMPLE_COUNT);
        has_callers
    });
}
