//! Writes a recording's CPU log, plot data and gnuplot scripts, and draws the images.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Result, ensure};

use crate::analysis::cpu_usage::{self, BusiestTasks, KeyedTask};
use crate::analysis::marker_bands::bands;
use crate::analysis::summary::Summary;
use crate::analysis::timeline::Timeline;
use crate::format::units::{count, counted};
use crate::load::Recording;
use crate::output;
use crate::render::plot::{Heading, cpu, log, overview};
use crate::render::{gnuplot, summary};
use crate::selection::SelectedRecording;

const LOG_NAME: &str = "cpu-usage.log";
/// The log grows with samples times tasks, so a larger log is written only on request.
const MAX_LOG_BYTES: u64 = 256 * MB;
const MB: u64 = 1_000_000;

#[derive(Default)]
pub struct PlotOptions<'a> {
    /// Whether the log and the CPU plot include threads.
    pub threads: bool,
    /// A log that the user named is written regardless of its size.
    pub log_name: Option<&'a Path>,
}

/// Writes the files into `folder`, and returns any warnings.
pub fn write(
    selected: &SelectedRecording,
    folder: &Path,
    options: PlotOptions,
) -> Result<Vec<String>> {
    let PlotOptions { threads, log_name } = options;
    let mut warnings = Vec::new();
    let names = [&cpu::FILES, &overview::FILES];
    let log = folder.join(log_name.unwrap_or(Path::new(LOG_NAME)));
    selected.ensure_not_overwritten_by(&log)?;
    for name in names.iter().flat_map(|it| [it.data, it.gnuplot.script, it.gnuplot.image]) {
        selected.ensure_not_overwritten_by(&folder.join(name))?;
        ensure!(log != folder.join(name), "{name} is taken: choose another name for the log");
    }

    let recording = match threads {
        true => selected.capture.load_with_thread_modes(&selected.window)?,
        false => selected.load()?,
    };
    let run_summary = Summary::new(&selected.capture, &recording);
    let timeline = Timeline::new(&recording, overview::STEPS);
    let heading = Heading {
        title: summary::title(&run_summary),
        subtitle: summary::subtitle(&run_summary),
        warnings: summary::warnings(&run_summary),
        bands: bands(&recording.markers, &timeline.steps),
    };
    let tasks = cpu_usage::tasks(&recording, threads);
    if log_name.is_none()
        && let Some(bytes) = excessive_log_size(selected, &recording, &tasks)?
    {
        output::remove_stale(&log)?;
        warnings.push(format!(
            "{LOG_NAME} is not written for {}: {} of {} would take about {} MB, and the limit is {} MB. \
             Narrow the capture with --from and --to, or run `tacho plot` with --log {LOG_NAME}",
            selected.capture.name,
            counted(recording.sample_count as usize, "sample", "samples"),
            counted(tasks.len(), "task", "tasks"),
            count(bytes.div_ceil(MB)),
            MAX_LOG_BYTES / MB,
        ));
    } else {
        output::to_file(&log, |out| write_log(selected, &tasks, out))?;
    }
    let plots = [
        cpu::plot(&heading, &BusiestTasks::new(&recording, &tasks, cpu::STEPS)),
        overview::plot(&heading, &timeline),
    ];
    for (names, plot) in names.iter().zip(plots) {
        output::write_text(&folder.join(names.data), &plot.data)?;
        output::write_text(&folder.join(names.gnuplot.script), &plot.script)?;
    }
    warnings.extend(gnuplot::draw(folder, &names.map(|names| names.gnuplot))?);
    Ok(warnings)
}

/// Returns the size that the log would have, if that exceeds the limit. No file is written.
fn excessive_log_size(
    selected: &SelectedRecording,
    recording: &Recording,
    tasks: &[KeyedTask],
) -> Result<Option<u64>> {
    let mut bytes =
        log::size_if_idle(recording.sample_count, recording.window.bounds().to, tasks.len());
    // A busy task's cells are wider, but not twice as wide. Near the limit, count exactly.
    if (MAX_LOG_BYTES / 2..=MAX_LOG_BYTES).contains(&bytes) {
        let mut counter = ByteCounter(0);
        write_log(selected, tasks, &mut counter)?;
        bytes = counter.0;
    }
    Ok((bytes > MAX_LOG_BYTES).then_some(bytes))
}

fn write_log(selected: &SelectedRecording, tasks: &[KeyedTask], out: &mut dyn Write) -> Result<()> {
    let SelectedRecording { capture, window } = selected;
    let ids: Vec<_> = tasks.iter().map(|task| task.entity.id).collect();
    log::header(out, tasks)?;
    let mut last_sample = window.bounds().from;
    capture.slices(
        window,
        |slice| slice,
        |slice| {
            for (step, usage) in cpu_usage::rows(&slice, &ids, last_sample, window) {
                log::row(out, step.to, &usage)?;
                last_sample = step.to;
            }
            Ok(())
        },
    )
}

struct ByteCounter(u64);

impl Write for ByteCounter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
