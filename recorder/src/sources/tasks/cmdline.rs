//! Reads command lines on a separate thread. To read one, the kernel takes the target's memory map
//! lock, which can block for a long time.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use super::Pid;
use super::kernel::ProcFile;
use crate::os::spawn_thread;

/// Longer command lines are truncated.
const MAX_BYTES: u64 = 32 << 10;
const MAX_PENDING_REQUESTS: usize = 8192;
const MAX_QUEUED_REPLIES: usize = 256;

/// The maximum time that the first and the last sample wait for command lines.
pub const CMDLINE_TIMEOUT: Duration = Duration::from_millis(200);

/// The sampling thread's handle on the thread that reads command lines.
pub struct CmdlineReader {
    requests: Sender<(Pid, ProcFile)>,
    replies: Receiver<(Pid, Vec<u8>)>,
    pending: usize,
}

impl CmdlineReader {
    pub fn start(procfs: PathBuf) -> io::Result<Self> {
        let (requests, requested) = mpsc::channel();
        let (reply, replies) = mpsc::sync_channel(MAX_QUEUED_REPLIES);
        let body = move || {
            _ = requested.iter().try_for_each(|(pid, file)| {
                reply.send((pid, read(&procfs, file).unwrap_or_default()))
            });
        };
        spawn_thread("cmdline", None, Box::new(body))?;
        Ok(CmdlineReader { requests, replies, pending: 0 })
    }

    /// Queues a read of a command line. Returns false if too many requests are pending.
    pub fn request(&mut self, pid: Pid, live_tid: Pid) -> bool {
        let file = ProcFile::via_thread(pid, live_tid, "cmdline");
        let is_sent =
            self.pending < MAX_PENDING_REQUESTS && self.requests.send((pid, file)).is_ok();
        self.pending += usize::from(is_sent);
        is_sent
    }

    /// Calls `take` with each command line that arrives within `timeout`. Empty command lines, such
    /// as a zombie's, are skipped.
    pub fn collect(&mut self, timeout: Duration, mut take: impl FnMut(Pid, &[u8])) {
        if self.pending == 0 {
            return;
        }
        let deadline = Instant::now() + timeout;
        while self.pending > 0 {
            let left = deadline.saturating_duration_since(Instant::now());
            let Ok((pid, cmdline)) = self.replies.recv_timeout(left) else { return };
            self.pending -= 1;
            if !cmdline.is_empty() {
                take(pid, &cmdline);
            }
        }
    }
}

fn read(procfs: &Path, file: ProcFile) -> io::Result<Vec<u8>> {
    let path = procfs.join(file.to_string());
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let mut cmdline = Vec::with_capacity(512);
    file.take(MAX_BYTES).read_to_end(&mut cmdline)?;
    // The final NUL is missing if the line was truncated or the program rewrote its arguments.
    if cmdline.last().is_some_and(|&last| last != 0) {
        cmdline.push(0);
    }
    Ok(cmdline)
}
