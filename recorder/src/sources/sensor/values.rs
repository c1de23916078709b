//! The values that a parser found in one file, and the series that they go into.

use tachograph_schema::catalogue::{EntityKind, Metric};
use tachograph_schema::{Attributes, EntityId, SeriesId, SeriesKind, Writer};

use super::{SensorGroup, SensorValue};

/// Describes the entity that a sensor's values belong to.
#[derive(Clone, Copy)]
pub struct EntitySpec<'a> {
    kind: EntityKind,
    name: &'a [u8],
    index: Option<i64>,
    attributes: Option<&'a Attributes>,
    lifetime: EntityLifetime,
}

#[derive(Clone, Copy, PartialEq)]
enum EntityLifetime {
    PerSensor,
    Shared,
    WhileUsed,
}

impl<'a> EntitySpec<'a> {
    pub const fn named(kind: EntityKind, name: &'a [u8]) -> Self {
        EntitySpec {
            kind,
            name,
            index: None,
            attributes: None,
            lifetime: EntityLifetime::PerSensor,
        }
    }

    /// Describes an entity with an `index` attribute, which also ends its name, as in `cpu3`.
    pub const fn numbered(kind: EntityKind, stem: &'a str, index: i64) -> Self {
        EntitySpec { index: Some(index), ..Self::named(kind, stem.as_bytes()) }
    }

    /// Adds attributes. A `name` among them replaces the entity's name.
    pub const fn with_attributes(self, attributes: &'a Attributes) -> Self {
        EntitySpec { attributes: Some(attributes), ..self }
    }

    /// Shares the entity among all the sensors that use this kind and name.
    pub const fn shared(self) -> Self {
        EntitySpec { lifetime: EntityLifetime::Shared, ..self }
    }

    /// Omits the entity while all its counters are zero, and ends it when the file no longer lists
    /// it.
    pub const fn while_used(self) -> Self {
        EntitySpec { lifetime: EntityLifetime::WhileUsed, ..self }
    }
}

/// The latest values of one sensor. Entities are kept from one read to the next, so that a steady
/// sample allocates nothing.
#[derive(Default)]
pub struct ParsedValues {
    entities: Vec<SensorEntity>,
    /// The index at which the search for an entity starts, since files keep their order.
    cursor: usize,
}

/// One entity in a sensor's file, with its series.
struct SensorEntity {
    kind: EntityKind,
    name: Box<[u8]>,
    index: Option<i64>,
    lifetime: EntityLifetime,
    attributes: Attributes,
    /// The attributes as they are stored in the capture, if they have changed since.
    stored_attributes: Option<Attributes>,
    id: Option<EntityId>,
    /// The last time at which all the entity's counters were still zero.
    last_unused_us: Option<i64>,
    series: Vec<SensorSeries>,
}

struct SensorSeries {
    metric: Metric,
    /// How far a counter may decrease before that counts as a reset.
    max_decrease: i64,
    value: Option<i64>,
    id: Option<SeriesId>,
    stored: Option<i64>,
    /// Whether the file has omitted this value since it was last stored.
    was_unlisted: bool,
}

impl ParsedValues {
    pub fn put(&mut self, spec: EntitySpec, metric: Metric, value: i64) {
        self.find_or_add_series(spec, metric).value = Some(value);
    }

    /// Sets a counter that can decrease by up to `max_decrease` without having been reset. The
    /// previous value is stored until the counter has caught up.
    pub fn put_with_tolerance(
        &mut self,
        spec: EntitySpec,
        metric: Metric,
        value: i64,
        max_decrease: i64,
    ) {
        let series = self.find_or_add_series(spec, metric);
        (series.value, series.max_decrease) = (Some(value), max_decrease);
    }

    /// Returns whether the parser has found no value so far.
    pub fn is_empty(&self) -> bool {
        !self.entities.iter().any(SensorEntity::is_listed)
    }

    /// The latest value of a metric that only one entity has.
    pub fn latest(&self, metric: Metric) -> Option<i64> {
        let mut series = self.entities.iter().rev().flat_map(|entity| &entity.series);
        series.find(|series| series.metric == metric)?.value
    }

