//! Writes data files and the gnuplot scripts that draw them. Each image is a heading above panels
//! that share one time axis.

pub mod cpu;
pub mod log;
pub mod overview;

use crate::analysis::marker_bands::MarkerChartBand;
use crate::format::text::{printable, shorten};
use crate::load::{Micros, Span, seconds};
use crate::render::chart::{PALETTE, round_step, rounded, with_si_prefix};
use crate::render::gnuplot::{ScriptFiles, quote};

const TEXT_COLOUR: &str = "#1f2328";
const MUTED_COLOUR: &str = "#656d76";
const HEADING_PIXELS: usize = 62;
const WARNING_PIXELS: usize = 19;
const BAND_PIXELS: usize = 18;
const AXIS_PIXELS: usize = 48;
const LEFT_PIXELS: usize = 64;
/// The height of a panel's title.
const TITLE_PIXELS: usize = 28;

const TITLE: TextStyle = TextStyle { font: "sans:Bold,13", colour: TEXT_COLOUR, char_pixels: 12 };
const SUBTITLE: TextStyle = TextStyle { font: "sans,10", colour: MUTED_COLOUR, char_pixels: 9 };
const WARNING: TextStyle = TextStyle { font: "sans:Bold,10", colour: "#b35900", char_pixels: 9 };

/// The contents of the two files from which gnuplot draws an image.
pub struct Plot {
    pub data: String,
    pub script: String,
}

/// The names of a plot's data file, script and image.
pub struct PlotFiles {
    pub data: &'static str,
    pub gnuplot: ScriptFiles,
}

/// The text and the phases above the panels.
pub struct Heading<'a> {
    pub title: String,
    pub subtitle: String,
    /// Warnings, for example that the capture is simulated.
    pub warnings: Vec<String>,
    /// Each phase has its own row, and may shade the panels below.
    pub bands: Vec<MarkerChartBand<'a>>,
}

/// The style of one line of the heading.
struct TextStyle {
    font: &'static str,
    colour: &'static str,
    char_pixels: usize,
}

struct TimeUnit {
    name: &'static str,
    seconds: f64,
}

/// The dimensions of an image, in pixels.
struct PlotLayout {
    width: usize,
    right_margin: usize,
    /// The height of each panel, from top to bottom.
    panel_heights: Vec<usize>,
}

/// Builds the script and the data of an image, one panel at a time.
struct Multiplot<'a> {
    files: &'a PlotFiles,
    layout: PlotLayout,
    height: usize,
    /// The number of pixel rows that are in use so far, from the top.
    used_height: usize,
    panels_drawn: usize,
    time_unit: TimeUnit,
    steps: &'a [Span],
    /// The comments at the top of the data file.
    data_header: String,
    columns: Vec<Vec<Option<f64>>>,
    script: String,
}

impl<'a> Multiplot<'a> {
    fn new(files: &'a PlotFiles, layout: PlotLayout, heading: &Heading, steps: &'a [Span]) -> Self {
        let text_height = HEADING_PIXELS + WARNING_PIXELS * heading.warnings.len();
        let used_height = text_height + BAND_PIXELS * heading.bands.len();
        let height = used_height + layout.panel_heights.iter().sum::<usize>() + AXIS_PIXELS;
        let from = steps.first().map_or(0, |step| step.from);
        let to = steps.last().map_or(0, |step| step.to).max(from + 1000);
        let time_unit = match seconds(to - from) {
            ..=900.0 => TimeUnit { name: "Seconds", seconds: 1.0 },
            ..=14_400.0 => TimeUnit { name: "Minutes", seconds: 60.0 },
            _ => TimeUnit { name: "Hours", seconds: 3600.0 },
        };
        let data_header =
            heading.warnings.iter().map(|it| format!("# {}\n", printable(it))).collect();
        let (columns, script) = (Vec::new(), String::new());
        let mut plot = Multiplot {
            files,
            layout,
            height,
            used_height,
            panels_drawn: 0,
            time_unit,
            steps,
            data_header,
            columns,
            script,
        };
        let PlotLayout { width, right_margin, .. } = plot.layout;
        plot.script = format!(
            "# Draws {image} from {data}. Run it in this folder: gnuplot {script}\n\
             set encoding utf8\n\
             set terminal pngcairo size {width},{height} noenhanced font \"sans,10\"\n\
             set output \"{image}\"\n\
             set multiplot\n\
             set lmargin at screen {LEFT_PIXELS}.0 / {width}\n\
             set rmargin at screen 1 - {right_margin}.0 / {width}\n\
             set border 1 linecolor \"#afb8c1\"\n\
             set tics nomirror scale 0 textcolor \"{MUTED_COLOUR}\" font \",9\"\n\
             set grid xtics ytics linetype 1 linecolor \"#e6e9ed\"\n\
             set format x \"\"\n\
             set format y \"%.10g\"\n\
             set xrange [{from:?}:{to:?}]\n",
            image = files.gnuplot.image,
            data = files.data,
            script = files.gnuplot.script,
            from = plot.x(from),
            to = plot.x(to),
        );
        plot.heading_line(&heading.title, 22, &TITLE);
        plot.heading_line(&heading.subtitle, 46, &SUBTITLE);
        for (line, warning) in (1..).zip(&heading.warnings) {
            plot.heading_line(warning, 47 + WARNING_PIXELS * line, &WARNING);
        }
        for (row, band) in heading.bands.iter().enumerate() {
            let colour = PALETTE[row % PALETTE.len()];
            plot.band(band, text_height + row * BAND_PIXELS + 2, colour, Span::new(from, to));
        }
        plot
    }

