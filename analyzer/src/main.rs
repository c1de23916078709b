//! `tacho` turns captures into summaries, traces, plots and verdicts.
//!
//! Data flows one way: `load` reads captures, `analysis` turns them into plain result structs,
//! and `render` turns those into text or files. `commands` ties the three to the command line.

mod allocs;
mod analysis;
mod batch;
mod commands;
#[cfg(test)]
mod fuzz;
mod heap;
mod input;
mod load;
mod manuals;
mod messages;
mod model;
mod output;
mod render;
mod temporary;
mod words;

use std::io;
use std::process::ExitCode;

use clap::Parser;

use crate::commands::{Cli, Status};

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
