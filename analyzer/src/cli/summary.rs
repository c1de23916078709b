//! `tacho summary`

use anyhow::Result;
use clap::ValueEnum;

use super::Status;
use super::follow::{Look, follow};
use super::selection::{Selected, Selection};
use crate::analysis::sampling;
use crate::analysis::summary::Summary;
use crate::analysis::timeline::Timeline;
use crate::cli::stdout;
use crate::load::CaptureReader;
use crate::render::summary::{SampleJson, curve_steps, page, page_for_screen};

/// The width of a summary that is not going to a terminal.
const COLUMNS: usize = 96;
const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Text)]
    format: Format,

    /// Redraw as the capture grows, until its recording ends
    #[arg(long)]
    follow: bool,

    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// One screen, with sparklines
    Text,
    /// Every figure, with units in the keys
    Json,
    /// The text's content, for a pull request or a job summary
    Markdown,
    /// The layout of the NPU sampling script
    SampleJson,
}

impl Args {
    pub fn run(self) -> Result<Status> {
        if self.follow {
            follow(&self.selection, |selected, look| show(selected, self.format, Some(look)))?;
        } else {
            show(&self.selection.open()?, self.format, None)?;
        }
        Ok(Status::Fine)
    }
}

/// `look` is `None` unless the capture is being followed.
fn show(selected: &Selected, format: Format, look: Option<Look>) -> Result<()> {
    let recording = match look {
        Some(_) => selected.capture.range(&selected.window, CaptureReader::FULL_RESOLUTION)?,
        None => selected.load()?,
    };
    let summary = || Summary::new(&selected.capture, &recording);
    let timeline = |columns| {
        Timeline::with_steps(&recording, recording.window.bounds().split(curve_steps(columns)))
    };
    match format {
        Format::Text => {
            let terminal = stdout::terminal();
            let columns = terminal.map_or(COLUMNS, |terminal| terminal.columns);
            let text = page_for_screen(&summary(), &timeline(columns), columns).to_text(columns);
            stdout::print(&match (look, terminal) {
                (None, _) => text,
                (Some(_), None) => text + "\n",
                (Some(Look::Last), Some(_)) => format!("{CLEAR_SCREEN}{text}"),
                // A text that is taller than the screen would scroll its top away at each redraw.
                (Some(Look::Passing), Some(terminal)) => {
                    let fitting = text.split_inclusive('\n').take(terminal.rows.saturating_sub(1));
                    CLEAR_SCREEN.to_owned() + &fitting.collect::<String>()
                }
            })
        }
        Format::Json if look.is_some() => {
            stdout::print(&(serde_json::to_string(&summary())? + "\n"))
        }
        Format::Json => stdout::print_json(&summary()),
        Format::Markdown => stdout::print(&page(&summary(), &timeline(COLUMNS)).to_markdown()),
        Format::SampleJson => stdout::stream(|out| {
            let mut json = SampleJson::start(out, &sampling::Totals::new(&recording))?;
            let samples = |slice| sampling::samples(&slice, &recording);
            selected.capture.slices(&selected.window, samples, |samples| json.add(&samples))?;
            json.finish()
        }),
    }
}
