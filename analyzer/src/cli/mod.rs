//! The command line: a file for each command, holding its options and its `run`.

mod allocs;
mod batch;
mod check;
mod diff;
mod export;
mod follow;
mod heap;
mod manuals;
mod memory;
pub mod messages;
mod model;
mod moment;
mod plot;
mod report;
mod selection;
mod sides;
#[cfg(unix)]
mod signals;
mod stdout;
mod summary;
mod trace;
mod verify;

use std::process::ExitCode;

use anyhow::Result;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Parser, Subcommand};

use crate::temporary;

pub fn main() -> ExitCode {
    temporary::before_first_use(install_cleanup_handlers);
    let result = match manuals::write_if_asked::<Cli>() {
        Some(written) => written.map(|()| Status::Fine),
        None => Cli::parse().run(),
    };
    #[cfg(unix)]
    signals::exit_if_received();
    match result {
        Ok(status) => status.into(),
        Err(error) if stdout::is_closed_pipe(&error) => Status::Fine.into(),
        Err(error) => {
            messages::error(&error);
            Status::Error.into()
        }
    }
}

/// Destructors do not run after a fatal signal or an abort, so handlers remove the temporary files.
fn install_cleanup_handlers() {
    #[cfg(unix)]
    signals::install();
    if cfg!(panic = "abort") {
        temporary::install_panic_hook();
    }
}

/// Find out what happened in a run that tacho-record captured.
#[derive(Parser)]
#[command(name = "tacho", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show a run on one screen
    Summary(summary::Args),
    /// Write a run as a Chrome trace, for Perfetto
    Trace(trace::Args),
    /// Draw a run with gnuplot: an overview, and each busy task's CPU
    Plot(plot::Args),
    /// Show where the memory is: by class of mapping, by process and over time
    Memory(memory::Args),
    /// Write one HTML page that works offline: findings, charts and tables
    Report(report::Args),
    /// Say whether captures are whole, or what is lost
    Verify(verify::Args),
    /// Show what changed between two builds
    Diff(diff::Args),
    /// Hold runs to limits, and give a verdict for CI
    Check(check::Args),
    /// Write a run as tidy tables: Parquet, CSV or JSON lines
    Export(export::Args),
    /// Analyse many captures into one data set, with an index page
    Batch(batch::Args),
    /// Turn a CMSSW allocation profile into a Chrome trace, or rank its modules
    Allocs(allocs::Args),
    /// Show what a heap holds, from a PyPy dump or a heaptrack or massif file
    Heap(heap::Args),
    /// Show a model file's bytes by data type, from its headers alone
    Model(model::Args),
}

impl Cli {
    pub fn run(self) -> Result<Status> {
        match self.command {
            Command::Summary(args) => args.run(),
            Command::Trace(args) => args.run(),
            Command::Plot(args) => args.run(),
            Command::Memory(args) => args.run(),
            Command::Report(args) => args.run(),
            Command::Verify(args) => args.run(),
            Command::Diff(args) => args.run(),
            Command::Check(args) => args.run(),
            Command::Export(args) => args.run(),
            Command::Batch(args) => args.run(),
            Command::Allocs(args) => args.run(),
            Command::Heap(args) => args.run(),
            Command::Model(args) => args.run(),
        }
    }
}

/// Parses one of the library's enums, which cannot derive `ValueEnum`. Each choice is a value, its
/// name and its help text.
fn choice_parser<T: Copy + Send + Sync + 'static, const N: usize>(
    choices: [(T, &'static str, &'static str); N],
) -> impl TypedValueParser<Value = T> {
    let names = choices.map(|(_, name, help)| PossibleValue::new(name).help(help));
    PossibleValuesParser::new(names).try_map(move |given| {
        let choice = choices.iter().find(|(_, name, _)| name.eq_ignore_ascii_case(&given));
        choice.map(|&(value, ..)| value).ok_or("unknown value")
    })
}

/// The exit statuses that scripts rely on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Fine = 0,
    /// A file is damaged, or a limit is broken.
    Failed = 1,
    /// Bad usage or unreadable input.
    Error = 2,
    /// The evidence is too poor for a verdict.
    CannotTell = 3,
}

impl Status {
    /// For a command whose status is its result. Trouble in telling that result never improves it,
    /// and a reader who has left does not change it.
    fn after_telling(self, told: Result<()>) -> Status {
        match told {
            Err(error) if !stdout::is_closed_pipe(&error) => {
                messages::error(&error);
                if self == Status::Fine { Status::Error } else { self }
            }
            _ => self,
        }
    }
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        ExitCode::from(status as u8)
    }
}
