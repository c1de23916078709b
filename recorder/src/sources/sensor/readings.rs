//! The values that a parser found in one file, and the series that they go into.

use tachograph_schema::{Attributes, EntityId, SeriesId, Writer};

use super::{Ledger, Metric, SensorValue};

/// The entity that values belong to.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    kind: &'static str,
    name: &'a [u8],
    index: Option<i64>,
    about: Option<&'a Attributes>,
    life: Life,
}

#[derive(Clone, Copy, PartialEq)]
enum Life {
    Own,
    Shared,
    WhileUsed,
}

impl<'a> Subject<'a> {
    pub const fn named(kind: &'static str, name: &'a [u8]) -> Self {
        Subject { kind, name, index: None, about: None, life: Life::Own }
    }

    /// One with an `index`, which also ends its name: `cpu3`.
    pub const fn numbered(kind: &'static str, stem: &'a str, index: i64) -> Self {
        Subject { index: Some(index), ..Self::named(kind, stem.as_bytes()) }
    }

    /// Gives it more attributes, or replaces its name.
    pub const fn about(self, about: &'a Attributes) -> Self {
        Subject { about: Some(about), ..self }
    }

    /// Makes it the same entity for each sensor that gives this kind and name.
    pub const fn shared(self) -> Self {
        Subject { life: Life::Shared, ..self }
    }

    /// Leaves it out while all its counters are zero, and ends it when it is no longer listed.
    pub const fn while_used(self) -> Self {
        Subject { life: Life::WhileUsed, ..self }
    }
}

/// Subjects are remembered from one reading to the next, so a steady one allocates nothing.
#[derive(Default)]
pub struct Readings {
    tracks: Vec<Track>,
    /// Where the next subject probably is, since files keep their order.
    cursor: usize,
}

struct Track {
    kind: &'static str,
    name: Box<[u8]>,
    index: Option<i64>,
    life: Life,
    attributes: Attributes,
    /// The attributes as the capture has them, if they have changed since.
    outdated: Option<Attributes>,
    entity: Option<EntityId>,
    /// The last time at which it was known to have counted nothing yet.
    unused_us: Option<i64>,
    columns: Vec<Column>,
}

struct Column {
    metric: Metric,
    value: Option<i64>,
    series: Option<SeriesId>,
    stored: Option<i64>,
    /// The file has left it out since it was last stored.
    was_unlisted: bool,
}

impl Readings {
    pub fn put(&mut self, subject: Subject, metric: Metric, value: i64) {
        self.column(subject, metric).value = Some(value);
    }

    /// Whether the parser has found nothing so far.
    pub fn is_empty(&self) -> bool {
        !self.tracks.iter().any(Track::is_listed)
    }

    pub(super) fn expect(&mut self, subject: Subject, metric: Metric) {
        self.column(subject, metric);
    }

    pub(super) fn expect_subject(&mut self, subject: Subject) {
        self.track(subject);
    }

    /// Gives the one expected subject a text attribute.
    pub(super) fn put_only_attribute(&mut self, key: &str, text: &[u8]) {
        for track in self.tracks.iter_mut().filter(|it| it.attributes.bytes(key) != Some(text)) {
            track.update(&Attributes::new().with(key, text));
        }
    }

    /// Takes over the attributes of the expected subject from a sensor that was found anew.
    pub(super) fn update_attributes_from(&mut self, found: &Readings) {
        for (track, found) in self.tracks.iter_mut().zip(&found.tracks) {
            track.update(&found.attributes);
        }
    }

    /// Gives the one expected series its value.
    pub(super) fn put_only(&mut self, value: i64) {
        self.columns().for_each(|column| column.value = Some(value));
    }

    pub(super) fn clear(&mut self) {
        self.cursor = 0;
        self.columns().for_each(|column| column.value = None);
    }

    pub(super) fn record(&mut self, ledger: &mut Ledger, capture: &mut Writer) {
        self.tracks.retain_mut(|track| {
            if track.life == Life::WhileUsed && !track.is_listed() {
                if let Some(entity) = track.entity {
                    capture.end(entity, ledger.now_us());
                }
                return false;
            }
            if track.is_unused() {
                track.unused_us = Some(ledger.now_us());
            } else {
                track.declare(ledger, capture);
                track.columns.iter_mut().for_each(|column| column.store(capture));
            }
            true
        });
    }

    pub fn record_gap(&mut self, ledger: &mut Ledger, capture: &mut Writer, reason: &str) {
        for track in self.tracks.iter_mut().filter(|track| !track.is_unused()) {
            track.declare(ledger, capture);
            let series = track.columns.iter().filter_map(|column| column.series);
            series.for_each(|series| capture.gap(series, reason));
        }
    }

    /// The latest values that are measurements.
    pub(super) fn values(&self) -> Vec<SensorValue> {
        let valid = self.raw_values().filter(|(kind, value)| value.why_invalid(kind).is_none());
        valid.map(|(_, value)| value).collect()
    }

    /// Says why the first of the other values is no measurement.
    pub(super) fn why_invalid(&self) -> Option<String> {
        self.raw_values().find_map(|(kind, value)| value.why_invalid(kind))
    }

