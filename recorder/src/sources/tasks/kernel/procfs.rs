//! Implements [`Kernel`] on a real /proc, or on a folder that simulates one.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

use rustix::fs::{Mode, OFlags, RawDir};
use rustix::process::Resource;

use super::{
    Kernel, ProcFile, ProcReadError, ProcfsInfo, ProcfsKind, dma_buf, hides_processes, last_pid,
};
use crate::os;
use crate::os::clock::{KernelClock, TimeSource};
use crate::os::file_system::FileSystem;
use crate::os::kernel_file::{self, count, reread, words};
use crate::sources::tasks::Pid;

/// The descriptors that are left for other sources, the output and uncached files.
const RESERVED_DESCRIPTORS: u64 = 128;
/// Each open file pins a page of kernel memory.
const MAX_CACHED_FDS: u64 = 4096;
/// Listing takes about a microsecond for each descriptor, during which nothing else is sampled.
const MAX_LISTED_DESCRIPTORS: i64 = 16_384;

/// A slot that keeps a file's descriptor open between reads, which halves the cost of a read.
///
/// A file stays open from its second read onwards, so that the limited descriptors go to busy tasks
/// rather than to idle or short-lived ones.
#[derive(Default)]
pub struct CachedFd {
    open: Option<(File, FdBudget)>,
    keep_open: bool,
}

/// The number of additional descriptors that may be cached.
type FdBudget = Rc<Cell<u64>>;

impl CachedFd {
    /// Creates a slot that keeps its file open from the first read.
    pub fn from_first_read() -> Self {
        CachedFd { open: None, keep_open: true }
    }
}

impl Drop for CachedFd {
    fn drop(&mut self) {
        if let Some((_, budget)) = &self.open {
            budget.set(budget.get() + 1);
        }
    }
}

/// Whether `root` is a real /proc that has the same pids as the recorder's system calls use.
pub fn has_own_pids(root: &Path) -> bool {
    FileSystem::at(root) == Some(FileSystem::Proc)
        && recorder_pid(root) == Some(std::process::id() as Pid)
}

fn recorder_pid(root: &Path) -> Option<Pid> {
    id(fs::read_link(root.join("self")).ok()?.as_os_str().as_bytes())
}

pub struct MountedProcfs {
    procfs_info: ProcfsInfo,
    budget: FdBudget,
    /// A reusable path buffer. Its first `root_length` bytes are the root folder.
    path: Vec<u8>,
    root_length: usize,
    text: Vec<u8>,
}

impl MountedProcfs {
    pub fn open(root: &Path) -> io::Result<Self> {
        fs::read_dir(root)?;
        let recorder = recorder_pid(root);
        let kind = if FileSystem::at(root) != Some(FileSystem::Proc) {
            ProcfsKind::Simulated
        } else if recorder == Some(std::process::id() as Pid) {
            ProcfsKind::OwnNamespace
        } else {
            ProcfsKind::ForeignNamespace
        };
        let any_process = root.join(if recorder.is_some() { "self" } else { "1" });
        let is_nonzero = |text: Vec<u8>| words(&text).any(|word| word != b"0");
        let procfs_info = ProcfsInfo {
            kind,
            recorder: recorder.filter(|_| kind != ProcfsKind::Simulated),
            schedstat: kind == ProcfsKind::Simulated
                || fs::read(any_process.join("schedstat")).is_ok_and(is_nonzero),
            wchan: kind == ProcfsKind::Simulated || any_process.join("wchan").exists(),
            counts_descriptors: kind != ProcfsKind::Simulated
                && fs::metadata(any_process.join("fd")).is_ok_and(|folder| folder.len() > 0),
            // `loadavg` shows the last pid of the reader's namespace, whichever /proc it is in.
            has_last_pid: kind == ProcfsKind::OwnNamespace
                && last_pid_advances(&root.join("loadavg")),
            hides_processes: kind != ProcfsKind::Simulated && hides_processes(root),
            tick_us: kernel_file::tick_us(),
            page_kib: kernel_file::page_kib(),
        };
        let limit = rustix::process::getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let budget = match kind {
            // A cached descriptor would still return the old text after a new file is renamed into
            // place.
            ProcfsKind::Simulated => 0,
            _ => limit.saturating_sub(RESERVED_DESCRIPTORS).min(MAX_CACHED_FDS),
        };
        let path = [root.as_os_str().as_bytes(), b"/"].concat();
        let (budget, root_length) = (Rc::new(Cell::new(budget)), path.len());
        Ok(MountedProcfs { procfs_info, budget, path, root_length, text: Vec::new() })
    }

    fn path_below(&mut self, name: std::fmt::Arguments) -> io::Result<&[u8]> {
        self.path.truncate(self.root_length);
        self.path.write_fmt(name)?;
        Ok(&self.path)
    }

