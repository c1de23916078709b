//! Builds a data frame from rows of any type, one column at a time.

use anyhow::Result;
use polars::prelude::*;

/// Column types never depend on the rows, so an empty table has the same schema as a full one.
pub struct FrameBuilder<'a, R> {
    rows: &'a [R],
    columns: Vec<Column>,
}

impl<'a, R> FrameBuilder<'a, R> {
    pub fn of(rows: &'a [R]) -> Self {
        FrameBuilder { rows, columns: Vec::new() }
    }

    pub fn text<T: AsRef<str>>(self, name: &str, cell: impl Fn(&'a R) -> Option<T>) -> Self {
        let cells = StringChunked::from_iter_options(name.into(), self.rows.iter().map(cell));
        self.with(cells)
    }

    pub fn int<T: Into<Option<i64>>>(self, name: &str, cell: impl Fn(&R) -> T) -> Self {
        let cells = self.rows.iter().map(|row| cell(row).into());
        self.with(Int64Chunked::from_iter_options(name.into(), cells))
    }

    pub fn float<T: Into<Option<f64>>>(self, name: &str, cell: impl Fn(&R) -> T) -> Self {
        let cells = self.rows.iter().map(|row| cell(row).into());
        self.with(Float64Chunked::from_iter_options(name.into(), cells))
    }

    pub fn flag<T: Into<Option<bool>>>(self, name: &str, cell: impl Fn(&R) -> T) -> Self {
        let cells = self.rows.iter().map(|row| cell(row).into());
        self.with(BooleanChunked::from_iter_options(name.into(), cells))
    }

    /// Adds the `simulated` column. Every table has it, because a table may be shared on its own.
    pub fn finish(self, simulated: impl Fn(&R) -> bool) -> Result<DataFrame> {
        let FrameBuilder { rows, columns } = self.flag("simulated", simulated);
        Ok(DataFrame::new(rows.len(), columns)?)
    }

    fn with(mut self, cells: impl IntoColumn) -> Self {
        self.columns.push(cells.into_column());
        self
    }
}
