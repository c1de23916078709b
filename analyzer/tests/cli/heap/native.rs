//! Results for heaptrack and massif files, compared with those tools' own reports.

use std::fs;
use std::io;

use serde_json::Value;

use super::{assert_drawn, number, run_tool, sample, sum, utf16, with_bom_and_crlf};
use crate::harness::Scratch;

fn with_leaking_program() -> Scratch {
    let scratch = Scratch::new();
    run_tool(&scratch, &["g++", "-O2", "-g", "-o", "leak", &sample("leak.cpp")]);
    scratch
}

/// Profiles the program and returns the output file's name, which depends on how heaptrack was
/// built.
fn heaptrack(scratch: &Scratch, frames: &str) -> String {
    run_tool(scratch, &["heaptrack", "-o", frames, "./leak", frames]);
    let names = ["zst", "gz"].map(|ending| format!("{frames}.{ending}"));
    names.into_iter().find(|name| scratch.path(name).exists()).unwrap()
}

fn massif(scratch: &Scratch, options: &[&str]) -> Value {
    let valgrind = ["valgrind", "-q", "--tool=massif", "--massif-out-file=massif.out"];
    run_tool(scratch, &[&valgrind, options, &["./leak"]].concat());
    scratch.tacho(&["heap", "massif.out", "--format", "json"]).json()
}

fn bytes_of(histogram: &Value, function: &str) -> u64 {
    let sites = histogram["types"].as_array().unwrap().iter();
    sites.filter(|site| site["name"] == function).map(|site| number(&site["bytes"])).sum()
}

/// Checks that other line endings and encodings give the `expected` result, that the text is
/// rejected if truncated at `cut`, and that the other options fail or work as they should.
fn check_variants_and_options(scratch: &Scratch, text: &str, cut: usize, expected: &Value) {
    let resaved = with_bom_and_crlf(text);
    for contents in [utf16(&resaved), resaved.into_bytes()] {
        scratch.write("resaved", contents);
        assert_eq!(&scratch.tacho(&["heap", "resaved", "--format", "json"]).json(), expected);
    }
    scratch.write("cut", &text[..cut]);
    let line = format!("line {}", text[..cut].lines().count());
    scratch.tacho(&["heap", "cut"]).fails_with(&["cut short", &line]);
    scratch.tacho(&["heap", "resaved", "--retained"]).fails_with(&["needs a PyPy heap dump"]);
    scratch
        .tacho(&["heap", "resaved", "--baseline", &sample("heap.dump.zst")])
        .fails_with(&["compare"]);
    scratch.tacho(&["heap", "resaved", "--plot", "out"]).exits(0);
    assert_drawn(scratch, "out");
}

#[test]
fn heaptrack_totals_match_heaptrack_print() {
    let scratch = with_leaking_program();
    let file = heaptrack(&scratch, "100");
    let heap = scratch.tacho(&["heap", &file, "--format", "json"]).json();

    // heaptrack_print rounds the sizes in its report, but its flame graph stacks have exact sizes.
    for (cost, histogram) in [("peak", &heap), ("leaked", &heap["at_exit"])] {
        let print = ["heaptrack_print", &file, "-F", "stacks", "--flamegraph-cost-type", cost];
        let report = run_tool(&scratch, &print);
        assert!(report.contains(&format!("allocation functions: {} ", heap["allocations"])));
        let stacks = scratch.read("stacks");
        let costs = stacks.lines().map(|line| line.rsplit(' ').next().unwrap().parse::<u64>());
        let total: u64 = costs.map(Result::unwrap).sum();
        assert_eq!(histogram["total_bytes"], total);
        assert_eq!(sum(&histogram["types"], "bytes"), total);
        assert_eq!(sum(&histogram["sizes"], "bytes"), total);
    }
    assert_eq!(bytes_of(&heap, "warm_up()"), 3 << 20);
    let leak = &heap["at_exit"]["types"][0];
    let frame_bytes = 4000 + 3 * size_of::<usize>() as u64;
    assert_eq!(leak["name"], "remember_frame()");
    assert!(leak["location"].as_str().unwrap().ends_with("leak.cpp:15"), "{leak}");
    assert_eq!((number(&leak["count"]), number(&leak["bytes"])), (200, 100 * frame_bytes));

    let longer = heaptrack(&scratch, "150");
    let grown = scratch.tacho(&["heap", &longer, "--baseline", &file, "--format", "json"]).json();
    let change = &grown["at_exit"]["growth"]["types"][0];
    assert_eq!(change["name"], "remember_frame()");
    assert_eq!(change["bytes_change"], 50 * frame_bytes);

    let compressed = fs::File::open(scratch.path(&file)).unwrap();
    let text = if file.ends_with("zst") {
        io::read_to_string(zstd::Decoder::new(compressed).unwrap()).unwrap()
    } else {
        io::read_to_string(flate2::read::GzDecoder::new(compressed)).unwrap()
    };
    check_variants_and_options(&scratch, &text, text.rfind("\n+ ").unwrap() + 1, &heap);
}

#[test]
fn massif_totals_match_ms_print() {
    let scratch = with_leaking_program();
    let heap = massif(&scratch, &[]);

    // The columns of ms_print's tables are number, time, total, useful heap, extra heap and stacks.
    let report = run_tool(&scratch, &["ms_print", "massif.out"]).replace(',', "");
    let rows: Vec<[u64; 6]> = (report.lines())
        .filter_map(|line| line.split_whitespace().map(|field| field.parse().ok()).collect())
        .filter_map(|fields: Vec<u64>| fields.try_into().ok())
        .collect();
    let peak = report.split_once(" (peak)").unwrap().0.rsplit([' ', '[']).next().unwrap();
    let peak = &rows[peak.parse::<usize>().unwrap()];
    for (histogram, row) in [(&heap, peak), (&heap["at_exit"], rows.last().unwrap())] {
        assert_eq!(histogram["snapshot"]["number"], row[0]);
        assert_eq!(histogram["total_bytes"], row[3]);
        assert_eq!(histogram["snapshot"]["overhead_bytes"], row[4]);
        assert_eq!(histogram["objects"], Value::Null);
    }
    assert_eq!(sum(&heap["types"], "bytes"), peak[3]);
    assert_eq!(bytes_of(&heap, "warm_up()"), 3 << 20);
    assert_eq!(heap["at_exit"]["types"][0]["name"], "remember_frame()");

    let text = scratch.read("massif.out");
    check_variants_and_options(&scratch, &text, text.find("\n n").unwrap() + 1, &heap);

    let at_exit = &massif(&scratch, &["--detailed-freq=1"])["at_exit"];
    assert_eq!(at_exit["snapshot"]["sites_from"], at_exit["snapshot"]["number"]);
    assert_eq!(at_exit["total_bytes"], sum(&at_exit["types"], "bytes"));
}
