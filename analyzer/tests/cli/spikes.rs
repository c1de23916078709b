//! Tests the summary's spikes: what is listed, who is blamed, and what is left out.

use serde_json::{Value, json};
use tachograph_analyzer::analysis::spikes::find_spikes;
use tachograph_analyzer::load::{self, CaptureReader};

use crate::harness::Scratch;
use crate::live::LiveRecording;
use crate::phases::saved;
use crate::scripted::machine::{MIB, Machine, burst, by_second};
use crate::scripted::{Script, about};
use crate::windows::generate::SeededRandom;

/// Each spike's resource, start, end and pid.
fn listed(scratch: &Scratch, options: &[&str]) -> Value {
    let summary = scratch.summary("run.tacho", options);
    let brief = |it: &Value| json!([it["resource"], it["from_s"], it["to_s"], it["pid"]]);
    summary["spikes"].as_array().unwrap().iter().map(brief).collect()
}

/// The spikes of a machine that was sampled once a second.
fn spikes(machine: &Machine, duration_s: f64) -> Value {
    let mut script = machine.script(duration_s);
    script.task_interval_us = 1_000_000;
    listed(&saved(script), &[])
}

/// The database's machine, with one more process that uses CPU time.
fn with_cpu(total_s: impl Fn(f64) -> f64 + 'static) -> Machine {
    let mut machine = Machine::with_database();
    machine.process(20, "job").child_of(1).uses("cpu", total_s);
    machine
}

/// Five seconds each of CPU at 40 s, memory at 80 s, writes at 120 s and forks at 160 s, after an
/// offset. The database uses more CPU and memory than the culprits, and has the hog's name.
fn four_incidents(offset_s: f64, duration_s: f64) -> Script {
    let [cpu, memory, io, forks] = [40.0, 80.0, 120.0, 160.0].map(|at_s| offset_s + at_s);
    let mut machine = with_cpu(burst(cpu, cpu + 5.0, 1.0));
    machine.process(22, "logger").child_of(1).uses("write", burst(io, io + 5.0, 50.0 * MIB));
    machine.process(23, "sh").child_of(1).uses("cpu", |_| 0.0);
    machine.reaped_children_of(23).uses("minor_faults", burst(forks, forks + 5.0, 60_000.0));
    machine
        .process(21, "python")
        .child_of(1)
        .lives(memory, memory + 5.0)
        .uses("rss", |_| 676.0 * MIB);
    let mut script = machine.script(duration_s);
    let fork_loop = burst(forks, forks + 5.0, 800.0);
    script.add("system", about!()).counter("forks", "count", move |t| 2.0 * t + fork_loop(t));
    script
}

fn four_spikes(offset_s: f64) -> Value {
    let incidents =
        [("cpu", 40.0, 20), ("memory", 80.0, 21), ("io", 120.0, 22), ("forks", 160.0, 23)];
    let spike =
        |(resource, at_s, pid)| json!([resource, offset_s + at_s, offset_s + at_s + 5.0, pid]);
    incidents.into_iter().map(spike).collect()
}

#[test]
fn each_kind_is_listed_with_its_process_at_ten_samples_a_second_and_at_one() {
    for interval_us in [100_000, 1_000_000] {
        let mut script = four_incidents(0.0, 200.0);
        script.task_interval_us = interval_us;
        let scratch = saved(script);
        assert_eq!(listed(&scratch, &[]), four_spikes(0.0));
        let spikes = scratch.summary("run.tacho", &[])["spikes"].take();
        let levels = spikes.as_array().unwrap().iter().map(|it| json!([it["usual"], it["peak"]]));
        let expected = json!([
            [200.0, 300.0],
            [1032.0 * MIB, 1708.0 * MIB],
            [2.0 * MIB, 52.0 * MIB],
            [0.0, 802.0]
        ]);
        assert_eq!(Value::from_iter(levels), expected);
        assert_eq!(
            [&spikes[1]["label"], &spikes[1]["started_at"]],
            ["python", "2026-01-01T00:01:20Z"]
        );
    }
}

