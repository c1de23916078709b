//! The clock of each cluster of cores, and its cap.
//!
//! Rockchip's kernels lower a cap without any cooling device, so caps are sampled throughout.

use std::path::Path;

use tachograph_schema::Attributes;

use super::BoardConfig;
use super::family::{Family, Found};
use crate::os::kernel_file::integer;
use crate::sources::sensor::{Metric, Sensor, Subject, numbered_entries, read_number, read_text};

pub const FAMILY: Family = Family::expected("CPU clocks", find);

fn find(config: &BoardConfig) -> Found {
    let policies =
        numbered_entries(&config.sysroot.join("sys/devices/system/cpu/cpufreq"), "policy");
    Ok(policies.iter().flat_map(|(number, folder)| sensors(*number, folder)).collect())
}

fn sensors(number: i64, folder: &Path) -> Vec<Sensor> {
    let mut about = Attributes::new().with("class", "cpu");
    if let Some(cpus) = read_text(folder.join("related_cpus")) {
        about.set("cpus", &*cpus);
    }
    if let Some(top_khz) = read_number(folder.join("cpuinfo_max_freq")) {
        about.set("top_hz", top_khz.saturating_mul(1000));
    }
    let name = format!("policy{number}");
    let clock = Subject::named("clock", name.as_bytes()).about(&about).shared();
    let sensors =
        [("frequency", "scaling_cur_freq"), ("cap", "scaling_max_freq")].map(|(metric, file)| {
            let series = (clock, Metric::gauge(metric, "khz"));
            Sensor::single(format!("{name} {metric}"), folder.join(file), series, integer)
        });
    let governor = Sensor::attribute(&name, folder.join("scaling_governor"), clock, "governor");
    sensors.into_iter().chain(governor).collect()
}
