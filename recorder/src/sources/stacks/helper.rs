//! Finds and starts `tacho-stacks`, and ends it.

use std::env;
use std::io::{self, PipeReader, PipeWriter};
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::fs::{Access, access};

use crate::os::{children, inherited, signals};
use crate::sources::tasks;

const FILE_NAME: &str = "tacho-stacks";
/// A helper that is waiting for a stalled disk may not die at once, and is then left behind.
const KILL_TIMEOUT_MS: u32 = 1000;

/// Returns the helper's path, or the reason why stacks cannot be sampled.
pub fn find_helper(procfs: &Path) -> Result<PathBuf, String> {
    if ![procfs, Path::new("/proc")].into_iter().all(tasks::has_own_pids) {
        return Err("stacks need the /proc of the recorder's own pid namespace; mount that on \
                    /proc, and leave out --procfs"
            .to_owned());
    }
    let own_folder = env::current_exe().ok().and_then(|path| Some(path.parent()?.to_owned()));
    let search_path = env::var_os("PATH").unwrap_or_default();
    // A relative folder would run whatever file of this name the working directory holds.
    let folders = env::split_paths(&search_path).filter(|folder| folder.is_absolute());
    let mut candidates = own_folder.into_iter().chain(folders).map(|it| it.join(FILE_NAME));
    candidates.find(|path| path.is_file() && access(path, Access::EXEC_OK).is_ok()).ok_or_else(
        || {
            format!(
                "{FILE_NAME} was not found beside tacho-record or on PATH; copy it there from the \
             same release"
            )
        },
    )
}

/// The recorder's ends of the helper's stdin and stdout. Neither blocks.
pub struct HelperPipes {
    pub requests: PipeWriter,
    pub reports: PipeReader,
}

/// Returns the command that runs the helper, which holds the other ends of the pipes.
pub fn helper_command(path: &Path) -> io::Result<(Command, HelperPipes)> {
    let ((stdin, requests), (reports, stdout)) = (io::pipe()?, io::pipe()?);
    rustix::io::ioctl_fionbio(&requests, true)?;
    rustix::io::ioctl_fionbio(&reports, true)?;
    let mut command = Command::new(path);
    command.stdin(stdin).stdout(stdout).stderr(Stdio::null());
    inherited::reset_and_ignore_signals_for(&mut command);
    Ok((command, HelperPipes { requests, reports }))
}

/// A helper that has been started, and not yet been spoken to.
pub struct StartedHelper {
    pub path: PathBuf,
    pub process: HelperProcess,
    pub pipes: HelperPipes,
}

impl StartedHelper {
    /// Starts the helper as a child of the recorder. The error is the reason for the user.
    pub fn spawn(procfs: &Path) -> Result<Self, String> {
        let path = find_helper(procfs)?;
        let spawned = helper_command(&path)
            .and_then(|(mut command, pipes)| Ok((command.spawn()?.id(), pipes)));
        match spawned {
            Ok((pid, pipes)) => {
                Ok(StartedHelper { path, process: HelperProcess::Child(pid), pipes })
            }
            Err(error) => Err(format!("cannot run {}: {error}", path.display())),
        }
    }
}

/// The helper's process, which is killed when this is dropped. Until then nothing else reaps it, so
/// its pid stays valid.
pub enum HelperProcess {
    Child(u32),
    /// The helper is the recorder's parent, and a child of the outer recorder.
    Parent(u32),
}

impl HelperProcess {
    pub fn pid(&self) -> u32 {
        let (HelperProcess::Child(pid) | HelperProcess::Parent(pid)) = *self;
        pid
    }

    pub fn kill(&self) {
        signals::send(self.pid(), libc::SIGKILL);
    }

    fn try_reap(&self) -> bool {
        match *self {
            HelperProcess::Child(pid) => children::reap(pid).is_some(),
            HelperProcess::Parent(pid) => parent_id() != pid,
        }
    }
}

impl Drop for HelperProcess {
    fn drop(&mut self) {
        self.kill();
        for _ in (0..KILL_TIMEOUT_MS).take_while(|_| !self.try_reap()) {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
