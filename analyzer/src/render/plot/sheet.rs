//! What both pictures share: a heading, then panels stacked on one time axis.

use super::{Heading, Names, Plot};
use crate::analysis::marker_bands::MarkerBand;
use crate::format::text::{printable, shorten};
use crate::load::{Micros, Span, seconds};
use crate::render::chart::{PALETTE, prefixed, round_step, rounded};
use crate::render::gnuplot::quote;

pub const INK: &str = "#1f2328";
pub const FAINT_INK: &str = "#656d76";
const HEADING_PIXELS: usize = 62;
const CAUTION_PIXELS: usize = 19;
const BAND_PIXELS: usize = 18;
const AXIS_PIXELS: usize = 48;
const LEFT_PIXELS: usize = 64;
/// The room for a panel's title, above its curves.
pub const TITLE_PIXELS: usize = 28;

const TITLE: Style = Style { font: "sans:Bold,13", colour: INK, letter_pixels: 12 };
const DETAIL: Style = Style { font: "sans,10", colour: FAINT_INK, letter_pixels: 9 };
const CAUTION: Style = Style { font: "sans:Bold,10", colour: "#b35900", letter_pixels: 9 };

/// How a line of the heading is written.
struct Style {
    font: &'static str,
    colour: &'static str,
    letter_pixels: usize,
}

struct TimeUnit {
    name: &'static str,
    seconds: f64,
}

/// In pixels.
pub struct Layout {
    pub width: usize,
    pub right_margin: usize,
    /// One for each panel, from the top down.
    pub panel_heights: Vec<usize>,
}

pub struct Sheet<'a> {
    names: &'a Names,
    layout: Layout,
    height: usize,
    /// The pixels that are used so far, from the top.
    used: usize,
    panels_drawn: usize,
    time_unit: TimeUnit,
    steps: &'a [Span],
    /// The comments at the top of the data.
    notes: String,
    columns: Vec<Vec<Option<f64>>>,
    script: String,
}

impl<'a> Sheet<'a> {
    pub fn new(names: &'a Names, layout: Layout, heading: &Heading, steps: &'a [Span]) -> Self {
        let words = HEADING_PIXELS + CAUTION_PIXELS * heading.cautions.len();
        let used = words + BAND_PIXELS * heading.bands.len();
        let height = used + layout.panel_heights.iter().sum::<usize>() + AXIS_PIXELS;
        let from = steps.first().map_or(0, |step| step.from);
        let to = steps.last().map_or(0, |step| step.to).max(from + 1000);
        let time_unit = match seconds(to - from) {
            ..=900.0 => TimeUnit { name: "Seconds", seconds: 1.0 },
            ..=14_400.0 => TimeUnit { name: "Minutes", seconds: 60.0 },
            _ => TimeUnit { name: "Hours", seconds: 3600.0 },
        };
        let notes = heading.cautions.iter().map(|it| format!("# {}\n", printable(it))).collect();
        let (columns, script) = (Vec::new(), String::new());
        let mut sheet = Sheet {
            names,
            layout,
            height,
            used,
            panels_drawn: 0,
            time_unit,
            steps,
            notes,
            columns,
            script,
        };
        let Layout { width, right_margin, .. } = sheet.layout;
        sheet.script = format!(
            "# Draws {picture} from {data}. Run it in this folder: gnuplot {script}\n\
             set encoding utf8\n\
             set terminal pngcairo size {width},{height} noenhanced font \"sans,10\"\n\
             set output \"{picture}\"\n\
             set multiplot\n\
             set lmargin at screen {LEFT_PIXELS}.0 / {width}\n\
             set rmargin at screen 1 - {right_margin}.0 / {width}\n\
             set border 1 linecolor \"#afb8c1\"\n\
             set tics nomirror scale 0 textcolor \"{FAINT_INK}\" font \",9\"\n\
             set grid xtics ytics linetype 1 linecolor \"#e6e9ed\"\n\
             set format x \"\"\n\
             set format y \"%.10g\"\n\
             set xrange [{from:?}:{to:?}]\n",
            picture = names.drawing.picture,
            data = names.data,
            script = names.drawing.script,
            from = sheet.x(from),
            to = sheet.x(to),
        );
        sheet.heading_line(&heading.title, 22, &TITLE);
        sheet.heading_line(&heading.detail, 46, &DETAIL);
        for (line, caution) in (1..).zip(&heading.cautions) {
            sheet.heading_line(caution, 47 + CAUTION_PIXELS * line, &CAUTION);
        }
        for (row, band) in heading.bands.iter().enumerate() {
            let colour = PALETTE[row % PALETTE.len()];
            sheet.band(band, words + row * BAND_PIXELS + 2, colour, Span::new(from, to));
        }
        sheet
    }

    /// A time's place on the axis.
    fn x(&self, time: Micros) -> f64 {
        seconds(time) / self.time_unit.seconds
    }

    /// Adds a value for each step to the data, and gives the number of their column.
    pub fn column(&mut self, about: &str, values: impl Iterator<Item = Option<f64>>) -> usize {
        self.columns.push(values.collect());
        let number = self.columns.len() + 1;
        self.notes += &format!("# {number}: {}\n", printable(about));
        number
    }

