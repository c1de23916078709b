//! The kernel's `rusage`, of a reaped child or of the recorder itself.

use std::ffi::c_long;

pub(super) type KernelRusage = [c_long; 18];

/// Everything that a process used, including the children that it reaped.
#[derive(Clone, Copy, Debug, Default)]
pub struct ResourceUsage {
    pub user_us: i64,
    pub system_us: i64,
    pub minor_faults: i64,
    pub major_faults: i64,
    pub read_bytes: i64,
    pub write_bytes: i64,
    /// `None` if the peak does not exceed what the child inherited from the recorder.
    pub peak_rss_kib: Option<i64>,
}

impl ResourceUsage {
    /// The usage of all this process's threads.
    pub fn of_self() -> Self {
        let mut usage = KernelRusage::default();
        // SAFETY: the pointer is to a local that has the size of the kernel's struct.
        unsafe { libc::syscall(libc::SYS_getrusage, libc::RUSAGE_SELF, usage.as_mut_ptr()) };
        usage.into()
    }
}

impl From<KernelRusage> for ResourceUsage {
    #[allow(clippy::useless_conversion, reason = "a long is narrower on 32-bit targets")]
    fn from(usage: KernelRusage) -> Self {
        const BLOCK_BYTES: i64 = 512;
        let [
            user_s,
            user_us,
            system_s,
            system_us,
            peak_kib,
            _,
            _,
            _,
            minor,
            major,
            _,
            read,
            written,
            ..,
        ] = usage.map(i64::from);
        ResourceUsage {
            user_us: user_s * 1_000_000 + user_us,
            system_us: system_s * 1_000_000 + system_us,
            minor_faults: minor,
            major_faults: major,
            read_bytes: read * BLOCK_BYTES,
            write_bytes: written * BLOCK_BYTES,
            peak_rss_kib: Some(peak_kib),
        }
    }
}
