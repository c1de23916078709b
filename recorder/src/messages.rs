//! The recorder's messages on stderr. A short-lived thread writes them, because stderr may be a
//! full pipe or a paused terminal.

use std::fmt::Display;
use std::io::{self, Write};
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::os;

/// While stderr is blocked, messages beyond this many bytes are dropped.
const MAX_WAITING_BYTES: usize = 64 << 10;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

struct MessageQueue {
    text: String,
    being_written: bool,
}

static QUEUE: Mutex<MessageQueue> =
    Mutex::new(MessageQueue { text: String::new(), being_written: false });
static EMPTIED: Condvar = Condvar::new();
static IS_QUIET: AtomicBool = AtomicBool::new(false);

/// Escapes control characters, which names and paths can contain and a terminal would interpret.
pub fn escape_controls(text: &str) -> String {
    let mut safe = String::new();
    for c in text.chars() {
        if c.is_control() { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe
}

pub fn set_quiet(is_quiet: bool) {
    IS_QUIET.store(is_quiet, Ordering::Relaxed);
}

/// Like [`error`], for progress and warnings, which `--quiet` leaves out.
pub fn note(message: impl Display) {
    if !IS_QUIET.load(Ordering::Relaxed) {
        error(message);
    }
}

/// Prints a message without blocking the caller.
pub fn error(message: impl Display) {
    let message = escape_controls(&message.to_string());
    let mut queue = queue();
    if queue.text.len() > MAX_WAITING_BYTES {
        return;
    }
    queue.text.push_str("tacho-record: ");
    queue.text.push_str(&message);
    queue.text.push('\n');
    if !mem::replace(&mut queue.being_written, true) {
        drop(queue);
        if os::spawn_thread("messages", None, Box::new(write_out)).is_err() {
            write_out();
        }
    }
}

/// Waits briefly for the queued messages to be written.
pub fn flush() {
    drop(EMPTIED.wait_timeout_while(queue(), FLUSH_TIMEOUT, |queue| queue.being_written));
}

fn write_out() {
    loop {
        let mut queue = queue();
        let text = mem::take(&mut queue.text);
        if text.is_empty() {
            queue.being_written = false;
            return EMPTIED.notify_all();
        }
        drop(queue);
        // If stderr is closed, there is nowhere to report the error.
        let _ = io::stderr().write_all(text.as_bytes());
    }
}

fn queue() -> MutexGuard<'static, MessageQueue> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}
