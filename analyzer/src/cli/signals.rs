//! Restores the terminal and removes the temporary files when a fatal signal arrives, then lets
//! that signal end the process.

use std::ffi::c_int;
use std::process::{self, Command};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, mpsc};
use std::thread;

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::{flag, low_level};

/// The signals that a terminal, a supervisor or a resource limit sends.
const FATAL_SIGNALS: [c_int; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU, SIGXFSZ];

/// The number of the last signal received, or 0. The signal handler itself sets it.
static RECEIVED_SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

/// Returns once the handlers are in place. If that fails, the signals keep their default actions.
pub fn install() {
    let (installed, wait) = mpsc::channel::<()>();
    // The thread installs the handlers, so that there are none if it cannot be started.
    let _ = thread::Builder::new().name("signals".to_owned()).spawn(move || {
        let caught = not_ignored(&FATAL_SIGNALS);
        let Ok(mut signals) = Signals::new(&caught) else { return };
        for signal in caught {
            let _ = flag::register_usize(signal, Arc::clone(&RECEIVED_SIGNAL), signal as usize);
        }
        drop(installed);
        if let Some(signal) = signals.forever().next() {
            exit_with_signal(signal);
        }
    });
    let _ = wait.recv();
}

/// Does not return if a fatal signal has arrived. Call this before reporting a result: the signal
/// may have caused an error, as when Ctrl-C also kills gnuplot, and must still set the exit status.
pub fn exit_if_received() {
    match RECEIVED_SIGNAL.load(Ordering::SeqCst) {
        0 => {}
        signal => exit_with_signal(signal as c_int),
    }
}

pub fn exit_with_signal(signal: c_int) -> ! {
    super::full_screen::leave();
    crate::temporary::remove_all_before_exit();
    // The first process of a container is immune to the default action.
    if process::id() != 1 {
        let _ = low_level::emulate_default_handler(signal);
    }
    process::exit(128 + signal)
}

/// Those of `signals` that were not ignored when the process started, as SIGHUP is under `nohup`
/// and SIGINT in a script's background job. A handler would make those fatal.
///
/// Reading a signal's disposition takes `unsafe` or Linux's /proc, so this asks the shell. A child
/// inherits ignored signals, and POSIX does not let a script trap a signal that was ignored on
/// entry. The script sends itself each signal, and prints those that arrive.
pub fn not_ignored(signals: &[c_int]) -> Vec<c_int> {
    const SCRIPT: &str = r#"for s do trap "echo $s" "$s"; kill "-$s" $$; done; exit 0"#;
    let mut shell = Command::new("/bin/sh");
    shell.env_clear().args(["-c", SCRIPT, "sh"]).args(signals.iter().map(c_int::to_string));
    match shell.output() {
        Ok(output) if output.status.success() => {
            String::from_utf8_lossy(&output.stdout).lines().flat_map(str::parse).collect()
        }
        // A container may have no shell. These two are the ones that stop it.
        _ => vec![SIGINT, SIGTERM],
    }
}
