//! `tacho summary`

use anyhow::Result;
use clap::ValueEnum;

use super::Status;
use super::follow::follow;
use super::selection::{Selected, Selection};
use crate::analysis::sampling;
use crate::analysis::summary::Summary;
use crate::analysis::timeline::Timeline;
use crate::output;
use crate::render::summary::{Page, curve_steps};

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
            follow(&self.selection, |selected| show(selected, self.format, true))?;
        } else {
            show(&self.selection.open()?, self.format, false)?;
        }
        Ok(Status::Fine)
    }
}

fn show(selected: &Selected, format: Format, following: bool) -> Result<()> {
    let recording = selected.load()?;
    let summary = || Summary::new(&selected.capture, &recording);
    let timeline = |columns| {
        Timeline::with_steps(&recording, recording.window.hull().split(curve_steps(columns)))
    };
    match format {
        Format::Text => {
            let terminal = output::terminal();
            let columns = terminal.map_or(COLUMNS, |terminal| terminal.columns);
            let text = Page::for_screen(&summary(), &timeline(columns), columns).to_text(columns);
            output::print(&match terminal.filter(|_| following) {
                // A text that is taller than the screen would scroll its top away at each redraw.
                Some(terminal) if !selected.capture.has_end() => {
                    let fitting = text.split_inclusive('\n').take(terminal.rows.saturating_sub(1));
                    CLEAR_SCREEN.to_owned() + &fitting.collect::<String>()
                }
                Some(_) => format!("{CLEAR_SCREEN}{text}"),
                None if following => text + "\n",
                None => text,
            })
        }
        Format::Json if following => output::print(&(serde_json::to_string(&summary())? + "\n")),
        Format::Json => output::print_json(&summary()),
        Format::Markdown => output::print(&Page::new(&summary(), &timeline(COLUMNS)).to_markdown()),
        Format::SampleJson => output::to_stdout(|out| {
            let totals = serde_json::to_string_pretty(&sampling::Totals::new(&recording))?;
            write!(out, "{{\n  \"summary\": {},\n  \"samples\": [", totals.replace('\n', "\n  "))?;
            let mut separator = "";
            let samples = |slice| sampling::samples(&slice, &recording);
            selected.capture.slices(&selected.window, samples, |samples| {
                for sample in samples {
                    write!(out, "{}\n    ", std::mem::replace(&mut separator, ","))?;
                    serde_json::to_writer(&mut *out, &sample)?;
                }
                Ok(())
            })?;
            Ok(writeln!(out, "\n  ]\n}}")?)
        }),
    }
}
