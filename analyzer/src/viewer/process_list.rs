//! The order, filter and selection of the viewer's process table.

use tachograph_schema::EntityId;

use crate::analysis::process_table::{ProcessTable, SortKey, TreeRow};

/// The sort keys, in the order of their columns.
const SORT_KEYS: [SortKey; 6] =
    [SortKey::Cpu, SortKey::Rss, SortKey::Growth, SortKey::Io, SortKey::RunQueue, SortKey::Blocked];

#[derive(Default)]
pub struct ProcessList {
    pub sort: SortKey,
    pub is_flat: bool,
    pub filter: String,
    /// The process that the user chose. It stays chosen while the cursor is outside its life.
    pub chosen: Option<EntityId>,
    rows: Vec<TreeRow>,
    selected: usize,
}

impl ProcessList {
    pub fn rows(&self) -> &[TreeRow] {
        &self.rows
    }

    /// The index of the highlighted row.
    pub fn selected(&self) -> usize {
        self.selected
    }

    pub fn selected_process(&self, table: &ProcessTable) -> Option<EntityId> {
        self.rows.get(self.selected).map(|row| table.processes[row.index].id)
    }

    /// Arranges a table. This must follow any change to the table or to the public fields. Unless
    /// the chosen process is there, the one that sorts first is selected.
    pub fn arrange(&mut self, table: Option<&mut ProcessTable>) {
        let Some(table) = table else { return self.rows.clear() };
        table.sort(self.sort);
        let list = table.list(&self.filter);
        let first = list.first().map(|row| table.processes[row.index].id);
        self.rows = if self.is_flat { list } else { table.tree(&list) };
        let row_of = |id: Option<EntityId>| {
            self.rows.iter().position(|row| Some(table.processes[row.index].id) == id)
        };
        self.selected = row_of(self.chosen).or(row_of(first)).unwrap_or(0);
    }

    pub fn move_selection(&mut self, rows: isize, table: &ProcessTable) {
        let last = self.rows.len().saturating_sub(1);
        self.selected = self.selected.saturating_add_signed(rows).min(last);
        self.chosen = self.selected_process(table);
    }

    /// Sorts by a column further to the right, or to the left if `columns` is negative.
    pub fn shift_sort(&mut self, columns: isize) {
        let index = SORT_KEYS.iter().position(|&key| key == self.sort).unwrap_or(0) as isize;
        self.sort = SORT_KEYS[(index + columns).rem_euclid(SORT_KEYS.len() as isize) as usize];
        self.chosen = None;
    }
}
