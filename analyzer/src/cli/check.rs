//! `tacho check`

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::Status;
use super::selection::Narrowing;
use super::sides::{self, Format};
use crate::analysis::compare::budget::Budget;
use crate::analysis::compare::check::Check;
use crate::analysis::compare::limit::{Bound, Written};
use crate::analysis::compare::verdict::Verdict;
use crate::cli::stdout;
use crate::render::compare::{check::page, junit};
use crate::{input, load, output};

const MAX_BUDGET_BYTES: u64 = 256 * 1024;

const AFTER_HELP: &str = "\
A KEY is the path of a number in `tacho summary --format json`.

Examples:
  tacho check run.tacho --max memory.peak_rss_bytes=300MiB --forbid throttled
  tacho check new/ --baseline base/ --max-increase cpu.total_s=10%

Exit status:
  0  every limit holds
  1  a limit is broken, or the target failed
  2  bad usage, an unknown key or unreadable input
  3  cannot tell: an incomplete capture, a missing value, or more noise than the limit";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// Runs of the build to judge: captures, folders of repeated runs, or - for stdin
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,

    /// Runs of the build to compare with (repeatable)
    #[arg(long, value_name = "CAPTURE")]
    baseline: Vec<PathBuf>,

    /// The most that a figure may be in any run, such as 300MiB or 2s (repeatable)
    #[arg(long, value_name = "KEY=VALUE")]
    max: Vec<String>,

    /// The least that a figure may be in any run (repeatable)
    #[arg(long, value_name = "KEY=VALUE")]
    min: Vec<String>,

    /// How far a figure may rise over the baseline: 10%, or an amount such as 20MiB (repeatable)
    #[arg(long, value_name = "KEY=P%")]
    max_increase: Vec<String>,

    /// How far a figure may fall below the baseline (repeatable)
    #[arg(long, value_name = "KEY=P%")]
    max_decrease: Vec<String>,

    /// A kind of finding that no run may have (repeatable)
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    forbid: Vec<String>,

    /// A TOML file of more limits (repeatable)
    #[arg(long, value_name = "FILE")]
    budget: Vec<PathBuf>,

    /// Also write the verdict as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,

    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Text)]
    format: Format,

    #[command(flatten)]
    narrowing: Narrowing,
}

impl Args {
    pub fn run(self) -> Result<Status> {
        sides::ensure_stdin_once(self.inputs())?;
        let budget = self.budget()?;
        if let Some(junit) = &self.junit {
            self.inputs().try_for_each(|input| output::ensure_distinct(junit, input))?;
            // What `--junit *.tacho` would otherwise destroy is not among the inputs.
            ensure!(
                !load::has_capture_extension(junit),
                "--junit {}: that is the name of a capture",
                junit.display()
            );
        }
        let read = |paths| sides::read(paths, &self.narrowing);
        let base = (!self.baseline.is_empty()).then(|| read(&self.baseline)).transpose()?;
        let check = Check::new(&budget, base.as_ref(), &read(&self.captures)?)?;

        let mut status = match check.verdict {
            Verdict::Pass => Status::Fine,
            Verdict::CannotTell => Status::CannotTell,
            Verdict::Fail => Status::Failed,
        };
        if let Some(path) = &self.junit {
            let saved = junit::xml(&check).and_then(|xml| stdout::print_or_save(path, &xml));
            status = status.after_telling(saved);
        }
        if self.junit.as_deref() != Some(Path::new("-")) {
            status = status.after_telling(self.format.print(&check, || page(&check)));
        }
        Ok(status)
    }

    fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        self.captures.iter().chain(&self.baseline).chain(&self.budget)
    }

    fn budget(&self) -> Result<Budget> {
        let mut budget = Budget::default();
        for path in &self.budget {
            budget.add_toml(&input::name(path), &read_budget(path)?)?;
        }
        let options = [&self.max, &self.min, &self.max_increase, &self.max_decrease];
        for (bound, texts) in Bound::ALL.into_iter().zip(options) {
            for text in texts {
                budget.limits.push(Written::from_option(bound, text)?);
            }
        }
        self.forbid.iter().try_for_each(|kind| budget.forbid(kind)).context("--forbid")?;
        ensure!(
            !budget.is_empty(),
            "there are no limits to check: give --max, --min, --max-increase, --max-decrease or \
             --forbid, or a --budget that has some"
        );
        let relative = budget.limits.iter().find(|limit| limit.bound.needs_baseline());
        if let Some(limit) = relative.filter(|_| self.baseline.is_empty()) {
            bail!("{}: a limit on a change needs --baseline", limit.origin);
        }
        Ok(budget)
    }
}

fn read_budget(path: &Path) -> Result<String> {
    input::read(path, |input| {
        let mut bytes = Vec::new();
        input.into_text().take(MAX_BUDGET_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_BUDGET_BYTES, "a budget is at most 256 KiB");
        // A comment saved in another encoding does no harm. In a limit, it is an error with a line.
        Ok(String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace('\r', "\n"))
    })
}
