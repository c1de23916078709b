//! Finding the NPU's device node.

use std::fs;
use std::path::{Path, PathBuf};

pub const NO_DEVICE: &str = "there is no /dev/rknpu, and no DRM node whose driver is RKNPU; jobs need \
                         Rockchip's own driver, and in a container its /sys";

/// Finds a device that the library would recognise, without opening it.
pub fn find_device(sysroot: &Path) -> Option<PathBuf> {
    let is_npu = |node: &PathBuf| {
        fs::read_link(node.join("device/driver")).is_ok_and(|driver| driver.ends_with("RKNPU"))
    };
    Some(sysroot.join("dev/rknpu")).filter(|path| path.exists()).or_else(|| {
        let nodes = fs::read_dir(sysroot.join("sys/dev/char")).ok()?;
        nodes.flatten().map(|node| node.path()).find(is_npu)
    })
}
