//! `throttled` and `clock_low`, which differ in whether the board was hot.

use tachograph_schema::{Attributes, Marker, MarkerBatch, Stamp, Verb};

use super::board::Board;
use super::{assert_finding, assert_no_finding, findings_in, sole};
use crate::harness::{Scratch, assert_near};
use crate::scripted::{START_US, Script, about};

/// Hot from 6 s, when the NPU's cap falls by a fifth and the big core's by a third.
fn overheating() -> Board {
    Board {
        celsius: |t| if t < 6.0 { 60.0 } else { 87.0 },
        npu_cap_mhz: |t| if t < 6.0 { 1000.0 } else { 800.0 },
        big_cap_mhz: |t| if t < 6.0 { 2400.0 } else { 1600.0 },
        ..Board::healthy()
    }
}

fn marker(verb: Verb, name: &str, at_ms: i64) -> Marker<'_> {
    let (name, time_us) = (name.as_bytes(), START_US + 1000 * at_ms);
    Marker { verb, name, id: None, time_us, stamp: Stamp::Writer, cpu_us: None }
}

/// Counts frames ten times a second, with a phase from 3 s on.
fn with_frames(board: Board, per_s: fn(f64) -> u64) -> Script {
    let (mut script, mut batch) = (Script::from(board), MarkerBatch::default());
    for tenth in 1..=100 {
        let frames = per_s(tenth as f64 / 10.0 - 0.05) / 10;
        if frames > 0 {
            batch.push(marker(Verb::Count(frames), "frames", 100 * tenth));
        }
        if tenth == 30 {
            batch.push(marker(Verb::Begin, "inference", 100 * tenth));
        }
    }
    script.event(10.0, "markers", batch.take());
    script
}

#[test]
fn clocks_capped_by_heat_give_throttled_and_not_clock_low() {
    let board =
        Board { work: |_| 1.0, cooling: ("cpufreq-cpu1", |t| (t / 6.0).floor()), ..overheating() };
    let found =
        assert_finding(board, "throttled", &["cpu1 at 1600 MHz", "npu at 800 MHz", "87.0 °C"]);
    assert_eq!(
        [&found["from_s"], &found["to_s"], &found["numbers"]["duration_s"]],
        [6.0, 10.0, 4.0]
    );
    assert_near(&found["numbers"]["clock_lost_pct"], 100.0 / 3.0, 1e-6);
    assert!(findings_in(overheating().into(), &["--to", "5"]).is_empty());
}

#[test]
fn throughput_is_compared_within_the_same_phase_and_not_with_warm_up() {
    let script = with_frames(overheating(), |t| {
        if t < 3.0 {
            20
        } else if t < 6.0 {
            100
        } else {
            70
        }
    });
    let mut findings = findings_in(script, &[]);
    sole(
        findings.split_off(1),
        "slowdown",
        &["the cap on clock cpu1 fell from 2400 MHz to 1600 MHz"],
    );
    let found = sole(findings, "throttled", &["fell 30%, from 100 to 70.0 frames a second"]);
    assert_eq!(found["numbers"]["throughput_lost_pct"], 30.0);
}

#[test]
fn time_outside_the_selected_phase_is_in_neither_rate() {
    let (mut script, mut batch) = (Script::from(overheating()), MarkerBatch::default());
    for second in 0..10 {
        let frames = Verb::Count(if second < 6 { 50 } else { 40 });
        for (verb, name, ms) in
            [(Verb::Begin, "burst", 0), (frames, "frames", 500), (Verb::End, "burst", 500)]
        {
            batch.push(marker(verb, name, 1000 * second + ms));
        }
    }
    script.event(10.0, "markers", batch.take());
    let found = sole(findings_in(script, &["--phase=burst"]), "throttled", &["For 2.00 s"]);
    assert_near(&found["numbers"]["usual_per_s"], 100.0, 1e-3);
    assert_near(&found["numbers"]["throttled_per_s"], 80.0, 1e-3);
}

#[test]
fn a_pause_in_the_work_is_not_attributed_to_heat() {
    let script = with_frames(overheating(), |t| if (7.0..9.5).contains(&t) { 0 } else { 100 });
    let found = assert_finding(script, "throttled", &[]);
    assert!(!found["text"].as_str().unwrap().contains("Throughput"), "{found}");
}

