//! Explains why the kernel refused perf events, and how to allow them.

use std::{fs, io};

use rustix::io::Errno;

#[derive(Debug)]
pub enum Refusal {
    /// This process may not even open an event on itself.
    AllEvents(io::Error),
    LockedMemory(io::Error),
    /// An event on a thread of the target was refused.
    Thread(io::Error),
    Descriptors {
        per_thread: usize,
    },
}

impl Refusal {
    pub fn reason(&self) -> String {
        let paranoid = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid");
        self.reason_at_level(paranoid.ok().and_then(|level| level.trim().parse().ok()))
    }

    fn reason_at_level(&self, paranoid: Option<i32>) -> String {
        match self {
            Refusal::AllEvents(error) => match (Errno::from_io_error(error), paranoid) {
                (Some(Errno::NOSYS), None) => {
                    "the kernel has no perf events; build it with CONFIG_PERF_EVENTS=y".to_owned()
                }
                (Some(Errno::ACCESS), Some(level @ 3..)) => format!(
                    "kernel.perf_event_paranoid is {level}, which forbids perf events; run as \
                     root, or run `sudo sysctl kernel.perf_event_paranoid=2`"
                ),
                (Some(Errno::ACCESS | Errno::PERM | Errno::NOSYS), _) => format!(
                    "a seccomp filter or a security module forbids perf_event_open: {error}; \
                     allow that call, or give the container CAP_PERFMON"
                ),
                _ => format!("perf_event_open failed: {error}"),
            },
            Refusal::LockedMemory(error) => format!(
                "the buffers for perf events cannot be locked in memory: {error}; stop this \
                 user's other profilers, or raise `ulimit -l` or kernel.perf_event_mlock_kb"
            ),
            Refusal::Thread(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                "this user may not profile the process; run as its owner or as root".to_owned()
            }
            Refusal::Thread(error) => format!("perf_event_open failed: {error}"),
            Refusal::Descriptors { per_thread } => format!(
                "some threads are not sampled, because attaching takes {per_thread} descriptors \
                 for each; raise `ulimit -Hn`, or let tacho-record launch the program"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_refusal_names_its_own_remedy() {
        for (errno, paranoid, remedy) in [
            (Errno::NOSYS, None, "CONFIG_PERF_EVENTS"),
            (Errno::ACCESS, Some(3), "perf_event_paranoid is 3"),
            (Errno::ACCESS, Some(4), "sysctl kernel.perf_event_paranoid=2"),
            (Errno::ACCESS, Some(2), "security module"),
            (Errno::PERM, Some(4), "seccomp"),
            (Errno::NOSYS, Some(2), "seccomp"),
        ] {
            let reason = Refusal::AllEvents(errno.into()).reason_at_level(paranoid);
            assert!(reason.contains(remedy), "{errno} at {paranoid:?}: {reason}");
        }
    }
}
