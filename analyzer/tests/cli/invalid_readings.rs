//! Invalid readings become gaps in every output, for any window.

use serde_json::{Value, json};

use crate::harness::{Scratch, assert_near};
use crate::scripted::{Script, about};

const IMPOSSIBLE: &str = "the sensor gave an impossible value";
const PLACEHOLDER: &str = "the sensor gave a placeholder instead of a measurement";
const BAD_STEP: &str = "a counter stepped by an impossible amount";

fn saved(script: Script) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("run.tacho", script.bytes());
    scratch
}

fn missing(source: &str, reason: &str) -> Value {
    json!({"source": source, "reason": reason})
}

#[test]
fn every_kind_of_gauge_excludes_invalid_values() {
    // Each row has a valid stored value, an invalid one, and the key and value of the mean.
    let gauges = [
        ("thermal", "temperature", "millicelsius", -40e3, -256e3, "thermal", "mean_c", -40.0),
        ("thermal", "temperature", "millicelsius", 125e3, 2147483647.0, "thermal", "mean_c", 125.0),
        ("clock", "frequency", "khz", 408e3, 0.0, "clocks", "mean_hz", 408e6),
        ("clock", "frequency", "hz", 2.4e9, 4294967295.0, "clocks", "mean_hz", 2.4e9),
        ("clock", "cap", "hz", 1e9, 0.0, "clocks", "min_cap_hz", 1e9),
        ("cooling", "state", "count", 2.0, -1.0, "cooling", "mean_state", 2.0),
        ("engine", "load", "percent", 100.0, 429496.0, "engines", "mean_pct", 100.0),
        ("engine", "load", "centipercent", 6405.0, -100.0, "engines", "mean_pct", 64.05),
        ("sensor", "value", "microwatts", 3e9, 4294967295.0, "sensors", "mean", 3000.0),
        ("sensor", "value", "rpm", 0.0, 65535.0, "sensors", "mean", 0.0),
        ("sensor", "value", "millivolts", -12e3, 2147483647.0, "sensors", "mean", -12.0),
        ("sensor", "value", "milliamps", -500.0, -2147483648.0, "sensors", "mean", -0.5),
        ("sensor", "value", "millicelsius", -196e3, -273150.0, "sensors", "mean", -196.0),
        ("sensor", "value", "kib", 4.0, -4.0, "sensors", "mean", 4096.0),
    ];
    // The invalid values last across the start of the second segment.
    let mut script = Script::new(130.0);
    for (index, (kind, metric, unit, valid, invalid, ..)) in gauges.into_iter().enumerate() {
        let value = move |t: f64| if (50.0..125.0).contains(&t) { invalid } else { valid };
        script.add(kind, about!(name = &*format!("soc{index}"))).gauge(metric, unit, value);
    }
    script.add("sensor", about!(name = "own")).gauge("value", "count", |_| 2147483647.0);
    let scratch = saved(script);
    let [whole, inside, before] = [&[][..], &["--from=70", "--to=80"], &["--to=50"]]
        .map(|window| scratch.summary("run.tacho", window));
    for (index, (.., section, key, mean)) in gauges.into_iter().enumerate() {
        let name = format!("soc{index}");
        assert_near(&whole[section][&name][key], mean, 1e-9);
        assert_eq!(inside[section][&name][key], Value::Null, "{name}");
    }
    assert_eq!(whole["sensors"]["own"]["max"], 2147483647.0);
    assert_eq!(whole["missing"].as_array().unwrap().len(), gauges.len());
    assert_eq!(whole["missing"][0], missing("soc0 temperature", IMPOSSIBLE));
    assert_eq!((&inside["missing"], &before["missing"]), (&whole["missing"], &json!([])));
}

#[test]
fn an_invalid_temperature_is_in_no_output_and_passes_no_check() {
    let mut script = Script::new(6.0);
    let heat = |t: f64| if (2.0..4.0).contains(&t) { -256e3 - 1e3 * t } else { 48e3 };
    script.add("thermal", about!(name = "cpu")).gauge("temperature", "millicelsius", heat);
    script.add("thermal", about!(name = "gpu")).gauge("temperature", "millicelsius", |_| -256e3);
    script.add("thermal", about!(name = "PMIC-Die")).gauge("temperature", "millicelsius", |_| 1e5);
    let scratch = saved(script);

    scratch.tacho(&["check", "run.tacho", "--max", "thermal.cpu.peak_c=80"]).exits(0);
    let unread = scratch.tacho(&["check", "run.tacho", "--max", "thermal.gpu.peak_c=80"]);
    assert_ne!(unread.status, Some(0), "{unread:?}");
    let summary = scratch.summary("run.tacho", &[]);
    assert_eq!(summary["missing"][2], missing("PMIC-Die temperature", PLACEHOLDER));

    scratch.tacho(&["trace", "run.tacho", "-o", "trace.json"]).exits(0);
    let trace: Value = serde_json::from_str(&scratch.read("trace.json")).unwrap();
    let events = trace["traceEvents"].as_array().unwrap().iter();
    let counters = events.filter(|event| event["ph"] == "C");
    let values: Vec<&Value> =
        counters.flat_map(|event| event["args"].as_object().unwrap().values()).collect();
    assert!(!values.is_empty() && values.iter().all(|it| it.as_f64() == Some(48.0)), "{values:?}");

    scratch.tacho(&["export", "run.tacho", "-o", "out", "--format", "jsonl"]).exits(0);
    let rows = scratch.read("out/samples.jsonl");
    let rows = rows.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let rows = rows.filter(|row| row["name"] == "cpu");
    assert_eq!(
        Value::from_iter(rows.map(|row| json!([row["to_s"], row["value_c"], row["gap"]]))),
        json!([[2.0, 48.0, null], [4.0, null, IMPOSSIBLE], [6.0, 48.0, null]])
    );
}