#[test]
fn the_text_gives_a_time_of_day_and_an_elapsed_time_that_from_accepts() {
    let scratch = saved(four_incidents(0.0, 200.0));
    let tacho = |options: &[&str]| {
        scratch.tacho_in_zone("CST-8", &[&["summary", "run.tacho"], options].concat())
    };
    tacho(&[])
        .prints("Spike Time CST Elapsed For Peak Usual Pid Process")
        .prints("CPU 08:00:40 40s 5 s 300% 200% 20 job")
        .prints("Memory 08:01:20 1m20s 5 s 1.67 GiB 1.01 GiB 21 python")
        .prints("I/O 08:02:00 2m00s 5 s 52.0 MiB/s 2.00 MiB/s 22 logger")
        .prints("Forks 08:02:40 2m40s 5 s 802/s 0/s 23 sh");
    for time in ["08:01:20", "1m20s"] {
        assert_eq!(tacho(&["--format=json", "--from", time]).json()["capture"]["from_s"], 80.0);
    }
}

#[test]
fn a_window_has_the_spikes_that_rise_and_fall_inside_it() {
    let scratch = saved(four_incidents(0.0, 200.0));
    assert_eq!(listed(&scratch, &["--from=70.5", "--to=95"]), json!([["memory", 80.0, 85.0, 21]]));
    assert_eq!(listed(&scratch, &["--from=-50s"]), json!([["forks", 160.0, 165.0, 23]]));
    assert_eq!(listed(&scratch, &["--from=82", "--to=123"]), json!([]));
    assert_eq!(listed(&scratch, &["--process=logger"]), json!([["io", 120.0, 125.0, 22]]));
}

#[test]
fn a_downsampled_recording_keeps_the_times_and_the_processes() {
    // The threads change at every sample, which makes over two million intervals.
    let mut script = four_incidents(19_003.0, 20_000.0);
    script.task_interval_us = 1_000_000;
    for tid in 0..110 {
        let thread = script.add("thread", about!(tid = 100 + tid)).child_of(2);
        thread.counter("cpu", "us", |t| 1e4 * t + t % 2.0 * 300.0);
    }
    assert_eq!(listed(&saved(script), &[]), four_spikes(19_003.0));
}

#[test]
fn the_culprit_is_found_in_steps_that_are_twenty_times_as_long_as_the_spike() {
    // In the step from 500 s to 600 s, this process adds twice as much CPU time as the culprit.
    let mut machine = with_cpu(burst(540.0, 545.0, 1.0));
    let rate = |t| (if (500..600).contains(&t) { 0.2 } else { 0.1 }) + f64::from(t % 2) / 100.0;
    machine.process(30, "drifting").uses("cpu", by_second((0..=1000).map(rate)));
    let scratch = saved(machine.script(1000.0));
    let capture = CaptureReader::new(load::open(&[scratch.path("run.tacho")]).unwrap().remove(0));
    let recording = capture.range(&capture.full_window(), 10).unwrap();
    assert_eq!(recording.resolution, 100_000_000);
    let spikes = find_spikes(&recording).into_iter().map(|it| (it.from_s, it.to_s, it.pid));
    assert_eq!(Vec::from_iter(spikes), [(540.0, 545.0, Some(20))]);
}

#[test]
fn a_rise_just_short_of_each_threshold_is_not_a_spike() {
    let cpu = |to_s, cores| spikes(&with_cpu(burst(100.0, to_s, cores)), 300.0);
    for (to_s, cores) in [(105.0, 0.51), (103.0, 0.7), (160.0, 1.0)] {
        assert_eq!(cpu(to_s, cores), json!([["cpu", 100.0, to_s, 20]]));
    }
    for (to_s, cores) in [(105.0, 0.49), (102.0, 0.9), (161.0, 1.0), (300.0, 1.0)] {
        assert_eq!(cpu(to_s, cores), json!([]), "{cores} cores until {to_s} s");
    }
    for (scale, count) in [(0.98, 0), (1.02, 3)] {
        let mut machine = Machine::with_database();
        machine.process(20, "a").uses("read", burst(20.0, 25.0, scale * 8.0 * MIB));
        machine.process(21, "b").lives(20.0, 25.0).uses("rss", move |_| scale * 64.0 * MIB);
        machine.reaped_children_of(20).uses("minor_faults", burst(20.0, 25.0, 5000.0));
        let mut script = machine.script(50.0);
        script.add("system", about!()).counter("forks", "count", burst(20.0, 25.0, scale * 50.0));
        assert_eq!(listed(&saved(script), &[]).as_array().unwrap().len(), count);
    }
}

