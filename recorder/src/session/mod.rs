//! One run of the recorder, from finding its target to the status that it exits with.

pub mod launch;
pub mod metadata;
mod recording;
pub mod repeat;
pub mod target;

use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::{ExitStatusExt, parent_id};
use std::path::Path;
use std::process::ExitStatus;

use anyhow::{Context, Result};
use tachograph_schema::Attributes;

use self::launch::{Launched, Launcher, Role};
use self::recording::Recording;
use self::target::Target;
use crate::cli::options::{Every, Mode, Options};
use crate::os::clock::{self, KernelClock};
use crate::os::signals::{Signal, Signals};
use crate::os::{children, code, inherited};
use crate::sink::{Rotation, Sink, Store};
use crate::sources::cost::OwnMemory;
use crate::sources::markers::Marks;
use crate::sources::system::SystemSource;
use crate::sources::tasks::{self, ChildExit, ProcessSelection, ProcessTree};
use crate::sources::{Availability, Source, board};
use crate::{Outcome, messages};

/// How often markers are thrown away, while a command outlives its recording.
const DISCARD_US: i64 = 5_000_000;

pub fn run(options: &Options) -> Result<Outcome> {
    let mut metadata = metadata::gather(options);
    // Cooling and opening a FIFO both wait. Ctrl-C must work then, so signals are taken over after.
    if let Some(target) = options.cool_to_millicelsius {
        let cooled = repeat::wait_to_cool(&options.sysroot, target, options.cool_timeout_us);
        metadata.set("cooled", i64::from(cooled));
    }
    let store = Store::open(options)?;
    let signals = Signals::take_over().context("cannot take over signals")?;
    let launcher = prepare_launch(options)?;
    let mut recording = start_recording(options, metadata, store)?;
    for monitor in launcher.iter().flat_map(Launcher::monitor_pids) {
        recording.cost.add_helper(monitor);
    }
    recording.marks = Marks::open(options)?;
    let mut session = Session::start(options, signals, launcher, &mut recording)?;
    code::release();

    let reason = if options.once { "once" } else { session.record(options, &mut recording) };
    let (sink, mut marks) = recording.finish(session.target(), reason);
    session.target = None;
    let stored = sink.close(|| session.serve_signals()).inspect_err(|error| messages::note(error));
    let status = session.wait_for_command(&mut marks);
    if children::any_left() {
        marks.keep_writable();
    }
    Ok(match status {
        Some(status) if !status.success() => status.into(),
        _ if stored.is_err() => Outcome::RecordingFailed,
        _ => Outcome::Code(0),
    })
}

fn prepare_launch(options: &Options) -> Result<Option<Launcher<'_>>> {
    let role = options.run.map_or(Role::Only, |_| Role::Inner { outer: parent_id() });
    (options.mode() == Mode::Launch).then(|| Launcher::new(&options.command, role)).transpose()
}

fn start_recording(
    options: &Options,
    metadata: Attributes,
    store: Store,
) -> Result<Recording<KernelClock>> {
    let rotation = Rotation::new(options.rotate, options.keep_bytes, clock::now_us());
    let flush_us = match options.rotate {
        Some(Every::Micros(period_us)) => options.flush_us.min(period_us),
        _ => options.flush_us,
    };
    let sink = Sink::start(store, rotation)?;
    let mut recording = Recording::new(KernelClock, metadata, sink, flush_us)?;
    let (interval_us, start_us) = (options.system_interval_us(), recording.start_us());
    let is_told = options.run.is_some_and(|run| run > 1);
    let system = SystemSource::new(&options.procfs, &options.sysroot, interval_us, start_us);
    recording.add(Box::new(system.suppress_initial_warnings(is_told)));
    for source in board::sources(options.board(), start_us) {
        recording.add(Box::new(source.suppress_initial_warnings(is_told)));
    }
    Ok(recording)
}

/// What `--name` or `--match` asks for.
fn followed(options: &Options) -> ProcessSelection {
    let Some(name) = &options.name else {
        return ProcessSelection::Matching(options.text.clone().unwrap_or_default().into_vec());
    };
    // It is no error: kernel threads have slashes, and some daemons take their path.
    if name.as_bytes().contains(&b'/') && Path::new(name).is_file() {
        messages::note("--name takes a name as `ps -e` shows it. For a path, use --match");
    }
    ProcessSelection::Named(name.as_bytes().into())
}

struct Session {
    signals: Signals,
    target: Option<Target>,
    /// The launched command, until it has ended.
    command: Option<Launched>,
    status: Option<ExitStatus>,
    /// A child starts with our memory, so a peak up to this may be ours and not its own.
    inherited_rss_kib: Option<i64>,
}

impl Session {
    fn start(
        options: &Options,
        signals: Signals,
        launcher: Option<Launcher>,
        recording: &mut Recording<KernelClock>,
    ) -> Result<Self> {
        let mut session =
            Session { signals, target: None, command: None, status: None, inherited_rss_kib: None };
        let scope = match (launcher, options.mode()) {
            (Some(launcher), _) => session.launch(launcher, options, &recording.marks)?,
            (None, Mode::Attach) => ProcessSelection::Pids(options.pids.clone()),
            (None, Mode::Follow) => followed(options),
            (None, Mode::Cgroup) => {
                ProcessSelection::Cgroup(options.cgroup.clone().unwrap_or_default())
            }
            (None, Mode::All) => ProcessSelection::All,
            (None, Mode::System | Mode::Launch) => return Ok(session),
        };
        let config = tasks::ProcessTreeConfig {
            procfs: options.procfs.clone(),
            interval_us: options.task_interval_us(),
            threads: !options.no_threads,
            cmdline: !options.no_cmdline,
            scope,
        };
        match ProcessTree::new(recording.capture(), config, clock::now_us()) {
            Ok(tree) => session.target = Some(Target::new(recording.capture(), tree, options)),
            // The command runs by now, and must be seen through.
            Err(error) if session.command.is_some() => {
                Availability::new("tasks").set_missing(
                    recording.capture(),
                    clock::now_us(),
                    &format!("{error:#}"),
                );
            }
            Err(error) => return Err(error),
        }
        Ok(session)
    }

