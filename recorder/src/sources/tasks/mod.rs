//! Samples a tree of processes and their threads, at a cost proportional to their activity.
//! `docs/reference/accounting.md` describes the accuracy of the results.
//!
//! `tree` runs each sample: `discovery` finds new members, each `process` is read through the
//! `kernel` interface, and `accounting` ensures that usage which passes from a child to its parent
//! is counted once. Between samples, `waits` reads what the threads are blocked on.

mod accounting;
mod cgroup;
mod cmdline;
mod context;
mod discovery;
mod kernel;
mod process;
mod table;
#[cfg(test)]
mod tests;
mod totals;
mod tree;
mod unidentified;
mod waits;

use std::path::PathBuf;

pub use self::cgroup::is_simulated_cgroup;
pub use self::kernel::{has_own_pids, hides_processes};
pub use self::tree::ProcessTree;
pub use crate::os::children::{ChildExit, ReapedChild};
pub use crate::os::usage::ResourceUsage;

/// The reason and the remedy to report when [`hides_processes`] is true.
pub const HIDDEN_REASON: &str = "/proc is mounted with hidepid, which hides other users' and \
                                 setuid processes: record as root with CAP_SYS_PTRACE";

/// The id of a process or a thread.
pub type Pid = i32;

pub struct ProcessTreeConfig {
    pub procfs: PathBuf,
    pub interval_us: i64,
    pub threads: bool,
    /// Whether to sample wait reasons at `interval_us`, rather than once a second.
    pub waits: bool,
    /// Whether every sample reads everything about the tasks that ran.
    pub full_samples: bool,
    pub cmdline: bool,
    pub scope: ProcessSelection,
    /// Helpers of the recorder, which are left out even if the scope covers them.
    pub excluded: Vec<Pid>,
}

/// Selects the processes to record. Their descendants are recorded too.
#[derive(Clone, Debug)]
pub enum ProcessSelection {
    /// The command that the recorder launched, and the orphans that the recorder adopts.
    Launched {
        pid: Pid,
        born_us: i64,
        /// The recorder's own helper processes, which are not part of the target.
        helpers: Vec<Pid>,
    },
    Pids(Vec<Pid>),
    /// Every process of this name, whenever it starts.
    Named(Vec<u8>),
    /// Every process with this text in its command line, whenever it starts.
    Matching(Vec<u8>),
    /// The processes in this cgroup and its descendant cgroups, and no others.
    Cgroup(PathBuf),
    All,
}

/// Configures a property test with a fixed seed, so that its result is reproducible.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
