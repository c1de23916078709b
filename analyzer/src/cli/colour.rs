//! Decides whether output is coloured.

use std::env;
use std::io::IsTerminal;

use crate::render::style::Styling;

/// Whether the user has turned colour off, as <https://no-color.org> describes.
pub fn is_disabled() -> bool {
    env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
}

/// Files and pipes are never coloured.
pub fn styling_of(stream: &impl IsTerminal) -> Styling {
    let is_dumb = env::var_os("TERM").is_some_and(|term| term == "dumb");
    if stream.is_terminal() && !is_dumb && !is_disabled() { Styling::Ansi } else { Styling::Off }
}
