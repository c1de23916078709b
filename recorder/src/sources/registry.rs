//! The list of sources, and the function that opens each. A new source needs one entry here.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tachograph_schema::Writer;
use tachograph_schema::npu::SOURCE_NPU_JOBS;
use tachograph_schema::stacks::SOURCE_STACKS;

use super::cost::RecorderCost;
use super::maps::{self, MapsSource};
use super::markers::{self, MarkerSource};
use super::npu_jobs::{NpuJobSource, PreloadFiles};
use super::stacks::{ReadyHelper, StackSource, StacksConfig};
use super::system::SystemSource;
use super::tasks::{self, ProcessSelection, ProcessTree};
use super::{Source, SourceAvailability, board};
use crate::messages;
use crate::os::clock;
use crate::os::file_system::FileSystem;

/// The sources that are opened before the command starts. These can change its environment and
/// start helpers, and an error from one of them keeps the command from running.
pub const BEFORE_LAUNCH: &[SourceOpener] =
    &[open_cost, open_system, open_board, open_markers, open_stacks, open_npu_jobs];

/// The sources that need the target's pid. A launched command must be left to run to its end, so
/// they then record a failure as a missing source instead of returning it.
pub const AFTER_LAUNCH: &[SourceOpener] = &[open_tasks, open_maps];

/// Opens the sources of one entry. There are none if the config turns them off.
pub type SourceOpener = fn(SourceSetup) -> Result<Vec<Box<dyn Source>>>;

/// What to record.
pub struct SourcesConfig {
    pub target: RecordingTarget,
    pub procfs: PathBuf,
    pub task_interval_us: i64,
    pub threads: bool,
    /// Whether to sample wait reasons at the tasks' interval, rather than once a second.
    pub waits: bool,
    pub full_samples: bool,
    pub cmdline: bool,
    /// Whether the recording consists of one full sample.
    pub once: bool,
    /// Whether an earlier run of a series has warned about the sensors that are missing at the
    /// start.
    pub has_warned: bool,
    /// The system is sampled at the board's interval.
    pub board: board::BoardConfig,
    pub maps: Option<maps::MapsConfig>,
    pub markers: markers::MarkerConfig,
    pub stacks: Option<StacksConfig>,
    pub npu_jobs: bool,
}

/// The processes to record besides the system and the board.
pub enum RecordingTarget {
    /// A command to launch, with its arguments.
    Command(Vec<OsString>),
    /// Processes that the recorder did not start.
    Running(ProcessSelection),
    SystemOnly,
}

impl RecordingTarget {
    pub fn command(&self) -> Option<&[OsString]> {
        match self {
            RecordingTarget::Command(command) => Some(command),
            _ => None,
        }
    }
}

/// Everything that a source is opened with.
pub struct SourceSetup<'a> {
    pub config: &'a SourcesConfig,
    pub capture: &'a mut Writer,
    pub start_us: i64,
    /// The target's processes. This is `None` before the launch, and if there is no target.
    pub selection: Option<&'a ProcessSelection>,
    /// Whether a source that was opened earlier tracks those processes.
    pub is_target_tracked: bool,
    /// The helpers of the sources that were opened earlier.
    pub helpers: Vec<tasks::Pid>,
    pub prepared: &'a mut PreparedResources,
}

/// What options need before the recording starts, or the reason why that is missing. Each is kept
/// here until its source takes it.
pub struct PreparedResources {
    pub stacks_helper: Option<Result<ReadyHelper, String>>,
    pub preload_files: Option<Result<PreloadFiles, String>>,
}

fn open_cost(setup: SourceSetup) -> Result<Vec<Box<dyn Source>>> {
    Ok(vec![Box::new(RecorderCost::new(setup.capture, setup.start_us))])
}

fn open_system(SourceSetup { config, start_us, .. }: SourceSetup) -> Result<Vec<Box<dyn Source>>> {
    let system = SystemSource::new(
        &config.procfs,
        &config.board.sysroot,
        config.board.interval_us,
        start_us,
    );
    let is_lazy = matches!(config.target, RecordingTarget::SystemOnly)
        && !config.full_samples
        && FileSystem::at(&config.procfs) == Some(FileSystem::Proc);
    let system = system.read_paging_lazily(is_lazy);
    Ok(vec![Box::new(system.suppress_initial_warnings(config.has_warned))])
}

