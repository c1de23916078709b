//! Names places in programs: files, libraries and lines.

use super::text::shorten;

const MAX_FILE_COLUMNS: usize = 30;

/// The last part of a path.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').find(|part| !part.is_empty()).unwrap_or(path)
}

/// The file name of a module, with a line if there is one, such as `pipeline.py:31`. A very long
/// name is shortened.
pub fn place(module: &str, line: Option<u32>) -> String {
    with_line(shorten(file_name(module), MAX_FILE_COLUMNS), line)
}

pub fn with_line(name: String, line: Option<u32>) -> String {
    line.map(|line| format!("{name}:{line}")).unwrap_or(name)
}
