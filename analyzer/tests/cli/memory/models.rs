//! Models whose mappings do not have a model's name: links into a cache, and ONNX external data.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::MIB;
use super::fake_procfs::record;
use crate::harness::Scratch;

/// An ONNX graph with one tensor of 2^22 bytes in the file `location`.
fn graph_with_external_data(location: &str) -> Vec<u8> {
    let nest = |key: u8, bytes: &[u8]| [&[key, bytes.len() as u8], bytes].concat();
    let entry = nest(0x6a, &[nest(0x0a, b"location"), nest(0x12, location.as_bytes())].concat());
    let tensor = [vec![0x08, 0x80, 0x80, 0x80, 0x02, 0x10, 2, 0x70, 1], entry].concat();
    nest(0x3a, &nest(0x2a, &tensor))
}

/// Stores a blob, links to it as a Hugging Face cache does, and returns the blob's real path.
fn add_to_cache(scratch: &Scratch, name: &str, hash: &str, contents: &[u8]) -> String {
    let blob = scratch.write(&format!("blobs/{hash}"), contents);
    std::fs::create_dir_all(scratch.path("snapshots/rev")).unwrap();
    symlink(format!("../../blobs/{hash}"), scratch.path("snapshots/rev").join(name)).unwrap();
    blob.canonicalize().unwrap().to_str().unwrap().to_owned()
}

fn model_and_files_rss(memory: &Value) -> Value {
    let classes = ["model", "files"];
    let in_reading = json!(classes.map(|class| &memory["classes"][class]["rss_bytes"]));
    let of_process = classes.map(|class| &memory["processes"][0]["classes"][class]["rss_bytes"]);
    let over_run = classes.map(|class| &memory["run"]["classes"][class]["peak_rss_bytes"]);
    assert_eq!([json!(of_process), json!(over_run)], [in_reading.clone(), in_reading.clone()]);
    in_reading
}

#[test]
fn a_blob_is_a_model_if_a_link_with_a_models_name_points_to_it() {
    let scratch = Scratch::new();
    let weights = add_to_cache(&scratch, "model.safetensors", "9f86", b"");
    let vocabulary = add_to_cache(&scratch, "vocabulary.bin", "53aa", b"");
    let mappings = [(weights.as_bytes(), 8192, 4096), (vocabulary.as_bytes(), 1024, 1024)];

    record(&scratch, &mappings, &[]);
    assert_eq!(model_and_files_rss(&scratch.memory("json", &[])), json!([4 * MIB, MIB]));
    record(&scratch, &mappings, &["--model", "snapshots/rev"]);
    assert_eq!(model_and_files_rss(&scratch.memory("json", &[])), json!([5 * MIB, 0]));
}

#[test]
fn external_data_in_a_cache_is_resident_and_another_model_is_not_added() {
    let scratch = Scratch::new();
    add_to_cache(&scratch, "model.onnx", "bb22", &graph_with_external_data("model.onnx_data"));
    let data = add_to_cache(&scratch, "model.onnx_data", "aa11", &vec![0; 4 << 20]);
    record(&scratch, &[(data.as_bytes(), 3072, 2048), (b"/opt/yolo.rknn", 1024, 1024)], &[]);
    let memory = scratch.memory("json", &["--model", "snapshots/rev/model.onnx"]);
    assert_eq!(model_and_files_rss(&memory), json!([3 * MIB, 0]));
    assert_eq!(memory["model"]["mapped_as"], json!([data]));
    assert_eq!(memory["model"]["resident_bytes"], 2 * MIB);
}

#[test]
fn external_data_of_any_name_is_found_through_its_graph() {
    let scratch = Scratch::new();
    scratch.write("decoder/model.onnx", graph_with_external_data("weights.bin"));
    scratch.write("decoder/weights.bin", vec![0; 4 << 20]);
    let mappings: [(&[u8], _, _); 2] =
        [(b"/m/decoder/weights.bin", 3072, 3072), (b"/m/encoder/weights.bin", 1024, 1024)];
    record(&scratch, &mappings, &[]);
    assert_eq!(model_and_files_rss(&scratch.memory("json", &[])), json!([0, 4 * MIB]));
    let memory = scratch.memory("json", &["--model", "decoder/model.onnx"]);
    assert_eq!(model_and_files_rss(&memory), json!([3 * MIB, MIB]));
    assert_eq!(memory["model"]["resident_bytes"], 3 * MIB);
}
