//! Being woken by writes, for as long as they are rare. A watch slows each write that it reports.

use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

/// Writes to a file, and its deletion or renaming.
pub const WRITES: WatchFlags =
    WatchFlags::MODIFY.union(WatchFlags::ATTRIB).union(WatchFlags::MOVE_SELF);
/// Enough to count the programs that write to a file, or to those in a folder.
pub const WRITERS: WatchFlags = WatchFlags::MODIFY.union(WatchFlags::CLOSE_WRITE);
/// A folder's new files.
pub const NEW_FILES: WatchFlags = WatchFlags::CREATE.union(WatchFlags::MOVED_TO);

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
    watches: Vec<(i32, PathBuf)>,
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

    /// Watches a file for some events, and its folder for any others. False if something would go
    /// unreported.
    pub fn add(&mut self, path: &Path, of_file: WatchFlags, of_folder: Option<WatchFlags>) -> bool {
        let Some(inotify) = &self.inotify else { return false };
        let mut add = |path: &Path, flags| {
            let watch = inotify::add_watch(inotify, path, flags)?;
            if !self.watches.iter().any(|&(known, _)| known == watch) {
                self.watches.push((watch, path.to_owned()));
            }
            Ok(())
        };
        match path.parent().zip(of_folder) {
            Some((folder, flags)) => {
                add(folder, flags).is_ok()
                    && matches!(add(path, of_file), Ok(()) | Err(Errno::NOENT))
            }
            None => add(path, of_file).is_ok(),
        }
    }

    pub fn len(&self) -> usize {
        self.watches.len()
    }

    pub fn clear(&mut self) {
        let Some(inotify) = self.inotify.as_ref().filter(|_| !self.watches.is_empty()) else {
            return;
        };
        for (watch, _) in self.watches.drain(..) {
            // The kernel has dropped it already if its file is gone.
            let _ = inotify::remove_watch(inotify, watch);
        }
        self.read_events(|_, _| ());
    }

    /// Gives the path and the kind of each waiting event, up to one buffer of them.
    pub fn read_events(&self, mut each: impl FnMut(&Path, ReadFlags)) {
        let Some(inotify) = &self.inotify else { return };
        let mut buffer = [MaybeUninit::uninit(); 2048];
        let mut events = inotify::Reader::new(inotify, &mut buffer);
        while let Ok(event) = events.next() {
            if let Some((_, path)) = self.watches.iter().find(|&&(watch, _)| watch == event.wd()) {
                match event.file_name() {
                    Some(name) => {
                        each(&path.join(OsStr::from_bytes(name.to_bytes())), event.events())
                    }
                    None => each(path, event.events()),
                }
            }
            if events.is_buffer_empty() {
                break;
            }
        }
    }
}
