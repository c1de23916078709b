//! Finds the recordings in files, folders or stdin, and indexes their segments.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use rayon::prelude::*;
use tachograph_schema::{Damage, Error, Item, Reader};

use super::capture::{Capture, CaptureFile, DataLoss, SegmentRef, StreamCopyError};
use crate::input;
use crate::progress::{Progress, Total};

/// Opens the recordings in files, in the `.tacho` files of folders, or on stdin for `-`. The result
/// has at least one recording, and has each recording once however often it is named.
pub fn open(paths: &[impl AsRef<Path>]) -> Result<Vec<Capture>> {
    Indexer::default().open(paths)
}

/// Opens the recordings in these files, in the order in which they first appear. The result has at
/// least one recording.
///
/// An unusable file is an error if no file is usable. Otherwise its recording cannot be known, so
/// it counts as data loss in the recording before it.
///
/// `named` holds the paths that the user gave. A rotated file among those may have a successor
/// elsewhere, but a rotated file that is the last in its folder was the last before a crash.
///
/// A single recording holds one decoded segment until it is loaded, so load it before opening more.
pub fn open_files(files: &[PathBuf], named: &[PathBuf]) -> Result<Vec<Capture>> {
    Indexer { is_loaded_next: true, ..Indexer::default() }.open_files(files, named)
}

/// Indexes files. When a file is opened again, only its last segment and what follows are scanned.
#[derive(Default)]
pub(super) struct Indexer {
    previous: HashMap<PathBuf, FileIndex>,
    /// Whether the caller loads what it has opened before it opens more.
    is_loaded_next: bool,
}

impl Indexer {
    pub fn open(&mut self, paths: &[impl AsRef<Path>]) -> Result<Vec<Capture>> {
        let paths: Vec<PathBuf> = paths.iter().map(|path| path.as_ref().to_owned()).collect();
        let mut files = Vec::new();
        for path in &paths {
            if input::is_stdin(path) || !path.is_dir() {
                files.push(path.clone());
            } else {
                let inside = capture_files(path)?;
                ensure!(!inside.is_empty(), "{} has no .tacho files in it", path.display());
                files.extend(inside);
            }
        }
        let captures = self.open_files(&files, &paths)?;
        // In a folder, an unusable file is a lost run. When the user names it, it is a mistake.
        for loss in captures.iter().flat_map(|capture| &capture.losses) {
            if let DataLoss::UnreadableFile { file, cause } = loss
                && paths.iter().any(|path| input::name(path) == *file)
            {
                bail!("cannot read {file}: {cause}");
            }
        }
        Ok(captures)
    }

    /// Opens the recordings in as much of a stream as has been copied.
    pub fn open_stream(&mut self, file: &Arc<CaptureFile>) -> Result<Vec<Capture>> {
        let index = self.index_file(file);
        self.remember_and_group(vec![(&file.path, index)])
    }

    fn open_files(&mut self, files: &[PathBuf], named: &[PathBuf]) -> Result<Vec<Capture>> {
        // The writer of a stream may need the terminal, as ssh does to ask for a password.
        let has_stream = files.iter().any(|path| CaptureFile::is_stream(path));
        let total = if files.len() > 1 { Total::Items(files.len() as u64) } else { Total::Unknown };
        let progress = (!has_stream).then(|| Progress::start("Opening captures", total));
        let read = |path: &PathBuf| {
            progress.iter().for_each(|progress| progress.advance(1));
            let file = CaptureFile::new(path)?;
            file.copy_stream()?;
            self.index_file(&Arc::new(file))
        };
        let indexes = files.par_iter().map(|path| (path, read(path))).collect();
        let mut captures = self.remember_and_group(indexes)?;
        for capture in captures.iter_mut().filter(|capture| capture.continues_in_later_file()) {
            if !named.iter().any(|path| is_same_file(path, capture.last_file())) {
                capture.losses.push(DataLoss::MissingEnd { after: capture.span.to });
            }
        }
        Ok(captures)
    }

    fn remember_and_group(
        &mut self,
        indexes: Vec<(&PathBuf, Result<FileIndex>)>,
    ) -> Result<Vec<Capture>> {
        self.previous = (indexes.iter())
            .filter_map(|(path, index)| Some(((*path).clone(), index.as_ref().ok()?.clone())))
            .collect();
        group_by_recording(
            indexes.into_iter().map(|(path, index)| (input::name(path), index)).collect(),
            self.is_loaded_next,
        )
    }

