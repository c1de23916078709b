//! Fuzz targets. Each writes a bad file and runs whole commands on it.

mod capture;
#[path = "../../../fuzz/mod.rs"]
mod engine;

use std::fs;

use clap::Parser;

use self::engine::{Dice, fixture};
use crate::commands::Cli;
use crate::messages;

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
            "plot bad.tacho --threads",
            "report bad.tacho -o -",
            "export bad.tacho -o tables --format csv",
            "batch bad.tacho -o set",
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
fn heaps() {
    // Address, type, size and references: two roots, the marker, and a cycle below them.
    let records: [&[i64]; 6] = [
        &[0x1000, 1, 32, 0x3000, 0x4000],
        &[0x2000, 2, 4096, 0x4000],
        &[0, 0, 0],
        &[0x3000, 3, 64, 0x5000],
        &[0x4000, 2, 16],
        &[0x5000, 1, 24, 0x3000, 0x1000],
    ];
    let words = records.iter().flat_map(|record| record.iter().chain(&[-1]));
    let dump = |width| words.clone().flat_map(|w| w.to_le_bytes()[..width].to_vec()).collect();
    let seeds: [Vec<u8>; 4] = [dump(8), dump(4), seed("fuzz/heaptrack"), seed("fuzz/massif")];
    let types = seed("fuzz/typeids.txt");
    engine::run("heaps", 400, |dice| {
        let good = dice.pick(&seeds);
        let (bad, types) = match dice.below(8) {
            0 => (good.clone(), dice.mutate(&types)),
            _ => (dice.mutate(good), types.clone()),
        };
        for (name, bytes) in [("good", good), ("bad", &bad), ("typeids.txt", &types)] {
            fs::write(name, bytes).unwrap();
        }
        let lines = [
            "heap bad --sizes --plot .",
            "heap bad --retained",
            "heap bad --baseline good",
            "heap good --baseline bad --format json",
        ];
        one_of(dice, &lines)
    });
}

#[test]
fn models() {
    let names = ["tiny.gguf", "tiny.onnx", "tiny.safetensors", "synthetic.l3r"];
    let seeds = names.map(|name| (name, seed(&format!("models/{name}"))));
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
        fs::write(name, bad).unwrap();
        tacho(["model", name, "--format", *dice.pick(&["text", "json", "audit-json"])])
    });
}

#[test]
fn allocs() {
    let seeds = ["allocs/grouped.json", "allocs/timeOrdered.json"].map(seed);
    engine::run("allocs", 200, |dice| {
        let good = dice.pick(&seeds);
        fs::write("bad", dice.mutate(good)).unwrap();
        let lines = [
            "allocs bad",
            "allocs bad --pack -f minTemp",
            "allocs bad --format text",
            "allocs bad --format text -f nAlloc",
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
