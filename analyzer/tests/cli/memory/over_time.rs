//! Tests which reading is shown, in a scripted capture of five minutes and several segments.
//!
//! The root is read every 10 s from 5 s on, and its heap is as many MiB as the time in seconds.
//! It exits at 290 s. A child lives from 100 s to 130 s, and is read once, at 101 s, with 500 MiB
//! of anonymous memory. PSS is always half of RSS.

use serde_json::json;
use tachograph_schema::{EntityId, GroupId, Writer};

use super::MIB;
use crate::harness::{Scratch, assert_near};
use crate::scripted::{START_US, about};

/// A process whose memory is of this class is a child of the root.
const FORKED: &str = "stack";

struct Process {
    id: EntityId,
    class: &'static str,
    /// The process's `maps` and `map_class` entities.
    read: Option<[EntityId; 2]>,
    readings: i64,
}

impl Process {
    fn new(writer: &mut Writer, pid: i64, class: &'static str, now_us: i64) -> Self {
        let about = about!(pid = pid, name = class, root = i64::from(pid == 1));
        // In `sampled_tree` the root comes just after the tree.
        let parent = (class == FORKED).then_some(EntityId(2));
        Process {
            id: writer.entity("process", parent, Some(now_us), about),
            class,
            read: None,
            readings: 0,
        }
    }

    /// As in the recorder, a reading is stored a little after its time.
    fn read(&mut self, writer: &mut Writer, group: GroupId, time_us: i64, mib: i64) {
        writer.sample(group, time_us);
        let [maps, class] = *self.read.get_or_insert_with(|| {
            let about = about!(class = self.class, audit_class = "anonymous");
            [("maps", about!()), ("map_class", about)]
                .map(|(kind, about)| writer.entity(kind, Some(self.id), Some(time_us), about))
        });
        self.readings += 1;
        let readings = writer.counter(group, maps, "readings", "count");
        writer.set(readings, self.readings);
        for (metric, unit, value) in
            [("rss", "kib", mib << 10), ("pss", "kib", mib << 9), ("mappings", "count", 1)]
        {
            let series = writer.gauge(group, class, metric, unit);
            writer.set(series, value);
        }
    }

    fn end(&self, writer: &mut Writer, now_us: i64) {
        self.read.into_iter().flatten().chain([self.id]).for_each(|id| writer.end(id, now_us));
    }
}

fn scripted() -> Scratch {
    let mut writer = Writer::new(1, START_US, about!(mode = "attach")).unwrap();
    let (tasks, maps) = (writer.group("tasks", Some(1_000_000)), writer.group("maps", None));
    writer.entity("tree", None, None, about!());
    let (mut root, mut child) = (Process::new(&mut writer, 1, "heap", START_US), None);
    let mut bytes = Vec::new();
    for second in 0..=300 {
        let now_us = START_US + second * 1_000_000;
        writer.sample(tasks, now_us);
        match second {
            100 => child = Some(Process::new(&mut writer, 2, "anonymous", now_us)),
            102 => child.as_mut().unwrap().read(&mut writer, maps, now_us - 1_000_000, 500),
            130 => child.as_ref().unwrap().end(&mut writer, now_us),
            290 => root.end(&mut writer, now_us),
            ..290 if second % 10 == 6 => {
                root.read(&mut writer, maps, now_us - 1_000_000, second - 1)
            }
            _ => {}
        }
        let seal = if second == 300 { Writer::finish } else { Writer::seal };
        seal(&mut writer, now_us, &mut bytes).unwrap();
        // This puts some readings in the segment after the one that covers their time.
        if second % 40 == 5 {
            writer.end_segment();
        }
    }
    let scratch = Scratch::new();
    scratch.write("run.tacho", bytes);
    scratch
}

