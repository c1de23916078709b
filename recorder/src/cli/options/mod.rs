//! The command line.

mod quantity;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{ArgGroup, Parser, value_parser};

pub use self::quantity::Every;
use crate::cli::probe::Probe;
use crate::sources::board::{self, CustomSensor};
use crate::sources::markers::Rule;

const USAGE: &str = "tacho-record [OPTIONS] [-- COMMAND [ARGS]...]
       tacho-record probe [OPTIONS]";

const EXAMPLES: &str = "\
Times are seconds, or have a unit: 100ms, 2m, 1h.

Examples:
  tacho-record -o run.tacho -- ./infer model.rknn    launch a command and record its whole tree
  tacho-record --pid 1234 -d 1m                      attach to a running process for a minute
  tacho-record -o /var/lib/tacho --keep 200MiB       watch the system, in bounded disk space

Read a capture with `tacho summary FILE`.";

/// Records a process tree, the system and the board into a capture.
#[derive(Parser)]
#[command(name = "tacho-record", version, after_help = EXAMPLES)]
#[command(disable_help_subcommand = true, override_usage = USAGE)]
#[command(group = ArgGroup::new("target"))]
pub struct Options {
    /// The command to launch, after --. With no target, the system and the board alone are recorded
    #[arg(last = true, group = "target")]
    pub command: Vec<OsString>,

    /// Attach to this process and its descendants (repeatable)
    #[arg(long = "pid", value_name = "PID", group = "target")]
    #[arg(value_parser = value_parser!(i32).range(1..))]
    pub pids: Vec<i32>,

    /// Follow every process of this name, and its descendants, across restarts
    #[arg(long, group = "target", value_parser = some_text())]
    pub name: Option<OsString>,

    /// The same, for every process with this text in its command line
    #[arg(long = "match", value_name = "TEXT", group = "target", value_parser = some_text())]
    pub text: Option<OsString>,

    /// Record the processes of a service or a container, and its limits (cgroup v2)
    #[arg(long, value_name = "PATH", group = "target")]
    pub cgroup: Option<PathBuf>,

    /// Record every process. Idle ones cost little
    #[arg(long, group = "target")]
    pub all: bool,

    /// The capture; - for stdout; a folder for rotation or repeats [default: a timestamped name]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Replace whatever file -o names
    #[arg(long)]
    pub force: bool,

    /// Time between samples of tasks. Halving it about doubles the cost [default: 0.1]
    #[arg(short, long = "interval", value_name = "T", value_parser = quantity::time_us)]
    interval_us: Option<i64>,

    /// Time between samples of the system and the board [default: 1, or -i with no target]
    #[arg(long = "system-interval", value_name = "T", value_parser = quantity::time_us)]
    system_interval_us: Option<i64>,

    /// Stop recording after this long. The recorder then stays until a launched command ends
    #[arg(short, long = "duration", value_name = "T", value_parser = quantity::time_us)]
    pub duration_us: Option<i64>,

    /// Take one full sample, memory maps included, and stop
    #[arg(long, conflicts_with_all = ["duration_us", "command", "rotate", "keep_bytes"])]
    pub once: bool,

    /// The most data that a crash or a power cut can cost. Each flush syncs the file
    #[arg(long = "flush", value_name = "T", default_value = "2", value_parser = quantity::time_us)]
    pub flush_us: i64,

    /// Record each thread (the default)
    #[arg(long, overrides_with = "no_threads")]
    threads: bool,

    /// Record processes only, which is cheaper
    #[arg(long)]
    pub no_threads: bool,

    /// Never open smaps, and so record no memory by class. That saves up to 0.1% of a core
    #[arg(long)]
    pub no_maps: bool,

    /// Count mappings of this file, or of any in this folder, as the model (repeatable)
    #[arg(long = "model", value_name = "PATH", conflicts_with = "no_maps")]
    pub models: Vec<PathBuf>,

    /// Leave out command lines, which may hold secrets
    #[arg(long)]
    pub no_cmdline: bool,

    /// Read markers that are appended to this file [default: a temporary one, in $TACHO_MARKS]
    #[arg(long, value_name = "FILE")]
    pub marks: Option<PathBuf>,

    /// Make markers of this log's new lines, as --mark-on says (repeatable)
    #[arg(long = "watch-log", value_name = "FILE", requires = "rules")]
    pub logs: Vec<PathBuf>,

    /// A line that holds TEXT gives MARKER, as in 'Loading=begin load' (repeatable)
    #[arg(long = "mark-on", value_name = "TEXT=MARKER", requires = "logs")]
    #[arg(allow_hyphen_values = true)]
    pub rules: Vec<Rule>,

    /// A label for comparing and grouping runs (repeatable)
    #[arg(long = "tag", value_name = "KEY=VALUE", value_parser = quantity::tag)]
    pub tags: Vec<(String, String)>,

    /// Write numbered files, and start the next at this size (16MiB) or age (1h)
    #[arg(long, value_name = "SIZE|T", value_parser = quantity::every)]
    pub rotate: Option<Every>,

