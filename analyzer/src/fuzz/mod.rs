//! Fuzz targets. Each writes a corrupted file and runs whole commands on it.

mod capture;
#[path = "../../../fixtures/fuzz/harness/mod.rs"]
mod harness;
mod seeds;

use std::fs;
use std::io::Read;

use clap::Parser;
use flate2::Compression;
use flate2::read::GzEncoder;

use self::harness::{InputGenerator, fixture};
use crate::cli::{Cli, messages};

/// Runs a command, and returns whether it accepted its input.
fn tacho<'a>(words: impl IntoIterator<Item = &'a str>) -> bool {
    let command = Cli::try_parse_from(["tacho"].into_iter().chain(words));
    command.is_ok_and(|command| command.run().inspect_err(messages::error).is_ok())
}

/// Runs one of `lines`, which must all be valid command lines.
fn run_one_of(generator: &mut InputGenerator, lines: &[&str]) -> bool {
    let line = generator.pick(lines);
    fs::write("command", line).unwrap();
    let command = Cli::try_parse_from(["tacho"].into_iter().chain(line.split(' '))).unwrap();
    command.run().inspect_err(messages::error).is_ok()
}

fn read_fixture(name: &str) -> Vec<u8> {
    fs::read(fixture(name)).unwrap()
}

/// Returns a mutation of `good`. Some results are compressed, before or after the mutation.
fn corrupt(generator: &mut InputGenerator, good: &[u8]) -> Vec<u8> {
    let compress: fn(&[u8]) -> Vec<u8> = match generator.below(12) {
        0 => |bytes| zstd::encode_all(bytes, 1).unwrap(),
        1 => |bytes| {
            let mut compressed = Vec::new();
            GzEncoder::new(bytes, Compression::fast()).read_to_end(&mut compressed).unwrap();
            compressed
        },
        _ => return generator.mutate(good),
    };
    if generator.one_in(2) {
        compress(&generator.mutate(good))
    } else {
        generator.mutate(&compress(good))
    }
}

#[test]
fn captures() {
    let segments = capture::segments(&read_fixture("captures/simulated-rk3588.tacho"));
    harness::run("captures", 40, |generator| {
        fs::write("bad.tacho", capture::with_extreme_values(generator, &segments)).unwrap();
        fs::copy(fixture("captures/v1.tacho"), "good.tacho").unwrap();
        let lines = [
            "summary bad.tacho",
            "summary bad.tacho --format json",
            "summary bad.tacho --format markdown --from 1s --to 100s",
            "summary bad.tacho --phase decode",
            "summary bad.tacho --format sample-json",
            "memory bad.tacho",
            "memory bad.tacho --at peak --format audit-json",
            "trace bad.tacho -o -",
            "trace bad.tacho -o trace.json.gz --phase decode",
            "plot bad.tacho --threads",
            "plot bad.tacho --phase decode",
            "report bad.tacho -o -",
            "report bad.tacho good.tacho -o - --from 1s",
            "export bad.tacho -o tables",
            "export bad.tacho -o tables --format csv",
            "export bad.tacho -o tables --format jsonl --phase decode",
            "batch bad.tacho -o set",
            "stats . --by day --latency decode",
            "batch . -o set --with trace,report --group-by commit",
            "diff good.tacho bad.tacho --all",
            "check bad.tacho --baseline bad.tacho --max-increase cpu.total_s=5% --junit -",
        ];
        run_one_of(generator, &lines)
    });
}

#[test]
fn chunks() {
    let whole = read_fixture("captures/v1.tacho");
    harness::run("chunks", 300, |generator| {
        fs::write("bad.tacho", capture::corrupt_chunk(generator, &whole)).unwrap();
        run_one_of(generator, &["verify bad.tacho", "summary bad.tacho", "trace bad.tacho -o -"])
    });
}

const STACK_COMMANDS: [&str; 11] = [
    "verify bad.tacho",
    "summary bad.tacho",
    "profile bad.tacho --lines",
    "profile bad.tacho --wall",
    "profile bad.tacho --wall --format svg --from 1s",
    "profile bad.tacho --native --format folded --process 2410",
    "profile bad.tacho --baseline good.tacho --format svg",
    "trace bad.tacho -o -",
    "report bad.tacho -o -",
    "export bad.tacho -o tables",
    "diff good.tacho bad.tacho",
];

#[test]
fn stack_records() {
    let whole = read_fixture("captures/v1-stacks.tacho");
    harness::run("stack_records", 300, |generator| {
        fs::write("bad.tacho", capture::corrupt_chunk(generator, &whole)).unwrap();
        fs::write("good.tacho", &whole).unwrap();
        run_one_of(generator, &STACK_COMMANDS)
    });
}

#[test]
fn waits() {
    let segments = capture::segments(&read_fixture("fuzz/waits.tacho"));
    harness::run("waits", 60, |generator| {
        fs::write("bad.tacho", capture::with_extreme_values(generator, &segments)).unwrap();
        fs::copy(fixture("fuzz/waits.tacho"), "good.tacho").unwrap();
        run_one_of(generator, &STACK_COMMANDS)
    });
}

