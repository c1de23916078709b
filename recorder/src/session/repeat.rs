//! Running a command repeatedly, into a folder of comparable captures.
//!
//! Each run gets a recorder process of its own. Otherwise the orphans of one run would still be the
//! recorder's children in the next run, and be counted in it.

use std::env;
use std::ffi::{OsString, c_int};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::{Context, Result, ensure};

use super::ExitOutcome;
use super::launch::{self, CommandLauncher, LaunchedCommand, RecorderRole};
use crate::messages;
use crate::os::children;
use crate::os::signals::SignalFd;
use crate::os::user::User;
use crate::sink::{self, NumberedFiles};
use crate::sources::markers;

pub struct RepeatConfig {
    pub command: Vec<OsString>,
    pub runs: u32,
    pub warmups: u32,
    /// `None` for a new folder with a timestamped name.
    pub folder: Option<PathBuf>,
    /// Whether to replace the runs that the folder holds already.
    pub force: bool,
    /// The user that the warm-ups run as. The recorder of each run applies `--user` itself.
    pub user: Option<User>,
}

pub fn run(config: &RepeatConfig) -> Result<ExitOutcome> {
    let &RepeatConfig { runs, warmups, .. } = config;
    let folder = config.folder.clone().map_or_else(sink::create_default_folder, Ok)?;
    let _lock = sink::lock_folder(&folder)?;
    let files = check_folder(folder, config)?;
    let recorder = env::current_exe().context("cannot find the recorder's own file")?;
    let signals = SignalFd::take_over().context("cannot take over signals")?;
    let mut series = RepeatRunner { signals, interrupted_by: None };

    for number in 1..=warmups {
        if let Some(outcome) = series.run_once(
            &format!("warm-up {number} of {warmups}"),
            &config.command,
            RecorderRole::Only,
            config.user.as_ref(),
        )? {
            return Ok(outcome);
        }
    }
    let earlier = header_of(&files.path(1));
    for number in 1..=runs {
        let mut output = OsString::from("--run-output=");
        output.push(files.path(number.into()));
        let start = [recorder.clone().into(), format!("--run={number}").into(), output];
        let command: Vec<_> = start.into_iter().chain(env::args_os().skip(1)).collect();
        let outcome = series.run_once(
            &format!("run {number} of {runs}"),
            &command,
            RecorderRole::Outer,
            None,
        )?;
        // Two series must not be mixed, but a mistyped command must not destroy the earlier series.
        if number == 1 && header_of(&files.path(1)) != earlier {
            delete_after_first(&files)?;
        }
        if let Some(outcome) = outcome {
            return Ok(outcome);
        }
    }
    Ok(ExitOutcome::Code(0))
}

fn check_folder(folder: PathBuf, config: &RepeatConfig) -> Result<NumberedFiles> {
    let cannot = format!("cannot list {}", folder.display());
    let files = NumberedFiles { folder, prefix: "run", digits: 3 };
    for number in files.existing_numbers().context(cannot)? {
        let path = files.path(number);
        if files.capture_bytes(number).is_some() {
            ensure!(
                config.force,
                "{} exists: add --force to replace the earlier runs",
                path.display()
            );
        } else {
            ensure!(
                number > config.runs.into(),
                "{} is in the way, and is not a capture",
                path.display()
            );
        }
    }
    Ok(files)
}

/// Reads the first chunk's header, which holds the id of the recording.
fn header_of(capture: &Path) -> Option<[u8; 32]> {
    let mut header = [0; 32];
    File::open(capture).ok()?.read_exact(&mut header).ok().map(|()| header)
}

fn delete_after_first(files: &NumberedFiles) -> Result<()> {
    for number in files.existing_numbers()?.into_iter().filter(|&number| number != 1) {
        files
            .delete(number)
            .with_context(|| format!("cannot delete {}", files.path(number).display()))?;
    }
    Ok(())
}

struct RepeatRunner {
    signals: SignalFd,
    interrupted_by: Option<c_int>,
}

impl RepeatRunner {
    /// Runs one command. Returns how to exit, if the series must stop here.
    fn run_once(
        &mut self,
        name: &str,
        command: &[OsString],
        role: RecorderRole,
        user: Option<&User>,
    ) -> Result<Option<ExitOutcome>> {
        while let Some(signal) = self.signals.wait(0) {
            self.interrupted_by =
                self.interrupted_by.or(launch::handle_own_signal(signal).then_some(signal.number));
        }
        if let Some(signal) = self.interrupted_by {
            messages::note(format_args!("interrupted before {name}"));
            return Ok(Some(ExitOutcome::Signal(signal)));
        }
        messages::note(name);
        messages::flush();
        let launcher = CommandLauncher::new(command, role)?;
        let launched = launcher.start(&self.signals, &|command| {
            markers::discard_markers_of(command);
            user.iter().for_each(|user| user.apply_to(command));
        })?;
        let status = self.wait_for(launched)?;
        if !status.success() {
            messages::note(format_args!("stopping, since {name} failed ({status})"));
        }
        Ok((!status.success()).then(|| status.into()))
    }

    fn wait_for(&mut self, command: LaunchedCommand) -> Result<ExitStatus> {
        let pid = command.pid;
        while !children::is_dead(pid) {
            command.child_signals.wait(i64::MAX);
        }
        // A command may catch Ctrl-C and exit with 0. The user still wants no more runs.
        self.interrupted_by = command.finish();
        Ok(children::reap(pid).context("cannot get the command's exit status")?.0)
    }
}
