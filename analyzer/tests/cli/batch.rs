//! Tests what `tacho batch` recomputes, removes and reports. `scripts/tests` reads its tables with
//! other programs.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use crate::harness::{Run, Scratch};
use crate::scripted::{Script, about};
use crate::stats::frames;
use crate::summary::server;

fn script(id: u64, duration_s: f64) -> Script {
    let mut script = server(duration_s);
    script.id = id;
    script
}

/// Analyses `in/a.tacho` and `in/b.tacho` into `out`.
fn analysed() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("in/a.tacho", script(1, 4.0).bytes());
    scratch.write("in/b.tacho", script(2, 4.0).bytes());
    assert_eq!(batch(&scratch, &["in"]), "2 recordings analysed");
    scratch
}

#[track_caller]
fn batch(scratch: &Scratch, args: &[&str]) -> String {
    status_line(&scratch.tacho(&[&["batch", "-o", "out"], args].concat()).exits(0))
}

fn status_line(run: &Run) -> String {
    run.stdout.strip_suffix(": see out/index.html\n").unwrap().to_owned()
}

fn files(scratch: &Scratch, folder: &str) -> Vec<PathBuf> {
    fs::read_dir(scratch.path(folder)).unwrap().map(|file| file.unwrap().path()).collect()
}

#[test]
fn changes_are_detected_by_content_and_not_by_date() {
    let scratch = analysed();
    scratch.write("in/a.tacho", script(1, 4.0).bytes());
    assert_eq!(batch(&scratch, &["./in/", "in/a.tacho"]), "0 recordings analysed, 2 unchanged");

    let date = fs::metadata(scratch.path("in/a.tacho")).unwrap().modified().unwrap();
    let changed = scratch.write("in/a.tacho", script(1, 7.0).bytes());
    File::open(changed).unwrap().set_modified(date).unwrap();
    assert_eq!(batch(&scratch, &["in"]), "1 recording analysed, 1 unchanged");
    assert!(scratch.read("out/index.html").contains(">7.00 s"));
}

