//! Copying files to the board, unless it has them already.
//!
//! Files are compared by their MD5 sums, because every BusyBox has `md5sum`, and a board's clock
//! cannot be relied on.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::shell::{Disconnected, RemoteShell, command};
use crate::format::text;
use crate::progress::{Progress, Total};

/// A request names at most this many paths, to stay well below the limit on a program's arguments.
pub(super) const PATHS_PER_REQUEST: usize = 100;
const BUFFER_BYTES: usize = 256 << 10;

/// A file on the workstation.
#[derive(Clone)]
pub(super) struct LocalFile {
    path: PathBuf,
    bytes: u64,
    mode: u32,
    pub checksum: String,
}

impl LocalFile {
    pub fn read(path: &Path, progress: Option<&Progress>) -> Result<Self> {
        let read = || {
            let metadata = fs::metadata(path)?;
            ensure!(metadata.is_file(), "it is neither a regular file nor a folder");
            let mut md5 = md5::Context::new();
            let (file, mut bytes) = (File::open(path)?, 0);
            while let count @ 1.. = io::copy(&mut (&file).take(BUFFER_BYTES as u64), &mut md5)? {
                bytes += count;
                progress.iter().for_each(|progress| progress.advance(count));
            }
            // The copy is never setuid, nor writable by other users.
            let mode = metadata.permissions().mode() & 0o755 | 0o600;
            let checksum = format!("{:x}", md5.finalize());
            Ok(LocalFile { path: path.to_owned(), bytes, mode, checksum })
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    /// `description` is a line from `tacho_describe`.
    fn matches(&self, description: &str) -> bool {
        let is_executable = self.mode & 0o100 != 0;
        let rest = description.strip_prefix(&self.checksum);
        rest.is_some_and(|rest| rest == " x" || (rest.is_empty() && !is_executable))
    }
}

/// A file, and where the board must have it.
#[derive(Clone)]
pub(super) struct Transfer {
    pub file: LocalFile,
    pub destination: PathBuf,
}

/// The files that were copied, by their paths on the board.
#[derive(Default)]
pub struct Copied {
    pub paths: Vec<PathBuf>,
    pub bytes: u64,
}

/// Returns the transfers whose files the board lacks, or has with other contents.
pub(super) fn outdated(shell: &mut RemoteShell, transfers: &[Transfer]) -> Result<Vec<Transfer>> {
    let progress = Progress::start("Comparing files", Total::Items(transfers.len() as u64));
    let mut outdated = Vec::new();
    for batch in transfers.chunks(PATHS_PER_REQUEST) {
        let destinations = batch.iter().map(|transfer| &transfer.destination);
        let listing = text::decode(&shell.run(command("tacho_describe", destinations))?);
        let mut lines = listing.lines();
        let differs = |it: &&Transfer| !lines.next().is_some_and(|line| it.file.matches(line));
        outdated.extend(batch.iter().filter(differs).cloned());
        progress.advance(batch.len() as u64);
    }
    Ok(outdated)
}

/// The folders must exist. Each file is replaced whole or not at all.
pub(super) fn copy(shell: &mut RemoteShell, transfers: &[Transfer]) -> Result<Copied> {
    let bytes = transfers.iter().map(|transfer| transfer.file.bytes).sum();
    let progress = Progress::start("Copying files", Total::Units(bytes));
    for Transfer { file, destination } in transfers {
        copy_file(shell, file, destination, &progress)
            .with_context(|| format!("cannot copy {}", file.path.display()))?;
    }
    Ok(Copied { paths: transfers.iter().map(|it| it.destination.clone()).collect(), bytes })
}

fn copy_file(
    shell: &mut RemoteShell,
    file: &LocalFile,
    destination: &Path,
    progress: &Progress,
) -> Result<()> {
    let mut contents = File::open(&file.path)?.take(file.bytes);
    let partial = destination.with_file_name(format!(".{}", shell.marker));
    let mut request = command("tacho_receive", [destination, &partial]);
    request.extend(format!(" {} {:o} {}", file.bytes, file.mode, file.checksum).bytes());
    let send_contents = |shell: &mut RemoteShell| {
        let mut buffer = vec![0; BUFFER_BYTES];
        while contents.limit() > 0 {
            // The board is waiting for the rest, so the connection is of no further use.
            let Ok(count @ 1..) = contents.read(&mut buffer) else {
                return Err(anyhow::Error::new(Disconnected).context("it changed meanwhile"));
            };
            shell.send(&buffer[..count])?;
            progress.advance(count as u64);
        }
        Ok(())
    };
    shell.ask_with_input(&request, send_contents)?.success().map(drop)
}
