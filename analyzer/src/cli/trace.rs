//! `tacho trace`

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Status;
use super::selection::{Selected, Selection};
use crate::cli::{messages, stdout};
use crate::format::units;
use crate::render::trace::Trace;

/// Viewers run in a browser's tab, and struggle with more JSON than this.
const VIEWABLE_BYTES: u64 = 300_000_000;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write, gzipped if the name ends in .gz; `-` is stdout
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    #[command(flatten)]
    selection: Selection,
}

impl Args {
    pub fn run(self) -> Result<Status> {
        write(&self.selection.open()?, &self.output)?;
        Ok(Status::Fine)
    }
}

pub fn write(selected: &Selected, path: &Path) -> Result<()> {
    selected.protect_from(path)?;
    let Selected { capture, window } = selected;
    let mut bytes = 0;
    stdout::stream_or_save(path, |out| {
        let mut trace = Trace::start(capture, window, out)?;
        trace.add_markers(&capture.markers(window)?)?;
        capture.slices(window, |slice| slice, |slice| Ok(trace.add(&slice)?))?;
        bytes = trace.finish()?;
        Ok(())
    })?;
    if bytes > VIEWABLE_BYTES {
        messages::warn(format_args!(
            "the trace of {} holds {} of JSON, which a viewer may not open: narrow it with --from \
             and --to",
            capture.name,
            units::size(bytes)
        ));
    }
    Ok(())
}