    pub(super) fn is_disabled(&self) -> bool {
        self.tracks.iter().any(|track| track.attributes.bytes("mode") == Some(b"disabled"))
    }

    /// The latest values as the capture stores them, each with the kind of its entity.
    pub(super) fn raw_values(&self) -> impl Iterator<Item = (&'static str, SensorValue)> {
        self.tracks.iter().filter(|track| !track.is_unused()).flat_map(|track| {
            let name = track.attributes.bytes("name").unwrap_or(track.kind.as_bytes());
            track.columns.iter().filter_map(|column| {
                let name = String::from_utf8_lossy(name).into_owned();
                Some((
                    track.kind,
                    SensorValue { name, metric: column.metric, value: column.value? },
                ))
            })
        })
    }

    fn columns(&mut self) -> impl Iterator<Item = &mut Column> {
        self.tracks.iter_mut().flat_map(|track| &mut track.columns)
    }

    fn track(&mut self, subject: Subject) -> &mut Track {
        let count = self.tracks.len();
        let mut order = (self.cursor.min(count)..count).chain(0..self.cursor.min(count));
        self.cursor = order.find(|&at| self.tracks[at].is(subject)).unwrap_or(count);
        if self.cursor == count {
            self.tracks.push(Track::new(subject));
        }
        let track = &mut self.tracks[self.cursor];
        if let Some(about) = subject.about {
            track.update(about);
        }
        track
    }

    fn column(&mut self, subject: Subject, metric: Metric) -> &mut Column {
        let columns = &mut self.track(subject).columns;
        let at = columns.iter().position(|column| column.metric.name == metric.name);
        let at = at.unwrap_or_else(|| {
            columns.push(Column {
                metric,
                value: None,
                series: None,
                stored: None,
                was_unlisted: false,
            });
            columns.len() - 1
        });
        &mut columns[at]
    }
}

impl Track {
    #[cold]
    fn new(Subject { kind, name, index, about, life }: Subject) -> Self {
        let mut attributes = Attributes::new();
        if let Some(index) = index {
            attributes.set("index", index);
            attributes.set("name", &*[name, index.to_string().as_bytes()].concat());
        } else if !name.is_empty() {
            attributes.set("name", name);
        }
        for (key, value) in about.iter().flat_map(|about| about.iter()) {
            attributes.set(key, value.clone());
        }
        let (name, columns) = (name.into(), Vec::new());
        let (outdated, entity, unused_us) = (None, None, None);
        Track { kind, name, index, life, attributes, outdated, entity, unused_us, columns }
    }

    /// Adds or replaces attributes. It allocates nothing unless one of them differs.
    fn update(&mut self, attributes: &Attributes) {
        for (key, value) in attributes.iter() {
            if !self.attributes.iter().any(|known| known == (key, value)) {
                self.outdated.get_or_insert_with(|| self.attributes.clone());
                self.attributes.set(key, value.clone());
            }
        }
    }

    fn is(&self, subject: Subject) -> bool {
        (self.index, &*self.name, self.kind) == (subject.index, subject.name, subject.kind)
    }

    fn is_listed(&self) -> bool {
        self.columns.iter().any(|column| column.value.is_some())
    }

    fn is_unused(&self) -> bool {
        self.life == Life::WhileUsed
            && self.entity.is_none()
            && self.columns.iter().all(|column| column.value.unwrap_or(0) == 0)
    }

    /// Declares whatever the capture has not heard of yet.
    fn declare(&mut self, ledger: &mut Ledger, capture: &mut Writer) {
        let is_new = self.entity.is_none();
        let entity = *self.entity.get_or_insert_with(|| {
            let mut declare =
                || capture.entity(self.kind, None, self.unused_us, self.attributes.clone());
            match self.life {
                Life::Shared => ledger.shared_entity(self.kind, &self.name, declare),
                Life::Own | Life::WhileUsed => declare(),
            }
        });
        let outdated = self.outdated.take();
        // Another sensor may have declared a shared entity, without this one's attributes.
        if is_new || outdated.is_some() {
            capture.update(entity, self.attributes.clone());
        }
        if let Some(outdated) = outdated.filter(|_| !is_new) {
            ledger.record_changes(capture, entity, &outdated, &self.attributes);
        }
        for column in self.columns.iter_mut().filter(|column| column.series.is_none()) {
            let (group, Metric { name, unit, slack }) = (ledger.group(capture), column.metric);
            let declare = if slack.is_some() { Writer::counter } else { Writer::gauge };
            column.series = Some(declare(capture, group, entity, name, unit));
        }
    }
}

impl Column {
    fn store(&mut self, capture: &mut Writer) {
        let Some(series) = self.series else { return };
        let Some(mut value) = self.value else {
            self.was_unlisted = true;
            return capture.gap(series, "offline");
        };
        // A core's idle time can jump when it comes back, so what it missed is not counted.
        let returned = std::mem::take(&mut self.was_unlisted);
        match self.metric.slack.zip(self.stored) {
            Some((slack, stored)) if returned || stored.saturating_sub(value) > slack => {
                capture.reset(series, value);
            }
            Some((_, stored)) => {
                value = value.max(stored);
                capture.set(series, value);
            }
            None => capture.set(series, value),
        }
        self.stored = Some(value);
    }
}
