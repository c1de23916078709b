//! Tests the recorder and the analyzer together, on real processes.

use std::fs;

use serde_json::Value;

use crate::harness::{Scratch, assert_near, fixture};

#[test]
fn a_parallel_build_adds_up_to_the_kernels_total() {
    let scratch = Scratch::new();
    scratch.compile("measured");
    let compile = format!("cc -O2 -c {} -o /dev/null", fixture("workloads/threads.c").display());
    let jobs: Vec<String> = (0..24).map(|job| format!("job{job}")).collect();
    scratch.write("Makefile", format!("all: {0}\n{0}:\n\t@{compile}\n", jobs.join(" ")));
    let run = scratch.record(&["-o", "run.tacho", "--", "./measured", "make", "-j4"]).exits(0);

    let summary = scratch.summary("run.tacho", &[]);
    let expected_s = run.stdout.trim().parse::<f64>().unwrap() / 1e6;
    assert_near(&summary["cpu"]["total_s"], expected_s, 0.01);
    let processes = summary["processes"].as_array().unwrap();
    let parts =
        processes.iter().map(|process| &process["cpu_s"]).chain([&summary["cpu"]["unseen_s"]]);
    assert_near(&summary["cpu"]["total_s"], parts.filter_map(Value::as_f64).sum(), 1e-6);
    assert!(processes.iter().any(|process| process["name"] == "cc1"));
    assert_eq!([&summary["capture"]["complete"], &summary["capture"]["simulated"]], [true, false]);
    assert_eq!(summary["exit"], serde_json::json!({"code": 0, "signal": null}));
}

#[test]
fn a_spike_between_samples_is_the_peak() {
    let scratch = Scratch::new();
    scratch.compile("spike");
    scratch.record(&["-o", "run.tacho", "-i", "10", "--", "./spike", "100"]).exits(0);
    assert_near(
        &scratch.summary("run.tacho", &[])["memory"]["peak_rss_bytes"],
        104_857_600.0,
        0.05,
    );
}

#[test]
fn an_early_peak_is_not_reported_again_at_the_exit() {
    let scratch = Scratch::new();
    scratch.compile("spike");
    // The workload runs until its stdin is closed, so its high-water mark is sampled before it
    // exits.
    let command = "(echo; sleep 2) | ./spike 100; sleep 0.5";
    scratch.record(&["-o", "run.tacho", "--", "sh", "-c", command]).exits(0);
    let last =
        (scratch.summary("run.tacho", &[])["capture"]["to_s"].as_f64().unwrap() - 0.3).to_string();
    let late = scratch.summary("run.tacho", &["--from", &last]);
    assert!(late["memory"]["peak_rss_bytes"].as_f64().unwrap() < 20e6, "{}", late["memory"]);
}

#[test]
fn a_single_sample_has_memory_but_no_rate() {
    let scratch = Scratch::new();
    let pid = std::process::id().to_string();
    scratch.record(&["-o", "run.tacho", "--once", "--pid", &pid]).exits(0);
    let summary = scratch.summary("run.tacho", &[]);
    assert_eq!(summary["cpu"]["mean_pct"], Value::Null);
    assert!(summary["memory"]["peak_rss_bytes"].as_i64() > Some(0));
}

#[test]
fn a_tasks_name_is_escaped_in_every_summary_format() {
    let scratch = Scratch::new();
    let rename = r#"printf '`a`"|<b>\n\033[2J\303' >/proc/self/comm; sleep 0.3; :"#;
    fs::write(scratch.path("rename.sh"), rename).unwrap();
    scratch
        .record(&["-o", "run.tacho", "--tag", "by=\x1b[1m*me*", "--", "sh", "rename.sh"])
        .exits(0);
    let show = |format| scratch.tacho(&["summary", "run.tacho", "--format", format]).exits(0);

    let name = "`a`\"|<b>\n\x1b[2J\\xc3";
    let summary = show("json").json();
    assert!(summary["processes"].as_array().unwrap().iter().any(|process| process["name"] == name));
    assert_eq!(show("sample-json").json()["summary"]["threads"][0]["name"], name);
    let (text, markdown) = (show("text").stdout, show("markdown").stdout);
    assert!(text.contains(r#"`a`"|<b>\n\u{1b}[2J\xc3"#), "{text}");
    assert!(markdown.contains(r#"| \`a\`"\|\<b\>\\n\\u{1b}\[2J\\xc3 |"#), "{markdown}");
    assert!(!text.contains('\x1b') && !markdown.contains('\x1b'));
}

#[test]
fn each_simulated_board_reaches_the_summary() {
    for (board, npu_cores) in
        [("rk3588", 3), ("rk3576", 2), ("rk3566", 1), ("rv1106", 1), ("mainline", 0)]
    {
        let scratch = Scratch::new();
        let root = fixture(&format!("boards/{board}"));
        scratch
            .record(&["-o", "run.tacho", "-d", "0.3", "--sysroot", root.to_str().unwrap()])
            .exits(0);
        let summary = scratch.summary("run.tacho", &[]);
        assert_eq!(summary["capture"]["simulated"], true);
        assert_eq!(summary["npu"]["cores"].as_array().map_or(0, Vec::len), npu_cores, "{board}");

        let zone =
            |file| fs::read_to_string(root.join("sys/class/thermal/thermal_zone0").join(file));
        let millicelsius: f64 = zone("temp").unwrap().trim().parse().unwrap();
        assert_eq!(summary["thermal"][zone("type").unwrap().trim()]["peak_c"], millicelsius / 1e3);
    }
}

#[test]
fn killing_the_recorder_during_rotation_leaves_the_target_running_and_reports_the_loss() {
    let scratch = Scratch::new();
    // `output` waits for the target, because the target keeps the pipes open.
    let target = "until [ -e ring/flight-00000005.tacho ]; do sleep 0.01; done; \
                  kill -9 $PPID; sleep 0.2; rm \"$TACHO_MARKS\"; touch finished";
    let mut command = scratch.command(crate::harness::recorder());
    command.args(["-o", "ring", "-i", "5ms", "--rotate", "5ms", "--", "sh", "-c", target]);
    assert_eq!(command.output().unwrap().status.code(), None);
    assert!(scratch.path("finished").exists());
    let verdict = scratch.tacho(&["verify", "ring"]).exits(1).stdout;
    assert!(verdict.contains("INCOMPLETE") && verdict.contains("was killed"), "{verdict}");
}