#[test]
fn states() {
    let capture = read_fixture("captures/v1.tacho");
    harness::run("states", 20, |generator| {
        fs::write("run.tacho", &capture).unwrap();
        assert!(run_one_of(
            generator,
            &["batch run.tacho -o set", "batch run.tacho -o set --with trace"]
        ));
        let state = fs::read_dir("set/state").unwrap().next().unwrap().unwrap().path();
        fs::write(&state, generator.mutate(&fs::read(&state).unwrap())).unwrap();
        fs::write("other.tacho", "").unwrap();
        let lines = [
            "batch --index-only -o set",
            "batch run.tacho -o set",
            "batch other.tacho -o set",
            "stats set",
        ];
        run_one_of(generator, &lines)
    });
}

#[test]
fn heaps() {
    let seeds = [
        seeds::pypy_dump(8),
        seeds::pypy_dump(4),
        seeds::scattered_pypy_dump(),
        read_fixture("fuzz/heaptrack"),
        read_fixture("fuzz/heaptrack-v2"),
        read_fixture("fuzz/massif"),
    ];
    let types = read_fixture("fuzz/typeids.txt");
    harness::run("heaps", 400, |generator| {
        let good = generator.pick(&seeds);
        let (bad, bad_types) = match generator.below(8) {
            0 => (good.clone(), corrupt(generator, &types)),
            _ => (corrupt(generator, good), types.clone()),
        };
        fs::create_dir("old").unwrap();
        for (name, bytes) in [
            ("old/good", good),
            ("old/typeids.txt", &types),
            ("bad", &bad),
            ("typeids.txt", &bad_types),
        ] {
            fs::write(name, bytes).unwrap();
        }
        let lines = [
            "heap bad",
            "heap bad typeids.txt --top 1",
            "heap bad --sizes --plot .",
            "heap bad --retained",
            "heap bad --retained --format json",
            "heap bad --baseline old/good",
            "heap old/good --baseline bad --top 0",
            "heap old/good --baseline bad --format json",
        ];
        run_one_of(generator, &lines)
    });
}

#[test]
fn models() {
    let names = ["tiny.gguf", "tiny.onnx", "tiny.safetensors", "synthetic.l3r"];
    let mut seeds = names.map(|name| (name, read_fixture(&format!("models/{name}")))).to_vec();
    seeds.extend([
        ("staged.gguf", seeds::gguf()),
        ("staged.onnx", seeds::onnx()),
        ("staged.tflite", b"\x1c\0\0\0TFL3 and its tables".to_vec()),
    ]);
    harness::run("models", 600, |generator| {
        let (name, good) = generator.pick(&seeds);
        let bad = match good.split_first_chunk() {
            // The header is text, and the length before it must stay correct.
            Some((length, rest)) if name.ends_with("safetensors") && !generator.one_in(4) => {
                let (header, weights) = rest.split_at(u64::from_le_bytes(*length) as usize);
                let header = generator.mutate(header);
                [&(header.len() as u64).to_le_bytes(), &header[..], weights].concat()
            }
            _ => generator.mutate(good),
        };
        // Without an extension, the format must be detected from the content.
        let name = if generator.one_in(8) { "blob" } else { name };
        fs::write(name, bad).unwrap();
        fs::write(seeds::EXTERNAL_DATA, [0; 64]).unwrap();
        tacho(["model", name, "--format", *generator.pick(&["text", "json", "audit-json"])])
    });
}

#[test]
fn allocs() {
    let seeds =
        ["allocs/grouped.json", "allocs/timeOrdered.json", "fuzz/allocs.json"].map(read_fixture);
    harness::run("allocs", 200, |generator| {
        let good = generator.pick(&seeds);
        fs::write("bad", corrupt(generator, good)).unwrap();
        let lines = [
            "allocs bad",
            "allocs bad --pack -f minTemp -o trace.json.gz",
            "allocs bad --format text",
            "allocs bad --format text -f nAlloc --top 1",
        ];
        run_one_of(generator, &lines)
    });
}

#[test]
fn budgets() {
    let budget = read_fixture("fuzz/budget.toml");
    let limits = ["cpu.total_s=1.5min", "npu.cores[0].mean_pct=10%", r#"threads."a.b".count=3"#];
    harness::run("budgets", 300, |generator| {
        fs::copy(fixture("captures/v1.tacho"), "run.tacho").unwrap();
        let (option, value) = if generator.one_in(2) {
            fs::write("budget.toml", generator.mutate(&budget)).unwrap();
            ("--budget", b"budget.toml".to_vec())
        } else {
            let (option, good) = match generator.below(5) {
                0 => ("--from", "1.5s"),
                _ => (*generator.pick(&["--max", "--max-increase"]), *generator.pick(&limits)),
            };
            (option, generator.mutate(good.as_bytes()))
        };
        let option = format!("{option}={}", String::from_utf8_lossy(&value));
        fs::write("option", &option).unwrap();
        tacho("check run.tacho --baseline run.tacho --forbid killed".split(' ').chain([&*option]))
    });
}
