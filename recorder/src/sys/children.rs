//! Waiting for children, without ever blocking.

use std::ffi::c_int;
use std::mem;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

/// A child that has died. It stays a zombie, so its files in /proc can still be read.
pub fn next_dead() -> Option<u32> {
    peek(libc::P_ALL, 0, libc::WEXITED)
}

pub fn is_stopped(pid: u32) -> bool {
    peek(libc::P_PID, pid, libc::WSTOPPED).is_some()
}

/// How a dead child ended, and what it and the children that it waited for used.
pub fn reap(pid: u32) -> Option<(ExitStatus, libc::rusage)> {
    let mut status = 0;
    // SAFETY: zeros are a valid `rusage`, and both pointers are to locals.
    unsafe {
        let mut usage = mem::zeroed();
        let reaped = libc::wait4(pid as libc::pid_t, &mut status, libc::WNOHANG, &mut usage);
        (reaped > 0).then(|| (ExitStatus::from_raw(status), usage))
    }
}

fn peek(among: libc::idtype_t, id: u32, state: c_int) -> Option<u32> {
    // SAFETY: zeros are a valid `siginfo_t`. Its pid stays zero unless a child is reported.
    let pid = unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        libc::waitid(among, id, &mut info, state | libc::WNOHANG | libc::WNOWAIT);
        info.si_pid()
    };
    (pid > 0).then_some(pid as u32)
}
