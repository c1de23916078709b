//! Finding the recordings in a file, a folder or stdin, and where each one's segments lie.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use rayon::prelude::*;
use tachograph_schema::{Damage, Error, Item, Reader};

use super::part::Part;
use super::store::{CopyError, Store};
use super::{Capture, DataLoss};
use crate::input;

/// The recordings in files, in folders' `.tacho` files, or on stdin for `-`. Never none, and each
/// is there once however often it is named.
pub fn open(paths: &[impl AsRef<Path>]) -> Result<Vec<Capture>> {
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
    let captures = open_files(&files, &paths)?;
    // In a folder, a file of no use is a lost run. Named by itself, it is a mistake.
    for loss in captures.iter().flat_map(|capture| &capture.losses) {
        if let DataLoss::UnreadableFile { file, cause } = loss
            && paths.iter().any(|path| input::name(path) == *file)
        {
            bail!("cannot read {file}: {cause}");
        }
    }
    Ok(captures)
}

/// The `.tacho` files directly in a folder, by name.
pub(super) fn capture_files(folder: &Path) -> Result<Vec<PathBuf>> {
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

/// The recordings in these files, in the order they first appear. Never none.
///
/// A file of no use is an error if it is the only kind there is. Otherwise nobody can tell
/// whose it was, so it is a loss of the recording before it.
///
/// `named` is what the user gave. A rotated file that is among those may well have a successor
/// elsewhere. One that was the last in its folder was the last before a crash.
pub fn open_files(files: &[PathBuf], named: &[PathBuf]) -> Result<Vec<Capture>> {
    let read = |file: &PathBuf| {
        let store = Store::new(file)?;
        store.fill()?;
        index(&Arc::new(store))
    };
    let indexes = files.par_iter().map(|file| (input::name(file), read(file))).collect();
    let mut captures = recordings(indexes)?;
    for capture in captures.iter_mut().filter(|capture| capture.continues_in_later_file()) {
        if !named.iter().any(|path| is_same_file(path, capture.last_file())) {
            capture.losses.push(DataLoss::MissingEnd { after: capture.span.to });
        }
    }
    Ok(captures)
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    a == b || matches!((a.canonicalize(), b.canonicalize()), (Ok(a), Ok(b)) if a == b)
}

pub(super) fn open_store(store: &Arc<Store>) -> Result<Vec<Capture>> {
    recordings(vec![(store.name.clone(), index(store))])
}

/// Sorts what was found in each named file by recording.
fn recordings(indexes: Vec<(String, Result<Index>)>) -> Result<Vec<Capture>> {
    let mut recordings = IndexMap::<u64, Index>::new();
    let mut unclaimed = Vec::new();
    let mut first_error = None;
    let mut current = None;
    for (file, index) in indexes {
        let index = match index {
            Err(error) if error.is::<CopyError>() => return Err(error),
            index => index,
        };
        let found = index.unwrap_or_else(|error| {
            let loss = DataLoss::UnreadableFile { file: file.clone(), cause: format!("{error:#}") };
            first_error.get_or_insert(error.context(format!("cannot read {file}")));
            vec![Found::DataLoss(loss)]
        });
        // Damage at the start of a file belongs with what follows it.
        current = found.iter().find_map(Found::recording).or(current);
        for found in found {
            current = found.recording().or(current);
            unclaimed.push(found);
            if let Some(id) = current {
                recordings.entry(id).or_default().append(&mut unclaimed);
            }
        }
    }
    match first_error {
        Some(error) if recordings.is_empty() => Err(error),
        _ => Vec::from_iter(recordings)
            .into_par_iter()
            .map(|(id, found)| assemble(id, found))
            .collect(),
    }
}

enum Found {
    Part(u64, Part),
    DataLoss(DataLoss),
}

impl Found {
    fn recording(&self) -> Option<u64> {
        match self {
            Found::Part(id, _) => Some(*id),
            Found::DataLoss(_) => None,
        }
    }
}

type Index = Vec<Found>;

/// Has at least one part.
fn index(store: &Arc<Store>) -> Result<Index> {
    let found = |item: Result<Item, Error>| {
        Ok(match item? {
            Item::Segment(stored) => {
                Some(Found::Part(stored.recording(), Part::new(store, &stored)))
            }
            Item::Damage(Damage { bytes, fault, .. }) => {
                Some(Found::DataLoss(DataLoss::DamagedBytes {
                    file: store.name.clone(),
                    bytes,
                    fault,
                }))
            }
            _ => None,
        })
    };
    let index: Index = store.read_from(0, |file| {
        Reader::new(file).map(found).filter_map(Result::transpose).collect()
    })?;
    match index.as_slice() {
        [Found::DataLoss(loss)] => bail!("no samples in it are whole: {loss}"),
        _ => Ok(index),
    }
}

fn assemble(id: u64, found: Index) -> Result<Capture> {
    let (mut parts, mut losses) = (Vec::new(), Vec::new());
    for found in found {
        match found {
            Found::Part(_, part) => parts.push(part),
            Found::DataLoss(loss) => losses.push(loss),
        }
    }
    Capture::new(id, parts, losses)
}
