//! `tacho plot`

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::Status;
use super::selection::{Selected, Selection};
use crate::analysis::bands::bands;
use crate::analysis::summary::Summary;
use crate::analysis::timeline::Timeline;
use crate::analysis::usage::{self, Busiest, Task};
use crate::cli::{messages, stdout};
use crate::format::units::{count, counted};
use crate::load::Recording;
use crate::output;
use crate::render::plot::{Heading, cpu, log, overview};
use crate::render::{gnuplot, summary};

const LOG: &str = "cpu-usage.log";
/// The log's size is samples times tasks, so a larger one than this is written only on request.
const MAX_LOG_BYTES: u64 = 256 * MB;
const MB: u64 = 1_000_000;

#[derive(clap::Args)]
pub struct Args {
    /// The folder for the data, the scripts and the pictures
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output: PathBuf,

    /// Add threads to the log and to cpu.png
    #[arg(long)]
    threads: bool,

    /// Write the log of CPU use under this name, in that folder, however large it is [default:
    /// cpu-usage.log, skipped past 256 MB]
    #[arg(long, value_name = "NAME")]
    log: Option<PathBuf>,

    #[command(flatten)]
    selection: Selection,
}

impl Args {
    pub fn run(self) -> Result<Status> {
        stdout::ensure_folder(&self.output, "-o")?;
        write_with(&self.selection.open()?, &self.output, self.threads, self.log.as_deref())?;
        Ok(Status::Fine)
    }
}

/// What `tacho plot` writes by default.
pub fn write(selected: &Selected, folder: &Path) -> Result<()> {
    write_with(selected, folder, false, None)
}

fn write_with(
    selected: &Selected,
    folder: &Path,
    threads: bool,
    log_name: Option<&Path>,
) -> Result<()> {
    let names = [&cpu::NAMES, &overview::NAMES];
    let log = folder.join(log_name.unwrap_or(Path::new(LOG)));
    selected.protect_from(&log)?;
    for name in names.iter().flat_map(|it| [it.data, it.drawing.script, it.drawing.picture]) {
        selected.protect_from(&folder.join(name))?;
        ensure!(log != folder.join(name), "{name} is taken: choose another name for the log");
    }

    let recording = selected.load()?;
    let figures = Summary::new(&selected.capture, &recording);
    let timeline = Timeline::new(&recording, overview::STEPS);
    let heading = Heading {
        title: summary::title(&figures),
        detail: summary::circumstances(&figures),
        cautions: summary::cautions(&figures),
        bands: bands(&recording.markers, &timeline.steps),
    };
    let tasks = usage::tasks(&recording, threads);
    if log_name.is_none()
        && let Some(bytes) = excessive_log_size(selected, &recording, &tasks)?
    {
        output::remove_stale(&log)?;
        messages::warn(format_args!(
            "{LOG} is not written for {}: {} of {} would take about {} MB, and the limit is {} MB. \
             Narrow the capture with --from and --to, or run `tacho plot` with --log {LOG}",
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
        cpu::plot(&heading, &Busiest::new(&recording, &tasks, cpu::STEPS)),
        overview::plot(&heading, &timeline),
    ];
    for (names, plot) in names.iter().zip(plots) {
        output::write_text(&folder.join(names.data), &plot.data)?;
        output::write_text(&folder.join(names.drawing.script), &plot.script)?;
    }
    gnuplot::draw(folder, &names.map(|names| names.drawing))?.iter().for_each(messages::warn);
    Ok(())
}

/// The size that the log would have, if that is past the limit. Nothing is written to find out.
fn excessive_log_size(
    selected: &Selected,
    recording: &Recording,
    tasks: &[Task],
) -> Result<Option<u64>> {
    let mut bytes =
        log::size_if_idle(recording.sample_count, recording.window.bounds().to, tasks.len());
    // A busy task's cells are wider, but not twice as wide. Near the limit, they are counted.
    if (MAX_LOG_BYTES / 2..=MAX_LOG_BYTES).contains(&bytes) {
        let mut counter = ByteCounter(0);
        write_log(selected, tasks, &mut counter)?;
        bytes = counter.0;
    }
    Ok((bytes > MAX_LOG_BYTES).then_some(bytes))
}

fn write_log(selected: &Selected, tasks: &[Task], out: &mut dyn Write) -> Result<()> {
    let Selected { capture, window } = selected;
    let ids: Vec<_> = tasks.iter().map(|task| task.entity.id).collect();
    log::header(out, tasks)?;
    let mut last_sample = window.bounds().from;
    capture.slices(
        window,
        |slice| slice,
        |slice| {
            for (step, usage) in usage::rows(&slice, &ids, last_sample, window) {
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
