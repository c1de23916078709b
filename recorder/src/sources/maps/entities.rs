//! Writes a process's memory maps to the capture. `docs/reference/metrics.md` lists the series.

use tachograph_schema::catalogue::{Metric, entity, metric};
use tachograph_schema::{Attributes, EntityId, GroupId, SeriesId, Writer};

use super::class::MappingClass;
use super::smaps::{MappingTotals, SmapsField};
use super::snapshot::SmapsSnapshot;

const CLASS_METRICS: &[(SmapsField, Metric)] = &[
    (SmapsField::Size, metric::SIZE),
    (SmapsField::Rss, metric::RSS),
    (SmapsField::Pss, metric::PSS),
    (SmapsField::Swap, metric::SWAP),
    (SmapsField::Mappings, metric::MAPPINGS),
    (SmapsField::SharedClean, metric::SHARED_CLEAN),
    (SmapsField::SharedDirty, metric::SHARED_DIRTY),
    (SmapsField::PrivateClean, metric::PRIVATE_CLEAN),
    (SmapsField::PrivateDirty, metric::PRIVATE_DIRTY),
];
const NAME_METRICS: &[(SmapsField, Metric)] = CLASS_METRICS.split_at(5).0;

/// The open row of the `maps` group.
pub struct MapsRowWriter<'a> {
    pub capture: &'a mut Writer,
    pub group: GroupId,
    pub time_us: i64,
}

/// The entities and series that hold one process's memory maps in the capture.
pub struct ProcessMaps {
    process: EntityId,
    entity: EntityId,
    readings: (SeriesId, i64),
    parts: Vec<MappingEntity>,
}

/// The entity and series of one class, or of all the mappings with one name.
struct MappingEntity {
    class: MappingClass,
    name: Option<Vec<u8>>,
    entity: EntityId,
    series: Vec<(SmapsField, SeriesId)>,
    /// The number of the last snapshot that contained these mappings.
    seen_in: i64,
}

impl ProcessMaps {
    pub fn new(row: &mut MapsRowWriter, process: EntityId) -> Self {
        let entity = row.capture.declare_entity(
            entity::MAPS,
            Some(process),
            Some(row.time_us),
            Attributes::new(),
        );
        let readings = (row.capture.declare_series(row.group, entity, metric::READINGS), 0);
        ProcessMaps { process, entity, readings, parts: Vec::new() }
    }

    pub fn record(&mut self, row: &mut MapsRowWriter, snapshot: &SmapsSnapshot) {
        self.readings.1 += 1;
        let (series, number) = self.readings;
        row.capture.set(series, number);
        for (class, totals) in &snapshot.classes {
            self.set(row, *class, None, totals);
        }
        for named in &snapshot.largest {
            self.set(row, named.class, Some(&named.name), &named.totals);
        }
        for gone in self.parts.extract_if(.., |part| part.seen_in != number) {
            row.capture.end(gone.entity, row.time_us);
        }
    }

    pub fn end(&self, capture: &mut Writer, time_us: i64) {
        self.parts.iter().for_each(|part| capture.end(part.entity, time_us));
        capture.end(self.entity, time_us);
    }

    fn set(
        &mut self,
        row: &mut MapsRowWriter,
        class: MappingClass,
        name: Option<&[u8]>,
        totals: &MappingTotals,
    ) {
        let known =
            self.parts.iter().position(|part| part.class == class && part.name.as_deref() == name);
        let index = known.unwrap_or_else(|| {
            self.parts.push(MappingEntity::new(row, self.process, class, name));
            self.parts.len() - 1
        });
        let part = &mut self.parts[index];
        part.seen_in = self.readings.1;
        part.series.iter().for_each(|&(field, series)| row.capture.set(series, totals[field]));
    }
}

impl MappingEntity {
    fn new(
        row: &mut MapsRowWriter,
        process: EntityId,
        class: MappingClass,
        name: Option<&[u8]>,
    ) -> Self {
        let (class_name, audit_class) = class.names();
        let attributes = Attributes::new().with("class", class_name);
        let (kind, attributes, metrics) = match name {
            Some(name) => (entity::MAPPING, attributes.with("name", name), NAME_METRICS),
            None => (entity::MAP_CLASS, attributes.with("audit_class", audit_class), CLASS_METRICS),
        };
        let entity = row.capture.declare_entity(kind, Some(process), Some(row.time_us), attributes);
        let declare = |&(field, metric): &(SmapsField, Metric)| {
            (field, row.capture.declare_series(row.group, entity, metric))
        };
        let series = metrics.iter().map(declare).collect();
        MappingEntity { class, name: name.map(Vec::from), entity, series, seen_in: 0 }
    }
}
