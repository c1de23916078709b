//! `tacho verify`

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::selection::TimeFilterArgs;
use super::{ExitStatus, messages, stdout};
use crate::analysis::integrity::{IntegrityReport, IntegrityState, SliceTotals};
use crate::load::StackOptions;
use crate::render;
use crate::selection::SelectedRecording;

#[derive(clap::Args)]
pub struct Args {
    /// Capture files, folders of captures, or `-` for stdin
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,

    #[command(flatten)]
    time: TimeFilterArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitStatus> {
        self.time.to_filter().validate()?;
        let (mut status, mut printed) = (ExitStatus::Success, Ok(()));
        for path in &self.captures {
            let recordings = self.verify(path).unwrap_or_else(|error| {
                messages::error(&error);
                status = ExitStatus::Failure;
                Vec::new()
            });
            for integrity in recordings {
                if integrity.state != IntegrityState::Intact {
                    status = ExitStatus::Failure;
                }
                let text = render::integrity::text(&integrity, stdout::styling());
                printed = printed.and_then(|()| stdout::print(&text));
            }
        }
        Ok(status.with_write_result(printed))
    }

    fn verify(&self, path: &Path) -> Result<Vec<IntegrityReport>> {
        self.time.to_filter().open_all(path)?.iter().map(decode).collect()
    }
}

/// Decodes every segment of the window, as any other command would.
fn decode(SelectedRecording { capture, window }: &SelectedRecording) -> Result<IntegrityReport> {
    let mut tally = SliceTotals::default();
    capture.slices(window, SliceTotals::new, |later| {
        tally.add(later);
        Ok(())
    })?;
    capture.stack_samples(window, StackOptions::default(), |_, _, _| Ok(()))?;
    capture.npu_calls(window, drop, Ok)?;
    Ok(IntegrityReport::new(capture, window, tally))
}
