//! Tests `tacho plot` with the real gnuplot.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use tachograph_schema::{Verb, Writer};

use crate::harness::{Run, Scratch, fixture};
use crate::scripted::{START_US, Script, about};
use crate::summary::server;
use crate::trace::{hostile, mark};

fn plot(script: Script, options: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("run.tacho", script.bytes());
    scratch.tacho(&[&["plot", "run.tacho", "-o", "out"], options].concat()).exits(0);
    scratch
}

/// Reads the width and the height from a PNG's header.
fn size(scratch: &Scratch, image: &str) -> [u32; 2] {
    let png = fs::read(scratch.path(image)).unwrap();
    assert_eq!(&png[1..4], b"PNG");
    [16, 20].map(|at| u32::from_be_bytes(png[at..at + 4].try_into().unwrap()))
}

/// Returns the column of a data file whose description ends with `suffix`.
pub fn column(data: &str, suffix: &str) -> Vec<f64> {
    let note = data.lines().find(|line| line.ends_with(suffix)).expect(suffix);
    let number: usize = note[2..].split(':').next().unwrap().parse().unwrap();
    let rows = data.lines().filter(|line| !line.starts_with('#'));
    rows.map(|row| row.split(' ').nth(number - 1).unwrap().parse().unwrap()).collect()
}

#[test]
fn the_log_has_the_legacy_format_and_a_row_for_each_interval() {
    let scratch = plot(server(70.0), &[]);
    let log = scratch.read("out/cpu-usage.log");
    let rows: Vec<&str> = log.lines().collect();
    assert_eq!(rows.len(), 701);
    assert_eq!(rows[0], "timestamp 50-user 50-sys 60-user 60-sys");
    assert_eq!(rows[20], "2.000 50.00% 0.00% 0.00% 0.00%");
    assert_eq!(rows[21], "2.100 50.00% 0.00% 100.00% 0.00%");
    assert_eq!(rows[601], "60.100 50.00% 0.00% 0.00% 0.00%");
    assert!(scratch.read("out/plot-cpu.gnuplot").contains("50 server (main)"));
    assert!(scratch.read("out/plot-overview.gnuplot").contains("SIMULATED"));
    assert_eq!(size(&scratch, "out/cpu.png")[0], 1500);
}

#[test]
fn threads_get_columns_and_an_unread_task_is_not_idle() {
    let mut script = Script::new(1.0);
    let process = script
        .add("process", about!(pid = 8, name = "wide"))
        .counter("cpu", "us", |t| 4e6 * t)
        .counter("user", "ticks", |t| 300.0 * t)
        .counter("system", "ticks", |t| 100.0 * t)
        .id();
    let thread = script.add("thread", about!(tid = 8)).child_of(process);
    thread.counter("cpu", "us", |t| (t < 0.55).then_some(1e6 * t));
    let log = plot(script, &["--threads", "--log", "mine.log"]).read("out/mine.log");
    let rows: Vec<&str> = log.lines().collect();
    assert_eq!(rows[0], "timestamp 8-user 8-sys 8/8-user 8/8-sys");
    assert_eq!(rows[5], "0.500 300.00% 100.00% 100.00% 0.00%");
    assert_eq!(rows[6], "0.600 300.00% 100.00% NaN NaN");
}

#[test]
fn a_threads_panel_shows_its_own_system_time() {
    let mut script = Script::new(1.0);
    let process = script.add("process", about!(pid = 8)).counter("cpu", "us", |t| 2e6 * t).id();
    script
        .add("thread", about!(tid = 9, name = "io"))
        .child_of(process)
        .counter("cpu", "us", |t| 1e6 * t)
        .counter("user", "ticks", |t| 20.0 * t)
        .counter("system", "ticks", |t| 80.0 * t);
    let data = plot(script, &["--threads"]).read("out/cpu.dat");
    assert_eq!(column(&data, "8/9 io · 1.00 s: system"), [80.0; 12]);
}

#[test]
fn the_busiest_24_have_panels_and_the_rest_share_one() {
    let mut script = Script::new(2.0);
    for pid in 1..=30 {
        let process = script.add("process", about!(pid = pid, name = "job"));
        process.counter("cpu", "us", move |t| pid as f64 * 1e4 * t);
    }
    let scratch = plot(script, &[]);
    // Pids 1 to 6 use 1% to 6%.
    let rest = column(&scratch.read("out/cpu.dat"), "6 other processes · 420 ms: user and system");
    assert!(rest.iter().all(|&percent| percent == 21.0), "{rest:?}");
    assert_eq!(size(&scratch, "out/cpu.png")[1] / 120, 25 + 1);
}

