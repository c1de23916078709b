//! A process's readings as entities of the capture. `docs/reference/metrics.md` lists them.

use tachograph_schema::{Attributes, EntityId, GroupId, SeriesId, Writer};

use super::class::Class;
use super::reading::Reading;
use super::smaps::{Amounts, Field};

const OF_A_CLASS: &[(Field, &str)] = &[
    (Field::Size, "size"),
    (Field::Rss, "rss"),
    (Field::Pss, "pss"),
    (Field::Swap, "swap"),
    (Field::Mappings, "mappings"),
    (Field::SharedClean, "shared_clean"),
    (Field::SharedDirty, "shared_dirty"),
    (Field::PrivateClean, "private_clean"),
    (Field::PrivateDirty, "private_dirty"),
];
const OF_A_NAME: &[(Field, &str)] = OF_A_CLASS.split_at(5).0;

/// The open row of the `maps` group.
pub struct Row<'a> {
    pub capture: &'a mut Writer,
    pub group: GroupId,
    pub time_us: i64,
}

pub struct ProcessMaps {
    process: EntityId,
    entity: EntityId,
    readings: (SeriesId, i64),
    parts: Vec<Part>,
}

/// A class, or the mappings of one name.
struct Part {
    class: Class,
    name: Option<Vec<u8>>,
    entity: EntityId,
    series: Vec<(Field, SeriesId)>,
    /// The number of the last reading that had it.
    seen_in: i64,
}

impl ProcessMaps {
    pub fn new(row: &mut Row, process: EntityId) -> Self {
        let entity =
            row.capture.entity("maps", Some(process), Some(row.time_us), Attributes::new());
        let readings = (row.capture.counter(row.group, entity, "readings", "count"), 0);
        ProcessMaps { process, entity, readings, parts: Vec::new() }
    }

    pub fn record(&mut self, row: &mut Row, reading: &Reading) {
        self.readings.1 += 1;
        let (series, number) = self.readings;
        row.capture.set(series, number);
        for (class, amounts) in &reading.classes {
            self.set(row, *class, None, amounts);
        }
        for named in &reading.largest {
            self.set(row, named.class, Some(&named.name), &named.amounts);
        }
        for gone in self.parts.extract_if(.., |part| part.seen_in != number) {
            row.capture.end(gone.entity, row.time_us);
        }
    }

    pub fn end(&self, capture: &mut Writer, time_us: i64) {
        self.parts.iter().for_each(|part| capture.end(part.entity, time_us));
        capture.end(self.entity, time_us);
    }

    fn set(&mut self, row: &mut Row, class: Class, name: Option<&[u8]>, amounts: &Amounts) {
        let known =
            self.parts.iter().position(|part| part.class == class && part.name.as_deref() == name);
        let index = known.unwrap_or_else(|| {
            self.parts.push(Part::new(row, self.process, class, name));
            self.parts.len() - 1
        });
        let part = &mut self.parts[index];
        part.seen_in = self.readings.1;
        part.series.iter().for_each(|&(field, series)| row.capture.set(series, amounts[field]));
    }
}

impl Part {
    fn new(row: &mut Row, process: EntityId, class: Class, name: Option<&[u8]>) -> Self {
        let (class_name, audit_class) = class.names();
        let about = Attributes::new().with("class", class_name);
        let (kind, about, metrics) = match name {
            Some(name) => ("mapping", about.with("name", name), OF_A_NAME),
            None => ("map_class", about.with("audit_class", audit_class), OF_A_CLASS),
        };
        let entity = row.capture.entity(kind, Some(process), Some(row.time_us), about);
        let declare = |&(field, metric): &(Field, &str)| {
            let unit = if field == Field::Mappings { "count" } else { "kib" };
            (field, row.capture.gauge(row.group, entity, metric, unit))
        };
        let series = metrics.iter().map(declare).collect();
        Part { class, name: name.map(Vec::from), entity, series, seen_in: 0 }
    }
}
