//! The bytes read from and written to each disk, from /proc/diskstats.

use std::path::Path;

use tachograph_schema::catalogue::{entity, metric};

use crate::os::kernel_file::{integer, lines, words};
use crate::sources::sensor::{EntitySpec, ParseResult, ParsedValues, Sensor, UNKNOWN_FORMAT};

/// The file always counts 512-byte sectors, whatever the disk's sector size is.
const SECTOR_BYTES: i64 = 512;

pub fn sensor(procfs: &Path) -> Sensor {
    Sensor::new("disks", procfs.join("diskstats"), parse)
}

fn parse(text: &[u8], values: &mut ParsedValues) -> ParseResult {
    for line in lines(text).filter(|line| !line.trim_ascii().is_empty()) {
        let mut words = words(line);
        let name = words.nth(2).ok_or(UNKNOWN_FORMAT)?;
        if is_disk(name) {
            let disk = EntitySpec::named(entity::DISK, name).while_used();
            for (metric, skipped) in [(metric::DISK_READ, 2), (metric::DISK_WRITE, 3)] {
                let sectors = words.nth(skipped).and_then(integer).ok_or(UNKNOWN_FORMAT)?;
                values.put(disk, metric, sectors.saturating_mul(SECTOR_BYTES));
            }
        }
    }
    Ok(())
}

/// Excludes partitions and stacked devices, which would count the same bytes again, and RAM disks.
fn is_disk(name: &[u8]) -> bool {
    let starts_with_any =
        |stems: &[&str]| stems.iter().any(|stem| name.starts_with(stem.as_bytes()));
    let digits = name.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let stem = &name[..name.len() - digits];
    let is_partition = matches!(stem, [.., b'0'..=b'9', b'p'])
        || (digits > 0 && starts_with_any(&["sd", "vd", "hd", "xvd"]))
        || stem.ends_with(b"boot")
        || stem.ends_with(b"rpmb");
    !is_partition && !starts_with_any(&["loop", "ram", "zram", "dm-", "md"])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sources::sensor::parsed;

    #[test]
    fn sectors_become_bytes_and_an_unused_disk_is_left_out() {
        let text = " 179 0 mmcblk0 11 12 2 14 15 16 4 18 0 19 20\n 8 0 sda 0 0 0 0 0 0 0 0 0 0 0\n";
        assert_eq!(parsed(parse, text), "mmcblk0.read=1024 mmcblk0.write=2048");
    }

    #[test]
    fn each_byte_is_counted_on_one_device() {
        for disk in ["sda", "sdp", "sdaa", "vda", "mmcblk1", "nvme0n10", "mtdblock3"] {
            assert!(is_disk(disk.as_bytes()), "{disk}");
        }
        for other in ["sda1", "mmcblk0p12", "mmcblk0boot1", "nvme0n1p2", "loop3", "zram0", "dm-0"] {
            assert!(!is_disk(other.as_bytes()), "{other}");
        }
    }
}
