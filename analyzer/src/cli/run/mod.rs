//! `tacho run`

mod capture_file;
mod history;
mod local;
mod recorder_options;
mod relayed;
mod series;
mod signal_router;
mod transport;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fmt, fs, process};

use anyhow::{Context, Result, ensure};
use clap::builder::{NonEmptyStringValueParser, OsStringValueParser, TypedValueParser};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tachograph_schema::quantity;

use self::history::History;
use self::recorder_options::RecorderOptions;
use self::signal_router::SignalRouter;
use super::{ExitStatus, diff, messages, signals, stats, stdout, summary};
use crate::load;

/// As with the recorder, this leaves the low statuses to the command.
const RECORDING_FAILED: u8 = 125;

const EXAMPLES: &str = "\
Examples:
  tacho run -- ./infer model.rknn                      record a command here
  tacho run --stacks --against last -- python3 app.py  also show what changed since its last run
  tacho run --on board --push infer -- ./infer         copy a program to a board, and record it there
  tacho run --on board --sudo --repeat 5 -- ./infer    five runs, with the sensors that need root
  tacho run --on board --name camera -d 30s            record a program that is already running";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Command to record, after --
    #[arg(last = true, required_unless_present_any = recorder_options::INSTEAD_OF_COMMAND)]
    command: Vec<OsString>,

    /// Record on this machine, through ssh: a name from your ssh configuration, or USER@HOST
    #[arg(long = "on", value_name = "HOST", value_parser = NonEmptyStringValueParser::new())]
    host: Option<String>,

    /// Copy this file or folder into the command's working folder, if it has changed (repeatable)
    #[arg(long, value_name = "PATH", requires = "host")]
    push: Vec<PathBuf>,

    /// Working folder of the command [default: this one, or with --on the home folder]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,

    /// Set an environment variable for the command (repeatable)
    #[arg(long = "env", value_name = "NAME=VALUE")]
    #[arg(value_parser = OsStringValueParser::new().try_map(parse_variable))]
    variables: Vec<(OsString, OsString)>,

    /// Record as root, through `sudo -n`. The command still runs as you
    #[arg(long, conflicts_with = "user")]
    sudo: bool,

    /// After the summary, compare with this capture, or with the previous run of the command on this
    /// host
    #[arg(long, value_name = "CAPTURE|last")]
    against: Option<PathBuf>,

    /// Leave out the summary, so that stdout has only the command's output
    #[arg(long)]
    no_summary: bool,

    /// Keep the recorder's copy in this folder [default: the first of $TMPDIR, /tmp, /dev/shm and the
    /// home folder that works]
    #[arg(long, value_name = "DIR")]
    install_dir: Option<PathBuf>,

    /// Take the connection to be lost after this long without an answer
    #[arg(long, value_name = "T", default_value = "30s", value_parser = parse_timeout)]
    disconnect_after: Duration,

    #[command(flatten)]
    recorder: RecorderOptions,
}

impl Args {
    pub fn run(self) -> Result<ExitStatus> {
        let is_relayed = self.host.is_some() || self.sudo;
        self.recorder.check(is_relayed, !self.command.is_empty())?;
        let history = History::new(self.host.as_deref(), &self.identity());
        let baseline = self.baseline(&history)?;
        let router = SignalRouter::install().context("cannot handle signals")?;
        let destination = match &self.recorder.output {
            Some(path) => Destination::new(path.clone(), self.recorder.force),
            None => Destination::new(history.reserve(self.recorder.writes_folder())?, true),
        };

        let outcome = if is_relayed {
            relayed::record(&self, &destination, &router)
        } else {
            local::record(&self, &destination, &router)
        };
        router.reset();
        let status = outcome.inspect_err(messages::error).ok();
        if destination.was_written() {
            self.show(&destination.path, baseline.as_deref()).unwrap_or_else(|error| {
                if !stdout::is_closed_pipe(&error) {
                    messages::error(&error);
                }
            });
        } else if self.recorder.output.is_none() {
            history.release(&destination.path);
        }
        Ok(status.map_or(ExitStatus::Command(RECORDING_FAILED), pass_on))
    }