#[test]
fn other_options_or_another_analyzer_invalidate_all_results() {
    let scratch = analysed();
    assert_eq!(batch(&scratch, &["in", "--jobs=1"]), "0 recordings analysed, 2 unchanged");
    assert_eq!(batch(&scratch, &["in", "--to=2"]), "2 recordings analysed");

    let run = scratch.tacho(&["batch", "in", "-o", "out", "--phase=decode"]).exits(0);
    assert!(run.stderr.contains("in/a.tacho has no phase decode"), "{}", run.stderr);
    assert!(files(&scratch, "out/runs").is_empty());
    batch(&scratch, &["in", "--to=2"]);

    // Another process writes the copy. If this one did, a child that another test forks could
    // inherit the open file and make it busy.
    let with_copy = |change: &str| {
        let script = format!("{change} && ./tacho batch in -o out --to=2");
        let run = scratch.command("sh").args(["-c", &script, env!("CARGO_BIN_EXE_tacho")]).output();
        status_line(&Run::from(run.unwrap()).exits(0))
    };
    assert_eq!(with_copy(r#"cp "$0" tacho"#), "0 recordings analysed, 2 unchanged");
    assert_eq!(with_copy("echo >> tacho"), "2 recordings analysed");
}

#[test]
fn deleted_or_damaged_results_are_recomputed() {
    let scratch = analysed();
    let rows = files(&scratch, "out/runs");
    let intact = fs::read(&rows[1]).unwrap();
    fs::remove_file(&rows[0]).unwrap();
    fs::write(&rows[1], "").unwrap();
    scratch.write("out/.work/drafts/left-by-a-kill/runs", "PAR1");
    assert_eq!(batch(&scratch, &["in"]), "2 recordings analysed");
    assert_eq!(fs::read(&rows[1]).unwrap(), intact);
    assert!(!scratch.path("out/.work/drafts").exists());

    File::create(&files(&scratch, "out/state")[0]).unwrap().write_all(b"{").unwrap();
    assert_eq!(batch(&scratch, &["in"]), "1 recording analysed, 1 unchanged");
}

#[test]
fn a_row_is_removed_only_if_its_capture_is() {
    let scratch = analysed();
    scratch.write("more/c.tacho", script(3, 1.0).bytes());
    let notes = scratch.write("out/runs/notes.txt", "mine");
    assert_eq!(batch(&scratch, &["more"]), "1 recording analysed, 2 kept from other paths");

    fs::rename(scratch.path("in"), scratch.path("unmounted")).unwrap();
    let run = scratch.tacho(&["batch", "in", "more", "-o", "out"]).exits(1);
    assert!(run.stderr.contains("cannot read in"), "{}", run.stderr);
    assert!(status_line(&run).ends_with("2 kept from other paths"));
    fs::rename(scratch.path("unmounted"), scratch.path("in")).unwrap();

    fs::remove_file(scratch.path("in/a.tacho")).unwrap();
    scratch.write("in/b.tacho", script(4, 1.0).bytes());
    assert_eq!(batch(&scratch, &["in", "more"]), "1 recording analysed, 1 unchanged, 2 removed");
    assert!(!scratch.read("out/index.html").contains("a.tacho"));
    assert_eq!(files(&scratch, "out/runs").len(), 3);
    assert!(notes.exists());

    let absolute = scratch.path("");
    assert_eq!(batch(&scratch, &[absolute.to_str().unwrap()]), "2 recordings analysed, 2 removed");
}

#[test]
#[cfg(target_os = "linux")]
fn an_unreachable_or_non_utf8_path_does_not_count_as_deleted() {
    use std::os::unix::{ffi::OsStrExt, fs::symlink};
    let scratch = analysed();
    let latin1 = scratch.path("in").join(std::ffi::OsStr::from_bytes(b"caf\xe9.tacho"));
    fs::rename(scratch.path("in/b.tacho"), latin1).unwrap();
    batch(&scratch, &["in"]);
    scratch.write("more/c.tacho", script(3, 1.0).bytes());
    assert_eq!(batch(&scratch, &["more"]), "1 recording analysed, 2 kept from other paths");

    // A symlink loop is unreadable even for root, unlike a folder without permissions.
    fs::remove_dir_all(scratch.path("in")).unwrap();
    symlink("in", scratch.path("in")).unwrap();
    assert!(batch(&scratch, &["more"]).ends_with("1 unchanged, 2 kept from other paths"));
}

#[test]
fn a_trend_below_zero_has_an_axis_up_to_zero() {
    let (scratch, mut script) = (Scratch::new(), Script::new(1.0));
    script.add("thermal", about!(name = "soc")).gauge("temperature", "millicelsius", |_| -4e4);
    scratch.write("cold.tacho", script.bytes());
    batch(&scratch, &["cold.tacho"]);
    let page = scratch.read("out/index.html");
    let labels = page.split("text-anchor=\"end\">").skip(1).filter_map(|it| it.split('<').next());
    let levels: Vec<_> = labels.filter_map(|label| label.strip_suffix(" °C")).collect();
    assert_eq!(levels, ["-40.0", "-30.0", "-20.0", "-10.0", "0.0", "10.0"]);
}

#[test]
fn results_that_moved_with_their_captures_are_kept() {
    let (first, second) = (analysed(), Scratch::new());
    for folder in ["in", "out"] {
        fs::rename(first.path(folder), second.path(folder)).unwrap();
    }
    let done = batch(&second, &["in/a.tacho"]);
    assert_eq!(done, "0 recordings analysed, 1 unchanged, 1 kept from other paths");
}

#[test]
fn each_recording_is_analysed_once_however_it_is_split_into_files() {
    let scratch = Scratch::new();
    let chunks = script(1, 70.0).chunks();
    scratch.write("in/rotated/run.1.tacho", chunks[..30].concat());
    scratch.write("in/rotated/run.2.tacho", chunks[30..].concat());
    scratch.write("in/two.TACHO", [script(2, 1.0).bytes(), script(3, 1.0).bytes()].concat());
    for same_name in ["in/x/run.tacho", "in/y/run.tacho"] {
        scratch.write(same_name, script(4, 1.0).bytes());
    }
    scratch.write("in/notes.txt", "no capture");
    for shard in ["1/3", "2/3", "3/3"] {
        batch(&scratch, &["in", "--shard", shard]);
    }
    assert_eq!(batch(&scratch, &["in"]), "0 recordings analysed, 5 unchanged");
    assert!(scratch.read("out/index.html").contains(">70.0 s"));
}

#[test]
fn a_rotated_file_is_analysed_again_when_it_is_given_through_its_folder() {
    let (scratch, mut script) = (Scratch::new(), script(1, 70.0));
    script.event(60.0, "rotated", about!());
    scratch.write("ring/1.tacho", script.chunks()[..30].concat());
    for (path, status) in [("ring/1.tacho", 0), ("ring", 1), ("ring/1.tacho", 0)] {
        let run = scratch.tacho(&["batch", path, "-o", "out"]).exits(status);
        assert!(status_line(&run).starts_with("1 recording analysed"), "{path}: {run:?}");
    }
}

#[test]
fn extra_outputs_are_linked_and_removed_when_no_longer_requested() {
    let scratch = Scratch::new();
    scratch.write("two.tacho", [script(1, 2.0).bytes(), script(2, 3.0).bytes()].concat());
    assert_eq!(
        batch(&scratch, &["two.tacho", "--with", "trace,plot,report"]),
        "2 recordings analysed"
    );
    let page = scratch.read("out/index.html").replace("&#x2f;", "/");
    let links = page.split("href=\"./").skip(1).filter_map(|rest| rest.split('"').next());
    let links: BTreeSet<_> = links.map(|link| scratch.path("out").join(link)).collect();
    assert_eq!(links.iter().filter(|link| link.is_file()).count(), 6, "{links:?}");
    assert!(batch(&scratch, &["two.tacho", "--with=PLOT,report,trace"]).ends_with("2 unchanged"));

    assert_eq!(batch(&scratch, &["two.tacho"]), "2 recordings analysed");
    assert!(files(&scratch, "out/captures").is_empty());
}

#[test]
fn the_index_pools_latency_and_names_a_drop_in_throughput() {
    let scratch = Scratch::new();
    let slow_tail = [30, 30, 30, 30, 30, 30, 30, 100, 200, 300];
    let runs = [("9", &[10; 20][..]), ("10", &[10; 20]), ("10", &[20; 10]), ("10", &slow_tail)];
    for (id, (build, lengths_ms)) in (1..).zip(runs) {
        scratch.write(&format!("in/{id}.tacho"), frames(id, Some(build), lengths_ms).bytes());
    }
    batch(&scratch, &["in"]);
    let page = scratch.read("out/index.html").replace("&#x2f;", "/");
    assert!(page.contains("frames is 50% lower at build=10</a>: 2.50/s against 5.00/s at build=9"));
    // This is the 38th of the 40 lengths. The median of the runs' own percentiles is 20 ms.
    assert!(page.contains("<title>10: 100 ms (3 runs, 10.0 ms to 300 ms), 900% higher<"));
}

#[test]
fn the_data_set_follows_its_captures_and_spares_the_users_files() {
    let scratch = analysed();
    let two = [script(3, 1.0).bytes(), script(4, 1.0).bytes()].concat();
    scratch.write("in/two.tacho", &two);
    let partitions = |table: &str| files(&scratch, &format!("out/tables/{table}")).len();
    let export = || batch(&scratch, &["in", "--with", "export"]);
    assert_eq!(export(), "4 recordings analysed");
    assert_eq!([partitions("run"), partitions("samples"), partitions("")], [4, 4, 12]);

    fs::remove_dir_all(&files(&scratch, "out/tables/marks")[0]).unwrap();
    assert!(!export().starts_with("0 recordings"));
    assert_eq!(partitions("marks"), 4);

    // Without its state, a work unit's second recording must still be found and removed.
    files(&scratch, "out/state").iter().for_each(|file| fs::write(file, "{").unwrap());
    scratch.write("in/two.tacho", script(3, 1.0).bytes());
    fs::remove_file(scratch.path("in/a.tacho")).unwrap();
    export();
    assert_eq!([partitions("run"), partitions("samples")], [2, 2]);
    assert_eq!(files(&scratch, "out/state").len(), 4);

    batch(&scratch, &["in/b.tacho"]);
    assert!(scratch.read("out/views.sql").contains("hold 1 of the batch's 2 runs"));
    batch(&scratch, &["in"]);
    assert!(!scratch.path("out/views.sql").exists() && !scratch.path("out/tables").exists());

    scratch.write("out/views.sql", "mine");
    assert_eq!(batch(&scratch, &["in"]), "0 recordings analysed, 2 unchanged");
    scratch.tacho(&["batch", "in", "-o", "out", "--with=export"]).fails_with(&["out/views.sql"]);
    assert_eq!(scratch.read("out/views.sql"), "mine");
    assert!(!scratch.path("out/tables").exists());
}

#[test]
fn bad_files_are_reported_each_time_and_do_not_stop_the_batch() {
    let scratch = analysed();
    scratch.write("in/foreign.tacho", "no capture");
    scratch.write("in/cut.tacho", script(3, 10.0).chunks()[..2].concat());
    for done in ["1 recording analysed, 2 unchanged", "0 recordings analysed, 3 unchanged"] {
        let run = scratch.tacho(&["batch", "in", "-o", "out"]).exits(1);
        assert_eq!(status_line(&run), format!("{done}, 2 damaged or unreadable"));
        for output in [run.stderr, scratch.read("out/index.html")] {
            assert!(output.contains("foreign.tacho"), "{output}");
            assert!(output.contains("cut.tacho: nothing after 4.00 s"), "{output}");
        }
    }
}

#[test]
fn tags_and_names_are_escaped_in_the_index() {
    let (scratch, mut script) = (Scratch::new(), script(1, 1.0));
    script.metadata.set("tag.\"><b>", "</title><script>");
    script.metadata.set("board", "<i>");
    scratch.write("<u>.tacho", script.bytes());
    batch(&scratch, &["<u>.tacho"]);
    let page = scratch.read("out/index.html");
    assert!(page.contains("By &quot;&gt;&lt;b&gt;") && page.contains("&lt;i&gt; (simulated)"));
    assert!(["<b>", "<script>", "<i>", "<u>"].iter().all(|markup| !page.contains(markup)));
}

#[test]
fn usage_errors_are_reported_before_anything_is_written() {
    let scratch = analysed();
    scratch.write("site/index.html", "mine");
    scratch.tacho(&["batch", "in", "-o", "site"]).fails_with(&["site/index.html"]);
    scratch.tacho(&["batch", "site", "-o", "new"]).fails_with(&["no .tacho files in site"]);
    scratch.tacho(&["batch", "in", "-o", "new", "--shard=0/2"]).fails_with(&["from 1"]);
    scratch.tacho(&["batch", "--index-only", "-o", "new"]).fails_with(&["no results"]);
    assert_eq!(files(&scratch, "site").len(), 1);
    assert!(!scratch.path("new").exists());
}
