//! Finds the captures under the given paths, and groups them into work units.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, File};
use std::path::{Component, Path, PathBuf};

use anyhow::{Error, Result, anyhow};
use rayon::prelude::*;
use tachograph_schema::{Item, Reader};
use walkdir::WalkDir;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::shard::WorkUnitKey;
use crate::load::has_capture_extension;

#[derive(Default)]
pub struct BatchInputs {
    pub files: BTreeSet<PathBuf>,
    /// The subset of `files` that the user named directly, rather than through a folder.
    pub named: BTreeSet<PathBuf>,
    /// Errors for the paths that could not be read.
    pub errors: Vec<Error>,
}

impl BatchInputs {
    /// Finds each named file, and the `.tacho` files at any depth in each folder.
    pub fn find(paths: &[PathBuf]) -> Self {
        let mut inputs = BatchInputs::default();
        let mut folders = FolderPathDeduplicator::default();
        for found in paths.iter().flat_map(|path| WalkDir::new(path).sort_by_file_name()) {
            let is_named = found.as_ref().is_ok_and(|entry| entry.depth() == 0);
            match found.map_err(cannot_list).and_then(|entry| folders.capture_at(&entry)) {
                Ok(file) => {
                    inputs.named.extend(file.clone().filter(|_| is_named));
                    inputs.files.extend(file);
                }
                Err(error) => inputs.errors.push(error),
            }
        }
        inputs
    }

    /// Files that are in one folder and start with the same recording form one work unit. Only
    /// the start of each file is read, since every shard does this for every file.
    pub fn group(&self) -> BTreeMap<WorkUnitKey, Vec<PathBuf>> {
        let keyed: Vec<_> = self.files.par_iter().map(|file| (key(file), file)).collect();
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (key, file) in keyed {
            groups.entry(key).or_default().push(file.clone());
        }
        groups
    }
}

fn cannot_list(error: walkdir::Error) -> Error {
    match (error.path(), error.io_error()) {
        (Some(path), Some(cause)) => anyhow!("cannot read {}: {cause}", path.display()),
        _ => error.into(),
    }
}

/// Keeps one spelling of each folder, so that a file counts once however often it is named. The
/// user's spelling is kept, because a checkout's real path differs between CI machines.
#[derive(Default)]
struct FolderPathDeduplicator {
    by_spelling: HashMap<PathBuf, PathBuf>,
    by_real_path: HashMap<PathBuf, PathBuf>,
}

impl FolderPathDeduplicator {
    fn capture_at(&mut self, entry: &walkdir::DirEntry) -> Result<Option<PathBuf>> {
        let path = entry.path();
        let is_wanted = entry.depth() == 0 || has_capture_extension(path);
        if !is_wanted || (!entry.file_type().is_file() && path.is_dir()) {
            return Ok(None);
        }
        if !entry.file_type().is_file() && !path.is_file() {
            return Err(anyhow!("cannot read {}: it is not a regular file", path.display()));
        }
        let folder = path.parent().unwrap_or(Path::new(""));
        let spelling = self.by_spelling.entry(folder.to_owned()).or_insert_with(|| {
            let plain: PathBuf = folder.components().filter(|c| *c != Component::CurDir).collect();
            let real = fs::canonicalize(Path::new(".").join(folder));
            self.by_real_path.entry(real.unwrap_or_else(|_| plain.clone())).or_insert(plain).clone()
        });
        Ok(Some(spelling.join(entry.file_name())))
    }
}

/// A file without a recording is a work unit of its own, and fails in the shard that owns it.
fn key(file: &Path) -> WorkUnitKey {
    let (path, seed) = match first_recording(file) {
        Some(recording) => (file.parent().unwrap_or(file), recording),
        None => (file, 0),
    };
    WorkUnitKey(xxh3_64_with_seed(path.as_os_str().as_encoded_bytes(), seed))
}

fn first_recording(file: &Path) -> Option<u64> {
    Reader::new(File::open(file).ok()?).map_while(Result::ok).find_map(|item| match item {
        Item::Segment(stored) => Some(stored.recording()),
        _ => None,
    })
}
