//! Records the CPU quotas that apply to the target, as `cpu_quota` entities. These are the quotas
//! of the target's cgroup and of its ancestors, in cgroup version 1 or 2.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, OFlags};
use tachograph_schema::catalogue::{entity, metric};
use tachograph_schema::{Attributes, EntityId, SeriesId, Writer};

use super::members::open;
use super::usage::{cpu_limit, percent_of_core};
use crate::os::kernel_file::{count_after, integer, lines, reread};
use crate::sources::tasks::Pid;
use crate::sources::tasks::kernel::{
    CachedFd, Kernel, ProcFile, ProcReadError, mounts, read_mountinfo,
};

/// The shortest time between two readings of a quota.
const MIN_INTERVAL_US: i64 = 1_000_000;
/// A target usually enters its cgroup as it starts. The delay between two searches for quotas
/// therefore starts at this minimum, and doubles up to the maximum.
const MIN_SEARCH_DELAY_US: i64 = 100_000;
const MAX_SEARCH_DELAY_US: i64 = 10_000_000;
const MAX_LEVELS: usize = 32;

/// Finds the CPU quotas above the target, and samples their limits and throttled time.
pub struct CpuQuotaSampler {
    /// The mounts of the cgroup hierarchy that has the `cpu` controller.
    mounts: Vec<CgroupMount>,
    is_version_1: bool,
    /// The target's cgroup, as `/proc/PID/cgroup` last gave it.
    cgroup: Vec<u8>,
    /// The target's cgroup and its ancestors.
    levels: Vec<CgroupLevel>,
    task_interval_us: i64,
    search_delay_us: i64,
    next_search_us: i64,
    next_reading_us: i64,
    text: Vec<u8>,
}

struct CgroupMount {
    root: PathBuf,
    point: PathBuf,
}

/// The target's cgroup, or one of its ancestors.
struct CgroupLevel {
    folder: PathBuf,
    /// The series are declared once the cgroup has been seen to have a quota.
    series: Option<QuotaSeries>,
}

struct QuotaSeries {
    entity: EntityId,
    limit: SeriesId,
    throttled: SeriesId,
    last_throttled_us: i64,
}

impl CpuQuotaSampler {
    /// Returns `None` if no cgroups are mounted.
    pub fn new(procfs: &Path, task_interval_us: i64) -> Option<Self> {
        let mountinfo = read_mountinfo(procfs);
        let of_version = |is_version_1: bool| -> Vec<CgroupMount> {
            let wanted = mounts(&mountinfo).filter(|mount| match is_version_1 {
                true => mount.file_system == b"cgroup" && mount.options().any(|it| it == b"cpu"),
                false => mount.file_system == b"cgroup2",
            });
            wanted.map(|mount| CgroupMount { root: mount.root(), point: mount.point() }).collect()
        };
        // A controller that is bound to version 1 is absent from version 2.
        let is_version_1 = !of_version(true).is_empty();
        Some(CpuQuotaSampler {
            mounts: Some(of_version(is_version_1)).filter(|mounts| !mounts.is_empty())?,
            is_version_1,
            cgroup: Vec::new(),
            levels: Vec::new(),
            task_interval_us,
            search_delay_us: MIN_SEARCH_DELAY_US,
            next_search_us: 0,
            next_reading_us: 0,
            text: Vec::new(),
        })
    }

    /// Searches for quotas and reads them, if either is due. `target` returns the process whose
    /// cgroup is used.
    pub fn sample(
        &mut self,
        capture: &mut Writer,
        kernel: &mut dyn Kernel,
        target: impl FnOnce() -> Option<Pid>,
        now_us: i64,
        is_last: bool,
    ) {
        // Samples are never exactly on time, so one that is slightly early counts as due.
        let due_us = now_us + self.task_interval_us / 2;
        let mut must_read = is_last || due_us >= self.next_reading_us;
        if due_us >= self.next_search_us
            && !is_last
            && let Some(pid) = target()
        {
            self.next_search_us = now_us + self.search_delay_us;
            self.search_delay_us = (2 * self.search_delay_us).min(MAX_SEARCH_DELAY_US);
            self.follow(capture, kernel, pid, now_us);
            must_read |= self.declare_new_quotas(capture);
        }
        if must_read && self.levels.iter().any(|level| level.series.is_some()) {
            self.next_reading_us = now_us + MIN_INTERVAL_US;
            self.read(capture, now_us);
        }
    }

    /// Updates `levels` to match the current cgroup of a process.
    fn follow(&mut self, capture: &mut Writer, kernel: &mut dyn Kernel, pid: Pid, now_us: i64) {
        let text = kernel.read(ProcFile::Process(pid, "cgroup"), &mut CachedFd::default());
        let cgroup = text.ok().and_then(|text| cpu_cgroup(text, self.is_version_1));
        let Some(cgroup) = cgroup.filter(|cgroup| *cgroup != self.cgroup) else { return };
        self.cgroup = cgroup.to_owned();
        let folders = folders(&self.mounts, Path::new(OsStr::from_bytes(cgroup)));
        let left = self.levels.extract_if(.., |level| !folders.contains(&level.folder));
        left.filter_map(|level| level.series).for_each(|it| capture.end(it.entity, now_us));
        for folder in folders {
            if self.levels.iter().all(|level| level.folder != folder) {
                self.levels.push(CgroupLevel { folder, series: None });
            }
        }
    }

