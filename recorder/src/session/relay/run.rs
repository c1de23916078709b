//! One recorder that the relay has started, with the pipes that carry its outputs.

use std::ffi::{OsStr, OsString, c_int};
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::fchown;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::{env, fs};

use tachograph_schema::relay;

use super::pipe::PipeSource;
use crate::os::user::User;
use crate::os::{children, clock, inherited, signals};

/// An ordinary user cannot make a pipe hold more than this.
pub const MAX_PIPE_BYTES: usize = 1 << 20;
/// After the recorder has exited, the command's descendants have this long to finish writing.
const LINGER_US: i64 = 1_000_000;

/// The kernel kills the recorder if the relay exits first.
pub struct RelayedRun {
    /// The recorder's pid, which is also the id of its process group.
    pid: u32,
    /// These are indexed by the output stream.
    pub outputs: [PipeSource; 3],
    /// The recorder opens this through /proc, so that the command does not inherit it.
    capture_writer: Option<PipeWriter>,
    exited_us: Option<i64>,
}

impl RelayedRun {
    /// `body` is that of a `Start` message.
    pub fn start(body: &[u8], stdin: &PipeReader) -> io::Result<Self> {
        let ((stdout, stdout_writer), (stderr, stderr_writer)) = (io::pipe()?, io::pipe()?);
        let (capture, capture_writer) = io::pipe()?;
        // Only a pipe's owner can open it again, as a script does when it writes to /dev/stderr.
        if let Some(uid) = command_user(body).filter(|_| rustix::process::geteuid().is_root()) {
            [stdin, &stdout, &stderr].into_iter().try_for_each(|it| fchown(it, Some(uid), None))?;
        }
        let mut output = OsString::from("--run-output=/proc/");
        output.push(fs::read_link("/proc/self")?);
        output.push(format!("/fd/{}", capture_writer.as_raw_fd()));

        let mut recorder = Command::new(env::current_exe()?);
        recorder.env_clear().arg(output);
        inherited::start_session_for(&mut recorder);
        recorder.stdin(stdin.try_clone()?).stdout(stdout_writer).stderr(stderr_writer);
        let mut items = relay::decode_start(body);
        for variable in items.by_ref().take_while(|item| !item.is_empty()) {
            if let Some(equals) = memchr::memchr(b'=', variable) {
                let name = relay::variable_for_recorder(&variable[..equals]);
                recorder.env(OsStr::from_bytes(&name), OsStr::from_bytes(&variable[equals + 1..]));
            }
        }
        recorder.args(items.map(OsStr::from_bytes));
        let source = |reader: PipeReader| PipeSource::new(reader.into());
        Ok(RelayedRun {
            outputs: [source(stdout)?, source(stderr)?, source(capture)?],
            pid: inherited::reset_for(&mut recorder).spawn()?.id(),
            capture_writer: Some(capture_writer),
            exited_us: None,
        })
    }

    /// Signals the recorder and the command together, as a terminal does.
    pub fn signal(&self, number: c_int) {
        signals::send_to_group(self.pid, number);
    }

    /// When [`final_status`](Self::final_status) must be called, even if nothing happens.
    pub fn deadline_us(&self) -> i64 {
        let has_writers = self.outputs.iter().any(|output| output.fd().is_some());
        self.exited_us.map_or(i64::MAX, |us| if has_writers { us + LINGER_US } else { us })
    }

    /// Returns the recorder's wait status, once it has exited and no more output is expected.
    pub fn final_status(&mut self) -> Option<i32> {
        if self.exited_us.is_none() && children::is_dead(self.pid) {
            (self.exited_us, self.capture_writer) = (Some(clock::now_us()), None);
        }
        if clock::now_us() < self.deadline_us() {
            return None;
        }
        children::reap(self.pid).map(|(status, _)| status.into_raw())
    }
}

/// The id that the recorder's `--user` names, if it has that option.
fn command_user(body: &[u8]) -> Option<u32> {
    let arguments = relay::decode_start(body).skip_while(|item| !item.is_empty());
    let user =
        arguments.take_while(|&it| it != b"--").find_map(|it| it.strip_prefix(b"--user="))?;
    Some(User::parse(str::from_utf8(user).ok()?).ok()?.uid)
}
