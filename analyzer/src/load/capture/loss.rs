//! The ways in which a capture can lose data, and their descriptions for users.

use std::fmt;
use std::ops::Range;

use tachograph_schema::Fault;

use crate::load::window::{Micros, Span, seconds};

/// Data that a capture should hold but does not.
#[derive(Clone, Debug, PartialEq)]
pub enum DataLoss {
    /// Bytes of a file that yield no samples.
    DamagedBytes { file: String, bytes: Range<u64>, fault: Fault },
    /// A file in a folder that cannot be used at all.
    UnreadableFile { file: String, cause: String },
    /// Chunks between two readable ones, which were damaged or which the recorder dropped.
    MissingChunks { count: u64, span: Span },
    /// The recording did not end cleanly, or is still in progress.
    MissingEnd { after: Micros },
}

impl DataLoss {
    /// The time that is missing, if that is known.
    pub fn span(&self) -> Option<Span> {
        match *self {
            DataLoss::MissingChunks { span, .. } => Some(span),
            DataLoss::MissingEnd { after } => Some(Span::new(after, after)),
            DataLoss::DamagedBytes { .. } | DataLoss::UnreadableFile { .. } => None,
        }
    }
}

impl fmt::Display for DataLoss {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            DataLoss::DamagedBytes { file, bytes, fault } => {
                let what = match fault {
                    Fault::Cut => "are a chunk that was cut short",
                    Fault::Orphaned => "cannot be read without an earlier chunk, which is missing",
                    _ => "are damaged",
                };
                write!(f, "bytes {} to {} of {file} {what}", bytes.start, bytes.end)
            }
            DataLoss::UnreadableFile { file, cause } => write!(f, "{file} cannot be read: {cause}"),
            DataLoss::MissingChunks { count, span } => write!(
                f,
                "samples from {:.2} s to {:.2} s are lost ({count} {})",
                seconds(span.from),
                seconds(span.to),
                if *count == 1 { "chunk" } else { "chunks" }
            ),
            DataLoss::MissingEnd { after } => write!(
                f,
                "nothing after {:.2} s: the recorder is still running, ran out of disk space or \
                 was killed, or the file was cut",
                seconds(*after)
            ),
        }
    }
}
