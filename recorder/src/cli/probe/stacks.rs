//! Checks whether `--stacks` will work, by starting the helper as a recording would.

use std::path::{Path, PathBuf};

use tachograph_schema::stacks::protocol::Report;

use crate::sources::sensor::{SourceStatus, read_text};
use crate::sources::stacks::{ReadyHelper, StacksConfig, StartedHelper};

/// The helper always reads the real /proc, so `procfs` serves only for the setting of Yama.
pub fn statuses(procfs: &Path) -> Vec<SourceStatus> {
    let mut path = None;
    let connected = StartedHelper::spawn(Path::new("/proc")).and_then(|helper| {
        path = Some(helper.path.clone());
        ReadyHelper::connect(helper, StacksConfig::DEFAULT, true)
    });
    let mut statuses = vec![status("tacho-stacks", path, connected.as_ref().err().cloned(), None)];
    if let Ok(helper) = connected {
        let yama = procfs.join("sys/kernel/yama/ptrace_scope");
        statuses.extend([native_status(&helper.first_reports), python_status(yama)]);
    }
    statuses
}

fn native_status(reports: &[Report]) -> SourceStatus {
    let (mut missing, mut note) = (None, None);
    for report in reports {
        match report {
            Report::Missing { reason, .. } => missing = Some(reason.clone()),
            Report::Ready(settings) if settings.native_hz > 0 && !settings.samples_kernel => {
                note = Some(
                    "time in the kernel is not sampled: that needs root, or \
                     `sudo sysctl kernel.perf_event_paranoid=1`",
                );
            }
            _ => {}
        }
    }
    status("native stacks", Some("/proc/sys/kernel/perf_event_paranoid".into()), missing, note)
}

fn python_status(yama: PathBuf) -> SourceStatus {
    let is_root = rustix::process::geteuid().is_root();
    let (missing, note) = yama_restriction(&read_text(&yama).unwrap_or_default(), is_root);
    status("Python stacks", Some(yama), missing.map(str::to_owned), note)
}

/// Returns why no Python process can be read, and why only some can.
fn yama_restriction(scope: &[u8], is_root: bool) -> (Option<&'static str>, Option<&'static str>) {
    const ONLY_DESCENDANTS: &str = "only for a launched command: attaching needs root, or \
                                    `sudo sysctl kernel.yama.ptrace_scope=0`";
    const ONLY_ROOT: &str = "kernel.yama.ptrace_scope is 2; run as root, or run \
                             `sudo sysctl kernel.yama.ptrace_scope=1`";
    const NOBODY: &str = "kernel.yama.ptrace_scope is 3, which lets nobody read a process; lower \
                          it in /etc/sysctl.d, and reboot";
    match scope {
        b"1" if !is_root => (None, Some(ONLY_DESCENDANTS)),
        b"2" if !is_root => (Some(ONLY_ROOT), None),
        b"3" => (Some(NOBODY), None),
        _ => (None, None),
    }
}

fn status(
    source: &str,
    path: Option<PathBuf>,
    missing: Option<String>,
    note: Option<&'static str>,
) -> SourceStatus {
    SourceStatus { source: source.to_owned(), path, values: Vec::new(), missing, note }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_yama_scope_restricts_whom_the_kernel_documents() {
        let effects = |is_root| {
            ["", "0", "1", "2", "3"].map(|scope| {
                match yama_restriction(scope.as_bytes(), is_root) {
                    (Some(_), _) => "none",
                    (None, Some(_)) => "launched",
                    (None, None) => "all",
                }
            })
        };
        assert_eq!(effects(false), ["all", "all", "launched", "none", "none"]);
        assert_eq!(effects(true), ["all", "all", "all", "all", "none"]);
    }
}
