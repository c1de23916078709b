//! The file in which a work unit keeps what statistics across runs need: for each recording, every
//! number that a key can address, and the length of every run of its phases.
//!
//! The first line is a JSON list of where each recording's blocks are, and the blocks follow. A reader
//! can therefore skip the phases that it does not need. Lengths are little-endian 64-bit microseconds.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::analysis::across_runs::grouping::PhaseLengths;
use crate::load::{Micros, Recording};

/// One read usually gets the first line and the summary of the first recording.
const BUFFER_BYTES: usize = 16 << 10;
const DAMAGED: &str = "it is damaged";

#[derive(Deserialize, Serialize)]
struct RunEntry {
    summary: Block,
    /// The lengths of each phase's complete runs, and the number of its other runs.
    phases: IndexMap<String, (Block, usize)>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
struct Block {
    /// This is counted from the end of the first line.
    offset: u64,
    bytes: u64,
    hash: u64,
}

#[derive(Default)]
pub struct RunDataWriter {
    entries: Vec<RunEntry>,
    blocks: Vec<u8>,
}

impl RunDataWriter {
    pub fn push(&mut self, summary_json: &str, recording: &Recording) {
        let summary = self.add_block(summary_json.bytes());
        let phase = |name: &String| {
            let PhaseLengths { complete, unfinished } = PhaseLengths::of(recording, name)?;
            let block = self.add_block(complete.into_iter().flat_map(Micros::to_le_bytes));
            Some((name.clone(), (block, unfinished)))
        };
        let phases = recording.markers.phases.keys().filter_map(phase).collect();
        self.entries.push(RunEntry { summary, phases });
    }

    fn add_block(&mut self, bytes: impl Iterator<Item = u8>) -> Block {
        let offset = self.blocks.len();
        self.blocks.extend(bytes);
        let added = &self.blocks[offset..];
        Block { offset: offset as u64, bytes: added.len() as u64, hash: xxh3_64(added) }
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        Ok([&serde_json::to_vec(&self.entries)?[..], b"\n", &self.blocks].concat())
    }
}

pub struct RunDataReader {
    input: BufReader<File>,
    entries: Vec<RunEntry>,
    /// The size of all the blocks, and the offset among them of the next byte of `input`.
    block_bytes: u64,
    offset: u64,
}

impl RunDataReader {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let file_bytes = file.metadata()?.len();
        let (mut input, mut line) = (BufReader::with_capacity(BUFFER_BYTES, file), Vec::new());
        input.read_until(b'\n', &mut line)?;
        let entries = serde_json::from_slice(&line).ok().context(DAMAGED)?;
        let block_bytes = file_bytes.saturating_sub(line.len() as u64);
        Ok(RunDataReader { input, entries, block_bytes, offset: 0 })
    }

    /// Returns the JSON of the `nth` recording, counted from 0.
    pub fn summary(&mut self, nth: usize) -> Result<String> {
        let block = self.entries.get(nth).context(DAMAGED)?.summary;
        Ok(String::from_utf8(self.read(block)?)?)
    }

    /// Fails if the recording has no such phase.
    pub fn lengths(&mut self, nth: usize, phase: &str) -> Result<PhaseLengths> {
        let entry = self.entries.get(nth).and_then(|entry| entry.phases.get(phase));
        let &(block, unfinished) = entry.context(DAMAGED)?;
        let bytes = self.read(block)?;
        let complete = bytes.as_chunks().0.iter().copied().map(Micros::from_le_bytes).collect();
        Ok(PhaseLengths { complete, unfinished })
    }

    fn read(&mut self, block: Block) -> Result<Vec<u8>> {
        let end = block.offset.checked_add(block.bytes).filter(|&end| end <= self.block_bytes);
        let end = end.context(DAMAGED)?;
        self.input.seek_relative(block.offset.cast_signed() - self.offset.cast_signed())?;
        let mut bytes = vec![0; usize::try_from(block.bytes)?];
        self.input.read_exact(&mut bytes)?;
        self.offset = end;
        ensure!(xxh3_64(&bytes) == block.hash, DAMAGED);
        Ok(bytes)
    }
}
