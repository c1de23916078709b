//! How much detail the summary shows, and the order in which it gives up detail to fit a screen.

/// This keeps the summary of a build with thousands of threads small enough to post as a comment.
pub const MAX_MARKDOWN_ROWS: usize = 200;
pub const MAX_LIST_ITEMS: usize = 12;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum NotePriority {
    /// The note is about something that was constant, or that a finding also reports.
    Low,
    /// The note adds detail to a sparkline.
    Medium,
    /// The note is always shown.
    High,
}

#[derive(Clone, Copy)]
pub struct Layout {
    pub max_processes: usize,
    pub max_threads: usize,
    pub max_functions: usize,
    pub max_phases: usize,
    pub max_spikes: usize,
    /// The maximum length of a list in a note.
    pub max_list_items: usize,
    pub min_note_priority: NotePriority,
    pub shows_board_by_phase: bool,
    pub shows_engines_and_sensors: bool,
    /// If this is false, only the first finding shows its advice.
    pub shows_all_advice: bool,
}

/// The steps that shorten the summary, starting with the one that loses the least.
const REDUCTIONS: &[fn(Layout) -> Layout] = &[
    |layout| Layout { max_processes: 3, max_threads: 3, ..layout },
    |layout| Layout { min_note_priority: NotePriority::Medium, ..layout },
    |layout| Layout { max_processes: 2, max_threads: 2, ..layout },
    |layout| Layout { min_note_priority: NotePriority::High, ..layout },
    |layout| Layout { max_phases: 6, max_spikes: 4, ..layout },
    |layout| Layout { shows_board_by_phase: false, ..layout },
    |layout| Layout { max_functions: 3, ..layout },
    |layout| Layout { max_processes: 1, max_threads: 0, ..layout },
    |layout| Layout { shows_engines_and_sensors: false, ..layout },
    |layout| Layout { shows_all_advice: false, ..layout },
    |layout| Layout { max_phases: 3, max_functions: 1, max_spikes: 1, ..layout },
];

impl Layout {
    /// The most detailed layout for a screen.
    pub const SCREEN: Layout = Layout {
        max_processes: 5,
        max_threads: 5,
        max_functions: 5,
        max_phases: 12,
        max_spikes: 8,
        max_list_items: MAX_LIST_ITEMS,
        min_note_priority: NotePriority::Low,
        shows_board_by_phase: true,
        shows_engines_and_sensors: true,
        shows_all_advice: true,
    };

    pub const MARKDOWN: Layout = Layout {
        max_processes: MAX_MARKDOWN_ROWS,
        max_threads: MAX_MARKDOWN_ROWS,
        max_functions: MAX_MARKDOWN_ROWS,
        max_phases: MAX_MARKDOWN_ROWS,
        max_spikes: MAX_MARKDOWN_ROWS,
        max_list_items: MAX_MARKDOWN_ROWS,
        ..Layout::SCREEN
    };

    /// The HTML report has a table of all phases.
    pub const REPORT: Layout = Layout { max_phases: usize::MAX, ..Layout::SCREEN };

    /// Reduces the screen layout step by step, until it fits or no reduction is left.
    pub fn reduced_until(fits: impl Fn(Layout) -> bool) -> Layout {
        let mut layout = Layout::SCREEN;
        for reduce in REDUCTIONS {
            if fits(layout) {
                break;
            }
            layout = reduce(layout);
        }
        layout
    }

    /// Whether something may be omitted without a mention. The notes are the first such thing to
    /// go. Before that only tables are shortened, and those show that they have more rows.
    pub fn omits_details(self) -> bool {
        self.min_note_priority > NotePriority::Low
    }
}
