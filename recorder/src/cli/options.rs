//! The options as clap parses them, with their help text.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{ArgGroup, Parser, value_parser};
use tachograph_schema::relay;

use super::values;
use crate::os::user::User;
use crate::sink::RotationLimit;
use crate::sources::board::CustomSensor;
use crate::sources::markers::LogRule;

const USAGE: &str = "tacho-record [OPTIONS] [-- COMMAND [ARGS]...]
       tacho-record probe [OPTIONS]";

const EXAMPLES: &str = "\
A time T is a number of seconds, or has a unit: 100ms, 2m, 1h.

Examples:
  tacho-record -o run.tacho -- ./infer model.rknn    launch a command and record its whole tree
  tacho-record --stacks -- python3 infer.py          also sample its call stacks
  tacho-record --npu-jobs -- ./infer model.rknn      also time each of its NPU jobs
  tacho-record --pid 1234 -d 1m                      attach to a running process for a minute
  tacho-record -o /var/lib/tacho --keep 200MiB       record the system, using limited disk space

Read a capture with `tacho summary FILE`.";

const NPU_JOBS_NEED_A_COMMAND: &str = "\
--npu-jobs needs a command to launch, after --, because it loads a library as the program starts.
Without --npu-jobs, a running program's recording still has each thread's time blocked on the NPU,
the jobs a second of each core, and each process's dma-buf memory";

/// Records a program's processes, the system and the board's sensors into a capture file.
#[derive(Parser)]
#[command(name = "tacho-record", version, after_help = EXAMPLES)]
#[command(disable_help_subcommand = true, override_usage = USAGE)]
#[command(group = ArgGroup::new("target"))]
pub struct Options {
    /// Command to launch and record, after --. If no command or other target is given, only the
    /// system and the board are recorded
    #[arg(last = true, group = "target")]
    pub command: Vec<OsString>,

    /// Attach to this process and its descendants (repeatable)
    #[arg(long = "pid", value_name = "PID", group = "target")]
    #[arg(value_parser = value_parser!(i32).range(1..))]
    pub pids: Vec<i32>,

    /// Record every process with this name, and its descendants, even if it restarts
    #[arg(long, group = "target", value_parser = non_empty_text())]
    pub name: Option<OsString>,

    /// Like --name, but for every process whose command line contains this text
    #[arg(long = "match", value_name = "TEXT", group = "target", value_parser = non_empty_text())]
    pub match_text: Option<OsString>,

    /// Record the processes and resource limits of a cgroup (v2), such as a service or a container
    #[arg(long, value_name = "PATH", group = "target")]
    pub cgroup: Option<PathBuf>,

    /// Record every process on the machine. Idle processes add little overhead
    #[arg(long, group = "target")]
    pub all: bool,

    /// Record as root, but run the command as this user: a name, an id, or UID:GID[,GID]...
    #[arg(long, value_parser = User::parse)]
    pub user: Option<User>,

    /// Print errors only
    #[arg(short, long)]
    pub quiet: bool,

    /// Capture file to write, or - for stdout. With --rotate, --keep or --repeat, a folder
    /// [default: a timestamped name]
    #[arg(short, long, value_name = "PATH")]
    pub output: Option<PathBuf>,

    /// Overwrite the output if it already exists
    #[arg(long)]
    pub force: bool,

    /// Time between samples of processes and threads. Halving it roughly doubles the recorder's CPU
    /// use [default: 0.1]
    #[arg(short, long = "interval", value_name = "T", value_parser = values::time_us)]
    pub interval_us: Option<i64>,

    /// Time between samples of the system and the board [default: 1, or the value of -i if there is
    /// no target]
    #[arg(long = "system-interval", value_name = "T", value_parser = values::time_us)]
    pub system_interval_us: Option<i64>,

    /// Stop recording after this time. A launched command keeps running, and the recorder waits for
    /// it
    #[arg(short, long = "duration", value_name = "T", value_parser = values::time_us)]
    pub duration_us: Option<i64>,

    /// Take one full sample, including memory maps, and exit
    #[arg(long, conflicts_with_all = ["duration_us", "command", "rotate", "keep_bytes"])]
    pub once: bool,

    /// Time between writes of the capture to disk. A crash or a power cut loses at most this much
    /// of the recording
    #[arg(long = "flush", value_name = "T", default_value = "2", value_parser = values::time_us)]
    pub flush_us: i64,

