//! The load of each NPU core, from Rockchip's RKNPU driver.
//!
//! The NPU's devfreq `load` file is no fallback: it always says 100.

use std::io::ErrorKind::PermissionDenied;

use super::family::{Family, Found, Group};
use super::{Config, devfreq, identity, rocket};
use crate::kernel_file::integer;
use crate::sensor::{Metric, Parsed, Readings, Sensor, Subject, UNKNOWN_FORMAT};

pub const FAMILY: Family = Family { group: Group::Npu, ..Family::expected("NPU load", find) };

const NO_FILE: &str = "the driver's load file is absent. It needs RKNPU 0.7.2 or later, \
                       and debugfs: mount -t debugfs none /sys/kernel/debug";

fn find(config: &Config) -> Found {
    let sysroot = &config.sysroot;
    let for_anyone = sysroot.join("proc/rknpu/load");
    let for_root = sysroot.join("sys/kernel/debug/rknpu/load");
    if !for_anyone.exists() && !sysroot.join("sys/module/rknpu").exists() {
        if !rocket::cores(sysroot).is_empty() {
            return Err(
                "the rocket driver has no such figure; each core's powered time is recorded",
            );
        }
        // A closed debugfs hides an NPU only on a machine that shows some sign of one.
        let may_be_hidden = || {
            identity::soc(sysroot)
                .is_some_and(|soc| soc.starts_with(b"rk") || soc.starts_with(b"rv"))
                || devfreq::devices(config).any(|device| device.class == "npu")
        };
        match for_root.metadata() {
            Ok(_) => {}
            Err(error) if error.kind() == PermissionDenied && may_be_hidden() => {}
            Err(_) => return Err("no RKNPU driver was found"),
        }
    }
    Ok(vec![Sensor::new(FAMILY.name, for_anyone, parse).or_at(for_root).if_absent(NO_FILE)])
}

/// `NPU load: 48%`, or with more cores `NPU load:  Core0: 86%, Core1:  4%,`.
fn parse(text: &[u8], readings: &mut Readings) -> Parsed {
    let cores = text.strip_prefix(b"NPU load:").ok_or(UNKNOWN_FORMAT)?;
    let cores = cores.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
    for (index, core) in (0..).zip(cores.filter(|core| !core.is_empty())) {
        let figure =
            core.rsplit(|&byte| byte == b':').next().and_then(|last| last.strip_suffix(b"%"));
        let load = figure.and_then(integer).ok_or(UNKNOWN_FORMAT)?;
        readings.put(
            Subject::numbered("npu_core", "npu", index),
            Metric::gauge("load", "percent"),
            load,
        );
    }
    if readings.is_empty() { Err(UNKNOWN_FORMAT) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sensor::parsed;

    #[test]
    fn the_text_says_how_many_cores_there_are() {
        for (text, expected) in [
            ("NPU load:  0%\n", "npu0.load=0"),
            ("NPU load: 37%\n", "npu0.load=37"),
            ("NPU load:  Core0:  5%, Core1:  0%,\n", "npu0.load=5 npu1.load=0"),
            (
                "NPU load:  Core0: 71%, Core1:100%, Core2:  9%,\n",
                "npu0.load=71 npu1.load=100 npu2.load=9",
            ),
        ] {
            assert_eq!(parsed(parse, text), expected);
        }
    }

    #[test]
    fn an_overflowed_figure_is_kept_as_it_is() {
        let text = "NPU load:  Core0: 429496%, Core1: 12%";
        assert_eq!(parsed(parse, text), "npu0.load=429496 npu1.load=12");
    }

    #[test]
    fn anything_else_is_not_zero() {
        for text in ["NPU load:", "NPU load:  Core0: 8", "NPU load: high%", "100@1000000000Hz"] {
            assert_eq!(parsed(parse, text), UNKNOWN_FORMAT, "{text}");
        }
    }
}
