//! `tacho export`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::builder::TypedValueParser;

use super::Status;
use super::selection::{Selected, Selection};
use crate::analysis::readings;
use crate::analysis::summary::Summary;
use crate::cli::stdout;
use crate::load::RecordingSlice;
use crate::output;
use crate::tables::runs::Run;
use crate::tables::{self, Encoder, Format, markers, runs, samples, totals};

const TABLES: [&str; 8] =
    ["samples", "tasks", "entities", "phases", "phase_runs", "marks", "findings", "run"];

#[derive(clap::Args)]
pub struct Args {
    /// The folder for the tables: samples, tasks, phases, findings and others
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,

    #[arg(long, value_parser = format_parser(), ignore_case = true, default_value = "parquet")]
    format: Format,

    #[command(flatten)]
    selection: Selection,
}

fn format_parser() -> impl TypedValueParser<Value = Format> {
    super::choice_parser([
        (Format::Parquet, "parquet", "Typed and compressed"),
        (Format::Csv, "csv", "For spreadsheets"),
        (Format::Jsonl, "jsonl", "One JSON object per line"),
    ])
}

impl Args {
    pub fn run(self) -> Result<Status> {
        stdout::ensure_folder(&self.output, "-o")?;
        let selected = self.selection.open()?;
        TABLES.iter().try_for_each(|table| selected.protect_from(&self.path(table)))?;
        let simulated = self.write_totals(&selected)?;
        output::to_file(&self.path("samples"), |out| {
            self.write_samples(&selected, simulated, out)
        })?;
        Ok(Status::Fine)
    }

    fn path(&self, table: &str) -> PathBuf {
        self.output.join(table).with_extension(self.format.extension())
    }

    /// Every table but the samples. Says whether the recording is simulated.
    fn write_totals(&self, selected: &Selected) -> Result<bool> {
        let (recording, format) = (selected.load()?, self.format);
        let summary = Summary::new(&selected.capture, &recording);
        let write = |name, table| {
            output::to_file(&self.path(name), |out| tables::write(table, format, out))
        };
        write("run", runs::table(&[Run::new(&summary)?])?)?;
        write("tasks", totals::tasks(&summary)?)?;
        write("phases", totals::phases(&summary)?)?;
        write("findings", totals::findings(&summary)?)?;
        write("entities", totals::entities(&recording)?)?;
        output::to_file(&self.path("marks"), |out| markers::marks(&recording, format, out))?;
        output::to_file(&self.path("phase_runs"), |out| {
            markers::phase_runs(&recording, format, out)
        })?;
        Ok(recording.is_simulated())
    }

    fn write_samples(&self, from: &Selected, simulated: bool, out: &mut dyn Write) -> Result<()> {
        let Selected { capture, window } = from;
        let losses = samples::table(&[readings::of_losses(&capture.losses, window)], simulated)?;
        let mut encoder = Encoder::new(losses.schema(), self.format, out)?;
        let rows = |slice: RecordingSlice| samples::table(&readings::of_slice(&slice), simulated);
        capture.slices(window, rows, |rows| encoder.push(rows?))?;
        encoder.push(losses)?;
        encoder.finish()
    }
}
