//! Handles command lines that start with something other than a subcommand: a capture, or a word
//! that belongs to the recorder.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::{Result, bail};
use clap::Command;

use crate::{input, load};

/// Words that people expect to be subcommands, with what to use instead.
const POINTERS: [(&str, &str); 2] = [
    (
        "record",
        "use `tacho run -- COMMAND` to record a command and summarise it, or `tacho-record` to only \
         record, which can also attach to a process or record the whole system",
    ),
    ("probe", "run `tacho-record probe` on the machine that you want to record"),
];
/// These are answered by `tacho` itself. clap adds them only when it parses.
const BUILT_IN: [&str; 5] = ["help", "-h", "--help", "-V", "--version"];

/// Turns `tacho CAPTURE` into `tacho summary CAPTURE`. Anything that does not look like a capture
/// is left for clap, which suggests a similar subcommand. `words` starts with the program's name.
pub fn expand(tacho: &Command, mut words: Vec<OsString>) -> Result<Vec<OsString>> {
    let is_known = |word: &OsString| {
        tacho.find_subcommand(word).is_some() || BUILT_IN.iter().any(|known| word == known)
    };
    let Some(first) = words.get(1).filter(|first| !is_known(first)) else { return Ok(words) };
    if let Some((word, advice)) = POINTERS.iter().find(|(word, _)| first == word) {
        bail!("there is no `tacho {word}`: {advice}");
    }
    let is_summary = if first.as_encoded_bytes().starts_with(b"--") {
        // In `--phase run`, `run` is not a subcommand.
        let pairs = words.iter().zip(&words[1..]);
        let mut others = pairs.filter(|(before, _)| !takes_value(tacho, before)).map(|it| it.1);
        !others.clone().any(is_known) && others.any(|word| may_be_capture(word))
    } else {
        may_be_capture(first)
    };
    if is_summary {
        words.insert(1, "summary".into());
    }
    Ok(words)
}

/// Whether a word is an option of `summary` whose value is the next word.
fn takes_value(tacho: &Command, word: &OsStr) -> bool {
    let name = word.to_str().and_then(|word| word.strip_prefix("--"));
    let mut options = tacho.find_subcommand("summary").into_iter().flat_map(Command::get_arguments);
    name.is_some() && options.any(|it| it.get_long() == name && it.get_action().takes_values())
}

/// A path that does not exist counts if no subcommand could look like it, so that the error names
/// the file.
fn may_be_capture(word: &OsStr) -> bool {
    let path = Path::new(word);
    input::is_stdin(path)
        || load::has_capture_extension(path)
        || word.to_string_lossy().contains(std::path::is_separator)
        || path.exists()
}
