//! A group whose rows all list the same entities and series in the same order. The first row
//! declares them, so each is named in only one place.

use tachograph_schema::catalogue::{EntityKind, Metric};
use tachograph_schema::{Attributes, EntityId, GroupId, SeriesId, Writer};

/// Builds attributes, as in `attributes!(pid = 7, name = "init")`.
macro_rules! attributes {
    ($($name:ident = $value:expr),* $(,)?) => {
        tachograph_schema::Attributes::new()$(.with(stringify!($name), $value))*
    };
}
pub(crate) use attributes;

pub struct SampleGroup {
    id: GroupId,
    entities: Vec<(EntityId, Vec<SeriesId>)>,
}

impl SampleGroup {
    pub fn new(writer: &mut Writer, name: &str, interval_us: Option<i64>) -> Self {
        SampleGroup { id: writer.group(name, interval_us), entities: Vec::new() }
    }

    /// Ends every entity, children first.
    pub fn end(&self, writer: &mut Writer, time_us: i64) {
        self.entities.iter().rev().for_each(|&(entity, _)| writer.end(entity, time_us));
    }

    pub fn row<'a>(&'a mut self, writer: &'a mut Writer, time_us: i64) -> SampleRow<'a> {
        writer.sample(self.id, time_us);
        SampleRow { group: self, writer, entities: 0, series: 0 }
    }
}

pub struct SampleRow<'a> {
    group: &'a mut SampleGroup,
    writer: &'a mut Writer,
    entities: usize,
    series: usize,
}

impl SampleRow<'_> {
    /// Moves to the next entity, which existed before the recording.
    pub fn entity(
        &mut self,
        kind: EntityKind,
        attributes: impl FnOnce() -> Attributes,
    ) -> &mut Self {
        self.entity_declared_by(|writer| writer.declare_entity(kind, None, None, attributes()))
    }

    /// Moves to the next entity, which `declare` creates if this is its first row.
    pub fn entity_declared_by(
        &mut self,
        declare: impl FnOnce(&mut Writer) -> EntityId,
    ) -> &mut Self {
        if self.entities == self.group.entities.len() {
            self.group.entities.push((declare(self.writer), Vec::new()));
        }
        (self.entities, self.series) = (self.entities + 1, 0);
        self
    }

    pub fn id(&self) -> EntityId {
        self.group.entities[self.entities - 1].0
    }

    /// Sets the next series of the current entity, and declares it if this is its first row.
    pub fn set(&mut self, metric: Metric, value: f64) -> &mut Self {
        let (entity, series) = &mut self.group.entities[self.entities - 1];
        if self.series == series.len() {
            series.push(self.writer.declare_series(self.group.id, *entity, metric));
        }
        self.writer.set(series[self.series], value as i64);
        self.series += 1;
        self
    }
}
