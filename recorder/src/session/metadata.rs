//! What a capture says about where and how it was recorded.

use std::ffi::OsStr;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{env, fs};

use tachograph_schema::Attributes;

use crate::cli::options::{Mode, Options};
use crate::os::file_system::FileSystem;
use crate::sources::tasks;

/// The standard library seeds its hashers from the kernel, without blocking early in a boot.
pub fn new_recording_id() -> u64 {
    RandomState::new().hash_one((std::process::id(), crate::os::clock::now_us()))
}

pub fn gather(options: &Options) -> Attributes {
    let uname = rustix::system::uname();
    let own_options = env::args_os()
        .skip(1)
        .skip_while(|argument| argument.as_bytes().starts_with(b"--run"))
        .take_while(|argument| argument != "--");
    let mode = match options.mode() {
        Mode::Launch => "launch",
        Mode::Attach => "attach",
        Mode::Follow => "follow",
        Mode::Cgroup => "cgroup",
        Mode::All => "all",
        Mode::System => "system",
    };
    let mut metadata = Attributes::new()
        .with("host", uname.nodename().to_bytes())
        .with("kernel", uname.release().to_bytes())
        .with("arch", uname.machine().to_bytes())
        .with("clock_ticks_hz", procfs::ticks_per_second() as i64)
        .with("page_bytes", procfs::page_size() as i64)
        .with("recorder_version", env!("CARGO_PKG_VERSION"))
        .with("options", &*nul_terminated(own_options))
        .with("mode", mode);
    if let Ok(boot_id) = fs::read(options.procfs.join("sys/kernel/random/boot_id")) {
        metadata.set("boot_id", boot_id.trim_ascii());
    }
    if options.mode() == Mode::Launch && !options.no_cmdline {
        metadata.set("command", &*nul_terminated(&options.command));
    }
    for (name, value) in crate::sources::board::identity(&options.sysroot).iter() {
        metadata.set(name, value.clone());
    }
    if is_simulated(&options.sysroot, &options.procfs)
        || options.cgroup.as_deref().is_some_and(tasks::is_simulated_cgroup)
    {
        metadata.set("simulated", 1);
    }
    if let (Some(run), Some(runs)) = (options.run, options.repeat) {
        metadata.set("run", i64::from(run));
        metadata.set("runs", i64::from(runs));
    }
    for (key, value) in &options.tags {
        metadata.set(&format!("tag.{key}"), value.as_str());
    }
    metadata
}

/// The host's own /proc and /sys, mounted elsewhere in a container, are not simulated.
pub fn is_simulated(sysroot: &Path, procfs: &Path) -> bool {
    let stands_in_for_proc =
        |path: &Path| FileSystem::at(path).is_some_and(|found| found != FileSystem::Proc);
    let is_staged_board = FileSystem::at(&sysroot.join("sys")) != Some(FileSystem::Sys)
        || stands_in_for_proc(&sysroot.join("proc"));
    (sysroot != Path::new("/") && is_staged_board) || stands_in_for_proc(procfs)
}

fn nul_terminated(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for argument in arguments {
        bytes.extend_from_slice(argument.as_ref().as_bytes());
        bytes.push(0);
    }
    bytes
}
