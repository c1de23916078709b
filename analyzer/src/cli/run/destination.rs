//! The file or folder that a run's captures go to, and which of its captures are that run's.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::load;

pub struct Destination {
    pub path: PathBuf,
    pub may_replace: bool,
    before: HashMap<PathBuf, SystemTime>,
}

impl Destination {
    pub fn new(path: PathBuf, may_replace: bool) -> Self {
        Destination { before: captures(&path), path, may_replace }
    }

    /// The captures that have been written since [`new`](Self::new), in order. A folder may hold
    /// others, and a run that never started leaves an earlier capture in place.
    pub fn new_captures(&self) -> Vec<PathBuf> {
        let mut now = captures(&self.path);
        now.retain(|path, written| self.before.get(path) != Some(written));
        let mut paths = Vec::from_iter(now.into_keys());
        // Of two numbers, the one with more digits is the later.
        paths.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
        paths
    }
}

/// The file or the folder's captures, each with the time when it was written. Empty files are left
/// out.
pub fn captures(path: &Path) -> HashMap<PathBuf, SystemTime> {
    let files = if path.is_dir() {
        load::capture_files(path).unwrap_or_default()
    } else {
        vec![path.into()]
    };
    let with_time = |file| {
        let metadata = fs::metadata(&file).ok().filter(|it| it.is_file() && it.len() > 0)?;
        Some((file, metadata.modified().ok()?))
    };
    files.into_iter().filter_map(with_time).collect()
}
