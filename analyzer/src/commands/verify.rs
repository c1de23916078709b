//! `tacho verify`

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Status;
use super::selection::{Narrowing, Selected};
use crate::analysis::summary::run::date;
use crate::load::{Anchor, Loss, seconds};
use crate::words::text::printable;
use crate::words::units::{self, counted};
use crate::{messages, output};

#[derive(clap::Args)]
pub struct Args {
    /// Captures, folders of captures, or - for stdin
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,

    #[command(flatten)]
    narrowing: Narrowing,
}

impl Args {
    pub fn run(self) -> Result<Status> {
        self.narrowing.validate()?;
        let mut status = Status::Fine;
        for path in &self.captures {
            let verdicts = self.verify(path).unwrap_or_else(|error| {
                messages::error(&error);
                status = Status::Failed;
                Vec::new()
            });
            for verdict in verdicts {
                if !verdict.losses.is_empty() {
                    status = Status::Failed;
                }
                // The exit status is the result, and a reader who has left must not change it.
                let _ = output::print(&verdict.to_text());
            }
        }
        Ok(status)
    }

    fn verify(&self, path: &Path) -> Result<Vec<Verdict>> {
        self.narrowing.open_all(path)?.iter().map(Verdict::new).collect()
    }
}

struct Verdict {
    name: String,
    facts: Vec<String>,
    losses: Vec<Loss>,
}

impl Verdict {
    /// Decodes every segment of the window, as any other command would.
    fn new(Selected { capture, window }: &Selected) -> Result<Self> {
        let (mut samples, mut skipped, mut anchors) = (0, 0, Vec::new());
        let tally = |slice: crate::load::Recording| {
            (slice.samples, slice.skipped_records, Anchor::all(&slice), slice.is_simulated())
        };
        let mut simulated = false;
        capture.slices(window, tally, |tally| {
            (samples, skipped, simulated) = (samples + tally.0, skipped + tally.1, tally.3);
            if anchors.is_empty() {
                anchors = tally.2;
            }
            Ok(())
        })?;

        let hull = window.hull();
        let started = Anchor::wall_time(&anchors, hull.from).and_then(date);
        let ends_in_loss = matches!(capture.losses.last(), Some(Loss::End { .. }));
        let facts = [
            Some(units::seconds(seconds(window.length()))),
            Some(counted(samples as usize, "sample", "samples")),
            started.map(|started| format!("from {started}")),
            simulated.then(|| "simulated".to_owned()),
            (capture.span.from > 0).then(|| "its start is in earlier files".to_owned()),
            (!capture.has_end() && !ends_in_loss).then(|| "it goes on in a later file".to_owned()),
            (skipped > 0).then(|| format!("{skipped} records of a later release skipped")),
        ];

        // Damaged bytes have no time of their own: they matter unless the window avoids all loss.
        let in_window = |loss: &Loss| loss.span().is_some_and(|span| window.touches(span));
        let is_spared = *window != capture.whole() && !capture.losses.iter().any(in_window);
        let losses = capture
            .losses
            .iter()
            .filter(|loss| !is_spared && (loss.span().is_none() || in_window(loss)));
        Ok(Verdict {
            name: capture.name.clone(),
            facts: facts.into_iter().flatten().collect(),
            losses: losses.cloned().collect(),
        })
    }

    fn to_text(&self) -> String {
        let state = match self.losses.as_slice() {
            [] => "whole",
            [Loss::End { .. }] => "INCOMPLETE",
            _ => "DAMAGED",
        };
        let heading = format!("{}: {state} ({})", self.name, self.facts.join(", "));
        let lines =
            std::iter::once(heading).chain(self.losses.iter().map(|loss| format!("  {loss}")));
        lines.map(|line| printable(&line) + "\n").collect()
    }
}
