//! The recorder's options, as `tacho run` accepts them. The recorder checks their values itself.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Arg, ArgAction, ArgMatches, Command, FromArgMatches, value_parser};

const HEADING: &str = "Recorder options (see tacho-record --help)";

/// With one of these, there is something to record without a command.
pub const INSTEAD_OF_COMMAND: [&str; 7] =
    ["pid", "name", "match", "cgroup", "all", "duration", "once"];
const TARGETS: &[&str] = INSTEAD_OF_COMMAND.split_at(5).0;

/// The options that are only passed on: each one's name, the name of its value if it has one, and
/// its help. A test checks this against the recorder.
const PASSED_ON: &[(&str, Option<&str>, &str)] = &[
    ("stacks", Some("HZ"), "Sample native and Python call stacks"),
    ("npu-jobs", None, "Record every NPU job of the command"),
    ("waits", None, "Sample what blocked threads wait for as often as -i"),
    ("full-samples", None, "Put off no reading, at a higher cost"),
    ("tag", Some("KEY=VALUE"), "Store a label in the capture (repeatable)"),
    ("interval", Some("T"), "Time between samples of processes and threads [default: 0.1]"),
    ("system-interval", Some("T"), "Time between samples of the system and the board [default: 1]"),
    ("duration", Some("T"), "Stop recording after this time"),
    ("once", None, "Take one full sample"),
    ("flush", Some("T"), "Time between writes of the capture [default: 2]"),
    ("cool-to", Some("C"), "Before each run, wait until the board has cooled to C degrees Celsius"),
    ("cool-timeout", Some("T"), "Stop waiting for --cool-to after this time [default: 5m]"),
    ("pid", Some("PID"), "Attach to this process instead of running a command (repeatable)"),
    ("name", Some("NAME"), "Record every process with this name instead"),
    ("match", Some("TEXT"), "Record every process whose command line contains this text instead"),
    ("cgroup", Some("PATH"), "Record the processes of a cgroup instead"),
    ("all", None, "Record every process instead"),
    ("threads", None, "Record each thread (the default)"),
    ("no-threads", None, "Record processes but not their threads"),
    ("no-maps", None, "Do not break memory down by class"),
    ("no-cmdline", None, "Do not record command lines"),
    ("model", Some("PATH"), "Count memory mapped from this path as model memory (repeatable)"),
    ("marks", Some("FILE"), "Read phase markers from this file"),
    ("watch-log", Some("FILE"), "Turn this log's lines into markers (repeatable)"),
    ("mark-on", Some("TEXT=MARKER"), "Record MARKER for log lines that contain TEXT (repeatable)"),
    ("sensor", Some("NAME=PATH"), "Also sample a file that contains one integer (repeatable)"),
    ("ddr-load", None, "Also record the load of the memory controller"),
    ("rotate", Some("SIZE|T"), "Start a new file at this size or age (not with --on or --sudo)"),
    ("keep", Some("SIZE"), "Delete the oldest files beyond this size (not with --on or --sudo)"),
    ("sysroot", Some("DIR"), "Read the board's files under this folder"),
    ("procfs", Some("DIR"), "Read processes and system counters from this folder"),
];

/// The options that `tacho run` acts on too, and the others.
#[derive(clap::Args)]
#[command(next_help_heading = HEADING)]
pub struct RecorderOptions {
    /// Capture file to write on this machine, or a folder with --repeat [default: in .tacho/]
    #[arg(short, long, value_name = "PATH")]
    pub output: Option<PathBuf>,

    /// Overwrite the output if it already exists
    #[arg(long)]
    pub force: bool,

    /// Run the command N times, and write a numbered capture for each run
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub repeat: Option<u32>,

    /// Before the runs of --repeat, run the command N times without keeping a capture
    #[arg(long, value_name = "N", requires = "repeat")]
    pub warmup: Option<u32>,

    /// Record as root, which you must be, but run the command as this user
    #[arg(long)]
    user: Option<String>,

    /// Print errors and results only
    #[arg(short, long)]
    pub quiet: bool,

    #[command(flatten)]
    passed_on: PassedOn,
}

impl RecorderOptions {
    pub fn check(&self, is_relayed: bool, has_command: bool) -> Result<()> {
        ensure!(has_command || self.repeat.is_none(), "--repeat needs a command to run, after --");
        ensure!(
            !(self.repeat.is_some() && self.rotates()),
            "--rotate and --keep cannot be used with --repeat"
        );
        ensure!(
            !(is_relayed && self.rotates()),
            "--rotate and --keep cannot be used with --on or --sudo: run tacho-record itself"
        );
        ensure!(
            !self.output.as_deref().is_some_and(super::is_stream),
            "-o must name a file or a folder, because the capture is read back. tacho-record can \
             write to a stream"
        );
        Ok(())
    }

    pub fn has(&self, name: &str) -> bool {
        self.passed_on.0.iter().any(|(given, _)| *given == name)
    }

    fn rotates(&self) -> bool {
        self.has("rotate") || self.has("keep")
    }

    pub fn writes_folder(&self) -> bool {
        self.repeat.is_some() || self.rotates()
    }

    pub fn user_word(&self) -> Option<OsString> {
        self.user.as_ref().map(|user| format!("--user={user}").into())
    }

    /// The arguments for the recorder, except those about the output, repeats and the user.
    pub fn words(&self) -> Vec<OsString> {
        let words = self.passed_on.0.iter().map(|(_, word)| word.clone());
        words.chain(self.quiet.then(|| "--quiet".into())).collect()
    }

    /// The arguments that choose a running target.
    pub fn target_words(&self) -> Vec<OsString> {
        let targets = self.passed_on.0.iter().filter(|(name, _)| TARGETS.contains(name));
        targets.map(|(_, word)| word.clone()).collect()
    }
}

/// The options of [`PASSED_ON`] that were given, in order. Each has its name and its argument for
/// the recorder.
struct PassedOn(Vec<(&'static str, OsString)>);

impl clap::Args for PassedOn {
    fn augment_args(command: Command) -> Command {
        command.args(PASSED_ON.iter().map(|&(name, value_name, help)| {
            let option = Arg::new(name).long(name).help(help).help_heading(HEADING);
            // An empty value stands for none, so that every option is read in the same way.
            let option = option.action(ArgAction::Append).value_parser(value_parser!(OsString));
            let option = match value_name {
                Some(value_name) => option.value_name(value_name),
                None => option.num_args(0).default_missing_value(""),
            };
            match name {
                "interval" | "duration" => option.short(name.chars().next()),
                "stacks" => option.num_args(0..=1).require_equals(true).default_missing_value(""),
                "mark-on" => option.allow_hyphen_values(true),
                _ => option,
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for PassedOn {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut given = Vec::new();
        for &(name, value_name, _) in PASSED_ON {
            let values = matches.get_many::<OsString>(name).into_iter().flatten();
            for (index, value) in matches.indices_of(name).into_iter().flatten().zip(values) {
                let mut word = OsString::from(format!("--{name}"));
                if !value.is_empty() || (value_name.is_some() && name != "stacks") {
                    word.extend(["=".as_ref(), value.as_os_str()]);
                }
                given.push((index, name, word));
            }
        }
        given.sort();
        Ok(PassedOn(given.into_iter().map(|(_, name, word)| (name, word)).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|updated| *self = updated)
    }
}
