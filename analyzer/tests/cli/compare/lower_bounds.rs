//! Runs in which processes may have been missed, and what their metrics can and cannot prove.

use serde_json::Value;
use tachograph_schema::Attributes;

use crate::harness::{Scratch, assert_near};
use crate::phases::{batch, run};
use crate::scripted::{Script, about};

/// Scripts a 4 s recording in which the tree's sampled CPU time rises by 0.1 s each second.
fn attached(mode: &str, tree: Attributes) -> Script {
    let mut script = Script::new(4.0);
    script.metadata.set("mode", mode);
    script
        .add("tree", tree)
        .counter("cpu", "us", |t| 1e5 * t)
        .counter("read", "bytes", |t| 1e3 * t)
        .gauge("rss", "kib", |_| 1024.0);
    script.add("process", about!(pid = 1, name = "server")).counter("cpu", "us", |t| 1e4 * t);
    script
}

/// Adds a process that uses a tenth of a core, and returns its index.
fn add_process(script: &mut Script, parent: Option<usize>, from_s: f64, to_s: f64) -> usize {
    let process = script.add("process", about!(pid = 50, name = "job"));
    process.lives(from_s, to_s).counter("cpu", "us", move |t| 1e5 * (t - from_s));
    if let Some(parent) = parent {
        process.child_of(parent);
    }
    process.id()
}

fn saved_as_run(script: Script) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("run", script.bytes());
    scratch
}

/// Returns the summary's `cpu.lower_bound`, and asserts that `check` agrees with it.
#[track_caller]
fn is_lower_bound(script: Script) -> bool {
    let scratch = saved_as_run(script);
    let is_flagged = scratch.summary("run", &[])["cpu"]["lower_bound"] == true;
    scratch.check("run --max cpu.total_s=9").exits(if is_flagged { 3 } else { 0 });
    is_flagged
}

#[test]
fn a_cgroups_own_total_is_the_basis_of_every_cpu_metric() {
    let mut script = attached("cgroup", about!(lower_bound = "SIGCHLD is ignored"));
    script.add("cgroup", about!()).counter("cpu", "us", |t| 7e6 + 5e5 * t);
    script.event(3.0, "markers", batch(run("work", 1.0, 3.0)));
    let scratch = saved_as_run(script);
    let cpu = &scratch.summary("run", &[])["cpu"];
    assert_eq!([&cpu["total_s"], &cpu["mean_pct"], &cpu["unseen_s"]], [2.0, 50.0, 1.96]);
    assert_eq!((&cpu["lower_bound"], &cpu["lower_bound_reason"]), (&false.into(), &Value::Null));
    assert_eq!(scratch.summary("run", &["--from=0.5", "--to=3.5"])["cpu"]["total_s"], 1.5);
    assert_eq!(scratch.summary("run", &[])["phases"]["work"]["cpu_s"], 1.0);
    assert_eq!(scratch.summary("run", &["--phase=work"])["cpu"]["total_s"], 1.0);
    scratch.check("run --max cpu.total_s=1").exits(1);
    scratch.check("run --max cpu.total_s=3").exits(0);
    scratch.check("run --max io.read_bytes=1MB").exits(3).prints("SIGCHLD is ignored");
}

#[test]
fn samples_are_used_where_a_cgroup_was_not_read() {
    let mut script = attached("cgroup", about!());
    script.add("cgroup", about!()).counter("cpu", "us", |t| (t < 2.5).then_some(5e5 * t));
    let scratch = saved_as_run(script);
    let cpu = &scratch.summary("run", &[])["cpu"];
    assert_near(&cpu["total_s"], 2.0 * 0.5 + 2.0 * 0.1, 1e-6);
    assert_eq!(cpu["lower_bound"], true);
    assert_eq!(scratch.summary("run", &["--to=1.5"])["cpu"]["lower_bound"], false);

    let mut never_read = attached("cgroup", about!());
    never_read.add("cgroup", about!()).counter("cpu", "us", |_| None);
    assert!(is_lower_bound(never_read));
}

