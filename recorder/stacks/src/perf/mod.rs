//! Perf events on the software CPU clock, and the ring buffers that they fill.
//!
//! The kernel lets children inherit an event only if it is bound to one CPU. So a thread gets an
//! event for each CPU, and all the events of a CPU share a ring. Each ring belongs to an idle event
//! on this process, and therefore outlives every thread of the target.

pub mod record;
mod refusal;
mod sys;

use std::fs;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_setaffinity};

use self::record::Record;
pub use self::refusal::Refusal;
use self::sys::{EventAttributes, Ring, flag};
use crate::{arch, clock};

/// How much of the stack the kernel copies for each sample.
pub const STACK_COPY_LEN: u32 = if arch::CAN_UNWIND { 32 << 10 } else { 0 };
const MAX_SAMPLE_LEN: usize = STACK_COPY_LEN as usize + 128;

/// An ordinary user may lock this much for each CPU, whatever `ulimit -l` says.
const DEFAULT_RING_LEN: usize = 512 << 10;
const MIN_RING_LEN: usize = 128 << 10;
const MAX_RING_LEN: usize = 8 << 20;
/// A ring should hold the samples of this long, which is how long this process may be kept waiting.
const RING_DURATION_MS: usize = 150;
/// Events leave this many descriptors free for the target's libraries.
const RESERVED_DESCRIPTORS: u64 = 512;

pub struct PerfEvents {
    rings: Vec<CpuRing>,
    attributes: EventAttributes,
    events: Vec<OwnedFd>,
    max_events: usize,
    /// What must be added to the kernel's timestamps inside a time namespace.
    clock_offset_ns: i64,
    /// Holds a record that wraps around the end of its ring.
    joined_record: Vec<u8>,
}

struct CpuRing {
    cpu: u32,
    ring: Ring,
    /// Whether the kernel may have dropped records that it has not yet reported.
    has_been_full: bool,
}

/// When a thread's events start to sample.
#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    Now,
    /// In the thread's descendants, when they call exec.
    OnExec,
}

impl PerfEvents {
    pub fn open(rate_hz: u32) -> Result<Self, Refusal> {
        let cpus = present_cpus();
        let wanted_len = MAX_SAMPLE_LEN * rate_hz as usize / 1000 * RING_DURATION_MS;
        let mut ring_len = wanted_len.next_power_of_two().clamp(DEFAULT_RING_LEN, MAX_RING_LEN);
        let rings = loop {
            match cpus.iter().filter_map(|cpu| open_ring(*cpu, ring_len).transpose()).collect() {
                Err(Refusal::LockedMemory(_)) if ring_len > MIN_RING_LEN => ring_len /= 2,
                result => break result?,
            }
        };

        let mut attributes = EventAttributes {
            config: sys::SOFTWARE_CPU_CLOCK,
            sample_period: 1_000_000_000 / u64::from(rate_hz.max(1)),
            sample_stack_user: STACK_COPY_LEN,
            ..common_attributes()
        };
        attributes.flags |= flag::MMAP | flag::MMAP2 | flag::COMM_EXEC | flag::TASK;
        let trial = EventAttributes { flags: attributes.flags | flag::DISABLED, ..attributes };
        if !cpus.iter().any(|cpu| sys::open_event(trial, 0, *cpu).is_ok()) {
            attributes.flags |= flag::EXCLUDE_KERNEL;
        }

        let descriptors = raise_descriptor_limit();
        Ok(PerfEvents {
            rings,
            attributes,
            events: Vec::new(),
            max_events: (descriptors - RESERVED_DESCRIPTORS.min(descriptors / 2)) as usize,
            clock_offset_ns: clock::namespace_offset_ns(),
            joined_record: Vec::new(),
        })
    }

    pub fn samples_kernel(&self) -> bool {
        self.attributes.flags & flag::EXCLUDE_KERNEL == 0
    }

    /// The CPU time that a sample stands for.
    pub fn period_us(&self) -> u32 {
        ((self.attributes.sample_period + 500) / 1000) as u32
    }

    /// Samples a thread, and every thread and process that it creates from now on.
    pub fn follow_thread(&mut self, tid: u32, start: Start) -> Result<(), Refusal> {
        if self.events.len() + self.rings.len() > self.max_events {
            return Err(Refusal::Descriptors { per_thread: self.rings.len() });
        }
        let mut attributes = self.attributes;
        attributes.flags |= flag::INHERIT;
        if start == Start::OnExec {
            attributes.flags |= flag::DISABLED | flag::ENABLE_ON_EXEC;
        }
        for CpuRing { cpu, ring, .. } in &self.rings {
            let event = match sys::open_event(attributes, tid, *cpu) {
                Err(error) if Errno::from_io_error(&error) == Some(Errno::SRCH) => return Ok(()),
                result => result.map_err(Refusal::Thread)?,
            };
            sys::redirect_output(event.as_fd(), ring).map_err(Refusal::Thread)?;
            self.events.push(event);
        }
        Ok(())
    }