    pub(super) fn expect(&mut self, spec: EntitySpec, metric: Metric) {
        self.find_or_add_series(spec, metric);
    }

    pub(super) fn expect_entity(&mut self, spec: EntitySpec) {
        self.find_or_add_entity(spec);
    }

    /// Sets a text attribute of the sensor's only entity.
    pub(super) fn put_only_attribute(&mut self, key: &str, text: &[u8]) {
        for entity in self.entities.iter_mut().filter(|it| it.attributes.bytes(key) != Some(text)) {
            entity.update(&Attributes::new().with(key, text));
        }
    }

    /// Copies the attributes of the declared entity from a newer search result.
    pub(super) fn update_attributes_from(&mut self, found: &ParsedValues) {
        for (entity, found) in self.entities.iter_mut().zip(&found.entities) {
            entity.update(&found.attributes);
        }
    }

    /// Sets the value of the sensor's only series.
    pub(super) fn put_only(&mut self, value: i64) {
        self.all_series().for_each(|series| series.value = Some(value));
    }

    pub(super) fn clear(&mut self) {
        self.cursor = 0;
        self.all_series().for_each(|series| series.value = None);
    }

    pub(super) fn record(&mut self, sensor_group: &mut SensorGroup, capture: &mut Writer) {
        self.entities.retain_mut(|entity| {
            if entity.lifetime == EntityLifetime::WhileUsed && !entity.is_listed() {
                if let Some(id) = entity.id {
                    capture.end(id, sensor_group.now_us());
                }
                return false;
            }
            if entity.is_unused() {
                entity.last_unused_us = Some(sensor_group.now_us());
            } else {
                entity.declare(sensor_group, capture);
                entity.series.iter_mut().for_each(|series| series.store(capture));
            }
            true
        });
    }

    pub fn record_gap(
        &mut self,
        sensor_group: &mut SensorGroup,
        capture: &mut Writer,
        reason: &str,
    ) {
        for entity in self.entities.iter_mut().filter(|entity| !entity.is_unused()) {
            entity.declare(sensor_group, capture);
            let ids = entity.series.iter().filter_map(|series| series.id);
            ids.for_each(|id| capture.gap(id, reason));
        }
    }

    /// Returns the latest values that are valid measurements.
    pub(super) fn valid_values(&self) -> Vec<SensorValue> {
        let valid = self.raw_values().filter(|(kind, value)| value.why_invalid(*kind).is_none());
        valid.map(|(_, value)| value).collect()
    }

    /// Returns the reason why the first invalid value is invalid.
    pub(super) fn why_invalid(&self) -> Option<String> {
        self.raw_values().find_map(|(kind, value)| value.why_invalid(kind))
    }

    pub(super) fn is_disabled(&self) -> bool {
        self.entities.iter().any(|entity| entity.attributes.bytes("mode") == Some(b"disabled"))
    }

    /// Returns the latest values as the capture stores them, including invalid ones.
    pub(super) fn raw_values(&self) -> impl Iterator<Item = (EntityKind, SensorValue)> {
        self.entities.iter().filter(|entity| !entity.is_unused()).flat_map(|entity| {
            let name = entity.attributes.bytes("name").unwrap_or(entity.kind.name().as_bytes());
            entity.series.iter().filter_map(|series| {
                let name = String::from_utf8_lossy(name).into_owned();
                Some((
                    entity.kind,
                    SensorValue { name, metric: series.metric, value: series.value? },
                ))
            })
        })
    }

    fn all_series(&mut self) -> impl Iterator<Item = &mut SensorSeries> {
        self.entities.iter_mut().flat_map(|entity| &mut entity.series)
    }

    fn find_or_add_entity(&mut self, spec: EntitySpec) -> &mut SensorEntity {
        let count = self.entities.len();
        let mut order = (self.cursor.min(count)..count).chain(0..self.cursor.min(count));
        self.cursor = order.find(|&at| self.entities[at].is(spec)).unwrap_or(count);
        if self.cursor == count {
            self.entities.push(SensorEntity::new(spec));
        }
        let entity = &mut self.entities[self.cursor];
        if let Some(attributes) = spec.attributes {
            entity.update(attributes);
        }
        entity
    }

