//! Takes over the terminal for the viewer, and restores it however the process ends.

use std::io::{self, Stdout};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{mem, panic};

use anyhow::{Context, Result};
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};
use ratatui::{Frame, Terminal};

use super::progress_bar;

static IS_ENTERED: AtomicBool = AtomicBool::new(false);

pub struct FullScreen {
    /// ratatui's destructor prints its errors, which panics if the terminal is gone.
    pub terminal: mem::ManuallyDrop<Terminal<CrosstermBackend<Stdout>>>,
    _progress_bar: progress_bar::Hidden,
}

impl FullScreen {
    /// The caller installs the signal handlers, which call [`leave`].
    pub fn enter() -> Result<Self> {
        let print_message = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            leave();
            print_message(info);
        }));
        let terminal = Terminal::new(CrosstermBackend::new(io::stdout()))?;
        let screen = FullScreen {
            terminal: mem::ManuallyDrop::new(terminal),
            _progress_bar: progress_bar::hide(),
        };
        take_over().context("cannot take over the terminal")?;
        Ok(screen)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> Result<()> {
        // The lock makes `leave` on another thread wait for the end of the frame.
        let _stdout = io::stdout().lock();
        if IS_ENTERED.load(Ordering::SeqCst) {
            self.terminal.draw(draw).context("cannot write to the terminal")?;
        }
        Ok(())
    }

    /// Makes the next frame redraw every cell, in case another program has written over some.
    pub fn repaint(&mut self) -> Result<()> {
        let area = self.terminal.size()?.into();
        Ok(self.terminal.resize(area)?)
    }

    /// Stops the whole pipeline as Ctrl-Z would, and returns when the shell continues it.
    #[cfg(unix)]
    pub fn suspend(&mut self) -> Result<()> {
        leave();
        let own_group = nix::unistd::Pid::from_raw(0);
        let _ = nix::sys::signal::kill(own_group, nix::sys::signal::Signal::SIGTSTP);
        self.resume()
    }

    /// Takes the terminal again after a stop, during which the shell has changed its settings.
    pub fn resume(&mut self) -> Result<()> {
        leave();
        take_over()?;
        self.repaint()
    }
}

impl Drop for FullScreen {
    fn drop(&mut self) {
        leave();
    }
}

fn take_over() -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    terminal::enable_raw_mode()?;
    IS_ENTERED.store(true, Ordering::SeqCst);
    execute!(stdout, EnterAlternateScreen)
}

/// Restores the terminal if the viewer has it. Any thread may call this.
pub fn leave() {
    // A command that is blocked while writing its results holds the lock on stdout.
    if IS_ENTERED.swap(false, Ordering::SeqCst) {
        let mut stdout = io::stdout().lock();
        // These fail only if the terminal is gone.
        let _ = terminal::disable_raw_mode();
        let _ = execute!(stdout, LeaveAlternateScreen, cursor::Show);
    }
}
