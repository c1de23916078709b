//! The resident and swapped memory of a process.

use tachograph_schema::{EntityId, GroupId, SeriesId, Writer};

use crate::os::kernel_file::count_after;
use crate::sources::tasks::Pid;
use crate::sources::tasks::kernel::{Held, ProcFile, Stat, Unread, View};
use crate::sources::tasks::round::Round;

pub struct Memory {
    pub rss_kib: Option<i64>,
    pub swap_kib: Option<i64>,
    /// A thread that was alive at the last reading. A dead one has no memory to tell of.
    pub witness: Pid,
    status_file: Held,
    rss: SeriesId,
    peak_rss: SeriesId,
    swap: SeriesId,
}

#[derive(Default)]
struct Status {
    rss_kib: Option<i64>,
    peak_kib: Option<i64>,
    swap_kib: Option<i64>,
}

impl Status {
    fn parse(text: &[u8]) -> Option<Self> {
        Some(Status {
            rss_kib: Some(count_after(text, b"VmRSS:")?),
            peak_kib: count_after(text, b"VmHWM:"),
            swap_kib: count_after(text, b"VmSwap:"),
        })
    }
}

impl Memory {
    pub fn new(capture: &mut Writer, group: GroupId, of: EntityId, pid: Pid) -> Self {
        Memory {
            rss_kib: None,
            swap_kib: None,
            witness: pid,
            status_file: Held::default(),
            rss: capture.gauge(group, of, "rss", "kib"),
            peak_rss: capture.gauge(group, of, "peak_rss", "kib"),
            swap: capture.gauge(group, of, "swap", "kib"),
        }
    }

    pub fn sample(&mut self, round: &mut Round, pid: Pid, stat: &Stat) {
        let mut status = self.read(round, pid, self.witness);
        if status.is_err() && (stat.is_dead() || self.witness != pid) {
            status = self.read_through_any_thread(round, pid);
        }
        let is_real = round.facts.view != View::Folder;
        // A `stat` that is held open can still be read after `hidepid` has hidden its process.
        let is_hidden = round.facts.hides_processes && stat.rss_pages > Some(0);
        match status {
            Ok(status) => self.write(round.capture, status, "not in its status file"),
            // It is the kernel's own thread, or has let go of its memory on the way out.
            Err(Unread::Absent | Unread::Malformed) if is_real && !is_hidden => {
                (self.rss_kib, self.swap_kib) = (Some(0), Some(0));
                round.capture.set(self.rss, 0);
                round.capture.set(self.swap, 0);
            }
            Err(fault) => {
                let pages = stat.rss_pages.filter(|_| !stat.is_dead());
                let rss_kib = pages.map(|pages| pages.saturating_mul(round.facts.page_kib));
                self.write(round.capture, Status { rss_kib, ..Status::default() }, fault.reason());
            }
        }
    }

    pub fn mark_unread(&mut self, capture: &mut Writer, reason: &str) {
        self.write(capture, Status::default(), reason);
    }

    fn write(&mut self, capture: &mut Writer, status: Status, why_not: &str) {
        let Status { rss_kib, peak_kib, swap_kib } = status;
        (self.rss_kib, self.swap_kib) = (rss_kib, swap_kib);
        for (series, kib) in [(self.rss, rss_kib), (self.peak_rss, peak_kib), (self.swap, swap_kib)]
        {
            match kib {
                Some(kib) => capture.set(series, kib),
                None => capture.gap(series, why_not),
            }
        }
    }

    fn read(&mut self, round: &mut Round, pid: Pid, tid: Pid) -> Result<Status, Unread> {
        if std::mem::replace(&mut self.witness, tid) != tid {
            self.status_file = Held::default();
        }
        let file = ProcFile::through(pid, tid, "status");
        round.kernel.parse(file, &mut self.status_file, Status::parse)
    }

    fn read_through_any_thread(&mut self, round: &mut Round, pid: Pid) -> Result<Status, Unread> {
        round.kernel.list(Some(pid), round.ids)?;
        (0..round.ids.len())
            .find_map(|index| self.read(round, pid, round.ids[index]).ok())
            .ok_or(Unread::Absent)
    }
}
