//! The summary's rows of sparklines. A value that was constant appears in the notes instead.

use super::layout::Layout;
use crate::analysis::strip_chart::MIN_TEMPERATURE_RANGE_C;
use crate::analysis::summary::Summary;
use crate::analysis::summary::board::UtilizationSummary;
use crate::analysis::timeline::{ChartLine, PanelKind, Timeline};
use crate::format::text::shorten;
use crate::format::units::{self, bytes, celsius, hertz, known, percent, seconds};
use crate::load::{TrackStats, Unit};
use crate::render::sparkline;
use crate::render::table::{Align, Table};

const MAX_LABEL_COLUMNS: usize = 18;

pub fn table(summary: &Summary, timeline: &Timeline, layout: Layout) -> Table {
    let mut rows = SparklineTable { timeline, table: Table::new([("", Align::Left); 3]) };
    rows.process_tree(summary);
    rows.system(summary);
    rows.npu(summary);
    rows.temperatures(summary);
    rows.clocks(summary);
    if layout.shows_engines_and_sensors {
        rows.engines_and_sensors(summary);
    }
    rows.table
}

/// Whether a line of the board gets a sparkline, rather than only its peak in the notes.
pub fn has_sparkline(topic: PanelKind, line: &ChartLine, timeline: &Timeline) -> bool {
    let Some(stats) = line.stats() else { return false };
    match topic {
        PanelKind::Temperature => {
            let peak = |line: &ChartLine| line.stats().map_or(f64::MIN, |stats| stats.max);
            let hottest =
                timeline.lines(topic).reduce(|a, b| if peak(b) > peak(a) { b } else { a });
            hottest.is_some_and(|hottest| hottest.key == line.key)
        }
        PanelKind::Clocks => {
            // A workstation may have dozens of CPU clocks, so only the first four are shown.
            let is_cpu = |line: &&ChartLine| line.key.starts_with("policy") && !line.is_limit;
            let mut cpus_shown = timeline.lines(topic).filter(is_cpu).take(4);
            let varies = !is_cpu(&line) && stats.max > stats.min;
            varies || line.label == "npu" || cpus_shown.any(|cpu| cpu.key == line.key)
        }
        PanelKind::Engines => stats.max > 0.0,
        _ => stats.max > stats.min,
    }
}

struct SparklineTable<'a> {
    timeline: &'a Timeline,
    table: Table,
}

impl<'a> SparklineTable<'a> {
    fn process_tree(&mut self, summary: &Summary) {
        let cpu = &summary.cpu;
        if let Some(total) = cpu.total_s {
            let bars = self
                .draw(PanelKind::Cpu, "running", TrackStats::mean, |peak| (0.0, peak.max(100.0)));
            let statistics = format!(
                "{} mean · {}{} total, {} system",
                known(cpu.mean_pct, percent),
                if cpu.lower_bound { "at least " } else { "" },
                seconds(total),
                known(cpu.system_s, seconds),
            );
            self.add("CPU", bars, statistics);
        }
        if let Some(peak) = summary.memory.peak_rss_bytes {
            let bars = self.draw(PanelKind::Memory, "RSS", |rss| rss.max, |peak| (0.0, peak));
            let mut statistics = format!("{} peak", bytes(peak as f64));
            if let Some(swap) = summary.memory.peak_swap_bytes.filter(|&swap| swap > 0) {
                statistics += &format!(" · {} swapped", bytes(swap as f64));
            }
            self.add("Memory", bars, statistics);
        }
    }

    fn system(&mut self, summary: &Summary) {
        let system = &summary.system;
        if let Some(mean) = system.mean_pct {
            let bars =
                self.draw(PanelKind::System, "all cores", TrackStats::mean, |_| (0.0, 100.0));
            let cores = units::counted(system.cores.len(), "core", "cores");
            self.add("Whole system", bars, format!("{} of {cores}", percent(mean)));
        }
        if let (None, Some(min_available)) =
            (summary.memory.peak_rss_bytes, system.min_available_bytes)
        {
            let total = system.total_bytes.map_or(0.0, |total| total as f64);
            let bars = self.draw(
                PanelKind::Available,
                "available",
                |it| it.min,
                |peak| (0.0, peak.max(total)),
            );
            self.add("Available", bars, format!("{} minimum", bytes(min_available as f64)));
        }
    }