#[test]
fn steady_noise_has_no_spikes_but_does_not_hide_one() {
    for seed in 0..4 {
        let noise = || {
            let mut random = SeededRandom::new(seed);
            by_second(
                (0..=600).map(move |_| random.pick(&[0.0, 0.2, 0.4, 0.6, 0.8, 1.0, 1.5, 2.0])),
            )
        };
        let mut machine = with_cpu(noise());
        assert_eq!(spikes(&machine, 600.0), json!([]), "seed {seed}");
        machine.process(30, "burst").uses("cpu", burst(300.0, 305.0, 8.0));
        assert_eq!(spikes(&machine, 600.0), json!([["cpu", 300.0, 305.0, 30]]), "seed {seed}");
    }
}

#[test]
fn a_periodic_job_is_not_listed_but_another_process_or_a_much_larger_run_is() {
    for period_s in [30, 60, 420] {
        let job = |cores: fn(i32) -> f64| {
            with_cpu(by_second(
                (0..=1800).map(move |t| if t % period_s / 4 == 2 { cores(t) } else { 0.0 }),
            ))
        };
        let mut machine = job(|_| 1.0);
        assert_eq!(spikes(&machine, 1800.0), json!([]), "every {period_s} s");
        machine.process(30, "other").uses("cpu", burst(860.0, 864.0, 1.0));
        assert_eq!(spikes(&machine, 1800.0), json!([["cpu", 860.0, 864.0, 30]]));
        let one_larger = job(|t| if (840..860).contains(&t) { 3.0 } else { 1.0 });
        assert_eq!(spikes(&one_larger, 1800.0), json!([["cpu", 848.0, 852.0, 20]]));
    }
}

/// Bursts of five seconds that start at these times. Each uses a tenth of a core more than the last.
fn bursts_at(starts_s: &'static [f64]) -> Machine {
    let nth = |(&at_s, n): (&f64, i32)| burst(at_s, at_s + 5.0, 1.0 + f64::from(n) / 10.0);
    with_cpu(move |t| starts_s.iter().zip(0..).map(|it| nth(it)(t)).sum())
}

#[test]
fn irregular_bursts_are_noise_when_they_are_frequent_and_otherwise_the_largest_five_are_listed() {
    let frequent = bursts_at(&[100.0, 115.0, 160.0, 185.0, 260.0, 350.0]);
    assert_eq!(spikes(&frequent, 600.0), json!([]));
    let rare = bursts_at(&[100.0, 250.0, 700.0, 950.0, 1700.0, 2600.0]);
    let largest =
        [250.0, 700.0, 950.0, 1700.0, 2600.0].map(|at_s| json!(["cpu", at_s, at_s + 5.0, 20]));
    assert_eq!(spikes(&rare, 3000.0), json!(largest));
}

#[test]
fn the_start_up_of_a_launched_command_is_not_a_spike() {
    let launched = |at_s: f64| {
        let mut script = with_cpu(burst(at_s, at_s + 5.0, 2.0)).script(60.0);
        script.metadata.set("mode", "launch");
        listed(&saved(script), &[])
    };
    assert_eq!([0.0, 9.0].map(launched), [json!([]), json!([])]);
    assert_eq!(launched(10.0), json!([["cpu", 10.0, 15.0, 20]]));
}

#[test]
fn the_work_of_many_children_is_their_parents() {
    let mut machine = Machine::with_database();
    machine.process(20, "bash").child_of(1);
    machine.process(21, "make").child_of(20).lives(49.0, 56.0);
    for pid in 22..25 {
        machine
            .process(pid, "cc1")
            .child_of(21)
            .lives(50.0, 55.0)
            .uses("cpu", burst(50.0, 55.0, 1.0));
    }
    machine.reaped_children_of(20).uses("cpu", burst(80.0, 85.0, 1.0));
    assert_eq!(spikes(&machine, 100.0), json!([["cpu", 50.0, 55.0, 21], ["cpu", 80.0, 85.0, 20]]));
    machine.is_from_old_recorder = true;
    assert_eq!(spikes(&machine, 100.0)[1], json!(["cpu", 80.0, 85.0, null]));
}

