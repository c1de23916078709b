//! Signal monitors: idle children that report the signals they receive.
//!
//! A signal looks the same to the recorder whether it was sent to the recorder alone, to the
//! process group, or to every process of a service. Each monitor has something in common with the
//! command, so a signal that reaches a monitor has reached the command too.
//!
//! A monitor is a shell, and not a fork of the recorder, because `pidof` and BusyBox's `killall`
//! match a process by its executable. They would signal a fork as well, and the command would get
//! nothing.

use std::ffi::{OsString, c_int};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use crate::os::{self, inherited, signals};

/// Prints the number of each signal, and echoes each line of input. It tests no exit status, since
/// dash and ash can give a wrong one while traps are pending. SIGPIPE ends it if the recorder is
/// gone.
const SCRIPT: &str =
    r#"for n in $SIGNALS; do trap "echo $n" $n; done; while :; do n=; read -r n; echo "$n"; done"#;
/// A signal can interrupt the shell in the middle of a line, so this line has only one character.
const PING: &str = ".\n";

const STARTUP_TIMEOUT_US: i64 = 2_000_000;

/// What a monitor has in common with the command. Both kinds are also in the command's service.
enum MonitorKind {
    ProcessGroup,
    /// The monitor's command line ends with the command's arguments, each followed by a NUL, so
    /// that a `pkill -f` for the command matches the monitor too. The monitor has a process group
    /// of its own.
    Arguments(Vec<u8>),
}

/// A monitor's process, which is killed when this is dropped.
pub struct SignalMonitor(Child);

/// The pipes to and from a monitor.
pub struct MonitorConnection {
    shared: MonitorKind,
    requests: ChildStdin,
    reports: BufReader<ChildStdout>,
    /// How many pings the monitor has yet to answer.
    unanswered: u32,
}

/// Starts a monitor of each kind, and returns those that are listening.
pub fn start(command: &[OsString]) -> Vec<(SignalMonitor, MonitorConnection)> {
    let started =
        [&[], command].map(|arguments| SignalMonitor::start(Command::new("/bin/sh"), arguments));
    let mut monitors = Vec::from_iter(started.into_iter().flatten());
    monitors.retain_mut(|(_, connection)| connection.wait_for_answer(|_| ()).is_ok());
    monitors
}

impl SignalMonitor {
    /// With no `arguments`, the monitor shares the process group instead.
    fn start(
        mut shell: Command,
        arguments: &[OsString],
    ) -> io::Result<(SignalMonitor, MonitorConnection)> {
        shell.args(["-c", SCRIPT, "signal-monitor"]).args(arguments);
        shell.env_clear().env("SIGNALS", trapped_signals()).current_dir("/");
        shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let shared = if arguments.is_empty() {
            MonitorKind::ProcessGroup
        } else {
            shell.process_group(0);
            MonitorKind::Arguments(
                arguments.iter().flat_map(|it| [it.as_bytes(), b"\0"].concat()).collect(),
            )
        };
        let mut monitor = SignalMonitor(inherited::reset_for(&mut shell).spawn()?);
        let pipes = monitor.0.stdin.take().zip(monitor.0.stdout.take());
        let (requests, reports) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let reports = BufReader::with_capacity(256, reports);
        let mut connection = MonitorConnection { shared, requests, reports, unanswered: 0 };
        connection.ping()?;
        Ok((monitor, connection))
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for SignalMonitor {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl MonitorConnection {
    /// Whether the command with this pid still receives what the monitor receives.
    pub fn mirrors(&self, command: u32) -> bool {
        match &self.shared {
            MonitorKind::ProcessGroup => os::is_in_our_process_group(command),
            // An interpreter adds arguments in front, and a wrapper such as `env` removes them.
            MonitorKind::Arguments(first) => std::fs::read(format!("/proc/{command}/cmdline"))
                .is_ok_and(|now| now.ends_with(first) || first.ends_with(&now)),
        }
    }

    /// Asks for an answer, which comes after the report of every signal that the monitor has
    /// received.
    pub fn ping(&mut self) -> io::Result<()> {
        self.unanswered += 1;
        self.requests.write_all(PING.as_bytes())
    }

    pub fn has_answered(&self) -> bool {
        self.unanswered == 0
    }

    fn wait_for_answer(&mut self, mut each_signal: impl FnMut(c_int)) -> io::Result<()> {
        while !self.has_answered() {
            if os::wait_readable([Some(self.as_fd())], STARTUP_TIMEOUT_US) == [false] {
                return Err(io::ErrorKind::TimedOut.into());
            }
            self.read(&mut each_signal)?;
        }
        Ok(())
    }

    /// Reads the reports that have arrived. It blocks if there are none, and fails once the monitor
    /// has exited.
    pub fn read(&mut self, mut each_signal: impl FnMut(c_int)) -> io::Result<()> {
        loop {
            let mut line = String::new();
            self.reports.read_line(&mut line)?;
            match line.trim_end().parse() {
                Ok(number) => each_signal(number),
                Err(_) if line == PING => self.unanswered = self.unanswered.saturating_sub(1),
                Err(_) if line.is_empty() => return Err(io::ErrorKind::UnexpectedEof.into()),
                Err(_) => {}
            }
            if self.reports.buffer().is_empty() {
                return Ok(());
            }
        }
    }
}

impl AsFd for MonitorConnection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reports.get_ref().as_fd()
    }
}

/// The numbers of the signals that the shell traps, separated by spaces. The C libraries reserve 32
/// to 34.
fn trapped_signals() -> String {
    let is_trapped = |&number: &c_int| {
        !matches!(number, libc::SIGKILL | libc::SIGSTOP | libc::SIGCHLD | libc::SIGPIPE | 32..=34)
    };
    (1..=signals::MAX_SIGNAL).filter(is_trapped).map(|number| number.to_string() + " ").collect()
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
            let (monitor, mut connection) = SignalMonitor::start(shell, &[]).unwrap();
            connection.wait_for_answer(|_| ()).unwrap();
            for _ in 0..200 {
                sent.iter().for_each(|&number| signals::send(monitor.pid(), number));
                connection.ping().unwrap();
                let mut reported = Vec::new();
                connection.wait_for_answer(|number| reported.push(number)).unwrap();
                reported.sort();
                assert_eq!(reported, sent, "{program}");
            }
        }
    }
}
