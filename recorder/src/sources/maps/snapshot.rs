//! One process's mappings, added up by class and by name.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::class::MappingClass;
use super::models::ModelMatcher;
use super::smaps::{self, MappingTotals, SmapsField};

/// How many of the largest names are kept, in addition to those of model files.
const MAX_LARGEST_NAMES: usize = 10;
const MAX_MODEL_FILES: usize = 32;
/// Beyond this many names, the smaller half is dropped. The totals by class stay exact.
const MAX_NAMES: usize = 512;

#[derive(Default)]
pub struct SmapsSnapshot {
    pub classes: Vec<(MappingClass, MappingTotals)>,
    pub largest: Vec<NamedMapping>,
}

/// All the mappings of one name.
pub struct NamedMapping {
    pub name: Vec<u8>,
    pub class: MappingClass,
    pub totals: MappingTotals,
}

impl SmapsSnapshot {
    /// Reads the process whose /proc folder this is. Returns `None` if the process has no memory,
    /// because it has exited or is a kernel thread.
    pub fn take(folder: &Path, models: &mut ModelMatcher) -> io::Result<Option<SmapsSnapshot>> {
        if let Some(snapshot) = Self::read_task(folder, models)? {
            return Ok(Some(snapshot));
        }
        // The main thread may have exited alone, and any other thread shows the same memory.
        for thread in fs::read_dir(folder.join("task")).into_iter().flatten().flatten() {
            if let Ok(Some(snapshot)) = Self::read_task(&thread.path(), models) {
                return Ok(Some(snapshot));
            }
        }
        Ok(None)
    }

    fn read_task(task: &Path, models: &mut ModelMatcher) -> io::Result<Option<SmapsSnapshot>> {
        let mut read = || -> io::Result<Option<SmapsSnapshot>> {
            let file = File::open(task.join("smaps"))?;
            let executable = fs::read_link(task.join("exe")).unwrap_or_default();
            let executable = executable.into_os_string().into_vec();
            let snapshot = Self::of(BufReader::new(&file), &executable, models)?;
            Ok((!snapshot.classes.is_empty() && is_still_there(&file)).then_some(snapshot))
        };
        match read() {
            Err(error) if is_gone(&error) => Ok(None),
            Err(error) if error.kind() == ErrorKind::NotFound && !task.join("stat").exists() => {
                Ok(None)
            }
            read => read,
        }
    }

    fn of(
        text: impl BufRead,
        executable: &[u8],
        models: &mut ModelMatcher,
    ) -> io::Result<SmapsSnapshot> {
        let mut snapshot = SmapsSnapshot::default();
        models.begin_snapshot();
        smaps::parse(text, |name, totals| {
            let class = MappingClass::of(name, executable, models);
            match snapshot.classes.iter_mut().find(|(known, _)| *known == class) {
                Some((_, sums)) => *sums += totals,
                None => snapshot.classes.push((class, *totals)),
            }
            // Mappings with the same name are usually adjacent, so the search starts from the end.
            match snapshot.largest.iter_mut().rfind(|known| known.name == name) {
                Some(known) => known.totals += totals,
                None => snapshot.largest.push(NamedMapping {
                    name: name.into(),
                    class,
                    totals: *totals,
                }),
            }
            if snapshot.largest.len() > MAX_NAMES {
                snapshot.keep_largest(MAX_NAMES / 2);
            }
        })?;
        snapshot.keep_largest(MAX_LARGEST_NAMES);
        Ok(snapshot)
    }

    fn keep_largest(&mut self, max_names: usize) {
        self.largest.sort_unstable_by_key(|named| Reverse(named.weight_kib()));
        let (mut models_left, mut others_left) = (MAX_MODEL_FILES, max_names);
        self.largest.retain(|named| {
            let left = if named.class == MappingClass::Model {
                &mut models_left
            } else {
                &mut others_left
            };
            left.checked_sub(1).map(|fewer| *left = fewer).is_some()
        });
    }

    pub fn total(&self, field: SmapsField) -> i64 {
        self.classes.iter().fold(0, |sum, (_, totals)| sum.saturating_add(totals[field]))
    }

    /// The resident memory that another process also maps.
    pub fn shared_kib(&self) -> i64 {
        self.total(SmapsField::SharedClean).saturating_add(self.total(SmapsField::SharedDirty))
    }
}

impl NamedMapping {
    /// A driver's pages may not count in RSS, and then only the size shows that a buffer is large.
    fn weight_kib(&self) -> i64 {
        match self.class {
            MappingClass::Drm | MappingClass::OtherDevice => self.totals[SmapsField::Size],
            _ => self.totals[SmapsField::Rss].saturating_add(self.totals[SmapsField::Swap]),
        }
    }
}

/// An exit or an exec ends the text early, without an error. Reading from the start then returns
/// nothing.
fn is_still_there(smaps: &File) -> bool {
    smaps.read_at(&mut [0], 0).map_or_else(|error| !is_gone(&error), |length| length > 0)
}

fn is_gone(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::ESRCH)
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::process::Command;

    use super::*;

    #[test]
    fn of_many_names_the_largest_and_the_models_are_kept() {
        let mapping = |name: &str, size, rss| {
            format!("1-2 r--p 0 0:0 0 {name}\nSize: {size} kB\nRss: {rss} kB\n")
        };
        let mut text = mapping("/m.gguf", 9, 0) + &mapping("/dev/dri/card0", 7000, 0);
        text.extend((1..=5000).map(|n| mapping(&format!("/data/{n}"), n, n)));
        text += &mapping("/data/4999", 2, 2);
        let snapshot =
            SmapsSnapshot::of(text.as_bytes(), b"", &mut ModelMatcher::default()).unwrap();

        let names: Vec<_> =
            snapshot.largest.iter().map(|it| str::from_utf8(&it.name).unwrap()).collect();
        assert_eq!(names[..4], ["/dev/dri/card0", "/data/4999", "/data/5000", "/data/4998"]);
        assert_eq!(names[MAX_LARGEST_NAMES..], ["/m.gguf"]);
        assert_eq!(snapshot.total(SmapsField::Rss), 5000 * 5001 / 2 + 2);
        assert_eq!(snapshot.total(SmapsField::Mappings), 5003);
    }

    #[test]
    fn a_process_that_exits_during_a_read_gives_no_reading_and_no_error() {
        let mut child = Command::new("sleep").arg("60").spawn().unwrap();
        let folder = Path::new("/proc").join(child.id().to_string());
        let take = || SmapsSnapshot::take(&folder, &mut ModelMatcher::default()).unwrap();
        while take().is_none() {}
        let mut smaps = File::open(folder.join("smaps")).unwrap();
        smaps.read_exact(&mut [0; 100]).unwrap();
        assert!(is_still_there(&smaps));

        child.kill().unwrap();
        while take().is_some() {}
        child.wait().unwrap();
        assert!(!is_still_there(&smaps));
        assert!(take().is_none());
    }
}