    /// Lists the segments and the damage in a file. A file without a whole chunk is an error.
    fn index_file(&self, file: &Arc<CaptureFile>) -> Result<FileIndex> {
        if let Some(index) =
            self.previous.get(&file.path).and_then(|known| resume_scan(file, known))
        {
            return Ok(index);
        }
        let index = scan(file, 0)?;
        match index.as_slice() {
            [IndexEntry::Loss(loss)] => bail!("no samples in it are whole: {loss}"),
            _ => Ok(index),
        }
    }
}

/// Extends an earlier index of a file. Returns `None` if the last segment that was seen is no
/// longer in its place, which means that the file was truncated or replaced.
fn resume_scan(file: &Arc<CaptureFile>, known: &[IndexEntry]) -> Option<FileIndex> {
    let last = known.iter().rposition(|item| item.recording().is_some())?;
    let IndexEntry::Segment(id, old) = &known[last] else { return None };
    let rest = scan(file, old.bytes.start).ok()?;
    let IndexEntry::Segment(new_id, new) = rest.first()? else { return None };
    let is_same = (id, old.sequence.start()) == (new_id, new.sequence.start());
    is_same.then(|| [&known[..last], &rest].concat())
}

fn scan(file: &Arc<CaptureFile>, offset: u64) -> Result<FileIndex> {
    let entry = |item: Result<Item, Error>| {
        Ok(match item? {
            Item::Segment(stored) => Some(IndexEntry::Segment(
                stored.recording(),
                SegmentRef::new(file, offset, &stored),
            )),
            Item::Damage(Damage { bytes, fault, .. }) => {
                let (file, bytes) = (file.name.clone(), offset + bytes.start..offset + bytes.end);
                Some(IndexEntry::Loss(DataLoss::DamagedBytes { file, bytes, fault }))
            }
            _ => None,
        })
    };
    file.read_from(offset, |input| {
        Reader::new(input).map(entry).filter_map(Result::transpose).collect()
    })
}

/// The `.tacho` files directly in a folder, sorted by name.
pub fn capture_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.collect::<io::Result<Vec<_>>>());
    let entries = entries.with_context(|| format!("cannot read {}", folder.display()))?;
    let is_capture = |path: &PathBuf| has_capture_extension(path) && !path.is_dir();
    let mut files: Vec<_> = entries.iter().map(|entry| entry.path()).filter(is_capture).collect();
    files.sort();
    Ok(files)
}

pub fn has_capture_extension(path: &Path) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case("tacho"))
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    a == b || matches!((a.canonicalize(), b.canonicalize()), (Ok(a), Ok(b)) if a == b)
}

/// Groups the entries of the named files by recording.
fn group_by_recording(
    indexes: Vec<(String, Result<FileIndex>)>,
    is_loaded_next: bool,
) -> Result<Vec<Capture>> {
    let mut recordings = IndexMap::<u64, FileIndex>::new();
    let mut unassigned = Vec::new();
    let mut first_error = None;
    let mut current = None;
    for (file, index) in indexes {
        let index = match index {
            Err(error) if error.is::<StreamCopyError>() => return Err(error),
            index => index,
        };
        let entries = index.unwrap_or_else(|error| {
            let loss = DataLoss::UnreadableFile { file: file.clone(), cause: format!("{error:#}") };
            first_error.get_or_insert(error.context(format!("cannot read {file}")));
            vec![IndexEntry::Loss(loss)]
        });
        // Damage at the start of a file belongs to the recording that follows it.
        current = entries.iter().find_map(IndexEntry::recording).or(current);
        for entry in entries {
            current = entry.recording().or(current);
            unassigned.push(entry);
            if let Some(id) = current {
                recordings.entry(id).or_default().append(&mut unassigned);
            }
        }
    }
    let keeps_last_segment = is_loaded_next && recordings.len() == 1;
    match first_error {
        Some(error) if recordings.is_empty() => Err(error),
        _ => Vec::from_iter(recordings)
            .into_par_iter()
            .map(|(id, entries)| build_capture(id, entries, keeps_last_segment))
            .collect(),
    }
}

#[derive(Clone)]
enum IndexEntry {
    /// A segment, with the id of its recording.
    Segment(u64, SegmentRef),
    Loss(DataLoss),
}

impl IndexEntry {
    fn recording(&self) -> Option<u64> {
        match self {
            IndexEntry::Segment(id, _) => Some(*id),
            IndexEntry::Loss(_) => None,
        }
    }
}

type FileIndex = Vec<IndexEntry>;

fn build_capture(id: u64, entries: FileIndex, keeps_last_segment: bool) -> Result<Capture> {
    let (mut segments, mut losses) = (Vec::new(), Vec::new());
    for entry in entries {
        match entry {
            IndexEntry::Segment(_, segment) => segments.push(segment),
            IndexEntry::Loss(loss) => losses.push(loss),
        }
    }
    Capture::new(id, segments, losses, keeps_last_segment)
}
