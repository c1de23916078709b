//! `tacho plot`

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::Status;
use super::selection::{Selected, Selection};
use crate::analysis::bands::bands;
use crate::analysis::summary::Summary;
use crate::analysis::timeline::Timeline;
use crate::analysis::usage::{self, Busiest, Task};
use crate::output;
use crate::render::plot::{Heading, cpu, log, overview};
use crate::render::{gnuplot, summary};

const LOG: &str = "cpu-usage.log";

#[derive(clap::Args)]
pub struct Args {
    /// The folder for the data, the scripts and the pictures
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output: PathBuf,

    /// Add threads to the log and to cpu.png
    #[arg(long)]
    threads: bool,

    /// What to call the log of CPU use, in that folder
    #[arg(long, value_name = "NAME", default_value = LOG)]
    log: PathBuf,

    #[command(flatten)]
    selection: Selection,
}

impl Args {
    pub fn run(self) -> Result<Status> {
        output::ensure_folder(&self.output, "-o")?;
        write_with(&self.selection.open()?, &self.output, self.threads, &self.log)?;
        Ok(Status::Fine)
    }
}

/// What `tacho plot` writes by default.
pub fn write(selected: &Selected, folder: &Path) -> Result<()> {
    write_with(selected, folder, false, Path::new(LOG))
}

fn write_with(selected: &Selected, folder: &Path, threads: bool, log: &Path) -> Result<()> {
    let names = [&cpu::NAMES, &overview::NAMES];
    let log = folder.join(log);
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
    write_log(selected, &tasks, &log)?;
    let plots = [
        cpu::plot(&heading, &Busiest::new(&recording, &tasks, cpu::STEPS)),
        overview::plot(&heading, &timeline),
    ];
    for (names, plot) in names.iter().zip(plots) {
        output::write_text(&folder.join(names.data), &plot.data)?;
        output::write_text(&folder.join(names.drawing.script), &plot.script)?;
    }
    gnuplot::draw(folder, &names.map(|names| names.drawing))?;
    Ok(())
}

fn write_log(selected: &Selected, tasks: &[Task], path: &Path) -> Result<()> {
    let Selected { capture, window } = selected;
    let ids: Vec<_> = tasks.iter().map(|task| task.entity.id).collect();
    output::to_file(path, |out| {
        log::header(out, tasks)?;
        let mut last_sample = window.hull().from;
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
    })
}