#[test]
fn each_time_option_selects_the_right_reading() {
    let scratch = scripted();
    let cases: [(&[&str], f64, i64, i64); 11] = [
        (&[], 285.0, 285, 0),
        (&["--at", "peak"], 125.0, 125, 500),
        (&["--at", "44.9"], 44.9, 35, 0),
        (&["--at", "45"], 45.0, 45, 0),
        (&["--at", "2m"], 120.0, 115, 500),
        (&["--at", "130"], 130.0, 125, 0),
        (&["--at", "0"], 5.0, 5, 0),
        (&["--at", "299"], 285.0, 285, 0),
        (&["--to", "112"], 105.0, 105, 500),
        (&["--from", "131", "--to", "133"], 131.0, 125, 0),
        (&["--from", "140", "--to", "200", "--at", "PEAK"], 195.0, 195, 0),
    ];
    for (options, time_s, heap, anonymous) in cases {
        let memory = scratch.memory("json", options);
        let rss = |class: &str| memory["classes"][class]["rss_bytes"].clone();
        let found =
            json!([memory["time_s"], rss("heap"), rss("anonymous"), memory["total"]["pss_bytes"]]);
        let expected = json!([time_s, heap * MIB, anonymous * MIB, (heap + anonymous) * MIB / 2]);
        assert_eq!(found, expected, "{options:?}");
    }
    let processes = &scratch.memory("json", &["--at", "120"])["processes"];
    assert_eq!((&processes[0]["read_s"], &processes[1]["read_s"]), (&json!(101.0), &json!(115.0)));
    let audit = scratch.memory("audit-json", &["--at", "peak"]);
    assert_eq!(audit["smaps_mib"]["anonymous"]["Rss"], 125.0);
}

#[test]
fn a_time_without_a_reading_is_refused() {
    let scratch = scripted();
    scratch.tacho(&["memory", "run.tacho", "--at", "301"]).fails_with(&["run.tacho", "300.000 s"]);
    scratch.tacho(&["memory", "run.tacho", "--at", "top"]).fails_with(&["`peak`"]);
    scratch.tacho(&["memory", "run.tacho", "--to", "3"]).fails_with(&["selected time"]);
}

#[test]
fn the_summary_has_the_peak_of_the_sum_and_the_class_that_grows() {
    let scratch = scripted();
    let memory = &scratch.summary("run.tacho", &[])["memory"];
    assert_eq!(memory["peak_pss_bytes"], (125 + 500) * MIB / 2);
    let classes = &memory["classes"];
    let peaks = ["heap", "anonymous", "model"].map(|class| &classes[class]["peak_rss_bytes"]);
    assert_eq!(peaks, [285 * MIB, 500 * MIB, 0]);
    assert_near(&classes["heap"]["growth_bytes_per_s"], MIB as f64, 0.02);
    assert_eq!(classes["anonymous"]["growth_bytes_per_s"], 0);

    let text = scratch.tacho(&["summary", "run.tacho"]).exits(0).stdout;
    assert!(text.contains("anonymous 500 MiB · heap 285 MiB"), "{text}");
    let text = scratch.tacho(&["memory", "run.tacho"]).exits(0).stdout;
    assert!(text.contains("--at peak") && text.contains("iB/s"), "{text}");
}

/// Scripts a minute of a process that is sampled every second, and whose maps are read only at
/// `read_at`.
fn rarely_read(read_at: &[i64], mib: impl Fn(i64) -> i64) -> Scratch {
    let mut writer = Writer::new(1, START_US, about!(mode = "attach")).unwrap();
    let (tasks, maps) = (writer.group("tasks", Some(1_000_000)), writer.group("maps", None));
    let tree = writer.entity("tree", None, None, about!());
    let rss = writer.gauge(tasks, tree, "rss", "kib");
    let mut root = Process::new(&mut writer, 1, "heap", START_US);
    for second in 0..=60 {
        let now_us = START_US + second * 1_000_000;
        writer.sample(tasks, now_us);
        writer.set(rss, mib(second) << 10);
        if read_at.contains(&second) {
            root.read(&mut writer, maps, now_us, mib(second));
        }
    }
    let mut bytes = Vec::new();
    writer.finish(START_US + 60_000_000, &mut bytes).unwrap();
    let scratch = Scratch::new();
    scratch.write("run.tacho", bytes);
    scratch
}

