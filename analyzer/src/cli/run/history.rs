//! The folder `.tacho`, which keeps the captures of runs that were given no `-o`.
//!
//! A capture is called `[HOST-]PROGRAM-HASH-NUMBER.tacho`, and a folder of repeats has the same
//! name without the extension. The hash is of the host, `--cwd` and the command. The number counts
//! the runs of those, so their order does not depend on a clock.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xxhash_rust::xxh3::xxh3_64;

use super::destination;

pub const FOLDER: &str = ".tacho";
const MAX_LABEL_CHARS: usize = 40;

/// The runs of one command on one host.
pub struct History {
    prefix: String,
}

impl History {
    pub fn new(host: Option<&str>, folder: Option<&Path>, command: &[OsString]) -> Self {
        let folder = folder.unwrap_or(Path::new("")).as_os_str();
        let words = [folder].into_iter().chain(command.iter().map(OsString::as_os_str));
        let words = words.map(|word| word.as_encoded_bytes());
        let identity =
            Vec::from_iter([host.unwrap_or_default().as_bytes()].into_iter().chain(words));
        let hash = xxh3_64(&identity.join(&0)) as u32;
        let program = command.first().and_then(|program| Path::new(program).file_name());
        let label = format!(
            "{} {}",
            host.unwrap_or_default(),
            program.unwrap_or("system".as_ref()).display()
        );
        let label: String = label.chars().take(MAX_LABEL_CHARS).collect();
        let parts = label.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let readable =
            String::from_iter(parts.filter(|it| !it.is_empty()).map(|it| format!("{it}-")));
        History { prefix: format!("{readable}{hash:08x}-") }
    }

    /// The latest run that recorded anything.
    pub fn last(&self) -> Result<Option<PathBuf>> {
        let mut paths = self.runs()?.into_iter().rev().map(|(_, path)| path);
        Ok(paths.find(|path| !destination::captures(path).is_empty()))
    }

    /// Creates an empty file or folder for the next run, so that no other run can take its name.
    pub fn reserve(&self, is_folder: bool) -> Result<PathBuf> {
        let cannot = || format!("cannot write to {FOLDER}/: name another place with -o");
        if fs::create_dir(FOLDER).is_ok() {
            fs::write(Path::new(FOLDER).join(".gitignore"), "*\n").with_context(cannot)?;
        }
        let mut number = self.runs()?.last().map_or(0, |&(number, _)| u64::from(number));
        loop {
            number += 1;
            let extension = if is_folder { "" } else { ".tacho" };
            let path = Path::new(FOLDER).join(format!("{}{number:03}{extension}", self.prefix));
            match if is_folder { fs::create_dir(&path) } else { File::create_new(&path).map(drop) }
            {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                created => return created.map(|()| path).with_context(cannot),
            }
        }
    }

    /// Removes what [`reserve`](Self::reserve) created, for a run that recorded nothing.
    pub fn release(&self, path: &Path) {
        let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
    }

    /// The numbers and paths of the runs, in order.
    fn runs(&self) -> Result<Vec<(u32, PathBuf)>> {
        let entries = match fs::read_dir(FOLDER).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            entries => entries.with_context(|| format!("cannot list {FOLDER}/"))?,
        };
        let numbered = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            let number =
                name.strip_prefix(&self.prefix)?.trim_end_matches(".tacho").parse().ok()?;
            Some((number, entry.path()))
        };
        let mut runs = Vec::from_iter(entries.into_iter().filter_map(numbered));
        runs.sort();
        Ok(runs)
    }
}
