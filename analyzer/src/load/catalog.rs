//! Finding the recordings in a file, a folder or stdin, and where each one's segments lie.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use indexmap::IndexMap;
use rayon::prelude::*;
use tachograph_schema::{Item, Reader};
use tempfile::{NamedTempFile, TempPath};

use super::capture::Part;
use super::{Capture, Loss};

/// A file that can be read more than once.
pub(super) struct Store {
    pub name: String,
    pub path: PathBuf,
    /// What came through a pipe is kept on disk, so that memory does not grow with it.
    _copy: Option<TempPath>,
}

impl Store {
    fn new(path: &Path) -> Result<Store> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "stdin".to_owned() } else { path.display().to_string() };
        if !is_stdin && fs::metadata(path)?.is_file() {
            return Ok(Store { name, path: path.to_owned(), _copy: None });
        }
        let mut copy = NamedTempFile::new().context("cannot make a temporary copy")?;
        let input: Box<dyn io::Read> =
            if is_stdin { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        // Copying through a reader stops at a foreign input, which may have no end.
        Reader::new(Tee { input, copy: &mut copy }).try_for_each(|item| item.map(drop))?;
        let copy = copy.into_temp_path();
        Ok(Store { name, path: copy.to_path_buf(), _copy: Some(copy) })
    }
}

struct Tee<'a> {
    input: Box<dyn io::Read>,
    copy: &'a mut dyn io::Write,
}

impl io::Read for Tee<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        self.copy.write_all(&buffer[..length])?;
        Ok(length)
    }
}

/// The recordings in a file, in a folder's `.tacho` files, or on stdin for `-`. Never none.
pub fn open(path: &Path) -> Result<Vec<Capture>> {
    if !path.is_dir() {
        return open_files(&[path.to_owned()]);
    }
    let files = capture_files(path)?;
    if files.is_empty() {
        bail!("{} has no .tacho files in it", path.display());
    }
    open_files(&files)
}

/// The `.tacho` files directly in a folder, by name.
pub fn capture_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.collect::<io::Result<Vec<_>>>());
    let entries = entries.with_context(|| format!("cannot read {}", folder.display()))?;
    let is_capture = |path: &PathBuf| {
        path.extension().is_some_and(|end| end.eq_ignore_ascii_case("tacho")) && !path.is_dir()
    };
    let mut files: Vec<_> = entries.iter().map(|entry| entry.path()).filter(is_capture).collect();
    files.sort();
    Ok(files)
}

/// The recordings in these files, in the order they first appear. Never none.
///
/// A file of no use is an error if it is the only kind there is. Otherwise nobody can tell
/// whose it was, so it is a loss of the recording before it.
pub fn open_files(files: &[PathBuf]) -> Result<Vec<Capture>> {
    let indexes: Vec<Result<Index>> = files.par_iter().map(|file| index(file)).collect();
    let mut recordings = IndexMap::<u64, Index>::new();
    let mut unclaimed = Vec::new();
    let mut first_error = None;
    let mut current = None;
    for (file, index) in files.iter().zip(indexes) {
        let found = index.unwrap_or_else(|error| {
            let file =
                if file == Path::new("-") { "stdin".into() } else { file.display().to_string() };
            let loss = Loss::File { file: file.clone(), cause: format!("{error:#}") };
            first_error.get_or_insert(error.context(format!("cannot read {file}")));
            vec![Found::Loss(loss)]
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
    Loss(Loss),
}

impl Found {
    fn recording(&self) -> Option<u64> {
        match self {
            Found::Part(id, _) => Some(*id),
            Found::Loss(_) => None,
        }
    }
}

type Index = Vec<Found>;

/// Has at least one part.
fn index(path: &Path) -> Result<Index> {
    let store = Arc::new(Store::new(path)?);
    let mut index = Index::new();
    for item in Reader::new(File::open(&store.path)?) {
        match item {
            Ok(Item::Segment(stored)) => {
                index.push(Found::Part(stored.recording(), Part::new(&store, &stored)));
            }
            Ok(Item::Damage(damage)) => {
                let (file, bytes, fault) = (store.name.clone(), damage.bytes, damage.fault);
                index.push(Found::Loss(Loss::Bytes { file, bytes, fault }));
            }
            Ok(_) => {}
            Err(error) => return Err(error.into()),
        }
    }
    match index.as_slice() {
        [Found::Loss(loss)] => bail!("no samples in it are whole: {loss}"),
        _ => Ok(index),
    }
}

fn assemble(id: u64, found: Index) -> Result<Capture> {
    let (mut parts, mut losses) = (Vec::new(), Vec::new());
    for found in found {
        match found {
            Found::Part(_, part) => parts.push(part),
            Found::Loss(loss) => losses.push(loss),
        }
    }
    Capture::new(id, parts, losses)
}
