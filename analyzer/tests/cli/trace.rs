//! Tests `tacho trace` by parsing its JSON.

use std::fs::{self, File};
use std::io::read_to_string;

use flate2::read::GzDecoder;
use serde_json::{Value, json};
use tachograph_schema::{Marker, MarkerBatch, Stamp, Verb};

use crate::harness::{Scratch, fixture};
use crate::phases::run;
use crate::scripted::{START_US, Script, UNREADABLE, about};
use crate::summary::server;

/// Unless it is escaped, this name runs a command, ends a string, clears the screen or adds markup.
pub const HOSTILE: &[u8] = b"\"`touch hit`'\n\x1b[2J\xff</script><b>@x%s";
/// The same name, as it should be displayed.
pub const HOSTILE_SHOWN: &str = r#""`touch hit`'\n\u{1b}[2J\xff</script><b>@x%s"#;

/// Scripts a capture in which every name is `HOSTILE`.
pub fn hostile() -> Script {
    let mut script = Script::new(3.0);
    script.metadata.set("command", HOSTILE);
    script.metadata.set("host", HOSTILE);
    script.add("tree", about!()).counter("cpu", "us", |t| 5e5 * t);
    let about = about!(pid = 9, name = HOSTILE, cmdline = HOSTILE, root = 1);
    let process = script.add("process", about).counter("cpu", "us", |t| 5e5 * t).id();
    let thread = script.add("thread", about!(tid = 9, name = HOSTILE)).child_of(process);
    thread.counter("cpu", "us", |t| 5e5 * t);
    script.add("sensor", about!(name = HOSTILE)).gauge("value", "`touch hit`\n", |t| t);
    mark(&mut script, 1.0, Verb::Begin, HOSTILE, None);
    mark(&mut script, 2.0, Verb::Count(1), HOSTILE, None);
    script
}

pub fn mark(script: &mut Script, at_s: f64, verb: Verb, name: &[u8], id: Option<&[u8]>) {
    let (time_us, mut batch) = (START_US + (at_s * 1e6) as i64, MarkerBatch::default());
    batch.push(Marker { verb, name, id, time_us, stamp: Stamp::Writer, cpu_us: None });
    script.event(at_s, "markers", batch.take());
}

/// Scripts a server that loads for 2 s. Then two requests overlap, from 2 s to 6 s and from 4 s to
/// 8 s, and count 30 tokens at the end of each second.
pub fn with_phases() -> Script {
    let mut script = server(10.0);
    mark(&mut script, 0.0, Verb::Begin, b"load", None);
    mark(&mut script, 2.0, Verb::End, b"load", None);
    mark(&mut script, 2.0, Verb::Mark, b"ready", None);
    for (id, from_s) in [(b"a", 2.0), (b"b", 4.0)] {
        mark(&mut script, from_s, Verb::Begin, b"request", Some(id));
        mark(&mut script, from_s + 4.0, Verb::End, b"request", Some(id));
    }
    (3..=8).for_each(|at_s| mark(&mut script, at_s.into(), Verb::Count(30), b"tokens", None));
    script
}

struct Trace(Vec<Value>);

impl Trace {
    fn of(capture: Vec<u8>, options: &[&str]) -> Trace {
        let scratch = Scratch::new();
        scratch.write("run.tacho", capture);
        let trace = scratch.tacho(&[&["trace", "run.tacho", "-o", "-"], options].concat()).json();
        Trace(trace["traceEvents"].as_array().unwrap().clone())
    }

    fn all(&self, phase: &str, name: &str) -> Vec<&Value> {
        self.0.iter().filter(|event| event["ph"] == phase && event["name"] == name).collect()
    }

    /// Returns the time in seconds and the value of each event of a counter.
    fn counter(&self, pid: Option<i64>, name: &str, unit: &str) -> Vec<(f64, f64)> {
        let events = self.all("C", name).into_iter();
        let events = events.filter(|event| pid.is_none_or(|pid| event["pid"] == pid));
        events.map(|event| (time(event), event["args"][unit].as_f64().unwrap())).collect()
    }

    /// Returns the pid, the tid, the start and the end of each slice with this name.
    fn slices(&self, name: &str) -> Vec<(i64, i64, f64, f64)> {
        let slice = |event: &Value| {
            let [pid, tid, length] = ["pid", "tid", "dur"].map(|key| event[key].as_i64().unwrap());
            (pid, tid, time(event), time(event) + length as f64 / 1e6)
        };
        self.all("X", name).into_iter().map(slice).collect()
    }

