//! `memory_growth` and `paging`.

use super::board::integral_us;
use super::{assert_finding, assert_no_finding};
use crate::harness::assert_near;
use crate::scripted::{Script, about};

const MIB: f64 = 1_048_576.0;

/// A tree that uses 100 MiB plus `mib`, on a machine that starts with 1,000 MiB available.
fn using_memory(duration_s: f64, mib: impl Fn(f64) -> f64 + Copy + 'static) -> Script {
    let mut script = Script::new(duration_s);
    script.add("tree", about!()).gauge("rss", "bytes", move |t| MIB * (100.0 + mib(t)));
    script
        .add("system", about!())
        .gauge("available_memory", "bytes", move |t| MIB * (1000.0 - mib(t)));
    script
}

fn growing_in(class: &'static str) -> Script {
    let mut script = using_memory(20.0, |t| 2.0 * t);
    let process = script.add("process", about!(pid = 7)).id();
    for (class, per_s) in [("stack", 0.0), (class, 2.0)] {
        let class = script.add("map_class", about!(class = class)).child_of(process);
        class.gauge("rss", "bytes", move |t| MIB * (50.0 + per_s * t));
    }
    script
}

#[test]
fn a_leak_has_a_class_a_rate_and_a_time_until_memory_runs_out() {
    let found = assert_finding(
        growing_in("heap"),
        "memory_growth",
        &["heap class", "2.00 MiB a second", "8 minutes"],
    );
    assert_near(&found["numbers"]["growth_bytes_per_s"], 2.0 * MIB, 0.01);
    assert_near(&found["numbers"]["runs_out_in_s"], (1000.0 - 38.0) / 2.0, 0.01);
    assert_no_finding(growing_in("model"));

    let mut limited = growing_in("device");
    limited.add("cgroup", about!()).gauge("memory_limit", "bytes", |_| 200.0 * MIB);
    let found = assert_finding(limited, "memory_growth", &["cgroup", "buffers"]);
    assert_near(&found["numbers"]["runs_out_in_s"], (200.0 - 138.0) / 2.0, 0.01);
}

#[test]
fn a_leak_shows_in_a_short_run_under_a_sawtooth_and_when_it_starts_late() {
    assert_finding(
        using_memory(3.0, |t| if t < 2.9 { 5.0 * t } else { -100.0 }),
        "memory_growth",
        &[],
    );
    assert_finding(using_memory(60.0, |t| t + 20.0 * (t % 2.0)), "memory_growth", &[]);
    assert_finding(using_memory(600.0, |t| (t - 350.0).max(0.0) / 10.0), "memory_growth", &[]);
}

#[test]
fn warm_up_a_single_step_and_slight_growth_are_not_leaks() {
    assert_no_finding(using_memory(20.0, |t| 30.0 * t.min(12.0)));
    assert_no_finding(using_memory(20.0, |t| 300.0 * (1.0 - (-t / 5.0).exp())));
    assert_no_finding(using_memory(20.0, |t| if t < 11.0 { 0.0 } else { 300.0 }));
    assert_no_finding(using_memory(20.0, |t| 0.1 * t));
    assert_no_finding(using_memory(2.0, |t| 100.0 * t));
}

#[test]
fn no_sawtooth_is_a_leak_whatever_its_period() {
    for period in [0.7, 3.0, 17.0, 21.0, 25.0, 33.0, 42.0, 50.0, 64.0, 75.0, 90.0] {
        assert_no_finding(using_memory(150.0, move |t| 200.0 * (t / period).fract()));
    }
}

fn faulting(per_s: fn(f64) -> f64, rss_mib: fn(f64) -> f64) -> Script {
    let mut script = Script::new(4.0);
    let tree = script.add("tree", about!());
    tree.counter("major_faults", "count", move |t| integral_us(per_s)(t) / 1e6);
    tree.gauge("rss", "bytes", move |t| MIB * rss_mib(t));
    script
}

#[test]
fn reading_a_model_again_is_paging_and_reading_it_once_is_not() {
    let found = assert_finding(
        faulting(|_| 500.0, |t| 64.0 * (2.0 * t).fract()),
        "paging",
        &["1,500 major faults"],
    );
    assert_eq!([&found["from_s"], &found["to_s"]], [1.0, 4.0]);
    assert_no_finding(faulting(|t| if t < 2.0 { 500.0 } else { 0.0 }, |t| 64.0 * t.min(2.0)));
    assert_no_finding(faulting(|_| 5.0, |_| 64.0));
}

#[test]
fn swapping_counts_unless_the_target_has_nothing_in_swap() {
    let swapping = |own_mib: f64| {
        let mut script = Script::new(4.0);
        script.add("tree", about!()).gauge("swap", "bytes", move |_| MIB * own_mib);
        let system = script.add("system", about!());
        system
            .counter("swap_in", "bytes", |t| 2.0 * MIB * t)
            .counter("swap_out", "bytes", |t| 5.0 * MIB * t);
        script
    };
    assert_finding(swapping(30.0), "paging", &["20.0 MiB out and 8.00 MiB in"]);
    assert_no_finding(swapping(0.0));
}
