//! `tacho diff`

use std::path::PathBuf;
use std::slice;

use anyhow::{Result, ensure};

use super::ExitStatus;
use super::run_sets::{self, ComparisonFormat, SideSelection, WhereArgs};
use super::selection::TimeFilterArgs;
use crate::analysis::compare::diff::DiffReport;
use crate::analysis::compare::runs::RunSet;
use crate::format::units;
use crate::load::{Window, seconds};
use crate::render::compare::diff::page;
use crate::render::style::Style;
use crate::selection::{TimeFilter, TimeSpec};

const EXAMPLES: &str = "\
Examples:
  tacho diff before.tacho after.tacho                     two runs
  tacho diff base/ new/                                   repeated runs, with their noise
  tacho diff runs/ --base-where build=a --where build=b   two builds in one folder, by tag
  tacho diff run.tacho --base-to 1m --from -1m            the first and the last minute of a run";

#[derive(clap::Args)]
#[command(alias = "compare", after_help = EXAMPLES)]
pub struct Args {
    /// Baseline runs: a capture, or a folder of repeated runs
    base: PathBuf,

    /// New runs to compare with the baseline [default: BASE, for another part of it]
    new: Option<PathBuf>,

    /// Show every metric, changed or not [default: the 10 largest changes in each section]
    #[arg(long)]
    all: bool,

    /// Output format
    #[arg(long, value_enum, ignore_case = true, default_value_t = ComparisonFormat::Text)]
    format: ComparisonFormat,

    #[command(flatten)]
    runs: WhereArgs,

    #[command(flatten)]
    time: TimeFilterArgs,

    #[command(flatten)]
    base_time: BaseTimeArgs,
}

/// The options that give the baseline a window of its own.
#[derive(clap::Args)]
#[command(next_help_heading = "Time range of the baseline")]
struct BaseTimeArgs {
    /// Start the baseline at this time. With this or --base-to, --from and --to apply only to the
    /// new side, and totals are scaled to the shorter window
    #[arg(long, value_name = "T", value_parser = TimeSpec::parse, allow_hyphen_values = true)]
    base_from: Option<TimeSpec>,

    /// End the baseline at this time
    #[arg(long, value_name = "T", value_parser = TimeSpec::parse, allow_hyphen_values = true)]
    base_to: Option<TimeSpec>,

    /// Use this phase for the baseline, instead of --phase
    #[arg(long, value_name = "NAME")]
    base_phase: Option<String>,
}

impl BaseTimeArgs {
    fn has_range(&self) -> bool {
        self.base_from.is_some() || self.base_to.is_some()
    }

    fn is_given(&self) -> bool {
        self.has_range() || self.base_phase.is_some()
    }

    /// The baseline has the new side's range and phase, unless it is given its own.
    fn to_filter(&self, new: &TimeFilter) -> Result<TimeFilter> {
        new.validate()?;
        let (from, to) =
            if self.has_range() { (self.base_from, self.base_to) } else { (new.from, new.to) };
        let filter = TimeFilter { from, to, phase: self.base_phase.clone().or(new.phase.clone()) };
        ensure!(filter.validate().is_ok(), "--base-from is later than --base-to");
        Ok(filter)
    }
}

impl Args {
    pub fn run(self) -> Result<ExitStatus> {
        let new_side = SideSelection { runs: self.runs.new_runs(), time: self.time.to_filter() };
        let time = self.base_time.to_filter(&new_side.time)?;
        let mut base_side = SideSelection { runs: self.runs.base_runs(), time };
        let [mut base, mut new] = match &self.new {
            Some(new) => {
                run_sets::ensure_stdin_once([&self.base, new])?;
                let read = |path, side| run_sets::read_side(slice::from_ref(path), side);
                [read(&self.base, &base_side)?, read(new, &new_side)?]
            }
            None => {
                ensure!(
                    self.base_time.is_given() || !base_side.runs.is_empty(),
                    "there is nothing to compare {} with: give a second path, or choose its baseline \
                     with --base-from, --base-to, --base-phase or --base-where",
                    self.base.display()
                );
                self.runs.ensure_both_sides_chosen()?;
                if base_side.runs.is_empty() {
                    base_side.runs = new_side.runs.clone();
                }
                run_sets::read(slice::from_ref(&self.base), [&base_side, &new_side])?
            }
        };
        let mixed_runs = self.runs.warnings(&base, &new);
        let mut diff = if self.base_time.is_given() {
            name_window(&mut base, &base_side.time);
            name_window(&mut new, &new_side.time);
            DiffReport::of_windows(base, new)?
        } else {
            DiffReport::new(&base, &new)
        };
        diff.warnings.extend(mixed_runs);
        self.format.print(&diff, Style::Heading, || page(&diff, self.all))?;
        Ok(ExitStatus::Success)
    }
}

#[cfg(unix)]
pub(super) fn print_text(base: &RunSet, new: &RunSet) -> Result<()> {
    let diff = DiffReport::new(base, new);
    ComparisonFormat::Text.print(&diff, Style::Heading, || page(&diff, false))
}

/// Adds the window to a side's name, since the path alone may not tell the sides apart.
fn name_window(set: &mut RunSet, filter: &TimeFilter) {
    if let Some(phase) = &filter.phase {
        set.name += &format!(" in {phase}");
    }
    let covered = Window::union(set.runs.iter().map(|run| run.window.clone()));
    if (filter.from.is_some() || filter.to.is_some()) && !covered.spans().is_empty() {
        let span = covered.bounds();
        let [from, to] = [span.from, span.to].map(|time| units::seconds(seconds(time)));
        set.name += &format!(" from {from} to {to}");
    }
}
