//! What the recorder says on stderr.

use std::fmt::Display;
use std::io::{self, Write};

/// Messages quote names and paths, so control characters are spelled out.
pub fn note(message: impl Display) {
    let mut line = String::from("tacho-record: ");
    for c in message.to_string().chars() {
        if c.is_control() { line.extend(c.escape_default()) } else { line.push(c) }
    }
    line.push('\n');
    // With stderr closed there is nobody left to tell.
    let _ = io::stderr().write_all(line.as_bytes());
}
