//! The command line: arguments, messages, progress, stdout, signal handling and exit statuses.
//!
//! Each command is a module with an `Args` struct and its `run` method, and a line in `commands!`.

mod browser;
mod colour;
mod default_output;
mod follow;
mod full_screen;
mod help;
mod json_flag;
mod manuals;
pub mod messages;
mod progress_bar;
mod run_sets;
mod selection;
mod shorthand;
#[cfg(unix)]
mod signals;
mod stdout;

use std::env;
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{CommandFactory, Parser, Subcommand};

use crate::temporary;

/// Declares each command's module, subcommand, [`help::Group`] and help line, and dispatches to its
/// `Args::run`.
macro_rules! commands {
    ($($(#[$only:meta])? $variant:ident($module:ident) $group:ident $about:literal,)*) => {
        $($(#[$only])? mod $module;)*

        const HELP_LINES: &[(&str, help::Group, &str)] =
            &[$($(#[$only])? (stringify!($module), help::Group::$group, $about),)*];

        #[derive(Subcommand)]
        enum Command {
            $($(#[$only])? #[command(about = $about, long_about = None)] $variant($module::Args),)*
        }

        impl Command {
            fn run(self) -> Result<ExitStatus> {
                match self {
                    $($(#[$only])? Command::$variant(args) => args.run(),)*
                }
            }
        }
    };
}

commands! {
    #[cfg(unix)]
    Run(run) Record "Record a command here or on a board, then summarise it",
    Summary(summary) Inspect "Summarise a run's CPU, memory, phases and findings on one screen",
    Top(top) Inspect "List the processes or threads at a moment, or over a span of time",
    View(view) Inspect "Explore a run in the terminal, with a timeline and the processes at a cursor",
    Profile(profile) Inspect "Show the functions that took the time, as a table or a flame graph",
    Memory(memory) Inspect "Show memory use by class (heap, model, libraries), by process and over time",
    Verify(verify) Inspect "Check captures for damage and missing data",
    Report(report) Convert "Write a self-contained HTML report with findings, charts and tables",
    Trace(trace) Convert "Convert a run to a Chrome trace, for viewing in Perfetto",
    Plot(plot) Convert "Plot a run with gnuplot: an overview, and the CPU use of each busy task",
    Export(export) Convert "Export a run as Parquet, CSV or JSON Lines tables",
    Diff(diff) Compare "Compare the runs of two builds, and show which metrics changed",
    Check(check) Compare "Check runs against thresholds, and set the exit status for CI",
    Stats(stats) Compare "Group many runs by tag, host or day, and show their spread and latency",
    Batch(batch) Compare "Analyse many captures into one data set, with an HTML index page",
    Heap(heap) Import "Show the contents of a heap, from a PyPy dump or a heaptrack or massif file",
    Allocs(allocs) Import "Convert a CMSSW allocation profile to a Chrome trace, or rank its modules",
    Model(model) Import "Show a model file's size by data type, reading only its headers",
}

pub fn main() -> ExitCode {
    temporary::before_first_use(install_cleanup_handlers);
    progress_bar::start();
    let result = match manuals::write_if_asked::<Cli>() {
        Some(written) => written.map(|()| ExitStatus::Success),
        None => parse_and_run(),
    };
    let _hidden = progress_bar::hide();
    #[cfg(unix)]
    signals::exit_if_received();
    match result {
        Ok(status) => status.into(),
        Err(error) if stdout::is_closed_pipe(&error) => ExitStatus::Success.into(),
        Err(error) => {
            messages::error(&error);
            ExitStatus::Error.into()
        }
    }
}

fn parse_and_run() -> Result<ExitStatus> {
    match Cli::try_parse_from(shorthand::expand(&Cli::command(), env::args_os().collect())?) {
        Ok(cli) => cli.run(),
        Err(error) if error.use_stderr() => {
            messages::usage_error(&error);
            Ok(ExitStatus::Error)
        }
        Err(help_or_version) => help_or_version.exit(),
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

/// Record programs, and analyse the captures that tacho-record writes.
#[derive(Parser)]
#[command(name = "tacho", version, mut_subcommands(json_flag::add))]
#[command(help_template = help::template(HELP_LINES))]
#[command(override_usage = help::USAGE, after_help = help::EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

impl Cli {
    pub fn run(self) -> Result<ExitStatus> {
        self.command.run()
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
pub enum ExitStatus {
    Success,
    /// A capture is damaged, or a threshold is exceeded.
    Failure,
    /// The arguments are invalid, or an input is unreadable.
    Error,
    /// The data is too incomplete or too noisy for a verdict.
    Inconclusive,
    /// The exit code of a recorded command, which is passed on.
    Command(u8),
}

impl ExitStatus {
    /// Combines a verdict with the result of writing it out. A write error turns success into exit
    /// status 2 and leaves a failure as it is. A closed pipe changes nothing.
    fn with_write_result(self, written: Result<()>) -> ExitStatus {
        match written {
            Err(error) if !stdout::is_closed_pipe(&error) => {
                messages::error(&error);
                if self == ExitStatus::Success { ExitStatus::Error } else { self }
            }
            _ => self,
        }
    }
}

impl From<ExitStatus> for ExitCode {
    fn from(status: ExitStatus) -> Self {
        ExitCode::from(match status {
            ExitStatus::Success => 0,
            ExitStatus::Failure => 1,
            ExitStatus::Error => 2,
            ExitStatus::Inconclusive => 3,
            ExitStatus::Command(code) => code,
        })
    }
}