#[test]
fn the_overview_keeps_a_spike_and_leaves_a_gap_empty() {
    let mut script = Script::new(600.0);
    let temperature = |t: f64| (t < 500.0).then_some(if t == 77.0 { 99_000.0 } else { 40_000.0 });
    script.add("thermal", about!(name = "soc")).gauge("temperature", "millicelsius", temperature);
    let max = column(&plot(script, &[]).read("out/overview.dat"), "soc, max");
    assert!(max.contains(&99.0) && !max.contains(&0.0));
    assert!(max.last().unwrap().is_nan());
}

#[test]
fn the_overview_has_the_cgroup_the_disks_and_every_sensor_beside_the_tasks() {
    let mut script = server(10.0);
    let cgroup = script.add("cgroup", about!(name = "/unit"));
    cgroup.counter("throttled", "us", |t| 25e4 * t).gauge("memory", "bytes", |_| 3_145_728.0);
    script.add("disk", about!(name = "mmcblk0")).counter("write", "bytes", |t| 5120.0 * t);
    script.add("network", about!(name = "eth0")).counter("sent", "bytes", |t| 7168.0 * t);
    let units = "count percent bytes hz millicelsius microwatts millivolts milliamps rpm";
    for unit in units.split(' ') {
        script.add("sensor", about!(name = unit)).gauge("value", unit, |_| 1000.0);
    }
    let data = plot(script, &[]).read("out/overview.dat");
    for (line, value) in [
        ("cgroup throttled", 25.0),
        ("cgroup, with cache", 3.0),
        ("rpm", 1000.0),
        ("mmcblk0 write", 5.0),
        ("eth0 sent", 7.0),
    ] {
        assert_eq!(column(&data, &format!("{line}, mean"))[50], value, "{line}");
    }
}

#[test]
fn a_peak_of_unknown_time_is_not_drawn_at_the_exit() {
    let data = plot(crate::summary::with_a_reaped_peak(), &[]).read("out/overview.dat");
    let mut max = column(&data, "RSS, max");
    max.dedup();
    assert_eq!(max, [1.0]);
}

#[test]
fn a_disks_reads_and_writes_differ_in_colour() {
    let mut script = Script::new(2.0);
    let disk = script.add("disk", about!(name = "sda"));
    disk.counter("read", "bytes", |t| 1e4 * t).counter("write", "bytes", |t| 2e4 * t);
    let commands = plot(script, &[]).read("out/plot-overview.gnuplot");
    let colour = |label: &str| {
        let (before, _) = commands.split_once(label).unwrap();
        before.rsplit_once("linecolor").unwrap().1.split_whitespace().next().unwrap()
    };
    assert_ne!(colour("sda read"), colour("sda write"));
}

#[test]
fn a_steady_rate_has_no_dip_where_a_segment_ends() {
    let mut script = Script::new(130.0);
    script.add("tree", about!()).counter("cpu", "us", |t| 5e5 * t + 1e2 * t * t);
    let min = column(&plot(script, &[]).read("out/overview.dat"), "running, min");
    assert!(min.iter().all(|&percent| percent >= 50.0), "{min:?}");
}

#[test]
fn nothing_is_drawn_between_the_runs_of_a_selected_phase() {
    let mut script = server(10.0);
    for (at_s, verb) in [(1.0, Verb::Begin), (3.0, Verb::End), (7.0, Verb::Begin), (9.0, Verb::End)]
    {
        mark(&mut script, at_s, verb, b"work", None);
    }
    script.add("thermal", about!(name = "soc")).gauge("temperature", "millicelsius", |_| 4e4);
    let temperature =
        column(&plot(script, &["--phase", "work"]).read("out/overview.dat"), "soc, mean");
    assert!(
        temperature[0] == 40.0 && temperature[temperature.len() / 2].is_nan(),
        "{temperature:?}"
    );
}

#[test]
fn names_cannot_inject_commands() {
    let scratch = plot(hostile(), &["--threads"]);
    assert!(!scratch.path("out/hit").exists() && !scratch.path("hit").exists());
    for name in ["out/plot-cpu.gnuplot", "out/plot-overview.gnuplot"] {
        let script = scratch.read(name);
        assert!(script.contains("touch hit") && !script.contains(['`', '@', '\x1b']), "{script}");
    }
    assert_eq!(size(&scratch, "out/overview.png")[0], 1200);
}