    /// The words that tell this run's target from others.
    fn identity(&self) -> Vec<OsString> {
        if self.command.is_empty() { self.recorder.target_words() } else { self.command.clone() }
    }

    /// A capture that cannot be read is reported before anything runs.
    fn baseline(&self, history: &History) -> Result<Option<PathBuf>> {
        let Some(against) = &self.against else { return Ok(None) };
        let baseline =
            if against == Path::new("last") { history.last()? } else { Some(against.clone()) };
        let Some(baseline) = baseline else {
            self.note(
                "this command has no earlier run on this host, so there is nothing to compare",
            );
            return Ok(None);
        };
        ensure!(!crate::input::is_stdin(&baseline), "--against cannot read stdin: name a file");
        if let Some(output) = &self.recorder.output {
            crate::output::ensure_distinct(output, &baseline)?;
        }
        load::open(&[&baseline]).context("cannot use --against")?;
        Ok(Some(baseline))
    }

    fn show(&self, path: &Path, baseline: Option<&Path>) -> Result<()> {
        self.note(format_args!("recorded {}", path.display()));
        if !self.no_summary {
            let runs = if self.recorder.repeat.is_some() {
                load::capture_files(path)?
            } else {
                Vec::new()
            };
            // Of two numbers, the one with more digits is the later.
            let last = runs.iter().max_by_key(|run| run.as_os_str().len());
            summary::print_text(last.map_or(path, PathBuf::as_path))?;
            if runs.len() > 1 {
                stdout::print("\n")?;
                stats::print_text(path)?;
            }
        }
        if let Some(baseline) = baseline {
            stdout::print(if self.no_summary { "" } else { "\n" })?;
            diff::print_text(baseline, path)?;
        }
        Ok(())
    }

    fn host_name(&self) -> &str {
        self.host.as_deref().unwrap_or("this machine")
    }

    fn note(&self, message: impl fmt::Display) {
        if !self.recorder.quiet {
            messages::note(message);
        }
    }
}

/// The file or folder that the capture goes to.
struct Destination {
    path: PathBuf,
    may_replace: bool,
    /// When it last got a capture's data before this run.
    written_before: Option<SystemTime>,
}

impl Destination {
    fn new(path: PathBuf, may_replace: bool) -> Self {
        Destination { written_before: last_written(&path), path, may_replace }
    }

    /// A run that never started leaves an earlier capture in place, which must not be shown as its own.
    fn was_written(&self) -> bool {
        last_written(&self.path).is_some_and(|now| Some(now) != self.written_before)
    }
}

fn last_written(path: &Path) -> Option<SystemTime> {
    let files = if path.is_dir() { load::capture_files(path).ok()? } else { vec![path.to_owned()] };
    let written = files.iter().flat_map(fs::metadata).filter(|it| it.is_file() && it.len() > 0);
    written.flat_map(|metadata| metadata.modified()).max()
}

/// A shell stops a script on Ctrl-C only if its child dies of the signal. Other signals are not raised
/// again, since they could leave a core dump that is not the command's.
fn pass_on(status: process::ExitStatus) -> ExitStatus {
    match status.signal() {
        Some(signal @ (SIGHUP | SIGINT | SIGTERM)) => signals::exit_with_signal(signal),
        Some(signal) => ExitStatus::Command(128 + signal as u8),
        None => ExitStatus::Command(status.code().map_or(RECORDING_FAILED, |code| code as u8)),
    }
}

fn parse_variable(text: OsString) -> Result<(OsString, OsString), &'static str> {
    let bytes = text.as_bytes();
    let equals = memchr::memchr(b'=', bytes).filter(|&at| at > 0).ok_or("expected NAME=VALUE")?;
    Ok((OsStr::from_bytes(&bytes[..equals]).into(), OsStr::from_bytes(&bytes[equals + 1..]).into()))
}

fn parse_timeout(text: &str) -> Result<Duration, &'static str> {
    let seconds = quantity::parse_seconds(text).filter(|it| (1.0..=86_400.0).contains(it));
    seconds.map(Duration::from_secs_f64).ok_or("expected a time from 1s to 1d, such as 30s or 5m")
}
