//! Decides what a signal does at each stage of a run. While the command runs, signals are meant for
//! it. Before and after that, they end `tacho`.

use std::ffi::c_int;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{io, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use crate::cli::signals;

/// The signals that are passed on, each with its number on Linux.
const ROUTED: [(c_int, i32); 6] =
    [(SIGHUP, 1), (SIGINT, 2), (SIGQUIT, 3), (SIGUSR1, 10), (SIGUSR2, 12), (SIGTERM, 15)];

#[derive(Clone, Copy)]
pub struct ReceivedSignal {
    pub number: c_int,
    /// Whether a key sent it, in which case the terminal's whole process group has received it.
    pub is_from_keyboard: bool,
}

impl ReceivedSignal {
    pub fn linux_number(self) -> i32 {
        ROUTED.iter().find(|routed| routed.0 == self.number).map_or(self.number, |routed| routed.1)
    }

    pub fn requests_termination(self) -> bool {
        !matches!(self.number, SIGUSR1 | SIGUSR2)
    }
}

type Route = Box<dyn FnMut(ReceivedSignal) + Send>;

pub struct SignalRouter(Arc<Mutex<Route>>);

impl SignalRouter {
    /// A signal that was ignored when `tacho` started stays ignored, so the command inherits that.
    pub fn install() -> io::Result<Self> {
        let caught = signals::not_ignored(&ROUTED.map(|(number, _)| number));
        let mut received = SignalsInfo::<WithRawSiginfo>::new(caught)?;
        let router = SignalRouter(Arc::new(Mutex::new(Box::new(exit))));
        let shared = SignalRouter(Arc::clone(&router.0));
        thread::Builder::new().name("signals".to_owned()).spawn(move || {
            for info in received.forever() {
                let number = info.si_signo;
                // Linux gives a positive code only to its own signals.
                let is_from_keyboard = matches!(number, SIGINT | SIGQUIT) && info.si_code > 0;
                shared.route()(ReceivedSignal { number, is_from_keyboard });
            }
        })?;
        Ok(router)
    }

    /// Signals wait while the guard is held, so none is lost between starting a process and setting
    /// the route to it.
    pub fn route(&self) -> MutexGuard<'_, Route> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn reset(&self) {
        *self.route() = Box::new(exit);
    }
}

fn exit(signal: ReceivedSignal) {
    signals::exit_with_signal(signal.number)
}

pub fn send(pid: u32, number: c_int) {
    let pid = nix::unistd::Pid::from_raw(pid.cast_signed());
    let _ = nix::sys::signal::kill(pid, nix::sys::signal::Signal::try_from(number).ok());
}