    fn open_below(&mut self, name: std::fmt::Arguments, flags: OFlags) -> io::Result<OwnedFd> {
        // A simulated /proc may contain a FIFO, on which a blocking open would wait.
        let flags = flags | OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
        Ok(rustix::fs::open(self.path_below(name)?, flags, Mode::empty())?)
    }
}

impl Kernel for MountedProcfs {
    fn procfs_info(&self) -> ProcfsInfo {
        self.procfs_info
    }

    fn read(&mut self, file: ProcFile, cached: &mut CachedFd) -> io::Result<&[u8]> {
        if let Some((open, _)) = &cached.open {
            return reread(open, &mut self.text);
        }
        let opened = File::from(self.open_below(format_args!("{file}"), OFlags::empty())?);
        let text = reread(&opened, &mut self.text)?;
        if std::mem::replace(&mut cached.keep_open, true) && self.budget.get() > 0 {
            self.budget.set(self.budget.get() - 1);
            cached.open = Some((opened, self.budget.clone()));
        }
        Ok(text)
    }

    fn list(&mut self, threads_of: Option<Pid>, ids: &mut Vec<Pid>) -> io::Result<()> {
        ids.clear();
        let folder = match threads_of {
            Some(pid) => self.open_below(format_args!("{pid}/task"), OFlags::DIRECTORY)?,
            None => self.open_below(format_args!(""), OFlags::DIRECTORY)?,
        };
        let mut buffer = [MaybeUninit::uninit(); 8192];
        let mut entries = RawDir::new(folder, &mut buffer);
        while let Some(entry) = entries.next() {
            ids.extend(id(entry?.file_name().to_bytes()));
        }
        Ok(())
    }

    fn count_descriptors(&mut self, folder: ProcFile) -> Result<i64, ProcReadError> {
        if self.procfs_info.counts_descriptors {
            let status = rustix::fs::stat(self.path_below(format_args!("{folder}"))?);
            return Ok(status.map_err(io::Error::from)?.st_size as i64);
        }
        let folder = self.open_below(format_args!("{folder}"), OFlags::DIRECTORY)?;
        let mut buffer = [MaybeUninit::uninit(); 8192];
        let mut entries = RawDir::new(folder, &mut buffer);
        let mut listed = 0;
        while let Some(entry) = entries.next() {
            listed += i64::from(
                !entry.map_err(io::Error::from)?.file_name().to_bytes().starts_with(b"."),
            );
            if listed > MAX_LISTED_DESCRIPTORS {
                return Err(ProcReadError::TooManyEntries);
            }
        }
        Ok(listed)
    }

    fn dma_buf_bytes(&mut self, folder: ProcFile) -> Result<i64, ProcReadError> {
        let folder = self.open_below(format_args!("{folder}"), OFlags::DIRECTORY)?;
        dma_buf::total_bytes(folder.as_fd(), &mut self.text)
    }

    fn cpu_ns(&mut self, pid: Pid) -> Option<i64> {
        if self.procfs_info.kind == ProcfsKind::OwnNamespace {
            os::process_cpu_ns(pid)
        } else {
            None
        }
    }

    fn session(&mut self, pid: Pid) -> Option<Pid> {
        if self.procfs_info.kind == ProcfsKind::OwnNamespace { os::session_id(pid) } else { None }
    }

    fn suspended_us(&self) -> Option<i64> {
        let moment = KernelClock.read_all();
        (self.procfs_info.kind != ProcfsKind::Simulated).then_some(moment.boot_us - moment.now_us)
    }
}

/// Returns whether `loadavg` is the kernel's own file, and its last pid changes when a thread
/// starts. gVisor always shows 0, and lxcfs mounts a file over it that lags by seconds.
fn last_pid_advances(loadavg: &Path) -> bool {
    if FileSystem::at(loadavg) != Some(FileSystem::Proc) {
        return false;
    }
    let read = || last_pid(&fs::read(loadavg).ok()?);
    let before = read();
    let started = os::spawn_thread("probe", None, Box::new(|| ()));
    started.is_ok_and(|thread| thread.join().is_ok()) && read() != before
}

fn id(name: &[u8]) -> Option<Pid> {
    count(name).filter(|&id| id > 0)
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn listing_descriptors_agrees_with_the_size_of_their_folder() {
        let mut shell = Command::new("sh")
            .args(["-c", "exec 7</dev/null 9</dev/null; echo; read line"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        io::Read::read_exact(shell.stdout.as_mut().unwrap(), &mut [0]).unwrap();
        let expected = fs::read_dir(format!("/proc/{}/fd", shell.id())).unwrap().count() as i64;
        let folder = ProcFile::Process(shell.id() as Pid, "fd");
        let mut procfs = MountedProcfs::open(Path::new("/proc")).unwrap();
        assert!(expected >= 5);
        assert_eq!(procfs.count_descriptors(folder), Ok(expected));
        procfs.procfs_info.counts_descriptors = false;
        assert_eq!(procfs.count_descriptors(folder), Ok(expected));
        shell.wait().unwrap();
    }
}
