//! Rows in memory, stored by column.
//!
//! Most columns repeat one cell for many rows, such as the name of a metric or a null. Those are
//! stored as runs, which Parquet can encode without visiting each row.

use std::iter::repeat_n;
use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexMap;
use polars::prelude::*;

/// Columns of equal length, by name.
#[derive(Default)]
pub struct Table {
    pub(super) height: usize,
    pub(super) columns: IndexMap<String, Cells>,
}

/// The cells of one column.
pub enum Cells {
    Text(Runs<Option<Arc<str>>>),
    Int(Runs<Option<i64>>),
    Flag(Runs<Option<bool>>),
    /// These rarely repeat, so `values` lists every cell that is not null.
    Float {
        is_present: Runs<bool>,
        values: Vec<f64>,
    },
}

/// Values, each with the number of rows that it fills. That number is never zero.
#[derive(Default)]
pub struct Runs<T>(pub Vec<(T, usize)>);

impl Table {
    pub(super) fn schema(&self) -> Schema {
        let field = |(name, cells): (&String, &Cells)| {
            let kind = match cells {
                Cells::Text(_) => DataType::String,
                Cells::Int(_) => DataType::Int64,
                Cells::Flag(_) => DataType::Boolean,
                Cells::Float { .. } => DataType::Float64,
            };
            Field::new(name.into(), kind)
        };
        self.columns.iter().map(field).collect()
    }

    /// Adds the rows of a table that has the same columns.
    pub(super) fn append(&mut self, later: Table) {
        if self.height == 0 {
            return *self = later;
        }
        self.height += later.height;
        for columns in self.columns.values_mut().zip(later.columns.into_values()) {
            match columns {
                (Cells::Text(runs), Cells::Text(later)) => runs.extend(later.0),
                (Cells::Int(runs), Cells::Int(later)) => runs.extend(later.0),
                (Cells::Flag(runs), Cells::Flag(later)) => runs.extend(later.0),
                (
                    Cells::Float { is_present, values },
                    Cells::Float { is_present: later_presence, values: later_values },
                ) => {
                    is_present.extend(later_presence.0);
                    values.extend(later_values);
                }
                _ => unreachable!("the types of a table's columns do not depend on its rows"),
            }
        }
    }

    pub(super) fn to_data_frame(&self) -> Result<DataFrame> {
        let column = |(name, cells): (&String, &Cells)| match cells {
            Cells::Text(runs) => {
                StringChunked::from_iter_options(name.into(), runs.rows().map(Option::as_deref))
                    .into_column()
            }
            Cells::Int(runs) => {
                Int64Chunked::from_iter_options(name.into(), runs.rows().copied()).into_column()
            }
            Cells::Flag(runs) => {
                BooleanChunked::from_iter_options(name.into(), runs.rows().copied()).into_column()
            }
            Cells::Float { is_present, values } => {
                let mut values = values.iter().copied();
                let cells = is_present.rows().map(|&present| present.then(|| values.next())?);
                Float64Chunked::from_iter_options(name.into(), cells).into_column()
            }
        };
        Ok(DataFrame::new(self.height, self.columns.iter().map(column).collect())?)
    }
}

impl<T: PartialEq> Runs<T> {
    pub fn push(&mut self, value: T, rows: usize) {
        match self.0.last_mut() {
            Some((last, last_rows)) if *last == value => *last_rows += rows,
            _ if rows == 0 => {}
            _ => self.0.push((value, rows)),
        }
    }

    /// The value of each row.
    pub fn rows(&self) -> impl Iterator<Item = &T> {
        self.0.iter().flat_map(|(value, rows)| repeat_n(value, *rows))
    }

    fn extend(&mut self, later: impl IntoIterator<Item = (T, usize)>) {
        later.into_iter().for_each(|(value, rows)| self.push(value, rows));
    }
}

impl<T: PartialEq> FromIterator<(T, usize)> for Runs<T> {
    fn from_iter<I: IntoIterator<Item = (T, usize)>>(parts: I) -> Self {
        let mut runs = Runs(Vec::new());
        runs.extend(parts);
        runs
    }
}
