//! The file in which a work unit keeps what statistics across runs need: for each recording, every
//! number that a key can address, and the length of every run of its phases.
//!
//! The first line is a JSON list of where each recording's blocks are, and the blocks follow. A
//! reader can therefore skip the phases, and the sections of the summary, that it does not need. A
//! section is JSON, compressed with zstd if it is large. Lengths are little-endian 64-bit
//! microseconds.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::analysis::across_runs::grouping::PhaseLengths;
use crate::analysis::across_runs::stats::RunData;
use crate::analysis::across_runs::summary_json::SummaryJson;
use crate::load::{Micros, Recording};

/// Small sections come first, so one read of this size usually gets the first line and all that is
/// needed.
const BUFFER_BYTES: usize = 8 << 10;
/// The sections that list every task make up most of a summary, and are seldom read.
const MIN_COMPRESSED_BYTES: usize = 8 << 10;
const COMPRESSION_LEVEL: i32 = 1;
const DAMAGED: &str = "it is damaged";

#[derive(Deserialize, Serialize)]
struct RunEntry {
    /// The name of each section, its block, and whether that is compressed.
    sections: Vec<(String, Block, bool)>,
    /// The name of each phase, the lengths of its complete runs, and the number of its other runs.
    phases: Vec<(String, Block, usize)>,
}

/// An offset from the end of the first line, a size in bytes, and a hash.
#[derive(Clone, Copy, Deserialize, Serialize)]
struct Block(u64, u64, u64);

#[derive(Default)]
pub struct RunDataWriter {
    entries: Vec<RunEntry>,
    blocks: Vec<u8>,
}

impl RunDataWriter {
    pub fn push(&mut self, summary: &SummaryJson, recording: &Recording) -> Result<()> {
        let mut by_size = Vec::from_iter(&summary.sections);
        by_size.sort_by_key(|(_, text)| text.len());
        let section = |(name, text): (&String, &String)| {
            let is_compressed = text.len() >= MIN_COMPRESSED_BYTES;
            let block = if is_compressed {
                self.add_block(
                    zstd::bulk::compress(text.as_bytes(), COMPRESSION_LEVEL)?.into_iter(),
                )
            } else {
                self.add_block(text.bytes())
            };
            Ok((name.clone(), block, is_compressed))
        };
        let sections = by_size.into_iter().map(section).collect::<Result<_>>()?;
        let phase = |name: &String| {
            let PhaseLengths { complete, unfinished } = PhaseLengths::of(recording, name)?;
            let block = self.add_block(complete.into_iter().flat_map(Micros::to_le_bytes));
            Some((name.clone(), block, unfinished))
        };
        let phases = recording.markers.phases.keys().filter_map(phase).collect();
        self.entries.push(RunEntry { sections, phases });
        Ok(())
    }

    fn add_block(&mut self, bytes: impl Iterator<Item = u8>) -> Block {
        let offset = self.blocks.len();
        self.blocks.extend(bytes);
        let added = &self.blocks[offset..];
        Block(offset as u64, added.len() as u64, xxh3_64(added))
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        Ok([&serde_json::to_vec(&self.entries)?[..], b"\n", &self.blocks].concat())
    }
}

pub struct RunDataReader {
    entries: Vec<RunEntry>,
    blocks: BlockReader,
}

struct BlockReader {
    input: BufReader<File>,
    /// The size of all the blocks, and the offset among them of the next byte of `input`.
    total_bytes: u64,
    position: u64,
}

impl RunDataReader {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let file_bytes = file.metadata()?.len();
        let (mut input, mut line) = (BufReader::with_capacity(BUFFER_BYTES, file), Vec::new());
        input.read_until(b'\n', &mut line)?;
        let entries = serde_json::from_slice(&line).ok().context(DAMAGED)?;
        let total_bytes = file_bytes.saturating_sub(line.len() as u64);
        Ok(RunDataReader { entries, blocks: BlockReader { input, total_bytes, position: 0 } })
    }

    /// Reads the `nth` recording, counted from 0, with the sections that `is_wanted` accepts.
    pub fn run(&mut self, nth: usize, is_wanted: impl Fn(&str) -> bool) -> Result<RunData> {
        let entry = self.entries.get(nth).context(DAMAGED)?;
        let section = |&(ref name, block, is_compressed): &(String, Block, bool)| {
            let stored = self.blocks.read(block)?;
            let bytes = if is_compressed { zstd::decode_all(&stored[..])? } else { stored };
            Ok((name.clone(), String::from_utf8(bytes)?))
        };
        let wanted = entry.sections.iter().filter(|(name, ..)| is_wanted(name));
        Ok(RunData {
            summary: SummaryJson { sections: wanted.map(section).collect::<Result<_>>()? },
            phase_names: entry.phases.iter().map(|(name, ..)| name.clone()).collect(),
            is_from_earlier_release: false,
        })
    }

    /// Fails if the recording has no such phase.
    pub fn lengths(&mut self, nth: usize, phase: &str) -> Result<PhaseLengths> {
        let mut phases = self.entries.get(nth).context(DAMAGED)?.phases.iter();
        let &(_, block, unfinished) = phases.find(|(name, ..)| name == phase).context(DAMAGED)?;
        let bytes = self.blocks.read(block)?;
        let complete = bytes.as_chunks().0.iter().copied().map(Micros::from_le_bytes).collect();
        Ok(PhaseLengths { complete, unfinished })
    }
}

impl BlockReader {
    fn read(&mut self, Block(offset, size, hash): Block) -> Result<Vec<u8>> {
        let end =
            offset.checked_add(size).filter(|&end| end <= self.total_bytes).context(DAMAGED)?;
        self.input.seek_relative(offset.cast_signed() - self.position.cast_signed())?;
        let mut bytes = vec![0; usize::try_from(size)?];
        self.input.read_exact(&mut bytes)?;
        self.position = end;
        ensure!(xxh3_64(&bytes) == hash, DAMAGED);
        Ok(bytes)
    }
}
