//! A tree of processes and their threads, at a cost that follows their activity.
//! `docs/reference/accounting.md` gives the method and its limits.
//!
//! The `census` finds who belongs, each `process` reads itself from the `kernel`, and the `tree`
//! keeps the books, so that time which passes from a child to its parent is counted once.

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

use std::path::PathBuf;

use tachograph_schema::EntityId;

pub use self::cgroup::is_simulated_cgroup;
pub use self::kernel::hides_processes;
pub use self::tree::ProcessTree;
pub use crate::os::children::{ChildExit, ReapedChild, ResourceUsage};

/// Why processes are missing where [`hides_processes`] holds, and what to do about it.
pub const HIDDEN_REASON: &str = "/proc is mounted with hidepid, which hides other users' and \
                                 setuid processes: record as root with CAP_SYS_PTRACE";

/// The id of a process or a thread.
pub type Pid = i32;

pub struct ProcessTreeConfig {
    pub procfs: PathBuf,
    pub interval_us: i64,
    pub threads: bool,
    pub cmdline: bool,
    pub scope: ProcessSelection,
}

/// Which processes to record. Their descendants come with them.
#[derive(Clone, Debug)]
pub enum ProcessSelection {
    /// The recorder's children: this one, and the orphans that it adopts.
    Launched {
        pid: Pid,
        born_us: i64,
        /// The children that work for the recorder, and are no part of the target.
        helpers: Vec<Pid>,
    },
    Pids(Vec<Pid>),
    /// Every process of this name, whenever it starts.
    Named(Vec<u8>),
    /// Every process with this text in its command line, whenever it starts.
    Matching(Vec<u8>),
    /// The processes in this cgroup and those below it, and no others.
    Cgroup(PathBuf),
    All,
}

/// A process that has not exited, as of the last sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LiveProcess {
    pub entity: EntityId,
    pub pid: Pid,
    pub rss_kib: Option<i64>,
    /// All that it has mapped, resident or not.
    pub size_kib: i64,
    pub faults: i64,
}
