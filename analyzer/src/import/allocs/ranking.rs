//! Ranks the modules of an allocation profile by how much they allocate.

use std::collections::BTreeMap;

use anyhow::Result;

use super::profile::{AllocationField, AllocationProfileReader};
use crate::format::text::shorten;
use crate::format::units;
use crate::render::table::{Align, Table};

const MAX_LABEL_COLUMNS: usize = 80;

pub struct ModuleAllocationRanking {
    field: AllocationField,
    /// Each module's label and totals, largest value of `field` first (smallest for `minTemp`).
    modules: Vec<(String, ModuleAllocationTotals)>,
}

#[derive(Clone, Copy)]
struct ModuleAllocationTotals {
    calls: u64,
    /// The total or extreme of each field, or `None` if any call lacks that field.
    values: [Option<i128>; 6],
}

impl ModuleAllocationRanking {
    pub fn read(mut profile: AllocationProfileReader) -> Result<ModuleAllocationRanking> {
        let field = profile.field();
        let mut by_label = BTreeMap::<String, ModuleAllocationTotals>::new();
        while let Some(measurement) = profile.next()? {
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

    /// Formats a table of the first `top` modules, one row for all the others, and a total.
    pub fn to_text(&self, top: usize) -> String {
        let sum = |group: &[(String, ModuleAllocationTotals)]| {
            group.iter().map(|(_, each)| *each).reduce(ModuleAllocationTotals::merge)
        };
        let Some(total) = sum(&self.modules) else {
            return "The profile has no measurements.\n".to_owned();
        };
        let numbers = ["Calls"].into_iter().chain(AllocationField::ALL.map(AllocationField::key));
        let mut table = Table::new(
            [("Module", Align::Left)].into_iter().chain(numbers.map(|name| (name, Align::Right))),
        );
        let (shown, others) = self.modules.split_at(top.min(self.modules.len()));
        for (label, totals) in shown {
            table.row(totals.row(shorten(label, MAX_LABEL_COLUMNS)));
        }
        if let Some(totals) = sum(others) {
            table.row(totals.row(format!("({} more)", units::count(others.len() as u64))));
        }
        table.row(total.row("Total".to_owned()));
        format!(
            "Modules by {}\n\n{}\nadded, nAlloc and nDealloc are sums; the others are the extreme \
             of any one call.\n",
            self.field.key(),
            table.to_text()
        )
    }
}

impl ModuleAllocationTotals {
    fn merge(self, other: ModuleAllocationTotals) -> ModuleAllocationTotals {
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

    fn row(&self, name: String) -> impl Iterator<Item = String> {
        let cells = AllocationField::ALL.map(|field| {
            units::known(self.values[field as usize], |value| match field {
                AllocationField::NAlloc | AllocationField::NDealloc => {
                    u64::try_from(value).map_or_else(|_| value.to_string(), units::count)
                }
                _ => units::bytes(value as f64),
            })
        });
        [name, units::count(self.calls)].into_iter().chain(cells)
    }
}
