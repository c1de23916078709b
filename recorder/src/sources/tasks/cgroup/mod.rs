//! Cgroups: the processes in one of version 2 and what it used against its limits, and the CPU
//! quotas that apply to any target.

mod members;
mod quota;
mod usage;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

pub use self::members::CgroupProcessLister;
pub use self::quota::CpuQuotaSampler;
pub use self::usage::CgroupSampler;
use crate::os::file_system::FileSystem;

/// Where cgroup v2 is mounted: alone, or beside version 1.
const MOUNTS: [&str; 2] = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"];
/// Where a cgroup of version 1 is looked for, so that it can be refused for the right reason.
const VERSION_1_MOUNTS: [&str; 3] =
    ["/sys/fs/cgroup/cpu", "/sys/fs/cgroup/memory", "/sys/fs/cgroup/systemd"];

/// The folder of a cgroup, which may be given as /proc/PID/cgroup or systemd names it.
pub fn locate(given: &Path) -> Result<PathBuf> {
    let below = given.strip_prefix("/").unwrap_or(given);
    let mounted = MOUNTS.iter().map(|mount| Path::new(mount).join(below));
    let folders: Vec<PathBuf> = std::iter::once(given.to_owned()).chain(mounted).collect();
    let version_1 = VERSION_1_MOUNTS.iter().map(|mount| Path::new(mount).join(below));
    let mut candidates = folders.iter().cloned().chain(version_1);
    let Some(folder) = candidates.find(|folder| folder.join("cgroup.procs").exists()) else {
        for file in folders.iter().map(|folder| folder.join("cgroup.procs")) {
            match file.try_exists() {
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    bail!("cannot read {}: {error}", file.display())
                }
                _ => {}
            }
        }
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
pub fn is_simulated_cgroup(given: &Path) -> bool {
    locate(given).is_ok_and(|folder| !is_real(&folder))
}

fn is_real(path: &Path) -> bool {
    FileSystem::at(path) == Some(FileSystem::Cgroup2)
}