/// A core that is 20% busy, where one counter is off by `jump_s` from `at_s` on.
fn core_with_a_jump(metric: &'static str, at_s: f64, jump_s: f64) -> Script {
    let mut script = Script::new(130.0);
    let core = script.add("cpu", about!(index = 0, name = "cpu0"));
    for (name, share) in [("busy", 0.2), ("idle", 0.8), ("iowait", 0.0), ("steal", 0.0)] {
        let jump = move |t| if name == metric && t >= at_s { jump_s } else { 0.0 };
        core.counter(name, "us", move |t| 1e6 * (9000.0 + share * t + jump(t)));
    }
    script
}

#[test]
fn an_invalid_delta_in_one_counter_is_excluded_from_the_cores_load() {
    for (metric, at_s, jump_s) in
        [("idle", 5.0, -500.0), ("idle", 61.0, 500.0), ("busy", 60.0, 60.0), ("steal", 130.0, 1e9)]
    {
        let scratch = saved(core_with_a_jump(metric, at_s, jump_s));
        let summary = scratch.summary("run.tacho", &[]);
        assert_near(&summary["system"]["cores"][0]["mean_pct"], 20.0, 1e-6);
        assert_eq!(summary["missing"], json!([missing("cpu0 load", BAD_STEP)]));
        let (from, to) = (format!("--from={}", at_s - 0.6), format!("--to={}", at_s - 0.5));
        let inside = scratch.summary("run.tacho", &[&from, &to]);
        assert_eq!(inside["system"]["cores"][0]["mean_pct"], Value::Null);
    }
}

#[test]
fn a_jump_is_excluded_even_if_it_lies_in_a_lost_segment() {
    let mut chunks = core_with_a_jump("idle", 50.0, 5000.0).chunks();
    chunks.drain(20..30);
    let scratch = Scratch::new();
    scratch.write("run.tacho", chunks.concat());
    assert_near(&scratch.summary("run.tacho", &[])["system"]["mean_pct"], 20.0, 1e-6);
}

#[test]
fn other_bounded_counters_exclude_only_their_own_invalid_delta() {
    let jumping =
        |per_s: f64, jump: f64| move |t: f64| per_s * t + if t < 5.0 { 0.0 } else { jump };
    let mut script = Script::new(10.0);
    script
        .add("system", about!())
        .counter("io_pressure", "us", jumping(1e5, 60e6))
        .counter("swap_in", "kib", jumping(0.0, 1e15))
        // The rise across a gap is compared with the length of the gap.
        .counter("cpu_pressure", "us", |t| (!(2.0..9.0).contains(&t)).then_some(1e6 * t));
    script.add("engine", about!(name = "npu0-powered")).counter(
        "active",
        "ms",
        jumping(300.0, 1e5),
    );
    let disk = script.add("disk", about!(name = "sda"));
    disk.counter("read", "bytes", jumping(1e3, 2e12)).counter("write", "bytes", jumping(1e3, 5e9));
    script.add("network", about!(name = "eth0")).counter("sent", "bytes", jumping(10.0, 1e15));
    let summary = saved(script).summary("run.tacho", &[]);
    let system = &summary["system"];
    assert_near(&system["pressure"]["io"]["mean_pct"], 10.0, 1e-6);
    assert_near(&system["pressure"]["cpu"]["mean_pct"], 100.0, 1e-6);
    assert_near(&summary["engines"]["npu0-powered"]["peak_pct"], 30.0, 1e-6);
    assert_eq!(
        system["disks"]["sda"],
        json!({"read_bytes": 9000, "write_bytes": 5_000_010_000_i64})
    );
    assert_eq!(system["networks"]["eth0"]["sent_bytes"], 90);
    let named = ["io pressure", "swap in", "npu0-powered active", "sda read", "eth0 sent"];
    assert_eq!(summary["missing"], json!(named.map(|source| missing(source, BAD_STEP))));
}

#[test]
fn ina3221_shunt_voltages_are_microvolts_however_they_were_labelled() {
    let mut script = Script::new(2.0);
    let channels = [
        ("ina3221-in3", "millivolts", 8.0),
        ("ina3221-in4", "millivolts", 0.008),
        ("ina3221-hwmon2-in7", "millivolts", 0.008),
        ("ina3221-in5", "microvolts", 0.008),
    ];
    for (name, unit, _) in channels {
        script.add("sensor", about!(name = name)).gauge("value", unit, |_| 8000.0);
    }
    let summary = saved(script).summary("run.tacho", &[]);
    for (name, _, volts) in channels {
        assert_eq!(summary["sensors"][name]["mean"], volts, "{name}");
    }
}
