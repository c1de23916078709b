//! The clock frequency of each CPU cluster, and its cap.
//!
//! Rockchip's kernels lower a cap without any cooling device, so caps are sampled throughout.

use std::path::Path;

use tachograph_schema::Attributes;
use tachograph_schema::catalogue::{entity, metric, unit};

use super::BoardConfig;
use super::provider::{SensorProvider, SensorSearchResult};
use crate::os::kernel_file::integer;
use crate::sources::sensor::{EntitySpec, Sensor, numbered_entries, read_number, read_text};

pub const PROVIDERS: &[SensorProvider] = &[SensorProvider::expected("CPU clocks", find)];

fn find(config: &BoardConfig) -> SensorSearchResult {
    let policies =
        numbered_entries(&config.sysroot.join("sys/devices/system/cpu/cpufreq"), "policy");
    Ok(policies.iter().flat_map(|(number, folder)| sensors(*number, folder)).collect())
}

fn sensors(number: i64, folder: &Path) -> Vec<Sensor> {
    let mut attributes = Attributes::new().with("class", "cpu");
    if let Some(cpus) = read_text(folder.join("related_cpus")) {
        attributes.set("cpus", &*cpus);
    }
    if let Some(top_khz) = read_number(folder.join("cpuinfo_max_freq")) {
        attributes.set("top_hz", top_khz.saturating_mul(1000));
    }
    let name = format!("policy{number}");
    let clock =
        EntitySpec::named(entity::CLOCK, name.as_bytes()).with_attributes(&attributes).shared();
    let sensors = [(metric::FREQUENCY, "scaling_cur_freq"), (metric::CAP, "scaling_max_freq")].map(
        |(metric, file)| {
            let series = (clock, metric.with_unit(unit::KHZ));
            Sensor::single(format!("{name} {metric}"), folder.join(file), series, integer)
        },
    );
    let governor = Sensor::attribute(&name, folder.join("scaling_governor"), clock, "governor");
    sensors.into_iter().chain(governor).collect()
}
