//! Finds out whether a dump refers to objects that it lacks, which is the only sign of a cut
//! between two records.
//!
//! A set of addresses would outweigh everything else in the pass. Objects lie close together, so
//! this keeps two bits for each word of the address space, in pages made as they are needed.
//!
//! Addresses for which no page is left are hashed into one small table. An absent object can then
//! hide behind one that is present, but a whole dump is never called cut.

use rustc_hash::{FxHashMap, FxHashSet};

/// The bits of an address that choose a slot in a page. The others, low ones too, choose the page.
const SLOT_BITS: u64 = 0xfff8;
const CELLS_PER_PAGE: usize = (SLOT_BITS as usize / 8 + 1) / 64;
/// 32 MiB, for 1 GiB of heap.
const MAX_PAGES: usize = 1 << 14;
/// A heap that touches this many regions of 16 MiB is too large or too scattered for pages, which
/// would be nearly empty and slow to visit.
const MAX_REGIONS: usize = 128;
const REGION_BITS: u32 = 24;
/// 4 MiB.
const HASH_BITS: u32 = 24;
/// The multiplier of Fibonacci hashing.
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

#[derive(Default)]
pub struct AbsentObjects {
    page_numbers: FxHashMap<u64, u32>,
    regions: FxHashSet<u64>,
    cells: Vec<Cell>,
    /// Empty until pages run out. No page is made after that, so an address keeps its slot.
    hashed: Vec<Cell>,
}

/// 64 slots.
#[derive(Clone, Copy, Default)]
struct Cell {
    found: u64,
    referred_to: u64,
}

impl AbsentObjects {
    #[inline]
    pub fn found(&mut self, address: u64) {
        let (cell, bit) = self.slot(address);
        cell.found |= bit;
    }

    #[inline]
    pub fn referred_to(&mut self, address: u64) {
        let (cell, bit) = self.slot(address);
        cell.referred_to |= bit;
    }

    pub fn count(&self) -> u64 {
        let absent = |cell: &Cell| u64::from((cell.referred_to & !cell.found).count_ones());
        self.cells.iter().chain(&self.hashed).map(absent).sum()
    }

    #[inline]
    fn slot(&mut self, address: u64) -> (&mut Cell, u64) {
        let key = address & !SLOT_BITS;
        let page = match self.page_numbers.get(&key) {
            Some(&page) => page as usize,
            None if self.hashed.is_empty() => self.new_page(key),
            None => {
                let slot = (address.wrapping_mul(GOLDEN_RATIO) >> (64 - HASH_BITS)) as usize;
                return (&mut self.hashed[slot / 64], 1 << (slot % 64));
            }
        };
        let slot = (address & SLOT_BITS) as usize / 8;
        (&mut self.cells[page * CELLS_PER_PAGE + slot / 64], 1 << (slot % 64))
    }

    #[cold]
    fn new_page(&mut self, key: u64) -> usize {
        let page = self.page_numbers.len();
        self.page_numbers.insert(key, page as u32);
        self.cells.resize((page + 1) * CELLS_PER_PAGE, Cell::default());
        self.regions.insert(key >> REGION_BITS);
        if page + 1 == MAX_PAGES || self.regions.len() == MAX_REGIONS {
            self.hashed = vec![Cell::default(); (1 << HASH_BITS) / 64];
        }
        page
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_do_not_stand_in_for_an_object() {
        let mut objects = AbsentObjects::default();
        objects.referred_to(0x7f00_0001_0008);
        for near in [0x7f00_0001_0000, 0x7f00_0001_000c, 0x7f00_0002_0008, 0x0001_0008] {
            objects.found(near);
        }
        assert_eq!(objects.count(), 1);
        objects.found(0x7f00_0001_0008);
        assert_eq!(objects.count(), 0);
    }

    #[test]
    fn a_large_or_scattered_heap_stays_within_its_bound_and_is_still_checked() {
        for (spacing, most_mib) in [(40_008, 36), (1_000_003 * 8, 5), (1 << 32, 5)] {
            let addresses = (1..=3 * MAX_PAGES as u64).map(|n| n * spacing);
            let mut objects = AbsentObjects::default();
            addresses.clone().for_each(|address| objects.referred_to(address));
            addresses.clone().rev().skip(5).for_each(|address| objects.found(address));
            assert_eq!(objects.count(), 5);
            addresses.for_each(|address| objects.found(address));
            assert_eq!(objects.count(), 0);
            let cells = objects.cells.len() + objects.hashed.len();
            assert!(cells * size_of::<Cell>() <= most_mib << 20, "{spacing}: {cells}");
        }
    }
}
