//! Running a command again and again, into a folder of comparable captures.
//!
//! Each run gets a recorder process of its own. Otherwise the orphans of one run would still be
//! our children in the next, and be counted in it.

mod cooling;

use std::env;
use std::ffi::{OsString, c_int};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::{Context, Result, ensure};

pub use self::cooling::wait_to_cool;
use crate::cli::options::Options;
use crate::os::children;
use crate::os::signals::Signals;
use crate::session::launch::{self, Launched, Launcher, Role};
use crate::sink::{self, NumberedFiles};
use crate::{Outcome, messages};

pub fn run(options: &Options, runs: u32) -> Result<Outcome> {
    let folder = options.output.clone().map_or_else(sink::create_default_folder, Ok)?;
    let _lock = sink::lock_folder(&folder)?;
    let files = check_folder(folder, options, runs)?;
    let recorder = env::current_exe().context("cannot find the recorder's own file")?;
    let signals = Signals::take_over().context("cannot take over signals")?;
    let mut series = Series { signals, interrupted_by: None };

    let warmups = options.warmup.unwrap_or(0);
    for number in 1..=warmups {
        if let Some(outcome) =
            series.step(&format!("warm-up {number} of {warmups}"), &options.command, Role::Only)?
        {
            return Ok(outcome);
        }
    }
    let earlier = header_of(&files.path(1));
    for number in 1..=runs {
        let mut output = OsString::from("--run-output=");
        output.push(files.path(number.into()));
        let start = [recorder.clone().into(), format!("--run={number}").into(), output];
        let command: Vec<_> = start.into_iter().chain(env::args_os().skip(1)).collect();
        let outcome = series.step(&format!("run {number} of {runs}"), &command, Role::Outer)?;
        // Two series must not be mixed, but a mistyped command must not cost the earlier one.
        if number == 1 && header_of(&files.path(1)) != earlier {
            delete_after_first(&files)?;
        }
        if let Some(outcome) = outcome {
            return Ok(outcome);
        }
    }
    Ok(Outcome::Code(0))
}

fn check_folder(folder: PathBuf, options: &Options, runs: u32) -> Result<NumberedFiles> {
    let cannot = format!("cannot list {}", folder.display());
    let files = NumberedFiles { folder, prefix: "run", digits: 3 };
    for number in files.taken().context(cannot)? {
        let path = files.path(number);
        if files.capture_bytes(number).is_some() {
            ensure!(
                options.force,
                "{} exists: add --force to replace the earlier runs",
                path.display()
            );
        } else {
            ensure!(number > runs.into(), "{} is in the way, and is not a capture", path.display());
        }
    }
    Ok(files)
}

/// The first chunk's header, which holds the id of its recording.
fn header_of(capture: &Path) -> Option<[u8; 32]> {
    let mut header = [0; 32];
    File::open(capture).ok()?.read_exact(&mut header).ok().map(|()| header)
}

fn delete_after_first(files: &NumberedFiles) -> Result<()> {
    for number in files.taken()?.into_iter().filter(|&number| number != 1) {
        files
            .delete(number)
            .with_context(|| format!("cannot delete {}", files.path(number).display()))?;
    }
    Ok(())
}

struct Series {
    signals: Signals,
    interrupted_by: Option<c_int>,
}

impl Series {
    /// Runs one command. Returns how to exit, if the series must stop here.
    fn step(&mut self, name: &str, command: &[OsString], role: Role) -> Result<Option<Outcome>> {
        while let Some(signal) = self.signals.wait(0) {
            self.interrupted_by =
                self.interrupted_by.or(launch::obey(signal).then_some(signal.number));
        }
        if let Some(signal) = self.interrupted_by {
            messages::note(format_args!("interrupted before {name}"));
            return Ok(Some(Outcome::Signal(signal)));
        }
        messages::note(name);
        messages::flush();
        let launcher = Launcher::new(command, role)?;
        let status = self
            .wait_for(launcher.start(crate::sources::markers::NOWHERE.as_ref(), &self.signals)?)?;
        if !status.success() {
            messages::note(format_args!("stopping, since {name} failed ({status})"));
        }
        Ok((!status.success()).then(|| status.into()))
    }

    fn wait_for(&mut self, command: Launched) -> Result<ExitStatus> {
        let pid = command.pid;
        while !children::is_dead(pid) {
            command.child_signals.wait(i64::MAX);
        }
        // A command may catch Ctrl-C and exit with 0. The user still wants no more runs.
        self.interrupted_by = command.finish();
        Ok(children::reap(pid).context("cannot get the command's exit status")?.0)
    }
}
