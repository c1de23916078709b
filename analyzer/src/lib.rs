//! The core of `tacho`, which turns captures into summaries, traces, plots and verdicts.
//!
//! **This library is internal to `tacho` and has no stable API.** To read captures from Rust, use
//! the `tachograph-schema` crate.
//!
//! [`load`] reads captures, [`analysis`] computes plain result structs from them, and [`render`]
//! and [`tables`] turn those results into text and files. [`import`] reads other tools' files.
//! [`selection`] chooses the part of a recording to analyse, [`pipeline`] chains the steps for one
//! result, and [`batch`] runs them over many captures. [`viewer`] is the state and the screen of
//! `tacho view`, and `remote` records on another machine for `tacho run`.
//!
//! The core never prints, exits or parses arguments. It returns errors and warnings as values, and
//! the binary's `cli` module reports them.

#![deny(clippy::print_stdout, clippy::print_stderr, clippy::dbg_macro, clippy::exit)]

pub mod analysis;
pub mod batch;
pub mod format;
pub mod import;
pub mod input;
pub mod load;
pub mod output;
pub mod pipeline;
pub mod progress;
#[cfg(unix)]
pub mod remote;
pub mod render;
pub mod selection;
pub mod tables;
pub mod temporary;
pub mod viewer;

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use walkdir::WalkDir;

    /// The library and the binary share one list of dependencies, so the compiler cannot check
    /// this.
    #[test]
    fn the_core_uses_nothing_of_the_command_line() {
        const FORBIDDEN: [&str; 8] = [
            "clap",
            "indicatif",
            "signal_hook",
            "terminal_size",
            "cli::",
            "ExitCode",
            "stdout()",
            "stderr()",
        ];
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        let exempt = ["cli", "fuzz", "main.rs", "lib.rs"].map(|name| root.join(name));
        let entries = WalkDir::new(&root).into_iter();
        for entry in entries.filter_entry(|entry| !exempt.iter().any(|path| path == entry.path())) {
            let path = entry.unwrap().into_path();
            if path.extension().is_some_and(|extension| extension == "rs") {
                let source = fs::read_to_string(&path).unwrap();
                for word in FORBIDDEN {
                    assert!(!source.contains(word), "{} uses {word}", path.display());
                }
            }
        }
    }
}
