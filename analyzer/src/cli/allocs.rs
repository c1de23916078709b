//! `tacho allocs`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use super::Status;
use crate::import::allocs::{Field, Profile, Ranking, write_trace};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// JSON from `edmModuleAllocMonitorAnalyze.py -j`, with or without -t; plain, gzip or zstd; `-` is stdin
    file: PathBuf,

    /// What to draw, or to rank modules by
    #[arg(short, long, value_parser = field_parser(), ignore_case = true, default_value = "added")]
    field: Field,

    /// Where to write, gzipped if the name ends in .gz; `-` is stdout
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,

    /// Sort by start, which needs the fewest lanes; costs about 50 bytes of memory a measurement
    #[arg(long)]
    pack: bool,

    /// What to write
    #[arg(long, value_enum, default_value_t = Format::Trace)]
    format: Format,

    /// How many modules `--format text` lists
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: usize,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Chrome trace JSON, for Perfetto
    #[value(alias = "json")]
    Trace,
    /// A table of the modules that allocate most
    Text,
}

fn field_parser() -> impl TypedValueParser<Value = Field> {
    let values = Field::ALL.map(|field| PossibleValue::new(field.key()).help(field.description()));
    PossibleValuesParser::new(values).try_map(|name| {
        let mut fields = Field::ALL.into_iter();
        fields.find(|field| field.key().eq_ignore_ascii_case(&name)).ok_or("unknown field")
    })
}

impl Args {
    pub fn run(self) -> Result<Status> {
        output::ensure_distinct(&self.output, &self.file)?;
        let profile = Profile::open(&self.file, self.field)?;
        let write = |out: &mut dyn Write| match self.format {
            Format::Trace => write_trace(profile, self.pack, out),
            Format::Text => Ok(out.write_all(Ranking::of(profile)?.to_text(self.top).as_bytes())?),
        };
        output::to_file_or_gzip(&self.output, write)?;
        Ok(Status::Fine)
    }
}