    /// Record each thread (the default)
    #[arg(long, overrides_with = "no_threads")]
    threads: bool,

    /// Record processes but not their threads, which lowers the overhead
    #[arg(long)]
    pub no_threads: bool,

    /// Sample what blocked threads are waiting for as often as -i, instead of once a second
    #[arg(long, conflicts_with = "no_threads")]
    pub waits: bool,

    /// Put off no reading. By default, the core, name, user time and system time of a thread that
    /// barely runs can be a second old, and a few other figures older
    #[arg(long)]
    pub full_samples: bool,

    /// Sample native and Python call stacks, for `tacho profile`. This needs tacho-stacks, and
    /// implies --waits [default: 99 Hz for native code, 25 Hz for Python]
    #[arg(long, value_name = "HZ", require_equals = true, conflicts_with_all = ["all", "once"])]
    #[arg(value_parser = values::rate_hz)]
    pub stacks: Option<Option<u32>>,

    /// Record every NPU job of a launched command, and its main rknn_* calls. This preloads a small
    /// library into the command, and implies --waits
    #[arg(long)]
    pub npu_jobs: bool,

    /// Do not read /proc/PID/smaps, which breaks memory down into heap, model, libraries and so on.
    /// This saves up to 0.1% of a core
    #[arg(long)]
    pub no_maps: bool,

    /// Count memory mapped from this file, or from any file in this folder, as model memory
    /// (repeatable)
    #[arg(long = "model", value_name = "PATH", conflicts_with = "no_maps")]
    pub models: Vec<PathBuf>,

    /// Do not record command lines, which may contain secrets. The recorder's own options are still
    /// recorded
    #[arg(long)]
    pub no_cmdline: bool,

    /// Read the phase markers that programs append to this file [default: a temporary file, whose
    /// path the command finds in $TACHO_MARKS]
    #[arg(long, value_name = "FILE")]
    pub marks: Option<PathBuf>,

    /// Follow this log file, and turn its new lines into markers using the --mark-on rules
    /// (repeatable)
    #[arg(long = "watch-log", value_name = "FILE", requires = "rules")]
    pub logs: Vec<PathBuf>,

    /// Record MARKER for each log line that contains TEXT (repeatable). For example, 'Loading=begin
    /// load' starts the phase "load"
    #[arg(long = "mark-on", value_name = "TEXT=MARKER", requires = "logs")]
    #[arg(allow_hyphen_values = true)]
    pub rules: Vec<LogRule>,

    /// Store a label in the capture, for comparing and grouping runs (repeatable)
    #[arg(long = "tag", value_name = "KEY=VALUE", value_parser = values::tag)]
    pub tags: Vec<(String, String)>,

    /// Write numbered files, and start a new one when the current file reaches this size or age,
    /// such as 16MiB or 1h
    #[arg(long, value_name = "SIZE|T", value_parser = values::rotation_limit)]
    pub rotate: Option<RotationLimit>,

    /// Write numbered files, and delete the oldest to keep their total size within this limit
    #[arg(long = "keep", value_name = "SIZE", value_parser = values::size_bytes)]
    pub keep_bytes: Option<u64>,

    /// Also sample a file that contains one integer (repeatable). Write NAME:UNIT=PATH to give it a
    /// unit
    #[arg(long = "sensor", value_name = "NAME=PATH", global = true)]
    pub sensors: Vec<CustomSensor>,

    /// Also record the load of the memory controller (DDR). Reading it slightly affects the
    /// controller's frequency governor
    #[arg(long, global = true)]
    pub ddr_load: bool,

    /// Run the command N times, and write a numbered capture for each run
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    #[arg(requires = "command", conflicts_with_all = ["pids", "rotate", "keep_bytes"])]
    pub repeat: Option<u32>,

    /// Before the runs of --repeat, run the command N times without recording
    #[arg(long, value_name = "N", requires = "repeat")]
    pub warmup: Option<u32>,

    /// Before each recording, wait until the hottest thermal zone has cooled to C degrees Celsius
    #[arg(long = "cool-to", value_name = "C", value_parser = values::millicelsius)]
    pub cool_to_millicelsius: Option<i64>,

    /// Stop waiting for --cool-to after this time, print a warning, and record anyway
    #[arg(long = "cool-timeout", value_name = "T", value_parser = values::time_us)]
    #[arg(default_value = "5m", requires = "cool_to_millicelsius")]
    pub cool_timeout_us: i64,

