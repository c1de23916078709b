//! Running commands in a shell that reads them from its stdin.
//!
//! A shell may read ahead, so nothing is sent until it has answered the previous request. Each
//! answer ends with a line that holds a random marker and the exit status.

use std::ffi::OsStr;
use std::hash::{BuildHasher, RandomState};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fmt, process};

use anyhow::{Context, Result, bail, ensure};

use crate::format::text;

const FUNCTIONS: &str = include_str!("functions.sh");
/// The programs that [`FUNCTIONS`] and the other requests use.
const PROGRAMS: &str = "cat chmod head id ls md5sum mkdir mv rm";
/// Root runs nothing from the user's own `PATH`.
const ROOT_PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";

pub(super) type Requests = Box<dyn Write + Send>;
pub(super) type Answers = BufReader<Box<dyn Read + Send>>;

/// The shell has exited, or the connection to it is lost.
#[derive(Debug)]
pub struct Disconnected;

impl fmt::Display for Disconnected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the connection was lost")
    }
}

impl std::error::Error for Disconnected {}

/// The user who logged in.
pub struct Login {
    pub uid: u32,
    /// The ids of the user and of the groups, as the recorder's `--user` takes them.
    pub ids: String,
    /// Each item is `NAME=VALUE`.
    pub environment: Vec<Vec<u8>>,
}

impl Login {
    pub fn variable(&self, name: &str) -> Option<&[u8]> {
        let prefix = format!("{name}=");
        self.environment.iter().find_map(|variable| variable.strip_prefix(prefix.as_bytes()))
    }

    /// Replaces a leading `~`, which the user has quoted to keep it from the workstation's shell.
    pub fn expand_home(&self, path: &Path) -> PathBuf {
        let home = Path::new(OsStr::from_bytes(self.variable("HOME").unwrap_or(b".")));
        path.strip_prefix("~").map_or_else(|_| path.to_owned(), |rest| home.join(rest))
    }
}

/// What a command printed to stdout and stderr, and its exit status.
pub(super) struct Answer {
    pub output: Vec<u8>,
    pub status: u8,
}

impl Answer {
    /// The error is what the command printed.
    pub fn success(self) -> Result<Vec<u8>> {
        if self.status == 0 {
            return Ok(self.output);
        }
        let message = text::decode(&self.output);
        match Vec::from_iter(message.lines()).join("; ") {
            message if message.is_empty() => bail!("exit status {}", self.status),
            message => bail!(message),
        }
    }
}

pub struct RemoteShell {
    requests: Requests,
    answers: Answers,
    pub(super) marker: String,
    /// The user that the shell runs as.
    pub(super) uid: u32,
}

impl RemoteShell {
    /// Waits for the shell to answer. Whatever the login printed before that is skipped.
    pub fn connect(
        requests: impl Write + Send + 'static,
        answers: impl Read + Send + 'static,
    ) -> Result<(Self, Login)> {
        let mut shell = RemoteShell {
            requests: Box::new(requests),
            answers: BufReader::new(Box::new(answers)),
            marker: format!("tacho-{:016x}", RandomState::new().hash_one(process::id())),
            uid: 0,
        };
        shell.run(FUNCTIONS)?;
        let find = format!("for it in {PROGRAMS}; do type $it >/dev/null 2>&1 || echo $it; done");
        let absent = Vec::from_iter(shell.words(&find)?).join(", ");
        ensure!(absent.is_empty(), "it lacks these programs, which BusyBox provides: {absent}");
        let login = shell.login().context("cannot identify the user")?;
        shell.uid = login.uid;
        Ok((shell, login))
    }

    fn login(&mut self) -> Result<Login> {
        let words = self.words("id -u && id -g && id -G")?;
        let ids: Vec<u32> = words.iter().map(|id| id.parse()).collect::<Result<_, _>>()?;
        let [uid, gid, ref groups @ ..] = ids[..] else { bail!("`id` printed too little") };
        let others = groups.iter().filter(|&&group| group != gid).map(|group| format!(",{group}"));
        let ids = format!("{uid}:{gid}{}", String::from_iter(others));
        let environment = self.run("cat /proc/$$/environ")?;
        let variables = environment.split(|&byte| byte == 0).filter(|it| !it.is_empty());
        Ok(Login { uid, ids, environment: variables.map(Vec::from).collect() })
    }

