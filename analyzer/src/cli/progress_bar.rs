//! Draws the library's [`progress`] on stderr, if that is a terminal and the work takes a while.
//!
//! A command does nothing to get a bar. Whatever else writes to the terminal calls [`hide`] first.

use std::io::{self, IsTerminal};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::progress::{self, Snapshot, Total};

/// Work that ends sooner than this gets no bar. A pause of this length starts the wait again.
const DELAY: Duration = Duration::from_millis(500);
const REDRAW_INTERVAL: Duration = Duration::from_millis(100);

static DISPLAY: Mutex<ProgressDisplay> =
    Mutex::new(ProgressDisplay { bar: None, busy: None, hidden_count: 0 });

struct ProgressDisplay {
    /// The bar on the screen, and the id of its step.
    bar: Option<(u64, ProgressBar)>,
    /// When a step was first and last seen, since the last pause.
    busy: Option<(Instant, Instant)>,
    /// The number of [`Hidden`] guards that exist.
    hidden_count: usize,
}

/// Starts the thread that draws the bar. If it cannot be started, there is no bar.
pub fn start() {
    if io::stderr().is_terminal() {
        let _ = thread::Builder::new().name("progress".to_owned()).spawn(|| {
            loop {
                thread::sleep(REDRAW_INTERVAL);
                display().update(Instant::now());
            }
        });
    }
}

/// Erases the bar, and keeps it away for as long as the result exists.
pub fn hide() -> Hidden {
    let mut display = display();
    display.hidden_count += 1;
    display.erase();
    Hidden(())
}

#[must_use]
pub struct Hidden(());

impl Drop for Hidden {
    fn drop(&mut self) {
        display().hidden_count -= 1;
    }
}

impl ProgressDisplay {
    fn update(&mut self, now: Instant) {
        let Some(step) = progress::current().filter(|_| self.hidden_count == 0) else {
            return self.erase();
        };
        let since = self.busy.filter(|&(_, last)| now - last < DELAY).map_or(now, |busy| busy.0);
        self.busy = Some((since, now));
        if now - since >= DELAY {
            self.draw(step);
        }
    }

    fn draw(&mut self, step: Snapshot) {
        if self.bar.as_ref().is_some_and(|(id, _)| *id != step.id) {
            self.erase();
        }
        let (_, bar) = self.bar.get_or_insert_with(|| (step.id, new_bar(step)));
        bar.set_position(step.done);
        bar.tick();
    }

    fn erase(&mut self) {
        if let Some((_, bar)) = self.bar.take() {
            bar.finish_and_clear();
        }
    }
}

fn new_bar(step: Snapshot) -> ProgressBar {
    let (template, length) = match step.total {
        Total::Items(count) => ("{msg} {wide_bar} {human_pos}/{human_len}, {eta} left", count),
        Total::Units(count) => ("{msg} {wide_bar} {percent:>3}%", count),
        Total::Unknown => ("{msg} {spinner}", 0),
    };
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    let bar = ProgressBar::new(length).with_style(style).with_message(step.label);
    // The work that was done before the bar appeared must not count towards its speed.
    let bar = bar.with_position(step.done);
    bar.reset_eta();
    bar
}

/// A panic while drawing leaves at worst a stale bar.
fn display() -> MutexGuard<'static, ProgressDisplay> {
    DISPLAY.lock().unwrap_or_else(PoisonError::into_inner)
}
