//! What a heap holds: by type from a PyPy dump, by allocation site from heaptrack and massif.
//!
//! Each reader makes one pass over its file and gives `Histogram`s, which `text` and `plot` show.

mod classic;
mod growth;
mod histogram;
mod labels;
mod lines;
mod native;
pub mod plot;
mod pypy;
pub mod text;

use std::path::Path;

use anyhow::{Result, ensure};
use serde::Serialize;

use self::growth::{Growth, MatchBy};
use self::native::{Profile, Wrappers, heaptrack, massif};
use self::pypy::{Dump, TypeTable};
use crate::input::{self, Input};

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Heap {
    Pypy(Dump),
    Heaptrack(Profile),
    Massif(Profile),
}

/// What to read, and what to work out beyond the histogram.
pub struct Request<'a> {
    pub dump: &'a Path,
    pub type_table: Option<&'a Path>,
    pub baseline: Option<&'a Path>,
    pub retained: bool,
    /// More functions to treat as allocator wrappers.
    pub alloc_fns: &'a [String],
}

/// Returns the heap, and any warnings for the user.
pub fn load(request: &Request) -> Result<(Heap, Vec<String>)> {
    let paths = [Some(request.dump), request.type_table, request.baseline];
    let from_stdin = paths.into_iter().flatten().filter(|path| input::is_stdin(path)).count();
    ensure!(from_stdin <= 1, "only one file can come from standard input");

    let wrappers = Wrappers { extra: request.alloc_fns };
    let mut heap = read(request.dump, request.retained, wrappers)?;
    let baseline = request.baseline.map(|path| read(path, false, wrappers)).transpose()?;
    if let Some((baseline, path)) = baseline.as_ref().zip(request.baseline) {
        ensure!(
            baseline.kind() == heap.kind(),
            "cannot compare {}, a {}, with {}, a {}",
            input::name(request.dump),
            heap.kind(),
            input::name(path),
            baseline.kind()
        );
    }
    let kind = heap.kind();
    let mut warnings = Vec::new();
    match &mut heap {
        Heap::Pypy(dump) => {
            let table = name_types(dump, request, &mut warnings)?;
            if let Some(Heap::Pypy(baseline)) = baseline {
                compare_dumps(dump, &table, baseline, request, &mut warnings)?;
            }
        }
        Heap::Heaptrack(profile) | Heap::Massif(profile) => {
            ensure!(
                request.type_table.is_none(),
                "{} is a {kind}, which has no type table. To compare two files, use --baseline",
                input::name(request.dump)
            );
            if let Some(Heap::Heaptrack(baseline) | Heap::Massif(baseline)) = baseline {
                profile.compare(&baseline);
            }
        }
    }
    Ok((heap, warnings))
}

impl Heap {
    fn kind(&self) -> &'static str {
        match self {
            Heap::Pypy(_) => "PyPy heap dump",
            Heap::Heaptrack(_) => "heaptrack file",
            Heap::Massif(_) => "massif file",
        }
    }
}

fn read(path: &Path, retained: bool, wrappers: Wrappers) -> Result<Heap> {
    input::read(path, |mut input: Input| {
        let head = input.peek(256)?;
        ensure!(
            !head.is_empty(),
            "it is empty. If heaptrack wrote it, the program may be statically linked, which \
             heaptrack cannot profile"
        );
        if let Some(word) = pypy::word_size(&head) {
            ensure!(
                wrappers.extra.is_empty(),
                "--alloc-fn needs a heaptrack or massif file: a PyPy heap dump has no stacks"
            );
            return Ok(Heap::Pypy(Dump::read(input, word, retained)?));
        }
        input.start_text()?;
        let head = input.peek(256)?;
        let head = head.trim_ascii_start();
        let is_heaptrack = heaptrack::begins(head);
        ensure!(
            is_heaptrack || massif::begins(head),
            "what starts at byte 0 is not a PyPy heap dump, a heaptrack file or a massif file"
        );
        ensure!(
            !retained,
            "--retained needs a PyPy heap dump: heaptrack and massif do not record references"
        );
        Ok(if is_heaptrack {
            Heap::Heaptrack(heaptrack::read(input, wrappers)?)
        } else {
            Heap::Massif(massif::read(input, wrappers)?)
        })
    })
}

/// Returns the table that the names came from, which is empty if there was none.
fn name_types(dump: &mut Dump, request: &Request, warnings: &mut Vec<String>) -> Result<TypeTable> {
    let Some(path) = request.type_table.map(Path::to_owned).or(TypeTable::beside(request.dump))
    else {
        warnings.push(format!(
            "no typeids.txt beside {}, so types are shown by number. PyPy writes one with each \
             dump: give its path after the dump's",
            input::name(request.dump)
        ));
        dump.name_types(&TypeTable::default());
        return Ok(TypeTable::default());
    };
    let table = input::read(&path, TypeTable::read)?;
    dump.name_types(&table);
    let indexes = dump.histogram.types.iter().filter_map(|row| row.index);
    let unknown = indexes.filter(|&index| !table.describes(index)).count();
    if unknown > 0 {
        warnings.push(format!(
            "{} does not describe {unknown} of the dump's types. If it is from another build of \
             PyPy, the other names are wrong too",
            input::name(&path)
        ));
    }
    Ok(table)
}

/// Type numbers hold only within one build of PyPy, which two different tables give away.
fn compare_dumps(
    dump: &mut Dump,
    table: &TypeTable,
    mut baseline: Dump,
    request: &Request,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let own_table = (request.baseline.and_then(TypeTable::beside))
        .filter(|_| request.type_table.is_none() && !table.is_empty())
        .map(|path| input::read(&path, TypeTable::read))
        .transpose()?
        .filter(|own_table| own_table != table);
    baseline.name_types(own_table.as_ref().unwrap_or(table));
    let match_by = if own_table.is_some() {
        warnings.push(
            "the two dumps have different type tables, so types are matched by name".to_owned(),
        );
        MatchBy::Name
    } else {
        MatchBy::Index
    };
    dump.histogram.growth = Some(Growth::between(&baseline.histogram, &dump.histogram, match_by));
    Ok(())
}
