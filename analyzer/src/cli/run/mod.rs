//! `tacho run`

mod capture_file;
mod destination;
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
use std::time::Duration;
use std::{fmt, process};

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{NonEmptyStringValueParser, OsStringValueParser, TypedValueParser};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tachograph_schema::quantity;

use self::destination::Destination;
use self::history::History;
use self::recorder_options::RecorderOptions;
use self::signal_router::SignalRouter;
use super::run_sets::{self, SideSelection};
use super::{ExitStatus, diff, messages, signals, stats, stdout, summary};
use crate::analysis::compare::runs::RunSet;
use crate::output;
use crate::remote::PushPlan;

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
    /// Words before `--` are most likely the command, and get a better message than clap's.
    #[arg(hide = true)]
    misplaced: Vec<OsString>,

    /// Command to record, after --
    #[arg(last = true, required_unless_present_any = recorder_options::INSTEAD_OF_COMMAND)]
    #[arg(required_unless_present = "misplaced")]
    command: Vec<OsString>,

    /// Record on another machine, through ssh: a name from your ssh configuration, or USER@HOST
    #[arg(long = "on", value_name = "HOST", value_parser = NonEmptyStringValueParser::new())]
    host: Option<String>,

    /// Copy this file or folder into the command's working folder, if it has changed (repeatable)
    #[arg(long, value_name = "PATH", requires = "host")]
    push: Vec<PathBuf>,

    /// Working folder of the command [default: this one, or with --on the one that ssh starts in]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,

    /// Set an environment variable for the command (repeatable)
    #[arg(long = "env", value_name = "NAME=VALUE")]
    #[arg(value_parser = OsStringValueParser::new().try_map(parse_variable))]
    variables: Vec<(OsString, OsString)>,

    /// Record as root, through `sudo -n`. The command still runs as you
    #[arg(long, conflicts_with = "user")]
    sudo: bool,

    /// After the summary, compare with this capture, or with the previous run of the command on
    /// this host
    #[arg(long, value_name = "CAPTURE|last")]
    against: Option<PathBuf>,

    /// Leave out the summary, which otherwise follows the command's output
    #[arg(long)]
    no_summary: bool,

    /// With --on or --sudo, keep the recorder's copy in this folder [default: the first of $TMPDIR,
    /// /tmp, /dev/shm and the home folder that works]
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
        if let Some(word) = self.misplaced.first() {
            bail!("unexpected argument {}: to run a command, put -- before it", word.display());
        }
        let is_relayed = self.host.is_some() || self.sudo;
        self.recorder.check(is_relayed, !self.command.is_empty())?;
        let history = History::new(self.host.as_deref(), self.cwd.as_deref(), &self.identity());
        let baseline = self.load_baseline(&history)?;
        let plan = PushPlan::new(&self.push, history::FOLDER)?;
        let router = SignalRouter::install().context("cannot handle signals")?;
        let destination = match &self.recorder.output {
            Some(path) => Destination::new(path.clone(), self.recorder.force),
            None => Destination::new(history.reserve(self.recorder.writes_folder())?, true),
        };

        let outcome = if is_relayed {
            relayed::record(&self, &plan, &destination, &router)
        } else {
            local::record(&self, &destination, &router)
        };
        router.reset();
        let mut status = outcome.inspect_err(messages::error).ok();
        let captures = destination.new_captures();
        if captures.is_empty() {
            if self.recorder.output.is_none() {
                history.release(&destination.path);
            }
        } else if let Err(error) = self.show(&destination.path, &captures, baseline.as_ref())
            && !stdout::is_closed_pipe(&error)
        {
            messages::error(&error);
            status.take_if(|status| status.success());
        }
        Ok(status.map_or(ExitStatus::Command(RECORDING_FAILED), pass_on))
    }

    /// The words that tell this run's target from others.
    fn identity(&self) -> Vec<OsString> {
        if self.command.is_empty() { self.recorder.target_words() } else { self.command.clone() }
    }

    /// The baseline is read before anything runs, so that a mistake costs no run, and so that it
    /// cannot include the new run.
    fn load_baseline(&self, history: &History) -> Result<Option<RunSet>> {
        let Some(against) = &self.against else { return Ok(None) };
        let baseline =
            if against == Path::new("last") { history.last()? } else { Some(against.clone()) };
        let Some(baseline) = baseline else {
            let folder = history::FOLDER;
            self.note(format_args!("{folder}/ has no earlier run of this command to compare with"));
            return Ok(None);
        };
        ensure!(!is_stream(&baseline), "--against must name a file or a folder");
        if let Some(output) = &self.recorder.output {
            output::ensure_distinct(output, &baseline)?;
            let replaces_series = self.recorder.force && self.recorder.repeat.is_some();
            let is_inside = |file: &PathBuf| output::ensure_distinct(file, &baseline).is_err();
            ensure!(
                !(replaces_series && destination::captures(output).keys().any(is_inside)),
                "--force could replace {}: choose another folder for the output",
                baseline.display()
            );
        }
        let runs = run_sets::read_side(&[baseline], &SideSelection::default());
        runs.context("cannot use --against").map(Some)
    }

    /// `captures` are those that the run wrote at `path`.
    fn show(&self, path: &Path, captures: &[PathBuf], baseline: Option<&RunSet>) -> Result<()> {
        self.note(format_args!("recorded {}", path.display()));
        let is_series = self.recorder.repeat.is_some();
        if !self.no_summary {
            summary::print_text(
                captures.last().filter(|_| is_series).map_or(path, PathBuf::as_path),
            )?;
            if is_series && captures.len() > 1 {
                stdout::print("\n")?;
                stats::print_text(captures)?;
            }
        }
        if let Some(baseline) = baseline {
            let new = run_sets::read_side(captures, &SideSelection::default())?;
            let new = RunSet { name: path.display().to_string(), ..new };
            stdout::print(if self.no_summary { "" } else { "\n" })?;
            diff::print_text(baseline, &new)?;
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

/// Whether a path names stdio, a pipe or a device.
fn is_stream(path: &Path) -> bool {
    path == Path::new("-") || (path.exists() && !path.is_file() && !path.is_dir())
}

/// A shell stops a script on Ctrl-C only if its child dies of the signal. Other signals are not
/// raised again, since they could leave a core dump that is not the command's.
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