#[test]
fn a_cooling_device_alone_counts_unless_it_is_a_fan() {
    let hot = Board { celsius: overheating().celsius, ..Board::healthy() };
    let state = |t| if t < 6.0 { 0.0 } else { 4.0 };
    assert_finding(
        Board { cooling: ("devfreq-fdab0000.npu", state), ..hot },
        "throttled",
        &["devfreq-"],
    );
    assert_no_finding(Board { cooling: ("pwm-fan", state), ..hot });
    assert_no_finding(Board { cooling: ("cpufreq-cpu1", state), ..Board::healthy() });
}

#[test]
fn a_cap_from_before_the_heat_is_not_throttling() {
    let hot = Board { celsius: overheating().celsius, ..Board::healthy() };
    assert_no_finding(Board { npu_cap_mhz: |_| 800.0, cooling: ("cpufreq-cpu1", |_| 3.0), ..hot });
    let always_hot = Board { celsius: |_| 86.0, ..hot };
    assert_finding(Board { npu_cap_mhz: |_| 800.0, ..always_hot }, "throttled", &["20% down"]);
    assert_no_finding(Board { big_cap_mhz: |_| 2256.0, ..always_hot });
}

#[test]
fn a_cap_that_stays_while_the_board_cools_a_little_is_still_throttling() {
    let celsius = |t| {
        if t < 6.0 {
            60.0
        } else if t < 7.0 {
            76.0
        } else {
            69.0
        }
    };
    assert_eq!(
        assert_finding(Board { celsius, work: |_| 1.0, ..overheating() }, "throttled", &[])["to_s"],
        10.0
    );
}

#[test]
fn a_minute_of_throttling_is_found_in_a_day() {
    let is_hot = |t: f64| (50_000.0..50_060.0).contains(&t);
    let mut script = Script::new(86_400.0);
    let heat = move |t: f64| if is_hot(t) { 86e3 } else { 60e3 + 900.0 * (t % 2.0) };
    script.add("thermal", about!(name = "soc")).gauge("temperature", "millicelsius", heat);
    let clock = script.add("clock", about!(name = "fdab0000.npu", class = "npu"));
    clock.gauge("cap", "hz", move |t| if is_hot(t) { 8e8 } else { 1e9 });
    let found = assert_finding(script, "throttled", &["60.0 s"]);
    assert_eq!([&found["from_s"], &found["to_s"]], [50_000.0, 50_060.0]);
}

#[test]
fn a_busy_npu_at_a_low_clock_blames_the_governor_or_the_cap() {
    let short = Board { duration_s: 3.0, ..Board::healthy() };
    let words =
        ["300 MHz of 1000 MHz", "rknpu_ondemand", "/sys/class/devfreq/fdab0000.npu/governor"];
    let found = assert_finding(Board { npu_mhz: |_| 300.0, ..short }, "clock_low", &words);
    assert_eq!(found["numbers"]["mean_hz"], 3e8);
    assert_finding(
        Board { npu_cap_mhz: |_| 600.0, ..short },
        "clock_low",
        &["was capped at 600 MHz", "max_freq"],
    );
    assert_no_finding(Board { npu_mhz: |_| 800.0, ..short });
    assert_no_finding(Board { npu_mhz: |_| 300.0, npu: |_| [20.0; 3], ..short });
}

#[test]
fn delayed_npu_load_is_not_matched_with_a_later_low_clock() {
    let npu = |t| if t < 4.0 { [90.0; 3] } else { [0.0; 3] };
    assert_no_finding(Board {
        duration_s: 6.0,
        npu,
        npu_mhz: |t| if t < 2.4 { 1000.0 } else { 300.0 },
        ..Board::healthy()
    });
}

#[test]
fn a_low_cpu_clock_matters_only_if_the_target_is_busy() {
    let slow = Board { big_mhz: |_| 408.0, ..Board::healthy() };
    assert_finding(
        Board { work: |_| 1.0, ..slow },
        "clock_low",
        &["cpu1", "policy1/scaling_governor"],
    );
    assert_finding(
        Board { work: |_| 1.0, npu_mhz: |_| 300.0, ..slow },
        "clock_low",
        &["npu also ran slowly"],
    );
    assert_no_finding(slow);
    assert_no_finding(Board { work: |_| 0.05, others: |_| 0.9, ..slow });
    assert_no_finding(Board {
        work: |_| 1.0,
        big_mhz: |t| if t < 1.0 { 408.0 } else { 2400.0 },
        ..slow
    });
}

#[test]
fn half_a_minute_is_sustained_in_a_run_of_any_length() {
    let long = Board { duration_s: 600.0, ..Board::healthy() };
    let brief =
        Board { npu_mhz: |t| if (100.0..120.0).contains(&t) { 300.0 } else { 1000.0 }, ..long };
    assert_no_finding(brief);
    sole(findings_in(brief.into(), &["--from=90", "--to=130"]), "clock_low", &["20.0 s"]);
    let npu_mhz = |t| if (100.0..135.0).contains(&t) { 300.0 } else { 1000.0 };
    assert_finding(Board { npu_mhz, ..long }, "clock_low", &["35.0 s"]);
}

