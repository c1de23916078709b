//! The state that this process was given, which a launched command must be given in turn.

use std::ffi::c_int;
use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;

use rustix::process::{
    Resource, Rlimit, Signal, getrlimit, set_parent_process_death_signal, setrlimit,
};

use super::signals::{self, Mask};

struct Inherited {
    blocked: Mask,
    /// By signal number, less one.
    ignored: [bool; signals::LAST as usize],
    closed_stdio: [bool; 3],
    descriptor_limit: Rlimit,
}

static INHERITED: OnceLock<Inherited> = OnceLock::new();

/// Before `main`, Rust ignores SIGPIPE and opens /dev/null on closed stdio. This runs earlier.
#[used]
#[unsafe(link_section = ".init_array")]
static REMEMBER: extern "C" fn() = remember;

extern "C" fn remember() {
    INHERITED.get_or_init(|| Inherited {
        blocked: signals::change_mask(libc::SIG_BLOCK, &Mask::default()),
        ignored: std::array::from_fn(|index| signals::is_ignored(index as c_int + 1)),
        closed_stdio: [0, 1, 2].map(|fd| descriptor_flags(fd).is_none()),
        descriptor_limit: getrlimit(Resource::Nofile),
    });
}

pub fn was_ignored(signal: c_int) -> bool {
    INHERITED.get().is_some_and(|given| given.ignored[signal as usize - 1])
}

pub fn stdout_was_closed() -> bool {
    INHERITED.get().is_some_and(|given| given.closed_stdio[1])
}

/// Makes the command start as it would have without the recorder.
pub fn pass_on(command: &mut Command) -> &mut Command {
    let Some(given) = INHERITED.get() else { return command };
    let restore = move || {
        for (signal, ignored) in (1..).zip(given.ignored) {
            signals::set_ignored(signal, ignored);
        }
        for (fd, _) in (0..).zip(given.closed_stdio).filter(|&(_, closed)| closed) {
            // SAFETY: it is the runtime's /dev/null, which the child does not use before exec.
            unsafe { libc::close(fd) };
        }
        let _ = setrlimit(Resource::Nofile, given.descriptor_limit);
        signals::change_mask(libc::SIG_SETMASK, &given.blocked);
        Ok(())
    };
    // SAFETY: `restore` only makes system calls. It neither allocates nor takes a lock.
    unsafe { command.pre_exec(restore) }
}

/// Makes a helper of the recorder start with none of that state, and die with the recorder.
pub fn withhold(command: &mut Command) -> &mut Command {
    let descriptors = inherited_descriptors();
    let reset = move || {
        for &fd in &descriptors {
            // SAFETY: nothing in the recorder owns it, so nothing uses it before exec.
            unsafe { libc::close(fd) };
        }
        (1..=signals::LAST).for_each(|signal| signals::set_ignored(signal, false));
        signals::change_mask(libc::SIG_SETMASK, &Mask::default());
        Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
    };
    // SAFETY: `reset` only makes system calls. It neither allocates nor takes a lock.
    unsafe { command.pre_exec(reset) }
}

/// Lets go of every inherited descriptor but stderr. A pipe that the command closes must reach
/// its end then, and not when the recorder exits.
pub fn release_descriptors() {
    if let Ok(null) = std::fs::File::open("/dev/null") {
        let _ = rustix::stdio::dup2_stdin(&null);
        let _ = rustix::stdio::dup2_stdout(&null);
    }
    for fd in inherited_descriptors() {
        // SAFETY: nothing in the recorder owns it.
        unsafe { libc::close(fd) };
    }
}

/// Those other than stdio. All that the recorder opens itself is close-on-exec.
fn inherited_descriptors() -> Vec<RawFd> {
    let open = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let is_inherited = |&fd: &RawFd| {
        fd > 2 && descriptor_flags(fd).is_some_and(|flags| flags & libc::FD_CLOEXEC == 0)
    };
    open.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter(is_inherited).collect()
}

fn descriptor_flags(fd: RawFd) -> Option<c_int> {
    // SAFETY: it only reads a flag, and fails on a descriptor that is not open.
    Some(unsafe { libc::fcntl(fd, libc::F_GETFD) }).filter(|&flags| flags != -1)
}