    fn words(&mut self, command: &str) -> Result<Vec<String>> {
        Ok(text::decode(&self.run(command)?).split_whitespace().map(str::to_owned).collect())
    }

    /// Fails unless [`become_root`](Self::become_root) would work.
    pub fn check_sudo(&mut self) -> Result<()> {
        match self.ask(b"sudo -n /bin/sh -c :")?.success() {
            Ok(_) => Ok(()),
            Err(error) => bail!(
                "--sudo needs sudo to run a shell without asking for a password: {error}. Allow that \
                 in sudoers, or log in as root"
            ),
        }
    }

    /// Replaces the shell with one of root's. It has the same folder, umask and limits, which the
    /// command will inherit.
    pub fn become_root(&mut self) -> Result<()> {
        let restore_limits = self.run("tacho_limits")?;
        let start = format!("echo; echo {} 0; PATH={ROOT_PATH} exec /bin/sh", self.marker);
        self.send(format!("exec sudo -n /bin/sh -c '{start}'\n").as_bytes())?;
        self.read_answer()?;
        self.uid = 0;
        self.ask(&restore_limits)?;
        self.run(FUNCTIONS).map(drop)
    }

    /// Returns what the command printed. If it fails, that is the error.
    pub(super) fn run(&mut self, command: impl AsRef<[u8]>) -> Result<Vec<u8>> {
        self.ask(command.as_ref())?.success()
    }

    pub(super) fn ask(&mut self, command: &[u8]) -> Result<Answer> {
        self.send_request(&[b"{ ", command, b"\n} </dev/null"].concat())?;
        self.read_answer()
    }

    /// Runs a command that reads exactly what `write_input` sends. If that fails, the shell must
    /// not be used again.
    pub(super) fn ask_with_input(
        &mut self,
        command: &[u8],
        write_input: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Answer> {
        let ready = format!("{{ echo; echo {} 0; ", self.marker);
        self.send_request(&[ready.as_bytes(), command, b"\n}"].concat())?;
        self.read_answer()?;
        write_input(self)?;
        self.read_answer()
    }

    /// Replaces the shell with a program, which then has its stdin and stdout.
    pub(super) fn exec(mut self, command: &[u8]) -> Result<(Requests, Answers)> {
        self.send(&[b"exec ", command, b"\n"].concat())?;
        Ok((self.requests, self.answers))
    }

    fn send_request(&mut self, compound_command: &[u8]) -> Result<()> {
        let ending = format!(" 2>&1; set -- $?; echo; echo {} $1\n", self.marker);
        self.send(&[compound_command, ending.as_bytes()].concat())
    }

    pub(super) fn send(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.requests.write_all(bytes).map_err(|_| Disconnected)?)
    }

    fn read_answer(&mut self) -> Result<Answer> {
        let mut output = Vec::new();
        loop {
            let start = output.len();
            if !matches!(self.answers.read_until(b'\n', &mut output), Ok(1..)) {
                // A login that is not a shell often says why.
                let printed = text::shorten(text::decode(&output).trim(), 200);
                let error = anyhow::Error::new(Disconnected);
                return Err(if printed.is_empty() { error } else { error.context(printed) });
            }
            if let Some(status) = output[start..].strip_prefix(self.marker.as_bytes()) {
                let status = text::decode(status).trim().parse().map_err(|_| Disconnected)?;
                output.truncate(start.saturating_sub(1));
                return Ok(Answer { output, status });
            }
        }
    }
}

/// Builds a command from shell code, such as a function's name, and paths, which are quoted.
pub(super) fn command<P: AsRef<Path>>(code: &str, paths: impl IntoIterator<Item = P>) -> Vec<u8> {
    let mut command = Vec::from(code);
    for path in paths {
        // With this prefix, no path can be taken for an option or looked up in CDPATH.
        let path: PathBuf = Path::new(".").join(path);
        // No path has a NUL, which is the only thing that cannot be quoted.
        let quoted = shlex::bytes::Quoter::new().allow_nul(true).quote(path.as_os_str().as_bytes());
        command.push(b' ');
        command.extend_from_slice(&quoted.unwrap_or_default());
    }
    command
}
