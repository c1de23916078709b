//! Chooses the tracks of a recording that become chart lines, and groups them into panels.

use tachograph_schema::catalogue::{EntityKind, Metric, entity, metric};

use super::{ChartLine, ChartPanel, PanelKind, tasks};
use crate::analysis::derived::{core_load, engine_load};
use crate::analysis::missing_sources::recorded_npu_jobs;
use crate::analysis::names::{clock_label, named};
use crate::load::{Entity, Recording, Span, Track, TrackStats, Unit, seconds};

pub fn build(recording: &Recording, steps: &[Span]) -> Vec<ChartPanel> {
    let mut builder = PanelBuilder { recording, steps, panels: Vec::new() };
    builder.throughput();
    builder.tree();
    builder.npu_jobs();
    builder.board();
    builder.system();
    builder.panels
}

struct PanelBuilder<'a> {
    recording: &'a Recording,
    steps: &'a [Span],
    panels: Vec<ChartPanel>,
}

impl PanelBuilder<'_> {
    fn throughput(&mut self) {
        let rates = self.recording.markers.rates(&self.recording.window);
        let mut lines: Vec<ChartLine> = rates.map(|rate| self.track(&rate.metric, &rate)).collect();
        let jobs = recorded_npu_jobs(self.recording);
        lines.extend(jobs.map(|jobs| self.smoothed_rate("NPU jobs", &jobs.tracks.finished)));
        self.add(PanelKind::Throughput, "Throughput", Unit::Count, lines);
    }

    fn tree(&mut self) {
        let Some(tree) = self.recording.entity(entity::TREE) else { return };
        let cgroup = self.recording.entity(entity::CGROUP);
        let cgroup_line = |key, metric| Some(self.track(key, cgroup?.track(metric)?));
        let limit = |key, metric| {
            Some(ChartLine { is_limit: true, ..cgroup_line(key, metric)?.labelled("cgroup limit") })
        };
        let share = |key, metric| Some(self.track(key, tree.track(metric)?).scaled(100.0));
        let wait = share("waiting for a core", metric::WAIT).filter(ChartLine::is_ever_above_zero);
        let throttled =
            cgroup_line("cgroup throttled", metric::THROTTLED).map(|line| line.scaled(100.0));
        let throttled = throttled.filter(ChartLine::is_ever_above_zero);
        let cpu =
            [share("running", metric::CPU), wait, throttled, limit("running", metric::CPU_LIMIT)];

        let level = |key, metric| Some(self.track(key, tree.track(metric)?));
        let rss = level("RSS", metric::RSS).map(|rss| self.with_rss_peaks(rss));
        let swap = level("swap", metric::SWAP).filter(ChartLine::is_ever_above_zero);
        // The limit is on this, which includes the page cache, and not on RSS.
        let charged = cgroup_line("cgroup, with cache", metric::MEMORY);
        let limited = if charged.is_some() { "cgroup, with cache" } else { "RSS" };
        let memory = [rss, swap, charged, limit(limited, metric::MEMORY_LIMIT)];

        self.add(PanelKind::Cpu, "CPU", Unit::Percent, cpu.into_iter().flatten());
        let blocked = tasks::blocked_threads(self.recording, self.steps);
        self.add(PanelKind::Blocked, "Blocked threads", Unit::Count, blocked);
        self.add(PanelKind::Memory, "Memory", Unit::Bytes, memory.into_iter().flatten());

        let classes = self.recording.rss_by_class().map(|(class, rss)| self.track(class, rss));
        let mut classes: Vec<_> = classes.filter(ChartLine::is_ever_above_zero).collect();
        classes.extend(tree.track(metric::RSS).and_then(|rss| self.unclassified(rss, &classes)));
        self.add(PanelKind::Classes, "RSS by class", Unit::Bytes, classes);
        let dma_bufs = tasks::dma_bufs(self.recording, |key, track| self.track(key, track));
        self.add(PanelKind::DmaBufs, "dma-bufs by process", Unit::Bytes, dma_bufs);
        let open_files = tasks::open_files(self.recording, |key, track| self.track(key, track));
        self.add(PanelKind::OpenFiles, "Open descriptors", Unit::Count, open_files);
    }

    /// Maps are read far less often than RSS. Without this line, the memory of a process that has
    /// no reading yet would look like a fall in its classes.
    fn unclassified(&self, rss: &Track, classes: &[ChartLine]) -> Option<ChartLine> {
        const NOTICEABLE: f64 = 0.1;
        let rest = |(index, &step): (usize, &Span)| {
            let classified: f64 =
                classes.iter().filter_map(|it| it.values[index]).map(TrackStats::mean).sum();
            let rest = rss.measured_during(step)?.mean() - classified;
            Some(TrackStats::constant(rest.max(0.0), step.length()))
        };
        let values = self.steps.iter().enumerate().map(rest).collect();
        let line = ChartLine { values, ..self.line("not read yet", |_| None) };
        (!classes.is_empty() && line.stats()?.max > NOTICEABLE * rss.stats()?.max).then_some(line)
    }

    /// A spike between samples shows only in a high-water mark. The tree's own marks are left out:
    /// they say when a process was reaped, and not when it was at its peak.
    fn with_rss_peaks(&self, mut rss: ChartLine) -> ChartLine {
        for &(time, bytes) in
            self.recording.entities_of(entity::PROCESS).flat_map(|it| &it.rss_peaks)
        {
            let step = self.steps.partition_point(|step| step.to < time);
            if let Some(Some(value)) = rss.values.get_mut(step) {
                value.max = value.max.max(bytes);
            }
        }
        rss
    }

    fn npu_jobs(&mut self) {
        let lines = named(self.recording, entity::NPU_INTERRUPT).into_iter();
        let lines =
            lines.filter_map(|(name, it)| Some(self.track(&name, it.track(metric::INTERRUPTS)?)));
        let lines = Vec::from_iter(lines);
        if lines.iter().any(ChartLine::is_ever_above_zero) {
            self.add(PanelKind::NpuInterrupts, "NPU interrupts", Unit::Count, lines);
        }
        let Some(jobs) = recorded_npu_jobs(self.recording) else { return };
        // Nothing is known of the cores if no job was waited for.
        if jobs.totals.nonblocking == 0 || jobs.totals.all.timed_jobs > 0 {
            let is_bound = jobs.totals.all.timed_jobs == 0 && jobs.totals.all.jobs > 0;
            let title = if is_bound { "NPU time of jobs, at most" } else { "NPU time of jobs" };
            let core =
                |(index, busy)| self.smoothed_rate(&format!("npu{index}"), busy).scaled(100.0);
            let cores = Vec::from_iter(jobs.tracks.busy.iter().enumerate().map(core));
            self.add(PanelKind::NpuJobs, title, Unit::Percent, cores);
        }
    }

    /// A counter's mean rate in each step. Its extremes would only show that jobs start and end.
    fn smoothed_rate(&self, key: &str, counter: &Track) -> ChartLine {
        self.line(key, |step| {
            let length = Some(self.recording.window.overlap(step)).filter(|&length| length > 0)?;
            Some(TrackStats::constant(counter.during(step)?.integral / seconds(length), length))
        })
    }

    fn board(&mut self) {
        self.add(
            PanelKind::Npu,
            "NPU load",
            Unit::Percent,
            self.each(entity::NPU_CORE, metric::LOAD),
        );

        let mut clocks = Vec::new();
        for (name, clock) in named(self.recording, entity::CLOCK) {
            let label = clock_label(&name, clock);
            let line = |metric| Some(self.track(&name, clock.track(metric)?));
            let top = clock.attributes.int("top_hz").map(|top| top as f64);
            let was_lowered =
                |cap: &ChartLine| cap.stats().is_some_and(|hz| hz.min < top.unwrap_or(hz.max));
            clocks.extend(line(metric::FREQUENCY).map(|line| line.labelled(&label)));
            clocks.extend(
                line(metric::CAP).filter(was_lowered).map(|cap| ChartLine {
                    is_limit: true,
                    ..cap.labelled(format!("{label} cap"))
                }),
            );
        }
        self.add(PanelKind::Clocks, "Clocks", Unit::Hertz, clocks);

        let zones = self.each(entity::THERMAL, metric::TEMPERATURE).into_iter().map(|zone| {
            let label = zone.key.strip_suffix("-thermal").unwrap_or(&zone.key).to_owned();
            zone.labelled(label)
        });
        self.add(PanelKind::Temperature, "Temperature", Unit::Celsius, zones);
        let cooling = self
            .each(entity::COOLING, metric::STATE)
            .into_iter()
            .filter(ChartLine::is_ever_above_zero);
        self.add(PanelKind::Cooling, "Cooling state", Unit::Count, cooling);

        let engines = named(self.recording, entity::ENGINE).into_iter().map(|(name, engine)| {
            self.line(&name, |step| {
                engine_load(engine, |track: &Track| track.measured_during(step))
            })
        });
        self.add(PanelKind::Engines, "Other engines", Unit::Percent, engines.collect::<Vec<_>>());

        for (name, sensor) in named(self.recording, entity::SENSOR) {
            let Some(value) = sensor.track(metric::VALUE) else { continue };
            let title = match value.unit {
                Unit::Watts => "Power",
                Unit::Bytes => "Device memory",
                _ => "Sensors",
            };
            self.add(PanelKind::Sensors, title, value.unit.clone(), [self.track(&name, value)]);
        }
    }

    fn system(&mut self) {
        let core = |(name, cpu): (String, &Entity)| {
            self.line(&name, |step| {
                let load = core_load(cpu, |track: &Track| track.measured_during(step))?;
                Some(TrackStats::constant(load, step.length()))
            })
        };
        let cores: Vec<ChartLine> =
            named(self.recording, entity::CPU).into_iter().map(core).collect();
        let mean = |step: usize| {
            let all: Option<TrackStats> = cores.iter().filter_map(|core| core.values[step]).sum();
            Some(TrackStats::constant(all?.mean(), self.steps[step].length()))
        };
        let values = (0..self.steps.len()).map(mean).collect();
        let all = ChartLine { values, ..self.line("all cores", |_| None) };
        self.add(PanelKind::System, "Whole system", Unit::Percent, [all]);
        self.add(PanelKind::Cores, "Cores", Unit::Percent, cores);

        let available =
            self.recording.entity(entity::SYSTEM).and_then(|it| it.track(metric::AVAILABLE_MEMORY));
        let available = available.map(|track| self.track("available", track));
        self.add(PanelKind::Available, "Available memory", Unit::Bytes, available);
        let forks = self.recording.entity(entity::SYSTEM).and_then(|it| it.track(metric::FORKS));
        let forks = forks.map(|track| self.track("whole system", track));
        self.add(PanelKind::Forks, "Forks", Unit::Count, forks);

        for (topic, title, kind, metrics) in [
            (PanelKind::Disks, "Disks", entity::DISK, [metric::DISK_READ, metric::DISK_WRITE]),
            (PanelKind::Networks, "Network", entity::NETWORK, [metric::RECEIVED, metric::SENT]),
        ] {
            for metric in metrics {
                let busy =
                    self.each(kind, metric).into_iter().filter(ChartLine::is_ever_above_zero);
                // Lines of one key share a colour.
                let lines = busy.map(|line| {
                    let key = format!("{} {metric}", line.key);
                    ChartLine { label: key.clone(), key, ..line }
                });
                self.add(topic, title, Unit::Bytes, lines);
            }
        }
    }

    fn each(&self, kind: EntityKind, metric: Metric) -> Vec<ChartLine> {
        let entities = named(self.recording, kind).into_iter();
        entities.filter_map(|(name, it)| Some(self.track(&name, it.track(metric)?))).collect()
    }

    fn track(&self, key: &str, track: &Track) -> ChartLine {
        self.line(key, |step| track.measured_during(step))
    }

    fn line(&self, key: &str, value: impl Fn(Span) -> Option<TrackStats>) -> ChartLine {
        // A constant interval can span the gap between two repeats of a phase, which is outside the window.
        let in_window = |&step: &Span| self.recording.window.touches(step).then(|| value(step))?;
        let values = self.steps.iter().map(in_window).collect();
        ChartLine { key: key.to_owned(), label: key.to_owned(), is_limit: false, values }
    }

    /// Adds the lines that have any value to the panel of this topic and unit.
    fn add(
        &mut self,
        topic: PanelKind,
        title: &'static str,
        unit: Unit,
        lines: impl IntoIterator<Item = ChartLine>,
    ) {
        let lines: Vec<ChartLine> =
            lines.into_iter().filter(|line| line.stats().is_some()).collect();
        let per_second = matches!(
            topic,
            PanelKind::Throughput
                | PanelKind::NpuInterrupts
                | PanelKind::Forks
                | PanelKind::Disks
                | PanelKind::Networks
        );
        match self.panels.iter_mut().find(|panel| panel.topic == topic && panel.unit == unit) {
            Some(panel) => panel.lines.extend(lines),
            None if lines.is_empty() => {}
            None => self.panels.push(ChartPanel { topic, title, unit, per_second, lines }),
        }
    }
}
