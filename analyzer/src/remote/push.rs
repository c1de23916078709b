//! The command's working folder on the board, and the files of `--push`.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use indexmap::IndexMap;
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
    /// As with `cp -r`, each path keeps only its own name, and `.` or `DIR/.` stands for a folder's
    /// contents. Symbolic links are followed, and folders called `skipped_name` are left out.
    pub fn new(paths: &[PathBuf], skipped_name: &str) -> Result<Self> {
        let (mut folders, mut files) = (Vec::new(), IndexMap::<PathBuf, PathBuf>::new());
        for path in paths {
            let is_contents =
                path.file_name().is_none() || path.as_os_str().as_bytes().ends_with(b"/.");
            let name = path.file_name().filter(|_| !is_contents);
            let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
            for entry in
                entries.filter_entry(|it| it.depth() == 0 || it.file_name() != skipped_name)
            {
                let entry = entry.map_err(cannot_push)?;
                let destination =
                    PathBuf::from_iter(name.into_iter().chain(entry.path().strip_prefix(path)?));
                if entry.file_type().is_dir() {
                    folders.push(destination);
                } else if let Some(other) = files.insert(destination, entry.path().to_owned())
                    && fs::canonicalize(&other)? != fs::canonicalize(entry.path())?
                {
                    bail!(
                        "cannot push {}: {} has the same name",
                        entry.path().display(),
                        other.display()
                    );
                }
            }
        }
        let bytes = files.values().flat_map(fs::metadata).map(|metadata| metadata.len()).sum();
        let progress = Progress::start("Reading files to push", Total::Units(bytes));
        let read = |(destination, path): (PathBuf, PathBuf)| {
            Ok(Transfer { file: LocalFile::read(&path, Some(&progress))?, destination })
        };
        let transfers = Vec::from_iter(files).into_par_iter().map(read).collect::<Result<_>>()?;
        Ok(PushPlan { folders, transfers })
    }

    pub fn is_empty(&self) -> bool {
        self.folders.is_empty() && self.transfers.is_empty()
    }
}

fn cannot_push(error: walkdir::Error) -> anyhow::Error {
    let path = error.path().unwrap_or(Path::new("")).display().to_string();
    let cause =
        error.into_io_error().map_or("it is a loop of links".to_owned(), |it| it.to_string());
    anyhow!("cannot push {path}: {cause}")
}

/// Makes `folder` the shell's working folder, and returns its full path. A relative folder starts
/// from the one that the login did. If files will be pushed, the folder is created.
pub fn enter_folder(shell: &mut RemoteShell, folder: &Path, is_for_push: bool) -> Result<PathBuf> {
    let mut enter = || {
        if is_for_push {
            if shell.uid == 0
                && let Some(existing) =
                    folder.ancestors().find_map(|it| FolderAncestry::read(shell, it).ok())
            {
                existing.ensure_protects_contents().map_err(refuse_for_root)?;
            }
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
    ensure_safe_for_root(shell, &[Path::new(".")])?;
    create_folders(shell, &plan.folders)?;
    ensure_safe_for_root(shell, &plan.folders)?;
    let outdated = transfer::outdated(shell, &plan.transfers)?;
    transfer::copy(shell, &outdated)
}

fn ensure_safe_for_root(shell: &mut RemoteShell, folders: &[impl AsRef<Path>]) -> Result<()> {
    if shell.uid == 0 {
        for folder in folders {
            FolderAncestry::read(shell, folder.as_ref())?
                .ensure_private()
                .map_err(refuse_for_root)?;
        }
    }
    Ok(())
}

fn refuse_for_root(reason: anyhow::Error) -> anyhow::Error {
    anyhow!(
        "will not run pushed files as root, because {reason}. Give --cwd a folder that only root can \
         write to, such as a new one in /tmp"
    )
}

fn create_folders(shell: &mut RemoteShell, folders: &[impl AsRef<Path>]) -> Result<()> {
    for batch in folders.chunks(PATHS_PER_REQUEST) {
        shell.run([command("(umask go-w && mkdir -p", batch), b")".into()].concat())?;
    }
    Ok(())
}
