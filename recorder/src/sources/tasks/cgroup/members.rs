//! Lists the processes of a cgroup and of its descendant cgroups.

use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use rustix::fs::{CWD, FileType, Mode, OFlags, RawDir};

use crate::os::kernel_file::{count, words};
use crate::sources::tasks::Pid;

const MAX_DEPTH: u32 = 16;
/// This is enough for a list of every pid that a kernel can allocate.
const MAX_BYTES: u64 = 32 << 20;

/// Reads `cgroup.procs` recursively, reusing one buffer.
pub struct CgroupProcessLister {
    folder: PathBuf,
    text: Vec<u8>,
}

impl CgroupProcessLister {
    pub fn new(folder: PathBuf) -> Self {
        CgroupProcessLister { folder, text: Vec::new() }
    }

    /// Appends all the pids to `pids`, or none on failure. The folder is opened on every call,
    /// because a service gets a new cgroup when it restarts.
    pub fn list(&mut self, pids: &mut Vec<Pid>) -> io::Result<()> {
        self.text.clear();
        let folder = open(CWD, &*self.folder, OFlags::DIRECTORY)?;
        read_procs_files(folder.as_fd(), MAX_DEPTH, &mut self.text)?;
        // A process outside the recorder's pid namespace is listed as 0.
        let numbers = words(&self.text).filter_map(count::<Pid>);
        pids.extend(numbers.filter(|&pid| pid > 0));
        Ok(())
    }
}

fn read_procs_files(folder: BorrowedFd, depth: u32, text: &mut Vec<u8>) -> io::Result<()> {
    File::from(open(folder, c"cgroup.procs", OFlags::empty())?)
        .take(MAX_BYTES)
        .read_to_end(text)?;
    text.push(b'\n');
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut entries = RawDir::new(folder, &mut buffer);
    while let Some(entry) = entries.next() {
        let entry = entry?;
        let name = entry.file_name();
        if entry.file_type() == FileType::Directory && name != c"." && name != c".." && depth > 0 {
            // A child cgroup may be removed during the walk. A threaded cgroup refuses the read,
            // and its parent lists its processes instead.
            let _ = open(folder, name, OFlags::DIRECTORY)
                .and_then(|below| read_procs_files(below.as_fd(), depth - 1, text));
        }
    }
    Ok(())
}

pub fn open(
    folder: BorrowedFd,
    name: impl rustix::path::Arg,
    flags: OFlags,
) -> io::Result<OwnedFd> {
    let flags = flags | OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    Ok(rustix::fs::openat(folder, name, flags, Mode::empty())?)
}
