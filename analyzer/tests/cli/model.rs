//! `tacho model`

use std::fs::{self, File};

use serde_json::{Value, json};

use crate::harness::{Run, Scratch, fixture};

const SAMPLES: [&str; 4] = ["synthetic.l3r", "tiny.gguf", "tiny.onnx", "tiny.safetensors"];

fn sample(name: &str) -> Vec<u8> {
    fs::read(fixture(&format!("models/{name}"))).unwrap()
}

fn expected(name: &str) -> Value {
    serde_json::from_slice(&sample(&format!("{name}.expected.json"))).unwrap()
}

fn model(name: &str, contents: &[u8], format: &str) -> Run {
    let scratch = Scratch::new();
    scratch.write(name, contents);
    scratch.tacho(&["model", name, "--format", format])
}

fn normalized_lines(text: &str) -> Vec<String> {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn results_do_not_depend_on_the_file_name() {
    for name in &SAMPLES[1..] {
        for saved_as in [name, "3f9a1c"] {
            assert_eq!(model(saved_as, &sample(name), "json").json(), expected(name), "{name}");
        }
    }
}

#[test]
fn l3r_tensors_are_grouped_by_type_and_role() {
    let l3r = sample("synthetic.l3r");
    assert_eq!(model("M.L3R", &l3r, "audit-json").json(), expected("synthetic.l3r"));
    let dtypes = json!({
        "dtype1": {"tensors": 2, "bytes": 5120, "roles": {"role0": {"tensors": 2, "bytes": 5120}}},
        "dtype3": {"tensors": 1, "bytes": 8192, "roles": {"role2": {"tensors": 1, "bytes": 8192}}},
    });
    assert_eq!(model("m.l3r", &l3r, "json").json(), json!({"file_bytes": 14048, "dtypes": dtypes}));
    assert_eq!(
        normalized_lines(&model("m.l3r", &l3r, "text").exits(0).stdout)[2..],
        [
            "Type Role Tensors Bytes Size Share",
            "dtype3 role2 1 8,192 8.00 KiB 62%",
            "dtype1 role0 2 5,120 5.00 KiB 38%",
            "Total 3 13,312 13.0 KiB 100%",
            "",
            "The other 736 B of the file: headers, metadata and padding.",
        ]
    );
}

#[test]
fn audit_json_groups_other_formats_by_type() {
    let mib = |bytes: f64| bytes / 1048576.0;
    let by_type = json!({"FLOAT": mib(4096.0), "INT64": mib(24.0)});
    assert_eq!(
        model("m.onnx", &sample("tiny.onnx"), "audit-json").json(),
        json!({"model_mib": by_type, "model_file_mib": mib(4138.0)})
    );
}

#[test]
fn proprietary_formats_report_only_their_size() {
    for name in ["m.rknn", "m.rkllm"] {
        let contents = [7; 2048];
        let text = model(name, &contents, "text").exits(0).stdout;
        assert!(text.contains("2.00 KiB") && text.contains("no public tensor layout"), "{text}");
        let size_alone = json!({"file_bytes": 2048, "dtypes": null});
        assert_eq!(model(name, &contents, "json").json(), size_alone);
    }
}

#[test]
fn weights_are_not_read() {
    // The file is sparse, and reading all of it would take many minutes.
    let bytes = 1u64 << 40;
    let header = json!({"w": {"dtype": "\u{1b}[2J", "data_offsets": [0, bytes]}}).to_string();
    let scratch = Scratch::new();
    let path = scratch.write("m", [&header.len().to_le_bytes(), header.as_bytes()].concat());
    let file = File::options().write(true).open(path).unwrap();
    file.set_len(8 + header.len() as u64 + bytes).unwrap();
    let lines = normalized_lines(&scratch.tacho(&["model", "m"]).exits(0).stdout);
    assert_eq!(lines[3], r"\u{1b}[2J 1 1,099,511,627,776 1.00 TiB 100%");
}

#[test]
fn external_data_is_counted_and_checked() {
    let nested_field = |key: u8, bytes: &[u8]| [&[key, bytes.len() as u8], bytes].concat();
    let entry = |key: &[u8], value: &[u8]| {
        nested_field(0x6a, &[nested_field(0x0a, key), nested_field(0x12, value)].concat())
    };
    // The tensor has 100 floats in an external file.
    let head = vec![0x08, 100, 0x10, 1, 0x70, 1];
    let tensor = [head, entry(b"location", b"weights"), entry(b"offset", b"50")].concat();
    let onnx = nested_field(0x3a, &nested_field(0x2a, &tensor));
    let scratch = Scratch::new();
    scratch.write("net/m.onnx", &onnx);
    let run = || scratch.tacho(&["model", "net/m.onnx", "--format", "json"]);
    let dtypes = json!({"FLOAT": {"tensors": 1, "bytes": 400}});
    let expected = json!({"file_bytes": onnx.len(), "external_bytes": 400, "dtypes": dtypes});

    let absent = run();
    assert!(absent.stderr.contains("warning") && absent.stderr.contains("net/weights"));
    assert_eq!(absent.json(), expected);

    scratch.write("net/weights", [0; 449]);
    run().fails_with(&["byte 450 of net/weights", "ends at byte 449"]);

    scratch.write("net/weights", [0; 450]);
    let whole = run();
    assert_eq!(whole.stderr, "");
    assert_eq!(whole.json(), expected);
}

#[test]
fn truncated_files_are_rejected() {
    for name in SAMPLES {
        let whole = sample(name);
        model(name, &[], "json").fails_with(&[name, "empty"]);
        for bytes in [1, 7, 23, 100, 300, 600, whole.len() / 2, whole.len() - 40] {
            model(name, &whole[..bytes], "json").fails_with(&[name, "byte"]);
        }
    }
}

#[test]
fn impossible_numbers_are_rejected_with_their_offset() {
    let cases: [(&str, usize, u64, &[&str]); 8] = [
        ("synthetic.l3r", 20, 4_000_000_000, &["byte 20", "4000000000 entries"]),
        ("synthetic.l3r", 32, u64::MAX, &["offset at byte 32"]),
        ("synthetic.l3r", 32, 0, &["offset at byte 32"]),
        ("synthetic.l3r", 256 + 160 + 56, u64::MAX, &["entry 2 at byte 416"]),
        ("tiny.gguf", 8, 4_000_000_000, &["byte 8", "4000000000 tensors"]),
        ("tiny.gguf", 16, u64::MAX, &["byte 16", "metadata keys"]),
        ("tiny.gguf", 24, 4_000_000_000, &["byte 24"]),
        ("tiny.safetensors", 0, 4_000_000_000, &["byte 0", "4000000000 bytes"]),
    ];
    for (name, at, number, phrases) in cases {
        let mut contents = sample(name);
        contents[at..at + 8].copy_from_slice(&number.to_le_bytes());
        model(name, &contents, "json").fails_with(phrases);
    }
}

#[test]
fn other_kinds_of_file_are_rejected() {
    for name in SAMPLES {
        for contents in ["<html>Not found</html>\n".repeat(50), "\0".repeat(999)] {
            model(name, contents.as_bytes(), "json").fails_with(&[name, "byte"]);
        }
    }
    model("notes.txt", b"hello", "json").fails_with(&["notes.txt", "none of GGUF"]);
    let pointer = b"version https://git-lfs.github.com/spec/v1\n";
    model("m.rknn", pointer, "json").fails_with(&["git lfs pull"]);
    Scratch::new().tacho(&["model", "."]).fails_with(&["not a regular file"]);
}

#[test]
fn a_constant_with_an_external_length_of_zero_is_sized_by_its_shape() {
    let nested_field = |key: u8, bytes: &[u8]| [&[key, bytes.len() as u8], bytes].concat();
    let entry = |key: &[u8], value: &[u8]| {
        nested_field(0x6a, &[nested_field(0x0a, key), nested_field(0x12, value)].concat())
    };
    // The tensor has 100 floats in an external file.
    let head = vec![0x08, 100, 0x10, 1, 0x70, 1];
    let tensor = [head, entry(b"location", b"weights"), entry(b"length", b"0")].concat();
    let node = [nested_field(0x22, b"Constant"), nested_field(0x2a, &nested_field(0x2a, &tensor))]
        .concat();
    let found = model("m.onnx", &nested_field(0x3a, &nested_field(0x0a, &node)), "json").json();
    assert_eq!(found["dtypes"], json!({"FLOAT": {"tensors": 1, "bytes": 400}}));
    assert_eq!(found["external_bytes"], 400);
}

#[test]
fn a_part_of_a_split_model_is_identified() {
    let gguf = |index: u16, count: u16| {
        let mut bytes = [&b"GGUF\x03\0\0\0"[..], &0u64.to_le_bytes(), &2u64.to_le_bytes()].concat();
        for (key, value) in [("split.no", index), ("split.count", count)] {
            let length = (key.len() as u64).to_le_bytes();
            bytes.extend([&length, key.as_bytes(), &[2, 0, 0, 0], &value.to_le_bytes()].concat());
        }
        bytes
    };
    let text = model("m.gguf", &gguf(0, 2), "text").exits(0).stdout;
    assert!(text.starts_with("GGUF model, part 1 of 2, "), "{text}");
    assert_eq!(
        model("m.gguf", &gguf(2, 3), "json").json()["part"],
        json!({"number": 3, "count": 3})
    );
    assert_eq!(model("merged.gguf", &gguf(0, 0), "json").json().get("part"), None);

    let shard = model("model-00002-of-00004.safetensors", &sample("tiny.safetensors"), "json");
    assert_eq!(shard.json()["part"], json!({"number": 2, "count": 4}));
    model("model.safetensors.index.json", b"{}", "json").fails_with(&["index of a split model"]);
}