    /// `tacho run --on` passes this, with the version of the messages that it sends.
    #[arg(long, hide = true)]
    pub relay: Option<u32>,

    /// `--repeat` and `tacho run` pass this and `run_output` to the recorder of each run.
    #[arg(long, hide = true)]
    pub run: Option<u32>,

    #[arg(long, hide = true)]
    pub run_output: Option<PathBuf>,

    /// Read the board's files under this folder: DIR/sys, DIR/proc/rknpu and DIR/proc/device-tree
    #[arg(long, value_name = "DIR", default_value = "/", global = true)]
    pub sysroot: PathBuf,

    /// Read processes and system counters from this folder
    #[arg(long, value_name = "DIR", default_value = "/proc", global = true)]
    pub procfs: PathBuf,

    #[command(subcommand)]
    pub subcommand: Option<Subcommand>,
}

#[derive(clap::Subcommand)]
pub enum Subcommand {
    /// Show which data sources can be read on this machine, and how to enable the missing ones
    Probe {
        /// Output format
        #[arg(long, value_enum, default_value = "text")]
        format: ReportFormat,

        /// Short for --format json
        #[arg(long, conflicts_with = "format")]
        json: bool,
    },
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum ReportFormat {
    Text,
    Json,
}

fn non_empty_text() -> impl TypedValueParser<Value = OsString> {
    OsStringValueParser::new()
        .try_map(|text| if text.is_empty() { Err("the value is empty") } else { Ok(text) })
}

impl Options {
    pub fn parse_or_exit() -> Self {
        let options = Options::try_parse().unwrap_or_else(|error| with_tip(error).exit());
        if let Some(message) = options.usage_error() {
            clap::Error::raw(ErrorKind::ArgumentConflict, message + "\n").exit();
        }
        options
    }

    /// Finds the invalid combinations that clap cannot detect.
    fn usage_error(&self) -> Option<String> {
        // clap accepts any other target in place of a required command.
        if self.repeat.is_some() && self.command.is_empty() {
            return Some("--repeat needs a command to launch, after --".to_owned());
        }
        if self.user.is_some() && self.command.is_empty() {
            return Some("--user needs a command to launch, after --".to_owned());
        }
        if self.relay.is_some_and(|version| version != relay::VERSION) {
            return Some("this recorder is from another release than tacho".to_owned());
        }
        if self.stacks.is_some() && !self.has_target() {
            let targets = "a command after --, or --pid, --name, --match or --cgroup";
            return Some(format!("--stacks needs a target: {targets}"));
        }
        if self.npu_jobs && self.command.is_empty() {
            return Some(NPU_JOBS_NEED_A_COMMAND.to_owned());
        }
        if self.is_streamed() && (self.rotates() || self.repeat.is_some()) && self.run.is_none() {
            return Some("--rotate, --keep and --repeat need a folder, not -o -".to_owned());
        }
        let (_, twice) = self.sensors.iter().enumerate().find(|&(index, sensor)| {
            self.sensors[..index].iter().any(|earlier| earlier.name == sensor.name)
        })?;
        Some(format!("--sensor {} is given twice", crate::messages::escape_controls(&twice.name)))
    }

    fn has_target(&self) -> bool {
        let has_pattern = self.name.is_some() || self.match_text.is_some();
        !self.command.is_empty() || !self.pids.is_empty() || has_pattern || self.cgroup.is_some()
    }

    pub fn is_streamed(&self) -> bool {
        self.output.as_ref().is_some_and(|path| path.as_os_str() == "-")
    }

    pub fn rotates(&self) -> bool {
        self.rotate.is_some() || self.keep_bytes.is_some()
    }
}

/// Suggests `--` for an unexpected word, which is most likely the start of a command.
fn with_tip(mut error: clap::Error) -> clap::Error {
    if error.kind() == ErrorKind::UnknownArgument
        && let Some(ContextValue::String(word)) = error.get(ContextKind::InvalidArg)
        && !word.starts_with('-')
    {
        let follows_stacks = std::env::args_os().any(|argument| argument == "--stacks");
        let tip = if follows_stacks && values::rate_hz(word).is_ok() {
            format!("to set the rate, write --stacks={word}").into()
        } else {
            "to launch a command, put -- before it".into()
        };
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip]));
    }
    error
}
