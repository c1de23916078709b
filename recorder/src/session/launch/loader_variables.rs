//! Passes variables such as `LD_LIBRARY_PATH` through a recorder to its command.
//!
//! A dynamically linked recorder would obey them itself, and so run the user's libraries as root.
//! They therefore get a prefix, which the recorder removes when it starts the command.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

const PREFIX: &str = "TACHO_COMMAND_";

/// The name under which a recorder must be given a variable that is meant for its command.
pub fn name_for_recorder(name: &[u8]) -> OsString {
    let mut hidden = OsString::from(if name.starts_with(b"LD_") { PREFIX } else { "" });
    hidden.push(OsStr::from_bytes(name));
    hidden
}

pub fn restore_for(command: &mut Command) {
    for (hidden, value) in env::vars_os() {
        if let Some(name) = hidden.as_bytes().strip_prefix(PREFIX.as_bytes())
            && name.starts_with(b"LD_")
        {
            command.env(OsStr::from_bytes(name), value).env_remove(&hidden);
        }
    }
}