    /// Converts a time to a position on the x axis.
    fn x(&self, time: Micros) -> f64 {
        seconds(time) / self.time_unit.seconds
    }

    /// Adds a data column with a value for each step, and returns the column's number.
    fn column(&mut self, description: &str, values: impl Iterator<Item = Option<f64>>) -> usize {
        self.columns.push(values.collect());
        let number = self.columns.len() + 1;
        self.data_header += &format!("# {number}: {}\n", printable(description));
        number
    }

    fn command(&mut self, command: &str) {
        self.script += command;
        self.script.push('\n');
    }

    /// Draws the next panel. Each of `curves` is the text after the file name in a `plot` command.
    fn panel(&mut self, title: &str, (low, high): (f64, f64), curves: &[String]) {
        let (height, top) = (self.height, self.used_height + TITLE_PIXELS);
        let panel_height = self.layout.panel_heights[self.panels_drawn];
        self.panels_drawn += 1;
        self.used_height += panel_height;
        let is_last = self.used_height + AXIS_PIXELS == height;
        if is_last {
            self.command("set format x \"%.10g\"");
            let label = format!("{} from the start", self.time_unit.name);
            self.command(&format!(
                "set xlabel \"{label}\" textcolor \"{MUTED_COLOUR}\" offset 0,0.4"
            ));
        }
        let tic = round_step((high - low) / (panel_height as f64 / 36.0));
        let (low, high) = ((low / tic).floor() * tic, (high / tic * 2.0).ceil() * tic / 2.0);
        let curves: Vec<String> =
            curves.iter().map(|curve| format!("\"{}\" {curve}", self.files.data)).collect();
        self.command(&format!(
            "set tmargin at screen 1 - {top}.0 / {height}\n\
             set bmargin at screen 1 - {bottom}.0 / {height}\n\
             set label {title} at graph 0,1 offset 0,0.65 font \"sans:Bold,10\" textcolor \"{TEXT_COLOUR}\"\n\
             set yrange [{low:?}:{high:?}]\n\
             set ytics {tics}\n\
             plot {curves}\n\
             unset label\n\
             unset object\n",
            bottom = self.used_height,
            title = quote(title),
            tics = value_tics(low, high, tic),
            curves = if curves.is_empty() { "NaN notitle".into() } else { curves.join(", \\\n     ") },
        ));
    }

    fn finish(mut self) -> Plot {
        self.command("unset multiplot");
        let mut data = format!("# 1: {} from the start\n{}", self.time_unit.name, self.data_header);
        // The first and the last step are repeated, so that the lines reach the edges.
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

    /// Adds a phase's row at `top` pixels, and its shading of the panels. Both are drawn with the
    /// first panel.
    fn band(&mut self, band: &MarkerChartBand, top: usize, colour: &str, axis: Span) {
        let height = self.height;
        let position = |x: f64, y: usize| format!("first {x:?}, screen 1 - {y}.0 / {height}");
        let mut areas = vec![(top, top + BAND_PIXELS - 2, 0.45)];
        areas.extend(band.should_shade().then_some((
            self.used_height,
            height - AXIS_PIXELS,
            0.055,
        )));
        let min_width = axis.length() / 600;
        for span in &band.spans {
            let (from, to) = (self.x(span.from), self.x(span.to.max(span.from + min_width)));
            for &(top, bottom, opacity) in &areas {
                self.command(&format!(
                    "set object rectangle from {} to {} behind noclip fillcolor \"{colour}\" \
                     fillstyle transparent solid {opacity} noborder",
                    position(from, top),
                    position(to, bottom),
                ));
            }
        }
        let start = band.spans.first().map_or(axis.from, |span| span.from);
        let is_late = axis.to - start < axis.length() / 5;
        self.command(&format!(
            "set label {} at {} {} font \",9\" textcolor \"{TEXT_COLOUR}\"",
            quote(&shorten(band.name, 30)),
            position(self.x(start), top + BAND_PIXELS / 2 - 1),
            if is_late { "right offset -0.4,0" } else { "left offset 0.4,0" },
        ));
    }

    fn heading_line(&mut self, text: &str, y: usize, style: &TextStyle) {
        let TextStyle { font, colour, char_pixels } = style;
        let (width, height) = (self.layout.width, self.height);
        let text = quote(&shorten(text, width / char_pixels));
        self.command(&format!(
            "set label {text} at screen {LEFT_PIXELS}.0 / {width}, 1 - {y}.0 / {height} \
             font \"{font}\" textcolor \"{colour}\""
        ));
    }
}

/// Returns the argument of `set ytics`. Labels that would not fit in the margin get an SI prefix.
fn value_tics(low: f64, high: f64, step: f64) -> String {
    let largest = high.max(-low);
    if (0.01..100_000.0).contains(&largest) {
        return format!("{step:?}");
    }
    // A panel has at most one tic for every 36 pixels, so the limit only guards against an infinite
    // range.
    let values = (0..100).map(|index| low + f64::from(index) * step);
    let tics = values
        .take_while(|value| *value <= high + step / 4.0)
        .map(|value| format!("\"{}\" {value:?}", with_si_prefix(value, largest)));
    format!("({})", tics.collect::<Vec<_>>().join(", "))
}
