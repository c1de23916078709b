//! Reads what a sampler needs from an ELF image: its build id, symbols and call frame information.
//!
//! The image is untrusted, and every read has a bounded size. An *address* in this module is one of
//! the image's own virtual addresses, as `nm` and `addr2line` use them.

mod eh_frame;
mod source;
mod symbols;

use std::cell::OnceCell;

use anyhow::{Context, Result, ensure};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader};

use self::eh_frame::FdeIndex;
pub use self::eh_frame::FunctionCfi;
pub use self::source::ImageSource;
use self::source::Region;
use self::symbols::{SymbolIndex, SymbolTable};

const MAX_SEGMENTS: u16 = 256;
const MAX_NOTES_LEN: u64 = 4096;
const MAX_BUILD_ID_LEN: usize = 64;
const MAX_SECTION_NAMES_LEN: u64 = 1 << 16;

pub struct ElfImage {
    source: ImageSource,
    headers: Headers,
    /// The indexes are built on first use, since most mapped libraries are never sampled.
    symbols: OnceCell<SymbolIndex>,
    fdes: OnceCell<Option<FdeIndex>>,
}

#[derive(Default)]
struct Headers {
    entry_point: u64,
    build_id: Vec<u8>,
    segments: Vec<Region>,
    eh_frame_hdr: Option<Region>,
    eh_frame: Option<Region>,
    symbol_table: Option<SymbolTable>,
    /// A file whose section headers are damaged still runs, and can still be unwound.
    has_damaged_sections: bool,
}

impl ElfImage {
    pub fn parse(source: ImageSource) -> Result<Self> {
        let headers = Headers::read(&source)?;
        Ok(ElfImage { source, headers, symbols: OnceCell::new(), fdes: OnceCell::new() })
    }

    pub fn source(&self) -> &ImageSource {
        &self.source
    }

    /// This is empty if the image has no build id.
    pub fn build_id(&self) -> &[u8] {
        &self.headers.build_id
    }

    pub fn entry_point(&self) -> u64 {
        self.headers.entry_point
    }

    /// Whether the file still holds the build that was parsed.
    pub fn has_same_build_id(&self) -> bool {
        !self.build_id().is_empty()
            && Headers::read(&self.source).is_ok_and(|now| now.build_id == self.build_id())
    }

    pub fn address_of_offset(&self, file_offset: u64) -> Option<u64> {
        self.headers.segments.iter().find_map(|segment| {
            let within = file_offset.checked_sub(segment.offset).filter(|at| *at < segment.len)?;
            segment.address.checked_add(within)
        })
    }

    /// Whether the code at an address starts with these bytes.
    pub fn has_code_at(&self, address: u64, code: &[u8]) -> bool {
        let region = self.headers.loaded_from(address);
        let found = region.and_then(|at| self.source.read_prefix(at, code.len() as u64).ok());
        found.is_some_and(|found| found == code)
    }

    /// The raw name of the function that contains an address.
    pub fn function_name(&self, address: u64) -> Result<Option<Vec<u8>>> {
        ensure!(!self.headers.has_damaged_sections, "its section headers are damaged");
        let Some(table) = self.headers.symbol_table else { return Ok(None) };
        if self.symbols.get().is_none() {
            // A table that cannot be read is reported once, and counts as empty from then on.
            match SymbolIndex::build(&self.source, table) {
                Ok(index) => _ = self.symbols.set(index),
                Err(error) => {
                    _ = self.symbols.set(SymbolIndex::default());
                    return Err(error);
                }
            }
        }
        Ok(self.symbols.get().and_then(|index| index.find(&self.source, table, address)))
    }

    /// The call frame information of the function that contains an address.
    pub fn function_cfi(&self, address: u64) -> Option<FunctionCfi> {
        let index = self.fdes.get_or_init(|| {
            let table = self.headers.eh_frame_hdr;
            table
                .and_then(|region| FdeIndex::from_search_table(&self.source, region))
                .or_else(|| FdeIndex::from_scan(&self.source, self.headers.eh_frame?))
        });
        let fde_address = index.as_ref()?.find(&self.source, address)?;
        let cfi = FunctionCfi::read(&self.source, fde_address, |at| self.headers.loaded_from(at))?;
        cfi.addresses.contains(&address).then_some(cfi)
    }
}