    /// Declares series for the levels that have gained a quota, and returns whether there were any.
    fn declare_new_quotas(&mut self, capture: &mut Writer) -> bool {
        let mut any = false;
        for level in self.levels.iter_mut().filter(|level| level.series.is_none()) {
            if read_limit(&level.folder, self.is_version_1, &mut self.text).is_ok() {
                let group =
                    capture.group("quota", Some(self.task_interval_us.max(MIN_INTERVAL_US)));
                let attributes = Attributes::new()
                    .with("name", level.folder.as_os_str().as_bytes())
                    .with("version", if self.is_version_1 { 1 } else { 2 });
                let entity = capture.declare_entity(entity::CPU_QUOTA, None, None, attributes);
                level.series = Some(QuotaSeries {
                    entity,
                    limit: capture.declare_series(group, entity, metric::CPU_LIMIT),
                    throttled: capture.declare_series(group, entity, metric::THROTTLED),
                    last_throttled_us: 0,
                });
                any = true;
            }
        }
        any
    }

    fn read(&mut self, capture: &mut Writer, now_us: i64) {
        let group = capture.group("quota", None);
        capture.sample(group, now_us);
        for CgroupLevel { folder, series } in &mut self.levels {
            let Some(series) = series else { continue };
            match read_limit(folder, self.is_version_1, &mut self.text) {
                Ok(percent) => capture.set(series.limit, percent),
                Err(reason) => capture.gap(series.limit, reason),
            }
            match read_throttled_us(folder, self.is_version_1, &mut self.text) {
                // The counter decreases when the cgroup is removed and created again.
                Ok(us) if us < std::mem::replace(&mut series.last_throttled_us, us) => {
                    capture.reset(series.throttled, us);
                }
                Ok(us) => capture.set(series.throttled, us),
                Err(reason) => capture.gap(series.throttled, reason),
            }
        }
    }
}

/// Finds the cgroup that controls a process's CPU time in the text of `/proc/PID/cgroup`.
fn cpu_cgroup(text: &[u8], is_version_1: bool) -> Option<&[u8]> {
    let wanted: &[u8] = if is_version_1 { b"cpu" } else { b"" };
    lines(text).find_map(|line| {
        let mut fields = line.splitn(3, |&byte| byte == b':');
        let mut controllers = fields.nth(1)?.split(|&byte| byte == b',');
        fields.next().filter(|_| controllers.any(|controller| controller == wanted))
    })
}

/// Returns the folders of a cgroup and of its ancestors, as far as they are mounted.
fn folders(mounts: &[CgroupMount], cgroup: &Path) -> Vec<PathBuf> {
    // A cgroup outside the recorder's cgroup namespace is given with `..`, and is not mounted.
    let is_inside = |below: &&Path| below.components().all(|it| matches!(it, Component::Normal(_)));
    let found = mounts.iter().find_map(|mount| {
        let below = cgroup.strip_prefix(&mount.root).ok().filter(is_inside)?;
        let folder = |ancestor| mount.point.join(ancestor).components().collect();
        Some(below.ancestors().take(MAX_LEVELS).map(folder).collect())
    });
    found.unwrap_or_default()
}

/// Reads the CPU limit of a cgroup, in percent of one core.
fn read_limit(folder: &Path, is_version_1: bool, text: &mut Vec<u8>) -> Result<i64, &'static str> {
    if !is_version_1 {
        return cpu_limit(read_file(folder, "cpu.max", text)?);
    }
    let mut number =
        |name| integer(read_file(folder, name, text)?).ok_or(ProcReadError::Malformed.reason());
    match number("cpu.cfs_quota_us")? {
        ..0 => Err("no limit"),
        quota => percent_of_core(quota, number("cpu.cfs_period_us")?),
    }
}

fn read_throttled_us(
    folder: &Path,
    is_version_1: bool,
    text: &mut Vec<u8>,
) -> Result<i64, &'static str> {
    let stat = read_file(folder, "cpu.stat", text)?;
    let us = match is_version_1 {
        true => count_after(stat, b"throttled_time ").map(|ns| ns / 1000),
        false => count_after(stat, b"throttled_usec "),
    };
    us.ok_or(ProcReadError::Malformed.reason())
}

fn read_file<'a>(
    folder: &Path,
    name: &str,
    text: &'a mut Vec<u8>,
) -> Result<&'a [u8], &'static str> {
    // Opening the folder first avoids joining paths, which would allocate.
    let folder = open(CWD, folder, OFlags::DIRECTORY);
    let file = folder.and_then(|folder| open(folder.as_fd(), name, OFlags::empty()));
    file.and_then(|file| reread(&File::from(file), text))
        .map_err(|error| ProcReadError::from(error).reason())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cpu_controller_is_not_confused_with_cpuset_or_cpuacct() {
        let text = b"4:cpuset:/a\n3:cpuacct:/b\n2:cpu,cpuacct:/c:d\n0::/e\n";
        assert_eq!(cpu_cgroup(text, true), Some(&b"/c:d"[..]));
        assert_eq!(cpu_cgroup(text, false), Some(&b"/e"[..]));
        assert_eq!(cpu_cgroup(b"0::/e\n", true), None);
    }

    #[test]
    fn a_container_sees_its_own_cgroup_at_the_top_of_the_mount() {
        let mounts = [CgroupMount { root: "/docker/a".into(), point: "/cpu".into() }];
        let of = |cgroup| folders(&mounts, Path::new(cgroup));
        assert_eq!(of("/docker/a/job"), [Path::new("/cpu/job"), Path::new("/cpu")]);
        assert!(of("/docker/ab").is_empty() && of("/docker/a/../b").is_empty());
    }
}
