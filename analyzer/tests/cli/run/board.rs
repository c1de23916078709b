//! A board behind a real sshd on loopback, with a link that can be cut or frozen.
//!
//! Its users are `root`, `ada`, who may use sudo, and `bob`, who needs a password for that.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, fs, thread};

use super::{finish, tacho_run, wait_until};
use crate::harness::{Run, Scratch, fixture, recorder};

#[derive(Default)]
struct Link {
    connections: Mutex<Vec<TcpStream>>,
    is_frozen: AtomicBool,
    is_refusing: AtomicBool,
    bytes_to_board: AtomicUsize,
}

pub struct Board {
    /// The workstation's working folder. The board's files are in `board/`.
    pub scratch: Scratch,
    link: Arc<Link>,
}

impl Board {
    /// Returns `None` unless the tests run as root, which the board's users and mounts need.
    pub fn start() -> Option<Self> {
        let scratch = Scratch::new();
        if finish(scratch.command("id").arg("-u")).stdout != "0\n" {
            eprintln!("skipped: a board needs root");
            return None;
        }
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let board = Board { scratch, link: Arc::default() };
        board.configure(listener.local_addr().unwrap().port());
        let (link, folder) = (Arc::clone(&board.link), board.scratch.path("board"));
        thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                if !link.is_refusing.load(Ordering::SeqCst) {
                    let mut sshd = Command::new("unshare");
                    sshd.arg("--mount").arg(fixture("ssh-board/serve")).arg(&folder);
                    serve(connection, sshd, Arc::clone(&link));
                }
            }
        });
        Some(board)
    }

    fn configure(&self, port: u16) {
        let scratch = &self.scratch;
        let folder = scratch.path("").display().to_string();
        fs::create_dir(scratch.path("board")).unwrap();
        for key in ["board/host_key", "board/user_key"] {
            finish(scratch.command("ssh-keygen").args(["-qt", "ed25519", "-N", "", "-f", key]))
                .exits(0);
        }
        scratch.write("known_hosts", format!("board {}", scratch.read("board/host_key.pub")));
        // Every name leads to this board. `shared` also has settings that only suit a login.
        let config = format!(
            "Host shared\n ControlMaster auto\n ControlPath {folder}/master\n ControlPersist 60\n \
             RequestTTY force\n RemoteCommand top\n\
             Host full\n SetEnv TMPDIR=/mnt/full\n\
             Host *\n HostName 127.0.0.1\n Port {port}\n User ada\n BatchMode yes\n HostKeyAlias board\n \
             UserKnownHostsFile {folder}/known_hosts\n IdentityFile {folder}/board/user_key\n \
             IdentityAgent none\n"
        );
        scratch.write("ssh_config", config);
        // A shell would unblock the signals that ssh must inherit as blocked.
        let wrapper =
            format!("#!/usr/bin/perl\nexec '/usr/bin/ssh', '-F', '{folder}/ssh_config', @ARGV;\n");
        let wrapper = scratch.write("bin/ssh", wrapper);
        fs::set_permissions(wrapper, fs::Permissions::from_mode(0o755)).unwrap();
        for program in ["tacho-record", "tacho-stacks"] {
            let name = format!("bin/{program}-{}", env::consts::ARCH);
            symlink(recorder().with_file_name(program), scratch.path(&name)).unwrap();
        }
    }

    pub fn command(&self, options: &str, command: &[&str]) -> Command {
        let mut tacho = tacho_run(&self.scratch, options, command);
        let bin = self.scratch.path("bin");
        tacho.env("PATH", format!("{}:{}", bin.display(), env::var("PATH").unwrap()));
        tacho.env("TACHO_RECORDERS", bin);
        tacho
    }

    pub fn run(&self, options: &str, command: &[&str]) -> Run {
        finish(&mut self.command(options, command))
    }

    /// Closes every connection.
    pub fn cut_link(&self) {
        for connection in self.link.connections.lock().unwrap().drain(..) {
            let _ = connection.shutdown(Shutdown::Both);
        }
    }

    /// Stops passing data without telling either end, like a pulled cable.
    pub fn freeze_link(&self) {
        self.link.is_frozen.store(true, Ordering::SeqCst);
    }

    pub fn refuse_connections(&self) {
        self.link.is_refusing.store(true, Ordering::SeqCst);
    }

    pub fn bytes_received(&self) -> usize {
        self.link.bytes_to_board.load(Ordering::SeqCst)
    }

    /// Waits until the board runs no recorder, relay, helper or signal monitor.
    #[track_caller]
    pub fn expect_no_recorder(&self) {
        let name = self.scratch.path("").file_name().unwrap().to_str().unwrap().to_owned();
        let is_recorder = |process: fs::DirEntry| {
            let read = |file| fs::read_to_string(process.path().join(file)).unwrap_or_default();
            let command = read("cmdline");
            ["/.tacho-run-", "signal-monitor"].iter().any(|word| command.contains(word))
                && read("mountinfo").contains(&name)
        };
        wait_until("the recorder to end", || {
            !fs::read_dir("/proc").unwrap().flatten().any(is_recorder)
        });
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        self.link.is_frozen.store(false, Ordering::SeqCst);
        self.cut_link();
    }
}

fn serve(connection: TcpStream, mut sshd: Command, link: Arc<Link>) {
    connection.set_nodelay(true).unwrap();
    let mut sshd = sshd.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (to_sshd, from_sshd) = (sshd.stdin.take().unwrap(), sshd.stdout.take().unwrap());
    let (from_client, shared) = (connection.try_clone().unwrap(), Arc::clone(&link));
    link.connections.lock().unwrap().push(connection.try_clone().unwrap());
    thread::spawn(move || pass(from_client, to_sshd, &shared, &shared.bytes_to_board));
    thread::spawn(move || {
        pass(from_sshd, &connection, &link, &AtomicUsize::new(0));
        let _ = connection.shutdown(Shutdown::Both);
        sshd.wait()
    });
}

fn pass(mut from: impl Read, mut to: impl Write, link: &Link, passed: &AtomicUsize) {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let count = from.read(&mut buffer).unwrap_or(0);
        while link.is_frozen.load(Ordering::SeqCst) {
            thread::sleep(Duration::from_millis(10));
        }
        if count == 0 || to.write_all(&buffer[..count]).is_err() {
            return;
        }
        passed.fetch_add(count, Ordering::SeqCst);
    }
}
