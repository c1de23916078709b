//! Tests mappings that this machine cannot create, by recording a fake /proc.

use serde_json::json;

use super::MIB;
use crate::harness::{Scratch, fixture};

/// Each mapping's name, Size and Rss in KiB. Pss is half of Rss.
const MAPPINGS: [(&[u8], i64, i64); 9] = [
    (b"/opt/my models/tiny.safetensors (deleted)", 8, 4),
    (b"/dev/dri/card1", 512 << 10, 0),
    (b"/dmabuf:npu", 64 << 10, 1024),
    (b"[anon_shmem:ring]", 2048, 2048),
    (b"/dev/shm/frames", 4096, 4096),
    (b"", 16384, 8192),
    (b"[heap]", 1024, 1024),
    (b"/data/caf\xe9 \x1b[2J", 32768, 32768),
    (b"/usr/lib/librknnrt.so.2", 3072, 1024),
];

fn recorded(options: &[&str]) -> Scratch {
    recorded_with(&MAPPINGS, options)
}

fn recorded_with(mappings: &[(&[u8], i64, i64)], options: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    record(&scratch, mappings, options);
    scratch
}

pub fn record(scratch: &Scratch, mappings: &[(&[u8], i64, i64)], options: &[&str]) {
    let mut smaps = Vec::new();
    for &(name, size, rss) in mappings {
        let fields =
            format!("\nSize: {size} kB\nRss: {rss} kB\nPss: {} kB\nNew: 1\nVmFlags:\n", rss / 2);
        smaps.extend([b"7f00-7f01 rw-s 00000000 00:06 12   ", name, fields.as_bytes()].concat());
    }
    scratch.write("proc/10/smaps", smaps);
    scratch.write("proc/10/stat", "10 (app) S 1 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 500 4096 25\n");
    scratch.write("proc/10/status", "VmRSS:\t100 kB\n");
    let common = ["--once", "--force", "--procfs", "proc", "--pid", "10", "-o", "run.tacho"];
    scratch.record(&[&common, options].concat()).exits(0);
}

#[test]
fn one_capture_gives_both_json_formats() {
    let scratch = recorded(&[]);
    let memory = scratch.memory("json", &[]);
    let device = json!({
        "size_bytes": 576 * MIB, "rss_bytes": MIB, "pss_bytes": MIB / 2, "swap_bytes": 0, "mappings": 2,
    });
    assert_eq!(memory["classes"]["device"], device);
    assert_eq!(memory["classes"]["shared"]["rss_bytes"], 6 * MIB);
    assert_eq!(memory["total"]["rss_bytes"], 49 * MIB + 4096);
    assert_eq!(memory["mappings"][0]["name"], "/dev/dri/card1");
    assert_eq!(memory["simulated"], true);

    let audit = scratch.memory("audit-json", &[]);
    let counts = json!({"model": 1, "drm": 1, "anonymous": 3, "libraries_and_other_files": 4});
    assert_eq!(audit["mapping_counts"], counts);
    assert_eq!(audit["smaps_mib"]["drm"]["Size"], 512.0);
    assert_eq!(audit["smaps_mib"]["anonymous"]["Rss"], 11.0);
    assert_eq!(audit["smaps_mib"]["libraries_and_other_files"]["Pss"], 19.0);
    assert_eq!((&audit["status"]["VmHWM"], &audit["simulated"]), (&json!(null), &json!(true)));
}

#[test]
fn the_text_escapes_names_and_explains_the_classes() {
    let text = recorded(&[]).tacho(&["memory", "run.tacho"]).exits(0).stdout;
    for words in ["SIMULATED", "49.0 MiB RSS", "/data/caf\\xe9 ", "thread stacks", "not added"] {
        assert!(text.replace('\n', " ").contains(words), "no {words:?} in:\n{text}");
    }
    assert!(!text.contains('\x1b'));
}