    fn launch(
        &mut self,
        launcher: Launcher,
        options: &Options,
        marks: &Marks,
    ) -> Result<ProcessSelection> {
        if let Some(engine) = launch::container_client(&options.command) {
            messages::note(format_args!(
                "this records only the {engine} client, not the container. Start the container, then \
                 attach with --pid \"$({engine} inspect -f '{{{{.State.Pid}}}}' NAME)\", or run \
                 tacho-record inside it"
            ));
        }
        if let Err(error) = rustix::process::set_child_subreaper(Some(rustix::process::getpid())) {
            messages::note(format_args!("cannot adopt orphans, so some may be missed: {error}"));
        }
        let helpers = launcher.monitor_pids().map(u32::cast_signed).collect();
        let born_us = clock::now_us();
        let pid = self.command.insert(launcher.start(marks.path(), &self.signals)?).pid;
        self.inherited_rss_kib = OwnMemory::open().peak_rss_kib();
        inherited::release_descriptors();
        Ok(ProcessSelection::Launched { pid: pid.cast_signed(), born_us, helpers })
    }

    /// The signals that are this thread's to handle. While a command runs, that is only SIGCHLD.
    fn signals(&self) -> &Signals {
        self.command.as_ref().map_or(&self.signals, |command| &command.child_signals)
    }

    fn target(&mut self) -> Option<&mut dyn Source> {
        self.target.as_mut().map(|target| target as _)
    }

    /// Samples until there is a reason to stop, and returns it.
    fn record(
        &mut self,
        options: &Options,
        recording: &mut Recording<KernelClock>,
    ) -> &'static str {
        let end_us = options.duration_us.map_or(i64::MAX, |us| recording.start_us() + us);
        loop {
            let due_us = recording.tick(self.target());
            if self.command.is_none()
                && self.target.as_ref().is_some_and(|it| it.tree.all_roots_exited())
            {
                return "exit";
            }
            if recording.cannot_be_stored() {
                return "output";
            }
            let timeout_us = due_us.min(end_us) - clock::now_us();
            let (signal, marked) =
                self.signals().wait_beside(recording.marks.descriptor(), timeout_us);
            if marked {
                recording.marks.wake(clock::now_us());
            }
            if let Some(signal) = signal {
                if self.handle(signal, Some(recording)) {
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

    /// Handles the signals that are waiting. False if one asks the recorder to stop.
    fn serve_signals(&mut self) -> bool {
        while let Some(signal) = self.signals().wait(0) {
            if self.handle(signal, None) {
                return false;
            }
        }
        true
    }

    fn wait_for_command(&mut self, marks: &mut Marks) -> Option<ExitStatus> {
        while self.command.is_some() {
            marks.discard();
            if let Some(signal) = self.signals().wait(DISCARD_US) {
                self.handle(signal, None);
            }
        }
        self.status
    }

    /// Says whether the signal asks the recorder itself to stop.
    fn handle(
        &mut self,
        signal: Signal,
        mut recording: Option<&mut Recording<KernelClock>>,
    ) -> bool {
        if self.command.is_none() {
            return launch::obey(signal);
        }
        while let Some(pid) = children::next_dead() {
            self.reap(pid, recording.as_deref_mut());
        }
        false
    }

    fn reap(&mut self, pid: u32, recording: Option<&mut Recording<KernelClock>>) {
        if self.command.as_mut().is_some_and(|command| command.reap_monitor(pid)) {
            return;
        }
        let now_us = clock::now_us();
        let is_command = self.command.take_if(|it| it.pid == pid).map(Launched::finish).is_some();
        let mut capture = recording.map(Recording::capture);
        if let (Some(Target { tree, .. }), Some(capture)) = (&mut self.target, &mut capture) {
            tree.before_reap(capture, pid as i32, now_us);
        }
        let Some((status, mut usage)) = children::reap(pid) else { return };
        let exit = status
            .signal()
            .map_or(ChildExit::Code(status.code().unwrap_or_default()), ChildExit::Signal);
        if let (Some(Target { tree, .. }), Some(capture)) = (&mut self.target, &mut capture) {
            usage
                .peak_rss_kib
                .take_if(|&mut kib| self.inherited_rss_kib.is_none_or(|ours| kib <= ours));
            tree.after_reap(capture, tasks::ReapedChild { pid: pid as i32, exit, usage }, now_us);
        }
        if is_command {
            self.status = Some(status);
            let (how, number) = match exit {
                ChildExit::Code(code) => ("code", code),
                ChildExit::Signal(signal) => ("signal", signal),
            };
            if let Some(capture) = capture {
                capture.event(now_us, "exit", None, Attributes::new().with(how, i64::from(number)));
            }
        }
    }
}
