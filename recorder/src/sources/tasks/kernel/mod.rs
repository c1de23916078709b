//! All that the accounting asks of the kernel, so that tests can script the answers.

mod mountinfo;
mod procfs;
mod stat;

use std::{fmt, io};

pub use self::mountinfo::{hides_processes, mounts, read_mountinfo};
pub use self::procfs::{CachedFd, MountedProcfs};
pub use self::stat::{StatCounters, TaskName, TaskStat};
use super::Pid;
use crate::os::kernel_file::{count, line_after, words};

pub trait Kernel {
    fn procfs_info(&self) -> ProcfsInfo;

    /// The text of a file. `held` may keep it open for the next time.
    fn read(&mut self, file: ProcFile, cached: &mut CachedFd) -> io::Result<&[u8]>;

    /// Replaces `ids` with the threads of a process, or with every process.
    fn list(&mut self, threads_of: Option<Pid>, ids: &mut Vec<Pid>) -> io::Result<()>;

    /// The CPU time of a process, its dead threads included. Only a [`ProcfsKind::OwnNamespace`] has it.
    fn cpu_ns(&mut self, pid: Pid) -> Option<i64>;

    /// The session of a process, even of a hidden one. Only a [`ProcfsKind::OwnNamespace`] has it.
    fn session(&mut self, pid: Pid) -> Option<Pid>;

    /// How far the boot clock, on which tasks give their start, is ahead of the monotonic one.
    /// A [`ProcfsKind::Simulated`] has no clock.
    fn suspended_us(&self) -> Option<i64>;
}

#[derive(Clone, Copy)]
pub struct ProcfsInfo {
    pub kind: ProcfsKind,
    /// The recorder's pid, as this /proc numbers it.
    pub recorder: Option<Pid>,
    /// Whether `schedstat` files count. Some kernels lack them, and some write zeros.
    pub schedstat: bool,
    /// Whether `loadavg` gives the last pid that was handed out in this /proc's namespace.
    pub has_last_pid: bool,
    /// Whether `hidepid` keeps the recorder from seeing processes that it may not trace.
    pub hides_processes: bool,
    pub tick_us: i64,
    pub page_kib: i64,
}

/// What the folder given as /proc is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ProcfsKind {
    /// The kernel's, with the pids that our system calls use.
    OwnNamespace,
    /// The kernel's, for another pid namespace.
    ForeignNamespace,
    /// Ordinary files, of which any may change, or be briefly absent, at any time.
    Simulated,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcFile {
    Loadavg,
    Process(Pid, &'static str),
    Thread(Pid, Pid, &'static str),
}

impl ProcFile {
    /// A file about the memory of a process. Only a live thread can tell of that.
    pub fn via_thread(pid: Pid, tid: Pid, name: &'static str) -> Self {
        if tid == pid { ProcFile::Process(pid, name) } else { ProcFile::Thread(pid, tid, name) }
    }
}

/// Its path below /proc.
impl fmt::Display for ProcFile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            ProcFile::Loadavg => f.write_str("loadavg"),
            ProcFile::Process(pid, name) => write!(f, "{pid}/{name}"),
            ProcFile::Thread(pid, tid, name) => write!(f, "{pid}/task/{tid}/{name}"),
        }
    }
}

/// Why a file gave no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcReadError {
    Absent,
    Denied,
    Malformed,
    Failed,
}

impl ProcReadError {
    pub fn reason(self) -> &'static str {
        match self {
            ProcReadError::Absent => "no such file",
            ProcReadError::Denied => "permission denied",
            ProcReadError::Malformed => "not in the kernel's format",
            ProcReadError::Failed => "the read failed",
        }
    }
}

impl From<io::Error> for ProcReadError {
    fn from(error: io::Error) -> Self {
        match error.raw_os_error() {
            Some(libc::ENOENT | libc::ESRCH) => ProcReadError::Absent,
            Some(libc::EACCES | libc::EPERM) => ProcReadError::Denied,
            _ => ProcReadError::Failed,
        }
    }
}

/// The last pid that was handed out, from the text of `loadavg`.
pub fn last_pid(loadavg: &[u8]) -> Option<Pid> {
    count(words(loadavg).nth(4)?)
}

impl dyn Kernel + '_ {
    pub fn parse<T>(
        &mut self,
        file: ProcFile,
        cached: &mut CachedFd,
        parser: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Result<T, ProcReadError> {
        parser(self.read(file, cached)?).ok_or(ProcReadError::Malformed)
    }

    pub fn stat(
        &mut self,
        file: ProcFile,
        cached: &mut CachedFd,
    ) -> Result<TaskStat, ProcReadError> {
        self.parse(file, cached, TaskStat::parse)
    }

    /// The `stat` of a process that is not being followed.
    pub fn read_stat_once(&mut self, pid: Pid) -> Result<TaskStat, ProcReadError> {
        self.stat(ProcFile::Process(pid, "stat"), &mut CachedFd::default())
    }

    /// The CPU time of a process whose `stat` could not be read, if `hidepid` was the cause.
    pub fn hidden_cpu_ns(&mut self, pid: Pid, error: ProcReadError) -> Option<i64> {
        let may_be_hidden = self.procfs_info().hides_processes
            && matches!(error, ProcReadError::Absent | ProcReadError::Denied);
        if may_be_hidden { self.cpu_ns(pid) } else { None }
    }

    /// The pid by which the recorder's system calls know one of its descendants.
    pub fn own_pid(&mut self, descendant: Pid) -> Option<Pid> {
        if self.procfs_info().kind != ProcfsKind::ForeignNamespace {
            return Some(descendant);
        }
        // `NSpid` has a pid for each nested namespace, and the recorder's is the last of its own.
        let recorder = self.procfs_info().recorder?;
        let level = words(self.status_line(recorder, b"NSpid:")?).count().checked_sub(1)?;
        count(words(self.status_line(descendant, b"NSpid:")?).nth(level)?)
    }

    /// The last number on one line of a process's `status`.
    pub fn status_id(&mut self, pid: Pid, key: &[u8]) -> Option<Pid> {
        count(words(self.status_line(pid, key)?).last()?)
    }

    fn status_line(&mut self, pid: Pid, key: &[u8]) -> Option<&[u8]> {
        line_after(self.read(ProcFile::Process(pid, "status"), &mut CachedFd::default()).ok()?, key)
    }
}
