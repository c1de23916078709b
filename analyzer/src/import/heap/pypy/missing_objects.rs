//! Counts the objects that a dump refers to but does not contain. Such objects are the only sign
//! that a dump was truncated exactly between two records.
//!
//! A hash set of addresses would use more memory than the rest of the parser together. Objects lie
//! close to each other, so a bitmap is used instead. It has two bits for each word of the address
//! space ("found" and "referred to"), in pages that are allocated on demand.
//!
//! Once the page limit is reached, other addresses are hashed into one small bitmap. A collision
//! can then hide a missing object, but a complete dump is never reported as truncated.

use rustc_hash::{FxHashMap, FxHashSet};

/// The bits of an address that select a slot within a page. All other bits, including the lowest
/// three, select the page.
const SLOT_BITS: u64 = 0xfff8;
const CELLS_PER_PAGE: usize = (SLOT_BITS as usize / 8 + 1) / 64;
/// This many pages take 32 MiB, and cover 1 GiB of heap.
const MAX_PAGES: usize = 1 << 14;
/// A heap that touches this many 16 MiB regions is too large or too scattered for pages, which
/// would be nearly empty and slow to access.
const MAX_REGIONS: usize = 128;
const REGION_BITS: u32 = 24;
/// The hashed bitmap has 2^24 slots, which take 4 MiB.
const HASH_BITS: u32 = 24;
/// The multiplier of Fibonacci hashing.
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

#[derive(Default)]
pub struct MissingObjectDetector {
    page_numbers: FxHashMap<u64, u32>,
    regions: FxHashSet<u64>,
    cells: Vec<AddressBitmapCell>,
    /// This is empty until the pages run out. No page is added after that, so an address always
    /// maps to the same slot.
    hashed: Vec<AddressBitmapCell>,
}

/// The two bits for each of 64 slots.
#[derive(Clone, Copy, Default)]
struct AddressBitmapCell {
    found: u64,
    referred_to: u64,
}

impl MissingObjectDetector {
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
        let missing =
            |cell: &AddressBitmapCell| u64::from((cell.referred_to & !cell.found).count_ones());
        self.cells.iter().chain(&self.hashed).map(missing).sum()
    }

    #[inline]
    fn slot(&mut self, address: u64) -> (&mut AddressBitmapCell, u64) {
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
        self.cells.resize((page + 1) * CELLS_PER_PAGE, AddressBitmapCell::default());
        self.regions.insert(key >> REGION_BITS);
        if page + 1 == MAX_PAGES || self.regions.len() == MAX_REGIONS {
            self.hashed = vec![AddressBitmapCell::default(); (1 << HASH_BITS) / 64];
        }
        page
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nearby_address_does_not_hide_a_missing_object() {
        let mut objects = MissingObjectDetector::default();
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
        for (spacing, max_mib) in [(40_008, 36), (1_000_003 * 8, 5), (1 << 32, 5)] {
            let addresses = (1..=3 * MAX_PAGES as u64).map(|n| n * spacing);
            let mut objects = MissingObjectDetector::default();
            addresses.clone().for_each(|address| objects.referred_to(address));
            addresses.clone().rev().skip(5).for_each(|address| objects.found(address));
            assert_eq!(objects.count(), 5);
            addresses.for_each(|address| objects.found(address));
            assert_eq!(objects.count(), 0);
            let cells = objects.cells.len() + objects.hashed.len();
            assert!(cells * size_of::<AddressBitmapCell>() <= max_mib << 20, "{spacing}: {cells}");
        }
    }
}