#[test]
fn a_model_file_is_compared_with_its_resident_size() {
    let scratch = recorded(&[]);
    let file = fixture("models/tiny.safetensors");
    let file_bytes = file.metadata().unwrap().len();
    let option = ["--model", file.to_str().unwrap()];
    let model = &scratch.memory("json", &option)["model"];
    assert_eq!(
        (&model["resident_bytes"], &model["file_bytes"]),
        (&json!(4096), &json!(file_bytes))
    );
    crate::harness::assert_near(&model["resident_pct"], 409_600.0 / file_bytes as f64, 1e-6);
    assert!(model["dtypes"].is_object());
    assert_eq!(
        scratch.memory("audit-json", &option)["model_file_mib"],
        file_bytes as f64 / MIB as f64
    );
    scratch.tacho(&["memory", "run.tacho", "--model", "absent.gguf"]).fails_with(&["absent.gguf"]);

    // Under another name it is recognised by its size, and another model is not mistaken for it.
    scratch.write("copy.safetensors", std::fs::read(&file).unwrap());
    scratch.write("other.rknn", [b"RKNN".as_slice(), &[0; 20_000]].concat());
    let resident =
        |file| scratch.memory("json", &["--model", file])["model"]["resident_bytes"].take();
    assert_eq!([resident("copy.safetensors"), resident("other.rknn")], [json!(4096), json!(null)]);
}

#[test]
fn a_model_is_found_through_a_link_and_distinguished_from_one_of_the_same_name() {
    let mappings: [(&[u8], _, _); 5] = [
        (b"/cache/blobs/53aa51", 12, 12),
        (b"/encoder/model.rknn", 20, 16),
        (b"/decoder/model.rknn", 40, 36),
        (b"/cache/blobs/9f86d0", 2052, 1024),
        (b"/usr/lib/locale/C.utf8/LC_CTYPE", 4, 4),
    ];
    let scratch = recorded_with(&mappings, &[]);
    for (name, bytes) in
        [("53aa51", 50_000), ("model.rknn", 20_000), ("large.rknn", 2 << 20), ("small.rknn", 100)]
    {
        scratch.write(name, [b"RKNN".to_vec(), vec![0; bytes]].concat());
    }
    std::os::unix::fs::symlink("53aa51", scratch.path("link.rknn")).unwrap();
    let resident = ["link.rknn", "model.rknn", "large.rknn", "small.rknn"]
        .map(|file| scratch.memory("json", &["--model", file])["model"]["resident_bytes"].take());
    assert_eq!(json!(resident), json!([12 << 10, 16 << 10, MIB, null]));
}

#[test]
fn a_reading_that_later_samples_contradict_is_marked_out_of_date() {
    let scratch = recorded(&[]);
    assert_eq!(scratch.memory("json", &[])["sampled_rss_bytes"], 100 << 10);
    let text = scratch.tacho(&["memory", "run.tacho"]).exits(0).stdout;
    assert!(text.contains("OUT OF DATE: RSS changed to 100 KiB"), "{text}");
}

#[test]
fn a_trace_has_a_counter_for_each_class() {
    let trace = recorded(&[]).tacho(&["trace", "run.tacho", "-o", "-"]).json();
    let events = trace["traceEvents"].as_array().unwrap();
    let mib = |name: &str| {
        let counters = events.iter().filter(|event| event["ph"] == "C" && event["name"] == name);
        counters.map(|counter| counter["args"]["MiB"].as_f64().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(mib("class anonymous rss"), [8.0]);
    assert_eq!(
        (mib("class shared rss"), mib("class shared (anonymous) rss")),
        (vec![4.0], vec![2.0])
    );
    assert_eq!(
        (mib("class device size"), mib("class device (drm) size")),
        (vec![64.0], vec![512.0])
    );
}

#[test]
fn without_maps_there_is_an_error_and_no_zero() {
    let scratch = recorded(&["--no-maps"]);
    scratch.tacho(&["memory", "run.tacho"]).fails_with(&["run.tacho", "--no-maps"]);
    let memory = &scratch.summary("run.tacho", &[])["memory"];
    assert_eq!((&memory["peak_pss_bytes"], &memory["classes"]), (&json!(null), &json!({})));
}

#[test]
fn a_kernel_thread_is_said_to_have_no_address_space() {
    let scratch = Scratch::new();
    let stat = "2 (kthreadd) S 0 0 0 0 -1 2129984 0 0 0 0 0 0 0 0 20 0 1 0 5 0 0\n";
    for (file, text) in [("stat", stat), ("status", "Threads:\t1\n"), ("smaps", "")] {
        scratch.write(&format!("proc/2/{file}"), text);
    }
    for how in ["--once", "--duration=0.3"] {
        scratch.record(&[how, "--force", "--procfs=proc", "--pid=2", "-o", "run.tacho"]).exits(0);
        scratch.tacho(&["memory", "run.tacho"]).fails_with(&["no address space", "kernel threads"]);
    }
}
