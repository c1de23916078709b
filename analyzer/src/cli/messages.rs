//! Writes messages to stderr. Messages can quote input files, so control characters are escaped.

use std::fmt::Display;
use std::io::{self, Write};

use super::progress_bar;
use crate::format::text::printable;

pub fn error(error: &anyhow::Error) {
    note(format_args!("error: {error:#}"));
}

pub fn warn(message: impl Display) {
    note(format_args!("warning: {message}"));
}

pub fn note(message: impl Display) {
    let _hidden = progress_bar::hide();
    // If stderr is closed, there is nowhere to report the failure.
    let _ = writeln!(io::stderr(), "tacho: {}", printable(&message.to_string()));
}
