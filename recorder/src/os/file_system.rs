//! What kind of file system a file is on: one of the kernel's own or an ordinary one, and whether
//! code can run from it.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::ptr;

use rustix::fs::StatFs;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileSystem {
    Proc,
    Sys,
    Debug,
    Cgroup2,
    Ordinary,
}

impl FileSystem {
    /// The file system that holds `path`, if the path exists.
    pub fn at(path: &Path) -> Option<Self> {
        rustix::fs::statfs(path).ok().map(Self::from)
    }

    pub fn of(file: &File) -> Option<Self> {
        rustix::fs::fstatfs(file).ok().map(Self::from)
    }
}

impl From<StatFs> for FileSystem {
    /// The numbers are from the kernel's `magic.h`.
    fn from(stats: StatFs) -> Self {
        match stats.f_type as u32 {
            0x9fa0 => FileSystem::Proc,
            0x6265_6572 => FileSystem::Sys,
            0x6462_6720 => FileSystem::Debug,
            0x6367_7270 => FileSystem::Cgroup2,
            _ => FileSystem::Ordinary,
        }
    }
}

/// Whether the dynamic loader could map a file. A `noexec` mount or a security module may forbid it.
pub fn can_map_as_code(file: &File) -> bool {
    let access = libc::PROT_READ | libc::PROT_EXEC;
    // SAFETY: the kernel picks an unused address, and the mapping is removed without being used.
    unsafe {
        let page = libc::mmap(ptr::null_mut(), 1, access, libc::MAP_PRIVATE, file.as_raw_fd(), 0);
        page != libc::MAP_FAILED && libc::munmap(page, 1) == 0
    }
}