    /// Returns the names of the process and of the track that hold a slice.
    fn place_of(&self, name: &str) -> [&str; 2] {
        let slice = self.all("X", name)[0];
        [("process_name", "pid"), ("thread_name", "tid")].map(|(kind, id)| {
            let naming = self.all("M", kind).into_iter().find(|event| event[id] == slice[id]);
            naming.unwrap()["args"]["name"].as_str().unwrap()
        })
    }

    fn spans(&self, name: &str) -> Vec<(f64, f64)> {
        let ends = self.all("e", name);
        let end = |begin: &Value| ends.iter().find(|end| end["id2"] == begin["id2"]).unwrap();
        self.all("b", name).into_iter().map(|begin| (time(begin), time(end(begin)))).collect()
    }
}

fn time(event: &Value) -> f64 {
    event["ts"].as_f64().unwrap() / 1e6
}

#[test]
fn an_engine_and_its_clock_share_a_name() {
    let mut script = Script::new(1.0);
    let clock = script.add("clock", about!(name = "fb000000.gpu", class = "gpu"));
    clock.gauge("frequency", "hz", |_| 3e8);
    script.add("engine", about!(name = "gpu")).gauge("load", "percent", |_| 17.0);
    let trace = Trace::of(script.bytes(), &[]);
    assert_eq!(trace.counter(None, "gpu frequency", "MHz"), [(0.0, 300.0)]);
    assert_eq!(trace.counter(None, "gpu load", "%"), [(0.0, 17.0)]);
}

#[test]
fn tasks_have_lifetimes_and_rates_that_are_written_when_they_change() {
    let trace = Trace::of(server(130.0).bytes(), &[]);
    assert_eq!(trace.spans("server"), [(0.0, 130.0)]);
    assert_eq!(trace.spans("child"), [(2.0, 6.0)]);
    let worker = trace.all("X", "worker");
    assert_eq!(worker.len(), 1);
    assert_eq!([&worker[0]["pid"], &worker[0]["tid"], &worker[0]["dur"]], [50, 51, 130_000_000]);
    assert_eq!(trace.counter(Some(50), "cpu", "%"), [(0.0, 50.0)]);
    assert_eq!(trace.counter(Some(60), "cpu", "%"), [(2.0, 100.0), (6.0, 0.0)]);
    assert_eq!(trace.counter(Some(50), "worker 51 cpu", "%"), [(0.0, 40.0)]);
    let names = trace.all("M", "process_name");
    assert!(names.iter().any(|event| event["args"]["name"] == "Run (simulated)"));
}

#[test]
fn lifetimes_are_clipped_to_the_window() {
    let trace = Trace::of(server(10.0).bytes(), &["--from", "3", "--to", "5"]);
    assert_eq!(trace.spans("child"), [(3.0, 5.0)]);
    assert_eq!(trace.counter(Some(60), "cpu", "%"), [(3.0, 100.0)]);
}

#[test]
fn unknown_series_are_shown_and_gaps_are_marked() {
    let mut script = Script::new(100.0);
    let speed = |t: f64| (!(50.0..70.0).contains(&t)).then_some(if t < 50.0 { 9.0 } else { 7.0 });
    script.add("pump", about!(name = "left")).gauge("speed", "rpm", speed);
    script.add("pump", about!(name = "left")).counter("flow", "litres", |t| 3.0 * t);
    let load = |t: f64| if t == 4.0 { 429_496.0 } else { 80.0 };
    script.add("npu_core", about!(name = "npu0")).gauge("load", "percent", load);
    let trace = Trace::of(script.bytes(), &[]);
    assert_eq!(trace.counter(None, "left speed", "rpm"), [(0.0, 9.0), (70.0, 7.0)]);
    assert_eq!(trace.spans("left speed: not read"), [(50.0, 70.0)]);
    assert_eq!(trace.all("b", "left speed: not read")[0]["args"], json!({"reason": UNREADABLE}));
    assert_eq!(trace.counter(None, "left-2 flow", "litres/s"), [(0.0, 3.0)]);
    assert_eq!(trace.counter(None, "npu0 load", "%"), [(0.0, 80.0)]);
    assert_eq!(trace.spans("npu0 load: not read"), [(4.0, 4.5)]);
}

#[test]
fn lost_samples_are_marked_once() {
    let mut chunks = server(130.0).chunks();
    chunks.remove(10);
    let trace = Trace::of(chunks.concat(), &[]);
    assert_eq!(trace.spans("samples were lost"), [(20.0, 60.0)]);
    assert_eq!(trace.spans("cpu: not read"), []);
    assert_eq!(trace.spans("server"), [(0.0, 130.0)]);
}

