//! One process's mappings, added up by class and by name.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::class::Class;
use super::models::Models;
use super::smaps::{self, Amounts, Field};

/// How many names are kept, beside those of model files.
const LARGEST: usize = 10;
const MODEL_FILES: usize = 32;
/// Past this many names, the smaller half is forgotten. The classes stay exact.
const MAX_NAMES: usize = 512;

#[derive(Default)]
pub struct Reading {
    pub classes: Vec<(Class, Amounts)>,
    pub largest: Vec<Named>,
}

/// All the mappings of one name.
pub struct Named {
    pub name: Vec<u8>,
    pub class: Class,
    pub amounts: Amounts,
}

impl Reading {
    /// Reads the process in `folder`. `None` if it has no memory: it has exited, or is the kernel's.
    pub fn take(folder: &Path, models: &mut Models) -> io::Result<Option<Reading>> {
        if let Some(reading) = Self::through(folder, models)? {
            return Ok(Some(reading));
        }
        // The first thread may have exited alone, and any other shows the same memory.
        for thread in fs::read_dir(folder.join("task")).into_iter().flatten().flatten() {
            if let Ok(Some(reading)) = Self::through(&thread.path(), models) {
                return Ok(Some(reading));
            }
        }
        Ok(None)
    }

    fn through(task: &Path, models: &mut Models) -> io::Result<Option<Reading>> {
        let mut read = || -> io::Result<Option<Reading>> {
            let file = File::open(task.join("smaps"))?;
            let executable = fs::read_link(task.join("exe")).unwrap_or_default();
            let executable = executable.into_os_string().into_vec();
            let reading = Self::of(BufReader::new(&file), &executable, models)?;
            Ok((!reading.classes.is_empty() && is_still_there(&file)).then_some(reading))
        };
        match read() {
            Err(error) if is_gone(&error) => Ok(None),
            Err(error) if error.kind() == ErrorKind::NotFound && !task.join("stat").exists() => {
                Ok(None)
            }
            read => read,
        }
    }

    fn of(text: impl BufRead, executable: &[u8], models: &mut Models) -> io::Result<Reading> {
        let mut reading = Reading::default();
        models.begin_reading();
        smaps::parse(text, |name, amounts| {
            let class = Class::of(name, executable, models);
            match reading.classes.iter_mut().find(|(known, _)| *known == class) {
                Some((_, sums)) => *sums += amounts,
                None => reading.classes.push((class, *amounts)),
            }
            // Mappings of one name are mostly neighbours.
            match reading.largest.iter_mut().rfind(|known| known.name == name) {
                Some(known) => known.amounts += amounts,
                None => reading.largest.push(Named { name: name.into(), class, amounts: *amounts }),
            }
            if reading.largest.len() > MAX_NAMES {
                reading.keep_largest(MAX_NAMES / 2);
            }
        })?;
        reading.keep_largest(LARGEST);
        Ok(reading)
    }

    fn keep_largest(&mut self, most: usize) {
        self.largest.sort_unstable_by_key(|named| Reverse(named.weight_kib()));
        let (mut models_left, mut others_left) = (MODEL_FILES, most);
        self.largest.retain(|named| {
            let left =
                if named.class == Class::Model { &mut models_left } else { &mut others_left };
            left.checked_sub(1).map(|fewer| *left = fewer).is_some()
        });
    }

    pub fn total(&self, field: Field) -> i64 {
        self.classes.iter().fold(0, |sum, (_, amounts)| sum.saturating_add(amounts[field]))
    }

    /// What is resident here and in another process too.
    pub fn shared_kib(&self) -> i64 {
        self.total(Field::SharedClean).saturating_add(self.total(Field::SharedDirty))
    }
}

impl Named {
    /// A driver's pages may be in no RSS, and then only its size shows that a buffer is large.
    fn weight_kib(&self) -> i64 {
        match self.class {
            Class::Drm | Class::OtherDevice => self.amounts[Field::Size],
            _ => self.amounts[Field::Rss].saturating_add(self.amounts[Field::Swap]),
        }
    }
}

/// An exit or an exec ends the text early, with no error. Then even its start has gone.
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
        let reading = Reading::of(text.as_bytes(), b"", &mut Models::default()).unwrap();

        let names: Vec<_> =
            reading.largest.iter().map(|it| str::from_utf8(&it.name).unwrap()).collect();
        assert_eq!(names[..4], ["/dev/dri/card0", "/data/4999", "/data/5000", "/data/4998"]);
        assert_eq!(names[LARGEST..], ["/m.gguf"]);
        assert_eq!(reading.total(Field::Rss), 5000 * 5001 / 2 + 2);
        assert_eq!(reading.total(Field::Mappings), 5003);
    }

    #[test]
    fn a_process_that_exits_during_a_read_gives_no_reading_and_no_error() {
        let mut child = Command::new("sleep").arg("60").spawn().unwrap();
        let folder = Path::new("/proc").join(child.id().to_string());
        let take = || Reading::take(&folder, &mut Models::default()).unwrap();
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
