//! Draws the timeline: a row of bars for each resource, the phases, findings and spikes, and the
//! time axis with the cursor.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Sparkline, Widget};
use unicode_width::UnicodeWidthStr;

use super::text;
use crate::analysis::strip_chart::StripRow;
use crate::analysis::timeline::PanelKind;
use crate::format::clock::{self, elapsed_to};
use crate::format::units::{self, UNKNOWN, known};
use crate::load::{Micros, Span, Unit, seconds};
use crate::viewer::Viewer;

const LABEL_COLUMNS: u16 = 12;
const VALUE_COLUMNS: u16 = 13;
const AXIS_ROWS: u16 = 2;
const MAX_BAR_ROWS: u16 = 3;
/// A character has bars of this many heights.
const BAR_LEVELS: u16 = 8;
const TICK_SPACING: usize = 13;
/// With shorter columns the axis shows elapsed time, which has fractions of a second.
const MIN_TIME_OF_DAY_COLUMN: Micros = 200_000;
/// The axis of a timeline of more than 36 hours names the days.
const MAX_LENGTH_WITHOUT_DAYS: Micros = 129_600_000_000;

/// How many columns of time fit on a screen of this width.
pub fn chart_columns(screen_columns: u16) -> usize {
    screen_columns.saturating_sub(LABEL_COLUMNS + VALUE_COLUMNS).into()
}

/// Draws as much as fits in the area, and returns the height that it used.
pub fn draw(viewer: &Viewer, area: Rect, buffer: &mut Buffer) -> u16 {
    let model = &viewer.model;
    // Until the chart for a new zoom arrives, the old one is drawn with its own axis.
    let chart = model.chart.value().filter(|it| it.steps.len() <= chart_columns(area.width));
    let steps = chart.map_or_else(|| viewer.viewport.visible(), |chart| chart.steps.clone());
    let cursor = steps.iter().rposition(|step| step.contains(viewer.viewport.cursor()));
    let mut canvas = Canvas { viewer, steps: &steps, cursor, free: area, buffer };

    let phases = chart.map(|chart| chart.phases.iter().map(|names| names.first().map(|it| &**it)));
    let findings = model.findings().iter().map(|it| (it.kind.name(), it.span()));
    let spikes = model.spikes().iter().map(|it| (it.resource.title(), it.span));
    let bands = [
        ("Phases", Color::Cyan, phases.map(Vec::from_iter).filter(|_| model.has_phases())),
        ("Findings", Color::Red, names_by_step(findings, &steps)),
        ("Spikes", Color::Yellow, names_by_step(spikes, &steps)),
    ];
    let band_count = bands.iter().filter(|(.., names)| names.is_some()).count() as u16;

    let bar_rows = area.height - AXIS_ROWS - band_count;
    if let Some(error) = model.chart.error().or(model.overview.error()) {
        canvas.notice(&format!("{error:#}"), bar_rows);
    } else if let Some(chart) = chart {
        let height = (bar_rows / chart.rows.len().max(1) as u16).clamp(1, MAX_BAR_ROWS);
        chart.rows.iter().take(bar_rows.into()).for_each(|row| canvas.bars(row, height));
    } else {
        canvas.notice("Reading the recording…", bar_rows);
    }
    for (label, colour, names) in bands {
        names.iter().for_each(|names| canvas.band(label, names, viewer.colours.style(colour)));
    }
    canvas.axis();
    area.height - canvas.free.height
}

/// The name of the shortest event in each step, or `None` if there are no events at any time.
fn names_by_step<'a>(
    events: impl Iterator<Item = (&'a str, Span)>,
    steps: &[Span],
) -> Option<Vec<Option<&'a str>>> {
    let events = Vec::from_iter(events);
    let name_in = |step: &Span| {
        let is_in_step = |span: Span| match span.length() {
            0 => step.contains(span.from),
            _ => span.from < step.to && step.from < span.to,
        };
        let here = events.iter().filter(|(_, span)| is_in_step(*span));
        here.min_by_key(|(_, span)| span.length()).map(|&(name, _)| name)
    };
    (!events.is_empty()).then(|| steps.iter().map(name_in).collect())
}

/// Draws rows from the top down. Each has a label, a column for each step, and a value.
struct Canvas<'a> {
    viewer: &'a Viewer,
    steps: &'a [Span],
    /// The index of the cursor's step.
    cursor: Option<usize>,
    free: Rect,
    buffer: &'a mut Buffer,
}

