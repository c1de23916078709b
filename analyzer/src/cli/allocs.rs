//! `tacho allocs`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use super::ExitStatus;
use crate::cli::stdout;
use crate::import::allocs::{AllocationField, AllocationProfileReader, ModuleAllocationRanking};
use crate::output;
use crate::render::import::allocs::{ranking_text, write_trace};

#[derive(clap::Args)]
pub struct Args {
    /// CMSSW allocation profile from `edmModuleAllocMonitorAnalyze.py -j` (with or without -t),
    /// optionally compressed with gzip or zstd (`-` for stdin)
    file: PathBuf,

    /// Quantity to show in the trace, or to rank the modules by
    #[arg(short, long, value_parser = field_parser(), ignore_case = true, default_value = "added")]
    field: AllocationField,

    /// Output file, compressed with gzip if its name ends in .gz (`-` for stdout)
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,

    /// Sort the calls by start time, so that the trace needs the fewest rows. Uses about 50 bytes
    /// of memory per measurement
    #[arg(long)]
    pack: bool,

    /// Output format
    #[arg(long, value_enum, default_value_t = AllocsOutputFormat::Trace)]
    format: AllocsOutputFormat,

    /// Number of modules to list with `--format text`
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: usize,
}

#[derive(Clone, Copy, ValueEnum)]
enum AllocsOutputFormat {
    /// Chrome trace JSON, for Perfetto
    #[value(alias = "json")]
    Trace,
    /// Table of the modules that allocate the most
    Text,
}

fn field_parser() -> impl TypedValueParser<Value = AllocationField> {
    let values =
        AllocationField::ALL.map(|field| PossibleValue::new(field.key()).help(field.description()));
    PossibleValuesParser::new(values).try_map(|name| {
        let mut fields = AllocationField::ALL.into_iter();
        fields.find(|field| field.key().eq_ignore_ascii_case(&name)).ok_or("unknown field")
    })
}

impl Args {
    pub fn run(self) -> Result<ExitStatus> {
        output::ensure_distinct(&self.output, &self.file)?;
        let profile = AllocationProfileReader::open(&self.file, self.field)?;
        let write = |out: &mut dyn Write| match self.format {
            AllocsOutputFormat::Trace => write_trace(profile, self.pack, out),
            AllocsOutputFormat::Text => {
                let ranking = ModuleAllocationRanking::read(profile)?;
                Ok(out.write_all(ranking_text(&ranking, self.top).as_bytes())?)
            }
        };
        stdout::stream_or_save(&self.output, write)?;
        Ok(ExitStatus::Success)
    }
}
