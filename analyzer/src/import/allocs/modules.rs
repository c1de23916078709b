//! The modules that allocate most.

use std::collections::BTreeMap;

use anyhow::Result;

use super::measurement::Field;
use super::profile::Profile;
use crate::format::text::shorten;
use crate::format::units;
use crate::render::table::{Align, Table};

const LABEL_COLUMNS: usize = 80;

pub struct Ranking {
    field: Field,
    /// By label, the most notable first.
    modules: Vec<(String, Totals)>,
}

#[derive(Clone, Copy)]
struct Totals {
    calls: u64,
    /// By field. Unknown if any call lacks it.
    values: [Option<i128>; 6],
}

impl Ranking {
    pub fn of(mut profile: Profile) -> Result<Ranking> {
        let field = profile.field();
        let mut by_label = BTreeMap::<String, Totals>::new();
        while let Some(measurement) = profile.next()? {
            let values = measurement.values.map(|value| value.map(i128::from));
            let call = Totals { calls: 1, values };
            match by_label.get_mut(&measurement.label) {
                Some(totals) => *totals = totals.and(call),
                None => _ = by_label.insert(measurement.label.clone(), call),
            }
        }
        let mut modules = Vec::from_iter(by_label);
        let direction = if field == Field::MinTemp { 1 } else { -1 };
        modules.sort_by_key(|(_, of)| of.values[field as usize].map(|value| direction * value));
        Ok(Ranking { field, modules })
    }

    /// The first `top` modules, then the others as one, then all.
    pub fn to_text(&self, top: usize) -> String {
        let sum = |of: &[(String, Totals)]| of.iter().map(|(_, each)| *each).reduce(Totals::and);
        let Some(total) = sum(&self.modules) else {
            return "The profile has no measurements.\n".to_owned();
        };
        let numbers = ["Calls"].into_iter().chain(Field::ALL.map(Field::key));
        let mut table = Table::new(
            [("Module", Align::Left)].into_iter().chain(numbers.map(|name| (name, Align::Right))),
        );
        let (shown, others) = self.modules.split_at(top.min(self.modules.len()));
        for (label, totals) in shown {
            table.row(totals.row(shorten(label, LABEL_COLUMNS)));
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

impl Totals {
    fn and(self, other: Totals) -> Totals {
        let values = Field::ALL.map(|field| {
            let (a, b) = (self.values[field as usize]?, other.values[field as usize]?);
            Some(match field {
                Field::Added | Field::NAlloc | Field::NDealloc => a + b,
                Field::Max1Alloc | Field::MaxTemp => a.max(b),
                Field::MinTemp => a.min(b),
            })
        });
        Totals { calls: self.calls + other.calls, values }
    }

    fn row(&self, name: String) -> impl Iterator<Item = String> {
        let cells = Field::ALL.map(|field| {
            units::known(self.values[field as usize], |value| match field {
                Field::NAlloc | Field::NDealloc => {
                    u64::try_from(value).map_or_else(|_| value.to_string(), units::count)
                }
                _ => units::bytes(value as f64),
            })
        });
        [name, units::count(self.calls)].into_iter().chain(cells)
    }
}
