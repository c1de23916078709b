//! Phases in scripted captures, whose expected values are known exactly.

use serde_json::json;
use tachograph_analyzer::analysis::summary::Summary;
use tachograph_analyzer::load::{self, CaptureReader};
use tachograph_schema::{Attributes, Marker, MarkerBatch, Stamp, Verb};

use crate::harness::{Scratch, assert_near};
use crate::scripted::{START_US, Script, about};

const MIB: f64 = 1024.0 * 1024.0;

/// Makes a marker at a time, with the writer's own timestamp.
pub fn at(time_s: f64, verb: Verb, name: &str) -> Marker<'_> {
    let time_us = START_US + (time_s * 1e6).round() as i64;
    Marker { verb, name: name.as_bytes(), id: None, time_us, stamp: Stamp::Writer, cpu_us: None }
}

/// Makes the `begin` and `end` markers of one run of a phase.
pub fn run(name: &str, from_s: f64, to_s: f64) -> [Marker<'_>; 2] {
    [at(from_s, Verb::Begin, name), at(to_s, Verb::End, name)]
}

/// Encodes markers as the attributes of one event.
pub fn batch<'a>(markers: impl IntoIterator<Item = Marker<'a>>) -> Attributes {
    let mut batch = MarkerBatch::default();
    markers.into_iter().for_each(|marker| batch.push(marker));
    batch.take()
}

/// Writes the capture to `run.tacho` in a new scratch folder.
pub fn saved(script: Script) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("run.tacho", script.bytes());
    scratch
}

/// Scripts a server that loads for 4 s on half a core, then infers on two. `serve` never ends.
fn server() -> Scratch {
    let mut script = Script::new(10.0);
    let step = |before: f64, after: f64| move |t: f64| if t < 4.0 { before } else { after };
    script
        .add("tree", about!())
        .counter("cpu", "us", |t| 1e6 * (0.5 * t + 1.5 * (t - 4.0).max(0.0)))
        .gauge("rss", "bytes", step(900.0 * MIB, 100.0 * MIB));
    script.add("npu_core", about!(index = 0)).gauge("load", "percent", step(0.0, 80.0));
    script.add("thermal", about!(name = "soc")).gauge(
        "temperature",
        "millicelsius",
        step(4e4, 7e4),
    );
    script.add("clock", about!(name = "policy0")).gauge("frequency", "hz", step(1e9, 2e9));
    script.add("sensor", about!(name = "rail")).gauge("value", "microwatts", |_| 1e6);
    script.add("sensor", about!(name = "supply")).gauge("value", "microwatts", step(2e6, 5e6));
    let mut markers = Vec::from(run("load", 1.0, 3.999));
    markers.extend([at(3.999, Verb::Mark, "ready"), at(3.999, Verb::Begin, "serve")]);
    for from_s in [5.0, 7.0] {
        let [begin, end] = run("infer", from_s, from_s + 1.0);
        markers.extend([begin, at(from_s + 1.0, Verb::Count(20), "frames"), end]);
    }
    markers.push(at(9.0, Verb::End, "unknown"));
    script.event(9.0, "markers", batch(markers).with("malformed", 2));
    saved(script)
}

#[test]
fn each_phase_has_its_own_cpu_memory_and_board_metrics() {
    let summary = server().summary("run.tacho", &[]);
    let (load, infer) = (&summary["phases"]["load"], &summary["phases"]["infer"]);
    assert_near(&load["cpu_s"], 1.4995, 1e-6);
    assert_eq!(load["peak_rss_bytes"], 900 << 20);
    assert_eq!(load["counts"], json!({}));
    for (path, expected) in [
        ("/count", 2.0),
        ("/duration_s", 2.0),
        ("/p50_s", 1.0),
        ("/cpu_s", 4.0),
        ("/peak_rss_bytes", 100.0 * MIB),
        ("/npu/cores/0/mean_pct", 80.0),
        ("/npu/idle_fraction", 0.0),
        ("/thermal/soc/start_c", 70.0),
        ("/clocks/policy0/min_hz", 2e9),
        ("/energy_j", 10.0),
        ("/counts/frames/per_s", 20.0),
        ("/counts/frames/energy_each_j", 0.25),
    ] {
        assert_eq!(infer.pointer(path).unwrap().as_f64(), Some(expected), "{path}");
    }
    assert_eq!(infer["energy_sensor"], "supply");
    assert_eq!(summary["markers"]["instants"]["ready"]["first_s"], 3.999);
}