    /// Write numbered files, and delete the oldest to stay within this size
    #[arg(long = "keep", value_name = "SIZE", value_parser = quantity::size_bytes)]
    pub keep_bytes: Option<u64>,

    /// Also sample a file that holds one integer (repeatable). NAME:UNIT gives it a unit
    #[arg(long = "sensor", value_name = "NAME=PATH", global = true)]
    pub sensors: Vec<CustomSensor>,

    /// Also read the DDR's load, which nudges its governor
    #[arg(long, global = true)]
    ddr_load: bool,

    /// Run the command N times, with a numbered capture for each
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    #[arg(requires = "command", conflicts_with_all = ["pids", "rotate", "keep_bytes"])]
    pub repeat: Option<u32>,

    /// First run it N times unrecorded
    #[arg(long, value_name = "N", requires = "repeat")]
    pub warmup: Option<u32>,

    /// Before each recording, wait until the hottest thermal zone is down to C degrees
    #[arg(long = "cool-to", value_name = "C", value_parser = quantity::millicelsius)]
    pub cool_to_millicelsius: Option<i64>,

    /// Go ahead, with a warning, if the board has not cooled after this long
    #[arg(long = "cool-timeout", value_name = "T", value_parser = quantity::time_us)]
    #[arg(default_value = "5m", requires = "cool_to_millicelsius")]
    pub cool_timeout_us: i64,

    /// With `run_output`, how `--repeat` tells the recorder of one run which it is.
    #[arg(long, hide = true)]
    pub run: Option<u32>,

    #[arg(long, hide = true)]
    pub run_output: Option<PathBuf>,

    /// The root of the board's files: DIR/sys, DIR/proc/rknpu, DIR/proc/device-tree
    #[arg(long, value_name = "DIR", default_value = "/", global = true)]
    pub sysroot: PathBuf,

    /// Where tasks and system counters are read
    #[arg(long, value_name = "DIR", default_value = "/proc", global = true)]
    pub procfs: PathBuf,

    #[command(subcommand)]
    pub action: Option<Action>,
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show what can be read here, what cannot, and the remedy
    Probe(Probe),
}

fn some_text() -> impl TypedValueParser<Value = OsString> {
    OsStringValueParser::new()
        .try_map(|text| if text.is_empty() { Err("it is empty") } else { Ok(text) })
}

/// What is recorded besides the system and the board.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Launch,
    Attach,
    Follow,
    Cgroup,
    All,
    System,
}

impl Options {
    /// Exits over the bad usage that clap cannot see for itself.
    pub fn checked(self) -> Self {
        if let Some(mistake) = self.mistake() {
            clap::Error::raw(ErrorKind::ArgumentConflict, mistake + "\n").exit();
        }
        self
    }

    fn mistake(&self) -> Option<String> {
        // clap lets any other target stand in for a required command.
        if self.repeat.is_some() && self.command.is_empty() {
            return Some("--repeat needs a command to launch, after --".to_owned());
        }
        if self.is_streamed() && (self.rotates() || self.repeat.is_some()) {
            return Some("--rotate, --keep and --repeat need a folder, not -o -".to_owned());
        }
        let (_, twice) = self.sensors.iter().enumerate().find(|&(index, sensor)| {
            self.sensors[..index].iter().any(|earlier| earlier.name == sensor.name)
        })?;
        Some(format!("--sensor {} is given twice", crate::messages::escape_controls(&twice.name)))
    }

    pub fn is_streamed(&self) -> bool {
        self.output.as_ref().is_some_and(|path| path.as_os_str() == "-")
    }

    pub fn mode(&self) -> Mode {
        if !self.command.is_empty() {
            Mode::Launch
        } else if !self.pids.is_empty() {
            Mode::Attach
        } else if self.name.is_some() || self.text.is_some() {
            Mode::Follow
        } else if self.cgroup.is_some() {
            Mode::Cgroup
        } else if self.all {
            Mode::All
        } else {
            Mode::System
        }
    }

    pub fn task_interval_us(&self) -> i64 {
        self.interval_us.unwrap_or(100_000)
    }

    pub fn system_interval_us(&self) -> i64 {
        let followed = self.interval_us.filter(|_| self.mode() == Mode::System);
        self.system_interval_us.or(followed).unwrap_or(1_000_000)
    }

    pub fn board(&self) -> board::BoardConfig {
        board::BoardConfig {
            sysroot: self.sysroot.clone(),
            interval_us: self.system_interval_us(),
            ddr_load: self.ddr_load,
            custom: self.sensors.clone(),
        }
    }

    pub fn rotates(&self) -> bool {
        self.rotate.is_some() || self.keep_bytes.is_some()
    }
}

/// A stray word is most likely a command that lacks its `--`.
pub fn with_tip(mut error: clap::Error) -> clap::Error {
    if error.kind() == ErrorKind::UnknownArgument
        && let Some(ContextValue::String(word)) = error.get(ContextKind::InvalidArg)
        && !word.starts_with('-')
    {
        let tip = "to launch a command, put -- before it".into();
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip]));
    }
    error
}