#[test]
fn a_leak_with_few_readings_is_not_reported_as_steady() {
    let trend = |scratch: &Scratch| {
        scratch.memory("json", &[])["run"]["classes"]["heap"]["growth_bytes_per_s"].take()
    };
    let leak = |second| 4000 + 10 * second;
    assert_near(&trend(&rarely_read(&[1, 5, 55], leak)), 10.0 * MIB as f64, 0.01);
    assert_eq!(trend(&rarely_read(&[1, 5], |second| leak(second.min(5)))), 0);

    let only_early = rarely_read(&[1, 5], leak);
    assert_eq!(trend(&only_early), json!(null));
    let text = only_early.tacho(&["memory", "run.tacho"]).exits(0).stdout;
    assert!(text.contains("too rarely") && !text.contains("steady"), "{text}");
}

#[test]
fn a_reading_at_the_instant_of_exit_is_the_last() {
    let mut writer = Writer::new(1, START_US, about!(mode = "attach")).unwrap();
    let (tasks, maps) = (writer.group("tasks", Some(1_000_000)), writer.group("maps", None));
    writer.entity("tree", None, None, about!());
    let mut root = Process::new(&mut writer, 1, "heap", START_US);
    for (second, mib) in [(1, 10), (2, 30)] {
        writer.sample(tasks, START_US + second * 1_000_000);
        root.read(&mut writer, maps, START_US + second * 1_000_000, mib);
    }
    root.end(&mut writer, START_US + 2_000_000);
    let (scratch, mut bytes) = (Scratch::new(), Vec::new());
    writer.finish(START_US + 2_000_000, &mut bytes).unwrap();
    scratch.write("run.tacho", bytes);
    assert_eq!(scratch.summary("run.tacho", &[])["memory"]["peak_pss_bytes"], 15 * MIB);
    for at in [&[][..], &["--at", "2"], &["--at", "peak"]] {
        let memory = scratch.memory("json", at);
        assert_eq!(memory["classes"]["heap"]["rss_bytes"], json!(30 * MIB), "{at:?}");
    }
}

/// A process's class, its RSS in MiB by the second, and the seconds at which its maps are read.
type SampledProcess = (&'static str, fn(i64) -> i64, &'static [i64]);

/// Scripts a minute of processes that are sampled every second.
fn sampled_tree(processes: &[SampledProcess]) -> Scratch {
    let mut writer = Writer::new(1, START_US, about!(mode = "all")).unwrap();
    let (tasks, maps) = (writer.group("tasks", Some(1_000_000)), writer.group("maps", None));
    let tree = writer.entity("tree", None, None, about!());
    let new = |(pid, &(class, ..)): (i64, &SampledProcess)| {
        Process::new(&mut writer, pid, class, START_US)
    };
    let mut members: Vec<_> = (1..).zip(processes).map(new).collect();
    let mut bytes = Vec::new();
    for second in 0..=60 {
        let now_us = START_US + second * 1_000_000;
        writer.sample(tasks, now_us);
        let sizes: Vec<_> = processes.iter().map(|(_, mib, _)| mib(second)).collect();
        let entities = members.iter().map(|member| member.id).chain([tree]);
        for (entity, mib) in entities.zip(sizes.iter().copied().chain([sizes.iter().sum()])) {
            let rss = writer.gauge(tasks, entity, "rss", "kib");
            writer.set(rss, mib << 10);
        }
        for (member, (_, mib, read_at)) in members.iter_mut().zip(processes) {
            if read_at.contains(&second) {
                member.read(&mut writer, maps, now_us, mib(second));
            }
        }
        let seal = if second == 60 { Writer::finish } else { Writer::seal };
        seal(&mut writer, now_us, &mut bytes).unwrap();
        if second % 25 == 24 {
            writer.end_segment();
        }
    }
    let scratch = Scratch::new();
    scratch.write("run.tacho", bytes);
    scratch
}

