//! Fuzz targets. Each writes a bad file and runs whole commands on it.

mod capture;
#[path = "../../../fuzz/mod.rs"]
mod engine;
mod seeds;

use std::fs;
use std::io::Read;

use clap::Parser;
use flate2::Compression;
use flate2::read::GzEncoder;

use self::engine::{Dice, fixture};
use crate::cli::{Cli, messages};

/// Says whether the command accepted its input.
fn tacho<'a>(words: impl IntoIterator<Item = &'a str>) -> bool {
    let command = Cli::try_parse_from(["tacho"].into_iter().chain(words));
    command.is_ok_and(|command| command.run().inspect_err(messages::error).is_ok())
}

/// Runs one of `lines`, which must all be good usage.
fn one_of(dice: &mut Dice, lines: &[&str]) -> bool {
    let line = dice.pick(lines);
    fs::write("command", line).unwrap();
    let command = Cli::try_parse_from(["tacho"].into_iter().chain(line.split(' '))).unwrap();
    command.run().inspect_err(messages::error).is_ok()
}

fn seed(name: &str) -> Vec<u8> {
    fs::read(fixture(name)).unwrap()
}

/// A mutation of `good`. Now and then it is packed, and then the packing may be what is spoiled.
fn spoiled(dice: &mut Dice, good: &[u8]) -> Vec<u8> {
    let pack: fn(&[u8]) -> Vec<u8> = match dice.below(12) {
        0 => |bytes| zstd::encode_all(bytes, 1).unwrap(),
        1 => |bytes| {
            let mut packed = Vec::new();
            GzEncoder::new(bytes, Compression::fast()).read_to_end(&mut packed).unwrap();
            packed
        },
        _ => return dice.mutate(good),
    };
    if dice.one_in(2) { pack(&dice.mutate(good)) } else { dice.mutate(&pack(good)) }
}

#[test]
fn captures() {
    let segments = capture::segments(&seed("captures/simulated-rk3588.tacho"));
    engine::run("captures", 40, |dice| {
        fs::write("bad.tacho", capture::absurd(dice, &segments)).unwrap();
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
            "batch . -o set --with trace,report --group-by commit",
            "diff good.tacho bad.tacho --all",
            "check bad.tacho --baseline bad.tacho --max-increase cpu.total_s=5% --junit -",
        ];
        one_of(dice, &lines)
    });
}

#[test]
fn chunks() {
    let whole = seed("captures/v1.tacho");
    engine::run("chunks", 300, |dice| {
        fs::write("bad.tacho", capture::resealed(dice, &whole)).unwrap();
        one_of(dice, &["verify bad.tacho", "summary bad.tacho", "trace bad.tacho -o -"])
    });
}

#[test]
fn states() {
    let capture = seed("captures/v1.tacho");
    engine::run("states", 20, |dice| {
        fs::write("run.tacho", &capture).unwrap();
        assert!(one_of(dice, &["batch run.tacho -o set", "batch run.tacho -o set --with trace"]));
        let state = fs::read_dir("set/state").unwrap().next().unwrap().unwrap().path();
        fs::write(&state, dice.mutate(&fs::read(&state).unwrap())).unwrap();
        fs::write("other.tacho", "").unwrap();
        let lines =
            ["batch --index-only -o set", "batch run.tacho -o set", "batch other.tacho -o set"];
        one_of(dice, &lines)
    });
}

#[test]
fn heaps() {
    let seeds = [
        seeds::pypy_dump(8),
        seeds::pypy_dump(4),
        seeds::scattered_pypy_dump(),
        seed("fuzz/heaptrack"),
        seed("fuzz/heaptrack-v2"),
        seed("fuzz/massif"),
    ];
    let types = seed("fuzz/typeids.txt");
    engine::run("heaps", 400, |dice| {
        let good = dice.pick(&seeds);
        let (bad, bad_types) = match dice.below(8) {
            0 => (good.clone(), spoiled(dice, &types)),
            _ => (spoiled(dice, good), types.clone()),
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
        one_of(dice, &lines)
    });
}

#[test]
fn models() {
    let names = ["tiny.gguf", "tiny.onnx", "tiny.safetensors", "synthetic.l3r"];
    let mut seeds = names.map(|name| (name, seed(&format!("models/{name}")))).to_vec();
    seeds.extend([
        ("staged.gguf", seeds::gguf()),
        ("staged.onnx", seeds::onnx()),
        ("staged.tflite", b"\x1c\0\0\0TFL3 and its tables".to_vec()),
    ]);
    engine::run("models", 600, |dice| {
        let (name, good) = dice.pick(&seeds);
        let bad = match good.split_first_chunk() {
            // Its header is text, behind a length that must stay true.
            Some((length, rest)) if name.ends_with("safetensors") && !dice.one_in(4) => {
                let (header, weights) = rest.split_at(u64::from_le_bytes(*length) as usize);
                let header = dice.mutate(header);
                [&(header.len() as u64).to_le_bytes(), &header[..], weights].concat()
            }
            _ => dice.mutate(good),
        };
        // Without an ending, only its content tells its format.
        let name = if dice.one_in(8) { "blob" } else { name };
        fs::write(name, bad).unwrap();
        fs::write(seeds::EXTERNAL_DATA, [0; 64]).unwrap();
        tacho(["model", name, "--format", *dice.pick(&["text", "json", "audit-json"])])
    });
}

#[test]
fn allocs() {
    let seeds = ["allocs/grouped.json", "allocs/timeOrdered.json", "fuzz/allocs.json"].map(seed);
    engine::run("allocs", 200, |dice| {
        let good = dice.pick(&seeds);
        fs::write("bad", spoiled(dice, good)).unwrap();
        let lines = [
            "allocs bad",
            "allocs bad --pack -f minTemp -o trace.json.gz",
            "allocs bad --format text",
            "allocs bad --format text -f nAlloc --top 1",
        ];
        one_of(dice, &lines)
    });
}

#[test]
fn budgets() {
    let budget = seed("fuzz/budget.toml");
    let limits = ["cpu.total_s=1.5min", "npu.cores[0].mean_pct=10%", r#"threads."a.b".count=3"#];
    engine::run("budgets", 300, |dice| {
        fs::copy(fixture("captures/v1.tacho"), "run.tacho").unwrap();
        let (option, value) = if dice.one_in(2) {
            fs::write("budget.toml", dice.mutate(&budget)).unwrap();
            ("--budget", b"budget.toml".to_vec())
        } else {
            let (option, good) = match dice.below(5) {
                0 => ("--from", "1.5s"),
                _ => (*dice.pick(&["--max", "--max-increase"]), *dice.pick(&limits)),
            };
            (option, dice.mutate(good.as_bytes()))
        };
        let option = format!("{option}={}", String::from_utf8_lossy(&value));
        fs::write("option", &option).unwrap();
        tacho("check run.tacho --baseline run.tacho --forbid killed".split(' ').chain([&*option]))
    });
}
