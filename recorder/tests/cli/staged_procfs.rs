//! `--procfs` on a folder that holds no more than PID/stat.

use std::fs;

use crate::harness::Scratch;

/// A pid, its parent, its start, its own ticks and its reaped children's.
type Task = (u32, u32, u32, u32, u32);

fn stage(scratch: &Scratch, folder: &str, tasks: &[Task]) {
    for &(pid, parent, start, own, children) in tasks {
        let line = format!(
            "{pid} (a) R 9 (b) S {parent} 1 1 0 -1 0 0 0 0 0 {own} 0 {children} 0 20 0 1 0 {start} 4096 25\n"
        );
        fs::create_dir_all(scratch.path(&format!("{folder}/{pid}"))).unwrap();
        fs::write(scratch.path(&format!("{folder}/{pid}/stat")), line).unwrap();
    }
}

/// Plays the same story through one way of changing the folder.
fn check(change: impl Fn(&Scratch, &[Task])) {
    let scratch = Scratch::new();
    stage(&scratch, "proc", &[(10, 1, 500, 9000, 70), (11, 1, 500, 0, 0)]);
    let recorder = scratch.watch("--procfs proc --pid 10 -i 20ms");
    let story: [(&[Task], i64); 4] = [
        (&[(10, 1, 500, 9100, 70), (50, 10, 1000, 40, 0), (11, 1, 500, 7777, 0)], 1400),
        (&[(10, 1, 500, 9100, 70), (50, 10, 1000, 200, 0)], 3000),
        (&[(50, 10, 1600, 20, 0), (10, 1, 500, 9100, 320)], 3700),
        (&[(10, 1, 500, 9100, 620), (50, 10, 1600, 20, 0)], 6700),
    ];
    for (tasks, total_ms) in story {
        change(&scratch, tasks);
        scratch.wait_for_capture("the new total", |capture| {
            capture.counted(capture.tree(), "cpu") >= total_ms * 1000
        });
    }
    let capture = scratch.stop(recorder);
    let processes = capture.named("process", "a) R 9 (b");
    let times_ms: Vec<_> =
        processes.iter().map(|each| capture.counted(each, "cpu") / 1000).collect();
    assert_eq!(
        (times_ms, capture.counted(capture.tree(), "cpu")),
        (vec![1000, 2000, 200], 6_700_000)
    );
    assert_eq!(capture.tree().attributes.bytes("cpu_clock").unwrap(), b"ticks");
    assert_eq!(
        capture.values(processes[0], "rss"),
        [25 * rustix::param::page_size() as i64 / 1024]
    );
}

#[test]
fn files_may_be_rewritten_in_place() {
    check(|scratch, tasks| stage(scratch, "proc", tasks));
}

#[test]
fn the_folder_may_be_swapped_by_rename() {
    check(|scratch, tasks| {
        stage(scratch, "next", tasks);
        let (cwd, exchange) = (rustix::fs::CWD, rustix::fs::RenameFlags::EXCHANGE);
        rustix::fs::renameat_with(cwd, scratch.path("next"), cwd, scratch.path("proc"), exchange)
            .unwrap();
        fs::remove_dir_all(scratch.path("next")).unwrap();
    });
}
