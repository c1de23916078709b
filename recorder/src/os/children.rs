//! Forking, and waiting for children without ever blocking.

use std::ffi::{c_int, c_long};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::{fs, io, mem};

use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

/// What `wait4` reported about one of the recorder's children.
#[derive(Clone, Copy)]
pub struct ReapedChild {
    pub pid: i32,
    pub exit: ChildExit,
    pub usage: ResourceUsage,
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChildExit {
    Code(i32),
    Signal(i32),
}

/// Everything that a process used, including the children that it reaped.
#[derive(Clone, Copy, Debug, Default)]
pub struct ResourceUsage {
    pub user_us: i64,
    pub system_us: i64,
    pub minor_faults: i64,
    pub major_faults: i64,
    pub read_bytes: i64,
    pub write_bytes: i64,
    /// `None` if the peak does not exceed what the child inherited from the recorder.
    pub peak_rss_kib: Option<i64>,
}

/// Returns the child's pid in the parent, and `None` in the child. The caller must be the only
/// thread, since the child would never see another thread release its locks.
pub fn fork() -> io::Result<Option<u32>> {
    // SAFETY: with one thread, the child gets a consistent copy of all memory.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => Ok(None),
        pid => Ok(Some(pid.cast_unsigned())),
    }
}

/// Returns a child that has exited. The child stays a zombie, so its files in /proc can still be
/// read.
pub fn next_dead() -> Option<u32> {
    peek(libc::P_ALL, 0, libc::WEXITED)
}

/// Whether the recorder has any child left, dead or alive.
pub fn any_left() -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    waitid(WaitId::All, options).is_ok()
}

pub fn is_dead(pid: u32) -> bool {
    peek(libc::P_PID, pid, libc::WEXITED).is_some()
}

/// Whether a process is a child of the recorder and has not exited.
pub fn is_alive(pid: u32) -> bool {
    is_child(pid) && !is_dead(pid)
}

/// Whether a child or a grandchild is stopped. Only /proc tells that of a grandchild.
pub fn is_stopped(pid: u32) -> bool {
    if is_child(pid) {
        return peek(libc::P_PID, pid, libc::WSTOPPED).is_some();
    }
    let status = fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
    memchr::memmem::find(&status, b"\nState:\tT").is_some()
}

fn is_child(pid: u32) -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    Pid::from_raw(pid.cast_signed()).is_some_and(|pid| waitid(WaitId::Pid(pid), options).is_ok())
}

/// Reaps a dead child. The usage includes that of the children that it waited for.
pub fn reap(pid: u32) -> Option<(ExitStatus, ResourceUsage)> {
    const BLOCK_BYTES: i64 = 512;
    let mut status: c_int = 0;
    let mut usage: [c_long; 18] = [0; 18];
    // This goes straight to the kernel: musl's wrapper for 32-bit times leaves `usage` unfilled.
    // SAFETY: the kernel's `rusage` is 18 longs, and both pointers are to locals.
    let reaped = unsafe {
        libc::syscall(libc::SYS_wait4, pid, &raw mut status, libc::WNOHANG, usage.as_mut_ptr())
    };
    #[allow(clippy::useless_conversion, reason = "a long is narrower on 32-bit targets")]
    let [
        user_s,
        user_us,
        system_s,
        system_us,
        peak_kib,
        _,
        _,
        _,
        minor,
        major,
        _,
        read,
        written,
        ..,
    ] = usage.map(i64::from);
    let usage = ResourceUsage {
        user_us: user_s * 1_000_000 + user_us,
        system_us: system_s * 1_000_000 + system_us,
        minor_faults: minor,
        major_faults: major,
        read_bytes: read * BLOCK_BYTES,
        write_bytes: written * BLOCK_BYTES,
        peak_rss_kib: Some(peak_kib),
    };
    (reaped > 0).then(|| (ExitStatus::from_raw(status), usage))
}

/// Returns a child that is in `state`, and leaves its status to be collected later.
fn peek(id_type: libc::idtype_t, id: u32, state: c_int) -> Option<u32> {
    // SAFETY: zeros are a valid `siginfo_t`. Its pid stays zero unless a child is reported.
    let pid = unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        libc::waitid(id_type, id, &mut info, state | libc::WNOHANG | libc::WNOWAIT);
        info.si_pid()
    };
    (pid > 0).then_some(pid as u32)
}
