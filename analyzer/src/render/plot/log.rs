//! Writes `cpu-usage.log`, which has a row for each sample, and a pair of columns for each task.

use std::io::{self, Write};

use crate::analysis::cpu_usage::{CpuUsage, KeyedTask};
use crate::load::{Micros, seconds};

/// The two cells of a task that used no CPU.
const IDLE: &[u8] = b" 0.00% 0.00%";

/// Estimates the size of the rows in bytes if all tasks are idle. The last row is at the time
/// `end`.
pub fn size_if_idle(rows: u64, end: Micros, tasks: usize) -> u64 {
    let row_bytes = format!("{:.3}\n", seconds(end)).len() + tasks * IDLE.len();
    rows.saturating_mul(row_bytes as u64)
}

pub fn header(out: &mut dyn Write, tasks: &[KeyedTask]) -> io::Result<()> {
    write!(out, "timestamp")?;
    tasks.iter().try_for_each(|KeyedTask { key, .. }| write!(out, " {key}-user {key}-sys"))?;
    writeln!(out)
}

pub fn row(out: &mut dyn Write, time: Micros, tasks: &[Option<CpuUsage>]) -> io::Result<()> {
    write!(out, "{:.3}", seconds(time))?;
    for usage in tasks {
        match usage {
            None => out.write_all(b" NaN NaN")?,
            // Nearly every cell in the log of a build is idle, and formatting those would take most
            // of the time.
            Some(usage) if *usage == CpuUsage::default() => out.write_all(IDLE)?,
            Some(CpuUsage { user, system }) => write!(out, " {user:.2}% {system:.2}%")?,
        }
    }
    writeln!(out)
}
