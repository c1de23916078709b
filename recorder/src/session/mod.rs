//! One run of the recorder, from finding its target to the status that it exits with.

mod ancestry;
pub mod cooling;
pub mod launch;
pub mod metadata;
mod recording;
pub mod relay;
pub mod repeat;

use std::ffi::OsString;
use std::os::unix::process::{ExitStatusExt, parent_id};
use std::process::ExitStatus;

use anyhow::{Context, Result};
use tachograph_schema::{Attributes, npu};

use self::ancestry::RecorderSplit;
use self::launch::{CommandLauncher, LaunchedCommand, RecorderRole};
use self::recording::ActiveRecording;
use crate::messages;
use crate::os::children::{self, ChildExit, ReapedChild};
use crate::os::clock::{self, KernelClock};
use crate::os::inherited;
use crate::os::signals::{ReceivedSignal, SignalFd};
use crate::os::user::User;
use crate::sink::{self, CaptureOutput, ChunkSink};
use crate::sources::cost::PeakRssReader;
use crate::sources::npu_jobs::PreloadFiles;
use crate::sources::registry::{
    self, PreparedResources, RecordingTarget, SourceOpener, SourceSetup,
};
use crate::sources::stacks::{ReadyHelper, StartedHelper};
use crate::sources::tasks::ProcessSelection;
use crate::sources::{HelperKind, Source};

/// How often sources discard their input while a command outlives its recording.
const DISCARD_INTERVAL_US: i64 = 5_000_000;

pub struct SessionConfig {
    pub sources: registry::SourcesConfig,
    pub sink: sink::SinkConfig,
    pub flush_us: i64,
    pub duration_us: Option<i64>,
    pub cooling: Option<cooling::CoolingConfig>,
    pub tags: Vec<(String, String)>,
    pub repeated_run: Option<RepeatedRun>,
    /// The user that the command runs as, if that is not the recorder's.
    pub user: Option<User>,
}

/// Which run this recorder was started for, by `--repeat` or by `tacho run`.
pub struct RepeatedRun {
    /// Counts from 1.
    pub number: u32,
    pub total: Option<u32>,
}

/// How the recorder should exit.
pub enum ExitOutcome {
    Code(u8),
    Signal(i32),
    RecordingFailed,
}

impl From<ExitStatus> for ExitOutcome {
    fn from(status: ExitStatus) -> Self {
        status
            .signal()
            .map_or(ExitOutcome::Code(status.code().unwrap_or(1) as u8), ExitOutcome::Signal)
    }
}

pub fn run(config: &SessionConfig) -> Result<ExitOutcome> {
    if config.sources.stacks.is_none() || config.sources.target.command().is_none() {
        return record(config, None, None);
    }
    match ancestry::split_around_helper(&config.sources.procfs)? {
        RecorderSplit::Outer(status) => Ok(status.into()),
        RecorderSplit::Inner { outer, helper } => record(config, Some(outer), Some(helper)),
        RecorderSplit::Unsplit => record(config, None, None),
    }
}