#[test]
fn a_reused_pid_is_another_process() {
    let mut script = Script::new(5.0);
    for (name, from) in [("first", 1.0), ("second", 3.0)] {
        let id = script.add("process", about!(pid = 7, name = name)).lives(from, from + 1.0).id();
        script.add("thread", about!(tid = 7, name = name)).child_of(id).lives(from, from + 1.0);
    }
    let trace = Trace::of(script.bytes(), &[]);
    let [first, second] = ["first", "second"].map(|name| trace.all("X", name)[0]);
    assert_eq!([&first["pid"], &first["tid"], &second["args"]["tid"]], [7, 7, 7]);
    assert_ne!(second["pid"], 7);
    assert_eq!(second["pid"], second["tid"]);
}

#[test]
fn phases_that_overlap_get_lanes_and_counts_are_rates() {
    let trace = Trace::of(with_phases().bytes(), &[]);
    let requests = trace.all("X", "request");
    assert_eq!(requests.iter().map(|it| time(it)).collect::<Vec<_>>(), [2.0, 4.0]);
    assert_ne!(requests[0]["tid"], requests[1]["tid"]);
    assert_eq!(requests[1]["args"]["id"], "b");
    assert_eq!(time(trace.all("i", "ready")[0]), 2.0);
    assert_eq!(trace.counter(None, "tokens", "per s"), [(0.0, 0.0), (2.0, 30.0), (8.0, 0.0)]);
}

#[test]
fn lost_counts_do_not_lower_the_rate() {
    let mut script = server(130.0);
    (1..=130).for_each(|at_s| mark(&mut script, at_s.into(), Verb::Count(30), b"tokens", None));
    let mut chunks = script.chunks();
    chunks.remove(10);
    assert_eq!(Trace::of(chunks.concat(), &[]).counter(None, "tokens", "per s"), [(0.0, 30.0)]);
}

#[test]
fn classes_of_memory_belong_to_their_process() {
    let trace =
        Trace::of(fs::read(fixture("captures/simulated-rk3588.tacho")).unwrap(), &["--to", "9"]);
    let model = trace.counter(Some(2410), "class model rss", "MiB");
    assert_eq!([model[0].1, model[model.len() - 1].1], [0.0, 248.0]);
}

#[test]
fn names_are_escaped() {
    let trace = Trace::of(hostile().bytes(), &[]);
    assert_eq!(trace.spans(HOSTILE_SHOWN), [(0.0, 3.0)]);
    assert_eq!(trace.counter(None, &format!("{HOSTILE_SHOWN} 9 cpu"), "%"), [(0.0, 50.0)]);
}

#[test]
fn a_task_with_an_empty_name_has_a_named_track() {
    let mut script = Script::new(3.0);
    let process = script.add("process", about!(pid = 9, name = "")).id();
    script.add("thread", about!(tid = 10, name = "")).child_of(process);
    let scratch = Scratch::new();
    scratch.write("run.tacho", script.bytes());
    let trace = scratch.tacho(&["trace", "run.tacho", "-o", "-"]).json();
    let events = trace["traceEvents"].as_array().unwrap().iter();
    let naming = events.filter(|event| event["pid"] == 9 && event["ph"] == "M");
    assert_eq!(naming.map(|event| &event["args"]["name"]).collect::<Vec<_>>(), ["(unnamed)"; 2]);
}

#[test]
fn gzip_output_is_the_same_trace_and_the_input_is_never_overwritten() {
    let scratch = Scratch::new();
    scratch.write("run.tacho", server(5.0).bytes());
    for name in ["run.json", "run.json.GZ"] {
        scratch.tacho(&["trace", "run.tacho", "-o", name]).exits(0);
    }
    let unpacked = read_to_string(GzDecoder::new(File::open(scratch.path("run.json.GZ")).unwrap()));
    assert_eq!(unpacked.unwrap(), scratch.read("run.json"));
    scratch.tacho(&["trace", "run.tacho", "-o", "./run.tacho"]).fails_with(&["is the input"]);
}

#[test]
fn an_output_replaces_an_earlier_output_but_never_a_capture() {
    let scratch = Scratch::new();
    scratch.write("run.tacho", server(5.0).bytes());
    scratch.write("other", server(1.0).bytes());
    for command in ["trace", "report"] {
        scratch.tacho(&[command, "run.tacho", "-o", "other"]).fails_with(&["other is a capture"]);
        scratch.tacho(&[command, "run.tacho", "-o", "result"]).exits(0);
    }
    scratch.tacho(&["verify", "other"]).exits(0);
}

