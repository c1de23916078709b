//! The signal monitor: an idle child that reports the signals it receives.
//!
//! A signal looks the same to the recorder whether it was sent to the recorder alone, to the process
//! group, or to every process of a service. The monitor shares the command's group and service, so
//! a signal that reaches the monitor has reached the command too.
//!
//! It is a shell, and not a fork of the recorder, because `pidof` and BusyBox's `killall` match a
//! process by its executable. They would signal a fork as well, and the command would get nothing.

use std::ffi::{OsString, c_int};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use crate::sys::{self, inherited, signals};

/// Prints the number of each signal, and echoes each line of input. It tests no exit status, since
/// dash and ash can give a wrong one while traps are pending. SIGPIPE ends it if the recorder is gone.
const SCRIPT: &str =
    r#"for n in $SIGNALS; do trap "echo $n" $n; done; while :; do n=; read -r n; echo "$n"; done"#;
/// A signal can interrupt the shell in the middle of a line, so this line has only one character.
const PING: &str = ".\n";

const STARTUP_TIMEOUT_US: i64 = 2_000_000;

/// The monitor's process, which is killed when this is dropped.
pub struct Monitor(Child);

/// The pipes to and from the monitor.
pub struct Connection {
    requests: ChildStdin,
    reports: BufReader<ChildStdout>,
}

pub enum Report {
    Signal(c_int),
    /// Every signal that it received before the last request has been reported.
    Ready,
}

impl Monitor {
    /// Starts a monitor, and waits until it is listening. Its command line ends with `command`, so
    /// that a `pkill -f` that matches the command matches the monitor too.
    pub fn start(command: &[OsString]) -> io::Result<(Monitor, Connection)> {
        Self::start_in(Command::new("/bin/sh"), command)
    }

    fn start_in(mut shell: Command, command: &[OsString]) -> io::Result<(Monitor, Connection)> {
        shell.args(["-c", SCRIPT, "signal-monitor"]).args(command);
        shell.env_clear().env("SIGNALS", trapped_signals()).current_dir("/");
        shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut monitor = Monitor(inherited::withhold(&mut shell).spawn()?);
        let pipes = monitor.0.stdin.take().zip(monitor.0.stdout.take());
        let (requests, reports) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let mut connection =
            Connection { requests, reports: BufReader::with_capacity(256, reports) };

        connection.request_ready()?;
        let mut is_ready = false;
        while !is_ready {
            if sys::wait_readable([Some(connection.as_fd())], STARTUP_TIMEOUT_US) == [false] {
                return Err(io::ErrorKind::TimedOut.into());
            }
            connection.read(|report| is_ready |= matches!(report, Report::Ready))?;
        }
        Ok((monitor, connection))
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Connection {
    /// Asks for a [`Report::Ready`].
    pub fn request_ready(&mut self) -> io::Result<()> {
        self.requests.write_all(PING.as_bytes())
    }

    /// Reads the reports that have arrived. It blocks if there is none, and fails once the monitor
    /// has exited.
    pub fn read(&mut self, mut each: impl FnMut(Report)) -> io::Result<()> {
        loop {
            let mut line = String::new();
            self.reports.read_line(&mut line)?;
            match line.trim_end().parse() {
                Ok(number) => each(Report::Signal(number)),
                Err(_) if line == PING => each(Report::Ready),
                Err(_) if line.is_empty() => return Err(io::ErrorKind::UnexpectedEof.into()),
                Err(_) => {}
            }
            if self.reports.buffer().is_empty() {
                return Ok(());
            }
        }
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reports.get_ref().as_fd()
    }
}

/// The numbers of the signals that the shell traps, with spaces between them. The C libraries keep
/// 32 to 34 for themselves.
fn trapped_signals() -> String {
    let is_trapped = |&number: &c_int| {
        !matches!(number, libc::SIGKILL | libc::SIGSTOP | libc::SIGCHLD | libc::SIGPIPE | 32..=34)
    };
    (1..=signals::LAST).filter(is_trapped).map(|number| number.to_string() + " ").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_common_shell_reports_each_signal_before_it_answers() {
        let sent = [libc::SIGHUP, libc::SIGINT, libc::SIGUSR1, libc::SIGTERM, libc::SIGTSTP];
        for (program, arguments) in [("sh", &[][..]), ("busybox", &["sh"]), ("bash", &["--posix"])]
        {
            let mut shell = Command::new(program);
            shell.args(arguments);
            let (monitor, mut connection) = Monitor::start_in(shell, &[]).unwrap();
            for _ in 0..200 {
                sent.iter().for_each(|&number| signals::send(monitor.pid(), number));
                connection.request_ready().unwrap();
                let (mut reported, mut is_ready) = (Vec::new(), false);
                while !is_ready {
                    let note = |report| match report {
                        Report::Signal(number) if !is_ready => reported.push(number),
                        _ => is_ready = true,
                    };
                    connection.read(note).unwrap();
                }
                reported.sort();
                assert_eq!(reported, sent, "{program}");
            }
        }
    }
}
