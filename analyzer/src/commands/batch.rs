//! `tacho batch`

use std::collections::BTreeSet;
use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::selection::{Narrowing, Selected};
use super::{Status, plot, report, trace};
use crate::analysis::summary::Summary;
use crate::analysis::trends::trends;
use crate::batch::{Batch, Draft, Entry, Fingerprint, Inputs, Listed, Shard, Store, Tally};
use crate::load::{self, Capture};
use crate::render::tables::runs::{self, Run};
use crate::render::tables::{self, Format};
use crate::render::{gnuplot, index};
use crate::words::text::printable;
use crate::words::units::{count, counted};
use crate::{messages, output};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
enum Extra {
    Trace,
    Plot,
    Report,
}

impl Extra {
    /// Returns its name, and the file in `folder` to open first.
    fn write(self, selected: &Selected, folder: &Path) -> Result<(&'static str, &'static str)> {
        let (name, file) = match self {
            Extra::Trace => ("trace", "trace.json.gz"),
            Extra::Plot => ("plot", "plot/overview.png"),
            Extra::Report => ("report", "report.html"),
        };
        match self {
            Extra::Trace => trace::write(selected, &folder.join(file))?,
            Extra::Plot => plot::write(selected, &folder.join(name))?,
            Extra::Report => report::write(selected, &folder.join(file))?,
        }
        Ok((name, file))
    }
}

impl Args {
    pub fn run(self) -> Result<Status> {
        self.narrowing.validate()?;
        ensure!(self.output != Path::new("-"), "the results are many files: give -o a folder");
        ensure!(!self.paths.contains(&"-".into()), "batch cannot read stdin: name a file");
        let threads = self.jobs.map_or(0, NonZeroUsize::get);
        rayon::ThreadPoolBuilder::new().num_threads(threads).build_global()?;
        if self.index_only {
            let folder = self.output.display();
            ensure!(Store::holds_results(&self.output), "{folder} holds no results of tacho batch");
            self.write_index(&Store::open(&self.output)?)?;
            return Ok(Status::Fine);
        }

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
        let batch = Batch {
            store: &store,
            shard: self.shard,
            fingerprint: Fingerprint::of_analyzer(&format!(
                "{:?}",
                (self.extras(), &self.narrowing)
            ))?,
            analyse: &|files, draft| self.analyse(files, draft),
        };
        let tally = batch.run(&inputs)?;
        let index = self.write_index(&store)?;
        tally.warnings.iter().for_each(messages::warn);
        tally.faults.iter().for_each(|fault| messages::note(format_args!("error: {fault}")));
        // The exit status is the result, and a reader who has left must not change it.
        let _ = output::print(&describe(&tally, &index));
        let is_fine = tally.faults.is_empty() && inputs.errors.is_empty();
        Ok(if is_fine { Status::Fine } else { Status::Failed })
    }

    fn analyse(&self, files: &[PathBuf], draft: &Draft) -> Result<Entry> {
        let mut entry = Entry::default();
        let captures = load::open_files(files, &self.paths).inspect_err(|error| entry.fail(error));
        let mut runs = Vec::new();
        for capture in captures.unwrap_or_default() {
            match self.analyse_one(capture, draft, &mut entry) {
                Ok(run) => runs.extend(run),
                Err(error) => entry.fail(&error),
            }
        }
        if !runs.is_empty() {
            let mut bytes = Vec::new();
            tables::write(runs::table(&runs)?, Format::Parquet, &mut bytes)?;
            fs::write(draft.rows(), bytes)
                .with_context(|| format!("cannot write in {}", self.output.display()))?;
        }
        Ok(entry)
    }

    /// None if the recording has no part that was asked for.
    fn analyse_one(
        &self,
        capture: Capture,
        draft: &Draft,
        entry: &mut Entry,
    ) -> Result<Option<Run>> {
        let name = capture.name.clone();
        if let [loss, others @ ..] = capture.losses.as_slice() {
            let more = if others.is_empty() { "" } else { " (`tacho verify` lists more)" };
            entry.faults.push(format!("{name}: {loss}{more}"));
        }
        let Some(window) = self.narrowing.window(&capture)? else {
            entry.warnings.push(format!("{name} {}", self.narrowing.explain_absence(&capture)?));
            return Ok(None);
        };
        let selected = Selected { capture, window };
        let mut run = Run::new(&Summary::new(&selected.capture, &selected.load()?))?;

        let (folder, place) = draft.extras(entry.runs.len());
        let mut links = Vec::new();
        for extra in self.extras() {
            match extra.write(&selected, &folder) {
                Ok((label, file)) => links.push((label.to_owned(), format!("{place}/{file}"))),
                Err(error) => entry.fail(&error.context(name.clone())),
            }
        }
        run.outputs = (!links.is_empty()).then_some(place);
        entry.runs.push(Listed { overview: run.overview.clone(), links });
        Ok(Some(run))
    }

    /// Each once and in one order, so that another spelling of the option redoes nothing.
    fn extras(&self) -> BTreeSet<Extra> {
        self.with.iter().copied().collect()
    }

    fn write_index(&self, store: &Store) -> Result<PathBuf> {
        store.write_index(|entries| {
            let listed = entries.iter().flat_map(|entry| &entry.runs);
            let mut runs = Vec::from_iter(listed.map(|run| (&run.overview, &run.links[..])));
            runs.sort_by_cached_key(|(run, _)| (run.text("started_at"), run.text("capture")));
            let overviews = Vec::from_iter(runs.iter().map(|(run, _)| *run));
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
        (tally.faults.len(), "damaged or unreadable"),
    ];
    for (number, fate) in others.into_iter().filter(|&(number, _)| number > 0) {
        text += &format!(", {} {fate}", count(number as u64));
    }
    printable(&format!("{text}: see {}", index.display())) + "\n"
}
