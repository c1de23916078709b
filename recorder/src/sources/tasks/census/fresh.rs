//! The pids that the kernel has handed out lately. It does so in order, and `loadavg` gives
//! the last, so finding new processes needs no `children` files and no listing.

use std::ops::RangeInclusive;

use crate::sources::tasks::Pid;
use crate::sources::tasks::kernel::{Held, ProcFile, last_pid};
use crate::sources::tasks::round::Round;

/// With more than this many to try, listing /proc is cheaper.
const MAX_PROBES: Pid = 2048;

#[derive(Default)]
pub struct Counter {
    file: Held,
    /// The last pid at each of the two samples before.
    before: Option<[Pid; 2]>,
}

/// The pids after one and up to another, going round if the kernel has.
#[derive(Clone, Copy)]
pub struct Fresh {
    after: Pid,
    last: Pid,
}

impl Counter {
    /// Gives each pid twice running: the kernel hands one out before /proc shows its task.
    /// Gives nothing where that can't be known.
    pub fn advance(&mut self, round: &mut Round) -> Option<Fresh> {
        if !round.facts.has_last_pid {
            return None;
        }
        let last: Pid = round.kernel.parse(ProcFile::Loadavg, &mut self.file, last_pid).ok()?;
        let [after, previous] = self.before.unwrap_or([last; 2]);
        self.before = Some([previous, last]);
        Some(Fresh { after, last })
    }
}

impl Fresh {
    pub fn is_empty(self) -> bool {
        self.after == self.last
    }

    pub fn contains(self, pid: Pid) -> bool {
        match self.after <= self.last {
            true => self.after < pid && pid <= self.last,
            false => self.after < pid || pid <= self.last,
        }
    }

    /// All of them, if they are few.
    pub fn few(self) -> Option<RangeInclusive<Pid>> {
        (0..=MAX_PROBES).contains(&(self.last - self.after)).then(|| self.after + 1..=self.last)
    }
}
