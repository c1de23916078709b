//! Generates a self-contained gnuplot script that draws a heap's histograms.

use unicode_width::UnicodeWidthStr;

use super::labels::{amount, label, size_class, titled_histograms, total};
use crate::format::units::count;
use crate::import::heap::HeapProfile;
use crate::import::heap::histogram::{HeapHistogram, ObjectSizeClass};
use crate::render::gnuplot::{ScriptFiles, quote};

pub const FILES: ScriptFiles = ScriptFiles { script: "heap.gnuplot", image: "heap.png" };

const MAX_BARS: usize = 15;
/// The width of the labels on the left, which grows if a label is long.
const MIN_LABEL_WIDTH_PIXELS: usize = 672;
const CHARACTER_WIDTH_PIXELS: usize = 8;
const CHART_WIDTH_PIXELS: usize = 728;
const BAR_HEIGHT_PIXELS: usize = 22;
const TITLE_HEIGHT_PIXELS: usize = 60;

/// One bar chart. The bars are horizontal, so that long names are readable.
struct HeapBarChart {
    title: String,
    colour: &'static str,
    bars: Vec<HeapChartBar>,
}

struct HeapChartBar {
    label: String,
    bytes: u64,
    caption: String,
}

pub fn script(heap: &HeapProfile) -> String {
    let charts: Vec<HeapBarChart> = match heap {
        HeapProfile::Pypy(dump) => charts("Heap", &dump.histogram, "object", "type").collect(),
        HeapProfile::Heaptrack(profile) | HeapProfile::Massif(profile) => {
            (titled_histograms(profile).into_iter())
                .flat_map(|(heading, histogram)| charts(heading, histogram, "block", "site"))
                .collect()
        }
    };
    let height: usize = charts.iter().map(HeapBarChart::height_pixels).sum();
    let labels = charts.iter().flat_map(|chart| &chart.bars).map(|bar| bar.label.width());
    let label_pixels =
        MIN_LABEL_WIDTH_PIXELS.max(CHARACTER_WIDTH_PIXELS * (labels.max().unwrap_or(0) + 2));
    let width = label_pixels + CHART_WIDTH_PIXELS;
    let image = FILES.image;
    let mut script = format!(
        "set encoding utf8\n\
         set terminal pngcairo noenhanced size {width},{height} font \"sans,10\"\n\
         set output \"{image}\"\n\
         set style fill solid noborder\n\
         set border 2 linecolor \"gray\"\n\
         set ytics nomirror scale 0 textcolor \"black\"\n\
         unset xtics\n\
         unset key\n\
         set lmargin at screen {label_pixels}.0 / {width}\n\
         set rmargin at screen 0.98\n\
         set multiplot\n"
    );
    let mut top = height;
    for chart in &charts {
        let share = |pixels: usize| pixels as f64 / height as f64;
        let bottom = top - chart.height_pixels();
        script += &format!(
            "\nset tmargin at screen {:.5}\nset bmargin at screen {:.5}\n",
            share(top - TITLE_HEIGHT_PIXELS * 3 / 4),
            share(bottom + TITLE_HEIGHT_PIXELS / 4)
        );
        script += &chart.commands();
        top = bottom;
    }
    script + "\nunset multiplot\n"
}

fn charts(
    heading: &str,
    histogram: &HeapHistogram,
    noun: &str,
    group: &str,
) -> impl Iterator<Item = HeapBarChart> + use<> {
    let bar = |label, bytes, count| {
        let caption = if count == Some(0) { String::new() } else { amount(bytes, count, noun) };
        HeapChartBar { label, bytes, caption }
    };
    let (largest, rest) = histogram.types.split_at(histogram.types.len().min(MAX_BARS));
    let mut bars: Vec<HeapChartBar> =
        (largest.iter()).map(|row| bar(label(row), row.bytes, row.count)).collect();
    if !rest.is_empty() {
        bars.push(bar(
            format!("{} more", count(rest.len() as u64)),
            rest.iter().map(|row| row.bytes).sum(),
            rest.iter().map(|row| row.count).sum(),
        ));
    }
    let mut title = format!("{heading}, by {group}: {}", total(histogram, noun));
    if let Some(snapshot) = &histogram.snapshot
        && let Some(from) = snapshot.sites_from.filter(|&from| from != snapshot.number)
    {
        title += &format!(" (sites from snapshot {from}, not {})", snapshot.number);
    }
    let class_bar = |class: &ObjectSizeClass| {
        bar(format!("up to {}", size_class(class.up_to_bytes)), class.bytes, Some(class.count))
    };
    let by_size = histogram.sizes.as_ref().map(|classes| HeapBarChart {
        title: format!("{heading}, by {noun} size"),
        colour: "#e69f00",
        bars: classes.iter().map(class_bar).collect(),
    });
    [HeapBarChart { title, colour: "#0072b2", bars }].into_iter().chain(by_size)
}

impl HeapBarChart {
    fn height_pixels(&self) -> usize {
        TITLE_HEIGHT_PIXELS + BAR_HEIGHT_PIXELS * self.bars.len().max(1)
    }

    fn commands(&self) -> String {
        let placeholder = [HeapChartBar {
            label: "nothing to show".to_owned(),
            bytes: 0,
            caption: String::new(),
        }];
        let bars = if self.bars.is_empty() { &placeholder[..] } else { &self.bars };
        let (mut data, mut tics) = (String::new(), Vec::new());
        for (row, bar) in bars.iter().enumerate() {
            data += &format!("{row} {} \"{}\"\n", bar.bytes, bar.caption);
            // gnuplot treats the label of a tic as a format string.
            tics.push(format!("{} {row}", quote(&bar.label.replace('%', "%%"))));
        }
        let longest = bars.iter().map(|bar| bar.bytes).max().unwrap_or(0).max(1);
        format!(
            "$bars << END\n{data}END\n\
             set label 1 {title} at graph 0,1 offset 0,1 font \"sans:Bold,11\"\n\
             set ytics ({tics})\n\
             set xrange [0:{longest}.0 * 1.45]\n\
             set yrange [{rows} - 0.5:-0.5]\n\
             plot $bars using 2:1:(0):2:($1 - 0.4):($1 + 0.4) with boxxyerror linecolor \"{colour}\", \\\n     \
             $bars using 2:1:3 with labels left offset 0.5,0\n",
            title = quote(&self.title),
            tics = tics.join(", \\\n    "),
            rows = bars.len(),
            colour = self.colour,
        )
    }
}