#[test]
fn a_single_sample_or_an_empty_capture_is_plotted() {
    for script in [server(0.0), Script::new(1.0)] {
        assert_eq!(size(&plot(script, &[]), "out/overview.png")[0], 1200);
    }
}

#[test]
fn without_gnuplot_the_scripts_are_left_to_run_later() {
    let scratch = Scratch::new();
    scratch.write("out/overview.png", "of an earlier run");
    let mut tacho = scratch.command(env!("CARGO_BIN_EXE_tacho"));
    tacho.env("PATH", "").arg("plot").arg(fixture("captures/simulated-rk3588.tacho"));
    let run = Run::from(tacho.args(["-o", "out"]).output().unwrap()).exits(0);
    assert!(run.stderr.contains("gnuplot plot-cpu.gnuplot plot-overview.gnuplot"), "{run:?}");
    assert!(!scratch.path("out/overview.png").exists());

    let mut gnuplot = scratch.command("gnuplot");
    gnuplot.current_dir(scratch.path("out")).args(["plot-cpu.gnuplot", "plot-overview.gnuplot"]);
    Run::from(gnuplot.output().unwrap()).exits(0);
    assert_eq!(size(&scratch, "out/overview.png")[0], 1200);
    assert!(scratch.read("out/plot-overview.gnuplot").contains("set label \"warm-up\""));
    assert_eq!(column(&scratch.read("out/overview.dat"), "model, max").last(), Some(&248.0));
}

#[test]
fn the_log_replaces_neither_the_capture_nor_another_output() {
    let scratch = Scratch::new();
    scratch.write("run.tacho", server(1.0).bytes());
    scratch.tacho(&["plot", "run.tacho", "--log", "run.tacho"]).fails_with(&["is the input"]);
    scratch.tacho(&["plot", "run.tacho", "--log", "cpu.png"]).fails_with(&["is taken"]);
    scratch.tacho(&["plot", "run.tacho", "-o", "-"]).fails_with(&["give -o a folder"]);
}

#[test]
fn memory_whose_maps_were_not_read_gets_its_own_line() {
    for (heap_kib, is_drawn) in [(1000.0, false), (400.0, true)] {
        let mut script = Script::new(5.0);
        script.add("tree", about!()).gauge("rss", "kib", |_| 1000.0);
        script.add("map_class", about!(class = "heap")).gauge("rss", "kib", move |_| heap_kib);
        let scratch = Scratch::new();
        scratch.write("run.tacho", script.bytes());
        scratch.tacho(&["plot", "run.tacho", "-o", "."]).exits(0);
        assert_eq!(scratch.read("plot-overview.gnuplot").contains("not read yet"), is_drawn);
    }
}

/// Builds a capture with one sample a second. Between two samples, `per_sample` processes each use
/// half a core. `Script` would be too slow, because it visits every task at every sample.
fn short_lived_tasks(seconds: i64, per_sample: i64) -> Vec<u8> {
    let mut writer = Writer::new(1, START_US, about!(mode = "attach", simulated = 1)).unwrap();
    let group = writer.group("tasks", Some(1_000_000));
    let mut capture = Vec::new();
    writer.sample(group, START_US);
    for second in 1..=seconds {
        let now_us = START_US + second * 1_000_000;
        writer.sample(group, now_us);
        for pid in second * per_sample..(second + 1) * per_sample {
            let process =
                writer.entity("process", None, Some(now_us - 1_000_000), about!(pid = pid));
            let cpu = writer.counter(group, process, "cpu", "us");
            writer.set(cpu, 500_000);
            writer.end(process, now_us);
        }
        let seal = if second == seconds { Writer::finish } else { Writer::seal };
        let mut chunk = Vec::new();
        seal(&mut writer, now_us, &mut chunk).unwrap();
        capture.extend(chunk);
    }
    capture
}

