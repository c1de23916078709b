//! Tests `io_bound`, and that idle threads are no finding.

use super::{assert_finding, assert_no_finding};
use crate::harness::{Scratch, assert_near, fixture};
use crate::scripted::threads::Doing::{BlockedIn, Running};
use crate::scripted::threads::{DISK, LOCK, POLL, SLEEP, program};

#[test]
fn a_thread_that_mostly_waits_for_the_disk_is_named_beside_an_idle_pool() {
    let loader = |tenth| if tenth % 10 < 7 { DISK } else { Running };
    let mut script = program(10.0, &[("loader", loader), ("pool", |_| LOCK), ("pool", |_| LOCK)]);
    script.entity(0).counter("read", "bytes", |t| 1_048_576.0 * t).counter(
        "write",
        "bytes",
        |_| 0.0,
    );
    let words = [
        "loader (7) was blocked on the disk for 7.00 s of 10.0 s (70%)",
        "read 10.0 MiB",
        "Read ahead",
    ];
    assert_near(&assert_finding(script, "io_bound", &words)["numbers"]["blocked_s"], 7.0, 1e-6);
}

#[test]
fn waiting_for_the_npu_brief_disk_waits_and_an_idle_server_are_no_finding() {
    assert_no_finding(program(10.0, &[("feeder", |_| BlockedIn("rknpu_job_wait"))]));
    assert_no_finding(program(
        10.0,
        &[("logger", |tenth| if tenth % 10 == 0 { DISK } else { SLEEP })],
    ));
    assert_no_finding(program(20.0, &[("loader", |tenth| if tenth < 20 { DISK } else { SLEEP })]));
    assert_no_finding(program(
        60.0,
        &[("server", |_| POLL), ("pool", |_| LOCK), ("timer", |_| SLEEP)],
    ));
}

#[test]
fn a_capture_without_reasons_cannot_rule_the_new_findings_out() {
    let capture = fixture("captures/simulated-rk3588.tacho");
    for (kind, lacks) in [("io_bound", "blocked on"), ("fd_growth", "open descriptors")] {
        let check = Scratch::new().tacho(&["check", capture.to_str().unwrap(), "--forbid", kind]);
        check.prints(lacks).prints("could have gone unnoticed");
    }
}
