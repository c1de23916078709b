//! Draws `overview.png`, which has a panel for each of the run's main metrics.

use super::{Heading, Multiplot, Plot, PlotFiles, PlotLayout, TEXT_COLOUR, TITLE_PIXELS};
use crate::analysis::timeline::{ChartLine, ChartPanel, PanelKind, Timeline};
use crate::format::text::shorten;
use crate::load::{TrackStats, Unit};
use crate::render::chart::{Axis, PALETTE, colours, peak};
use crate::render::gnuplot::{ScriptFiles, quote};

pub const FILES: PlotFiles = PlotFiles {
    data: "overview.dat",
    gnuplot: ScriptFiles { script: "plot-overview.gnuplot", image: "overview.png" },
};
/// A time step is about two pixels wide. Faster changes appear as a band around the line.
pub const STEPS: usize = 450;
/// No real recording has this many panels, but a crafted one could have a panel for each of its
/// units.
const MAX_PANELS: usize = 24;
const PANEL_PIXELS: usize = 132;
/// The height of a legend row, with a margin for a taller font.
const LEGEND_ROW_PIXELS: usize = 16;

pub fn plot(heading: &Heading, timeline: &Timeline) -> Plot {
    let has_tasks = timeline.lines(PanelKind::Cpu).next().is_some();
    let is_shown = |panel: &&ChartPanel| match panel.topic {
        PanelKind::Cores
        | PanelKind::Cooling
        | PanelKind::Blocked
        | PanelKind::NpuInterrupts
        | PanelKind::Forks => false,
        PanelKind::System | PanelKind::Available => !has_tasks,
        PanelKind::Engines => peak(&panel.lines) > 0.0,
        _ => true,
    };
    let panels: Vec<&ChartPanel> =
        timeline.panels.iter().filter(is_shown).take(MAX_PANELS).collect();
    let panel_heights = match panels.as_slice() {
        [] => vec![PANEL_PIXELS],
        panels => panels.iter().copied().map(height).collect(),
    };
    let layout = PlotLayout { width: 1200, right_margin: 220, panel_heights };
    let mut multiplot = Multiplot::new(&FILES, layout, heading, &timeline.steps);
    multiplot.command(&format!(
        "set key at graph 1.005,1.05 top left Left reverse samplen 1.6 font \",9\" textcolor \"{TEXT_COLOUR}\""
    ));
    for panel in &panels {
        draw(&mut multiplot, panel);
    }
    if panels.is_empty() {
        multiplot.panel("Nothing was measured", (0.0, 1.0), &[]);
    }
    multiplot.finish()
}

/// gnuplot moves the rows of a legend that do not fit its panel to a second column, which would be
/// outside the image. A panel is therefore at least as tall as its legend.
fn height(panel: &ChartPanel) -> usize {
    let rows = highest_lines(panel).into_iter().filter(|line| is_in_legend(panel, line)).count();
    PANEL_PIXELS.max(TITLE_PIXELS + rows * LEGEND_ROW_PIXELS)
}

/// A clock's cap has the clock's colour, so it needs no legend row of its own.
fn is_in_legend(panel: &ChartPanel, line: &ChartLine) -> bool {
    !(line.is_limit && panel.topic == PanelKind::Clocks)
}

fn draw(multiplot: &mut Multiplot, panel: &ChartPanel) {
    let lines = highest_lines(panel);
    let axis = Axis::new(panel, peak(lines.iter().copied()));
    let mut title = axis.title;
    if lines.len() < panel.lines.len() {
        title += &format!(" (the highest {} of {})", lines.len(), panel.lines.len());
    }

    let (mut bands, mut curves) = (Vec::new(), Vec::new());
    for (line, colour) in lines.iter().zip(colours(lines.iter().copied())) {
        let mut column = |what: &str, of: fn(TrackStats) -> f64| {
            let values = line.values.iter().map(|value| Some(of((*value)?) / axis.divisor));
            multiplot.column(&format!("{title}: {}, {what}", line.label), values)
        };
        let mean = column("mean", TrackStats::mean);
        let (min, max) = (column("min", |it| it.min), column("max", |it| it.max));
        let style = if line.is_limit { "linewidth 1 dashtype (6,6)" } else { "linewidth 1.6" };
        let label = if is_in_legend(panel, line) {
            format!("title {}", quote(&shorten(&line.label, 20)))
        } else {
            "notitle".to_owned()
        };
        bands.push(format!(
            "using 1:{min}:{max} with filledcurves fillstyle transparent solid 0.25 noborder \
             linecolor \"{colour}\" notitle"
        ));
        curves.push(format!("using 1:{mean} with lines {style} linecolor \"{colour}\" {label}"));
    }
    bands.append(&mut curves);

    let all: Option<TrackStats> = lines.iter().filter_map(|line| line.stats()).sum();
    let (min, max) = all.map_or((0.0, 0.0), |all| (all.min / axis.divisor, all.max / axis.divisor));
    let range = match panel.unit {
        Unit::Celsius => (min, (max + 1.0).max(min + 20.0)),
        Unit::Percent => (0.0, max.max(100.0)),
        _ if max <= 0.0 => (min, 1.0),
        _ => (min.min(0.0), max * 1.02),
    };
    multiplot.panel(&title, range, &bands);
}

/// Returns the highest lines and their limits in their original order, with at most one line for
/// each colour.
fn highest_lines(panel: &ChartPanel) -> Vec<&ChartLine> {
    let mut ranked: Vec<(f64, &str)> = (panel.lines.iter().filter(|line| !line.is_limit))
        .map(|line| (peak([line]), line.key.as_str()))
        .collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked.truncate(PALETTE.len());
    panel.lines.iter().filter(|line| ranked.iter().any(|&(_, key)| key == line.key)).collect()
}