#[test]
fn children_that_a_process_reaped_after_its_last_sample_are_still_its_own() {
    // The inner shell is sampled once. The outer one reaps it, with the rest of its children's time.
    let mut machine = Machine::with_database();
    machine.process(20, "bash").child_of(1);
    machine.process(21, "sh").child_of(20).lives(50.0, 52.0);
    machine.reaped_children_of(21).lives(50.0, 52.0).uses("cpu", burst(50.0, 51.0, 1.0));
    machine.reaped_children_of(20).uses("cpu", burst(51.0, 52.0, 1.5));
    assert_eq!(spikes(&machine, 100.0), json!([["cpu", 50.0, 52.0, 21]]));
}

#[test]
fn unrelated_processes_that_share_a_spike_are_not_blamed() {
    let mut machine = Machine::with_database();
    for (pid, name) in [(20, "a"), (21, "b"), (22, "c")] {
        machine.process(pid, name).child_of(1).uses("cpu", burst(50.0, 55.0, 1.0));
    }
    assert_eq!(spikes(&machine, 100.0), json!([["cpu", 50.0, 55.0, null]]));
}

#[test]
fn the_systems_activity_is_a_spike_only_if_no_processes_are_recorded() {
    let with_system = |mut script: Script| {
        script.add("cpu", about!(index = 0)).counter("busy", "us", burst(10.0, 15.0, 1e6));
        script.add("disk", about!(name = "vda")).counter("write", "bytes", burst(30.0, 35.0, 1e8));
        (script.add("system", about!()).counter("forks", "count", burst(40.0, 45.0, 900.0)))
            .gauge("total_memory", "kib", |_| 4e6)
            .gauge(
                "available_memory",
                "kib",
                |t| if (20.0..25.0).contains(&t) { 1e6 } else { 3e6 },
            );
        saved(script)
    };
    assert_eq!(listed(&with_system(Machine::with_database().script(60.0)), &[]), json!([]));
    let expected = [("cpu", 10.0), ("memory", 20.0), ("io", 30.0), ("forks", 40.0)]
        .map(|(resource, at_s)| json!([resource, at_s, at_s + 5.0, null]));
    let scratch = with_system(Script::new(60.0));
    assert_eq!(listed(&scratch, &[]), json!(expected));
    scratch.tacho(&["summary", "run.tacho"]).prints("100% 0% - (not known)");
}

#[test]
fn diff_does_not_compare_spikes() {
    let scratch = saved(with_cpu(burst(20.0, 25.0, 1.0)).script(60.0));
    let mut later = with_cpu(burst(40.0, 45.0, 2.0)).script(60.0);
    later.id = 2;
    scratch.write("later.tacho", later.bytes());
    let diff =
        scratch.tacho(&["diff", "run.tacho", "later.tacho", "--format=json"]).exits(0).stdout;
    assert!(diff.contains("cpu.total_s") && !diff.contains("spikes"), "{diff}");
}

#[test]
fn a_real_fork_loop_is_blamed_on_the_shell_that_ran_it() {
    let scratch = Scratch::new();
    let fork_loop = "echo $$; i=0; while [ $i -lt 1500 ]; do (:); i=$((i + 1)); done";
    let command = ["--", "sh", "-c", r#"read line; sh -c "$0"; cat"#, fork_loop];
    let mut recording = LiveRecording::start(&scratch, "run.tacho", &command);
    recording.wait_for_duration(11.0);
    recording.resume_command();
    let blamed = |summary: &Value| {
        let mut spikes = summary["spikes"].as_array()?.iter();
        Some(spikes.find(|spike| spike["resource"] == "forks")?["pid"].to_string())
    };
    let summary = recording.wait_until(|summary| blamed(summary).is_some());
    assert_eq!(blamed(&summary).unwrap(), recording.finish().trim());
}
