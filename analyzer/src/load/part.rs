//! Where one segment is stored, so that it can be decoded whenever it is needed.

use std::io::Read;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use tachograph_schema::{Error, Event, Item, Reader, Segment, StoredSegment};

use super::store::Store;
use super::{Micros, Span, slice};

pub struct Part {
    pub store: Arc<Store>,
    pub bytes: Range<u64>,
    pub sequence: RangeInclusive<u64>,
    pub sealed_us: i64,
    pub ends_recording: bool,
    /// The time that it covers. This and the next are known once all parts are in order.
    pub span: Span,
    pub follows_loss: bool,
}

impl Part {
    pub fn new(store: &Arc<Store>, stored: &StoredSegment) -> Self {
        Part {
            store: Arc::clone(store),
            bytes: stored.bytes(),
            sequence: stored.sequence(),
            sealed_us: stored.sealed_us(),
            ends_recording: stored.ends_recording(),
            span: Span::default(),
            follows_loss: false,
        }
    }

    pub fn decode(&self) -> Result<Segment> {
        self.read(StoredSegment::decode)
    }

    pub fn events(&self) -> Result<Vec<Event>> {
        self.read(StoredSegment::events)
    }

    fn read<T>(&self, decode: fn(&StoredSegment) -> Result<T, Error>) -> Result<T> {
        let Range { start, end } = self.bytes;
        let read = || {
            let item = self
                .store
                .read_from(start, |file| Ok(Reader::new(file.take(end - start)).next()))?;
            match item {
                Some(Ok(Item::Segment(stored))) if stored.sealed_us() == self.sealed_us => {
                    Ok(decode(&stored)?)
                }
                _ => bail!("it changed while it was being read"),
            }
        };
        read().with_context(|| format!("cannot read {} at byte {start}", self.store.name))
    }

    /// The time of the last sample before it, whose values it restates.
    pub fn resumed_at(&self) -> Result<Micros> {
        let segment = self.decode()?;
        let previous_us = match slice::main_group(&segment) {
            Some(main) => segment.groups[main].previous_us,
            None => segment.groups.iter().filter_map(|group| group.previous_us).max(),
        };
        Ok(previous_us.map_or(0, |previous_us| previous_us - segment.start_us))
    }
}
