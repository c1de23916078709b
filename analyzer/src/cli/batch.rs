//! `tacho batch`

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::builder::TypedValueParser;

use super::selection::TimeFilterArgs;
use super::{ExitStatus, choice_parser, messages, stdout};
use crate::batch::{
    self, BatchInputs, BatchJob, BatchRunner, BatchTotals, ExtraOutput, ResultsFolder, Shard,
};
use crate::format::text::printable;
use crate::format::units::{count, counted};
use crate::render::gnuplot;

const EXAMPLES: &str = "\
Examples:
  tacho batch captures -o results                    an index page, and a table with a row for each run
  tacho batch captures -o results --with export      also every table, with views.sql for DuckDB";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Capture files, and folders to search for .tacho files
    #[arg(value_name = "PATH", required_unless_present = "index_only")]
    paths: Vec<PathBuf>,

    /// Output folder. Captures that are unchanged since the last batch are not analysed again
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,

    /// Extra outputs to write for each recording, separated by commas
    #[arg(long, value_name = "OUTPUTS", value_parser = extra_output_parser(), ignore_case = true, value_delimiter = ',')]
    with: Vec<ExtraOutput>,

    /// Split the recordings into N shards, and process only shard K
    #[arg(long, value_name = "K/N", default_value = "1/1")]
    shard: Shard,

    /// Draw one line per value of this tag in the index page's charts [default: one per board]
    #[arg(long, value_name = "TAG")]
    group_by: Option<String>,

    /// Only rebuild the index page and views.sql from the results in DIR, for example after merging
    /// shards
    #[arg(long, conflicts_with_all = ["paths", "with", "shard"])]
    index_only: bool,

    /// Number of threads to use [default: one per core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,

    #[command(flatten)]
    time: TimeFilterArgs,
}

fn extra_output_parser() -> impl TypedValueParser<Value = ExtraOutput> {
    choice_parser([
        (ExtraOutput::Trace, "trace", "Chrome trace, as from `tacho trace`"),
        (ExtraOutput::Plot, "plot", "Plots, as from `tacho plot`"),
        (ExtraOutput::Report, "report", "HTML report, as from `tacho report`"),
        (
            ExtraOutput::Export,
            "export",
            "Every table of `tacho export`, as one data set for DuckDB",
        ),
    ])
}

impl Args {
    pub fn run(self) -> Result<ExitStatus> {
        self.time.to_filter().validate()?;
        stdout::ensure_folder(&self.output, "-o")?;
        ensure!(!self.paths.contains(&"-".into()), "batch cannot read stdin: name a file");
        if self.index_only {
            let folder = self.output.display();
            ensure!(
                ResultsFolder::holds_results(&self.output),
                "{folder} holds no results of tacho batch"
            );
            batch::write_index(&ResultsFolder::open(&self.output)?, self.group_by.as_deref())?;
            return Ok(ExitStatus::Success);
        }
        let threads = self.jobs.map_or(0, NonZeroUsize::get);
        rayon::ThreadPoolBuilder::new().num_threads(threads).build()?.install(|| self.update())
    }

    fn update(&self) -> Result<ExitStatus> {
        ensure!(
            !self.with.contains(&ExtraOutput::Plot) || gnuplot::is_installed(),
            "--with plot needs gnuplot (Debian: apt install gnuplot-nox)"
        );
        let inputs = BatchInputs::find(&self.paths);
        inputs.errors.iter().for_each(messages::error);
        if inputs.files.is_empty() {
            let paths = Vec::from_iter(self.paths.iter().map(|path| path.display().to_string()));
            bail!("found no .tacho files in {}", paths.join(", "));
        }
        let results = ResultsFolder::open(&self.output)?;
        let filter = self.time.to_filter();
        let job = BatchJob {
            extras: self.with.iter().copied().collect(),
            filter: &filter,
            named_paths: &self.paths,
        };
        let totals = BatchRunner { results: &results, shard: self.shard, job }.run(&inputs)?;
        let index = batch::write_index(&results, self.group_by.as_deref())?;
        totals.warnings.iter().for_each(messages::warn);
        totals.faults.iter().for_each(|fault| messages::note(format_args!("error: {fault}")));
        // The exit status is the result, and a closed stdout must not change it.
        let _ = stdout::print(&describe(&totals, &index));
        let succeeded = totals.faults.is_empty() && inputs.errors.is_empty();
        Ok(if succeeded { ExitStatus::Success } else { ExitStatus::Failure })
    }
}

fn describe(totals: &BatchTotals, index: &Path) -> String {
    let mut text = counted(totals.analysed, "recording", "recordings") + " analysed";
    let others = [
        (totals.unchanged, "unchanged"),
        (totals.removed, "removed"),
        (totals.kept, "kept from other paths"),
        (totals.faults.len() - totals.failed_outputs, "damaged or unreadable"),
        (
            totals.failed_outputs,
            if totals.failed_outputs == 1 { "output not written" } else { "outputs not written" },
        ),
    ];
    for (number, label) in others.into_iter().filter(|&(number, _)| number > 0) {
        text += &format!(", {} {label}", count(number as u64));
    }
    printable(&format!("{text}: see {}", index.display())) + "\n"
}
