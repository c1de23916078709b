//! Files with names like `flight-00000042.tacho`. Only those that are captures are ever deleted.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

pub struct NumberedFiles {
    pub folder: PathBuf,
    pub prefix: &'static str,
    pub digits: usize,
}

impl NumberedFiles {
    pub fn path(&self, number: u64) -> PathBuf {
        let NumberedFiles { folder, prefix, digits } = self;
        folder.join(format!("{prefix}-{number:0digits$}.tacho"))
    }

    /// The numbers whose names exist in the folder, as any kind of file, in ascending order.
    pub fn existing_numbers(&self) -> io::Result<Vec<u64>> {
        let mut numbers = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            numbers.extend(self.number_of(&entry?.path()));
        }
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// The size of the file with this number, if it is a regular file and a capture.
    pub fn capture_bytes(&self, number: u64) -> Option<u64> {
        let path = self.path(number);
        let metadata = fs::symlink_metadata(&path).ok().filter(fs::Metadata::is_file)?;
        let mut start = [0; _];
        File::open(path).ok()?.read_exact_at(&mut start, 0).ok()?;
        tachograph_schema::is_capture(&start).then_some(metadata.len())
    }

    /// Deletes the file with this number, but only if it is a capture.
    pub fn delete(&self, number: u64) -> io::Result<()> {
        self.capture_bytes(number).map_or(Ok(()), |_| fs::remove_file(self.path(number)))
    }

    fn number_of(&self, path: &Path) -> Option<u64> {
        let (_, digits) = path.file_stem()?.to_str()?.rsplit_once('-')?;
        let number = digits.parse::<u32>().ok()?.into();
        (self.path(number) == path).then_some(number)
    }
}
