//! Distinguishing the kernel's own files from ordinary files that simulate them.

use std::fs::File;
use std::path::Path;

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
