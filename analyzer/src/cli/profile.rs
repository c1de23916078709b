//! `tacho profile`

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::ValueEnum;
use serde::Serialize;

use super::selection::RecordingArgs;
use super::{ExitStatus, messages, run_sets, stdout};
use crate::analysis::profile::{
    FunctionChange, Grouping, Profile, ProfileOptions, TaskFilter, compare_functions,
};
use crate::format::text::printable;
use crate::load::{StackOptions, SymbolFolder};
use crate::pipeline::profile::{ProfileRequest, load};
use crate::render::profile::flame_graph::FlameGraph;
use crate::render::profile::folded;
use crate::render::profile::text::{self, TextOptions};
use crate::render::style::Styling;

/// The width of text that is not going to a terminal.
const DEFAULT_COLUMNS: usize = 110;
/// Whoever asks for one of these expects a picture or a page, and must not get text instead.
const UNSUPPORTED_EXTENSIONS: &[&str] = &["png", "jpg", "jpeg", "pdf", "html", "htm"];

const EXAMPLES: &str = "\
Examples:
  tacho profile run.tacho                        the top functions, if it was recorded with --stacks
  tacho profile run.tacho -o flame.svg           a flame graph
  tacho profile new.tacho --baseline old.tacho   the functions that became slower or faster";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Output format [default: by the extension of --output, or else text]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<ProfileFormat>,

    /// Output file, such as flame.svg (`-` for stdout)
    #[arg(short, long, value_name = "FILE", default_value = "-", hide_default_value = true)]
    output: PathBuf,

    /// Show Python's source lines instead of whole functions
    #[arg(long)]
    lines: bool,

    /// Include blocked Python threads, with what they were blocked on
    #[arg(long, conflicts_with = "native")]
    wall: bool,

    /// Show the native frames of Python threads instead of their Python frames
    #[arg(long)]
    native: bool,

    /// Show what changed since this capture
    #[arg(long, value_name = "CAPTURE")]
    baseline: Option<PathBuf>,

    /// Name stripped code from the binaries or debug files in this folder, matched by build id
    #[arg(long, value_name = "DIR")]
    symbols: Option<PathBuf>,

    /// Number of rows in a table of the text
    #[arg(long, value_name = "N", default_value_t = 15)]
    top: usize,

    /// Include only the threads with this id or name
    #[arg(long, value_name = "TID|NAME")]
    thread: Option<String>,

    #[command(flatten)]
    recording: RecordingArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum ProfileFormat {
    /// The top functions, and the calls that lead to them
    Text,
    /// Every function, with its self time and total time
    Json,
    /// A flame graph
    Svg,
    /// Folded stacks with their times in microseconds, for other flame graph tools
    Folded,
}

/// The JSON of a comparison is that of the new profile, with two more keys.
#[derive(Serialize)]
struct ComparisonJson<'a> {
    #[serde(flatten)]
    new: &'a Profile,
    baseline: &'a Profile,
    changes: &'a [FunctionChange],
}

impl Args {
    pub fn run(self) -> Result<ExitStatus> {
        run_sets::ensure_stdin_once(self.baseline.iter().chain([&self.recording.capture]))?;
        if self.format.is_none()
            && self.extension().is_some_and(|it| UNSUPPORTED_EXTENSIONS.contains(&&*it))
        {
            bail!(
                "cannot write {}: the formats are text, json, svg and folded. Use .svg for a flame graph, \
                 or tacho report for a web page",
                printable(&self.output.to_string_lossy())
            );
        }
        let symbols = self.symbols.as_deref().map(SymbolFolder::open).transpose()?;
        symbols.iter().flat_map(|folder| &folder.warnings).for_each(messages::warn);
        let request = ProfileRequest {
            stacks: StackOptions {
                native: self.native,
                wall: self.wall,
                symbols: symbols.as_ref(),
            },
            tasks: &TaskFilter {
                process: self.recording.tasks.process.clone(),
                thread: self.thread.clone(),
            },
            options: ProfileOptions { by_line: self.lines, grouping: self.grouping() },
        };
        let read = |path: &Path| -> Result<(String, Profile)> {
            let selected = self.recording.time.open(path)?;
            selected.ensure_not_overwritten_by(&self.output)?;
            let (profile, warning) = load(&selected, request)?;
            warning.iter().for_each(messages::warn);
            Ok((selected.capture.name.clone(), profile))
        };
        let (name, profile) = read(&self.recording.capture)?;
        let baseline = self.baseline.as_deref().map(read).transpose()?;
        if let Some((base_name, base)) = &baseline {
            for (name, profile) in [(base_name, base), (&name, &profile)] {
                let warning = |reason| {
                    format!("{name}: its functions may only seem faster, because {reason}")
                };
                profile.incomplete_reason().map(warning).iter().for_each(messages::warn);
            }
        }
        stdout::stream_or_save(&self.output, |out| match &baseline {
            None => self.write(self.title(&name), &profile, out),
            Some((base_name, base)) => {
                let title = self.title(&format!("{name} against {base_name}"));
                self.write_comparison(title, base, &profile, out)
            }
        })?;
        Ok(ExitStatus::Success)
    }