/// Makes the markers of one run of a phase on a thread.
fn run_on(tid: u32, name: &str, from_s: f64, to_s: f64) -> [(Marker<'_>, u32); 2] {
    run(name, from_s, to_s).map(|marker| (marker, tid))
}

/// Returns the trace of a script with these markers, which are written in order of time.
fn marked(mut script: Script, runs: &[[(Marker, u32); 2]]) -> Trace {
    let mut markers = runs.concat();
    markers.sort_by_key(|(marker, _)| marker.time_us);
    let mut batch = MarkerBatch::default();
    markers.into_iter().for_each(|(marker, tid)| batch.push_with_tid(marker, Some(tid)));
    script.event(9.0, "markers", batch.take());
    Trace::of(script.bytes(), &[])
}

#[test]
fn a_phase_is_on_the_thread_that_its_markers_name() {
    let runs = [
        run_on(50, "frame", 1.0, 3.0),
        run_on(51, "frame", 2.0, 6.0),
        run_on(51, "resize", 2.5, 4.0),
    ];
    let mut script = server(10.0);
    script.add("thread", about!(tid = 50, name = "server")).child_of(1);
    let trace = marked(script, &runs);
    assert_eq!(trace.slices("frame"), [(50, 50, 1.0, 3.0), (50, 51, 2.0, 6.0)]);
    assert_eq!(trace.slices("resize"), [(50, 51, 2.5, 4.0)]);
}

#[test]
fn a_phase_that_does_not_fit_on_a_thread_gets_another_track() {
    let [begin, end] = run_on(51, "handed over", 7.0, 8.0);
    let runs = [
        run_on(51, "first", 1.0, 3.0),
        run_on(51, "second", 2.0, 4.0),
        run_on(999, "unknown thread", 5.0, 6.0),
        [begin, (end.0, 50)],
    ];
    let trace = marked(server(10.0), &runs);
    assert_eq!(trace.slices("first"), [(50, 51, 1.0, 3.0)]);
    assert_eq!(trace.place_of("second"), ["server", "Phases of 51"]);
    for name in ["unknown thread", "handed over"] {
        assert_eq!(trace.place_of(name), ["Phases (simulated)", name]);
    }
}

#[test]
fn a_phase_is_beside_its_thread_if_that_has_stack_samples() {
    let mut script = server(10.0);
    script.sample_stacks(|_| Vec::new());
    let trace = marked(script, &[run_on(51, "frame", 1.0, 3.0)]);
    assert_eq!(trace.place_of("frame"), ["server", "Phases of 51"]);
}

#[test]
fn a_step_gives_each_counter_its_means_and_keeps_gaps() {
    let mut script = Script::new(130.0);
    // The process uses a whole core from 13 s to 15 s and from 57 s to 95 s, and ends at 125 s.
    let busy_s = |t: f64| (t - 13.0).clamp(0.0, 2.0) + (t - 57.0).clamp(0.0, 38.0);
    let process = script.add("process", about!(pid = 7, name = "job")).lives(0.0, 125.0);
    process.counter("cpu", "us", move |t| 1e6 * busy_s(t));
    process.gauge("rss", "kib", |t| if t < 122.0 { 1024.0 } else { 6144.0 });
    process.gauge("core", "count", |t| if t < 15.0 { 0.0 } else { 7.0 });
    let speed = |t: f64| (!(52.0..74.0).contains(&t)).then_some(if t < 52.0 { 9.0 } else { 7.0 });
    script.add("pump", about!(name = "left")).gauge("speed", "rpm", speed);
    let trace = Trace::of(script.bytes(), &["--step", "10s"]);

    let cpu = [(0, 0), (10, 20), (20, 0), (50, 30), (60, 100), (90, 50), (100, 0)];
    assert_eq!(trace.counter(Some(7), "cpu", "%"), cpu.map(|(t, pct)| (t.into(), pct.into())));
    assert_eq!(trace.counter(Some(7), "rss", "MiB"), [(0.0, 1.0), (120.0, 4.0), (125.0, 0.0)]);
    assert_eq!(trace.counter(Some(7), "core", "number"), [(0.0, 0.0), (10.0, 7.0)]);
    assert_eq!(trace.counter(None, "left speed", "rpm"), [(0.0, 9.0), (74.0, 7.0)]);
    assert_eq!(trace.spans("left speed: not read"), [(52.0, 74.0)]);
    assert_eq!(trace.spans("counters are means of 10.0 s steps"), [(0.0, 130.0)]);
}

#[test]
fn a_step_must_be_a_positive_duration() {
    for step in ["--step=0", "--step=-1s", "--step=often", "--step=1e99"] {
        Scratch::new().tacho(&["trace", "run.tacho", "-o", "-", step]).fails_with(&["such as 10s"]);
    }
}
