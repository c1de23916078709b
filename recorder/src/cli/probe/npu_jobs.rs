//! Checks whether `--npu-jobs` will work, by creating its files as a recording would.

use std::path::{Path, PathBuf};

use crate::sources::npu_jobs::{NO_DEVICE, PreloadFiles, find_device};
use crate::sources::sensor::SourceStatus;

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
