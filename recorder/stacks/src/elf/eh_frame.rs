//! Extracts the call frame information (CFI) of one function from `.eh_frame`.
//!
//! The section holds a frame description entry (FDE) for each function, which points back to a
//! common information entry (CIE). It takes megabytes in a large library, of which a profile needs
//! little. So the two entries of a sampled function are copied into a section of their own, and
//! the unwinder gets only that.

use std::ops::Range;

use gimli::{
    BaseAddresses, CallFrameInstruction, CallFrameInstructionIter, CieOrFde, EhFrame,
    EhFrameOffset, Encoding, EndianSlice, LittleEndian, Operation, UnwindSection,
};
use object::{I32, LittleEndian as LE, U32};

use super::source::{ImageSource, Region};

const MAX_ENTRY_LEN: u32 = 1 << 16;
/// The largest section that is scanned if it has no search table.
const MAX_SCANNED_LEN: u64 = 32 << 20;

type Slice<'a> = EndianSlice<'a, LittleEndian>;

fn parse_section(bytes: &[u8], address: u64) -> (EhFrame<Slice<'_>>, BaseAddresses) {
    let mut section = EhFrame::new(bytes, LittleEndian);
    section.set_address_size(8);
    (section, BaseAddresses::default().set_eh_frame(address))
}

/// Finds the address of an FDE by the address of its function.
pub enum FdeIndex {
    /// The sorted table in `.eh_frame_hdr`, which is searched in the file.
    SearchTable { header: Region, count: u32 },
    /// The addresses of each function and its FDE, sorted.
    Scanned(Vec<(u64, u64)>),
}

impl FdeIndex {
    const TABLE_OFFSET: u64 = 12;

    pub fn from_search_table(source: &ImageSource, header: Region) -> Option<Self> {
        // Linkers write version 1, with an unsigned 32-bit count and signed 32-bit entries that are
        // relative to the header.
        match *source.read_prefix(header, Self::TABLE_OFFSET).ok()? {
            [1, 0x1b, 0x03, 0x3b, _, _, _, _, a, b, c, d] => {
                Some(FdeIndex::SearchTable { header, count: u32::from_le_bytes([a, b, c, d]) })
            }
            _ => None,
        }
    }

    pub fn from_scan(source: &ImageSource, eh_frame: Region) -> Option<Self> {
        let bytes = source.read_prefix(eh_frame, MAX_SCANNED_LEN).ok()?;
        let (section, bases) = parse_section(&bytes, eh_frame.address);
        let (mut entries, mut functions) = (section.entries(&bases), Vec::new());
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(fde) = entry
                && let Ok(fde) = fde.parse(EhFrame::cie_from_offset)
            {
                let fde_address = eh_frame.address.wrapping_add(fde.offset() as u64);
                functions.push((fde.initial_address(), fde_address));
            }
        }
        functions.sort_unstable();
        Some(FdeIndex::Scanned(functions))
    }

    /// The FDE of the last function that starts at or below an address.
    pub fn find(&self, source: &ImageSource, address: u64) -> Option<u64> {
        match self {
            FdeIndex::Scanned(functions) => {
                let below = functions.partition_point(|(start, _)| *start <= address);
                functions[..below].last().map(|(_, fde)| *fde)
            }
            FdeIndex::SearchTable { header, count } => {
                let table = header.offset.checked_add(Self::TABLE_OFFSET)?;
                let (mut candidates, mut found) = (0..*count, None);
                while !candidates.is_empty() {
                    let middle = candidates.start.midpoint(candidates.end);
                    let entry: [I32<LE>; 2] = source.read_entry(table, middle).ok()?;
                    let [start, fde] =
                        entry.map(|field| header.address.wrapping_add_signed(field.get(LE).into()));
                    if start <= address {
                        (candidates.start, found) = (middle + 1, Some(fde));
                    } else {
                        candidates.end = middle;
                    }
                }
                found
            }
        }
    }
}

/// An `.eh_frame` section that describes one function.
pub struct FunctionCfi {
    pub addresses: Range<u64>,
    /// Whether signal handlers return to this function.
    pub is_signal_trampoline: bool,
    pub section: Vec<u8>,
    /// This leaves the FDE at its original address, because its pointers are relative to that.
    pub section_address: u64,
}

impl FunctionCfi {
    pub fn read(
        source: &ImageSource,
        fde_address: u64,
        locate: impl Fn(u64) -> Option<Region>,
    ) -> Option<Self> {
        // An entry starts with the length of its rest. In an FDE, the distance back to the CIE
        // follows.
        let read_entry = |address| {
            let offset = locate(address)?.offset;
            let len = source.read_entry::<U32<LE>>(offset, 0).ok()?.get(LE);
            (len <= MAX_ENTRY_LEN).then(|| source.read(offset, 4 + u64::from(len)).ok())?
        };
        let mut fde = read_entry(fde_address)?;
        let cie_pointer = fde.get_mut(4..)?.first_chunk_mut::<4>()?;
        let cie_distance = u64::from(u32::from_le_bytes(*cie_pointer));
        let cie = read_entry(fde_address.checked_add(4)?.checked_sub(cie_distance)?)?;
        *cie_pointer = (cie.len() as u32 + 4).to_le_bytes();

        let section_address = fde_address.checked_sub(cie.len() as u64)?;
        let bytes = [&cie[..], &fde].concat();
        let (section, bases) = parse_section(&bytes, section_address);
        let fde = section
            .fde_from_offset(&bases, EhFrameOffset(cie.len()), EhFrame::cie_from_offset)
            .ok()?;
        let encoding = fde.cie().encoding();
        for program in
            [fde.cie().instructions(&section, &bases), fde.instructions(&section, &bases)]
        {
            if may_loop(program, &section, encoding) {
                return None;
            }
        }
        Some(FunctionCfi {
            addresses: fde.initial_address()..fde.end_address(),
            is_signal_trampoline: fde.is_signal_trampoline(),
            section: bytes,
            section_address,
        })
    }
}

/// Whether any DWARF expression has a jump. framehop evaluates expressions without a limit, so a
/// damaged one could hang it.
fn may_loop<'a>(
    mut program: CallFrameInstructionIter<'_, Slice<'a>>,
    section: &EhFrame<Slice<'a>>,
    encoding: Encoding,
) -> bool {
    while let Ok(Some(instruction)) = program.next() {
        let (CallFrameInstruction::DefCfaExpression { expression }
        | CallFrameInstruction::Expression { expression, .. }
        | CallFrameInstruction::ValExpression { expression, .. }) = instruction
        else {
            continue;
        };
        let Ok(expression) = expression.get(section) else { continue };
        let mut operations = expression.operations(encoding);
        while let Ok(Some(operation)) = operations.next() {
            if matches!(operation, Operation::Bra { .. } | Operation::Skip { .. }) {
                return true;
            }
        }
    }
    false
}
