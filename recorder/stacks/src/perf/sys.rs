//! The kernel's perf interface: opening an event, and reading its ring buffer.
//!
//! All of the native sampler's `unsafe` code is here. The definitions follow
//! `linux/perf_event.h`, because the crates that bind it lack 32-bit ARM.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};

pub const TYPE_SOFTWARE: u32 = 1;
pub const SOFTWARE_CPU_CLOCK: u64 = 0;
pub const SOFTWARE_DUMMY: u64 = 9;

/// The bits of [`EventAttributes::flags`].
pub mod flag {
    pub const DISABLED: u64 = 1 << 0;
    pub const INHERIT: u64 = 1 << 1;
    pub const EXCLUDE_KERNEL: u64 = 1 << 5;
    pub const EXCLUDE_HYPERVISOR: u64 = 1 << 6;
    pub const MMAP: u64 = 1 << 8;
    pub const COMM: u64 = 1 << 9;
    pub const ENABLE_ON_EXEC: u64 = 1 << 12;
    pub const TASK: u64 = 1 << 13;
    pub const WATERMARK: u64 = 1 << 14;
    pub const SAMPLE_ID_ALL: u64 = 1 << 18;
    pub const MMAP2: u64 = 1 << 23;
    pub const COMM_EXEC: u64 = 1 << 24;
    pub const USE_CLOCKID: u64 = 1 << 25;
}

/// `struct perf_event_attr` as Linux 4.1 defined it. Later kernels accept that version.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct EventAttributes {
    pub kind: u32,
    pub size: u32,
    pub config: u64,
    pub sample_period: u64,
    pub sample_type: u64,
    pub read_format: u64,
    pub flags: u64,
    pub wakeup_watermark: u32,
    pub breakpoint_type: u32,
    pub extra_config: [u64; 2],
    pub branch_sample_type: u64,
    pub sample_regs_user: u64,
    pub sample_stack_user: u32,
    pub clockid: i32,
}

const _: () = assert!(size_of::<EventAttributes>() == 96);

/// Opens an event that follows one thread while it runs on one CPU. Thread 0 is the caller.
pub fn open_event(attributes: EventAttributes, tid: u32, cpu: u32) -> io::Result<OwnedFd> {
    const NO_GROUP: libc::c_int = -1;
    const CLOSE_ON_EXEC: libc::c_ulong = 1 << 3;
    let mut attributes =
        EventAttributes { size: size_of::<EventAttributes>() as u32, ..attributes };
    // SAFETY: the kernel reads `size` bytes of the attributes, and may write only that field.
    let fd = unsafe {
        libc::syscall(
            libc::SYS_perf_event_open,
            &raw mut attributes,
            tid as libc::pid_t,
            cpu as libc::c_int,
            NO_GROUP,
            CLOSE_ON_EXEC,
        )
    };
    if fd < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the call has just created this descriptor, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd as libc::c_int) })
}

/// Makes an event write its records to a ring of the same CPU.
pub fn redirect_output(event: BorrowedFd, ring: &Ring) -> io::Result<()> {
    const SET_OUTPUT: libc::Ioctl = 0x2405;
    let ring_fd = ring.as_fd().as_raw_fd() as libc::c_ulong;
    // SAFETY: both descriptors are open, and this request takes no pointer.
    match unsafe { libc::ioctl(event.as_raw_fd(), SET_OUTPUT, ring_fd) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// An event's ring buffer: a control page, followed by the data.
///
/// The kernel appends records at the head, and never overwrites those from the tail on.
pub struct Ring {
    event: OwnedFd,
    mapping: MmapRaw,
    data_len: usize,
    /// The head as [`Ring::refresh`] last saw it.
    head: u64,
    tail: u64,
}

impl Ring {
    const HEAD_OFFSET: usize = 1024;
    const TAIL_OFFSET: usize = 1032;

    /// `data_len` must be a power of two, and at least a page.
    pub fn map(event: OwnedFd, data_len: usize) -> io::Result<Self> {
        let mapping =
            MmapOptions::new().len(rustix::param::page_size() + data_len).map_raw(&event)?;
        Ok(Ring { event, mapping, data_len, head: 0, tail: 0 })
    }

    fn control_field(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: both offsets are of aligned 64-bit fields in the control page, which stays
        // mapped for as long as `self` lives.
        unsafe { AtomicU64::from_ptr(self.mapping.as_mut_ptr().add(offset).cast()) }
    }

    /// Makes the records that the kernel has written so far visible, and returns the free space.
    pub fn refresh(&mut self) -> usize {
        self.head = self.control_field(Self::HEAD_OFFSET).load(Ordering::Acquire);
        self.data_len - self.unread_len()
    }

    fn unread_len(&self) -> usize {
        self.head.wrapping_sub(self.tail).min(self.data_len as u64) as usize
    }

    /// The unread bytes. The second slice continues the first where the ring wraps around.
    pub fn unread(&self) -> [&[u8]; 2] {
        let start = (self.tail % self.data_len as u64) as usize;
        let first_len = self.unread_len().min(self.data_len - start);
        let data_offset = self.mapping.len() - self.data_len;
        [(start, first_len), (0, self.unread_len() - first_len)].map(|(offset, len)| {
            // SAFETY: the range lies within the data pages, and between the tail and the head. The
            // kernel leaves it alone until `consume` moves the tail, which ends this borrow.
            unsafe {
                std::slice::from_raw_parts(self.mapping.as_ptr().add(data_offset + offset), len)
            }
        })
    }

    /// Gives up to `len` unread bytes back to the kernel.
    pub fn consume(&mut self, len: usize) {
        self.tail = self.tail.wrapping_add(len.min(self.unread_len()) as u64);
        self.control_field(Self::TAIL_OFFSET).store(self.tail, Ordering::Release);
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.event.as_fd()
    }
}