    fn find_or_add_series(&mut self, spec: EntitySpec, metric: Metric) -> &mut SensorSeries {
        let series_list = &mut self.find_or_add_entity(spec).series;
        let at = series_list.iter().position(|series| series.metric == metric);
        let at = at.unwrap_or_else(|| {
            series_list.push(SensorSeries {
                metric,
                max_decrease: 0,
                value: None,
                id: None,
                stored: None,
                was_unlisted: false,
            });
            series_list.len() - 1
        });
        &mut series_list[at]
    }
}

impl SensorEntity {
    #[cold]
    fn new(EntitySpec { kind, name, index, attributes: extra, lifetime }: EntitySpec) -> Self {
        let mut attributes = Attributes::new();
        if let Some(index) = index {
            attributes.set("index", index);
            attributes.set("name", &*[name, index.to_string().as_bytes()].concat());
        } else if !name.is_empty() {
            attributes.set("name", name);
        }
        for (key, value) in extra.iter().flat_map(|extra| extra.iter()) {
            attributes.set(key, value.clone());
        }
        let (name, series) = (name.into(), Vec::new());
        let (stored_attributes, id, last_unused_us) = (None, None, None);
        SensorEntity {
            kind,
            name,
            index,
            lifetime,
            attributes,
            stored_attributes,
            id,
            last_unused_us,
            series,
        }
    }

    /// Adds or replaces attributes. This allocates only if one of them differs.
    fn update(&mut self, attributes: &Attributes) {
        for (key, value) in attributes.iter() {
            if !self.attributes.iter().any(|known| known == (key, value)) {
                self.stored_attributes.get_or_insert_with(|| self.attributes.clone());
                self.attributes.set(key, value.clone());
            }
        }
    }

    fn is(&self, spec: EntitySpec) -> bool {
        (self.index, &*self.name, self.kind) == (spec.index, spec.name, spec.kind)
    }

    fn is_listed(&self) -> bool {
        self.series.iter().any(|series| series.value.is_some())
    }

    fn is_unused(&self) -> bool {
        self.lifetime == EntityLifetime::WhileUsed
            && self.id.is_none()
            && self.series.iter().all(|series| series.value.unwrap_or(0) == 0)
    }

    /// Declares the entity, attributes and series that are not in the capture yet.
    fn declare(&mut self, sensor_group: &mut SensorGroup, capture: &mut Writer) {
        let is_new = self.id.is_none();
        let entity = *self.id.get_or_insert_with(|| {
            let mut declare = || {
                capture.declare_entity(
                    self.kind,
                    None,
                    self.last_unused_us,
                    self.attributes.clone(),
                )
            };
            match self.lifetime {
                EntityLifetime::Shared => {
                    sensor_group.shared_entity(self.kind, &self.name, declare)
                }
                EntityLifetime::PerSensor | EntityLifetime::WhileUsed => declare(),
            }
        });
        let stored_attributes = self.stored_attributes.take();
        // Another sensor may have declared a shared entity, without this one's attributes.
        if is_new || stored_attributes.is_some() {
            capture.update(entity, self.attributes.clone());
        }
        if let Some(stored_attributes) = stored_attributes.filter(|_| !is_new) {
            sensor_group.record_changes(capture, entity, &stored_attributes, &self.attributes);
        }
        for series in self.series.iter_mut().filter(|series| series.id.is_none()) {
            let group = sensor_group.id(capture);
            series.id = Some(capture.declare_series(group, entity, series.metric));
        }
    }
}

impl SensorSeries {
    fn store(&mut self, capture: &mut Writer) {
        let Some(id) = self.id else { return };
        let Some(mut value) = self.value else {
            self.was_unlisted = true;
            return capture.gap(id, "offline");
        };
        // A core's idle time can jump when the core comes back online, so the counter is reset.
        let has_returned = std::mem::take(&mut self.was_unlisted);
        match self.stored.filter(|_| self.metric.kind() == SeriesKind::Counter) {
            Some(stored) if has_returned || stored.saturating_sub(value) > self.max_decrease => {
                capture.reset(id, value);
            }
            Some(stored) => {
                value = value.max(stored);
                capture.set(id, value);
            }
            None => capture.set(id, value),
        }
        self.stored = Some(value);
    }
}
