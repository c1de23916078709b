//! Writes messages to stderr. Messages can quote input files, so control characters are escaped.

use std::fmt::Display;
use std::io::{self, Write};

use super::{colour, progress_bar};
use crate::format::text::printable;
use crate::render::style::Style;

pub fn error(error: &anyhow::Error) {
    write(Style::Bad, "error: ", format_args!("{error:#}"));
}

pub fn warn(message: impl Display) {
    write(Style::Warning, "warning: ", message);
}

pub fn note(message: impl Display) {
    write(Style::Plain, "", message);
}

/// Prints a usage error from clap, which is built without its own colours to keep the recorder
/// small.
pub fn usage_error(error: &clap::Error) {
    const LABEL: &str = "error:";
    let text = error.to_string();
    let label = colour::styling_of(&io::stderr()).apply(Style::Bad, LABEL);
    let styled = text.strip_prefix(LABEL).map(|rest| label + rest);
    let _ = write!(io::stderr(), "{}", styled.unwrap_or(text));
}

fn write(style: Style, label: &str, message: impl Display) {
    let label = colour::styling_of(&io::stderr()).apply(style, label);
    let _hidden = progress_bar::hide();
    // If stderr is closed, there is nowhere to report the failure.
    let _ = writeln!(io::stderr(), "tacho: {label}{}", printable(&message.to_string()));
}
