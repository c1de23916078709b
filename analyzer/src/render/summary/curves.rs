//! The rows with sparklines. Whatever stood still is left to the notes.

use super::room::Room;
use crate::analysis::summary::Summary;
use crate::analysis::summary::board::UtilizationSummary;
use crate::analysis::timeline::{ChartLine, PanelKind, Timeline};
use crate::format::text::shorten;
use crate::format::units::{self, bytes, celsius, hertz, known, percent, seconds};
use crate::load::{TrackStats, Unit};
use crate::render::sparkline;
use crate::render::table::{Align, Table};

const LABEL_COLUMNS: usize = 18;
/// A curve of temperature spans at least this, so that a degree of noise looks like noise.
const HEAT_RANGE_C: f64 = 20.0;

pub fn table(summary: &Summary, timeline: &Timeline, room: Room) -> Table {
    let mut rows = Rows { timeline, table: Table::new([("", Align::Left); 3]) };
    rows.tree(summary);
    rows.system(summary);
    rows.npu(summary);
    rows.heat(summary);
    rows.clocks(summary);
    if room.lesser_curves {
        rows.others(summary);
    }
    rows.table
}

/// Whether a line of the board moved enough to have a row, rather than a word in the notes.
pub fn has_row(topic: PanelKind, line: &ChartLine, timeline: &Timeline) -> bool {
    let Some(stats) = line.stats() else { return false };
    match topic {
        PanelKind::Temperature => {
            let peak = |line: &ChartLine| line.stats().map_or(f64::MIN, |stats| stats.max);
            let hottest =
                timeline.lines(topic).reduce(|a, b| if peak(b) > peak(a) { b } else { a });
            hottest.is_some_and(|hottest| hottest.key == line.key)
        }
        PanelKind::Clocks => {
            // A workstation has a clock for each of dozens of cores.
            let is_cpu = |line: &&ChartLine| line.key.starts_with("policy") && !line.is_limit;
            let mut cpus_shown = timeline.lines(topic).filter(is_cpu).take(4);
            let moved = !is_cpu(&line) && stats.max > stats.min;
            moved || line.label == "npu" || cpus_shown.any(|cpu| cpu.key == line.key)
        }
        PanelKind::Engines => stats.max > 0.0,
        _ => stats.max > stats.min,
    }
}

struct Rows<'a> {
    timeline: &'a Timeline,
    table: Table,
}

impl<'a> Rows<'a> {
    fn tree(&mut self, summary: &Summary) {
        let cpu = &summary.cpu;
        if let Some(total) = cpu.total_s {
            let curve = self
                .curve(PanelKind::Cpu, "running", TrackStats::mean, |all| (0.0, all.max(100.0)));
            let figures = format!(
                "{} mean · {}{}, {} of it system",
                known(cpu.mean_pct, percent),
                if cpu.lower_bound { "at least " } else { "" },
                seconds(total),
                known(cpu.system_s, seconds),
            );
            self.add("CPU", curve, figures);
        }
        if let Some(peak) = summary.memory.peak_rss_bytes {
            let curve = self.curve(PanelKind::Memory, "RSS", |rss| rss.max, |all| (0.0, all));
            let mut figures = format!("{} peak", bytes(peak as f64));
            if let Some(swap) = summary.memory.peak_swap_bytes.filter(|&swap| swap > 0) {
                figures += &format!(" · {} swapped", bytes(swap as f64));
            }
            self.add("Memory", curve, figures);
        }
    }

    fn system(&mut self, summary: &Summary) {
        let system = &summary.system;
        if let Some(mean) = system.mean_pct {
            let curve =
                self.curve(PanelKind::System, "all cores", TrackStats::mean, |_| (0.0, 100.0));
            let cores = units::counted(system.cores.len(), "core", "cores");
            self.add("Whole system", curve, format!("{} of {cores}", percent(mean)));
        }
        if let (None, Some(least)) = (summary.memory.peak_rss_bytes, system.min_available_bytes) {
            let total = system.total_bytes.map_or(0.0, |total| total as f64);
            let curve = self.curve(
                PanelKind::Available,
                "available",
                |it| it.min,
                |all| (0.0, all.max(total)),
            );
            self.add("Available", curve, format!("{} at least", bytes(least as f64)));
        }
    }