#[test]
fn an_open_phase_ends_with_the_capture_and_gets_a_note() {
    let scratch = server();
    let serve = &scratch.summary("run.tacho", &[])["phases"]["serve"];
    assert_eq!((&serve["left_open"], &serve["to_s"]), (&json!(1), &json!(10.0)));
    assert!(serve["p50_s"].is_null());
    assert_eq!(serve["peak_rss_bytes"], 100 << 20, "freed before its first sample");
    for format in ["text", "markdown"] {
        let page = scratch.tacho(&["summary", "run.tacho", "--format", format]).exits(0).stdout;
        for words in [
            "until the end of the capture: serve",
            "20.0 frames/s",
            "250 mJ",
            "NPU load lags",
            "2 malformed lines",
            "1 end without a begin",
        ] {
            assert!(page.contains(words), "no {words:?} in {page}");
        }
    }
}

#[test]
fn selecting_a_phase_includes_all_its_runs() {
    let scratch = server();
    let summary = scratch.summary("run.tacho", &["--phase", "infer"]);
    assert_eq!(summary["capture"]["duration_s"], 2.0);
    assert_eq!(summary["cpu"]["total_s"], 4.0);
    assert!(summary["phases"]["load"].is_null());
    assert_eq!(summary["phases"]["serve"]["duration_s"], 2.0);
    assert_eq!(summary["phases"]["infer"]["cpu_s"], 4.0);

    let later = scratch.summary("run.tacho", &["--phase", "infer", "--from", "7.5"]);
    assert_eq!(later["phases"]["infer"]["cpu_s"], 1.0);
    assert!(
        later["phases"]["infer"]["max_s"].is_null(),
        "a run that the window cuts has no length"
    );
    assert_eq!(
        later["markers"]["counts"]["frames"],
        json!({"total": 20, "per_s": 40.0, "earlier": 20})
    );
}

#[test]
fn an_unknown_phase_gets_a_suggestion() {
    let scratch = server();
    let select_phase =
        |options: &[&str]| scratch.tacho(&[&["summary", "run.tacho", "--phase"], options].concat());
    select_phase(&["Infre"]).fails_with(&["run.tacho", "did you mean infer?"]);
    select_phase(&["xyz"]).fails_with(&["it has load, serve, infer"]);
    select_phase(&["load", "--from", "5"]).fails_with(&["no phase load in the selected time"]);
    scratch.write("run.tacho", Script::new(1.0).bytes());
    select_phase(&["load"]).fails_with(&["it has none"]);
}

#[test]
fn overlapping_runs_pair_by_id_and_nested_ones_from_the_inside() {
    let mut script = Script::new(10.0);
    let with_id = |id: &'static str| move |marker| Marker { id: Some(id.as_bytes()), ..marker };
    let [begin_a, end_a] = run("job", 1.0, 3.0).map(with_id("a"));
    let [begin_b, end_b] = run("job", 2.0, 6.0).map(with_id("b"));
    let ([outer, outer_end], [inner, inner_end]) = (run("call", 1.0, 9.0), run("call", 2.0, 3.0));
    script.event(2.0, "markers", batch([begin_a, outer, begin_b, inner]));
    script.event(9.0, "markers", batch([end_a, inner_end, end_b, outer_end]));
    let phases = &saved(script).summary("run.tacho", &[])["phases"];
    let metrics =
        |name: &str| ["p50_s", "max_s", "duration_s", "wall_s"].map(|key| &phases[name][key]);
    assert_eq!(json!(metrics("job")), json!([2.0, 4.0, 6.0, 5.0]));
    assert_eq!(json!(metrics("call")), json!([1.0, 8.0, 9.0, 8.0]));
    assert!(phases["job"]["cpu_s"].is_null(), "no tree was recorded");
}

