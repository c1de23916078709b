//! The bytes that a process moved to and from storage.
//!
//! The kernel adds a reaped child's bytes to its parent's own, with nothing to tell them apart.
//! So around a reaping, only the main thread's bytes count as the parent's, and the rest go
//! through the ledger as its children's. The tree's total is the same either way.

use crate::os::kernel_file::count_after;
use crate::sources::tasks::Pid;
use crate::sources::tasks::kernel::{Held, Kernel, ProcFile, Spent, Stat, Unread};
use crate::sources::tasks::ledger::{Counts, Ledger};
use crate::sources::tasks::round::Round;

pub struct Storage {
    file: Held,
    main_thread_file: Held,
    state: Option<Result<(), Unread>>,
    /// The last reading, or nothing before the first of a process that is older than the recording.
    last: Option<Reading>,
    /// The totals of its reaped children, as the last two readings of `stat` gave them.
    reaped: [Spent; 2],
}

#[derive(Clone, Copy, Default)]
struct Reading {
    whole: Counts,
    main_thread: Counts,
    /// The part of the whole that is put down to the process itself.
    own: Counts,
}

impl Storage {
    pub fn new(from_zero: bool) -> Self {
        Storage {
            // Once the process exits, only root may open its file.
            file: Held::eager(),
            main_thread_file: Held::default(),
            state: None,
            last: from_zero.then(Reading::default),
            reaped: Default::default(),
        }
    }

    pub fn state(&self) -> Option<Result<(), Unread>> {
        self.state
    }

    pub fn read(&mut self, kernel: &mut dyn Kernel, pid: Pid) -> Result<Counts, Unread> {
        kernel.parse(ProcFile::Process(pid, "io"), &mut self.file, parse)
    }

    /// Books what [`read`](Self::read) gave just before `stat` was read.
    pub fn account(
        &mut self,
        round: &mut Round,
        pid: Pid,
        read: Result<Counts, Unread>,
        stat: &Stat,
        ledger: &mut Ledger,
    ) {
        self.state = Some(read.map(drop));
        let Ok(whole) = read else { return };
        // A reaping between the last `io` and the last `stat` shows in `io` only now.
        let has_reaped = self.reaped[0] != stat.children;
        self.reaped = [self.reaped[1], stat.children];
        if self.last.is_some_and(|last| last.whole == whole) {
            return;
        }
        let file = ProcFile::Thread(pid, pid, "io");
        let main_thread =
            round.kernel.parse(file, &mut self.main_thread_file, parse).unwrap_or_default();
        let Some(last) = self.last else {
            ledger.start_from(whole, Counts::default());
            self.last = Some(Reading { whole, main_thread, own: whole });
            self.reaped = [stat.children; 2];
            return;
        };
        let rise = whole.above(last.whole);
        let by_others = match has_reaped {
            true => rise.above(main_thread.above(last.main_thread)),
            false => Counts::default(),
        };
        let own = last.own.plus(rise.above(by_others));
        let whole = last.whole.plus(rise);
        round.totals.add(ledger.read(own, whole.above(own)));
        self.last = Some(Reading { whole, main_thread, own });
    }
}

fn parse(text: &[u8]) -> Option<Counts> {
    Some(Counts::storage(count_after(text, b"read_bytes:")?, count_after(text, b"write_bytes:")?))
}
