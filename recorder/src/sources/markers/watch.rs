//! Waking the recorder with inotify when a file is written. A watch slows each write that it
//! reports, so it is used only while writes are rare.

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
/// The events that are needed to count the programs that write to a file, or to the files in a
/// folder.
pub const WRITERS: WatchFlags = WatchFlags::MODIFY.union(WatchFlags::CLOSE_WRITE);
/// A folder's new files.
pub const NEW_FILES: WatchFlags = WatchFlags::CREATE.union(WatchFlags::MOVED_TO);

/// Allows an action at most 20 times a second.
#[derive(Default)]
pub struct RateLimiter {
    window_end_us: i64,
    left: u8,
}

impl RateLimiter {
    pub fn has_capacity(&self, now_us: i64) -> bool {
        self.left > 0 || now_us >= self.window_end_us
    }

    pub fn try_acquire(&mut self, now_us: i64) -> bool {
        if now_us >= self.window_end_us {
            *self = RateLimiter { window_end_us: now_us + 1_000_000, left: 20 };
        }
        self.left.checked_sub(1).map(|left| self.left = left).is_some()
    }
}

pub struct FileWatcher {
    /// Each user may have only a limited number of inotify instances. Without one, the files are
    /// polled.
    inotify: Option<OwnedFd>,
    watches: Vec<(i32, PathBuf)>,
}

impl FileWatcher {
    pub fn new() -> Self {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        FileWatcher { inotify, watches: Vec::new() }
    }

    /// The descriptor is readable once a watched event has happened.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.inotify.as_ref().filter(|_| !self.watches.is_empty()).map(AsFd::as_fd)
    }

    /// Watches a file for some events, and optionally its folder for others. Returns false if any
    /// of the events would go unreported.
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
            // If the file is gone, the kernel has already removed the watch.
            let _ = inotify::remove_watch(inotify, watch);
        }
        self.read_events(|_, _| ());
    }

    /// Calls `each` with the path and the kind of each queued event, up to one buffer of them.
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
