//! The rates of counts: over time in charts, and by phase in text.

use tachograph_schema::{Marker, Verb};

use crate::harness::Scratch;
use crate::phases::{at, batch, run, saved};
use crate::scripted::Script;

fn counts(times_s: impl Iterator<Item = f64>) -> impl Iterator<Item = Marker<'static>> {
    times_s.map(|time_s| at(time_s, Verb::Count(1), "frames"))
}

/// Lists each value of the curve that traces, plots and reports draw, with its time in seconds.
fn curve(scratch: &Scratch, options: &[&str]) -> Vec<(f64, f64)> {
    let trace = scratch.tacho(&[&["trace", "run.tacho", "-o", "-"], options].concat()).json();
    let events = trace["traceEvents"].as_array().unwrap().iter();
    let points = events.filter(|event| event["ph"] == "C" && event["name"] == "frames");
    let number = |value: &serde_json::Value| value.as_f64().unwrap();
    points.map(|point| (number(&point["ts"]) / 1e6, number(&point["args"]["per s"]))).collect()
}

#[test]
fn a_steady_rate_is_flat_up_to_every_edge() {
    // The work began before the recording did, and continues across its segments and the phase.
    let mut script = Script::new(70.0);
    let times_s = || (0..=700).map(|tenth| f64::from(tenth) / 10.0 + 0.01).filter(|&t| t < 70.0);
    let markers = counts(times_s().filter(|&t| t < 60.0)).chain(run("part", 20.0, 30.01));
    script.event(60.0, "markers", batch(markers));
    script.event(60.1, "markers_restated", batch([at(60.1, Verb::Count(600), "frames")]));
    script.event(70.0, "markers", batch(counts(times_s().filter(|&t| t > 60.0))));
    let (scratch, chunks) = (Scratch::new(), script.chunks());
    scratch.write("run.tacho", chunks.concat());
    for (options, from_s) in [
        (&[][..], 0.0),
        (&["--from=5"], 5.0),
        (&["--from=5.01", "--to=6.005"], 5.01),
        (&["--from=5.005", "--to=5.02"], 5.005),
        (&["--from=5.02", "--to=5.08"], 5.02),
        (&["--phase=part"], 20.0),
        (&["--phase=part", "--from=25"], 25.0),
    ] {
        assert_eq!(curve(&scratch, options), [(from_s, 10.0)], "{options:?}");
    }
    scratch.write("run.tacho", chunks[30..].concat());
    assert_eq!(curve(&scratch, &[]), [(60.0, 10.0)], "a rotated file");
}

#[test]
fn a_slow_rate_does_not_drop_to_zero_at_the_end_of_a_window() {
    let mut script = Script::new(10.0);
    script.event(10.0, "markers", batch(counts([2.0, 4.0, 8.0].into_iter())));
    let scratch = saved(script);
    assert_eq!(curve(&scratch, &["--from=3.9", "--to=7"]), [(3.9, 0.5), (4.0, 0.25)]);
}

/// Lists the phases whose rows show a rate, which must be the same in the summary and the report.
fn phases_with_rates<'a>(markers: Vec<Marker>, phases: &[&'a str]) -> Vec<&'a str> {
    let mut script = Script::new(10.0);
    script.event(10.0, "markers", batch(markers));
    let scratch = saved(script);
    let json = scratch.summary("run.tacho", &[]);
    let with_rates = |page: &str, row_start: &str, cell_end: &str| -> Vec<&'a str> {
        let has_rate = |phase: &&str| {
            assert!(json["phases"][phase]["counts"]["frames"]["per_s"].is_number(), "{phase}");
            let mut rows = page.split(row_start);
            let row = rows.find(|row| row.contains(&format!("{phase}{cell_end}")));
            row.unwrap_or_else(|| panic!("no {phase} in {page}")).contains(" frames")
        };
        phases.iter().copied().filter(has_rate).collect()
    };
    let output = |args: &[&str]| scratch.tacho(args).exits(0).stdout;
    let shown = with_rates(&output(&["summary", "run.tacho"]), "\n", "  ");
    assert_eq!(
        with_rates(&output(&["summary", "run.tacho", "--format=markdown"]), "\n", " "),
        shown
    );
    let report = output(&["report", "run.tacho", "-o", "-"]);
    assert_eq!(with_rates(&report[report.find("<tr").unwrap()..], "<tr", "</t"), shown);
    shown
}

