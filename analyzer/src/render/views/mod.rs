//! Renders `views.sql`, which makes a batch's data set ready to query in DuckDB.

use std::path::Path;

use anyhow::Result;
use minijinja::{Environment, context};
use xxhash_rust::xxh3::xxh3_64;

const TEMPLATE: &str = include_str!("views.sql");
/// Distinguishes a generated file from one of the user's.
pub const SIGNATURE: &str = "-- Written by tacho batch";

/// `folder` is the absolute path of the batch's output. Of its `runs`, `exported` have tables.
pub fn sql(
    folder: &Path,
    tables: impl Iterator<Item = &'static str>,
    exported: usize,
    runs: usize,
) -> Result<String> {
    let folder = folder.to_string_lossy();
    let values = context! {
        folder => literal_glob(&folder),
        folder_hash => format!("{:016x}", xxh3_64(folder.as_bytes())),
        tables => Vec::from_iter(tables),
        exported,
        runs,
    };
    let mut templates = Environment::new();
    templates.set_trim_blocks(true);
    templates.set_keep_trailing_newline(true);
    Ok(templates.render_str(TEMPLATE, values)?)
}

/// Makes the SQL expression of a glob pattern that matches only this path.
fn literal_glob(path: &str) -> String {
    let escape = |c: char| match c {
        '\'' => "''".to_owned(),
        '*' | '?' | '[' => format!("[{c}]"),
        // A line break would let the rest of the path pass for a command of DuckDB's shell.
        c if c.is_control() => format!("' || chr({}) || '", u32::from(c)),
        c => c.to_string(),
    };
    format!("'{}'", path.chars().map(escape).collect::<String>())
}
