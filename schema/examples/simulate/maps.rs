//! The simulated server's memory, by class of mapping.

use tachograph_schema::catalogue::{entity, metric};
use tachograph_schema::{Attributes, EntityId, Writer};

use super::group::{SampleGroup, SampleRow, attributes};
use super::simulation::{DEVICE_BYTES, MIB, MODEL_BYTES, Simulation};

/// All the mappings of a class.
struct MappingClass {
    class: &'static str,
    audit_class: &'static str,
    name: &'static str,
    size: f64,
    rss: f64,
}

fn mapping_classes(simulation: &Simulation) -> [MappingClass; 5] {
    const FILES: &str = "libraries_and_other_files";
    [
        ("model", "model", "/opt/detector.rknn", MODEL_BYTES, simulation.model_bytes),
        ("device", "drm", "/dev/dri/renderD129", DEVICE_BYTES, simulation.device_bytes),
        ("heap", "anonymous", "[heap]", simulation.heap_bytes, simulation.heap_bytes),
        ("stack", "anonymous", "[stack]", 0.125 * MIB, 0.125 * MIB),
        ("libraries", FILES, "/usr/lib/librknnrt.so", 30.0 * MIB, 22.0 * MIB),
    ]
    .map(|(class, audit_class, name, size, rss)| MappingClass {
        class,
        audit_class,
        name,
        size,
        rss,
    })
}

pub fn resident_bytes(simulation: &Simulation) -> f64 {
    mapping_classes(simulation).iter().map(|part| part.rss).sum()
}

pub struct SimulatedMaps {
    pub group: SampleGroup,
    readings: f64,
}

impl SimulatedMaps {
    pub fn new(writer: &mut Writer) -> Self {
        SimulatedMaps { group: SampleGroup::new(writer, "maps", None), readings: 0.0 }
    }

    pub fn read(&mut self, writer: &mut Writer, process: EntityId, simulation: &Simulation) {
        self.readings += 1.0;
        let row = &mut self.group.row(writer, simulation.now_us);
        let next = |row: &mut SampleRow, kind, attributes: &dyn Fn() -> Attributes| {
            row.entity_declared_by(|writer| {
                writer.declare_entity(kind, Some(process), Some(simulation.now_us), attributes())
            });
        };
        next(row, entity::MAPS, &Attributes::new);
        row.set(metric::READINGS, self.readings);
        for MappingClass { class, audit_class, name, size, rss } in mapping_classes(simulation) {
            let amounts = |row: &mut SampleRow| {
                for (metric, bytes) in [
                    (metric::SIZE, size),
                    (metric::RSS, rss),
                    (metric::PSS, rss),
                    (metric::SWAP, 0.0),
                ] {
                    row.set(metric, bytes / 1024.0);
                }
                row.set(metric::MAPPINGS, 1.0);
            };
            next(row, entity::MAPPING, &|| attributes!(class = class, name = name));
            amounts(row);
            next(row, entity::MAP_CLASS, &|| attributes!(class = class, audit_class = audit_class));
            amounts(row);
            let clean = if matches!(class, "model" | "libraries") { rss } else { 0.0 };
            row.set(metric::SHARED_CLEAN, 0.0).set(metric::SHARED_DIRTY, 0.0);
            row.set(metric::PRIVATE_CLEAN, clean / 1024.0);
            row.set(metric::PRIVATE_DIRTY, (rss - clean) / 1024.0);
        }
    }
}
