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
