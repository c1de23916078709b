//! Sets up `tacho-record --relay`: on a board with `--on`, and as root with `--sudo`.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd;
use signal_hook::consts::SIGHUP;

use super::capture_file::CaptureStore;
use super::series::Series;
use super::signal_router::{self, SignalRouter};
use super::transport::Transport;
use super::{Args, Destination};
use crate::cli::signals;
use crate::format::units;
use crate::remote::{
    self, Architecture, CommandStdio, Copied, Disconnected, Login, PushPlan, RecorderFiles,
    RelayConnection, RemoteShell,
};

/// After a signal, the set-up has this long to fail and clean up.
const CLEAN_UP_TIME: Duration = Duration::from_secs(2);
const BACKGROUND_POLL_TIME: Duration = Duration::from_millis(100);

pub fn record(
    args: &Args,
    plan: &PushPlan,
    destination: &Destination,
    router: &SignalRouter,
) -> Result<ExitStatus> {
    let store = CaptureStore::new(destination, args.recorder.repeat)?;
    let mut route = router.route();
    let (transport, requests, answers) =
        Transport::start(args.host.as_deref(), args.disconnect_after)?;
    let interruption = Arc::new(OnceLock::new());
    let (pid, received) = (transport.pid(), Arc::clone(&interruption));
    *route = Box::new(move |signal| {
        let _ = received.set(signal.number);
        signal_router::send(pid, SIGHUP);
        thread::spawn(move || {
            thread::sleep(CLEAN_UP_TIME);
            signals::exit_with_signal(signal.number)
        });
    });
    drop(route);

    let host = args.host_name();
    let run = || {
        let connected = match RemoteShell::connect(requests, answers) {
            // ssh has given the reason itself.
            Err(error) if error.chain().all(|cause| cause.is::<Disconnected>()) => {
                bail!("cannot connect to {host}: check that `ssh {host}` gives a shell")
            }
            connected => connected,
        };
        let series = connected.and_then(|(shell, login)| prepare(args, plan, shell, login));
        series.with_context(|| format!("cannot record on {host}"))?.run(store, router)
    };
    let result = run();
    transport.finish();
    interruption.get().map_or(result, |&signal| Ok(ExitStatus::from_raw(signal)))
}

/// Copies the files, and starts the relay.
fn prepare<'a>(
    args: &'a Args,
    plan: &PushPlan,
    mut shell: RemoteShell,
    login: Login,
) -> Result<Series<'a>> {
    let files = recorder_files(args, &mut shell)?;
    let uses_sudo = args.sudo && login.uid != 0;
    if uses_sudo {
        shell.check_sudo()?;
    }
    let folder = login.expand_home(args.cwd.as_deref().unwrap_or(Path::new(".")));
    let folder = remote::enter_folder(&mut shell, &folder, !plan.is_empty())?;
    report_copied(args, &remote::push(&mut shell, plan)?, Some(&folder));
    if uses_sudo {
        shell.become_root()?;
    }
    let install_dir = args.install_dir.as_deref().map(|folder| login.expand_home(folder));
    let (relay, copied) = remote::install(&mut shell, &login, &files, install_dir.as_deref())?;
    report_copied(args, &copied, None);

    let stdio = CommandStdio {
        stdin: Box::new(ForegroundStdin),
        stdout: Box::new(io::stdout()),
        stderr: Box::new(io::stderr()),
    };
    let connection = RelayConnection::open(shell, &relay, stdio, args.disconnect_after)?;
    let mut environment = login.environment;
    for (name, value) in [("PWD".into(), folder.into())].into_iter().chain(args.variables.clone()) {
        environment.push([name, value].map(OsString::into_vec).join(&b'='));
    }
    let login_user =
        (uses_sudo && !args.command.is_empty()).then(|| format!("--user={}", login.ids));
    let user = login_user.map(OsString::from).or_else(|| args.recorder.user_word());
    Ok(Series { args, connection, environment, user })
}

fn recorder_files(args: &Args, shell: &mut RemoteShell) -> Result<RecorderFiles> {
    let with_helper = args.recorder.has("stacks");
    match args.host {
        Some(_) => RecorderFiles::for_board(Architecture::of_board(shell)?, with_helper),
        None => RecorderFiles::local(with_helper),
    }
}

/// Without `folder`, the files are in one folder and have full paths.
fn report_copied(args: &Args, copied: &Copied, folder: Option<&Path>) {
    let Some(first) = copied.paths.first() else { return };
    let folder = folder.or(first.parent()).unwrap_or(first);
    let what = match &copied.paths[..] {
        few @ ([_] | [_, _]) => {
            let names =
                few.iter().map(|path| path.strip_prefix(folder).unwrap_or(path).as_os_str());
            Vec::from_iter(names).join(OsStr::new(" and ")).display().to_string()
        }
        many => format!("{} files", many.len()),
    };
    let host = args.host.as_ref().map_or(String::new(), |host| format!("{host}:"));
    args.note(format_args!(
        "copied {what} ({}) to {host}{}",
        units::size(copied.bytes),
        folder.display()
    ));
}

/// Leaves the terminal alone while `tacho` is a background job, which a read would stop.
struct ForegroundStdin;

impl Read for ForegroundStdin {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let stdin = io::stdin();
        loop {
            let ready =
                poll(&mut [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE);
            if unistd::tcgetpgrp(&stdin).is_ok_and(|foreground| foreground != unistd::getpgrp()) {
                thread::sleep(BACKGROUND_POLL_TIME);
                continue;
            }
            match ready.and_then(|_| unistd::read(&stdin, buffer)) {
                Err(nix::Error::EINTR | nix::Error::EAGAIN) => {}
                result => return Ok(result?),
            }
        }
    }
}
