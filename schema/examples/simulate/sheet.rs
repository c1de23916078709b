//! A group whose rows all give the same entities and series in the same order, so that the first
//! row can declare them and each is named in one place.

use tachograph_schema::catalogue::{EntityKind, Metric};
use tachograph_schema::{Attributes, EntityId, GroupId, SeriesId, Writer};

/// `about!(pid = 7, name = "init")`
macro_rules! about {
    ($($name:ident = $value:expr),* $(,)?) => {
        tachograph_schema::Attributes::new()$(.with(stringify!($name), $value))*
    };
}
pub(crate) use about;

pub struct Sheet {
    group: GroupId,
    entities: Vec<(EntityId, Vec<SeriesId>)>,
}

impl Sheet {
    pub fn new(writer: &mut Writer, name: &str, interval_us: Option<i64>) -> Self {
        Sheet { group: writer.group(name, interval_us), entities: Vec::new() }
    }

    /// Ends every entity, children first.
    pub fn end(&self, writer: &mut Writer, time_us: i64) {
        self.entities.iter().rev().for_each(|&(entity, _)| writer.end(entity, time_us));
    }

    pub fn row<'a>(&'a mut self, writer: &'a mut Writer, time_us: i64) -> Row<'a> {
        writer.sample(self.group, time_us);
        Row { sheet: self, writer, entities: 0, series: 0 }
    }
}

pub struct Row<'a> {
    sheet: &'a mut Sheet,
    writer: &'a mut Writer,
    entities: usize,
    series: usize,
}

impl Row<'_> {
    /// Goes on to the next entity, which was there before the recording.
    pub fn entity(&mut self, kind: EntityKind, about: impl FnOnce() -> Attributes) -> &mut Self {
        self.declared(|writer| writer.declare_entity(kind, None, None, about()))
    }

    /// Goes on to the next entity, which `declare` makes if this is its first row.
    pub fn declared(&mut self, declare: impl FnOnce(&mut Writer) -> EntityId) -> &mut Self {
        if self.entities == self.sheet.entities.len() {
            self.sheet.entities.push((declare(self.writer), Vec::new()));
        }
        (self.entities, self.series) = (self.entities + 1, 0);
        self
    }

    pub fn id(&self) -> EntityId {
        self.sheet.entities[self.entities - 1].0
    }

    /// Sets the next series of the current entity, and declares it if this is its first row.
    pub fn set(&mut self, metric: Metric, value: f64) -> &mut Self {
        let (entity, series) = &mut self.sheet.entities[self.entities - 1];
        if self.series == series.len() {
            series.push(self.writer.declare_series(self.sheet.group, *entity, metric));
        }
        self.writer.set(series[self.series], value as i64);
        self.series += 1;
        self
    }
}
