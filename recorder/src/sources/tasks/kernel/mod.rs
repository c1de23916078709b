//! The interface through which the process tree reads the kernel, so that tests can script it.

mod dma_buf;
mod mountinfo;
mod procfs;
mod stat;

use std::{fmt, io};

pub use self::mountinfo::{hides_processes, mounts, read_mountinfo};
pub use self::procfs::{CachedFd, MountedProcfs, has_own_pids};
pub use self::stat::{StatCounters, TaskName, TaskStat};
use super::Pid;
use crate::os::kernel_file::{count, line_after, words};

pub trait Kernel {
    fn procfs_info(&self) -> ProcfsInfo;

    /// Reads a whole file. `cached` may keep the file open for the next read.
    fn read(&mut self, file: ProcFile, cached: &mut CachedFd) -> io::Result<&[u8]>;

    /// Replaces `ids` with the thread ids of a process, or with the pids of all processes.
    fn list(&mut self, threads_of: Option<Pid>, ids: &mut Vec<Pid>) -> io::Result<()>;

    /// Returns the number of entries in a process's `fd` folder.
    fn count_descriptors(&mut self, folder: ProcFile) -> Result<i64, ProcReadError>;

    /// Returns the total size of the dma-bufs in a process's `fd` folder.
    fn dma_buf_bytes(&mut self, folder: ProcFile) -> Result<i64, ProcReadError>;

    /// Returns the CPU time of a process, including its exited threads. This requires
    /// [`ProcfsKind::OwnNamespace`].
    fn cpu_ns(&mut self, pid: Pid) -> Option<i64>;

    /// Returns the session of a process, even a hidden one. This requires
    /// [`ProcfsKind::OwnNamespace`].
    fn session(&mut self, pid: Pid) -> Option<Pid>;

    /// Returns how far the boot clock, which tasks' start times use, is ahead of the monotonic
    /// clock. A [`ProcfsKind::Simulated`] folder has no clock.
    fn suspended_us(&self) -> Option<i64>;
}

/// The properties of a /proc that do not change during a recording.
#[derive(Clone, Copy)]
pub struct ProcfsInfo {
    pub kind: ProcfsKind,
    /// The recorder's pid, as this /proc numbers it.
    pub recorder: Option<Pid>,
    /// Whether `schedstat` files are usable. Some kernels lack them, and some write only zeros.
    pub schedstat: bool,
    /// Whether there are `wchan` files.
    pub wchan: bool,
    /// Whether the size of an `fd` folder is the number of descriptors, as it is from Linux 6.2.
    pub counts_descriptors: bool,
    /// Whether `loadavg` shows the last pid that was allocated in this /proc's namespace.
    pub has_last_pid: bool,
    /// Whether `hidepid` keeps the recorder from seeing processes that it may not trace.
    pub hides_processes: bool,
    pub tick_us: i64,
    pub page_kib: i64,
}

/// What kind of folder was given as /proc.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ProcfsKind {
    /// A real /proc, with the same pids as the recorder's system calls use.
    OwnNamespace,
    /// A real /proc that belongs to another pid namespace.
    ForeignNamespace,
    /// Ordinary files, any of which may change or be briefly absent at any time.
    Simulated,
}

/// The name of a file in /proc.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcFile {
    Loadavg,
    Process(Pid, &'static str),
    Thread(Pid, Pid, &'static str),
}

impl ProcFile {
    /// Names a file about the memory of a process, which must be read through a live thread.
    pub fn via_thread(pid: Pid, tid: Pid, name: &'static str) -> Self {
        if tid == pid { ProcFile::Process(pid, name) } else { ProcFile::Thread(pid, tid, name) }
    }
}

/// Formats the path relative to /proc.
impl fmt::Display for ProcFile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            ProcFile::Loadavg => f.write_str("loadavg"),
            ProcFile::Process(pid, name) => write!(f, "{pid}/{name}"),
            ProcFile::Thread(pid, tid, name) => write!(f, "{pid}/task/{tid}/{name}"),
        }
    }
}

/// The reason why a file in /proc could not be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcReadError {
    Absent,
    Denied,
    Malformed,
    /// A folder was too long to list.
    TooManyEntries,
    KernelTooOld,
    Failed,
}

impl ProcReadError {
    pub fn reason(self) -> &'static str {
        match self {
            ProcReadError::Absent => "no such file",
            ProcReadError::Denied => "permission denied",
            ProcReadError::Malformed => "not in the kernel's format",
            ProcReadError::TooManyEntries => "too many to count",
            ProcReadError::KernelTooOld => "the kernel is too old to report it",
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

/// Parses the last allocated pid from the text of `loadavg`.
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

    /// Reads the `stat` file of a process without caching its descriptor.
    pub fn read_stat_once(&mut self, pid: Pid) -> Result<TaskStat, ProcReadError> {
        self.stat(ProcFile::Process(pid, "stat"), &mut CachedFd::default())
    }

    /// Returns the CPU time of a process whose `stat` could not be read, if `hidepid` was the
    /// cause.
    pub fn hidden_cpu_ns(&mut self, pid: Pid, error: ProcReadError) -> Option<i64> {
        let may_be_hidden = self.procfs_info().hides_processes
            && matches!(error, ProcReadError::Absent | ProcReadError::Denied);
        if may_be_hidden { self.cpu_ns(pid) } else { None }
    }

    /// Translates the pid of one of the recorder's descendants to the recorder's own pid namespace.
    pub fn own_pid(&mut self, descendant: Pid) -> Option<Pid> {
        if self.procfs_info().kind != ProcfsKind::ForeignNamespace {
            return Some(descendant);
        }
        // `NSpid` lists one pid for each nested namespace. The length of the recorder's own list
        // gives the depth of its namespace.
        let recorder = self.procfs_info().recorder?;
        let level = words(self.status_line(recorder, b"NSpid:")?).count().checked_sub(1)?;
        count(words(self.status_line(descendant, b"NSpid:")?).nth(level)?)
    }

    /// Returns the last number on the line of `/proc/PID/status` that starts with `key`.
    pub fn status_id(&mut self, pid: Pid, key: &[u8]) -> Option<Pid> {
        count(words(self.status_line(pid, key)?).last()?)
    }

    fn status_line(&mut self, pid: Pid, key: &[u8]) -> Option<&[u8]> {
        line_after(self.read(ProcFile::Process(pid, "status"), &mut CachedFd::default()).ok()?, key)
    }
}
