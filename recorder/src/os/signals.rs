//! Signals, read from a descriptor so that no handler ever interrupts a sample.
//!
//! Masks and dispositions go straight to the kernel: the C library hides the signals that it
//! keeps for itself, and a launched command must inherit those unchanged too.

use std::ffi::{c_int, c_ulong};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::{io, mem, ptr};

use rustix::process::{self, DumpableBehavior};

pub const LAST: c_int = 64;
const WORD_BITS: usize = c_ulong::BITS as usize;

/// A set of signals, as the kernel lays it out.
pub type Mask = [c_ulong; LAST as usize / WORD_BITS];
/// Room for the kernel's `sigaction`, whose first word is the handler.
type Action = [usize; 8];

#[derive(Clone, Copy)]
pub struct Signal {
    pub number: c_int,
    /// The process that sent it, or `None` for the kernel. 0 is one outside our namespace.
    pub sender: Option<u32>,
}

pub struct Signals(OwnedFd);

impl Signals {
    /// Takes over every signal. Threads inherit that, so it comes before any is started.
    pub fn take_over() -> io::Result<Self> {
        block_all();
        // While SIGCHLD is ignored, the kernel reaps children and their status is lost.
        set_ignored(libc::SIGCHLD, false);
        Self::matching(|_| true)
    }

    /// Reads only some of the signals, once all have been taken over.
    pub fn matching(is_wanted: impl Fn(c_int) -> bool) -> io::Result<Self> {
        // SAFETY: zeros are a valid set, and every pointer is to that local.
        let fd = unsafe {
            let mut wanted = mem::zeroed();
            for number in (1..=LAST).filter(|&number| is_wanted(number)) {
                libc::sigaddset(&mut wanted, number);
            }
            libc::signalfd(-1, &wanted, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK)
        };
        match fd {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is new, so nothing else owns it.
            fd => Ok(Signals(unsafe { OwnedFd::from_raw_fd(fd) })),
        }
    }

    /// The next signal, if one comes within `timeout_us`. It may give up early.
    pub fn wait(&self, timeout_us: i64) -> Option<Signal> {
        self.wait_beside(None, timeout_us).0
    }

    /// Like [`wait`](Self::wait), but also returns once `other` is readable, and says if it is.
    pub fn wait_beside(
        &self,
        other: Option<BorrowedFd>,
        timeout_us: i64,
    ) -> (Option<Signal>, bool) {
        let [signalled, readable] = super::wait_readable([Some(self.as_fd()), other], timeout_us);
        (signalled.then(|| self.read()).flatten(), readable)
    }

    /// The next signal, if one is pending.
    pub fn read(&self) -> Option<Signal> {
        let mut bytes = [0_u8; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.0, &mut bytes).ok()?;
        // SAFETY: the struct is all integers, so any bytes of its size are a valid one.
        let info: libc::signalfd_siginfo = unsafe { mem::transmute(bytes) };
        let sender = (info.ssi_code != libc::SI_KERNEL).then_some(info.ssi_pid);
        Some(Signal { number: info.ssi_signo as c_int, sender })
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Keeps signals away from the calling thread.
pub fn block_all() {
    // SAFETY: zeros are a valid set, and the pointers are to a local or may be null.
    unsafe {
        let mut all = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, ptr::null_mut());
    }
}

/// A thread that is started in here is born with every signal blocked.
pub fn while_blocked<T>(work: impl FnOnce() -> T) -> T {
    let before = change_mask(libc::SIG_BLOCK, &Mask::default());
    block_all();
    let result = work();
    change_mask(libc::SIG_SETMASK, &before);
    result
}

pub fn send(pid: u32, signal: c_int) {
    // SAFETY: it takes no pointer.
    unsafe { libc::kill(pid as libc::pid_t, signal) };
}

/// Lets a signal do to this process what it does by default, which may be to stop it.
pub fn suffer(signal: c_int) {
    let bit = signal as usize - 1;
    let mut only = Mask::default();
    only[bit / WORD_BITS] = 1 << (bit % WORD_BITS);
    set_ignored(signal, false);
    // It goes to this thread alone, so that no other thread can read it first.
    let (process, thread) = (process::getpid().as_raw_pid(), rustix::thread::gettid().as_raw_pid());
    // SAFETY: it takes no pointer.
    unsafe { libc::syscall(libc::SYS_tgkill, process, thread, signal) };
    let before = change_mask(libc::SIG_UNBLOCK, &only);
    change_mask(libc::SIG_SETMASK, &before);
}

/// Dies of a signal, but leaves no core to be mistaken for the command's.
pub fn die_of(signal: c_int) -> ! {
    let _ = process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
    suffer(signal);
    // The first process of a container is immune to its own signals.
    std::process::exit(128 + signal)
}

/// Returns the mask as it was before.
pub(super) fn change_mask(how: c_int, mask: &Mask) -> Mask {
    let mut before = Mask::default();
    // SAFETY: both sets have the size that is passed.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, how, mask, &mut before, size_of::<Mask>()) };
    before
}

pub(super) fn is_ignored(signal: c_int) -> bool {
    sigaction(signal, None)[0] == libc::SIG_IGN
}

pub(super) fn set_ignored(signal: c_int, ignored: bool) {
    let mut action = Action::default();
    action[0] = if ignored { libc::SIG_IGN } else { libc::SIG_DFL };
    sigaction(signal, Some(&action));
}

fn sigaction(signal: c_int, new: Option<&Action>) -> Action {
    let (new, mut old) = (new.map_or(ptr::null(), ptr::from_ref), Action::default());
    // SAFETY: an `Action` is larger than the kernel's struct, and no handler is installed.
    unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, new, &mut old, size_of::<Mask>()) };
    old
}
