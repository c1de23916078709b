//! `overview.png`: the run's main curves, one above another.

use super::sheet::{INK, Layout, Sheet, TITLE_PIXELS};
use super::{Heading, Names, Plot};
use crate::analysis::timeline::{ChartLine, ChartPanel, PanelKind, Timeline};
use crate::format::text::shorten;
use crate::load::{TrackStats, Unit};
use crate::render::chart::{Axis, PALETTE, colours, peak};
use crate::render::gnuplot::{Drawing, quote};

pub const NAMES: Names = Names {
    data: "overview.dat",
    drawing: Drawing { script: "plot-overview.gnuplot", picture: "overview.png" },
};
/// About two pixels each. What happens faster shows as a band around the line.
pub const STEPS: usize = 450;
/// More than any recording has. Only a forged one, with a panel for each of its units, gets here.
const MOST_PANELS: usize = 24;
const PANEL_PIXELS: usize = 132;
/// The height of a row of the legend, with some to spare for a taller font.
const LEGEND_ROW_PIXELS: usize = 16;

pub fn plot(heading: &Heading, timeline: &Timeline) -> Plot {
    let has_tasks = timeline.lines(PanelKind::Cpu).next().is_some();
    let is_shown = |panel: &&ChartPanel| match panel.topic {
        PanelKind::Cores | PanelKind::Cooling => false,
        PanelKind::System | PanelKind::Available => !has_tasks,
        PanelKind::Engines => peak(&panel.lines) > 0.0,
        _ => true,
    };
    let panels: Vec<&ChartPanel> =
        timeline.panels.iter().filter(is_shown).take(MOST_PANELS).collect();
    let panel_heights = match panels.as_slice() {
        [] => vec![PANEL_PIXELS],
        panels => panels.iter().copied().map(height).collect(),
    };
    let layout = Layout { width: 1200, right_margin: 220, panel_heights };
    let mut sheet = Sheet::new(&NAMES, layout, heading, &timeline.steps);
    sheet.command(&format!(
        "set key at graph 1.005,1.05 top left Left reverse samplen 1.6 font \",9\" textcolor \"{INK}\""
    ));
    for panel in &panels {
        draw(&mut sheet, panel);
    }
    if panels.is_empty() {
        sheet.panel("Nothing was measured", (0.0, 1.0), &[]);
    }
    sheet.finish()
}

/// gnuplot moves the rows of a legend that do not fit its panel to a second column, which would be
/// outside the picture. A panel is therefore at least as tall as its legend.
fn height(panel: &ChartPanel) -> usize {
    let rows = highest(panel).into_iter().filter(|line| is_in_legend(panel, line)).count();
    PANEL_PIXELS.max(TITLE_PIXELS + rows * LEGEND_ROW_PIXELS)
}

/// Where a clock sits at its cap, the cap needs no row of its own.
fn is_in_legend(panel: &ChartPanel, line: &ChartLine) -> bool {
    !(line.is_limit && panel.topic == PanelKind::Clocks)
}

fn draw(sheet: &mut Sheet, panel: &ChartPanel) {
    let lines = highest(panel);
    let axis = Axis::new(panel, peak(lines.iter().copied()));
    let mut title = axis.title;
    if lines.len() < panel.lines.len() {
        title += &format!(" (the highest {} of {})", lines.len(), panel.lines.len());
    }

    let (mut bands, mut curves) = (Vec::new(), Vec::new());
    for (line, colour) in lines.iter().zip(colours(lines.iter().copied())) {
        let mut column = |what: &str, of: fn(TrackStats) -> f64| {
            let values = line.values.iter().map(|value| Some(of((*value)?) / axis.size));
            sheet.column(&format!("{title}: {}, {what}", line.label), values)
        };
        let mean = column("mean", TrackStats::mean);
        let (least, most) = (column("least", |it| it.min), column("most", |it| it.max));
        let style = if line.is_limit { "linewidth 1 dashtype (6,6)" } else { "linewidth 1.6" };
        let label = if is_in_legend(panel, line) {
            format!("title {}", quote(&shorten(&line.label, 20)))
        } else {
            "notitle".to_owned()
        };
        bands.push(format!(
            "using 1:{least}:{most} with filledcurves fillstyle transparent solid 0.25 noborder \
             linecolor \"{colour}\" notitle"
        ));
        curves.push(format!("using 1:{mean} with lines {style} linecolor \"{colour}\" {label}"));
    }
    bands.append(&mut curves);

    let all: Option<TrackStats> = lines.iter().filter_map(|line| line.stats()).sum();
    let (min, max) = all.map_or((0.0, 0.0), |all| (all.min / axis.size, all.max / axis.size));
    let range = match panel.unit {
        Unit::Celsius => (min, (max + 1.0).max(min + 20.0)),
        Unit::Percent => (0.0, max.max(100.0)),
        _ if max <= 0.0 => (min, 1.0),
        _ => (min.min(0.0), max * 1.02),
    };
    sheet.panel(&title, range, &bands);
}

/// As many lines as there are colours, with their limits, in their own order.
fn highest(panel: &ChartPanel) -> Vec<&ChartLine> {
    let mut ranked: Vec<(f64, &str)> = (panel.lines.iter().filter(|line| !line.is_limit))
        .map(|line| (peak([line]), line.key.as_str()))
        .collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked.truncate(PALETTE.len());
    panel.lines.iter().filter(|line| ranked.iter().any(|&(_, key)| key == line.key)).collect()
}