/// The user caps the idle big core at 6 s, on a cool board that has one more zone.
fn capped_beside(zone: Attributes, celsius: fn(f64) -> f64) -> Script {
    let mut script =
        Script::from(Board { big_cap_mhz: overheating().big_cap_mhz, ..Board::healthy() });
    script.add("thermal", zone).gauge("temperature", "millicelsius", move |t| 1e3 * celsius(t));
    script
}

#[test]
fn a_zone_that_is_stuck_or_disabled_is_reported_and_ignored() {
    let rising = overheating().celsius;
    for (zone, celsius, reason) in [
        (about!(name = "PMIC-Die"), (|_| 100.0) as fn(f64) -> f64, "placeholder"),
        (about!(name = "wifi"), |_| 105.0, "stuck at 105.0 °C"),
        (about!(name = "gpu", mode = "disabled"), rising, "is disabled"),
        (about!(name = "gpu"), |_| 2147483.647, "impossible"),
    ] {
        let scratch = Scratch::new();
        scratch.write("run.tacho", capped_beside(zone, celsius).bytes());
        let summary = scratch.summary("run.tacho", &[]);
        assert_eq!(summary["findings"], serde_json::json!([]));
        assert!(summary["missing"][0]["reason"].as_str().unwrap().contains(reason), "{summary}");
    }
    let passive = about!(name = "wifi").with("trip.0.type", "passive");
    assert_finding(
        capped_beside(passive.with("trip.0.millicelsius", 100_000), |_| 105.0),
        "throttled",
        &[],
    );
    assert_finding(capped_beside(about!(name = "gpu"), |_| 105.0), "throttled", &["gpu"]);
    assert_finding(capped_beside(about!(name = "wifi"), |_| 84.0), "throttled", &["wifi"]);
    assert_finding(
        capped_beside(about!(name = "wifi", mode = "enabled"), rising),
        "throttled",
        &["wifi"],
    );
    assert_finding(capped_beside(about!(name = "PMIC-Die"), |_| 120.0), "throttled", &["PMIC-Die"]);
}

#[test]
fn throttling_cannot_be_ruled_out_by_disabled_zones_alone() {
    let mut script = Script::new(5.0);
    let zone = script.add("thermal", about!(name = "soc", mode = "disabled"));
    zone.gauge("temperature", "millicelsius", |_| 4e4);
    script.add("clock", about!(name = "policy0")).gauge("cap", "khz", |_| 1e6);
    let scratch = Scratch::new();
    scratch.write("run.tacho", script.bytes());
    let run = scratch.tacho(&["check", "run.tacho", "--forbid", "throttled"]);
    assert!(run.stdout.contains("has no temperatures"), "{run:?}");
}

#[test]
fn a_cooling_device_that_has_no_state_while_idle_still_counts() {
    let cooling: (_, fn(f64) -> f64) = ("intel_powerclamp", |t| if t < 6.0 { -1.0 } else { 25.0 });
    assert_finding(
        Board { celsius: overheating().celsius, cooling, ..Board::healthy() },
        "throttled",
        &[],
    );
}

#[test]
fn an_npu_marks_a_board_whose_device_tree_is_hidden() {
    // The busy core is at 60% of its top clock, which is low only if the top is not a boost.
    let machine = |metadata: Attributes, evidence: Option<(&'static str, Attributes)>| {
        let mut script = Script::new(5.0);
        script.metadata = metadata;
        script.add("cpu", about!(index = 0)).counter("busy", "us", |t| 1e6 * t);
        let clock = about!(name = "policy0", class = "cpu", cpus = "0", top_hz = 2_000_000_000);
        script.add("clock", clock).gauge("frequency", "khz", |_| 1.2e6);
        if let Some((kind, about)) = evidence {
            script.add(kind, about);
        }
        script
    };
    assert_no_finding(machine(about!(), None));
    assert_finding(machine(about!(npu_driver = "0.9.8"), None), "clock_low", &["1200 MHz"]);
    for evidence in [
        ("clock", about!(name = "fdab0000.npu", class = "npu")),
        ("npu_core", about!(index = 0)),
        ("engine", about!(name = "npu0-powered")),
    ] {
        assert_finding(machine(about!(), Some(evidence)), "clock_low", &["1200 MHz"]);
    }
}
