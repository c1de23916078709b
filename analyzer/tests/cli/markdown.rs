//! The summary as Markdown has the rows that the text leaves out to fit a screen.

use crate::harness::Scratch;
use crate::scripted::{Script, about};

/// Each process has a name of its own and two busy threads.
fn markdown(processes: i64) -> String {
    let mut script = Script::new(0.2);
    for pid in 1..=processes {
        let process = script.add("process", about!(pid = pid, name = &*format!("job{pid}")));
        let process = process.counter("cpu", "us", |t| 2e4 * t).id();
        for tid in [1000 + pid, 2000 + pid] {
            let thread = script.add("thread", about!(tid = tid, name = "worker")).child_of(process);
            thread.counter("cpu", "us", |t| 1e4 * t);
        }
        script
            .add("disk", about!(name = &*format!("sd{pid}")))
            .counter("read", "bytes", |t| 1e4 * t);
    }
    let scratch = Scratch::new();
    scratch.write("run.tacho", script.bytes());
    scratch.tacho(&["summary", "run.tacho", "--format", "markdown"]).exits(0).stdout
}

fn rows(page: &str, start: &str) -> usize {
    page.lines().filter(|line| line.starts_with(start)).count()
}

#[test]
fn every_task_has_a_row_and_every_list_is_whole() {
    let page = markdown(90);
    assert_eq!([rows(&page, "| job"), rows(&page, "| worker")], [90, 180]);
    assert_eq!(page.matches(" read").count(), 90, "{page}");
    assert!(!page.contains("others") && !page.contains("More"), "{page}");
}

#[test]
fn past_200_rows_it_says_where_the_rest_are() {
    let page = markdown(250);
    assert_eq!([rows(&page, "| job"), rows(&page, "| worker")], [200, 200]);
    assert!(page.contains("50 others") && page.contains("json has the tasks past"), "{page}");
}
