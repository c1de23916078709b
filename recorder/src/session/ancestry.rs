//! Makes `tacho-stacks` an ancestor of the launched command.
//!
//! Under Yama's `ptrace_scope` 1, only an ancestor may read a process's memory. The helper cannot
//! be the process that the user started, because its death must not end the job. So the recorder
//! splits in two, with the helper between them:
//!
//! ```text
//! tacho-record            the outer recorder, which relays signals and the exit status
//! └─ tacho-stacks         forks the inner recorder before it calls exec
//!    └─ tacho-record      the inner recorder, which does the work
//!       └─ COMMAND
//! ```
//!
//! The outer recorder is a subreaper, so it adopts the inner one when the helper exits. The two
//! hold the ends of a socket pair, through which each notices that the other is gone.

use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, ExitStatus};

use anyhow::{Context, Result};

use super::launch::{CommandLauncher, RecorderRole};
use crate::os::signals::{self, SignalFd};
use crate::os::{self, children, inherited};
use crate::sources::stacks::{self, HelperProcess, StartedHelper};

const WATCHER_STACK_BYTES: usize = 64 << 10;
const CANNOT_START: &str = "cannot start the process that records with --stacks";

/// What became of the process that returns from [`split_around_helper`].
pub enum RecorderSplit {
    /// It is the outer recorder, and the inner one has ended with this status.
    Outer(ExitStatus),
    Inner {
        outer: u32,
        helper: StartedHelper,
    },
    /// There is no helper, or it could not be made an ancestor.
    Unsplit,
}

/// This forks, so no thread may have been started.
pub fn split_around_helper(procfs: &Path) -> Result<RecorderSplit> {
    let Ok(path) = stacks::find_helper(procfs) else { return Ok(RecorderSplit::Unsplit) };
    if rustix::process::set_child_subreaper(Some(rustix::process::getpid())).is_err() {
        return Ok(RecorderSplit::Unsplit);
    }
    let (mut helper_command, pipes) = stacks::helper_command(&path).context(CANNOT_START)?;
    let (to_inner, to_outer) = UnixStream::pair().context(CANNOT_START)?;
    let signals = SignalFd::take_over().context("cannot take over signals")?;
    let outer = process::id();

    if let Some(helper) = children::fork().context(CANNOT_START)? {
        drop((helper_command, pipes, to_outer));
        return relay(helper, to_inner, &signals).map(RecorderSplit::Outer);
    }
    let process = process::id();
    match children::fork() {
        Ok(None) => {}
        // The others notice a failure when this process's ends of the pipes are closed.
        Ok(Some(_)) => {
            let _ = helper_command.exec();
            process::exit(1)
        }
        Err(_) => process::exit(1),
    }
    drop((helper_command, to_inner, signals));
    let helper = StartedHelper { path, process: HelperProcess::Parent(process), pipes };
    die_with_outer(to_outer).context(CANNOT_START)?;
    inherited::restore_signal_mask();
    Ok(RecorderSplit::Inner { outer, helper })
}

/// Sends the outer recorder this process's pid. SIGKILL cannot be relayed, so a thread then waits
/// for the outer recorder to die, and does the same.
fn die_with_outer(mut to_outer: UnixStream) -> std::io::Result<()> {
    to_outer.write_all(&process::id().to_ne_bytes())?;
    let watch = move || {
        let _ = to_outer.read_exact(&mut [0]);
        signals::send(process::id(), libc::SIGKILL);
    };
    os::spawn_thread("outer-watch", Some(WATCHER_STACK_BYTES), Box::new(watch)).map(drop)
}

/// Relays signals to the inner recorder until it has ended, and returns its status.
fn relay(helper: u32, mut to_inner: UnixStream, signals: &SignalFd) -> Result<ExitStatus> {
    inherited::release_descriptors();
    let mut pid = [0; 4];
    to_inner.read_exact(&mut pid).context(CANNOT_START)?;
    let inner = u32::from_ne_bytes(pid);
    let relay = CommandLauncher::new(&[], RecorderRole::Outer)?.adopt(inner, signals);
    while os::wait_readable([Some(to_inner.as_fd())], i64::MAX) == [false] {}

    // The inner recorder has ended the helper, unless it was killed itself.
    signals::send(helper, libc::SIGKILL);
    while !children::is_dead(helper) || children::is_alive(inner) {
        relay.child_signals.wait(i64::MAX);
    }
    relay.finish();
    children::reap(helper);
    Ok(children::reap(inner).context("cannot get the command's exit status")?.0)
}
