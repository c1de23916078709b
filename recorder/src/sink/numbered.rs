//! Files named like `flight-00000042.tacho`, and telling the recorder's own from others.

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

    /// The numbers whose names are taken, by anything at all, in rising order.
    pub fn taken(&self) -> io::Result<Vec<u64>> {
        let mut numbers = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            numbers.extend(self.number_of(&entry?.path()));
        }
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// The size of that file, if it is a capture and neither a link nor something else.
    pub fn capture_bytes(&self, number: u64) -> Option<u64> {
        let path = self.path(number);
        let about = fs::symlink_metadata(&path).ok().filter(fs::Metadata::is_file)?;
        let mut start = [0; _];
        File::open(path).ok()?.read_exact_at(&mut start, 0).ok()?;
        tachograph_schema::is_capture(&start).then_some(about.len())
    }

    /// Deletes that file only if it is a capture.
    pub fn delete(&self, number: u64) -> io::Result<()> {
        self.capture_bytes(number).map_or(Ok(()), |_| fs::remove_file(self.path(number)))
    }

    fn number_of(&self, path: &Path) -> Option<u64> {
        let (_, digits) = path.file_stem()?.to_str()?.rsplit_once('-')?;
        let number = digits.parse::<u32>().ok()?.into();
        (self.path(number) == path).then_some(number)
    }
}
