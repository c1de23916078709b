//! `tacho check`

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::ExitStatus;
use super::run_sets::{self, ComparisonFormat, SideSelection, WhereArgs};
use super::selection::TimeFilterArgs;
use crate::analysis::compare::budget::Budget;
use crate::analysis::compare::check::CheckReport;
use crate::analysis::compare::runs::RunSet;
use crate::analysis::compare::threshold::{ThresholdKind, ThresholdText};
use crate::analysis::compare::verdict::Verdict;
use crate::cli::stdout;
use crate::render::compare::check::{page, verdict_style};
use crate::render::compare::junit;
use crate::{input, load, output};

const MAX_BUDGET_BYTES: u64 = 256 * 1024;

const AFTER_HELP: &str = "\
A KEY is the path of a number in `tacho summary --format json`.

Examples:
  tacho check run.tacho --max memory.peak_rss_bytes=300MiB --forbid throttled --strict
  tacho check new/ --baseline base/ --max-increase cpu.total_s=10%
  tacho check runs/ --base-where build=a --where build=b --max-increase cpu.total_s=10%

Exit status:
  0  every check passed
  1  a check failed, or the target failed
  2  bad usage, an unknown key or unreadable input
  3  cannot tell: an incomplete capture, a missing value, noise larger than the threshold,
     or with --strict a forbidden finding that could not be evaluated";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// Runs to check: captures, folders of repeated runs, or - for stdin
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,

    /// Baseline runs for --max-increase and --max-decrease (repeatable)
    #[arg(long, value_name = "CAPTURE")]
    baseline: Vec<PathBuf>,

    /// Fail if a metric is above this in any run, such as memory.peak_rss_bytes=300MiB (repeatable)
    #[arg(long, value_name = "KEY=VALUE")]
    max: Vec<String>,

    /// Fail if a metric is below this in any run (repeatable)
    #[arg(long, value_name = "KEY=VALUE")]
    min: Vec<String>,

    /// Maximum increase of a metric over the baseline, such as 10% or 20MiB (repeatable)
    #[arg(long, value_name = "KEY=P%")]
    max_increase: Vec<String>,

    /// Maximum decrease of a metric from the baseline (repeatable)
    #[arg(long, value_name = "KEY=P%")]
    max_decrease: Vec<String>,

    /// Fail if any run has this kind of finding, such as throttled (repeatable)
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    forbid: Vec<String>,

    /// Exit with status 3 if a forbidden finding could not be evaluated, as throttled cannot
    /// without a thermal zone
    #[arg(long)]
    strict: bool,

    /// Read more thresholds from a TOML file (repeatable)
    #[arg(long, value_name = "FILE")]
    budget: Vec<PathBuf>,

    /// Also write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,

    /// Output format
    #[arg(long, value_enum, ignore_case = true, default_value_t = ComparisonFormat::Text)]
    format: ComparisonFormat,

    #[command(flatten)]
    runs: WhereArgs,

    #[command(flatten)]
    time: TimeFilterArgs,
}

impl Args {
    pub fn run(self) -> Result<ExitStatus> {
        run_sets::ensure_stdin_once(self.inputs())?;
        let budget = self.budget()?;
        if let Some(junit) = &self.junit {
            self.inputs().try_for_each(|input| output::ensure_distinct(junit, input))?;
            // With `--junit *.tacho`, the file that would be overwritten is not one of the inputs.
            ensure!(
                !load::has_capture_extension(junit),
                "--junit {}: that is the name of a capture",
                junit.display()
            );
        }
        let (base, new) = self.read_sides()?;
        let mut check = CheckReport::new(&budget, base.as_ref(), &new)?;
        check.warnings.extend(base.iter().flat_map(|base| self.runs.warnings(base, &new)));

        let mut status = match check.verdict {
            Verdict::Pass => ExitStatus::Success,
            Verdict::CannotTell => ExitStatus::Inconclusive,
            Verdict::Fail => ExitStatus::Failure,
        };
        if let Some(path) = &self.junit {
            let saved = junit::xml(&check).and_then(|xml| stdout::print_or_save(path, &xml));
            status = status.with_write_result(saved);
        }
        if self.junit.as_deref() != Some(Path::new("-")) {
            let printed = self.format.print(&check, verdict_style(check.verdict), || page(&check));
            status = status.with_write_result(printed);
        }
        Ok(status)
    }

    fn has_baseline(&self) -> bool {
        !self.baseline.is_empty() || !self.runs.base_runs().is_empty()
    }

    /// Returns the baseline, if there is one, and the new runs.
    fn read_sides(&self) -> Result<(Option<RunSet>, RunSet)> {
        let [base_side, new_side] = [self.runs.base_runs(), self.runs.new_runs()]
            .map(|runs| SideSelection { runs, time: self.time.to_filter() });
        if self.baseline.is_empty() && self.has_baseline() {
            self.runs.ensure_both_sides_chosen()?;
            let [base, new] = run_sets::read(&self.captures, [&base_side, &new_side])?;
            return Ok((Some(base), new));
        }
        let base = self.has_baseline().then(|| run_sets::read_side(&self.baseline, &base_side));
        Ok((base.transpose()?, run_sets::read_side(&self.captures, &new_side)?))
    }

    fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        self.captures.iter().chain(&self.baseline).chain(&self.budget)
    }

    fn budget(&self) -> Result<Budget> {
        let mut budget = Budget { is_strict: self.strict, ..Budget::default() };
        for path in &self.budget {
            budget.add_toml(&input::name(path), &read_budget(path)?)?;
        }
        let options = [&self.max, &self.min, &self.max_increase, &self.max_decrease];
        for (kind, texts) in ThresholdKind::ALL.into_iter().zip(options) {
            for text in texts {
                budget.thresholds.push(ThresholdText::from_option(kind, text)?);
            }
        }
        self.forbid.iter().try_for_each(|kind| budget.forbid(kind)).context("--forbid")?;
        ensure!(
            !budget.is_empty(),
            "no thresholds were given: use --max, --min, --max-increase, --max-decrease or \
             --forbid, or a --budget file that sets one"
        );
        let relative = budget.thresholds.iter().find(|threshold| threshold.kind.needs_baseline());
        if let Some(threshold) = relative.filter(|_| !self.has_baseline()) {
            bail!("{}: a threshold on a change needs --baseline or --base-where", threshold.origin);
        }
        Ok(budget)
    }
}

fn read_budget(path: &Path) -> Result<String> {
    input::read(path, |input| {
        let mut bytes = Vec::new();
        input.into_text().take(MAX_BUDGET_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_BUDGET_BYTES, "a budget is at most 256 KiB");
        // Text in another encoding is harmless in a comment. Elsewhere it causes a parse error.
        Ok(String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace('\r', "\n"))
    })
}
