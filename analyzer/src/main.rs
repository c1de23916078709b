//! `tacho` turns captures into summaries, traces, plots and verdicts.
//!
//! Data flows one way: `load` reads captures, `analysis` turns them into plain result structs,
//! and `render` turns those into text or files. `commands` ties the three to the command line.

mod analysis;
mod batch;
mod cli;
mod format;
#[cfg(test)]
mod fuzz;
mod import;
mod input;
mod load;
mod output;
mod render;
mod tables;
mod temporary;

use std::io;
use std::process::ExitCode;

use clap::Parser;

use crate::cli::{Cli, Status, manuals, messages};

fn main() -> ExitCode {
    let outcome = match manuals::write_if_asked::<Cli>() {
        Some(written) => written.map(|()| Status::Fine),
        None => Cli::parse().run(),
    };
    temporary::die_if_signalled();
    match outcome {
        Ok(status) => status.into(),
        Err(error) if is_closed_pipe(&error) => Status::Fine.into(),
        Err(error) => {
            messages::error(&error);
            Status::Error.into()
        }
    }
}

/// Whoever reads our output may stop when they have seen enough, as `head` does.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let kind = match cause.downcast_ref::<serde_json::Error>() {
            Some(json) => json.io_error_kind(),
            None => cause.downcast_ref::<io::Error>().map(io::Error::kind),
        };
        kind == Some(io::ErrorKind::BrokenPipe)
    })
}
