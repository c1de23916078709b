//! The state that the sensors of one capture group share: the current row, common entities and
//! pending warnings.

use tachograph_schema::catalogue::EntityKind;
use tachograph_schema::{Attributes, EntityId, GroupId, Writer};

use crate::messages;

/// A warning names this many sources, and counts the rest.
const MAX_NAMED_SOURCES: usize = 4;

pub struct SensorGroup {
    name: &'static str,
    id: Option<GroupId>,
    interval_us: i64,
    now_us: i64,
    /// The entities that more than one sensor reports on, by kind and name.
    shared: Vec<(EntityKind, Box<[u8]>, EntityId)>,
    /// The reasons that have not been printed yet, each with the sources that are missing because
    /// of it.
    pending_warnings: Vec<(String, Vec<String>)>,
    /// Whether the user already knows which sources the first sample will find missing.
    pub suppress_initial_warnings: bool,
}

impl SensorGroup {
    pub fn new(name: &'static str, interval_us: i64, now_us: i64) -> Self {
        SensorGroup {
            name,
            id: None,
            interval_us,
            now_us,
            shared: Vec::new(),
            pending_warnings: Vec::new(),
            suppress_initial_warnings: false,
        }
    }

    pub fn interval_us(&self) -> i64 {
        self.interval_us
    }

    pub fn now_us(&self) -> i64 {
        self.now_us
    }

    /// Sets the time of the current sample, without opening a row.
    pub fn advance(&mut self, now_us: i64) {
        self.now_us = now_us;
    }

    pub fn open_row(&mut self, capture: &mut Writer) {
        let id = self.id(capture);
        capture.sample(id, self.now_us);
    }

    /// Declares the group on first use, so that a machine without an NPU has no `npu` group.
    pub(super) fn id(&mut self, capture: &mut Writer) -> GroupId {
        *self.id.get_or_insert_with(|| capture.group(self.name, Some(self.interval_us)))
    }

    pub(super) fn shared_entity(
        &mut self,
        kind: EntityKind,
        name: &[u8],
        declare: impl FnOnce() -> EntityId,
    ) -> EntityId {
        if let Some(known) = self.shared.iter().find(|known| (known.0, &*known.1) == (kind, name)) {
            return known.2;
        }
        let entity = declare();
        self.shared.push((kind, name.into(), entity));
        entity
    }

    /// Stores an event for each text attribute that was replaced, since an entity's own record
    /// keeps only the latest value.
    pub(super) fn record_changes(
        &self,
        capture: &mut Writer,
        entity: EntityId,
        before: &Attributes,
        after: &Attributes,
    ) {
        for (name, _) in before.iter() {
            let (Some(previous), Some(value)) = (before.bytes(name), after.bytes(name)) else {
                continue;
            };
            if previous != value {
                let change = Attributes::new().with("name", name).with("value", value);
                capture.event(
                    self.now_us,
                    "attribute",
                    Some(entity),
                    change.with("previous", previous),
                );
            }
        }
    }

    pub(super) fn queue_warning(&mut self, source: &str, reason: &str) {
        match self.pending_warnings.iter_mut().find(|(known, _)| known == reason) {
            Some((_, sources)) => sources.push(source.to_owned()),
            None => self.pending_warnings.push((reason.to_owned(), vec![source.to_owned()])),
        }
    }

    /// Prints the sources that have gone missing, in one line for each reason.
    pub fn print_warnings(&mut self) {
        if std::mem::take(&mut self.suppress_initial_warnings) {
            self.pending_warnings.clear();
        }
        for (reason, mut sources) in self.pending_warnings.drain(..) {
            if sources.len() > MAX_NAMED_SOURCES + 1 {
                let rest = sources.split_off(MAX_NAMED_SOURCES).len();
                sources.push(format!("{rest} more"));
            }
            messages::note(format_args!("not recording {}: {reason}", sources.join(", ")));
        }
    }
}