#[test]
fn a_peak_between_readings_is_shown_by_the_reading_that_has_most_of_it() {
    // The first process has the highest reading, but is small when the second peaks at 40 s.
    let scratch = sampled_tree(&[
        ("heap", |second| if second < 10 { 2100 } else { 100 }, &[5, 12]),
        ("anonymous", |second| (3200 - 300 * (second - 40).abs()).max(0), &[32, 44, 48]),
    ]);
    let memory = scratch.memory("json", &["--at", "peak"]);
    assert_eq!(memory["time_s"], 44.0);
    assert_eq!(memory["classes"]["anonymous"]["rss_bytes"], 2000 * MIB);
    assert_near(&memory["peak_share_pct"], 100.0 * 2100.0 / 3300.0, 1e-6);
    assert_eq!(
        json!([memory["run"]["peak_s"], memory["run"]["peak_reading_s"]]),
        json!([5.0, 44.0])
    );
    let text = scratch.tacho(&["memory", "run.tacho", "--at", "peak"]).exits(0).stdout;
    assert!(text.contains("64% of the peak RSS of 3.22 GiB"), "{text}");
}

#[test]
fn the_pages_that_forked_children_share_are_not_a_peak() {
    let child: fn(i64) -> i64 = |second| if (30..40).contains(&second) { 300 } else { 0 };
    for read_at in [&[][..], &[35]] {
        let scratch = sampled_tree(&[
            ("heap", |second| if second < 10 { 1000 } else { 300 }, &[5, 25]),
            (FORKED, child, read_at),
            (FORKED, child, &[]),
            (FORKED, child, &[]),
            (FORKED, child, &[]),
        ]);
        assert_eq!(scratch.memory("json", &["--at", "peak"])["time_s"], 5.0);
    }
}

#[test]
fn a_sum_of_readings_that_are_out_of_date_is_not_the_peak() {
    // At 30 s the readings add up to 1400 MiB, of which the first 1000 were freed long before.
    let scratch = sampled_tree(&[
        ("heap", |second| if second < 10 { 1000 } else { 1 }, &[5]),
        ("anonymous", |second| if second < 30 { 0 } else { 400 }, &[30]),
    ]);
    let memory = scratch.memory("json", &["--at", "peak"]);
    assert_eq!(json!([memory["time_s"], memory["peak_share_pct"]]), json!([5.0, 100.0]));
}

#[test]
fn models_that_an_earlier_recorder_counted_as_files_are_models() {
    let mut writer = Writer::new(1, START_US, about!(mode = "attach")).unwrap();
    let (tasks, maps) = (writer.group("tasks", Some(1_000_000)), writer.group("maps", None));
    writer.entity("tree", None, None, about!());
    let mut root = Process::new(&mut writer, 1, "files", START_US);
    writer.sample(tasks, START_US);
    root.read(&mut writer, maps, START_US, 31);
    for (name, mib) in [
        ("/m/model.onnx_data", 1),
        ("/m/model.onnx.data (deleted)", 2),
        ("/hub/models--owner--name/blobs/9f86", 4),
        ("/root/.ollama/models/blobs/sha256-9f86", 8),
        ("/hub/datasets--owner--name/blobs/9f86", 16),
    ] {
        let about = about!(class = "files", name = name);
        let mapping = writer.entity("mapping", Some(root.id), Some(START_US), about);
        let rss = writer.gauge(maps, mapping, "rss", "kib");
        writer.set(rss, mib << 10);
    }
    let (scratch, mut bytes) = (Scratch::new(), Vec::new());
    writer.finish(START_US + 1_000_000, &mut bytes).unwrap();
    scratch.write("run.tacho", bytes);
    let (memory, summary) = (scratch.memory("json", &[]), scratch.summary("run.tacho", &[]));
    for (class, mib) in [("model", 15), ("files", 16)] {
        assert_eq!(memory["classes"][class]["rss_bytes"], mib * MIB);
        assert_eq!(summary["memory"]["classes"][class]["peak_rss_bytes"], mib * MIB);
    }
}
