//! Runs the warm-ups and the recorded runs through a relay. It follows the recorder's own
//! `--repeat`.

use std::ffi::{OsString, c_int};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use signal_hook::consts::SIGINT;

use super::Args;
use super::capture_file::{CaptureFile, CaptureStore};
use super::signal_router::SignalRouter;
use crate::cli::messages;
use crate::remote::RelayConnection;

/// This many Ctrl-Cs end the connection, so that a command that ignores them cannot trap the user.
const INTERRUPTS_TO_DISCONNECT: u32 = 3;
/// A recorder starts each warm-up, so that it runs as the real runs will. Its capture is discarded.
const WARM_UP_OPTIONS: [&str; 4] = ["--run=1", "--quiet", "--no-threads", "--no-maps"];

pub struct Series<'a> {
    pub args: &'a Args,
    pub connection: RelayConnection,
    /// Each item is `NAME=VALUE`.
    pub environment: Vec<Vec<u8>>,
    /// The recorder's `--user` option, if the command must not run as the relay's user.
    pub user: Option<OsString>,
}

impl Series<'_> {
    pub fn run(mut self, mut store: CaptureStore, router: &SignalRouter) -> Result<ExitStatus> {
        let stop_request = self.forward_signals(router);
        let (args, options) = (self.args, &self.args.recorder);
        let note = |message| options.repeat.iter().for_each(|_| args.note(&message));
        let (warmups, runs) = (options.warmup.unwrap_or(0), options.repeat.unwrap_or(1));
        let warmups = (1..=warmups).map(|number| (format!("warm-up {number} of {warmups}"), None));
        let runs = (1..=runs).map(|number| (format!("run {number} of {runs}"), Some(number)));
        for (name, number) in warmups.chain(runs) {
            // A command may catch Ctrl-C and exit with 0. The user still wants no more runs.
            if let Some(&signal) = stop_request.get() {
                note(format!("interrupted before {name}"));
                return Ok(ExitStatus::from_raw(signal));
            }
            note(name.clone());
            let status = match number {
                Some(number) => self.record(number, &mut store)?,
                None => self.run_once(WARM_UP_OPTIONS.map(OsString::from).into(), None)?,
            };
            if !status.success() {
                note(format!("stopping, since {name} failed ({status})"));
                return Ok(status);
            }
        }
        Ok(ExitStatus::default())
    }

    /// Returns the place for the first signal that asks the command to end.
    fn forward_signals(&self, router: &SignalRouter) -> Arc<OnceLock<c_int>> {
        let stop_request = Arc::new(OnceLock::new());
        let (control, first, mut interrupts) =
            (self.connection.control(), Arc::clone(&stop_request), 0);
        *router.route() = Box::new(move |signal| {
            if signal.requests_termination() {
                let _ = first.set(signal.number);
            }
            control.signal(signal.linux_number());
            if signal.number == SIGINT {
                interrupts += 1;
                if interrupts == INTERRUPTS_TO_DISCONNECT - 1 {
                    messages::note("press Ctrl-C once more to disconnect");
                } else if interrupts == INTERRUPTS_TO_DISCONNECT {
                    messages::note("disconnecting, which sends the command SIGHUP");
                    control.disconnect();
                }
            }
        });
        stop_request
    }

    fn record(&mut self, number: u32, store: &mut CaptureStore) -> Result<ExitStatus> {
        let options = &self.args.recorder;
        let mut words = vec![format!("--run={number}").into()];
        words.extend(options.repeat.map(|runs| format!("--repeat={runs}").into()));
        words.extend(options.words());
        let mut capture = store.open(number)?;
        let status = self.run_once(words, Some(&mut capture));
        store.retire_earlier_series(&capture)?;
        status
    }

    fn run_once(
        &mut self,
        mut words: Vec<OsString>,
        mut capture: Option<&mut CaptureFile>,
    ) -> Result<ExitStatus> {
        words.extend(self.user.iter().cloned().chain(["--output=-".into(), "--".into()]));
        words.extend_from_slice(&self.args.command);
        let words = Vec::from_iter(words.into_iter().map(OsString::into_vec));
        let mut store = |bytes: &[u8]| capture.iter_mut().for_each(|it| it.append(bytes));
        let status = self.connection.record(&self.environment, &words, &mut store);
        let stored =
            self.connection.flush_outputs().and(capture.map_or(Ok(()), CaptureFile::finish));
        let status = status
            .with_context(|| format!("the recording on {} was cut short", self.args.host_name()))?;
        // As with the recorder, the command's own failure decides the exit status.
        match stored {
            Err(error) if status.success() => return Err(error),
            stored => stored.unwrap_or_else(|error| messages::error(&error)),
        }
        Ok(status)
    }
}