#[test]
fn a_count_belongs_to_the_phase_that_it_was_written_in() {
    let mut script = Script::new(5.0);
    let ([begin_a, end_a], [begin_b, end_b]) = (run("a", 1.0, 2.0), run("b", 2.0, 3.0));
    let seen_late = Marker { stamp: Stamp::Polled, ..at(2.04, Verb::Count(1), "n") };
    let on_the_edge = at(2.0, Verb::Count(10), "n");
    script.event(3.0, "markers", batch([begin_a, seen_late, end_a, begin_b, on_the_edge, end_b]));
    let phases = &saved(script).summary("run.tacho", &[])["phases"];
    assert_eq!(["a", "b"].map(|name| &phases[name]["counts"]["n"]["total"]), [1, 10]);
}

#[test]
fn restated_markers_survive_lost_and_rotated_segments() {
    let mut script = Script::new(150.0);
    let [long, lost, new] = [(10.0, "long"), (20.0, "lost"), (70.0, "new")]
        .map(|(time_s, name)| at(time_s, Verb::Begin, name));
    let count = |time_s, amount| at(time_s, Verb::Count(amount), "n");
    script.event(30.0, "markers", batch([long, lost, count(30.0, 5)]));
    script.event(60.1, "markers_restated", batch([long, lost, count(60.1, 5)]));
    script.event(80.0, "markers", batch([new, at(80.0, Verb::End, "lost"), count(80.0, 6)]));
    script.event(120.1, "markers_restated", batch([long, new, count(120.1, 11)]));
    let ends = ["long", "new"].map(|name| at(140.0, Verb::End, name));
    script.event(140.0, "markers", batch([count(130.0, 7)].into_iter().chain(ends)));
    let (scratch, chunks) = (Scratch::new(), script.chunks());
    let metrics = |bytes: Vec<u8>| {
        scratch.write("run.tacho", bytes);
        let summary = scratch.summary("run.tacho", &[]);
        let phase = |name: &str| {
            ["duration_s", "left_open"].map(|key| summary["phases"][name][key].clone())
        };
        let count = ["earlier", "total"].map(|key| &summary["markers"]["counts"]["n"][key]);
        json!([phase("long"), phase("lost"), phase("new"), count])
    };
    assert_eq!(metrics(chunks.concat()), json!([[130.0, 0], [60.0, 0], [70.0, 0], [0, 18]]));
    let with_gap = [&chunks[..30], &chunks[60..]].concat().concat();
    assert_eq!(metrics(with_gap), json!([[130.0, 0], [40.0, 1], [70.0, 0], [0, 12]]));
    assert_eq!(
        metrics(chunks[60..].concat()),
        json!([[20.0, 0], [null, null], [20.0, 0], [11, 7]])
    );
}

#[test]
fn names_are_limited_in_number_and_escaped() {
    let mut script = Script::new(2.0);
    let names: Vec<_> = (0..1005).map(|number| format!("\u{1b}[2J|{number}")).collect();
    script.event(1.0, "markers", batch(names.iter().flat_map(|name| run(name, 0.5, 1.0))));
    let scratch = saved(script);
    assert_eq!(scratch.summary("run.tacho", &[])["markers"]["excess"], 10);
    let text = scratch.tacho(&["summary", "run.tacho"]).exits(0).stdout;
    assert!(text.contains("988 shorter") && !text.contains('\u{1b}'), "{text}");
}

