//! The index of one recording on disk: where its segments are, and what is lost.

use std::cmp::Reverse;
use std::path::Path;

use anyhow::Result;
use tachograph_schema::{Attributes, Event, Segment};

use super::markers::holds_markers;
use super::part::Part;
use super::{ClockAnchor, DataLoss, Micros, Span, Window, ending};

/// An index of one recording. Samples stay on disk until they are asked for.
pub struct Capture {
    pub id: u64,
    /// Its file, or the folder of its files, as the user named it.
    pub name: String,
    pub metadata: Attributes,
    /// When it started, on the recorder's own clock.
    pub start_us: i64,
    /// The time that its files cover. It starts late if earlier ones were rotated away.
    pub span: Span,
    /// Empty if all of it that is here is sound, and it ends cleanly or goes on in another file.
    pub losses: Vec<DataLoss>,
    /// The attributes of its `exit` event, if a launched command was seen to end.
    pub exit: Option<Attributes>,
    /// When it started in Unix time, counted back from the last date that it saw.
    pub(super) start_wall_us: Option<i64>,
    pub(super) has_markers: bool,
    /// In order, and never empty.
    pub(super) parts: Vec<Part>,
}

impl Capture {
    pub(super) fn new(id: u64, mut parts: Vec<Part>, mut losses: Vec<DataLoss>) -> Result<Self> {
        // Copies of one file, some perhaps taken while it grew, count once.
        parts.sort_by_key(|part| (*part.sequence.start(), Reverse(*part.sequence.end())));
        parts.dedup_by(|next, kept| next.sequence.start() <= kept.sequence.end());
        let last = parts[parts.len() - 1].decode()?;
        let start_us = last.start_us;
        let exit = ending::exit_event(&parts, &last);
        let run_end = ending::end_us(&parts[parts.len() - 1], &last, exit.as_ref()) - start_us;

        let holes = place_in_time(&mut parts, start_us, run_end, &losses)?;
        losses.extend(holes);
        let (first, end) = (&parts[0], parts[parts.len() - 1].span.to);
        let span = Span::new(if first.follows_loss { 0 } else { first.span.from }, end);

        let goes_on = last.events.last().is_some_and(|event| event.kind == "rotated");
        if !parts[parts.len() - 1].ends_recording && !goes_on {
            losses.push(DataLoss::MissingEnd { after: end });
        }
        // Once there has been a marker, each later segment says so.
        let has_markers = last.events.iter().any(holds_markers);
        let anchor = |event: &Event| ClockAnchor::from_event(event, start_us);
        let start_wall_us =
            ClockAnchor::wall_time(last.events.iter().rev().find_map(anchor).as_slice(), 0);
        Ok(Capture {
            id,
            name: name(&parts),
            metadata: last.metadata,
            start_us,
            span,
            losses,
            exit: exit.map(|exit| exit.attributes),
            start_wall_us,
            has_markers,
            parts,
        })
    }

    /// Whether it runs from the recording's start to a clean end, with nothing lost.
    pub fn is_complete(&self) -> bool {
        self.losses.is_empty() && self.has_start() && self.has_end()
    }

    /// Whether the recorder started the command that it recorded.
    pub fn is_launched(&self) -> bool {
        self.metadata.bytes("mode") == Some(b"launch")
    }

    pub fn has_start(&self) -> bool {
        *self.parts[0].sequence.start() == 0
    }

    pub fn has_end(&self) -> bool {
        self.last_part().ends_recording
    }

    /// Whether its last file was closed by rotation, and the next is not known to be missing.
    pub fn continues_in_later_file(&self) -> bool {
        !self.has_end()
            && !self.losses.iter().any(|loss| matches!(loss, DataLoss::MissingEnd { .. }))
    }

    pub(super) fn last_file(&self) -> &Path {
        &self.last_part().store.path
    }

    /// The files that it is read from, each once.
    pub fn files(&self) -> Vec<&Path> {
        let mut files: Vec<&Path> = self.parts.iter().map(|part| &*part.store.path).collect();
        files.dedup();
        files
    }

    /// The size of its segments as stored.
    pub fn bytes(&self) -> u64 {
        self.parts.iter().map(|part| part.bytes.end - part.bytes.start).sum()
    }

    pub fn full_window(&self) -> Window {
        self.span.into()
    }

    /// The segment of the part at `index`, with nothing in it later than the end of the run.
    pub(super) fn decode(&self, index: usize) -> Result<Segment> {
        let part = &self.parts[index];
        let mut segment = part.decode()?;
        if part.sealed_us - self.start_us > self.span.to {
            ending::clamp(&mut segment, self.span.to);
        }
        Ok(segment)
    }

    fn last_part(&self) -> &Part {
        &self.parts[self.parts.len() - 1]
    }
}

/// Gives each part, in order, the time that it covers up to the `end` of the run. Returns the
/// holes between them.
fn place_in_time(
    parts: &mut [Part],
    start_us: i64,
    end: Micros,
    damage: &[DataLoss],
) -> Result<Vec<DataLoss>> {
    // Chunks before the first part were rotated away, unless its file starts with damage.
    let first_file = &parts[0].store.name;
    let starts_damaged = damage.iter().any(|loss| {
        matches!(loss, DataLoss::DamagedBytes { file, bytes, .. } if file == first_file && bytes.start == 0)
    });
    let mut holes = Vec::new();
    let (mut next_sequence, mut time) = (0, 0);
    for part in parts {
        let count = part.sequence.start() - next_sequence;
        if count > 0 {
            let resumed = part.resumed_at()?.min(end).max(time);
            part.follows_loss = next_sequence > 0 || starts_damaged;
            if part.follows_loss {
                holes.push(DataLoss::MissingChunks { count, span: Span::new(time, resumed) });
            }
            time = resumed;
        }
        part.span = Span::new(time, end.min(part.sealed_us - start_us));
        (next_sequence, time) = (part.sequence.end() + 1, part.span.to);
    }
    Ok(holes)
}

fn name(parts: &[Part]) -> String {
    let first = &parts[0].store;
    let folder = first.path.parent().filter(|folder| *folder != Path::new(""));
    if parts.iter().all(|part| part.store.name == first.name) {
        first.name.clone()
    } else {
        folder.unwrap_or(Path::new(".")).display().to_string()
    }
}
