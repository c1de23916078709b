//! Cgroup support: the processes, usage and limits of the version 2 cgroup given with `--cgroup`,
//! and the CPU quotas that apply to any target.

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

/// The mount points of cgroup version 2, when it is used alone and when it is beside version 1.
const MOUNTS: [&str; 2] = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"];
/// These are searched only so that a version 1 cgroup is refused with an accurate message.
const VERSION_1_MOUNTS: [&str; 3] =
    ["/sys/fs/cgroup/cpu", "/sys/fs/cgroup/memory", "/sys/fs/cgroup/systemd"];

/// Finds the folder of a cgroup. `given` is a path, or a name as `/proc/PID/cgroup` or systemd
/// shows it.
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
    // The path becomes the cgroup's name, so `.` components and a trailing slash are removed.
    Ok(std::path::absolute(folder)?.components().collect())
}

/// Returns whether the cgroup is simulated with ordinary files.
pub fn is_simulated_cgroup(given: &Path) -> bool {
    locate(given).is_ok_and(|folder| !is_real(&folder))
}

fn is_real(path: &Path) -> bool {
    FileSystem::at(path) == Some(FileSystem::Cgroup2)
}
