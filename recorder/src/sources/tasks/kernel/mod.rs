//! All that the accounting asks of the kernel, so that tests can script the answers.

mod mounted;
mod mounts;
mod stat;

use std::{fmt, io};

pub use self::mounted::{Held, Mounted};
pub use self::mounts::{hides_processes, mounts, read_mountinfo};
pub use self::stat::{Name, Spent, Stat};
use super::Pid;
use crate::os::kernel_file::{count, line_after, words};

pub trait Kernel {
    fn facts(&self) -> Facts;

    /// The text of a file. `held` may keep it open for the next time.
    fn read(&mut self, file: ProcFile, held: &mut Held) -> io::Result<&[u8]>;

    /// Replaces `ids` with the threads of a process, or with every process.
    fn list(&mut self, threads_of: Option<Pid>, ids: &mut Vec<Pid>) -> io::Result<()>;

    /// The CPU time of a process, its dead threads included. Only a [`View::Own`] has it.
    fn cpu_ns(&mut self, pid: Pid) -> Option<i64>;

    /// The session of a process, even of a hidden one. Only a [`View::Own`] has it.
    fn session(&mut self, pid: Pid) -> Option<Pid>;

    /// How far the boot clock, on which tasks give their start, is ahead of the monotonic one.
    /// A [`View::Folder`] has no clock.
    fn suspended_us(&self) -> Option<i64>;
}

#[derive(Clone, Copy)]
pub struct Facts {
    pub view: View,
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
pub enum View {
    /// The kernel's, with the pids that our system calls use.
    Own,
    /// The kernel's, for another pid namespace.
    Foreign,
    /// Ordinary files, of which any may change, or be briefly absent, at any time.
    Folder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcFile {
    Loadavg,
    Process(Pid, &'static str),
    Thread(Pid, Pid, &'static str),
}

impl ProcFile {
    /// A file about the memory of a process. Only a live thread can tell of that.
    pub fn through(pid: Pid, tid: Pid, name: &'static str) -> Self {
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
pub enum Unread {
    Absent,
    Denied,
    Malformed,
    Failed,
}

impl Unread {
    pub fn reason(self) -> &'static str {
        match self {
            Unread::Absent => "no such file",
            Unread::Denied => "permission denied",
            Unread::Malformed => "not in the kernel's format",
            Unread::Failed => "the read failed",
        }
    }
}

impl From<io::Error> for Unread {
    fn from(error: io::Error) -> Self {
        match error.raw_os_error() {
            Some(libc::ENOENT | libc::ESRCH) => Unread::Absent,
            Some(libc::EACCES | libc::EPERM) => Unread::Denied,
            _ => Unread::Failed,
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
        held: &mut Held,
        parser: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Result<T, Unread> {
        parser(self.read(file, held)?).ok_or(Unread::Malformed)
    }

    pub fn stat(&mut self, file: ProcFile, held: &mut Held) -> Result<Stat, Unread> {
        self.parse(file, held, Stat::parse)
    }

    /// The `stat` of a process that is not being followed.
    pub fn glance(&mut self, pid: Pid) -> Result<Stat, Unread> {
        self.stat(ProcFile::Process(pid, "stat"), &mut Held::default())
    }

    /// The CPU time of a process whose `stat` could not be read, if `hidepid` was the cause.
    pub fn hidden_cpu_ns(&mut self, pid: Pid, fault: Unread) -> Option<i64> {
        let may_be_hidden =
            self.facts().hides_processes && matches!(fault, Unread::Absent | Unread::Denied);
        if may_be_hidden { self.cpu_ns(pid) } else { None }
    }

    /// The pid by which the recorder's system calls know one of its descendants.
    pub fn own_pid(&mut self, descendant: Pid) -> Option<Pid> {
        if self.facts().view != View::Foreign {
            return Some(descendant);
        }
        // `NSpid` has a pid for each nested namespace, and the recorder's is the last of its own.
        let recorder = self.facts().recorder?;
        let level = words(self.status_line(recorder, b"NSpid:")?).count().checked_sub(1)?;
        count(words(self.status_line(descendant, b"NSpid:")?).nth(level)?)
    }

    /// The last number on one line of a process's `status`.
    pub fn status_id(&mut self, pid: Pid, key: &[u8]) -> Option<Pid> {
        count(words(self.status_line(pid, key)?).last()?)
    }

    fn status_line(&mut self, pid: Pid, key: &[u8]) -> Option<&[u8]> {
        line_after(self.read(ProcFile::Process(pid, "status"), &mut Held::default()).ok()?, key)
    }
}
