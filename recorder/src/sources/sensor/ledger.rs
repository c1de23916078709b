//! What the sensors of one group share: its open row, their common entities and their bad news.

use tachograph_schema::{Attributes, EntityId, GroupId, Writer};

use crate::messages;

/// A message names this many sources, and counts the rest.
const MOST_NAMED: usize = 4;

pub struct Ledger {
    name: &'static str,
    interval_us: i64,
    now_us: i64,
    /// The entities that more than one sensor reports on, by kind and name.
    shared: Vec<(&'static str, Box<[u8]>, EntityId)>,
    /// Reasons that the user has yet to hear, each with the sources that it keeps away.
    news: Vec<(String, Vec<String>)>,
    /// Set where the user knows already what the first sample will find missing.
    pub first_news_is_old: bool,
}

impl Ledger {
    pub fn new(name: &'static str, interval_us: i64, now_us: i64) -> Self {
        Ledger {
            name,
            interval_us,
            now_us,
            shared: Vec::new(),
            news: Vec::new(),
            first_news_is_old: false,
        }
    }

    pub fn interval_us(&self) -> i64 {
        self.interval_us
    }

    pub fn now_us(&self) -> i64 {
        self.now_us
    }

    /// Moves on to the time of a sample, without opening a row.
    pub fn advance(&mut self, now_us: i64) {
        self.now_us = now_us;
    }

    pub fn open_row(&self, capture: &mut Writer) {
        let group = self.group(capture);
        capture.sample(group, self.now_us);
    }

    /// Declared on first use, so that a machine without an NPU has no such group.
    pub(super) fn group(&self, capture: &mut Writer) -> GroupId {
        capture.group(self.name, Some(self.interval_us))
    }

    pub(super) fn shared_entity(
        &mut self,
        kind: &'static str,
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

    pub(super) fn add_news(&mut self, source: &str, reason: &str) {
        match self.news.iter_mut().find(|(known, _)| known == reason) {
            Some((_, sources)) => sources.push(source.to_owned()),
            None => self.news.push((reason.to_owned(), vec![source.to_owned()])),
        }
    }

    /// Tells the user what has gone missing, in one line for each reason.
    pub fn tell_news(&mut self) {
        if std::mem::take(&mut self.first_news_is_old) {
            self.news.clear();
        }
        for (reason, mut sources) in self.news.drain(..) {
            if sources.len() > MOST_NAMED + 1 {
                let rest = sources.split_off(MOST_NAMED).len();
                sources.push(format!("{rest} more"));
            }
            messages::note(format_args!("not recording {}: {reason}", sources.join(", ")));
        }
    }
}
