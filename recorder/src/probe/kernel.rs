//! The optional parts of the kernel that the recording of tasks makes use of.

use std::path::Path;

use crate::sensor::{Status, text_in};

pub fn statuses(procfs: &Path, sysroot: &Path) -> Vec<Status> {
    // Whichever process is there will do, and a stand-in for /proc has no `self`.
    let any_process = crate::board::numbered_entries(procfs, "").into_iter().next();
    let mut features = Vec::new();
    if let Some((pid, process)) = any_process {
        features.extend([
            (
                "exact thread CPU and run-queue wait",
                process.join("schedstat"),
                "the kernel needs CONFIG_SCHED_INFO. Threads are timed in ticks instead",
            ),
            ("I/O bytes", process.join("io"), "the kernel needs CONFIG_TASK_IO_ACCOUNTING"),
            ("memory maps", process.join("smaps"), "the kernel needs CONFIG_PROC_PAGE_MONITOR"),
            (
                "lists of children",
                process.join(format!("task/{pid}/children")),
                "the kernel needs CONFIG_PROC_CHILDREN. New pids are probed instead",
            ),
        ]);
    }
    features.push((
        "cgroup v2",
        sysroot.join("sys/fs/cgroup/cgroup.controllers"),
        "--cgroup needs it: mount -t cgroup2 none /sys/fs/cgroup",
    ));
    let status = |(source, path, remedy): (&str, std::path::PathBuf, &str)| Status {
        source: source.to_owned(),
        missing: (!path.exists()).then(|| remedy.to_owned()),
        path: Some(path),
        values: Vec::new(),
    };
    let mut statuses: Vec<_> = features.into_iter().map(status).collect();
    if let Some(first) = statuses.first_mut()
        && first.path.as_ref().and_then(text_in).is_some_and(|text| text == b"0 0 0")
    {
        first.missing = Some("the kernel keeps no figures: boot with delayacct".to_owned());
    }
    statuses
}
