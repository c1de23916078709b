//! `tacho batch`

mod job;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use self::job::{Extra, Job};
use super::Status;
use super::selection::Narrowing;
use crate::analysis::trends::trends;
use crate::batch::{Batch, Fingerprint, Inputs, Shard, Store, Tally};
use crate::cli::{messages, stdout};
use crate::format::text::printable;
use crate::format::units::{count, counted};
use crate::render::{gnuplot, index};

#[derive(clap::Args)]
pub struct Args {
    /// Captures, and folders to search for .tacho files
    #[arg(value_name = "PATH", required_unless_present = "index_only")]
    paths: Vec<PathBuf>,

    /// The folder of results. Only what has changed since the last run is redone
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,

    /// Also write these for each recording, with commas between
    #[arg(long, value_name = "OUTPUTS", value_enum, ignore_case = true, value_delimiter = ',')]
    with: Vec<Extra>,

    /// Do only the Kth of N parts of the work
    #[arg(long, value_name = "K/N", default_value = "1/1")]
    shard: Shard,

    /// In the index's charts, draw a line for each value of this tag [default: for each board]
    #[arg(long, value_name = "TAG")]
    group_by: Option<String>,

    /// Read no capture: rewrite the index from the results in DIR, as after merging shards
    #[arg(long, conflicts_with_all = ["paths", "with", "shard"])]
    index_only: bool,

    /// How many threads to use [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,

    #[command(flatten)]
    narrowing: Narrowing,
}

impl Args {
    pub fn run(self) -> Result<Status> {
        self.narrowing.validate()?;
        stdout::ensure_folder(&self.output, "-o")?;
        ensure!(!self.paths.contains(&"-".into()), "batch cannot read stdin: name a file");
        if self.index_only {
            let folder = self.output.display();
            ensure!(Store::holds_results(&self.output), "{folder} holds no results of tacho batch");
            self.write_index(&Store::open(&self.output)?)?;
            return Ok(Status::Fine);
        }
        let threads = self.jobs.map_or(0, NonZeroUsize::get);
        rayon::ThreadPoolBuilder::new().num_threads(threads).build()?.install(|| self.update())
    }

    fn update(&self) -> Result<Status> {
        ensure!(
            !self.with.contains(&Extra::Plot) || gnuplot::is_installed(),
            "--with plot needs gnuplot (Debian: apt install gnuplot-nox)"
        );
        let inputs = Inputs::find(&self.paths);
        inputs.errors.iter().for_each(messages::error);
        if inputs.files.is_empty() {
            let paths = Vec::from_iter(self.paths.iter().map(|path| path.display().to_string()));
            bail!("found no .tacho files in {}", paths.join(", "));
        }
        let store = Store::open(&self.output)?;
        let job = Job {
            extras: self.with.iter().copied().collect(),
            narrowing: &self.narrowing,
            named: &self.paths,
        };
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} recordings, {eta} left")?;
        let progress = ProgressBar::no_length().with_style(style);
        let batch = Batch {
            on_progress: &|finished, total| {
                progress.set_length(total as u64);
                progress.inc(finished as u64);
            },
            store: &store,
            shard: self.shard,
            fingerprint: Fingerprint::of_analyzer(&job.options())?,
            analyse: &|files, draft| job.analyse(files, draft),
        };
        let tally = batch.run(&inputs);
        progress.finish_and_clear();
        let tally = tally?;
        let index = self.write_index(&store)?;
        tally.warnings.iter().for_each(messages::warn);
        tally.faults.iter().for_each(|fault| messages::note(format_args!("error: {fault}")));
        // The exit status is the result, and a reader who has left must not change it.
        let _ = stdout::print(&describe(&tally, &index));
        let is_fine = tally.faults.is_empty() && inputs.errors.is_empty();
        Ok(if is_fine { Status::Fine } else { Status::Failed })
    }

    fn write_index(&self, store: &Store) -> Result<PathBuf> {
        store.write_index(|entries| {
            let mut runs = Vec::from_iter(entries.iter().flat_map(|entry| &entry.runs));
            runs.sort_by_cached_key(|run| {
                (run.overview.text("started_at"), run.overview.text("capture"))
            });
            let overviews = Vec::from_iter(runs.iter().map(|run| &run.overview));
            let mut faults = Vec::from_iter(entries.iter().flat_map(|entry| &entry.faults));
            faults.sort();
            index::page(&runs, &trends(&overviews, self.group_by.as_deref()), &faults)
        })
    }
}

fn describe(tally: &Tally, index: &Path) -> String {
    let mut text = counted(tally.analysed, "recording", "recordings") + " analysed";
    let others = [
        (tally.unchanged, "unchanged"),
        (tally.removed, "removed"),
        (tally.kept, "kept from other paths"),
        (tally.faults.len() - tally.failed_outputs, "damaged or unreadable"),
        (
            tally.failed_outputs,
            if tally.failed_outputs == 1 { "output not written" } else { "outputs not written" },
        ),
    ];
    for (number, fate) in others.into_iter().filter(|&(number, _)| number > 0) {
        text += &format!(", {} {fate}", count(number as u64));
    }
    printable(&format!("{text}: see {}", index.display())) + "\n"
}