    /// The target's jobs give a core's exact use, which is shown beside the driver's figure.
    fn npu(&mut self, summary: &Summary) {
        let reported = summary.board.npu.as_ref().map_or(&[][..], |npu| &npu.cores);
        let own = summary.npu_jobs.as_ref().map_or(&[][..], |jobs| &jobs.cores);
        for index in 0..reported.len().max(own.len()) {
            let (key, reported) = (format!("npu{index}"), reported.get(index));
            let load = reported.map(|core| &core.load).filter(|load| load.mean_pct.is_some());
            let rate = reported.and_then(|core| core.jobs_per_s);
            let rate = rate.map(|per_s| format!("{} jobs/s", units::three_digits(per_s)));
            let (topic, parts) = match own
                .get(index)
                .filter(|core| core.jobs > 0 || core.busy_s.is_some())
            {
                Some(core) => {
                    let parts = [
                        core.busy_pct.map(|busy| format!("{} busy", percent(busy))),
                        Some(units::counted(core.jobs as usize, "job", "jobs")),
                        load.map(|load| format!("driver's load {}", known(load.mean_pct, percent))),
                    ];
                    (PanelKind::NpuJobs, parts)
                }
                None if load.is_none() && rate.is_some() => {
                    (PanelKind::NpuInterrupts, [rate, None, None])
                }
                None => match reported {
                    Some(core) => (PanelKind::Npu, [Some(format_load(&core.load)), rate, None]),
                    None => continue,
                },
            };
            let is_rate = topic == PanelKind::NpuInterrupts;
            let bars = self.draw(topic, &key, TrackStats::mean, |peak| {
                (0.0, if is_rate { peak } else { 100.0 })
            });
            self.add(
                &format!("NPU core {index}"),
                bars,
                Vec::from_iter(parts.into_iter().flatten()).join(" · "),
            );
        }
    }

    fn temperatures(&mut self, summary: &Summary) {
        for line in self.lines(PanelKind::Temperature) {
            let (Some(zone), Some(all)) = (summary.board.thermal.get(&line.key), line.stats())
            else {
                continue;
            };
            let range = |high: f64| (all.min, high.max(all.min + MIN_TEMPERATURE_RANGE_C));
            let bars = self.draw(PanelKind::Temperature, &line.key, |stats| stats.max, range);
            let statistics = format!(
                "{} mean · {} peak",
                known(zone.mean_c, celsius),
                known(zone.peak_c, celsius)
            );
            self.add(&format!("Temp {}", line.label), bars, statistics);
        }
    }

    fn clocks(&mut self, summary: &Summary) {
        for line in self.lines(PanelKind::Clocks) {
            let Some(clock) = summary.board.clocks.get(&line.key) else { continue };
            let top = clock.top_hz.unwrap_or(0) as f64;
            let bars = self
                .draw(PanelKind::Clocks, &line.key, TrackStats::mean, |peak| (0.0, peak.max(top)));
            let hz = |value: Option<i64>| known(value, |value| hertz(value as f64));
            let mut statistics = format!("{} mean", hz(clock.mean_hz));
            if clock.min_cap_hz.is_some_and(|cap| Some(cap) < clock.top_hz.max(clock.max_hz)) {
                statistics += &format!(" · capped to {}", hz(clock.min_cap_hz));
            } else if clock.min_hz < clock.max_hz {
                statistics += &format!(" · {} to {}", hz(clock.min_hz), hz(clock.max_hz));
            }
            self.add(&format!("Clock {}", line.label), bars, statistics);
        }
    }

    fn engines_and_sensors(&mut self, summary: &Summary) {
        for line in self.lines(PanelKind::Engines) {
            let bars = self.draw(PanelKind::Engines, &line.key, TrackStats::mean, |_| (0.0, 100.0));
            self.add(&line.label, bars, known(summary.board.engines.get(&line.key), format_load));
        }
        for line in self.lines(PanelKind::Sensors) {
            let Some(sensor) = summary.board.sensors.get(&line.key) else { continue };
            let low = sensor.min.unwrap_or(0.0).min(0.0);
            let bars =
                self.draw(PanelKind::Sensors, &line.key, TrackStats::mean, |peak| (low, peak));
            let unit = sensor.unit.as_ref().unwrap_or(&Unit::Count);
            let show = |value| known(value, |value| units::quantity(value, unit));
            self.add(
                &line.label,
                bars,
                format!("{} mean · {} peak", show(sensor.mean), show(sensor.max)),
            );
        }
    }

    fn add(&mut self, label: &str, bars: String, statistics: String) {
        self.table.row([shorten(label, MAX_LABEL_COLUMNS), bars, statistics]);
    }

    /// Draws a line with one bar for each step. `range` receives the highest value, and returns the
    /// values of the lowest and the highest bar.
    fn draw(
        &self,
        topic: PanelKind,
        key: &str,
        step_value: impl Fn(TrackStats) -> f64,
        range: impl Fn(f64) -> (f64, f64),
    ) -> String {
        let values: Vec<Option<f64>> = match self.timeline.line(topic, key) {
            Some(line) => line.values.iter().map(|value| value.map(&step_value)).collect(),
            None => vec![None; self.timeline.steps.len()],
        };
        let (low, high) = range(values.iter().flatten().copied().fold(f64::MIN, f64::max));
        sparkline::draw(values, low, high)
    }

    fn lines(&self, topic: PanelKind) -> Vec<&'a ChartLine> {
        let timeline = self.timeline;
        timeline
            .lines(topic)
            .filter(|line| !line.is_limit && has_sparkline(topic, line, timeline))
            .collect()
    }
}

fn format_load(load: &UtilizationSummary) -> String {
    format!("{} mean · {} peak", known(load.mean_pct, percent), known(load.peak_pct, percent))
}
