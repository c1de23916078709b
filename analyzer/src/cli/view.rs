//! `tacho view`

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;
use std::{iter, thread};

use anyhow::{Context, Result, ensure};
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};

use super::follow::{FollowUpdate, follow};
use super::full_screen::FullScreen;
use super::selection::RecordingArgs;
use super::{ExitStatus, colour};
use crate::selection::{SelectedRecording, TimeSpec};
use crate::viewer::{Colours, Viewer};

/// How long to wait for a key before checking for results, while a query runs and otherwise.
const BUSY_POLL_INTERVAL: Duration = Duration::from_millis(2);
const IDLE_POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    /// Start with the cursor at this time: a time of day (14:30:05), elapsed time (90s, 1h30m),
    /// time before the end (-30s) or a date and time
    #[arg(long, value_name = "T", value_parser = TimeSpec::parse, allow_hyphen_values = true)]
    #[arg(conflicts_with_all = ["from", "to", "phase", "follow"])]
    at: Option<TimeSpec>,

    /// Show new samples as the capture grows
    #[arg(long)]
    follow: bool,

    #[command(flatten)]
    recording: RecordingArgs,
}

/// What the other threads send to the one that draws.
enum Message {
    Terminal(io::Result<Event>),
    Recording(Box<SelectedRecording>, FollowUpdate),
    FollowFailed(anyhow::Error),
}

impl Args {
    pub fn run(self) -> Result<ExitStatus> {
        ensure!(
            io::stdout().is_terminal(),
            "the viewer needs a terminal: use `tacho top` to write to a file or a pipe"
        );
        let (sender, messages) = mpsc::channel();
        // Until there is something to show, errors and ssh's prompts need the ordinary screen.
        let (selected, update, start) = if self.follow {
            spawn_follower(self.recording, sender.clone());
            match messages.recv()? {
                Message::Recording(selected, update) => (*selected, update, None),
                Message::FollowFailed(error) => return Err(error),
                Message::Terminal(_) => unreachable!("the terminal is not being read yet"),
            }
        } else if let Some(time) = self.at {
            let (selected, time) = self.recording.open_at(time, |_, recorded| recorded)?;
            (selected, FollowUpdate::Final, Some(time))
        } else {
            (self.recording.open()?, FollowUpdate::Final, None)
        };

        #[cfg(unix)]
        super::signals::install();
        let mut screen = FullScreen::enter()?;
        let colours = if colour::is_disabled() { Colours::Off } else { Colours::On };
        let columns = screen.terminal.size()?.width;
        let mut viewer = Viewer::new(selected, update != FollowUpdate::Final, columns, colours);
        start.into_iter().for_each(|time| viewer.go_to(time));
        thread::spawn(move || while sender.send(Message::Terminal(event::read())).is_ok() {});
        event_loop(&mut viewer, &mut screen, &messages)?;
        Ok(ExitStatus::Success)
    }
}

fn spawn_follower(recording: RecordingArgs, sender: Sender<Message>) {
    thread::spawn(move || {
        let send = |selected, update| {
            let _ = sender.send(Message::Recording(Box::new(selected), update));
            Ok(())
        };
        if let Err(error) = follow(&recording, send) {
            let _ = sender.send(Message::FollowFailed(error));
        }
    });
}

fn event_loop(
    viewer: &mut Viewer,
    screen: &mut FullScreen,
    messages: &Receiver<Message>,
) -> Result<()> {
    let was_continued = Arc::new(AtomicBool::new(false));
    #[cfg(unix)]
    signal_hook::flag::register(signal_hook::consts::SIGCONT, Arc::clone(&was_continued))?;
    let mut has_changed = true;
    loop {
        // If SIGHUP is ignored, nothing else reports that the terminal is gone.
        ensure!(io::stdout().is_terminal(), "the terminal was closed");
        if was_continued.swap(false, Ordering::SeqCst) {
            screen.resume()?;
            has_changed = true;
        }
        if viewer.update() || has_changed {
            screen.draw(|frame| viewer.draw(frame))?;
            // Drawing finds out the width of the timeline, which the next query needs.
            if viewer.update() {
                has_changed = true;
                continue;
            }
        }
        let timeout = if viewer.is_loading() { BUSY_POLL_INTERVAL } else { IDLE_POLL_INTERVAL };
        let first = messages.recv_timeout(timeout).ok();
        has_changed = first.is_some();
        for message in first.into_iter().chain(iter::from_fn(|| messages.try_recv().ok())) {
            match message {
                Message::Terminal(event) => {
                    let event = event.context("cannot read the terminal")?;
                    if let Some(key) = event.as_key_press_event()
                        && should_quit(key, viewer, screen)?
                    {
                        return Ok(());
                    }
                }
                Message::Recording(selected, update) => {
                    viewer.extend(*selected, update != FollowUpdate::Final);
                }
                Message::FollowFailed(error) => viewer.stop_following(format!("{error:#}")),
            }
        }
    }
}

/// Handles a key. In raw mode the terminal does not act on the control keys itself.
fn should_quit(key: KeyEvent, viewer: &mut Viewer, screen: &mut FullScreen) -> Result<bool> {
    match (key.modifiers, key.code) {
        (KeyModifiers::CONTROL, KeyCode::Char('c')) => return Ok(true),
        (KeyModifiers::CONTROL, KeyCode::Char('l')) => screen.repaint()?,
        #[cfg(unix)]
        (KeyModifiers::CONTROL, KeyCode::Char('z')) => screen.suspend()?,
        _ => return Ok(viewer.handle_key(key).is_break()),
    }
    Ok(false)
}