#[test]
fn only_the_pipeline_stage_that_counts_shows_a_rate() {
    for (counting, count_s) in [("infer", 0.098), ("draw", 0.055)] {
        let mut markers = Vec::from(run("serve", 0.5, 9.5));
        for item in 10..90 {
            // The other stages drift against the bottleneck, which is busy 99% of the time.
            let (from_s, drift_s) = (f64::from(item) / 10.0, f64::from(item % 5) * 0.02);
            markers.extend(run("infer", from_s, from_s + 0.099));
            markers.extend(run("decode", from_s + 0.09 - drift_s, from_s + 0.13 - drift_s));
            markers.extend(run("draw", from_s + 0.03 + drift_s, from_s + 0.06 + drift_s));
            let late_s = if counting == "draw" { drift_s } else { 0.0 };
            markers.push(at(from_s + count_s + late_s, Verb::Count(1), "frames"));
        }
        let shown = phases_with_rates(markers, &["serve", "decode", "infer", "draw"]);
        assert_eq!(shown, ["serve", counting]);
    }
}

#[test]
fn a_count_belongs_to_the_stage_that_ends_just_after_it() {
    // Both stages are busy nearly all the time, so each overlaps all of the other's counts.
    for counting in ["video", "audio"] {
        let mut markers = Vec::new();
        for (name, first_s, period_s, runs) in
            [("video", 1.0, 0.05, 140), ("audio", 1.003, 0.07, 100)]
        {
            for from_s in (0..runs).map(|index| first_s + f64::from(index) * period_s) {
                markers.extend(run(name, from_s, from_s + period_s - 0.0004));
                let count = at(from_s + period_s - 0.0005, Verb::Count(1), "frames");
                markers.extend((name == counting).then_some(count));
            }
        }
        assert_eq!(phases_with_rates(markers, &["video", "audio"]), [counting]);
    }
}

#[test]
fn stages_that_share_a_count_show_no_rate() {
    for early_s in [0.001, 0.02] {
        let mut markers = Vec::new();
        for from_s in (10..90).map(|item| f64::from(item) / 10.0) {
            for (name, begin_s, end_s) in [("left", 0.0, 0.062), ("right", 0.03, 0.092)] {
                markers.extend(run(name, from_s + begin_s, from_s + end_s));
                markers.push(at(from_s + end_s - early_s, Verb::Count(1), "frames"));
            }
        }
        assert!(phases_with_rates(markers, &["left", "right"]).is_empty());
    }
}

#[test]
fn phases_that_nest_or_alternate_all_show_their_rates() {
    let mut markers = Vec::new();
    for from_s in [1.0, 4.0, 7.0] {
        markers.extend(run("request", from_s, from_s + 2.0));
        // `generate` begins just before `prefill` ends.
        markers.extend(run("prefill", from_s, from_s + 1.001));
        markers.extend(run("generate", from_s + 1.0, from_s + 2.0));
        markers.extend(counts([0.5, 1.5, 2.0].into_iter().map(|after_s| from_s + after_s)));
    }
    let phases = ["request", "prefill", "generate"];
    assert_eq!(phases_with_rates(markers, &phases), phases);
}

#[test]
fn an_instant_at_the_end_of_a_run_counts_once_if_the_window_is_split_there() {
    for next_s in [2.0, 3.0] {
        let mut markers = Vec::from(run("work", 1.0, 2.0));
        markers.push(at(2.0, Verb::Mark, "done"));
        markers.extend(run("work", next_s, 4.0));
        let mut script = Script::new(10.0);
        script.event(10.0, "markers", batch(markers));
        let scratch = saved(script);
        let instants = ["--to=2", "--from=2"].map(|side| {
            let summary = scratch.summary("run.tacho", &["--phase=work", side]);
            summary["markers"]["instants"]["done"]["count"].as_u64().unwrap_or(0)
        });
        assert_eq!(instants.iter().sum::<u64>(), 1, "{next_s}");
    }
}
