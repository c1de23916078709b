//! Reports the contents of a heap: by type for a PyPy dump, and by allocation site for a heaptrack
//! or massif file.
//!
//! Each parser makes one pass over its file and produces `HeapHistogram`s.

pub mod histogram;
mod lines;
pub mod native;
pub mod pypy;

use std::path::Path;

use anyhow::{Result, ensure};
use serde::Serialize;

use self::histogram::{HeapGrowth, MatchRowsBy};
use self::native::{AllocatorWrappers, NativeHeapProfile, heaptrack, massif};
use self::pypy::{PypyHeapDump, PypyTypeTable};
use crate::input::{self, Input};

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum HeapProfile {
    Pypy(PypyHeapDump),
    Heaptrack(NativeHeapProfile),
    Massif(NativeHeapProfile),
}

/// The files to read, and the options that affect how they are analysed.
pub struct HeapInputs<'a> {
    pub dump: &'a Path,
    pub type_table: Option<&'a Path>,
    pub baseline: Option<&'a Path>,
    /// Whether to compute retained sizes, which needs the whole object graph in memory.
    pub retained: bool,
    /// Functions to treat as allocator wrappers in addition to the built-in ones.
    pub alloc_fns: &'a [String],
}

/// Returns the heap, and any warnings for the user.
pub fn load(inputs: &HeapInputs) -> Result<(HeapProfile, Vec<String>)> {
    let paths = [Some(inputs.dump), inputs.type_table, inputs.baseline];
    let from_stdin = paths.into_iter().flatten().filter(|path| input::is_stdin(path)).count();
    ensure!(from_stdin <= 1, "only one file can come from standard input");

    let wrappers = AllocatorWrappers { extra: inputs.alloc_fns };
    let mut heap = read(inputs.dump, inputs.retained, wrappers)?;
    let baseline = inputs.baseline.map(|path| read(path, false, wrappers)).transpose()?;
    if let Some((baseline, path)) = baseline.as_ref().zip(inputs.baseline) {
        ensure!(
            baseline.kind() == heap.kind(),
            "cannot compare {}, a {}, with {}, a {}",
            input::name(inputs.dump),
            heap.kind(),
            input::name(path),
            baseline.kind()
        );
    }
    let kind = heap.kind();
    let mut warnings = Vec::new();
    match &mut heap {
        HeapProfile::Pypy(dump) => {
            let table = name_types(dump, inputs, &mut warnings)?;
            if let Some(HeapProfile::Pypy(baseline)) = baseline {
                compare_dumps(dump, &table, baseline, inputs, &mut warnings)?;
            }
        }
        HeapProfile::Heaptrack(profile) | HeapProfile::Massif(profile) => {
            ensure!(
                inputs.type_table.is_none(),
                "{} is a {kind}, which has no type table. To compare two files, use --baseline",
                input::name(inputs.dump)
            );
            if let Some(HeapProfile::Heaptrack(baseline) | HeapProfile::Massif(baseline)) = baseline
            {
                profile.compare(&baseline);
            }
        }
    }
    Ok((heap, warnings))
}

impl HeapProfile {
    fn kind(&self) -> &'static str {
        match self {
            HeapProfile::Pypy(_) => "PyPy heap dump",
            HeapProfile::Heaptrack(_) => "heaptrack file",
            HeapProfile::Massif(_) => "massif file",
        }
    }
}

fn read(path: &Path, retained: bool, wrappers: AllocatorWrappers) -> Result<HeapProfile> {
    input::read(path, |mut input: Input| {
        let head = input.peek(256)?;
        ensure!(
            !head.is_empty(),
            "the file is empty. If heaptrack wrote it, the program may be statically linked, which \
             heaptrack cannot profile"
        );
        if let Some(word) = pypy::word_size(&head) {
            ensure!(
                wrappers.extra.is_empty(),
                "--alloc-fn needs a heaptrack or massif file: a PyPy heap dump has no stacks"
            );
            return Ok(HeapProfile::Pypy(PypyHeapDump::read(input, word, retained)?));
        }
        let mut input = input.into_text();
        let head = input.peek(256)?;
        let head = head.trim_ascii_start();
        let is_heaptrack = heaptrack::has_signature(head);
        ensure!(
            is_heaptrack || massif::has_signature(head),
            "the data at byte 0 is not a PyPy heap dump, a heaptrack file or a massif file"
        );
        ensure!(
            !retained,
            "--retained needs a PyPy heap dump: heaptrack and massif do not record references"
        );
        Ok(if is_heaptrack {
            HeapProfile::Heaptrack(heaptrack::read(input, wrappers)?)
        } else {
            HeapProfile::Massif(massif::read(input, wrappers)?)
        })
    })
}

/// Gives the dump's types their names. Returns the type table, which is empty if none was found.
fn name_types(
    dump: &mut PypyHeapDump,
    inputs: &HeapInputs,
    warnings: &mut Vec<String>,
) -> Result<PypyTypeTable> {
    let Some(path) = inputs.type_table.map(Path::to_owned).or(PypyTypeTable::beside(inputs.dump))
    else {
        warnings.push(format!(
            "no typeids.txt beside {}, so types are shown by number. PyPy writes one with each \
             dump: give its path after the dump's",
            input::name(inputs.dump)
        ));
        dump.name_types(&PypyTypeTable::default());
        return Ok(PypyTypeTable::default());
    };
    let table = input::read(&path, PypyTypeTable::read)?;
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

/// Type indexes are valid only within one build of PyPy. If the two dumps have different type
/// tables they are from different builds, so their types are matched by name.
fn compare_dumps(
    dump: &mut PypyHeapDump,
    table: &PypyTypeTable,
    mut baseline: PypyHeapDump,
    inputs: &HeapInputs,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let baseline_table = (inputs.baseline.and_then(PypyTypeTable::beside))
        .filter(|_| inputs.type_table.is_none() && !table.is_empty())
        .map(|path| input::read(&path, PypyTypeTable::read))
        .transpose()?
        .filter(|baseline_table| baseline_table != table);
    baseline.name_types(baseline_table.as_ref().unwrap_or(table));
    let match_by = if baseline_table.is_some() {
        warnings.push(
            "the two dumps have different type tables, so types are matched by name".to_owned(),
        );
        MatchRowsBy::Name
    } else {
        MatchRowsBy::Index
    };
    dump.histogram.growth =
        Some(HeapGrowth::between(&baseline.histogram, &dump.histogram, match_by));
    Ok(())
}
