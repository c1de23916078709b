//! The load of each NPU core, from Rockchip's RKNPU driver.
//!
//! The NPU's devfreq `load` file cannot be used instead, because it always shows 100.

use std::io::ErrorKind::PermissionDenied;
use std::path::Path;

use tachograph_schema::Attributes;
use tachograph_schema::catalogue::{NO_NPU_DRIVER, entity, metric};

use super::provider::{SensorGroupKind, SensorProvider, SensorSearchResult};
use super::{BoardConfig, devfreq, identity, rocket};
use crate::os::kernel_file::integer;
use crate::sources::sensor::{
    EntitySpec, ParseResult, ParsedValues, Sensor, UNKNOWN_FORMAT, entries,
};

const NAME: &str = "NPU load";

pub const PROVIDERS: &[SensorProvider] =
    &[SensorProvider { group: SensorGroupKind::Npu, ..SensorProvider::expected(NAME, find) }];

const NO_DEBUGFS: &str = "the driver's load file is absent. It needs RKNPU 0.7.2 or later, \
                          and debugfs: mount -t debugfs none /sys/kernel/debug";
const OLD_DRIVER: &str = "the driver's load file is absent. It needs RKNPU 0.7.2 or later, \
                          built with CONFIG_ROCKCHIP_RKNPU_DEBUG_FS";
const UNBOUND: &str = "the kernel has the RKNPU driver, but no NPU is bound to it. If this chip \
                       has one, enable it in the device tree, or see why it failed: dmesg | grep -i npu";

fn find(config: &BoardConfig) -> SensorSearchResult {
    let sysroot = &config.sysroot;
    let procfs_path = sysroot.join("proc/rknpu/load");
    let debugfs_path = sysroot.join("sys/kernel/debug/rknpu/load");
    let has_debugfs =
        sysroot.join("sys/kernel/debug").read_dir().is_ok_and(|mut it| it.next().is_some());
    if !procfs_path.exists() && !debugfs_path.exists() {
        if !rocket::cores(sysroot).is_empty() {
            return Err(
                "the rocket driver does not report load; each core's powered time is recorded",
            );
        }
        let has_npu_clock = devfreq::devices(config).any(|device| device.class == "npu");
        // An unreadable debugfs is assumed to hide an NPU only if the machine shows some sign of
        // one.
        let is_hidden = || {
            let is_rockchip = |soc: Vec<u8>| soc.starts_with(b"rk") || soc.starts_with(b"rv");
            debugfs_path.metadata().is_err_and(|error| error.kind() == PermissionDenied)
                && (has_npu_clock || identity::soc(sysroot).is_some_and(is_rockchip))
        };
        let has_module = sysroot.join("sys/module/rknpu").exists();
        let has_folder =
            [&procfs_path, &debugfs_path].iter().any(|it| it.parent().is_some_and(Path::exists));
        match is_bound(sysroot) {
            Some(false) => return Err(UNBOUND),
            None if has_module && has_debugfs && !has_npu_clock && !has_folder => {
                return Err(UNBOUND);
            }
            None if !has_module && !is_hidden() => return Err(NO_NPU_DRIVER),
            _ => {}
        }
    }
    // The metadata has no version if the driver was loaded after the start.
    let mut attributes = Attributes::new();
    if let Some(version) = identity::npu_driver(sysroot) {
        attributes.set("driver", &*version);
    }
    let sensor =
        Sensor::new(NAME, procfs_path, move |text, values| parse(text, &attributes, values));
    Ok(vec![sensor.with_fallback_path(debugfs_path).reason_if_absent(if has_debugfs {
        OLD_DRIVER
    } else {
        NO_DEBUGFS
    })])
}

/// Returns whether the driver has a device, or `None` if the driver is not registered. Vendor
/// kernels have the driver built in, even for chips that have no NPU.
fn is_bound(sysroot: &Path) -> Option<bool> {
    let driver = sysroot.join("sys/bus/platform/drivers/RKNPU");
    let is_device = |name: &str| !["bind", "unbind", "uevent", "module"].contains(&name);
    driver.exists().then(|| entries(&driver).iter().any(|(name, _)| is_device(name)))
}

/// Parses `NPU load: 48%`, or with several cores `NPU load:  Core0: 86%, Core1:  4%,`.
fn parse(text: &[u8], attributes: &Attributes, values: &mut ParsedValues) -> ParseResult {
    let cores = text.strip_prefix(b"NPU load:").ok_or(UNKNOWN_FORMAT)?;
    let cores = cores.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
    for (index, core) in (0..).zip(cores.filter(|core| !core.is_empty())) {
        let value =
            core.rsplit(|&byte| byte == b':').next().and_then(|last| last.strip_suffix(b"%"));
        let load = value.and_then(integer).ok_or(UNKNOWN_FORMAT)?;
        values.put(
            EntitySpec::numbered(entity::NPU_CORE, "npu", index).with_attributes(attributes),
            metric::LOAD,
            load,
        );
    }
    if values.is_empty() { Err(UNKNOWN_FORMAT) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str) -> String {
        crate::sources::sensor::parsed(|text, values| parse(text, &Attributes::new(), values), text)
    }

    #[test]
    fn any_number_of_cores_is_parsed() {
        for (text, expected) in [
            ("NPU load:  0%\n", "npu0.load=0"),
            ("NPU load: 37%\n", "npu0.load=37"),
            ("NPU load:  Core0:  5%, Core1:  0%,\n", "npu0.load=5 npu1.load=0"),
            (
                "NPU load:  Core0: 71%, Core1:100%, Core2:  9%,\n",
                "npu0.load=71 npu1.load=100 npu2.load=9",
            ),
        ] {
            assert_eq!(parsed(text), expected);
        }
    }

    #[test]
    fn an_overflowed_load_is_stored_unchanged() {
        let text = "NPU load:  Core0: 429496%, Core1: 12%";
        assert_eq!(parsed(text), "npu0.load=429496 npu1.load=12");
    }

    #[test]
    fn unknown_text_is_an_error_rather_than_zero_load() {
        for text in ["NPU load:", "NPU load:  Core0: 8", "NPU load: high%", "100@1000000000Hz"] {
            assert_eq!(parsed(text), UNKNOWN_FORMAT, "{text}");
        }
    }
}
