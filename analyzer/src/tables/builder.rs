//! Builds a table from items of any type, one column at a time.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::table::{Cells, Runs, Table};

/// Column types never depend on the items, so an empty table has the same schema as a full one.
pub struct TableBuilder<'a, R> {
    items: &'a [R],
    /// How many rows an item fills.
    height_of: fn(&R) -> usize,
    columns: Vec<(String, Cells)>,
}

impl<'a, R> TableBuilder<'a, R> {
    pub fn of(rows: &'a [R]) -> Self {
        Self::of_groups(rows, |_| 1)
    }

    /// Each item is a group of rows, which differ only in the columns that
    /// [`floats`](Self::floats) adds.
    pub fn of_groups(items: &'a [R], height_of: fn(&R) -> usize) -> Self {
        TableBuilder { items, height_of, columns: Vec::new() }
    }

    pub fn text<T: AsRef<str>>(self, name: &str, cell: impl Fn(&'a R) -> Option<T>) -> Self {
        let mut runs = Runs::<Option<Arc<str>>>::default();
        for (text, rows) in self.cells(cell) {
            let text = text.as_ref().map(T::as_ref);
            // Text is copied only when it starts a run.
            match runs.0.last_mut() {
                Some((last, last_rows)) if last.as_deref() == text => *last_rows += rows,
                _ => runs.push(text.map(Arc::from), rows),
            }
        }
        self.with(name, Cells::Text(runs))
    }

    pub fn int<T: Into<Option<i64>>>(self, name: &str, cell: impl Fn(&R) -> T) -> Self {
        let runs = self.cells(|item| cell(item).into()).collect();
        self.with(name, Cells::Int(runs))
    }

    pub fn flag<T: Into<Option<bool>>>(self, name: &str, cell: impl Fn(&R) -> T) -> Self {
        let runs = self.cells(|item| cell(item).into()).collect();
        self.with(name, Cells::Flag(runs))
    }

    pub fn float<T: Into<Option<f64>>>(self, name: &str, cell: impl Fn(&R) -> T) -> Self {
        let height_of = self.height_of;
        self.floats(name, |item| Some(std::iter::repeat_n(cell(item).into()?, height_of(item))))
    }

    /// `cells` returns a value for each row of a group, or `None` if all of them are null.
    pub fn floats<I: Iterator<Item = f64>>(
        self,
        name: &str,
        cells: impl Fn(&'a R) -> Option<I>,
    ) -> Self {
        let (mut is_present, mut values) = (Runs::default(), Vec::new());
        for (cells, rows) in self.cells(cells) {
            is_present.push(cells.is_some(), rows);
            if let Some(cells) = cells {
                values.extend(cells);
            }
        }
        self.with(name, Cells::Float { is_present, values })
    }

    /// Adds the `simulated` column. Every table has it, because a table may be shared on its own.
    pub fn finish(self, simulated: impl Fn(&R) -> bool) -> Result<Table> {
        let TableBuilder { items, height_of, columns } = self.flag("simulated", simulated);
        let mut table = Table { height: items.iter().map(height_of).sum(), ..Table::default() };
        for (name, cells) in columns {
            ensure!(!table.columns.contains_key(&name), "two columns are named {name}");
            table.columns.insert(name, cells);
        }
        Ok(table)
    }

    /// The cell of each item, with the number of rows that it fills.
    fn cells<T>(&self, cell: impl Fn(&'a R) -> T) -> impl Iterator<Item = (T, usize)> {
        self.items.iter().map(move |item| (cell(item), (self.height_of)(item)))
    }

    fn with(mut self, name: &str, cells: Cells) -> Self {
        self.columns.push((name.to_owned(), cells));
        self
    }
}
