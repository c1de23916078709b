//! Opens the files that the target has mapped as code.
//!
//! A file is opened as soon as its mapping is seen, so that deleting or replacing it later does no
//! harm. All processes that map it share the descriptor.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashMap;
use tachograph_schema::stacks;

use super::maps;
use crate::elf::{ElfImage, ImageSource};
use crate::perf::record::MappedRange;

const MAX_OPEN_FILES: usize = 4096;
const VDSO: &[u8] = b"[vdso]";
/// The kernel's names for shared memory. Unless it holds an ELF image, it counts as anonymous.
const SHARED_MEMORY_PREFIXES: [&[u8]; 4] = [b"/memfd:", b"/dev/zero", b"/SYSV", b"/anon_hugepage"];

/// An executable, a library or the vDSO.
pub struct Module {
    /// No two modules ever get the same id.
    pub id: u64,
    pub name: Rc<stacks::Module>,
    /// The error says why the image cannot be read.
    image: Result<ElfImage, String>,
    /// The version of the file when it was parsed. The vDSO has none.
    version: Option<FileVersion>,
}

#[derive(Clone, Copy, PartialEq)]
struct FileVersion {
    len: u64,
    modified: (i64, i64),
}

impl FileVersion {
    fn of(file: &File) -> Option<Self> {
        let metadata = file.metadata().ok()?;
        Some(FileVersion {
            len: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        })
    }
}

impl Module {
    /// The image as it was parsed. Its addresses still hold if the file has changed since.
    pub fn image(&self) -> Result<&ElfImage, &str> {
        self.image.as_ref().map_err(String::as_str)
    }

    /// Whether reading the file still gives the code that was mapped.
    pub fn has_same_contents(&self) -> bool {
        self.is_unmodified() || self.image().is_ok_and(ElfImage::has_same_build_id)
    }

    fn is_unmodified(&self) -> bool {
        let current = || FileVersion::of(self.image().ok()?.source().file());
        self.version.is_none() || self.version == current()
    }
}

#[derive(PartialEq, Eq, Hash)]
struct FileKey {
    device: (u32, u32),
    inode: u64,
    path: Box<[u8]>,
}

#[derive(Default)]
pub struct Modules {
    open: FxHashMap<FileKey, Rc<Module>>,
    last_id: u64,
}

impl Modules {
    /// The module that a thread has mapped, or `None` for anonymous memory.
    pub fn find_or_open(&mut self, tid: u32, range: &MappedRange) -> Option<Rc<Module>> {
        let path = range.path.strip_suffix(b" (deleted)").unwrap_or(range.path);
        let is_vdso = path == VDSO;
        // A process of the other word size has another vDSO than this one.
        let is_64_bit = range.start > u32::MAX.into();
        if range.inode == 0 && !(is_vdso && is_64_bit == cfg!(target_pointer_width = "64")) {
            return None;
        }

        let key = FileKey { device: range.device, inode: range.inode, path: path.into() };
        if let Some(module) = self.open.get(&key).filter(|module| module.is_unmodified()) {
            return Some(Rc::clone(module));
        }
        let source = if is_vdso { open_own_vdso() } else { self.open_file(tid, path, range) };
        let version = source.as_ref().ok().and_then(|source| FileVersion::of(source.file()));
        let image = source.and_then(ElfImage::parse).map_err(|error| format!("{error:#}"));
        if image.is_err() && SHARED_MEMORY_PREFIXES.iter().any(|prefix| path.starts_with(prefix)) {
            return None;
        }

        let build_id = image.as_ref().map(ElfImage::build_id).unwrap_or_default().into();
        self.last_id += 1;
        let module = Rc::new(Module {
            id: self.last_id,
            name: Rc::new(stacks::Module { path: path.into(), build_id }),
            version: version.filter(|_| !is_vdso),
            image,
        });
        // A failure is not remembered, since the file may be reachable through another process.
        if module.image.is_ok() {
            self.open.insert(key, Rc::clone(&module));
        }
        Some(module)
    }

    /// Closes the files that no process maps.
    pub fn close_unused(&mut self) {
        self.open.retain(|_, module| Rc::strong_count(module) > 1);
    }

    fn open_file(&mut self, tid: u32, path: &[u8], range: &MappedRange) -> Result<ImageSource> {
        if self.open.len() >= MAX_OPEN_FILES {
            self.close_unused();
            ensure!(
                self.open.len() < MAX_OPEN_FILES,
                "the target maps over {MAX_OPEN_FILES} files"
            );
        }
        let candidates = [
            // The process may have another root, as in a container.
            &[format!("/proc/{tid}/root").as_bytes(), path].concat(),
            path,
            // These two reach a deleted file, but only root may follow the second.
            &format!("/proc/{tid}/exe").into_bytes(),
            &format!("/proc/{tid}/map_files/{:x}-{:x}", range.start, range.end).into_bytes(),
        ];
        let results =
            candidates.iter().map(|it| open_inode(Path::new(OsStr::from_bytes(it)), range.inode));
        let mut first_error = None;
        for result in results {
            match result {
                Ok(source) => return Ok(source),
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        match first_error {
            Some(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(error).context("it cannot be opened")
            }
            _ => bail!("it was deleted or replaced before it could be opened"),
        }
    }
}

/// Opens a path if it leads to a regular file with this inode number.
///
/// Devices are not compared, because a mapping and `stat` disagree about them on overlayfs and
/// Btrfs. Overlayfs may also put its own bits at the top of an inode number.
fn open_inode(path: &Path, inode: u64) -> io::Result<ImageSource> {
    let check = |metadata: Metadata| {
        let is_same = metadata.is_file() && metadata.ino() as u32 == inode as u32;
        if is_same { Ok(metadata.len()) } else { Err(io::Error::from(io::ErrorKind::NotFound)) }
    };
    // Merely opening a device or a FIFO can have effects, so the path is checked first.
    check(fs::metadata(path)?)?;
    let file =
        File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    let len = check(file.metadata()?)?;
    Ok(ImageSource::new(file, 0, len))
}

/// The kernel maps the same vDSO into every process of a word size.
fn open_own_vdso() -> Result<ImageSource> {
    let maps = fs::read("/proc/self/maps").context("cannot read /proc/self/maps")?;
    let vdso = maps::executable_ranges(&maps).find(|range| range.path == VDSO);
    let vdso = vdso.context("tacho-stacks has no vDSO of its own")?;
    let memory = File::open("/proc/self/mem").context("cannot open /proc/self/mem")?;
    Ok(ImageSource::new(memory, vdso.start, vdso.end - vdso.start))
}
