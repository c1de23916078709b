//! Ranks the modules of an allocation profile by how much they allocate.

use std::collections::BTreeMap;

use anyhow::Result;

use super::profile::{AllocationField, AllocationProfileReader};

pub struct ModuleAllocationRanking {
    pub field: AllocationField,
    /// Each module's label and totals, largest value of `field` first (smallest for `minTemp`).
    pub modules: Vec<(String, ModuleAllocationTotals)>,
}

#[derive(Clone, Copy)]
pub struct ModuleAllocationTotals {
    pub calls: u64,
    /// The total or extreme of each field, or `None` if any call lacks that field.
    pub values: [Option<i128>; 6],
}

impl ModuleAllocationRanking {
    pub fn read(mut profile: AllocationProfileReader) -> Result<ModuleAllocationRanking> {
        let field = profile.field();
        let mut by_label = BTreeMap::<String, ModuleAllocationTotals>::new();
        while let Some(measurement) = profile.next_measurement()? {
            let values = measurement.values.map(|value| value.map(i128::from));
            let call = ModuleAllocationTotals { calls: 1, values };
            match by_label.get_mut(&measurement.label) {
                Some(totals) => *totals = totals.merge(call),
                None => _ = by_label.insert(measurement.label.clone(), call),
            }
        }
        let mut modules = Vec::from_iter(by_label);
        let direction = if field == AllocationField::MinTemp { 1 } else { -1 };
        modules.sort_by_key(|(_, totals)| {
            totals.values[field as usize].map(|value| direction * value)
        });
        Ok(ModuleAllocationRanking { field, modules })
    }
}

impl ModuleAllocationTotals {
    pub fn merge(self, other: ModuleAllocationTotals) -> ModuleAllocationTotals {
        let values = AllocationField::ALL.map(|field| {
            let (a, b) = (self.values[field as usize]?, other.values[field as usize]?);
            Some(match field {
                AllocationField::Added | AllocationField::NAlloc | AllocationField::NDealloc => {
                    a + b
                }
                AllocationField::Max1Alloc | AllocationField::MaxTemp => a.max(b),
                AllocationField::MinTemp => a.min(b),
            })
        });
        ModuleAllocationTotals { calls: self.calls + other.calls, values }
    }
}
