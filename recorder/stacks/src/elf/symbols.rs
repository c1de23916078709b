//! Finds the function symbol that contains an address.
//!
//! The index takes eight bytes for each function. Sizes and names stay in the file, and are read
//! only for the few functions that are sampled.

use std::io;

use anyhow::{Context, Result, ensure};
use object::LittleEndian as LE;
use object::elf::{self, Sym32, Sym64};
use object::read::elf::Sym;

use super::source::{ImageSource, Region};

const MAX_SYMBOLS: u32 = 4_000_000;
/// A longer name is cut.
const MAX_NAME_LEN: u64 = 4096;
const SYMBOLS_PER_READ: u32 = 2048;
/// How many symbols at or below an address are tried. Aliases and nested symbols need several.
const MAX_CANDIDATES: usize = 8;

/// Where `.symtab` or `.dynsym` and its strings are.
#[derive(Clone, Copy)]
pub struct SymbolTable {
    pub entries: Region,
    pub names: Region,
    pub is_64_bit: bool,
    /// On 32-bit ARM, the lowest bit of a function's address selects the instruction set.
    pub has_thumb_bit: bool,
}

struct Function {
    index: u32,
    start: u64,
    size: u64,
    name_offset: u32,
    is_local: bool,
}

impl SymbolTable {
    fn len(self) -> u64 {
        let entry = if self.is_64_bit { size_of::<Sym64<LE>>() } else { size_of::<Sym32<LE>>() };
        self.entries.len / entry as u64
    }

    /// The functions among `count` symbols.
    fn functions(self, source: &ImageSource, first: u32, count: u32) -> io::Result<Vec<Function>> {
        let offset = self.entries.offset;
        Ok(if self.is_64_bit {
            self.keep_functions(first, source.read_table::<Sym64<LE>>(offset, first, count)?)
        } else {
            self.keep_functions(first, source.read_table::<Sym32<LE>>(offset, first, count)?)
        })
    }

    fn keep_functions(self, first: u32, symbols: Vec<impl Sym<Endian = LE>>) -> Vec<Function> {
        (first..)
            .zip(symbols)
            .filter(|(_, symbol)| {
                matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC)
                    && !symbol.is_undefined(LE)
                    && symbol.st_size(LE).into() > 0
            })
            .map(|(index, symbol)| Function {
                index,
                start: symbol.st_value(LE).into() & !u64::from(self.has_thumb_bit),
                size: symbol.st_size(LE).into(),
                name_offset: symbol.st_name(LE),
                is_local: symbol.is_local(),
            })
            .collect()
    }

    fn name(self, source: &ImageSource, function: &Function) -> Option<Vec<u8>> {
        let region =
            Region { address: 0, ..self.names }.starting_at(function.name_offset.into())?;
        let bytes = source.read_prefix(region, MAX_NAME_LEN).ok()?;
        let name = bytes.split(|byte| *byte == 0).next()?;
        (!name.is_empty()).then(|| name.to_vec())
    }
}

#[derive(Default)]
pub struct SymbolIndex {
    /// The address of the first function in the table. The others lie within 2 GiB of it.
    base: u64,
    /// Each function's distance from `base` and its index in the table, sorted.
    functions: Vec<(i32, u32)>,
}

impl SymbolIndex {
    pub fn build(source: &ImageSource, table: SymbolTable) -> Result<Self> {
        ensure!(table.len() <= MAX_SYMBOLS.into(), "it has more than {MAX_SYMBOLS} symbols");
        let len = table.len() as u32;
        // The part of this allocation that stays unused never becomes resident.
        let mut index = SymbolIndex { base: 0, functions: Vec::with_capacity(len as usize) };
        for first in (0..len).step_by(SYMBOLS_PER_READ as usize) {
            let functions = table
                .functions(source, first, SYMBOLS_PER_READ.min(len - first))
                .context("its symbol table cannot be read")?;
            for function in functions {
                if index.functions.is_empty() {
                    index.base = function.start;
                }
                if let Some(distance) = index.distance(function.start) {
                    index.functions.push((distance, function.index));
                }
            }
        }
        index.functions.sort_unstable();
        index.functions.shrink_to_fit();
        Ok(index)
    }

    fn distance(&self, address: u64) -> Option<i32> {
        i32::try_from(address.wrapping_sub(self.base).cast_signed()).ok()
    }

    /// Of several names for the same code, this returns the one that a programmer would call, such
    /// as `malloc` rather than `__libc_malloc`.
    pub fn find(&self, source: &ImageSource, table: SymbolTable, address: u64) -> Option<Vec<u8>> {
        let distance = self.distance(address)?;
        let below = self.functions.partition_point(|(start, _)| *start <= distance);
        self.functions[below.saturating_sub(MAX_CANDIDATES)..below]
            .iter()
            .filter_map(|(_, index)| table.functions(source, *index, 1).ok()?.pop())
            .filter(|function| address.wrapping_sub(function.start) < function.size)
            .filter_map(|function| Some((table.name(source, &function)?, function)))
            .min_by_key(|(name, function)| {
                let underscores = name.iter().take_while(|byte| **byte == b'_').count();
                (function.size, function.is_local, underscores, name.len())
            })
            .map(|(name, _)| name)
    }
}
