//! Classifies the kernel function in which a thread was blocked.

use std::fmt;

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

/// What a blocked thread was waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WaitReason {
    /// Any futex wait, which includes condition variables and idle thread pools, or a file lock.
    Lock,
    Sleep,
    Disk,
    Pipe,
    Socket,
    Poll,
    Child,
    Npu,
    Stopped,
    /// The kernel named a function that is none of the above.
    Other,
    /// No sample found the thread blocked, or the kernel named no function.
    Unknown,
}
use WaitReason::*;

/// The functions of each reason, from Linux 4.19 on. The kernel names the innermost function that
/// is neither inlined nor part of the scheduler, so one wait has different names in different
/// builds. A `*` stands for any text, at the start or the end of a name.
const FUNCTIONS: [(WaitReason, &str); 9] = [
    // This comes first: the driver waits in state D, as a thread that waits for the disk does.
    (Npu, "*rknpu*"),
    (
        Lock,
        "futex_* do_futex *sys_futex* rt_mutex_wait_proxy_lock \
         locks_lock_inode_wait flock_lock_inode_wait posix_lock_inode_wait fcntl_setlk* \
         do_lock_file_wait *sys_flock do_semtimedop",
    ),
    (Sleep, "*nanosleep* *sys_pause *sigsuspend *sigtimedwait timerfd_read*"),
    (
        Poll,
        "do_select core_sys_select do_poll do_sys_poll poll_schedule_timeout ep_poll \
         do_epoll_wait do_epoll_pwait *sys_epoll_* io_cqring_wait* *sys_io_uring_enter",
    ),
    (Pipe, "pipe_* anon_pipe_* fifo_* wait_for_partner"),
    (
        Socket,
        "wait_woken sk_wait_data sk_stream_wait_* skb_wait_for_more_packets sock_alloc_send_pskb \
         sock_wait_for_wmem lock_sock unix_* inet_* tcp_* netlink_* vsock_*",
    ),
    // A parent waits in `clone` until the child of `vfork` or `posix_spawn` has called exec.
    (Child, "do_wait kernel_wait4 kernel_waitid wait_for_vfork_done kernel_clone do_fork"),
    (Stopped, "do_signal_stop ptrace_stop do_jobctl_trap do_freezer_trap refrigerator"),
    (
        Disk,
        "io_schedule* blk_* blkdev_* bio_* submit_bio_wait rq_qos_wait wbt_wait get_request mmc_* \
         folio_wait_* folio_lock* wait_on_page_* lock_page* wait_on_buffer lock_buffer \
         filemap_* generic_file_* iomap_dio_* dio_await_* *blockdev_direct_IO \
         balance_dirty_pages* wb_wait_for_completion sync_inodes_sb inode_wait_for_writeback \
         swap_readpage swap_read_folio* \
         jbd2_* wait_transaction_locked do_get_write_access ext4_* f2fs_* xfs_* xlog_* btrfs_* \
         squashfs_* ubifs_*",
    ),
];

impl WaitReason {
    pub const ALL: [WaitReason; 11] =
        [Lock, Sleep, Disk, Pipe, Socket, Poll, Child, Npu, Stopped, Other, Unknown];

    /// Classifies the text of a `wchan` file.
    pub fn of_symbol(symbol: &str) -> WaitReason {
        // Compilers add suffixes such as `.constprop.0`, and a module's name may follow a space.
        let name = symbol.split(['.', '$', '+', ' ']).next().unwrap_or_default();
        let name = name.trim_start_matches('_');
        // Some kernels give an address instead of a name.
        if name.is_empty() || name.trim_start_matches("0x").chars().all(|it| it.is_ascii_hexdigit())
        {
            return Unknown;
        }
        let has_name = |patterns: &str| patterns.split(' ').any(|it| matches(it, name));
        FUNCTIONS.iter().find(|(_, patterns)| has_name(patterns)).map_or(Other, |row| row.0)
    }

    /// The name that JSON keys and tables use.
    pub fn name(self) -> &'static str {
        match self {
            Lock => "lock",
            Sleep => "sleep",
            Disk => "disk",
            Pipe => "pipe",
            Socket => "socket",
            Poll => "poll",
            Child => "child",
            Npu => "npu",
            Stopped => "stopped",
            Other => "other",
            Unknown => "unknown",
        }
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    let text = pattern.trim_matches('*');
    match (pattern.starts_with('*'), pattern.ends_with('*')) {
        (true, true) => name.contains(text),
        (true, false) => name.ends_with(text),
        (false, true) => name.starts_with(text),
        (false, false) => name == text,
    }
}

impl fmt::Display for WaitReason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Serialize for WaitReason {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl JsonSchema for WaitReason {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "WaitReason".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "string"})
    }

    fn inline_schema() -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_symbols_of_old_and_new_kernels_are_classified() {
        let cases = [
            (Lock, "futex_wait_queue_me futex_wait_queue __futex_wait futex_do_wait"),
            (Lock, "futex_wait_queue.llvm.1234 locks_lock_inode_wait __do_semtimedop"),
            (Sleep, "hrtimer_nanosleep do_nanosleep __arm64_sys_clock_nanosleep"),
            (Sleep, "__do_sys_pause __ia32_sys_pause sigsuspend.isra.0 do_sigtimedwait.isra.0"),
            (
                Disk,
                "io_schedule wait_on_page_bit_common folio_wait_bit_common __lock_page_killable",
            ),
            (Disk, "generic_file_buffered_read jbd2_log_wait_commit __iomap_dio_rw rq_qos_wait"),
            (Disk, "do_blockdev_direct_IO __wait_on_buffer balance_dirty_pages.isra.0"),
            (Pipe, "pipe_wait pipe_read pipe_write anon_pipe_read wait_for_partner"),
            (Socket, "unix_stream_read_generic wait_woken inet_csk_accept sk_wait_data"),
            (Socket, "__skb_wait_for_more_packets unix_stream_data_wait sock_alloc_send_pskb"),
            (Poll, "do_select do_sys_poll poll_schedule_timeout.constprop.0 ep_poll do_epoll_wait"),
            (Poll, "do_epoll_wait$1f2e3d __arm64_sys_epoll_pwait"),
            (Child, "do_wait kernel_clone _do_fork"),
            (Npu, "rknpu_job_wait rknpu_submit rknpu_submit_ioctl __rknpu_submit_ioctl.cold"),
            (Stopped, "do_signal_stop ptrace_stop.part.0 __refrigerator"),
            (
                Other,
                "do_wait_intr_irq worker_thread rwsem_down_read_slowpath dma_fence_wait_timeout",
            ),
            (Unknown, "0 ffffffc010123456 0xffffffff"),
        ];
        for (reason, symbols) in cases {
            for symbol in symbols.split(' ') {
                assert_eq!(WaitReason::of_symbol(symbol), reason, "{symbol}");
            }
        }
        assert_eq!(WaitReason::of_symbol("rknpu_job_wait [rknpu]"), Npu);
        assert_eq!(WaitReason::of_symbol(""), Unknown);
    }
}
