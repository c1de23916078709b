//! Command lines, read on a thread of their own: the kernel takes the target's memory-map lock
//! to give one, and may wait long for it.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use super::Pid;
use super::kernel::ProcFile;
use crate::os::spawn_thread;

/// A longer command line is cut here.
const MAX_BYTES: u64 = 32 << 10;
const MAX_QUESTIONS: usize = 8192;
const MAX_ANSWERS: usize = 256;

/// The longest that the first and the last sample wait for command lines.
pub const PATIENCE: Duration = Duration::from_millis(200);

pub struct Cmdlines {
    questions: Sender<(Pid, ProcFile)>,
    answers: Receiver<(Pid, Vec<u8>)>,
    pending: usize,
}

impl Cmdlines {
    pub fn start(procfs: PathBuf) -> io::Result<Self> {
        let (questions, asked) = mpsc::channel();
        let (answer, answers) = mpsc::sync_channel(MAX_ANSWERS);
        let body = move || {
            _ = asked.iter().try_for_each(|(pid, file)| {
                answer.send((pid, read(&procfs, file).unwrap_or_default()))
            });
        };
        spawn_thread("cmdline", None, Box::new(body))?;
        Ok(Cmdlines { questions, answers, pending: 0 })
    }

    /// Gives false if too many have been asked for already.
    pub fn ask(&mut self, pid: Pid, live_tid: Pid) -> bool {
        let file = ProcFile::through(pid, live_tid, "cmdline");
        let asked = self.pending < MAX_QUESTIONS && self.questions.send((pid, file)).is_ok();
        self.pending += usize::from(asked);
        asked
    }

    /// Hands over those that arrive within `patience`. A zombie has none.
    pub fn collect(&mut self, patience: Duration, mut take: impl FnMut(Pid, &[u8])) {
        if self.pending == 0 {
            return;
        }
        let deadline = Instant::now() + patience;
        while self.pending > 0 {
            let left = deadline.saturating_duration_since(Instant::now());
            let Ok((pid, cmdline)) = self.answers.recv_timeout(left) else { return };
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
    // A program that rewrites its arguments, or a line that was cut, may lack the last NUL.
    if cmdline.last().is_some_and(|&last| last != 0) {
        cmdline.push(0);
    }
    Ok(cmdline)
}
