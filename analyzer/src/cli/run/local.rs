//! Records on this machine. The recorder is a child that shares `tacho`'s stdio and terminal.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, ensure};
use tachograph_schema::relay;

use super::signal_router::{self, SignalRouter};
use super::{Args, Destination};
use crate::remote::RecorderFiles;

pub fn record(args: &Args, destination: &Destination, router: &SignalRouter) -> Result<ExitStatus> {
    let program = RecorderFiles::local(false)?.recorder;
    let mut recorder = Command::new(&program);
    let mut output = destination.path.clone();
    if let Some(folder) = &args.cwd {
        ensure!(folder.is_dir(), "--cwd {} is not a folder", folder.display());
        recorder.current_dir(folder).env("PWD", folder.canonicalize()?);
        output = path::absolute(output)?;
    }
    // `--run` tells the recorder that its parent relays signals, which the command may already
    // have.
    recorder
        .arg(args.recorder.repeat.map_or("--run=1".to_owned(), |runs| format!("--repeat={runs}")));
    recorder.args(args.recorder.warmup.map(|runs| format!("--warmup={runs}")));
    recorder.arg(OsString::from_iter(["--output=".as_ref(), output.as_os_str()]));
    recorder.args(destination.may_replace.then_some("--force")).args(args.recorder.words());
    recorder.args(args.recorder.user_word());
    recorder.arg("--").args(&args.command);
    for (name, value) in &args.variables {
        recorder.env(OsString::from_vec(relay::variable_for_recorder(name.as_bytes())), value);
    }

    let mut route = router.route();
    let mut child =
        recorder.spawn().with_context(|| format!("cannot run {}", program.display()))?;
    let pid = child.id();
    *route = Box::new(move |signal| {
        if !signal.is_from_keyboard {
            signal_router::send(pid, signal.number);
        }
    });
    drop(route);
    Ok(child.wait()?)
}