fn open_board(SourceSetup { config, start_us, .. }: SourceSetup) -> Result<Vec<Box<dyn Source>>> {
    let groups = board::sources(config.board.clone(), start_us);
    if !config.has_warned {
        groups[0].warn_of_absent_hardware();
    }
    Ok(groups
        .into_iter()
        .map(|group| Box::new(group.suppress_initial_warnings(config.has_warned)) as _)
        .collect())
}

fn open_markers(SourceSetup { config, start_us, .. }: SourceSetup) -> Result<Vec<Box<dyn Source>>> {
    let is_launch = config.target.command().is_some();
    Ok(vec![Box::new(MarkerSource::open(&config.markers, is_launch, start_us)?)])
}

fn open_stacks(setup: SourceSetup) -> Result<Vec<Box<dyn Source>>> {
    let SourceSetup { config, capture, start_us, prepared, .. } = setup;
    match prepared.stacks_helper.take() {
        Some(Ok(helper)) => {
            Ok(vec![Box::new(StackSource::new(helper, capture, start_us, config.has_warned))])
        }
        Some(Err(reason)) => record_as_missing(capture, SOURCE_STACKS, &reason),
        None => Ok(Vec::new()),
    }
}

fn open_npu_jobs(setup: SourceSetup) -> Result<Vec<Box<dyn Source>>> {
    let SourceSetup { config, capture, start_us, prepared, .. } = setup;
    match (prepared.preload_files.take(), config.target.command()) {
        (Some(Ok(files)), Some([program, ..])) => {
            let (sysroot, procfs) = (&config.board.sysroot, &config.procfs);
            let mut source = NpuJobSource::new(files, sysroot, procfs, start_us, config.has_warned);
            source.examine_command(capture, program);
            source.examine_device(capture);
            Ok(vec![Box::new(source)])
        }
        (Some(Err(reason)), _) => record_as_missing(capture, SOURCE_NPU_JOBS, &reason),
        _ => Ok(Vec::new()),
    }
}

fn open_tasks(
    SourceSetup { config, capture, selection, helpers, .. }: SourceSetup,
) -> Result<Vec<Box<dyn Source>>> {
    let Some(selection) = selection else { return Ok(Vec::new()) };
    // This is only a warning: kernel threads have slashes in their names, and some daemons use
    // their path as their name.
    if let ProcessSelection::Named(name) = selection
        && name.contains(&b'/')
        && Path::new(OsStr::from_bytes(name)).is_file()
    {
        messages::note("--name takes a name as `ps -e` shows it. For a path, use --match");
    }
    let tasks = tasks::ProcessTreeConfig {
        procfs: config.procfs.clone(),
        interval_us: config.task_interval_us,
        threads: config.threads,
        waits: config.waits,
        full_samples: config.full_samples,
        cmdline: config.cmdline,
        scope: selection.clone(),
        // A launch lists its helpers itself, and may reap them, which frees their pids.
        excluded: if config.target.command().is_some() { Vec::new() } else { helpers },
    };
    match ProcessTree::new(capture, tasks, clock::now_us()) {
        Ok(tree) => Ok(vec![Box::new(tree)]),
        Err(error) if config.target.command().is_some() => {
            record_as_missing(capture, "tasks", &format!("{error:#}"))
        }
        Err(error) => Err(error),
    }
}

fn open_maps(setup: SourceSetup) -> Result<Vec<Box<dyn Source>>> {
    let SourceSetup { config, capture, is_target_tracked, .. } = setup;
    let Some(maps) = config.maps.clone().filter(|_| is_target_tracked) else {
        return Ok(Vec::new());
    };
    match MapsSource::new(capture, maps, clock::now_us()) {
        Ok(maps) => Ok(vec![Box::new(maps)]),
        Err(error) => {
            record_as_missing(capture, "smaps", &format!("cannot start a thread: {error}"))
        }
    }
}

fn record_as_missing(
    capture: &mut Writer,
    source: &str,
    reason: &str,
) -> Result<Vec<Box<dyn Source>>> {
    SourceAvailability::new(source).set_missing(capture, clock::now_us(), reason);
    Ok(Vec::new())
}