    fn npu(&mut self, summary: &Summary) {
        for (index, core) in summary.board.npu.iter().flat_map(|npu| &npu.cores).enumerate() {
            let curve =
                self.curve(PanelKind::Npu, &format!("npu{index}"), TrackStats::mean, |_| {
                    (0.0, 100.0)
                });
            self.add(&format!("NPU core {index}"), curve, load(core));
        }
    }

    fn heat(&mut self, summary: &Summary) {
        for line in self.lines(PanelKind::Temperature) {
            let (Some(zone), Some(all)) = (summary.board.thermal.get(&line.key), line.stats())
            else {
                continue;
            };
            let range = |high: f64| (all.min, high.max(all.min + HEAT_RANGE_C));
            let curve = self.curve(PanelKind::Temperature, &line.key, |heat| heat.max, range);
            let figures = format!(
                "{} mean · {} peak",
                known(zone.mean_c, celsius),
                known(zone.peak_c, celsius)
            );
            self.add(&format!("Heat {}", line.label), curve, figures);
        }
    }

    fn clocks(&mut self, summary: &Summary) {
        for line in self.lines(PanelKind::Clocks) {
            let Some(clock) = summary.board.clocks.get(&line.key) else { continue };
            let top = clock.top_hz.unwrap_or(0) as f64;
            let curve = self
                .curve(PanelKind::Clocks, &line.key, TrackStats::mean, |all| (0.0, all.max(top)));
            let hz = |value: Option<i64>| known(value, |value| hertz(value as f64));
            let mut figures = format!("{} mean", hz(clock.mean_hz));
            if clock.min_cap_hz.is_some_and(|cap| Some(cap) < clock.top_hz.max(clock.max_hz)) {
                figures += &format!(" · capped to {}", hz(clock.min_cap_hz));
            } else if clock.min_hz < clock.max_hz {
                figures += &format!(" · {} to {}", hz(clock.min_hz), hz(clock.max_hz));
            }
            self.add(&format!("Clock {}", line.label), curve, figures);
        }
    }

    fn others(&mut self, summary: &Summary) {
        for line in self.lines(PanelKind::Engines) {
            let curve =
                self.curve(PanelKind::Engines, &line.key, TrackStats::mean, |_| (0.0, 100.0));
            self.add(&line.label, curve, known(summary.board.engines.get(&line.key), load));
        }
        for line in self.lines(PanelKind::Sensors) {
            let Some(sensor) = summary.board.sensors.get(&line.key) else { continue };
            let low = sensor.min.unwrap_or(0.0).min(0.0);
            let curve =
                self.curve(PanelKind::Sensors, &line.key, TrackStats::mean, |all| (low, all));
            let unit = sensor.unit.as_ref().unwrap_or(&Unit::Count);
            let show = |value| known(value, |value| units::quantity(value, unit));
            self.add(
                &line.label,
                curve,
                format!("{} mean · {} peak", show(sensor.mean), show(sensor.max)),
            );
        }
    }

    fn add(&mut self, label: &str, curve: String, figures: String) {
        self.table.row([shorten(label, LABEL_COLUMNS), curve, figures]);
    }

    /// `range` is given the highest value, and says what the lowest and highest bars stand for.
    fn curve(
        &self,
        topic: PanelKind,
        key: &str,
        of_step: impl Fn(TrackStats) -> f64,
        range: impl Fn(f64) -> (f64, f64),
    ) -> String {
        let values: Vec<Option<f64>> = match self.timeline.line(topic, key) {
            Some(line) => line.values.iter().map(|value| value.map(&of_step)).collect(),
            None => vec![None; self.timeline.steps.len()],
        };
        let (low, high) = range(values.iter().flatten().copied().fold(f64::MIN, f64::max));
        sparkline::draw(values, low, high)
    }

    fn lines(&self, topic: PanelKind) -> Vec<&'a ChartLine> {
        let timeline = self.timeline;
        timeline
            .lines(topic)
            .filter(|line| !line.is_limit && has_row(topic, line, timeline))
            .collect()
    }
}

fn load(load: &UtilizationSummary) -> String {
    format!("{} mean · {} peak", known(load.mean_pct, percent), known(load.peak_pct, percent))
}