    pub fn command(&mut self, command: &str) {
        self.script += command;
        self.script.push('\n');
    }

    /// Draws the next panel. Each of `curves` is what follows the file's name in a `plot` command.
    pub fn panel(&mut self, title: &str, (low, high): (f64, f64), curves: &[String]) {
        let (height, top) = (self.height, self.used + TITLE_PIXELS);
        let panel_height = self.layout.panel_heights[self.panels_drawn];
        self.panels_drawn += 1;
        self.used += panel_height;
        let is_last = self.used + AXIS_PIXELS == height;
        if is_last {
            self.command("set format x \"%.10g\"");
            let label = format!("{} from the start", self.time_unit.name);
            self.command(&format!("set xlabel \"{label}\" textcolor \"{FAINT_INK}\" offset 0,0.4"));
        }
        let tic = round_step((high - low) / (panel_height as f64 / 36.0));
        let (low, high) = ((low / tic).floor() * tic, (high / tic * 2.0).ceil() * tic / 2.0);
        let curves: Vec<String> =
            curves.iter().map(|curve| format!("\"{}\" {curve}", self.names.data)).collect();
        self.command(&format!(
            "set tmargin at screen 1 - {top}.0 / {height}\n\
             set bmargin at screen 1 - {bottom}.0 / {height}\n\
             set label {title} at graph 0,1 offset 0,0.65 font \"sans:Bold,10\" textcolor \"{INK}\"\n\
             set yrange [{low:?}:{high:?}]\n\
             set ytics {tics}\n\
             plot {curves}\n\
             unset label\n\
             unset object\n",
            bottom = self.used,
            title = quote(title),
            tics = value_tics(low, high, tic),
            curves = if curves.is_empty() { "NaN notitle".into() } else { curves.join(", \\\n     ") },
        ));
    }

    pub fn finish(mut self) -> Plot {
        self.command("unset multiplot");
        let mut data = format!("# 1: {} from the start\n{}", self.time_unit.name, self.notes);
        // The first and the last step are drawn out to the edges.
        let last = self.steps.len().saturating_sub(1);
        let middles = self.steps.iter().map(|step| step.from.midpoint(step.to)).enumerate();
        let start = self.steps.first().map(|step| (0, step.from));
        let end = self.steps.last().map(|step| (last, step.to));
        for (row, time) in start.into_iter().chain(middles).chain(end) {
            data += &format!("{:.7}", self.x(time));
            for column in &self.columns {
                data += &format!(" {}", column[row].map_or(f64::NAN, rounded));
            }
            data.push('\n');
        }
        Plot { data, script: self.script }
    }

    /// Its row is `top` pixels down. The first panel draws it, with its shading of all the others.
    fn band(&mut self, band: &MarkerBand, top: usize, colour: &str, axis: Span) {
        let height = self.height;
        let place = |x: f64, y: usize| format!("first {x:?}, screen 1 - {y}.0 / {height}");
        let mut areas = vec![(top, top + BAND_PIXELS - 2, 0.45)];
        areas.extend(band.should_shade().then_some((self.used, height - AXIS_PIXELS, 0.055)));
        let least_width = axis.length() / 600;
        for span in &band.spans {
            let (from, to) = (self.x(span.from), self.x(span.to.max(span.from + least_width)));
            for &(top, bottom, opacity) in &areas {
                self.command(&format!(
                    "set object rectangle from {} to {} behind noclip fillcolor \"{colour}\" \
                     fillstyle transparent solid {opacity} noborder",
                    place(from, top),
                    place(to, bottom),
                ));
            }
        }
        let start = band.spans.first().map_or(axis.from, |span| span.from);
        let is_late = axis.to - start < axis.length() / 5;
        self.command(&format!(
            "set label {} at {} {} font \",9\" textcolor \"{INK}\"",
            quote(&shorten(band.name, 30)),
            place(self.x(start), top + BAND_PIXELS / 2 - 1),
            if is_late { "right offset -0.4,0" } else { "left offset 0.4,0" },
        ));
    }

    fn heading_line(&mut self, text: &str, down: usize, style: &Style) {
        let Style { font, colour, letter_pixels } = style;
        let (width, height) = (self.layout.width, self.height);
        let text = quote(&shorten(text, width / letter_pixels));
        self.command(&format!(
            "set label {text} at screen {LEFT_PIXELS}.0 / {width}, 1 - {down}.0 / {height} \
             font \"{font}\" textcolor \"{colour}\""
        ));
    }
}

/// The argument of `set ytics`. Labels that would be too long for the left margin take a prefix.
fn value_tics(low: f64, high: f64, step: f64) -> String {
    let largest = high.max(-low);
    if (0.01..100_000.0).contains(&largest) {
        return format!("{step:?}");
    }
    // A panel has a tic for each 36 pixels at most, so the limit only stops an infinite range.
    let values = (0..100).map(|index| low + f64::from(index) * step);
    let tics = values
        .take_while(|value| *value <= high + step / 4.0)
        .map(|value| format!("\"{}\" {value:?}", prefixed(value, largest)));
    format!("({})", tics.collect::<Vec<_>>().join(", "))
}
