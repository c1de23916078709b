//! The executable mappings of a process.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::modules::Module;
use crate::perf::record::MappedRange;

/// The kernel does not report unmapping, so old mappings stay until others replace them. Beyond
/// this number, they are read from `/proc` again.
pub const MAX_MAPPINGS: usize = 16_384;

#[derive(Clone, Default)]
pub struct AddressSpace {
    by_start: BTreeMap<u64, Mapping>,
}

#[derive(Clone)]
struct Mapping {
    end: u64,
    file_offset: u64,
    module: Option<Rc<Module>>,
}

/// The code at an address.
pub enum Code<'a> {
    InModule {
        module: &'a Module,
        file_offset: u64,
    },
    /// Executable memory that no file backs, such as the output of a JIT compiler.
    Anonymous,
}

impl AddressSpace {
    pub fn is_full(&self) -> bool {
        self.by_start.len() >= MAX_MAPPINGS
    }

    /// Adds a mapping, which replaces whatever it overlaps.
    pub fn insert(&mut self, range: &MappedRange, module: Option<Rc<Module>>) {
        let MappedRange { start, end, file_offset, .. } = *range;
        if start >= end {
            return;
        }
        while let Some((&old_start, old)) = self.by_start.range_mut(..end).next_back()
            && old.end > start
        {
            let above = (old.end > end).then(|| Mapping {
                file_offset: old.file_offset.wrapping_add(end - old_start),
                ..old.clone()
            });
            if old_start < start {
                old.end = start;
            } else {
                self.by_start.remove(&old_start);
            }
            self.by_start.extend(above.map(|mapping| (end, mapping)));
        }
        self.by_start.insert(start, Mapping { end, file_offset, module });
    }

    pub fn find(&self, address: u64) -> Option<Code<'_>> {
        let (start, mapping) = self.by_start.range(..=address).next_back()?;
        let file_offset = mapping.file_offset.wrapping_add(address - start);
        (address < mapping.end).then_some(match &mapping.module {
            Some(module) => Code::InModule { module, file_offset },
            None => Code::Anonymous,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn each_address_belongs_to_the_last_mapping_that_covered_it(
            ranges in prop::collection::vec((0..32_u64, 0..32_u64, 0..1000_u64), 0..12),
        ) {
            let (mut space, mut expected) = (AddressSpace::default(), [None; 32]);
            for (start, end, file_offset) in ranges {
                let (device, inode, path) = Default::default();
                let range = MappedRange { start, end, file_offset, device, inode, path };
                space.insert(&range, None);
                (start..end).for_each(|at| expected[at as usize] = Some(file_offset + at - start));
            }
            let mut found = [None; 32];
            for (&start, mapping) in &space.by_start {
                for at in start..mapping.end {
                    let earlier = found[at as usize].replace(mapping.file_offset + at - start);
                    prop_assert_eq!(earlier, None);
                }
            }
            prop_assert_eq!(found, expected);
            for (at, offset) in (0..).zip(expected) {
                prop_assert_eq!(space.find(at).is_some(), offset.is_some());
            }
        }
    }
}
