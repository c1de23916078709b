//! The command's working folder on the board, and the files of `--push`.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, iter};

use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use walkdir::WalkDir;

use super::folders::FolderAncestry;
use super::shell::{RemoteShell, command};
use super::transfer::{self, Copied, LocalFile, PATHS_PER_REQUEST, Transfer};
use crate::progress::{Progress, Total};

/// What the working folder must hold. Paths on the board are relative to it.
pub struct PushPlan {
    /// A folder comes before the folders in it.
    folders: Vec<PathBuf>,
    transfers: Vec<Transfer>,
}

impl PushPlan {
    /// Each path keeps only its own name, as with `cp -r`. Symbolic links are followed, and folders
    /// called `skipped_name` are left out.
    pub fn new(paths: &[PathBuf], skipped_name: &str) -> Result<Self> {
        let (mut folders, mut files, mut by_name) = (Vec::new(), Vec::new(), HashMap::new());
        for path in paths {
            let cannot = || format!("cannot push {}", path.display());
            let real = fs::canonicalize(path).with_context(cannot)?;
            let name = Path::new(path.file_name().or(real.file_name()).with_context(cannot)?);
            if let Some(other) = by_name.insert(name.to_owned(), path).filter(|&it| it != path) {
                bail!("{}: {} has the same name", cannot(), other.display());
            }
            let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
            for entry in
                entries.filter_entry(|it| it.depth() == 0 || it.file_name() != skipped_name)
            {
                let entry = entry.with_context(cannot)?;
                let inside = entry.path().strip_prefix(path)?;
                let destination = PathBuf::from_iter(name.iter().chain(inside));
                if entry.file_type().is_dir() {
                    folders.push(destination);
                } else {
                    files.push((entry.into_path(), destination));
                }
            }
        }
        let progress = Progress::start("Reading files to push", Total::Items(files.len() as u64));
        let read = |(path, destination): (PathBuf, PathBuf)| {
            let file = LocalFile::read(&path).inspect(|_| progress.advance(1))?;
            Ok(Transfer { file, destination })
        };
        Ok(PushPlan { folders, transfers: files.into_par_iter().map(read).collect::<Result<_>>()? })
    }

    pub fn is_empty(&self) -> bool {
        self.folders.is_empty() && self.transfers.is_empty()
    }
}

/// Makes `folder` the shell's working folder, and returns its full path. A relative folder starts
/// from the one that the login did.
pub fn enter_folder(shell: &mut RemoteShell, folder: &Path, creates: bool) -> Result<PathBuf> {
    let folder = folder.strip_prefix("~").unwrap_or(folder);
    let mut enter = || {
        if creates {
            create_folders(shell, &[folder])?;
        }
        let printed = shell.run([command("cd", [folder]), b" && pwd".into()].concat())?;
        let path = printed.strip_suffix(b"\n").unwrap_or(&printed);
        anyhow::Ok(PathBuf::from(OsStr::from_bytes(path)))
    };
    enter().with_context(|| format!("cannot use the folder {}", folder.display()))
}

/// Copies what has changed into the shell's working folder.
pub fn push(shell: &mut RemoteShell, plan: &PushPlan) -> Result<Copied> {
    if plan.is_empty() {
        return Ok(Copied::default());
    }
    create_folders(shell, &plan.folders)?;
    if shell.uid == 0 {
        for folder in iter::once(Path::new(".")).chain(plan.folders.iter().map(PathBuf::as_path)) {
            if let Err(reason) = FolderAncestry::read(shell, folder)?.ensure_private() {
                bail!(
                    "will not run pushed files as root, because {reason}. Give --cwd a folder that \
                     only root can write to, such as a new one in /tmp"
                );
            }
        }
    }
    let outdated = transfer::outdated(shell, &plan.transfers)?;
    transfer::copy(shell, &outdated)
}

fn create_folders(shell: &mut RemoteShell, folders: &[impl AsRef<Path>]) -> Result<()> {
    for batch in folders.chunks(PATHS_PER_REQUEST) {
        shell.run([command("(umask go-w && mkdir -p", batch), b")".into()].concat())?;
    }
    Ok(())
}
