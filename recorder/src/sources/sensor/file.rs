//! Reads sensors' files and lists their folders. A kernel file stays open between reads, whereas a
//! simulated file is opened each time.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Resource, getrlimit};

use crate::os::file_system::FileSystem;
use crate::os::kernel_file::{MAX_BYTES, integer};

/// The kernel returns a table one page at a time, less the row that did not fit. No row is half a
/// page long, so a read shorter than this has reached the end.
const SHORT_READ_BYTES: usize = 2048;

/// The file of a sensor, which may be at one of several paths.
#[derive(Default)]
pub struct SensorFile {
    paths: Vec<PathBuf>,
    /// The index of the path that was last opened, or that failed with the most informative error.
    chosen: usize,
    cached: Option<File>,
}

impl SensorFile {
    pub(super) fn new(path: PathBuf) -> Self {
        SensorFile { paths: vec![path], ..Self::default() }
    }

    pub(super) fn add_path(&mut self, path: PathBuf) {
        self.paths.push(path);
    }

    pub fn path(&self) -> &Path {
        self.paths.get(self.chosen).map_or(Path::new(""), PathBuf::as_path)
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.paths == other.paths
    }

    /// Reads the whole file into `buffer`, which is reused. `flags` are passed to `open`.
    pub fn read<'a>(&mut self, flags: OFlags, buffer: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
        // A cached file is closed when a read fails, because its device may return as a new one.
        let length = match self.cached.take() {
            Some(file) => self.read_and_cache(file, buffer)?,
            None => match self.open(flags)? {
                file if is_kernel_file(&file) && may_cache(&file) => {
                    self.read_and_cache(file, buffer)?
                }
                file => read_once(&file, buffer)?,
            },
        };
        Ok(&buffer[..length])
    }

    fn read_and_cache(&mut self, file: File, buffer: &mut Vec<u8>) -> io::Result<usize> {
        let read = |space: &mut [u8], at| Ok(rustix::io::pread(&file, space, at)?);
        let length = read_until_short(buffer, SHORT_READ_BYTES, read)?;
        self.cached = Some(file);
        Ok(length)
    }

    fn open(&mut self, flags: OFlags) -> io::Result<File> {
        let mut failure = (0, io::Error::from(io::ErrorKind::NotFound));
        for (index, path) in self.paths.iter().enumerate() {
            match open(path, flags) {
                Ok(file) => {
                    self.chosen = index;
                    return Ok(file);
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => failure = (index, error),
            }
        }
        self.chosen = failure.0;
        Err(failure.1)
    }
}

/// Reads a small file that describes a device, and trims white space and a trailing NUL.
pub fn read_text(path: impl AsRef<Path>) -> Option<Vec<u8>> {
    let file = open(path.as_ref(), OFlags::NONBLOCK).ok()?;
    let mut buffer = Vec::new();
    let length = read_until_short(&mut buffer, 1, |space, _| (&file).read(space)).ok()?;
    let text = &buffer[..length];
    let text = text.strip_suffix(b"\0").unwrap_or(text).trim_ascii();
    (!text.is_empty()).then(|| text.to_owned())
}

/// Reads a file that holds one integer.
pub fn read_number(path: impl AsRef<Path>) -> Option<i64> {
    integer(&read_text(path)?)
}

/// Lists the names and paths in a folder, sorted by name. No entry is opened.
pub fn entries(folder: &Path) -> Vec<(String, PathBuf)> {
    let listed = std::fs::read_dir(folder).into_iter().flatten().map_while(Result::ok);
    let mut names: Vec<OsString> = listed.map(|entry| entry.file_name()).collect();
    names.sort_unstable();
    names.iter().map(|name| (name.to_string_lossy().into_owned(), folder.join(name))).collect()
}

/// Lists the entries whose name is `stem` followed by a number, sorted by number.
pub fn numbered_entries(folder: &Path, stem: &str) -> Vec<(i64, PathBuf)> {
    let number = |(name, path): (String, _)| Some((name.strip_prefix(stem)?.parse().ok()?, path));
    let mut found: Vec<(i64, PathBuf)> = entries(folder).into_iter().filter_map(number).collect();
    found.sort_unstable_by_key(|&(number, _)| number);
    found
}

fn open(path: &Path, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOCTTY;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

fn is_kernel_file(file: &File) -> bool {
    matches!(FileSystem::of(file), Some(FileSystem::Proc | FileSystem::Sys | FileSystem::Debug))
}

/// The kernel allocates the lowest free descriptor, so this limit leaves three quarters of them for
/// the process tree.
fn may_cache(file: &File) -> bool {
    getrlimit(Resource::Nofile).current.is_none_or(|limit| (file.as_raw_fd() as u64) < limit / 4)
}

/// Reads an uncached file. An ordinary file is briefly empty while it is rewritten, so an empty
/// result is retried once.
fn read_once(mut file: &File, buffer: &mut Vec<u8>) -> io::Result<usize> {
    let mut length = read_until_short(buffer, 1, |space, _| file.read(space))?;
    if length == 0 && !is_kernel_file(file) {
        std::thread::sleep(Duration::from_millis(1));
        length = read_until_short(buffer, 1, |space, _| file.read(space))?;
    }
    Ok(length)
}

/// Reads until a read returns fewer than `short_read_bytes`, and returns the total length.
fn read_until_short(
    buffer: &mut Vec<u8>,
    short_read_bytes: usize,
    mut read: impl FnMut(&mut [u8], u64) -> io::Result<usize>,
) -> io::Result<usize> {
    let mut length = 0;
    loop {
        if length >= MAX_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        if buffer.len() < length + 4096 {
            buffer.resize(length + 4096, 0);
        }
        let more = read(&mut buffer[length..], length as u64)?;
        length += more;
        if more < short_read_bytes {
            return Ok(length);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_table_longer_than_a_page_is_read_to_its_end() {
        let last_name = |text: &[u8]| {
            let line = text.trim_ascii().rsplit(|&byte| byte == b'\n').next().unwrap();
            crate::os::kernel_file::words(line).next().unwrap().to_owned()
        };
        let (mut file, mut buffer) = (SensorFile::new("/proc/self/smaps".into()), Vec::new());
        let text = file.read(OFlags::empty(), &mut buffer).unwrap();
        assert!(text.len() > 3 * 4096);
        assert_eq!(last_name(text), last_name(&std::fs::read("/proc/self/smaps").unwrap()));
    }

    #[test]
    fn an_endless_file_is_refused() {
        let error =
            SensorFile::new("/dev/zero".into()).read(OFlags::empty(), &mut Vec::new()).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::FileTooLarge);
    }
}