#[test]
fn a_brief_process_makes_a_lower_bound_unless_the_tree_reaps_it() {
    for mode in ["follow", "attach", "all"] {
        for (parent, expected) in [(None, true), (Some(1), false)] {
            let mut script = attached(mode, about!());
            add_process(&mut script, parent, 1.0, 1.1);
            assert_eq!(is_lower_bound(script), expected, "{mode}");
        }
        let mut orphaned = attached(mode, about!());
        let parent = add_process(&mut orphaned, Some(1), 0.5, 1.1);
        add_process(&mut orphaned, Some(parent), 1.0, 1.2);
        assert_eq!(is_lower_bound(orphaned), mode != "all", "{mode}");
    }
    assert!(is_lower_bound(attached("attach", about!(unattributed_orphan = 51))));
}

#[test]
fn one_restart_loses_too_little_to_matter_and_many_do_not() {
    let restarted = |runs: u8| {
        let (mut script, each_s) = (attached("follow", about!()), 4.0 / f64::from(runs));
        for run in (0..runs).map(f64::from) {
            add_process(&mut script, None, run * each_s, (run + 1.0) * each_s);
        }
        script
    };
    assert!(!is_lower_bound(restarted(1)));
    assert!(is_lower_bound(restarted(10)));
}

#[test]
fn a_lower_bound_meets_no_maximum_on_any_metric_that_it_affects() {
    let mut brief = attached("follow", about!());
    add_process(&mut brief, None, 1.0, 1.1);
    let mut hidden = attached("all", about!());
    hidden.add("missing", about!(source = "hidden processes", reason = "hidepid"));
    let (brief, hidden) = (saved_as_run(brief), saved_as_run(hidden));
    for (key, status_if_brief, status_if_hidden) in [
        ("cpu.mean_pct", 3, 3),
        ("io.read_bytes", 3, 3),
        ("programs.server.cpu_s", 3, 3),
        ("programs.server.count", 3, 3),
        ("memory.peak_rss_bytes", 0, 3),
        ("capture.duration_s", 0, 0),
    ] {
        brief.check(&format!("run --max {key}=1e9")).exits(status_if_brief);
        hidden.check(&format!("run --max {key}=1e9")).exits(status_if_hidden);
        hidden.check(&format!("run --min {key}=0")).exits(0);
    }
}

#[test]
fn an_older_capture_of_all_processes_without_process_1_is_a_lower_bound() {
    for lowest_pid in [1, 2] {
        let mut script = Script::new(1.0);
        script.metadata = about!(mode = "all");
        script.add("tree", about!()).counter("cpu", "us", |t| 1e5 * t);
        script.add("process", about!(pid = lowest_pid));
        assert_eq!(is_lower_bound(script), lowest_pid != 1);
    }
}

#[test]
fn brief_processes_of_one_name_never_pass_as_exact() {
    let (scratch, name) = (Scratch::new(), format!("b{}", std::process::id()));
    let script = format!(
        "ln -s \"$(command -v sleep)\" {name}
         \"$0\" -o run --flush 50ms --name {name} & recorder=$!
         until [ -s run ]; do sleep 0.05; done
         for _ in $(seq 25); do (exec -a sleep ./{name} 0.03); done
         kill $recorder; wait $recorder"
    );
    let mut bash = scratch.command("bash");
    assert!(
        bash.args(["-c", &script])
            .arg(crate::harness::recorder())
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_eq!(scratch.summary("run", &[])["cpu"]["lower_bound"], true);
    scratch.check("run --max cpu.total_s=9").exits(3);
}

#[test]
fn unidentified_processes_beside_a_long_lived_one_make_a_lower_bound() {
    // The tree uses 0.4 s, so up to 0.02 s and two ticks are tolerated.
    for (unidentified_s, expected) in [(0.03, false), (0.06, true)] {
        let mut script = Script::new(4.0);
        script.metadata.set("mode", "follow");
        let tree = script.add("tree", about!()).counter("cpu", "us", |t| 1e5 * t);
        tree.counter("unidentified_cpu", "us", move |t| unidentified_s * 2.5e5 * t);
        script.add("process", about!(pid = 1, name = "server")).counter("cpu", "us", |t| 1e5 * t);
        assert_eq!(is_lower_bound(script), expected);
    }
}
