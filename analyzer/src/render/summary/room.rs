//! What the summary leaves out when it would not fit on one screen.

/// Notes on what stood still, or is told again by a finding.
const LESSER_NOTES: [&str; 6] = ["Traffic", "Heat", "Cooling", "Clocks", "Engines", "Sensors"];
/// Notes that add detail to a row of curves.
const USUAL_NOTES: [&str; 3] = ["Tasks", "Memory", "System"];

pub const MARKDOWN_ROWS: usize = 200;

/// What a page has room for.
#[derive(Clone, Copy)]
pub struct Room {
    pub processes: usize,
    pub threads: usize,
    pub phases: usize,
    pub board_by_phase: bool,
    /// The rows of engines and sensors.
    pub lesser_curves: bool,
    /// How many findings come with their advice.
    pub advised: usize,
    /// How many items a list in a note has.
    pub listed: usize,
    lesser_notes: bool,
    usual_notes: bool,
}

type Saving = fn(Room) -> Room;

/// What gives way, from the least missed to the most.
const SAVINGS: [Saving; 10] = [
    |room| Room { processes: 3, threads: 3, ..room },
    |room| Room { lesser_notes: false, ..room },
    |room| Room { processes: 2, threads: 2, ..room },
    |room| Room { usual_notes: false, ..room },
    |room| Room { phases: 6, ..room },
    |room| Room { board_by_phase: false, ..room },
    |room| Room { processes: 1, threads: 0, ..room },
    |room| Room { lesser_curves: false, ..room },
    |room| Room { advised: 1, ..room },
    |room| Room { phases: 3, ..room },
];

impl Room {
    pub const AMPLE: Room = Room {
        processes: 5,
        threads: 5,
        phases: 12,
        board_by_phase: true,
        lesser_curves: true,
        advised: usize::MAX,
        listed: super::LISTED,
        lesser_notes: true,
        usual_notes: true,
    };

    /// Markdown has no screen to fit. Its limit keeps a build with thousands of threads to a size
    /// that can be posted as a comment.
    pub const MARKDOWN: Room = Room {
        processes: MARKDOWN_ROWS,
        threads: MARKDOWN_ROWS,
        phases: MARKDOWN_ROWS,
        listed: MARKDOWN_ROWS,
        ..Room::AMPLE
    };

    /// The most that fits, or else the least there is.
    pub fn that(fits: impl Fn(Room) -> bool) -> Room {
        let after = |savings: &[Saving]| savings.iter().fold(Room::AMPLE, |room, save| save(room));
        let Some(enough) = (0..=SAVINGS.len()).find(|&count| fits(after(&SAVINGS[..count]))) else {
            return after(&SAVINGS);
        };
        // The last saving may have freed enough lines to take earlier ones back.
        let mut made = SAVINGS[..enough].to_vec();
        for at in (0..enough.saturating_sub(1)).rev() {
            let saving = made.remove(at);
            if !fits(after(&made)) {
                made.insert(at, saving);
            }
        }
        after(&made)
    }

    pub fn has_note(self, label: &str) -> bool {
        (self.lesser_notes || !LESSER_NOTES.contains(&label))
            && (self.usual_notes || !USUAL_NOTES.contains(&label))
    }

    /// Whether something may be gone without a trace. Tables of tasks and phases say so themselves.
    pub fn hides(self) -> bool {
        !(self.lesser_notes && self.usual_notes && self.board_by_phase && self.lesser_curves)
            || self.threads == 0
            || self.advised < usize::MAX
    }
}
