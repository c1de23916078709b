//! The process state that the recorder inherited, which a launched command must inherit in turn.

use std::ffi::c_int;
use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;

use rustix::process::{
    Resource, Rlimit, Signal, getrlimit, set_parent_process_death_signal, setrlimit,
};

use super::signals::{self, SignalMask};

struct InheritedState {
    blocked: SignalMask,
    /// Indexed by the signal's number minus one.
    ignored: [bool; signals::MAX_SIGNAL as usize],
    closed_stdio: [bool; 3],
    descriptor_limit: Rlimit,
}

static INHERITED: OnceLock<InheritedState> = OnceLock::new();

/// Before `main`, Rust ignores SIGPIPE and opens /dev/null on closed stdio. This function runs
/// before Rust does so.
#[used]
#[unsafe(link_section = ".init_array")]
static SAVE_STATE: extern "C" fn() = save_state;

extern "C" fn save_state() {
    INHERITED.get_or_init(|| InheritedState {
        blocked: signals::change_mask(libc::SIG_BLOCK, &SignalMask::default()),
        ignored: std::array::from_fn(|index| signals::is_ignored(index as c_int + 1)),
        closed_stdio: [0, 1, 2].map(|fd| descriptor_flags(fd).is_none()),
        descriptor_limit: getrlimit(Resource::Nofile),
    });
}

pub fn was_ignored(signal: c_int) -> bool {
    INHERITED.get().is_some_and(|inherited| inherited.ignored[signal as usize - 1])
}

pub fn stdout_was_closed() -> bool {
    INHERITED.get().is_some_and(|inherited| inherited.closed_stdio[1])
}

/// Makes the command start as it would have without the recorder.
pub fn restore_for(command: &mut Command) -> &mut Command {
    let Some(inherited) = INHERITED.get() else { return command };
    let restore = move || {
        for (signal, ignored) in (1..).zip(inherited.ignored) {
            signals::set_ignored(signal, ignored);
        }
        for (fd, _) in (0..).zip(inherited.closed_stdio).filter(|&(_, closed)| closed) {
            // SAFETY: it is the runtime's /dev/null, which the child does not use before exec.
            unsafe { libc::close(fd) };
        }
        let _ = setrlimit(Resource::Nofile, inherited.descriptor_limit);
        signals::change_mask(libc::SIG_SETMASK, &inherited.blocked);
        Ok(())
    };
    // SAFETY: `restore` only makes system calls. It neither allocates nor takes a lock.
    unsafe { command.pre_exec(restore) }
}

/// Blocks only the signals that were blocked when the recorder started.
pub fn restore_signal_mask() {
    if let Some(inherited) = INHERITED.get() {
        signals::change_mask(libc::SIG_SETMASK, &inherited.blocked);
    }
}

/// Makes a helper process start without any inherited state, and die with the recorder.
pub fn reset_for(command: &mut Command) -> &mut Command {
    reset_with(command, |_| false)
}

/// Gives a process a session and a process group of its own. It then has no terminal, whose use
/// from the background would stop it.
pub fn start_session_for(command: &mut Command) {
    // SAFETY: the closure only makes a system call.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
}

/// Like [`reset_for`], for a helper that must survive the signals that are meant for the target.
/// SIGCHLD is not ignored, because the kernel would then discard the status of the helper's child.
pub fn reset_and_ignore_signals_for(command: &mut Command) -> &mut Command {
    reset_with(command, |signal| signal != libc::SIGCHLD)
}

fn reset_with(command: &mut Command, is_ignored: fn(c_int) -> bool) -> &mut Command {
    let descriptors = inherited_descriptors();
    let reset = move || {
        for &fd in &descriptors {
            // SAFETY: nothing in the recorder owns it, so nothing uses it before exec.
            unsafe { libc::close(fd) };
        }
        (1..=signals::MAX_SIGNAL)
            .for_each(|signal| signals::set_ignored(signal, is_ignored(signal)));
        signals::change_mask(libc::SIG_SETMASK, &SignalMask::default());
        Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
    };
    // SAFETY: `reset` only makes system calls. It neither allocates nor takes a lock.
    unsafe { command.pre_exec(reset) }
}

/// Closes every inherited descriptor except stderr. The reader of a pipe must see end of file when
/// the command closes the pipe, not when the recorder exits.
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

/// The inherited descriptors other than stdio. Everything that the recorder opens itself is
/// close-on-exec.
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
