//! Warnings about a folder that cannot hold a rotating recording safely.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::messages;

const TMPFS_MAGIC: u32 = 0x0102_1994;
const RAMFS_MAGIC: u32 = 0x8584_58f6;

/// `room_needed` is how many bytes `--keep` allows beyond the captures that the folder already
/// holds.
pub fn warn_if_unsuitable(folder: &Path, room_needed: Option<u64>) {
    let Ok(file_system) = rustix::fs::statfs(folder) else { return };
    let name = folder.display();
    if matches!(file_system.f_type as u32, TMPFS_MAGIC | RAMFS_MAGIC) || is_on_ram_disk(folder) {
        messages::note(format_args!(
            "{name} is in memory, so a crash or a power cut will lose its captures: choose a folder \
             on storage, such as /var/lib/tacho"
        ));
    }
    let free = file_system.f_bavail.saturating_mul(file_system.f_bsize as u64);
    // A file system without a size limit reports no blocks at all.
    if let Some(needed) = room_needed.filter(|&needed| file_system.f_blocks > 0 && needed > free) {
        messages::note(format_args!(
            "{name} has {} KiB free, but --keep allows {} KiB more, so the disk will fill up: lower \
             --keep, or choose another folder",
            free >> 10,
            needed >> 10
        ));
    }
}

/// Armbian's /var/log is an ordinary file system on a zram device.
fn is_on_ram_disk(folder: &Path) -> bool {
    let device = fs::metadata(folder).map_or(0, |folder| folder.dev());
    let (major, minor) = (rustix::fs::major(device), rustix::fs::minor(device));
    fs::read_link(format!("/sys/dev/block/{major}:{minor}")).is_ok_and(|it| is_ram_device(&it))
}

fn is_ram_device(device: &Path) -> bool {
    let name = device.file_name().unwrap_or_default().as_encoded_bytes();
    name.starts_with(b"zram") || name.starts_with(b"ram")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ram_disks_are_distinguished_from_storage() {
        for (link, is_ram) in [
            ("../../devices/virtual/block/zram1", true),
            ("../../devices/virtual/block/ram0", true),
            ("../../devices/platform/fe2e0000.mmc/block/mmcblk0/mmcblk0p1", false),
        ] {
            assert_eq!(is_ram_device(link.as_ref()), is_ram, "{link}");
        }
    }
}
