//! Forking, and waiting for children without ever blocking.

use std::ffi::c_int;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::{fs, io, mem};

use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

use super::usage::{KernelRusage, ResourceUsage};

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
    let (mut status, mut usage): (c_int, _) = (0, KernelRusage::default());
    // This goes straight to the kernel: musl's wrapper for 32-bit times leaves `usage` unfilled.
    // SAFETY: both pointers are to locals that have the size of the kernel's types.
    let reaped = unsafe {
        libc::syscall(libc::SYS_wait4, pid, &raw mut status, libc::WNOHANG, usage.as_mut_ptr())
    };
    (reaped > 0).then(|| (ExitStatus::from_raw(status), usage.into()))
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