impl Headers {
    fn read(source: &ImageSource) -> Result<Self> {
        // The identification bytes are the same in both classes, and this header is the shorter.
        let header: FileHeader32<LE> = source.read_entry(0, 0).context("it is not an ELF file")?;
        if header.is_class_64() {
            Self::read_class::<FileHeader64<LE>>(source)
        } else {
            Self::read_class::<FileHeader32<LE>>(source)
        }
    }

    fn read_class<Elf: FileHeader<Endian = LE>>(source: &ImageSource) -> Result<Self> {
        let header: Elf = source.read_entry(0, 0).context("it is not an ELF file")?;
        ensure!(header.is_supported() && header.is_little_endian(), "it is not an ELF file");
        let count = header.e_phnum(LE).min(MAX_SEGMENTS).into();
        let segments: Vec<Elf::ProgramHeader> = source
            .read_table(header.e_phoff(LE).into(), 0, count)
            .context("its program headers are damaged")?;

        let mut headers = Headers { entry_point: header.e_entry(LE).into(), ..Headers::default() };
        for segment in segments {
            let (offset, len) = segment.file_range(LE);
            let region = Region { offset, len, address: segment.p_vaddr(LE).into() };
            match segment.p_type(LE) {
                elf::PT_LOAD => headers.segments.push(region),
                elf::PT_GNU_EH_FRAME => headers.eh_frame_hdr = Some(region),
                elf::PT_NOTE if headers.build_id.is_empty() => {
                    headers.build_id = read_build_id::<Elf>(source, region, segment.p_align(LE))
                        .unwrap_or_default();
                }
                _ => {}
            }
        }
        headers.has_damaged_sections = headers.read_sections(source, &header).is_none();
        Ok(headers)
    }

    fn read_sections<Elf: FileHeader<Endian = LE>>(
        &mut self,
        source: &ImageSource,
        header: &Elf,
    ) -> Option<()> {
        let sections: Vec<Elf::SectionHeader> =
            source.read_table(header.e_shoff(LE).into(), 0, header.e_shnum(LE).into()).ok()?;
        if sections.is_empty() {
            return Some(());
        }
        let region = |section: &Elf::SectionHeader| Region {
            offset: section.sh_offset(LE).into(),
            len: section.sh_size(LE).into(),
            address: section.sh_addr(LE).into(),
        };
        let of_type = |kind| sections.iter().find(|section| section.sh_type(LE) == kind);
        if let Some(symbols) = of_type(elf::SHT_SYMTAB).or_else(|| of_type(elf::SHT_DYNSYM)) {
            self.symbol_table = Some(SymbolTable {
                entries: region(symbols),
                names: region(sections.get(symbols.sh_link(LE) as usize)?),
                is_64_bit: header.is_class_64(),
                has_thumb_bit: header.e_machine(LE) == elf::EM_ARM,
            });
        }
        // The linker leaves the search table out of many static programs.
        if self.eh_frame_hdr.is_none() {
            let names = region(sections.get(usize::from(header.e_shstrndx(LE).0))?);
            let names = source.read_prefix(names, MAX_SECTION_NAMES_LEN).ok()?;
            let name_of = |section: &Elf::SectionHeader| names.get(section.sh_name(LE) as usize..);
            self.eh_frame = sections
                .iter()
                .find(|section| name_of(section).is_some_and(|at| at.starts_with(b".eh_frame\0")))
                .map(region);
        }
        Some(())
    }

    /// The bytes from an address to the end of its segment.
    fn loaded_from(&self, address: u64) -> Option<Region> {
        self.segments.iter().find_map(|segment| segment.starting_at(address))
    }
}

fn read_build_id<Elf: FileHeader<Endian = LE>>(
    source: &ImageSource,
    notes: Region,
    alignment: Elf::Word,
) -> Option<Vec<u8>> {
    let bytes = source.read_prefix(notes, MAX_NOTES_LEN).ok()?;
    let mut notes = NoteIterator::<Elf>::new(LE, alignment, &bytes).ok()?;
    while let Some(note) = notes.next().ok()? {
        if note.name() == elf::ELF_NOTE_GNU && note.n_type(LE) == elf::NT_GNU_BUILD_ID {
            return (note.desc().len() <= MAX_BUILD_ID_LEN).then(|| note.desc().to_vec());
        }
    }
    None
}
