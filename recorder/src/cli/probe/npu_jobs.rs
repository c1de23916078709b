//! Checks whether `--npu-jobs` will work, by creating its files as a recording would.

use std::fs;
use std::path::{Path, PathBuf};

use crate::sources::npu_jobs::PreloadFiles;
use crate::sources::sensor::SourceStatus;

const NO_DEVICE: &str = "there is no /dev/rknpu, and no DRM node whose driver is RKNPU; jobs need \
                         Rockchip's own driver, and in a container its /sys";

pub fn statuses(sysroot: &Path) -> Vec<SourceStatus> {
    // Like a streamed recording, a probe leaves the board's flash alone.
    let library = PreloadFiles::create(true).map(|files| files.library);
    let device = find_device(sysroot).ok_or_else(|| NO_DEVICE.to_owned());
    let status = |(source, found): (&str, Result<PathBuf, String>)| SourceStatus {
        source: source.to_owned(),
        missing: found.as_ref().err().cloned(),
        path: found.ok(),
        values: Vec::new(),
        note: None,
    };
    [("preloaded library", library), ("NPU device", device)].map(status).into()
}

/// Finds a device that the library would recognise, without opening it.
fn find_device(sysroot: &Path) -> Option<PathBuf> {
    let is_npu = |node: &PathBuf| {
        fs::read_link(node.join("device/driver")).is_ok_and(|driver| driver.ends_with("RKNPU"))
    };
    Some(sysroot.join("dev/rknpu")).filter(|path| path.exists()).or_else(|| {
        let nodes = fs::read_dir(sysroot.join("sys/dev/char")).ok()?;
        nodes.flatten().map(|node| node.path()).find(is_npu)
    })
}
