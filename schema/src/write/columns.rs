//! Buffers one group's samples since the last chunk, and encodes them by column.

use crate::wire::record::{self, Samples};
use crate::wire::{op, varint};

/// A change in one series. `value` is absolute, or for a gap an index into the reasons.
#[derive(Clone, Copy)]
struct Cell {
    column: u32,
    row: u32,
    op: u8,
    value: i64,
}

#[derive(Default)]
pub struct PendingRows {
    times_us: Vec<i64>,
    cells: Vec<Cell>,
    reasons: Vec<String>,
}

/// These buffers are kept between chunks, so that encoding stops allocating once they are large
/// enough.
#[derive(Default)]
pub struct ColumnBuffers([Vec<u8>; 4]);

impl PendingRows {
    pub fn is_empty(&self) -> bool {
        self.times_us.is_empty()
    }

    /// The approximate size of the rows in memory, which is more than their encoded size.
    pub fn bytes(&self) -> usize {
        size_of_val(self.times_us.as_slice()) + size_of_val(self.cells.as_slice())
    }

    pub fn open_row(&mut self, time_us: i64) {
        self.times_us.push(time_us);
    }

    /// The operation that a column already has in the open row, if any. `last_cell` is the index of
    /// the series' latest change.
    pub fn op_in_open_row(&self, column: u32, last_cell: usize) -> Option<u64> {
        let cell = self.cells.get(last_cell)?;
        let in_open_row = cell.column == column && cell.row as usize + 1 == self.times_us.len();
        in_open_row.then_some(cell.op.into())
    }

    /// Puts a change in the open row, replacing any change that the column has there.
    pub fn put(&mut self, column: u32, op: u64, value: i64, last_cell: &mut usize) {
        let cell = Cell { column, row: self.times_us.len() as u32 - 1, op: op as u8, value };
        if self.op_in_open_row(column, *last_cell).is_some() {
            self.cells[*last_cell] = cell;
        } else {
            *last_cell = self.cells.len();
            self.cells.push(cell);
        }
    }

    pub fn reason_index(&mut self, reason: &str) -> i64 {
        let index = self.reasons.iter().position(|known| known == reason).unwrap_or_else(|| {
            self.reasons.push(reason.to_owned());
            self.reasons.len() - 1
        });
        index as i64
    }

    /// Moves the rows into a record. `written` holds each column's last value in this segment.
    pub fn drain(
        &mut self,
        group: u32,
        written: &mut [i64],
        buffers: &mut ColumnBuffers,
        out: &mut Vec<u8>,
    ) {
        buffers.0.iter_mut().for_each(Vec::clear);
        let [times, columns, steps, values] = &mut buffers.0;

        let (mut previous_us, mut previous_step) = (0, 0);
        for (row, time_us) in self.times_us.drain(..).enumerate() {
            let step = time_us.wrapping_sub(previous_us);
            varint::put_signed(times, step.wrapping_sub(previous_step));
            (previous_us, previous_step) = (time_us, if row == 0 { 0 } else { step });
        }

        self.cells.sort_unstable_by_key(|cell| u64::from(cell.column) << 32 | u64::from(cell.row));
        let mut next_column = 0;
        for cells in self.cells.chunk_by(|a, b| a.column == b.column) {
            let column = cells[0].column;
            varint::put(columns, (column - next_column).into());
            varint::put(columns, cells.len() as u64);
            next_column = column + 1;
            let mut next_row = 0;
            for cell in cells {
                varint::put(steps, u64::from(cell.row - next_row) << op::BITS | u64::from(cell.op));
                next_row = cell.row + 1;
                if u64::from(cell.op) == op::GAP {
                    varint::put(values, cell.value as u64);
                } else {
                    let previous = std::mem::replace(&mut written[column as usize], cell.value);
                    varint::put_signed(values, cell.value.wrapping_sub(previous));
                }
            }
        }

        let reasons = self.reasons.iter().map(String::as_str).collect();
        record::put(out, &Samples { group, times, columns, steps, values, reasons });
        self.cells.clear();
        self.reasons.clear();
    }
}