    /// Closes each event whose thread has exited, along with all that inherited it.
    pub fn close_finished(&mut self) {
        let mut polled =
            Vec::from_iter(self.events.iter().map(|event| PollFd::new(event, PollFlags::empty())));
        if poll(&mut polled, Some(&Timespec::default())).is_ok_and(|count| count > 0) {
            let has_finished = polled.iter().map(|it| it.revents().contains(PollFlags::HUP));
            let mut has_finished = Vec::from_iter(has_finished).into_iter();
            self.events.retain(|_| has_finished.next() != Some(true));
        }
    }

    /// These become readable when a ring should be drained.
    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.rings.iter().map(|it| it.ring.as_fd())
    }

    /// Passes on the records up to now in the order of their times, each with its CPU and its time
    /// in microseconds.
    ///
    /// A sample can only be read correctly after the records of the mappings that it ran in, and
    /// those may lie in another ring. The kernel commits them before the code can run. So if the
    /// clock is read before the rings, a sample from before that reading finds them all visible.
    /// Later records wait for the next call.
    pub fn drain(&mut self, mut handle: impl FnMut(u32, i64, Record)) {
        let cutoff_ns = clock::now_ns().saturating_sub(self.clock_offset_ns).cast_unsigned();
        for it in &mut self.rings {
            it.has_been_full |= it.ring.refresh() < MAX_SAMPLE_LEN;
        }
        while let Some((header, next)) = self
            .rings
            .iter_mut()
            .filter_map(|it| Some((record::peek(it.ring.unread())?, it)))
            .filter(|(header, _)| header.time_ns <= cutoff_ns)
            .min_by_key(|(header, _)| header.time_ns)
        {
            let [first, second] = next.ring.unread();
            let bytes = first.get(..header.len).unwrap_or_else(|| {
                self.joined_record.clear();
                self.joined_record.extend_from_slice(first);
                self.joined_record.extend_from_slice(&second[..header.len - first.len()]);
                &self.joined_record
            });
            if let Some(record) = record::parse(bytes) {
                let time_ns = header.time_ns.cast_signed().saturating_add(self.clock_offset_ns);
                handle(next.cpu, time_ns / 1000, record);
            }
            next.has_been_full |= next.ring.refresh() < MAX_SAMPLE_LEN;
            next.ring.consume(header.len);
        }
    }

    /// Makes the kernel report the records that it has dropped, which it does only in front of a
    /// ring's next record. Renaming this thread on the ring's CPU causes such a record.
    pub fn request_loss_reports(&self) {
        for it in self.rings.iter().filter(|it| it.has_been_full) {
            let mut only_cpu = CpuSet::new();
            only_cpu.set(it.cpu as usize % CpuSet::MAX_CPU);
            if sched_setaffinity(None, &only_cpu).is_ok() {
                _ = rustix::thread::set_name(c"tacho-stacks");
            }
        }
    }
}

/// Events that share a ring must agree on the clock and on the layout of their records.
fn common_attributes() -> EventAttributes {
    EventAttributes {
        kind: sys::TYPE_SOFTWARE,
        sample_type: record::SAMPLE_TYPE,
        sample_regs_user: arch::SAMPLED_REGISTERS,
        flags: flag::COMM | flag::SAMPLE_ID_ALL | flag::USE_CLOCKID | flag::EXCLUDE_HYPERVISOR,
        clockid: libc::CLOCK_MONOTONIC,
        ..EventAttributes::default()
    }
}

/// Returns `None` if the kernel refuses because the CPU is offline.
fn open_ring(cpu: u32, len: usize) -> Result<Option<CpuRing>, Refusal> {
    let mut attributes = EventAttributes {
        config: sys::SOFTWARE_DUMMY,
        wakeup_watermark: (len / 3) as u32,
        ..common_attributes()
    };
    attributes.flags |= flag::EXCLUDE_KERNEL | flag::WATERMARK;
    let event = match sys::open_event(attributes, 0, cpu) {
        Err(error) if cpu > 0 && Errno::from_io_error(&error) == Some(Errno::NODEV) => {
            return Ok(None);
        }
        result => result.map_err(Refusal::AllEvents)?,
    };
    let ring = Ring::map(event, len).map_err(Refusal::LockedMemory)?;
    Ok(Some(CpuRing { cpu, ring, has_been_full: false }))
}

/// Offline CPUs are included, since they may come online during the recording.
fn present_cpus() -> Vec<u32> {
    let list = fs::read_to_string("/sys/devices/system/cpu/present");
    list.ok().and_then(|list| parse_cpu_list(&list)).unwrap_or_else(|| {
        let allowed = rustix::thread::sched_getaffinity(None).unwrap_or_default();
        (0..CpuSet::MAX_CPU as u32).filter(|cpu| allowed.is_set(*cpu as usize)).collect()
    })
}

/// Parses a list such as `0-3,6`.
fn parse_cpu_list(list: &str) -> Option<Vec<u32>> {
    let mut cpus = Vec::new();
    for range in list.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend((first.parse::<u16>().ok()?..=last.parse().ok()?).map(u32::from));
    }
    Some(cpus)
}

/// Returns the new limit.
fn raise_descriptor_limit() -> u64 {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    getrlimit(Resource::Nofile).current.unwrap_or(u32::MAX.into())
}