/// `split_outer` and `started_helper` are those of [`RecorderSplit::Inner`].
fn record(
    config: &SessionConfig,
    split_outer: Option<u32>,
    started_helper: Option<StartedHelper>,
) -> Result<ExitOutcome> {
    let mut metadata = metadata::gather(config);
    // Cooling and opening a FIFO both block. Ctrl-C must work then, so signals are taken over
    // later. A new file must not appear before that, because a script may wait for it and signal.
    if let Some(cooling) = &config.cooling {
        let has_cooled = cooling::wait_to_cool(&config.sources.board.sysroot, cooling);
        metadata.set("cooled", i64::from(has_cooled));
    }
    let early_signals = (!config.sink.may_block_on_open()).then(SignalFd::take_over);
    let output = CaptureOutput::open(&config.sink)?;
    let signals =
        early_signals.unwrap_or_else(SignalFd::take_over).context("cannot take over signals")?;
    let outer = split_outer.or_else(|| config.repeated_run.as_ref().map(|_| parent_id()));
    let role = outer.map_or(RecorderRole::Only, |outer| RecorderRole::Inner { outer });
    let command = config.sources.target.command();
    let launcher = command.map(|command| CommandLauncher::new(command, role)).transpose()?;
    // This follows the start of the signal monitors, which must not be sampled. It precedes the
    // start of the recording, because the kernel takes a while to set up its first perf event.
    let stacks_helper = config.sources.stacks.map(|stacks| {
        let helper =
            started_helper.map_or_else(|| StartedHelper::spawn(&config.sources.procfs), Ok);
        ReadyHelper::connect(helper?, stacks, command.is_some())
    });
    let is_streamed = config.sources.markers.is_streamed;
    let preload_files = config.sources.npu_jobs.then(|| PreloadFiles::create(is_streamed));
    if matches!(preload_files, Some(Ok(_))) {
        metadata.set(npu::METADATA_KEY, 1);
    }
    let mut prepared = PreparedResources { stacks_helper, preload_files };
    let sink = ChunkSink::start(output, &config.sink, clock::now_us())?;
    let flush_us = config.flush_us.min(config.sink.rotation_period_us().unwrap_or(i64::MAX));
    let mut recording = ActiveRecording::new(KernelClock, metadata, sink, flush_us)?;
    let mut session =
        RecorderSession { signals, command: None, status: None, inherited_rss_kib: None };

    open_sources(registry::BEFORE_LAUNCH, config, None, &mut prepared, &mut recording)?;
    if let Some(outer) = split_outer {
        recording.announce_helper(outer, HelperKind::Idle);
    }
    let selection = match (launcher, &config.sources.target) {
        (Some(launcher), _) => Some(session.launch(launcher, config, &mut recording)?),
        (None, RecordingTarget::Running(selection)) => Some(selection.clone()),
        (None, _) => None,
    };
    open_sources(registry::AFTER_LAUNCH, config, selection, &mut prepared, &mut recording)?;

    let reason = if config.sources.once { "once" } else { session.record(config, &mut recording) };
    let (sink, mut sources) = recording.finish(reason);
    let stored =
        sink.close(|| session.handle_pending_signals()).inspect_err(|error| messages::error(error));
    let status = session.wait_for_command(&mut sources);
    if children::any_left() {
        sources.iter_mut().for_each(|source| source.leave_to_orphans());
    }
    Ok(match status {
        Some(status) if !status.success() => status.into(),
        _ if stored.is_err() => ExitOutcome::RecordingFailed,
        _ => ExitOutcome::Code(0),
    })
}

fn open_sources(
    entries: &[SourceOpener],
    config: &SessionConfig,
    selection: Option<ProcessSelection>,
    prepared: &mut PreparedResources,
    recording: &mut ActiveRecording<KernelClock>,
) -> Result<()> {
    for open in entries {
        let is_target_tracked = recording.sources().any(|source| source.tracks_target());
        let setup = SourceSetup {
            config: &config.sources,
            selection: selection.as_ref(),
            start_us: recording.start_us(),
            is_target_tracked,
            helpers: recording.helper_pids().map(u32::cast_signed).collect(),
            prepared,
            capture: recording.capture(),
        };
        open(setup)?.into_iter().for_each(|source| recording.add(source));
    }
    Ok(())
}

struct RecorderSession {
    signals: SignalFd,
    /// The launched command, until it has exited.
    command: Option<LaunchedCommand>,
    status: Option<ExitStatus>,
    /// A child starts with the recorder's memory, so a peak RSS up to this may not be the child's
    /// own.
    inherited_rss_kib: Option<i64>,
}

impl RecorderSession {
    fn launch(
        &mut self,
        launcher: CommandLauncher,
        config: &SessionConfig,
        recording: &mut ActiveRecording<KernelClock>,
    ) -> Result<ProcessSelection> {
        warn_if_container_client(launcher.command);
        if let Err(error) = rustix::process::set_child_subreaper(Some(rustix::process::getpid())) {
            messages::note(format_args!("cannot adopt orphans, so some may be missed: {error}"));
        }
        launcher.monitor_pids().for_each(|pid| recording.announce_helper(pid, HelperKind::Idle));
        let helpers = launcher.monitor_pids().chain(recording.helper_pids());
        let helpers = helpers.map(u32::cast_signed).collect();
        let born_us = clock::now_us();
        let launched = launcher.start(&self.signals, &|command| {
            recording.sources().for_each(|source| source.prepare_command(command));
            config.user.iter().for_each(|user| user.apply_to(command));
        })?;
        let pid = self.command.insert(launched).pid;
        self.inherited_rss_kib = PeakRssReader::of_recorder().peak_rss_kib();
        inherited::release_descriptors();
        Ok(ProcessSelection::Launched { pid: pid.cast_signed(), born_us, helpers })
    }