#[test]
fn the_basis_of_a_phases_cpu_time_does_not_depend_on_the_window() {
    let mut script = Script::new(10.0);
    script.add("tree", about!()).counter("cpu", "us", |t| 3e6 * t);
    // The writer's own thread uses a tenth of a core.
    let timed = |marker: Marker<'static>| Marker {
        cpu_us: Some((marker.time_us - START_US) / 10),
        ..marker
    };
    let mut markers = [run("own", 1.0, 3.0), run("own", 4.0, 6.0), run("mixed", 1.0, 2.0)].concat();
    markers.push(at(8.0, Verb::Begin, "own"));
    script.event(
        9.0,
        "markers",
        batch(markers.into_iter().map(timed).chain(run("mixed", 5.0, 6.0))),
    );
    let scratch = saved(script);
    let cpu = |name: &str, options: &[&str]| {
        let phase = &scratch.summary("run.tacho", options)["phases"][name];
        json!([phase["cpu_s"], phase["cpu_from"]])
    };
    assert_eq!(cpu("own", &[]), json!([0.4, "writer"]));
    assert_eq!(cpu("own", &["--to=4.5"]), json!([0.25, "writer"]));
    assert_eq!(cpu("own", &["--from=4.5"]), json!([0.15, "writer"]));
    assert_eq!(cpu("own", &["--phase=mixed"]), json!([0.2, "writer"]));
    assert_eq!(cpu("own", &["--from=7"]), json!([null, "writer"]));
    assert_eq!(cpu("mixed", &[]), json!([6.0, "samples"]));
    assert_eq!(cpu("mixed", &["--to=3"]), json!([3.0, "samples"]));
    let text = scratch.tacho(&["summary", "run.tacho"]).exits(0).stdout;
    assert!(text.contains("CPU excludes the open runs of own"), "{text}");
    for (limit, status) in [("phases.own.cpu_s=0.3", 1), ("phases.own.cpu_s=0.5", 3)] {
        scratch.tacho(&["check", "run.tacho", "--max", limit]).exits(status);
    }
}

#[test]
fn energy_comes_from_the_same_sensor_in_every_window() {
    let mut script = Script::new(10.0);
    script.add("sensor", about!(name = "cpu")).gauge("value", "microwatts", |_| 2e6);
    let burst = |t: f64| if t < 2.0 { 3e6 } else { 0.0 };
    script.add("sensor", about!(name = "npu")).gauge("value", "microwatts", burst);
    script.event(3.0, "markers", batch(run("work", 1.0, 3.0)));
    let work = &saved(script).summary("run.tacho", &["--to=2"])["phases"]["work"];
    assert_eq!(json!([work["energy_sensor"], work["energy_j"]]), json!(["cpu", 2.0]));
}

#[test]
fn a_thousand_open_phases_and_counts_give_a_bounded_summary() {
    let names: Vec<_> = (0..1000).map(|number| format!("n{number}")).collect();
    let begins = names.iter().map(|name| at(0.5, Verb::Begin, name));
    let counts = names.iter().map(|name| at(1.0, Verb::Count(3), name));
    let mut script = Script::new(2.0);
    script.event(1.0, "markers", batch(begins.chain(counts)));
    let scratch = saved(script);
    let summary = scratch.summary("run.tacho", &[]);
    assert_eq!(summary["phases"]["n999"]["counts"].as_object().unwrap().len(), 20);
    assert_eq!(summary["markers"]["counts_not_by_phase"], 980);
    assert_eq!(summary["markers"]["counts"]["n999"]["total"], 3);
    let text = scratch.tacho(&["summary", "run.tacho"]).exits(0).stdout;
    assert!(text.contains("980 counts"), "{text}");
    // A count that is omitted from a phase is unknown, not zero.
    scratch.tacho(&["check", "run.tacho", "--max", "phases.n0.counts.n999.total=1"]).exits(3);
}

#[test]
fn a_phases_starting_temperature_stays_exact_in_a_downsampled_recording() {
    let mut script = Script::new(300.0);
    let warming = |t: f64| 40_000.0 + 100.0 * t.floor();
    script.add("thermal", about!(name = "soc")).gauge("temperature", "millicelsius", warming);
    script.event(299.0, "markers", batch(run("infer", 110.5, 190.0)));
    let scratch = saved(script);
    let capture = CaptureReader::new(load::open(&[scratch.path("run.tacho")]).unwrap().remove(0));
    let recording = capture.range(&capture.full_window(), 3).unwrap();
    assert_eq!(recording.resolution, 100_000_000);
    let summary = serde_json::to_value(Summary::new(&capture, &recording)).unwrap();
    assert_eq!(summary["phases"]["infer"]["thermal"]["soc"]["start_c"], 51.0);
}