impl Canvas<'_> {
    /// Starts a row, and returns the area of its columns.
    fn row(&mut self, label: &str, value: &str, height: u16) -> Rect {
        let row = Rect { height, ..self.free };
        self.free = Rect { y: row.bottom(), height: self.free.height - height, ..self.free };
        let last_line = Rect { y: row.bottom() - 1, height: 1, ..row };
        text(label, LABEL_COLUMNS - 1).render(last_line, self.buffer);
        text(value, VALUE_COLUMNS - 1).right_aligned().render(last_line, self.buffer);
        Rect { x: row.x + LABEL_COLUMNS, width: self.steps.len() as u16, ..row }
    }

    /// Writes on the first line of an area, from one of its columns on.
    fn write(&mut self, area: Rect, column: usize, line: &Line) {
        self.buffer.set_line(area.x + column as u16, area.y, line, line.width() as u16);
    }

    fn notice(&mut self, notice: &str, height: u16) {
        let area = self.row("", "", height);
        self.write(area, 0, &text(notice, self.free.width - LABEL_COLUMNS));
    }

    /// Zero is the lowest bar, and a missing value is a dot.
    fn bars(&mut self, row: &StripRow, height: u16) {
        let area = self.row(&row.label, &known(self.cursor, |step| readout(row, step)), height);
        let top = height * BAR_LEVELS;
        let level = |value: f64| {
            let share =
                if row.high > row.low { (value - row.low) / (row.high - row.low) } else { 0.0 };
            // The highest level stays empty, so that the bars do not touch the row above.
            1 + (share * f64::from(top - 2)).round() as u64
        };
        let colours = self.viewer.colours;
        Sparkline::default()
            .data(row.values.iter().map(|value| value.map(level)))
            .max(top.into())
            .absent_value_symbol("·")
            .style(colours.style(colour(row.topic)))
            .render(area, self.buffer);
        if let Some(step) = self.cursor {
            let column = Rect { x: area.x + step as u16, width: 1, ..area };
            self.buffer.set_style(column, colours.style(Color::Reset));
        }
    }

    /// Draws each run of one name as a line. The name is written on the line if it fits, and
    /// otherwise runs on into the empty columns after it.
    fn band(&mut self, label: &str, names: &[Option<&str>], style: Style) {
        let area = self.row(label, self.cursor.and_then(|step| names[step]).unwrap_or(""), 1);
        let mut column = 0;
        for run in names.chunk_by(|a, b| a == b) {
            let end = column + run.len();
            if let Some(name) = run[0] {
                let line = "┣".to_owned() + &"━".repeat(run.len() - 1);
                self.write(area, column, &Line::styled(line, style));
                let room =
                    run.len() - 1 + names[end..].iter().take_while(|it| it.is_none()).count();
                if room >= name.width().min(3) {
                    self.write(area, column + 1, &text(name, room as u16).style(style));
                }
            }
            column = end;
        }
    }

    fn axis(&mut self) {
        let (clock, steps) = (&self.viewer.model.clock, self.steps);
        let (from, to, column) = (steps[0].from, steps[steps.len() - 1].to, steps[0].length());
        let has_times_of_day = column >= MIN_TIME_OF_DAY_COLUMN && clock.unix_us(from).is_some();
        let label = |time: Micros| match clock.unix_us(time).filter(|_| has_times_of_day) {
            Some(unix_us) if to - from > MAX_LENGTH_WITHOUT_DAYS => clock::day_and_time(unix_us),
            Some(unix_us) => clock::time_of_day(unix_us),
            None => Some(elapsed_to(seconds(time), if column < 1_000_000 { 2 } else { 0 })),
        };
        let rule = self.row("", &format!("{}/col", column_length(seconds(column))), 1);
        let labels = self.row(if has_times_of_day { "Time of day" } else { "Elapsed" }, "", 1);
        self.write(rule, 0, &Line::raw("─".repeat(steps.len())));
        for (index, step) in steps.iter().enumerate().step_by(TICK_SPACING) {
            let label = label(step.from).unwrap_or_default();
            self.write(rule, index, &Line::raw("┬"));
            self.write(labels, index, &text(&label, TICK_SPACING as u16 - 1));
        }
        if let Some(index) = self.cursor {
            self.write(rule, index, &Line::raw("▲").bold());
        }
    }
}

fn column_length(length_s: f64) -> String {
    if length_s < 60.0 { units::seconds(length_s) } else { clock::elapsed(length_s) }
}

fn readout(row: &StripRow, step: usize) -> String {
    if row.parts.len() > 1 {
        let core = |part: &Vec<Option<f64>>| known(part[step], |load| format!("{load:.0}"));
        return Vec::from_iter(row.parts.iter().map(core)).join("/") + "%";
    }
    let Some(value) = row.values[step] else { return UNKNOWN.to_owned() };
    let amount = match row.unit {
        Unit::Count => units::three_digits(value),
        _ => units::quantity(value, &row.unit),
    };
    if row.per_second { amount + "/s" } else { amount }
}

fn colour(topic: PanelKind) -> Color {
    match topic {
        PanelKind::Cpu | PanelKind::System => Color::Green,
        PanelKind::Memory | PanelKind::Available => Color::Blue,
        PanelKind::Npu | PanelKind::NpuJobs | PanelKind::NpuInterrupts => Color::Magenta,
        PanelKind::Temperature => Color::Red,
        PanelKind::Disks => Color::Yellow,
        _ => Color::Cyan,
    }
}