    /// The signals that this thread handles. While a command runs, that is only SIGCHLD.
    fn signals(&self) -> &SignalFd {
        self.command.as_ref().map_or(&self.signals, |command| &command.child_signals)
    }

    /// The event loop. It runs until there is a reason to stop, and returns that reason.
    fn record(
        &mut self,
        config: &SessionConfig,
        recording: &mut ActiveRecording<KernelClock>,
    ) -> &'static str {
        let end_us = config.duration_us.map_or(i64::MAX, |us| recording.start_us() + us);
        loop {
            let due_us = recording.tick();
            if self.command.is_none() && recording.has_target_exited() {
                return "exit";
            }
            if recording.has_output_failed() {
                return "output";
            }
            if let Some(signal) = recording.wait(self.signals(), due_us.min(end_us)) {
                if self.handle_signal(signal, Some(recording)) {
                    return "signal";
                }
                if self.status.is_some() {
                    return "exit";
                }
            }
            if clock::now_us() >= end_us {
                return "duration";
            }
        }
    }

    /// Returns false if one of the signals asks the recorder to stop.
    fn handle_pending_signals(&mut self) -> bool {
        while let Some(signal) = self.signals().wait(0) {
            if self.handle_signal(signal, None) {
                return false;
            }
        }
        true
    }

    fn wait_for_command(&mut self, sources: &mut [Box<dyn Source>]) -> Option<ExitStatus> {
        while self.command.is_some() {
            sources.iter_mut().for_each(|source| source.discard_input());
            if let Some(signal) = self.signals().wait(DISCARD_INTERVAL_US) {
                self.handle_signal(signal, None);
            }
        }
        self.status
    }

    /// Returns whether the signal asks the recorder itself to stop.
    fn handle_signal(
        &mut self,
        signal: ReceivedSignal,
        mut recording: Option<&mut ActiveRecording<KernelClock>>,
    ) -> bool {
        if self.command.is_none() {
            return launch::handle_own_signal(signal);
        }
        while let Some(pid) = children::next_dead() {
            self.reap(pid, recording.as_deref_mut());
        }
        false
    }

    fn reap(&mut self, pid: u32, mut recording: Option<&mut ActiveRecording<KernelClock>>) {
        if self.command.as_mut().is_some_and(|command| command.reap_monitor(pid))
            || recording.as_mut().is_some_and(|recording| recording.reap_helper(pid))
        {
            return;
        }
        let now_us = clock::now_us();
        let is_command = self
            .command
            .take_if(|command| command.pid == pid)
            .map(LaunchedCommand::finish)
            .is_some();
        if let Some(recording) = &mut recording {
            recording.for_each_source(|source, capture| {
                source.before_reap(capture, pid.cast_signed(), now_us);
            });
        }
        let Some((status, mut usage)) = children::reap(pid) else { return };
        if is_command {
            self.status = Some(status);
        }
        let Some(recording) = recording else { return };
        let code = ChildExit::Code(status.code().unwrap_or_default());
        let exit = status.signal().map_or(code, ChildExit::Signal);
        usage.peak_rss_kib.take_if(|&mut kib| self.inherited_rss_kib.is_none_or(|own| kib <= own));
        let child = ReapedChild { pid: pid.cast_signed(), exit, usage };
        recording.for_each_source(|source, capture| source.after_reap(capture, child, now_us));
        if is_command {
            let (key, number) = match exit {
                ChildExit::Code(code) => ("code", code),
                ChildExit::Signal(signal) => ("signal", signal),
            };
            let attributes = Attributes::new().with(key, i64::from(number));
            recording.capture().event(now_us, "exit", None, attributes);
        }
    }
}

fn warn_if_container_client(command: &[OsString]) {
    if let Some(engine) = launch::container_client(command) {
        messages::note(format_args!(
            "this records only the {engine} client, not the container. Start the container, then \
             attach with --pid \"$({engine} inspect -f '{{{{.State.Pid}}}}' NAME)\", or run \
             tacho-record inside it"
        ));
    }
}
