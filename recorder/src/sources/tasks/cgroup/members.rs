//! The processes in a cgroup and in those below it.

use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use rustix::fs::{CWD, FileType, Mode, OFlags, RawDir};

use crate::os::kernel_file::{count, words};
use crate::sources::tasks::Pid;

const MAX_DEPTH: u32 = 16;
/// Room for every pid that a kernel can have.
const MAX_BYTES: u64 = 32 << 20;

pub struct CgroupProcessLister {
    folder: PathBuf,
    text: Vec<u8>,
}

impl CgroupProcessLister {
    pub fn new(folder: PathBuf) -> Self {
        CgroupProcessLister { folder, text: Vec::new() }
    }

    /// Adds them all to `pids`, or fails and adds none. The folder is found afresh each time,
    /// since a service gets a new one when it restarts.
    pub fn list(&mut self, pids: &mut Vec<Pid>) -> io::Result<()> {
        self.text.clear();
        let folder = open(CWD, &*self.folder, OFlags::DIRECTORY)?;
        read_procs_files(folder.as_fd(), MAX_DEPTH, &mut self.text)?;
        // A process outside our pid namespace is listed as 0.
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
            // One may be removed as we read. A threaded one refuses, and its parent lists for it.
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
