//! The simulated server's memory, by class of mapping.

use tachograph_schema::catalogue::{entity, metric};
use tachograph_schema::{Attributes, EntityId, Writer};

use super::sheet::{Row, Sheet, about};
use super::world::{DEVICE_BYTES, MIB, MODEL_BYTES, World};

/// All the mappings of a class.
struct Part {
    class: &'static str,
    audit_class: &'static str,
    name: &'static str,
    size: f64,
    rss: f64,
}

fn parts(world: &World) -> [Part; 5] {
    const FILES: &str = "libraries_and_other_files";
    [
        ("model", "model", "/opt/detector.rknn", MODEL_BYTES, world.model_bytes),
        ("device", "drm", "/dev/dri/renderD129", DEVICE_BYTES, world.device_bytes),
        ("heap", "anonymous", "[heap]", world.heap_bytes, world.heap_bytes),
        ("stack", "anonymous", "[stack]", 0.125 * MIB, 0.125 * MIB),
        ("libraries", FILES, "/usr/lib/librknnrt.so", 30.0 * MIB, 22.0 * MIB),
    ]
    .map(|(class, audit_class, name, size, rss)| Part { class, audit_class, name, size, rss })
}

pub fn resident_bytes(world: &World) -> f64 {
    parts(world).iter().map(|part| part.rss).sum()
}

pub struct Maps {
    pub sheet: Sheet,
    readings: f64,
}

impl Maps {
    pub fn new(writer: &mut Writer) -> Self {
        Maps { sheet: Sheet::new(writer, "maps", None), readings: 0.0 }
    }

    pub fn read(&mut self, writer: &mut Writer, process: EntityId, world: &World) {
        self.readings += 1.0;
        let row = &mut self.sheet.row(writer, world.now_us);
        let next = |row: &mut Row, kind, about: &dyn Fn() -> Attributes| {
            row.declared(|writer| {
                writer.declare_entity(kind, Some(process), Some(world.now_us), about())
            });
        };
        next(row, entity::MAPS, &Attributes::new);
        row.set(metric::READINGS, self.readings);
        for Part { class, audit_class, name, size, rss } in parts(world) {
            let amounts = |row: &mut Row| {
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
            next(row, entity::MAPPING, &|| about!(class = class, name = name));
            amounts(row);
            next(row, entity::MAP_CLASS, &|| about!(class = class, audit_class = audit_class));
            amounts(row);
            let clean = if matches!(class, "model" | "libraries") { rss } else { 0.0 };
            row.set(metric::SHARED_CLEAN, 0.0).set(metric::SHARED_DIRTY, 0.0);
            row.set(metric::PRIVATE_CLEAN, clean / 1024.0);
            row.set(metric::PRIVATE_DIRTY, (rss - clean) / 1024.0);
        }
    }
}
