//! A cgroup (v2): the processes in it, and what it used against its limits.

mod members;
mod usage;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

pub use self::members::Members;
pub use self::usage::Cgroup;
use crate::file_system::FileSystem;

/// Where cgroup v2 is mounted: alone, or beside version 1.
const MOUNTS: [&str; 2] = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"];

/// The folder of a cgroup, which may be given as /proc/PID/cgroup or systemd names it.
pub fn locate(given: &Path) -> Result<PathBuf> {
    let below = given.strip_prefix("/").unwrap_or(given);
    let mounted = MOUNTS.iter().map(|mount| Path::new(mount).join(below));
    let mut folders = std::iter::once(given.to_owned()).chain(mounted);
    let Some(folder) = folders.find(|folder| folder.join("cgroup.procs").exists()) else {
        bail!(
            "no cgroup {}: there is no cgroup.procs in it, here or below {}",
            given.display(),
            MOUNTS[0]
        );
    };
    if folder.join("cgroup.clone_children").exists() {
        bail!("{} is a version 1 cgroup: give one of version 2, or use --pid", folder.display());
    }
    // Without any `.` or a closing slash, its name reads well.
    Ok(std::path::absolute(folder)?.components().collect())
}

/// Whether ordinary files stand in for the cgroup.
pub fn is_staged(given: &Path) -> bool {
    locate(given).is_ok_and(|folder| !is_real(&folder))
}

fn is_real(path: &Path) -> bool {
    FileSystem::at(path) == Some(FileSystem::Cgroup2)
}
