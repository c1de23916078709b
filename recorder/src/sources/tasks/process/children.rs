//! Records the usage of a process's reaped children that no sample saw, so that the analyzer can
//! name the parent of processes that were too brief to sample.

use tachograph_schema::catalogue::entity;
use tachograph_schema::{Attributes, EntityId, SeriesId, Writer};

use crate::sources::tasks::accounting::{PerUsageCounter, UsageCounter, UsageCounts};
use crate::sources::tasks::context::SampleContext;

/// The `reaped_children` entity of one process. Most processes never need one.
pub struct ReapedChildren {
    entity: EntityId,
    counters: PerUsageCounter<SeriesId>,
    counts: UsageCounts,
}

impl ReapedChildren {
    /// `since_us` is the earliest time at which the first of the children can have been reaped.
    pub fn new(context: &mut SampleContext, process: EntityId, since_us: i64) -> Self {
        let (capture, kind) = (&mut *context.capture, entity::REAPED_CHILDREN);
        let entity = capture.declare_entity(kind, Some(process), Some(since_us), Attributes::new());
        let counters = PerUsageCounter::declare(capture, context.group, entity);
        ReapedChildren { entity, counters, counts: UsageCounts::default() }
    }

    /// `has_io` says whether the process's `io` file, which includes its children, can be read.
    pub fn add(&mut self, capture: &mut Writer, delta: UsageCounts, has_io: bool) {
        self.counts = self.counts.plus(delta);
        self.counters.set(capture, &UsageCounter::FROM_STAT, &self.counts);
        if has_io {
            self.counters.set(capture, &UsageCounter::FROM_IO, &self.counts);
        }
    }

    pub fn end(self, capture: &mut Writer, now_us: i64) {
        capture.end(self.entity, now_us);
    }
}
