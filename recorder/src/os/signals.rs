//! Signals, read from a descriptor so that no handler ever interrupts a sample.
//!
//! Masks and dispositions are set with raw system calls, because the C library hides the signals
//! that it reserves, and a launched command must inherit those unchanged too.

use std::ffi::{c_int, c_ulong};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::{io, mem, ptr};

use rustix::process::{self, DumpableBehavior};

pub const MAX_SIGNAL: c_int = 64;
const WORD_BITS: usize = c_ulong::BITS as usize;

/// A set of signals, as the kernel lays it out.
pub type SignalMask = [c_ulong; MAX_SIGNAL as usize / WORD_BITS];
/// A buffer for the kernel's `sigaction`, whose first word is the handler.
type KernelSigaction = [usize; 8];

#[derive(Clone, Copy)]
pub struct ReceivedSignal {
    pub number: c_int,
    /// The pid of the sender, or `None` for the kernel. A sender outside our pid namespace has pid
    /// 0.
    pub sender: Option<u32>,
}

/// A `signalfd`, from which blocked signals are read.
pub struct SignalFd {
    fd: OwnedFd,
    wanted: libc::sigset_t,
}

impl SignalFd {
    /// Blocks every signal and reads them all. Threads inherit the mask, so call this before
    /// starting any.
    pub fn take_over() -> io::Result<Self> {
        block_all();
        // While SIGCHLD is ignored, the kernel reaps children and their status is lost.
        set_ignored(libc::SIGCHLD, false);
        Self::matching(|_| true)
    }

    /// Reads only some of the signals. All must have been blocked by
    /// [`take_over`](Self::take_over).
    pub fn matching(is_wanted: impl Fn(c_int) -> bool) -> io::Result<Self> {
        // SAFETY: zeros are a valid set, and every pointer is to that local.
        let (fd, wanted) = unsafe {
            let mut wanted = mem::zeroed();
            for number in (1..=MAX_SIGNAL).filter(|&number| is_wanted(number)) {
                libc::sigaddset(&mut wanted, number);
            }
            (libc::signalfd(-1, &wanted, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK), wanted)
        };
        match fd {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is new, so nothing else owns it.
            fd => Ok(SignalFd { fd: unsafe { OwnedFd::from_raw_fd(fd) }, wanted }),
        }
    }

    /// Returns the next signal, if one arrives within `timeout_us`. It may return early. This
    /// costs a fifth less than polling the descriptor.
    pub fn wait(&self, timeout_us: i64) -> Option<ReceivedSignal> {
        let super::Timespec { tv_sec, tv_nsec } = super::timeout(timeout_us);
        let timeout: super::KernelTimespec = [tv_sec as _, tv_nsec as _];
        // SAFETY: zeros are a valid `siginfo_t`, the kernel's set is the start of libc's, and every
        // pointer is to a field or a local.
        unsafe {
            let mut info: libc::siginfo_t = mem::zeroed();
            let (call, set_bytes) = (libc::SYS_rt_sigtimedwait, size_of::<SignalMask>());
            let number = libc::syscall(call, &self.wanted, &mut info, &timeout, set_bytes) as c_int;
            let sender = (info.si_code != libc::SI_KERNEL).then(|| info.si_pid().cast_unsigned());
            (number > 0).then_some(ReceivedSignal { number, sender })
        }
    }

    /// The next signal, if one is pending.
    pub fn read(&self) -> Option<ReceivedSignal> {
        let mut bytes = [0_u8; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.fd, &mut bytes).ok()?;
        // SAFETY: the struct is all integers, so any bytes of its size are a valid one.
        let info: libc::signalfd_siginfo = unsafe { mem::transmute(bytes) };
        let sender = (info.ssi_code != libc::SI_KERNEL).then_some(info.ssi_pid);
        Some(ReceivedSignal { number: info.ssi_signo as c_int, sender })
    }
}

impl AsFd for SignalFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

/// Blocks every signal in the calling thread.
fn block_all() {
    // SAFETY: zeros are a valid set, and the pointers are to a local or may be null.
    unsafe {
        let mut all = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, ptr::null_mut());
    }
}

/// Runs `work` with every signal blocked. A thread that `work` starts inherits that mask.
pub(super) fn while_blocked<T>(work: impl FnOnce() -> T) -> T {
    let before = change_mask(libc::SIG_BLOCK, &SignalMask::default());
    block_all();
    let result = work();
    change_mask(libc::SIG_SETMASK, &before);
    result
}

pub fn send(pid: u32, signal: c_int) {
    // SAFETY: it takes no pointer.
    unsafe { libc::kill(pid as libc::pid_t, signal) };
}

pub fn send_to_group(group: u32, signal: c_int) {
    // SAFETY: it takes no pointer.
    unsafe { libc::kill(-(group as libc::pid_t), signal) };
}

/// Raises a signal with its default action, which may stop or kill this process.
pub fn raise_default(signal: c_int) {
    let bit = signal as usize - 1;
    let mut only = SignalMask::default();
    only[bit / WORD_BITS] = 1 << (bit % WORD_BITS);
    set_ignored(signal, false);
    // The signal goes to this thread alone, so that no other thread can read it first.
    let (process, thread) = (process::getpid().as_raw_pid(), rustix::thread::gettid().as_raw_pid());
    // SAFETY: it takes no pointer.
    unsafe { libc::syscall(libc::SYS_tgkill, process, thread, signal) };
    let before = change_mask(libc::SIG_UNBLOCK, &only);
    change_mask(libc::SIG_SETMASK, &before);
}

/// Kills the recorder with a signal, without a core dump that could be mistaken for the command's.
pub fn exit_by_signal(signal: c_int) -> ! {
    let _ = process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
    raise_default(signal);
    // The first process of a container is immune to its own signals.
    std::process::exit(128 + signal)
}

/// Returns the previous mask.
pub(super) fn change_mask(how: c_int, mask: &SignalMask) -> SignalMask {
    let mut before = SignalMask::default();
    // SAFETY: both sets have the size that is passed.
    unsafe {
        libc::syscall(libc::SYS_rt_sigprocmask, how, mask, &mut before, size_of::<SignalMask>())
    };
    before
}

pub(super) fn is_ignored(signal: c_int) -> bool {
    sigaction(signal, None)[0] == libc::SIG_IGN
}

pub(super) fn set_ignored(signal: c_int, ignored: bool) {
    let mut action = KernelSigaction::default();
    action[0] = if ignored { libc::SIG_IGN } else { libc::SIG_DFL };
    sigaction(signal, Some(&action));
}

fn sigaction(signal: c_int, new: Option<&KernelSigaction>) -> KernelSigaction {
    let (new, mut old) = (new.map_or(ptr::null(), ptr::from_ref), KernelSigaction::default());
    // SAFETY: a `KernelSigaction` is larger than the kernel's struct, and no handler is installed.
    unsafe {
        libc::syscall(libc::SYS_rt_sigaction, signal, new, &mut old, size_of::<SignalMask>())
    };
    old
}