    fn write(&self, title: String, profile: &Profile, out: &mut dyn Write) -> Result<()> {
        match self.format() {
            ProfileFormat::Text => {
                let options = self.text_options();
                let page = text::page(title, profile, options);
                write!(out, "{}", page.to_styled_text(options.columns, self.styling()))?;
            }
            ProfileFormat::Json => write_json(profile, out)?,
            ProfileFormat::Svg => FlameGraph::new(&title, profile, self.wall).write(out)?,
            ProfileFormat::Folded => folded::write(&profile.tree, out)?,
        }
        Ok(())
    }

    fn write_comparison(
        &self,
        title: String,
        base: &Profile,
        new: &Profile,
        out: &mut dyn Write,
    ) -> Result<()> {
        let changes = || compare_functions(base, new, self.lines);
        match self.format() {
            ProfileFormat::Text => {
                let options = self.text_options();
                let page = text::comparison_page(title, [base, new], &changes(), options);
                write!(out, "{}", page.to_styled_text(options.columns, self.styling()))?;
            }
            ProfileFormat::Json => {
                write_json(&ComparisonJson { new, baseline: base, changes: &changes() }, out)?;
            }
            ProfileFormat::Svg => {
                FlameGraph::new(&title, new, self.wall).against(base).write(out)?
            }
            ProfileFormat::Folded => folded::write_comparison(&base.tree, &new.tree, out)?,
        }
        Ok(())
    }

    fn extension(&self) -> Option<String> {
        let name = self.output.to_string_lossy().to_ascii_lowercase();
        name.trim_end_matches(".gz").rsplit_once('.').map(|(_, it)| it.to_owned())
    }

    fn format(&self) -> ProfileFormat {
        let by_extension = self.extension().and_then(|it| ProfileFormat::from_str(&it, true).ok());
        self.format.or(by_extension).unwrap_or(ProfileFormat::Text)
    }

    /// Processes and threads often have other names in a baseline, so a comparison leaves them out.
    fn grouping(&self) -> Grouping {
        match (&self.baseline, self.wall) {
            (Some(_), _) => Grouping::None,
            (None, true) => Grouping::Thread,
            (None, false) => Grouping::Process,
        }
    }

    fn title(&self, captures: &str) -> String {
        let filters = [
            ("process", &self.recording.tasks.process),
            ("thread", &self.thread),
            ("phase", &self.recording.time.to_filter().phase),
        ];
        let filters =
            filters.iter().filter_map(|(kind, it)| Some(format!(", {kind} {}", it.as_ref()?)));
        let time = if self.wall { "Wall time" } else { "CPU time" };
        format!("{time} of {captures}{}", filters.collect::<String>())
    }

    fn styling(&self) -> Styling {
        if stdout::is_stdout(&self.output) { stdout::styling() } else { Styling::Off }
    }

    fn text_options(&self) -> TextOptions {
        let terminal = stdout::terminal().filter(|_| self.output == Path::new("-"));
        let columns = terminal.map_or(DEFAULT_COLUMNS, |terminal| terminal.columns);
        TextOptions { rows: self.top, columns, by_line: self.lines, wall: self.wall }
    }
}

fn write_json(value: &impl Serialize, out: &mut dyn Write) -> Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    Ok(writeln!(out)?)
}
