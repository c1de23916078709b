//! Puts the recorder on the board, in a folder where nobody else can replace it.
//!
//! The folder is `.tacho-run-UID/CHECKSUM`, so that two releases can be in use at once.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tachograph_schema::relay;

use super::folders::FolderAncestry;
use super::recorders::{HELPER_NAME, RECORDER_NAME, RecorderFiles};
use super::shell::{Disconnected, Login, RemoteShell, command};
use super::transfer::{self, Copied, LocalFile, Transfer};

/// A shell's exit status for a file that exists but may not be executed.
const NOT_EXECUTABLE: u8 = 126;

/// Returns the command that starts the relay, and the files that had to be copied. Without
/// `parent`, this uses the first of the usual folders that works.
pub fn install(
    shell: &mut RemoteShell,
    login: &Login,
    files: &RecorderFiles,
    parent: Option<&Path>,
) -> Result<(Vec<u8>, Copied)> {
    let mut programs = vec![(RECORDER_NAME, LocalFile::read(&files.recorder, None)?)];
    if let Some(helper) = &files.helper {
        programs.push((HELPER_NAME, LocalFile::read(helper, None)?));
    }
    let mut installer = Installer { shell, programs, original: &files.recorder };
    let parents = parent.map_or_else(|| usual_parents(login), |parent| vec![parent.to_owned()]);
    // An earlier run may have had to use one of the later folders.
    for parent in &parents {
        if let Ok(relay) = installer.find_in(parent)? {
            return Ok((relay, Copied::default()));
        }
    }
    let mut reasons = String::new();
    for parent in &parents {
        match installer.copy_to(parent)? {
            Ok(installed) => return Ok(installed),
            Err(reason) => reasons += &format!(" In {}: {reason:#}.", parent.display()),
        }
    }
    bail!("no folder can hold the recorder.{reasons} Choose another with --install-dir")
}

/// /dev/shm comes after /tmp because a logout may empty it.
fn usual_parents(login: &Login) -> Vec<PathBuf> {
    let usual = [Some(&b"/tmp"[..]), Some(b"/dev/shm"), login.variable("HOME")];
    let mut parents = Vec::from_iter([login.variable("TMPDIR")].into_iter().chain(usual).flatten());
    parents.retain(|parent| parent.starts_with(b"/"));
    parents.dedup();
    parents.into_iter().map(|parent| OsStr::from_bytes(parent).into()).collect()
}

struct Installer<'a> {
    shell: &'a mut RemoteShell,
    /// The recorder comes first.
    programs: Vec<(&'static str, LocalFile)>,
    original: &'a Path,
}

/// The inner error is the reason why one folder is unsuitable. The outer one ends the search.
type Attempt<T> = Result<Result<T>>;

impl Installer<'_> {
    fn find_in(&mut self, parent: &Path) -> Attempt<Vec<u8>> {
        let mut find = || {
            let transfers = self.plan(parent, false)?;
            ensure!(transfer::outdated(self.shell, &transfers)?.is_empty(), "it is not there");
            Ok(transfers)
        };
        match attempt(find())? {
            Ok(transfers) => self.try_relay(&transfers),
            Err(reason) => Ok(Err(reason)),
        }
    }

    fn copy_to(&mut self, parent: &Path) -> Attempt<(Vec<u8>, Copied)> {
        let mut copy = || {
            let transfers = self.plan(parent, true)?;
            let outdated = transfer::outdated(self.shell, &transfers)?;
            Ok((transfer::copy(self.shell, &outdated)?, transfers))
        };
        match attempt(copy())? {
            Ok((copied, transfers)) => Ok(self.try_relay(&transfers)?.map(|relay| (relay, copied))),
            Err(reason) => Ok(Err(reason)),
        }
    }

    /// Checks the recorder's folder in `parent`, and returns where the programs belong.
    fn plan(&mut self, parent: &Path, creates: bool) -> Result<Vec<Transfer>> {
        let shell = &mut *self.shell;
        let parent = FolderAncestry::read(shell, parent)?;
        parent.ensure_protects_contents()?;
        let own = parent.path.join(format!(".tacho-run-{}", shell.uid));
        let folder = own.join(&self.programs[0].1.checksum[..12]);
        for folder in [&own, &folder] {
            if creates {
                shell.run(command("mkdir -p -m 700", [folder]))?;
            }
            let found = FolderAncestry::read(shell, folder)?;
            ensure!(found.path == *folder, "{} is a symbolic link", folder.display());
            found.ensure_private()?;
        }
        let transfer = |(name, file): &(_, LocalFile)| Transfer {
            file: file.clone(),
            destination: folder.join(name),
        };
        Ok(self.programs.iter().map(transfer).collect())
    }

    /// Runs the relay without input, and returns its command if that works. Otherwise the programs
    /// are removed.
    fn try_relay(&mut self, transfers: &[Transfer]) -> Attempt<Vec<u8>> {
        let mut relay = command("", [&transfers[0].destination]);
        relay.extend(format!(" --relay={}", relay::VERSION).bytes());
        let answer = self.shell.ask(&[&relay[..], b" >/dev/null"].concat())?;
        let status = answer.status;
        let Err(error) = answer.success() else { return Ok(Ok(relay)) };
        self.shell.ask(&command("rm -f", transfers.iter().map(|it| &it.destination)))?;
        if status == NOT_EXECUTABLE {
            return Ok(Err(error.context("programs cannot be run there, as on a noexec mount")));
        }
        Err(error).with_context(|| {
            let original = self.original.display();
            format!("{original} does not work there. It must be static, and of the same release as tacho")
        })
    }
}

fn attempt<T>(result: Result<T>) -> Attempt<T> {
    match result {
        Err(error) if error.is::<Disconnected>() => Err(error),
        result => Ok(result),
    }
}
