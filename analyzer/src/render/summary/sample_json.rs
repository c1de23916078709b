//! Writes the legacy JSON format. It is streamed, because a day has a million samples.

use std::io::Write;

use anyhow::Result;

use crate::analysis::legacy_samples::{LegacySample, LegacyTotals};

pub struct SampleJsonWriter<'a> {
    out: &'a mut dyn Write,
    has_samples: bool,
}

impl<'a> SampleJsonWriter<'a> {
    pub fn start(out: &'a mut dyn Write, totals: &LegacyTotals) -> Result<Self> {
        let totals = serde_json::to_string_pretty(totals)?.replace('\n', "\n  ");
        write!(out, "{{\n  \"summary\": {totals},\n  \"samples\": [")?;
        Ok(SampleJsonWriter { out, has_samples: false })
    }

    pub fn add(&mut self, samples: &[LegacySample]) -> Result<()> {
        for sample in samples {
            write!(self.out, "{}\n    ", if self.has_samples { "," } else { "" })?;
            serde_json::to_writer(&mut *self.out, sample)?;
            self.has_samples = true;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        Ok(writeln!(self.out, "\n  ]\n}}")?)
    }
}
