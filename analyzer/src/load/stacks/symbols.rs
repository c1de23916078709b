//! Finds the symbols of stripped binaries in a folder of ELF files, by their build ids.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use object::{Object, ObjectSymbol, ReadCache, SymbolKind, elf};
use walkdir::WalkDir;

/// An index of the ELF files in a folder and the folders beneath it.
pub struct SymbolFolder {
    /// A stripped binary and its debug file have the same build id.
    files: HashMap<Box<[u8]>, Vec<PathBuf>>,
    /// Why each file that may have had symbols could not be read.
    pub warnings: Vec<String>,
}

impl SymbolFolder {
    /// `path` may also be a single file.
    pub fn open(path: &Path) -> Result<Self> {
        path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
        let mut folder = SymbolFolder { files: HashMap::new(), warnings: Vec::new() };
        // Debug packages link to their files from `.build-id`, so links to files are followed.
        for entry in WalkDir::new(path).sort_by_file_name() {
            if let Err(error) = entry.map_err(Into::into).and_then(|it| folder.add(it.path())) {
                folder.warnings.push(format!("{error:#}"));
            }
        }
        Ok(folder)
    }

    fn add(&mut self, path: &Path) -> Result<()> {
        if path.is_file()
            && let Some(id) = build_id(path).with_context(|| cannot_read(path))?
        {
            self.files.entry(id).or_default().push(path.to_owned());
        }
        Ok(())
    }

    /// The functions of all files that have a build id, or `None` if there is no such file.
    pub(super) fn symbols(&self, build_id: &[u8]) -> Result<Option<SymbolTable>> {
        let Some(paths) = self.files.get(build_id) else { return Ok(None) };
        let mut table = SymbolTable::default();
        for path in paths {
            table.add_file(path).with_context(|| cannot_read(path))?;
        }
        table.symbols.sort_by_key(|symbol| (symbol.start, symbol.is_global, symbol.size));
        Ok(Some(table))
    }
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read the symbols of {}", path.display())
}

/// Returns `None` for a file that is not ELF, or has no build id.
fn build_id(path: &Path) -> Result<Option<Box<[u8]>>> {
    let (mut file, mut magic) = (File::open(path)?, [0; 4]);
    if file.read_exact(&mut magic).is_err() || magic != elf::ELFMAG {
        return Ok(None);
    }
    let cache = ReadCache::new(file);
    let id = object::File::parse(&cache)?.build_id()?;
    Ok(id.filter(|id| !id.is_empty()).map(Box::from))
}

/// The functions of one binary, in order of address.
#[derive(Default)]
pub(super) struct SymbolTable {
    symbols: Vec<FunctionSymbol>,
}

struct FunctionSymbol {
    start: u64,
    size: u64,
    /// Of several names for one address, a global one is preferred.
    is_global: bool,
    name: Box<[u8]>,
}

impl SymbolTable {
    fn add_file(&mut self, path: &Path) -> Result<()> {
        let cache = ReadCache::new(File::open(path)?);
        let file = object::File::parse(&cache)?;
        // On 32-bit ARM, the lowest bit of a function's address says that it is Thumb code.
        let mask = if file.architecture() == object::Architecture::Arm { !1 } else { !0 };
        for symbol in file.symbols().chain(file.dynamic_symbols()) {
            if symbol.kind() == SymbolKind::Text && !symbol.is_undefined() && symbol.size() > 0 {
                self.symbols.push(FunctionSymbol {
                    start: symbol.address() & mask,
                    size: symbol.size(),
                    is_global: symbol.is_global(),
                    name: symbol.name_bytes()?.into(),
                });
            }
        }
        Ok(())
    }

    /// The symbol that contains an address. A mere neighbour is never returned.
    pub fn symbol_at(&self, address: u64) -> Option<&[u8]> {
        let last_before = self.symbols.partition_point(|it| it.start <= address).checked_sub(1)?;
        let symbol = &self.symbols[last_before];
        (address - symbol.start < symbol.size && !symbol.name.is_empty()).then_some(&symbol.name)
    }
}
