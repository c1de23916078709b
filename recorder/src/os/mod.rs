//! System calls, clocks and kernel files. All of the recorder's `unsafe` code is in this module.

#![allow(unsafe_code)]

pub mod children;
pub mod clock;
pub mod file_system;
pub mod inherited;
pub mod kernel_file;
pub mod reader_lock;
pub mod signals;
pub mod truncation;
pub mod usage;
pub mod user;

use std::hash::{BuildHasher, RandomState};
use std::os::fd::BorrowedFd;

use rustix::event::{PollFd, PollFlags, Timespec};

/// Seconds and nanoseconds, as raw system calls take them. The calls of a sample are made raw,
/// because each of libc's wrappers is on another page, which is costly to touch after a sleep.
type KernelTimespec = [std::ffi::c_long; 2];

/// Waits until one of these descriptors is readable or closed, and returns which ones are. It may
/// return before `timeout_us` has passed.
pub fn wait_readable<const N: usize>(fds: [Option<BorrowedFd>; N], timeout_us: i64) -> [bool; N] {
    wait_ready(fds.map(|fd| (fd, PollFlags::IN)), timeout_us)
}

/// Like [`wait_readable`], with the event to wait for on each descriptor.
pub fn wait_ready<const N: usize>(
    fds: [(Option<BorrowedFd>, PollFlags); N],
    timeout_us: i64,
) -> [bool; N] {
    // `poll` ignores a negative descriptor, which `CWD` is.
    let watch = |(fd, event): (Option<_>, _)| {
        PollFd::from_borrowed_fd(fd.unwrap_or(rustix::fs::CWD), event)
    };
    let mut watched = fds.map(watch);
    // `poll` fails if it is given more entries than the limit on open files.
    let used = fds.iter().rposition(|(fd, _)| fd.is_some()).map_or(0, |last| last + 1);
    let _ = rustix::event::poll(&mut watched[..used], Some(&timeout(timeout_us)));
    watched.map(|fd| !fd.revents().is_empty())
}

/// No wait lasts over an hour, so the result fits every kernel's types.
fn timeout(timeout_us: i64) -> Timespec {
    let us = timeout_us.clamp(0, 3_600_000_000);
    Timespec { tv_sec: us / 1_000_000, tv_nsec: (us % 1_000_000 * 1000) as _ }
}

/// Starts a thread with every signal blocked. A thread that could take a signal, even for a moment,
/// might swallow a SIGCHLD.
///
/// The body is boxed because `std::thread` adds kilobytes of code for each type of closure.
#[inline(never)]
pub fn spawn_thread(
    name: &str,
    stack_bytes: Option<usize>,
    body: Box<dyn FnOnce() + Send>,
) -> std::io::Result<std::thread::JoinHandle<()>> {
    let mut builder = std::thread::Builder::new().name(name.to_owned());
    if let Some(bytes) = stack_bytes {
        builder = builder.stack_size(bytes);
    }
    signals::while_blocked(|| builder.spawn(body))
}

/// The standard library seeds its hashers from the kernel, without blocking early in a boot.
pub fn random_u64() -> u64 {
    RandomState::new().hash_one((std::process::id(), clock::now_us()))
}

/// The local time as `20260131-235959`, for the names of files.
pub fn timestamp() -> String {
    // SAFETY: zeros are a valid `tm`, and both pointers are to locals that outlive the calls.
    let time = unsafe {
        let mut time: libc::tm = std::mem::zeroed();
        libc::localtime_r(&libc::time(std::ptr::null_mut()), &mut time);
        time
    };
    let (year, month, day) = (time.tm_year + 1900, time.tm_mon + 1, time.tm_mday);
    format!("{year}{month:02}{day:02}-{:02}{:02}{:02}", time.tm_hour, time.tm_min, time.tm_sec)
}

/// The session id of any process. The id is 0 if the session's leader is the kernel or is in
/// another pid namespace, and rustix's wrapper cannot return 0.
pub fn session_id(pid: i32) -> Option<i32> {
    // SAFETY: the call takes no pointer and changes nothing.
    Some(unsafe { libc::getsid(pid) }).filter(|&session| session >= 0)
}

/// This calls libc because a group whose leader is in another pid namespace has the id 0, which
/// rustix's wrappers cannot return.
pub fn is_in_our_process_group(pid: u32) -> bool {
    // SAFETY: the calls take no pointer and change nothing.
    unsafe { libc::getpgid(pid.cast_signed()) == libc::getpgrp() }
}

/// The CPU time of any process, including its dead threads. Reading it needs no privilege and no
/// descriptor.
#[allow(clippy::useless_conversion, reason = "these fields are narrower on 32-bit targets")]
pub fn process_cpu_ns(pid: i32) -> Option<i64> {
    // This is the id that `clock_getcpuclockid` returns, without the system call that validates it.
    let clock = (1..1 << 28).contains(&pid).then_some(!pid << 3 | 2)?;
    let mut time = KernelTimespec::default();
    // SAFETY: the pointer is to a local that has the size of the kernel's struct.
    let status = unsafe { libc::syscall(libc::SYS_clock_gettime, clock, &raw mut time) };
    let [seconds, nanoseconds] = time.map(i64::from);
    (status == 0).then_some(seconds * 1_000_000_000 + nanoseconds)
}
