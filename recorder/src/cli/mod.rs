//! The command line, which is turned once into the plain configs that the other modules take.

#[cfg(feature = "manuals")]
mod manuals;
pub mod options;
mod probe;
mod values;

use std::os::unix::ffi::OsStringExt;

use anyhow::{Result, ensure};

use self::options::{Options, ReportFormat, Subcommand};
use crate::messages;
use crate::session::{self, ExitOutcome, RepeatedRun, cooling, relay, repeat};
use crate::sink::{self, CaptureDestination};
use crate::sources::registry::{self, RecordingTarget};
use crate::sources::stacks::StacksConfig;
use crate::sources::tasks::ProcessSelection;
use crate::sources::{board, maps, markers, npu_jobs};

const DEFAULT_TASK_INTERVAL_US: i64 = 100_000;
const DEFAULT_SYSTEM_INTERVAL_US: i64 = 1_000_000;

/// Everything that the command line asks for.
pub struct Invocation {
    session: session::SessionConfig,
    action: RecorderAction,
}

enum RecorderAction {
    Record,
    Repeat(repeat::RepeatConfig),
    Relay,
    Probe { as_json: bool },
}

#[cfg(feature = "manuals")]
pub fn write_manuals_if_asked() -> Option<impl std::process::Termination> {
    manuals::write_if_asked::<Options>()
}

impl Invocation {
    /// Exits after printing the help or a usage error.
    pub fn from_command_line() -> Self {
        let options = Options::parse_or_exit();
        messages::set_quiet(options.quiet);
        let action = match (&options.subcommand, options.repeat, options.run) {
            (Some(Subcommand::Probe { format, json }), ..) => {
                RecorderAction::Probe { as_json: *json || *format == ReportFormat::Json }
            }
            (None, Some(runs), None) => RecorderAction::Repeat(repeat::RepeatConfig {
                command: options.command.clone(),
                runs,
                warmups: options.warmup.unwrap_or(0),
                folder: options.output.clone(),
                force: options.force,
                user: options.user.clone(),
            }),
            _ if options.relay.is_some() => RecorderAction::Relay,
            _ => RecorderAction::Record,
        };
        Invocation { session: session_config(options), action }
    }

    pub fn launches_command(&self) -> bool {
        self.session.sources.target.command().is_some()
    }

    pub fn run(&self) -> Result<ExitOutcome> {
        let registry::SourcesConfig { procfs, board, target, .. } = &self.session.sources;
        for (option, folder) in [("--sysroot", &board.sysroot), ("--procfs", procfs)] {
            ensure!(folder.is_dir(), "{option} {} is not a folder", folder.display());
        }
        ensure!(
            self.session.user.is_none() || rustix::process::geteuid().is_root(),
            "--user needs root: run the recorder with sudo"
        );
        if self.session.sources.npu_jobs
            && let Some([program, ..]) = target.command()
        {
            npu_jobs::check_command(program)?;
        }
        match &self.action {
            RecorderAction::Record => session::run(&self.session),
            RecorderAction::Repeat(config) => repeat::run(config),
            RecorderAction::Relay => relay::serve().map(|()| ExitOutcome::Code(0)),
            RecorderAction::Probe { as_json } => {
                probe::run(procfs, board.clone(), *as_json).map(|()| ExitOutcome::Code(0))
            }
        }
    }
}

pub fn session_config(options: Options) -> session::SessionConfig {
    let is_streamed = options.is_streamed();
    let sink = sink::SinkConfig { destination: destination(&options), force: options.force };
    let target = target(&options);
    let only_interval_us =
        options.interval_us.filter(|_| matches!(target, RecordingTarget::SystemOnly));
    let system_interval_us = options.system_interval_us.or(only_interval_us);
    let maps = maps::MapsConfig {
        procfs: options.procfs.clone(),
        models: options.models,
        once: options.once,
    };
    let implies_waits = options.stacks.is_some() || options.npu_jobs;
    let sources = registry::SourcesConfig {
        target,
        procfs: options.procfs,
        task_interval_us: options.interval_us.unwrap_or(DEFAULT_TASK_INTERVAL_US),
        threads: !options.no_threads,
        waits: options.waits || (implies_waits && !options.no_threads),
        full_samples: options.full_samples,
        cmdline: !options.no_cmdline,
        once: options.once,
        has_warned: options.run.is_some_and(|run| run > 1),
        board: board::BoardConfig {
            sysroot: options.sysroot,
            interval_us: system_interval_us.unwrap_or(DEFAULT_SYSTEM_INTERVAL_US),
            ddr_load: options.ddr_load,
            custom: options.sensors,
        },
        maps: (!options.no_maps).then_some(maps),
        markers: markers::MarkerConfig {
            file: options.marks,
            owner: options.user.as_ref().map(|user| (user.uid, user.gid)),
            logs: options.logs,
            rules: options.rules,
            capture_path: options.output,
            is_streamed,
        },
        stacks: options.stacks.map(|rate_hz| {
            rate_hz
                .map_or(StacksConfig::DEFAULT, |hz| StacksConfig { native_hz: hz, python_hz: hz })
        }),
        npu_jobs: options.npu_jobs,
    };
    session::SessionConfig {
        sources,
        sink,
        flush_us: options.flush_us,
        duration_us: options.duration_us,
        cooling: options.cool_to_millicelsius.map(|target_millicelsius| cooling::CoolingConfig {
            target_millicelsius,
            timeout_us: options.cool_timeout_us,
        }),
        tags: options.tags,
        repeated_run: options.run.map(|number| RepeatedRun { number, total: options.repeat }),
        user: options.user,
    }
}

fn target(options: &Options) -> RecordingTarget {
    if !options.command.is_empty() {
        return RecordingTarget::Command(options.command.clone());
    }
    RecordingTarget::Running(if !options.pids.is_empty() {
        ProcessSelection::Pids(options.pids.clone())
    } else if let Some(name) = &options.name {
        ProcessSelection::Named(name.clone().into_vec())
    } else if let Some(text) = &options.match_text {
        ProcessSelection::Matching(text.clone().into_vec())
    } else if let Some(path) = &options.cgroup {
        ProcessSelection::Cgroup(path.clone())
    } else if options.all {
        ProcessSelection::All
    } else {
        return RecordingTarget::SystemOnly;
    })
}

fn destination(options: &Options) -> CaptureDestination {
    let path = options.output.clone();
    if options.run_output.is_some() {
        CaptureDestination::File(options.run_output.clone())
    } else if options.is_streamed() {
        CaptureDestination::Stdout
    } else if options.rotates() {
        CaptureDestination::Folder { path, rotate: options.rotate, keep_bytes: options.keep_bytes }
    } else {
        CaptureDestination::File(path)
    }
}
