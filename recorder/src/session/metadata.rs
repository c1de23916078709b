//! The capture's metadata: where and how it was recorded.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{env, fs};

use tachograph_schema::Attributes;

use super::SessionConfig;
use crate::os::file_system::FileSystem;
use crate::sources::registry::RecordingTarget;
use crate::sources::tasks::{self, ProcessSelection};

pub fn gather(config: &SessionConfig) -> Attributes {
    let sources = &config.sources;
    let uname = rustix::system::uname();
    let own_options = env::args_os()
        .skip(1)
        .skip_while(|argument| argument.as_bytes().starts_with(b"--run"))
        .take_while(|argument| argument != "--");
    let mode = match &sources.target {
        RecordingTarget::Command(_) => "launch",
        RecordingTarget::Running(ProcessSelection::Named(_) | ProcessSelection::Matching(_)) => {
            "follow"
        }
        RecordingTarget::Running(ProcessSelection::Cgroup(_)) => "cgroup",
        RecordingTarget::Running(ProcessSelection::All) => "all",
        RecordingTarget::Running(_) => "attach",
        RecordingTarget::SystemOnly => "system",
    };
    let mut metadata = Attributes::new()
        .with("host", uname.nodename().to_bytes())
        .with("kernel", uname.release().to_bytes())
        .with("arch", uname.machine().to_bytes())
        .with("clock_ticks_hz", rustix::param::clock_ticks_per_second() as i64)
        .with("page_bytes", rustix::param::page_size() as i64)
        .with("recorder_version", env!("CARGO_PKG_VERSION"))
        .with("options", &*nul_terminated(own_options))
        .with("mode", mode);
    if let Ok(boot_id) = fs::read(sources.procfs.join("sys/kernel/random/boot_id")) {
        metadata.set("boot_id", boot_id.trim_ascii());
    }
    if let Some(command) = sources.target.command().filter(|_| sources.cmdline) {
        metadata.set("command", &*nul_terminated(command));
    }
    for (name, value) in crate::sources::board::identity(&sources.board.sysroot).iter() {
        metadata.set(name, value.clone());
    }
    if is_simulated(&sources.board.sysroot, &sources.procfs)
        || matches!(&sources.target, RecordingTarget::Running(ProcessSelection::Cgroup(path)) if tasks::is_simulated_cgroup(path))
    {
        metadata.set("simulated", 1);
    }
    if let Some(run) = &config.repeated_run
        && let Some(total) = run.total
    {
        metadata.set("run", i64::from(run.number));
        metadata.set("runs", i64::from(total));
    }
    for (key, value) in &config.tags {
        metadata.set(&format!("tag.{key}"), value.as_str());
    }
    metadata
}

/// Whether ordinary files take the place of the kernel's. The host's own /proc and /sys, mounted
/// elsewhere in a container, do not count as simulated.
pub fn is_simulated(sysroot: &Path, procfs: &Path) -> bool {
    let is_simulated_proc =
        |path: &Path| FileSystem::at(path).is_some_and(|found| found != FileSystem::Proc);
    let is_simulated_board = FileSystem::at(&sysroot.join("sys")) != Some(FileSystem::Sys)
        || is_simulated_proc(&sysroot.join("proc"));
    (sysroot != Path::new("/") && is_simulated_board) || is_simulated_proc(procfs)
}

fn nul_terminated(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for argument in arguments {
        bytes.extend_from_slice(argument.as_ref().as_bytes());
        bytes.push(0);
    }
    bytes
}
