//! Checks for the optional kernel features that recording processes and threads relies on.

use std::fs;
use std::path::Path;

use crate::os::kernel_file::words;
use crate::sources::sensor::{SourceStatus, read_text};
use crate::sources::tasks;

pub fn statuses(procfs: &Path, sysroot: &Path) -> Vec<SourceStatus> {
    // Any process will do, and a simulated /proc has no `self`. Under `hidepid`, a process may be
    // listed although its files cannot be opened.
    let mut processes = crate::sources::sensor::numbered_entries(procfs, "").into_iter();
    let any_process = processes.find(|(_, folder)| fs::read_dir(folder).is_ok());
    let mut features = Vec::new();
    if let Some((_, process)) = any_process {
        features.extend([
            (
                "exact thread CPU and run-queue wait",
                process.join("schedstat"),
                "the kernel needs CONFIG_SCHED_INFO. Threads are timed in ticks instead",
            ),
            ("I/O bytes", process.join("io"), "the kernel needs CONFIG_TASK_IO_ACCOUNTING"),
            ("wait reasons", process.join("wchan"), "the kernel needs CONFIG_KALLSYMS"),
            ("memory maps", process.join("smaps"), "the kernel needs CONFIG_PROC_PAGE_MONITOR"),
        ]);
    }
    let status = |(source, path, remedy): (&str, std::path::PathBuf, &str)| SourceStatus {
        note: None,
        source: source.to_owned(),
        missing: (!path.exists()).then(|| remedy.to_owned()),
        path: Some(path),
        values: Vec::new(),
    };
    let mut statuses: Vec<_> = features.into_iter().map(status).collect();
    if let Some(first) = statuses.first_mut()
        && first.path.as_ref().and_then(read_text).is_some_and(|text| text == b"0 0 0")
    {
        first.missing =
            Some("the kernel collects no delay statistics: boot with delayacct".to_owned());
    }
    if tasks::hides_processes(procfs) {
        statuses.push(SourceStatus {
            note: None,
            source: "hidden processes".to_owned(),
            path: Some(procfs.to_owned()),
            missing: Some(tasks::HIDDEN_REASON.to_owned()),
            values: Vec::new(),
        });
    }
    statuses.extend(cgroups(&sysroot.join("sys/fs/cgroup")));
    statuses
}

/// Version 2 may be mounted beside version 1, in which case version 1 holds the controllers.
fn cgroups(mount: &Path) -> Vec<SourceStatus> {
    let lists = [mount, &mount.join("unified")].map(|folder| folder.join("cgroup.controllers"));
    let found = lists.iter().find(|list| list.exists());
    let status = |source: &str, missing: Option<&str>| SourceStatus {
        note: None,
        source: source.to_owned(),
        path: Some(found.unwrap_or(&lists[0]).clone()),
        missing: missing.map(str::to_owned),
        values: Vec::new(),
    };
    let version_1 = mount.join("cpu").exists() || mount.join("memory").exists();
    let switch = version_1
        .then_some("this system uses version 1: boot with systemd.unified_cgroup_hierarchy=1");
    let Some(list) = found else {
        let remedy = switch.unwrap_or("--cgroup needs it: mount -t cgroup2 none /sys/fs/cgroup");
        return vec![status("cgroup v2", Some(remedy))];
    };
    let controllers = read_text(list).unwrap_or_default();
    let unless = |controller: &[u8], remedy| {
        (!words(&controllers).any(|word| word == controller)).then(|| switch.unwrap_or(remedy))
    };
    vec![
        status("cgroup v2", None),
        status("cgroup CPU limits", unless(b"cpu", "the kernel needs CONFIG_CFS_BANDWIDTH")),
        status(
            "cgroup memory",
            unless(
                b"memory",
                "the kernel needs CONFIG_MEMCG, and no cgroup_disable=memory at boot",
            ),
        ),
    ]
}
