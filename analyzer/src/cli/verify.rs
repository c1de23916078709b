//! `tacho verify`

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Status;
use super::selection::{Narrowing, Selected};
use crate::analysis::integrity::{Integrity, State, Tally};
use crate::cli::{messages, stdout};
use crate::render;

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
        let (mut status, mut shown) = (Status::Fine, Ok(()));
        for path in &self.captures {
            let recordings = self.verify(path).unwrap_or_else(|error| {
                messages::error(&error);
                status = Status::Failed;
                Vec::new()
            });
            for integrity in recordings {
                if integrity.state != State::Whole {
                    status = Status::Failed;
                }
                shown = shown.and_then(|()| stdout::print(&render::integrity::text(&integrity)));
            }
        }
        Ok(status.after_telling(shown))
    }

    fn verify(&self, path: &Path) -> Result<Vec<Integrity>> {
        self.narrowing.open_all(path)?.iter().map(decode).collect()
    }
}

/// Decodes every segment of the window, as any other command would.
fn decode(Selected { capture, window }: &Selected) -> Result<Integrity> {
    let mut tally = Tally::default();
    capture.slices(window, Tally::of, |later| {
        tally.add(later);
        Ok(())
    })?;
    Ok(Integrity::new(capture, window, tally))
}
