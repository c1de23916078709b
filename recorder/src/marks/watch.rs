//! Being woken by writes, for as long as they are rare. A watch slows each write that it reports.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::io::Errno;

/// Lets something happen 20 times in a second.
#[derive(Default)]
pub struct Allowance {
    renewal_us: i64,
    left: u8,
}

impl Allowance {
    pub fn has_any(&self, now_us: i64) -> bool {
        self.left > 0 || now_us >= self.renewal_us
    }

    pub fn take(&mut self, now_us: i64) -> bool {
        if now_us >= self.renewal_us {
            *self = Allowance { renewal_us: now_us + 1_000_000, left: 20 };
        }
        self.left.checked_sub(1).map(|left| self.left = left).is_some()
    }
}

pub struct Watch {
    /// Each user may have only so many, and without one the files are polled.
    inotify: Option<OwnedFd>,
    watches: Vec<i32>,
}

impl Watch {
    pub fn new() -> Self {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        Watch { inotify, watches: Vec::new() }
    }

    /// It is readable once something that is watched has happened.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.inotify.as_ref().filter(|_| !self.watches.is_empty()).map(AsFd::as_fd)
    }

    /// Watches for writes to a file, and if it is `replaceable` for another to take its name.
    /// False if something would go unreported.
    pub fn add(&mut self, path: &Path, replaceable: bool) -> bool {
        let Some(inotify) = &self.inotify else { return false };
        let mut add = |path, flags| {
            let watch = inotify::add_watch(inotify, path, flags)?;
            if !self.watches.contains(&watch) {
                self.watches.push(watch);
            }
            Ok(())
        };
        let folder = path.parent().filter(|_| replaceable);
        folder.is_none_or(|folder| add(folder, WatchFlags::CREATE | WatchFlags::MOVED_TO).is_ok())
            && matches!(add(path, WatchFlags::MODIFY), Ok(()) | Err(Errno::NOENT))
    }

    pub fn len(&self) -> usize {
        self.watches.len()
    }

    pub fn clear(&mut self) {
        let Some(inotify) = self.inotify.as_ref().filter(|_| !self.watches.is_empty()) else {
            return;
        };
        for watch in self.watches.drain(..) {
            // The kernel has dropped it already if its file is gone.
            let _ = inotify::remove_watch(inotify, watch);
        }
        self.acknowledge();
    }

    /// Which events they were does not matter, since every file is looked at.
    pub fn acknowledge(&self) {
        if let Some(inotify) = &self.inotify {
            let _ = rustix::io::read(inotify, &mut [0; 1024]);
        }
    }
}
