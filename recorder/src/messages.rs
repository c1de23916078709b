//! What the recorder says on stderr. A passing thread does the writing, since stderr may be a
//! full pipe or a paused terminal.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{mem, thread};

use crate::os::signals;

/// While stderr is blocked, messages beyond this much are dropped.
const MAX_WAITING_BYTES: usize = 64 << 10;
const PATIENCE_AT_EXIT: Duration = Duration::from_secs(2);

struct Outbox {
    text: String,
    being_written: bool,
}

static OUTBOX: Mutex<Outbox> = Mutex::new(Outbox { text: String::new(), being_written: false });
static EMPTIED: Condvar = Condvar::new();

/// Names and paths can hold control characters, which a terminal would obey.
pub fn escape_controls(text: &str) -> String {
    let mut safe = String::new();
    for c in text.chars() {
        if c.is_control() { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe
}

pub fn note(message: impl Display) {
    let message = escape_controls(&message.to_string());
    let mut outbox = outbox();
    if outbox.text.len() > MAX_WAITING_BYTES {
        return;
    }
    outbox.text.push_str("tacho-record: ");
    outbox.text.push_str(&message);
    outbox.text.push('\n');
    if !mem::replace(&mut outbox.being_written, true) {
        drop(outbox);
        // A thread that could take a signal, even for a moment, might swallow a SIGCHLD.
        if signals::while_blocked(|| thread::Builder::new().spawn(write_out)).is_err() {
            write_out();
        }
    }
}

/// Gives the last messages a moment to get out.
pub fn flush() {
    drop(EMPTIED.wait_timeout_while(outbox(), PATIENCE_AT_EXIT, |outbox| outbox.being_written));
}

fn write_out() {
    loop {
        let mut outbox = outbox();
        let text = mem::take(&mut outbox.text);
        if text.is_empty() {
            outbox.being_written = false;
            return EMPTIED.notify_all();
        }
        drop(outbox);
        // With stderr closed there is nobody left to tell.
        let _ = io::stderr().write_all(text.as_bytes());
    }
}

fn outbox() -> MutexGuard<'static, Outbox> {
    OUTBOX.lock().unwrap_or_else(PoisonError::into_inner)
}
