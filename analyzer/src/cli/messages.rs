//! What `tacho` says on stderr. Messages quote users' files, so all of them are escaped here.

use std::fmt::Display;
use std::io::{self, Write};

use crate::format::text::printable;

pub fn error(error: &anyhow::Error) {
    note(format_args!("error: {error:#}"));
}

pub fn warn(message: impl Display) {
    note(format_args!("warning: {message}"));
}

pub fn note(message: impl Display) {
    // With stderr closed there is nobody left to tell.
    let _ = writeln!(io::stderr(), "tacho: {}", printable(&message.to_string()));
}