#[test]
fn a_log_over_256_mb_is_written_only_on_request() {
    // 3,300 rows of 6,600 tasks at 12 bytes each are 261.4 MB.
    let scratch = Scratch::new();
    scratch.write("run.tacho", short_lived_tasks(3300, 2));
    scratch.write("out/cpu-usage.log", "of an earlier run");
    // The limit, of about 1 MB, would kill a command that started on the log.
    let script = "ulimit -f 2000; exec \"$0\" plot run.tacho -o out";
    let mut shell = scratch.command("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_tacho")]);
    let warning = Run::from(shell.output().unwrap()).exits(0).stderr;
    assert!(warning.contains("about 262 MB") && warning.contains("--log"), "{warning}");
    assert!(!scratch.path("out/cpu-usage.log").exists());
    assert_eq!(size(&scratch, "out/cpu.png")[0], 1500);
    assert_eq!(size(&scratch, "out/overview.png")[0], 1200);

    let narrowed = scratch.tacho(&["plot", "run.tacho", "-o", "out", "--to", "10"]).exits(0);
    assert_eq!(narrowed.stderr, "");
    assert_eq!(scratch.read("out/cpu-usage.log").lines().count(), 11);

    let mut tacho = scratch.command(env!("CARGO_BIN_EXE_tacho"));
    tacho.args(["plot", "run.tacho", "--log", "/dev/stdout"]).stdout(Stdio::piped());
    let mut child = tacho.spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().take(3);
    let columns: Vec<_> = lines.map(|line| line.unwrap().split(' ').count()).collect();
    assert_eq!(columns, [1 + 2 * 6600; 3]);
    assert!(child.wait().unwrap().success());
}

/// Runs the script with SVG output, and returns each label with the x and y of its anchor.
fn svg_labels(scratch: &Scratch) -> Vec<(String, f64, f64)> {
    let script = scratch.read("out/plot-overview.gnuplot").replace("pngcairo", "svg");
    scratch.write("out/svg.gnuplot", script.replace("overview.png", "overview.svg"));
    let mut gnuplot = scratch.command("gnuplot");
    Run::from(gnuplot.current_dir(scratch.path("out")).arg("svg.gnuplot").output().unwrap())
        .exits(0);
    let text = |group: &str| {
        let (x, y) = group.split_once(')')?.0.split_once(',')?;
        let text = group.split_once("<text>")?.1.split_once("</text>")?.0;
        Some((text.trim().to_owned(), x.parse().ok()?, y.parse().ok()?))
    };
    scratch.read("out/overview.svg").split("translate(").filter_map(text).collect()
}

#[test]
fn a_legend_of_eight_lines_stays_in_one_column() {
    let mut script = Script::new(2.0);
    for zone in 0..8 {
        let sensor = script.add("thermal", about!(name = &*format!("zone{zone}")));
        sensor.gauge("temperature", "millicelsius", move |_| 4e4 + 1e3 * f64::from(zone));
    }
    let mut legend = svg_labels(&plot(script, &[]));
    legend.retain(|(text, ..)| text.starts_with("zone"));
    assert_eq!(legend.len(), 8);
    assert!(legend.is_sorted_by(|a, b| a.1 == b.1 && a.2 < b.2), "{legend:?}");
}

#[test]
fn large_and_small_axis_labels_get_an_si_prefix() {
    let mut script = Script::new(2.0);
    script.add("sensor", about!(name = "events")).gauge("value", "count", |_| 45e6);
    script.add("sensor", about!(name = "sleep")).gauge("value", "microwatts", |_| 450.0);
    let mut labels = svg_labels(&plot(script, &[]));
    labels.retain(|&(_, x, _)| x < 60.0);
    let labels: Vec<_> = labels.iter().map(|(text, ..)| text).collect();
    assert_eq!(labels, ["0", "20M", "40M", "0", "200µ", "400µ"]);
}

#[test]
fn a_heap_image_widens_for_a_long_label() {
    let site = format!("{} ({}.cpp:10)", "function".repeat(8), "file".repeat(10));
    let massif = format!(
        "desc: (none)\ncmd: ./app\ntime_unit: i\nsnapshot=0\ntime=0\nmem_heap_B=1000\n\
         mem_heap_extra_B=0\nmem_stacks_B=0\nheap_tree=peak\nn1: 1000 all\n n0: 1000 0x1: {site}\n"
    );
    let scratch = Scratch::new();
    scratch.write("massif.out", massif);
    scratch.tacho(&["heap", "massif.out", "--plot", "out"]).exits(0);
    // The bars take 728 pixels, and a letter about 7.
    assert!(size(&scratch, "out/heap.png")[0] as usize >= 728 + 7 * site.len());
}
