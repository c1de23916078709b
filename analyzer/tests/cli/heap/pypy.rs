//! Results for PyPy heap dumps.

use std::collections::BTreeMap;
use std::fs::{self, File};

use serde_json::{Value, json};

use super::{assert_drawn, number, run_tool, sample, sum, with_bom_and_crlf};
use crate::harness::{Run, Scratch};

const END_OF_ROOTS: &[i64] = &[0, 0, 0];
const TYPE_TABLE: &str =
    "member0 ?\nmember1 GcStruct Cache { items }\nmember2 GcStruct Frame { }\n";

fn decompressed(name: &str) -> Vec<u8> {
    zstd::decode_all(File::open(sample(name)).unwrap()).unwrap()
}

/// Each record is an address, a type, a size and references.
fn encode(records: &[impl AsRef<[i64]>], word_bytes: usize) -> Vec<u8> {
    let words = records.iter().flat_map(|record| record.as_ref().iter().chain(&[-1]));
    words.flat_map(|word| word.to_le_bytes().into_iter().take(word_bytes)).collect()
}

fn decode(dump: &[u8]) -> Vec<Vec<i64>> {
    let words: Vec<i64> = dump.as_chunks().0.iter().map(|&word| i64::from_le_bytes(word)).collect();
    words.split(|&word| word == -1).filter(|record| !record.is_empty()).map(Vec::from).collect()
}

/// Returns a dump in which a 32-byte `Cache` refers to one `Frame` of each size.
fn cache_of(sizes: &[i64]) -> Vec<u8> {
    let frames: Vec<Vec<i64>> = (2..).zip(sizes).map(|(n, &size)| vec![n * 8, 2, size]).collect();
    let cache = [8, 1, 32].into_iter().chain(frames.iter().map(|frame| frame[0])).collect();
    encode(&[vec![cache, END_OF_ROOTS.to_vec()], frames].concat(), 8)
}

fn count_and_bytes_by_index(heap: &Value) -> Value {
    let rows = heap["types"].as_array().unwrap().iter();
    rows.map(|row| (row["index"].to_string(), json!([row["count"], row["bytes"]]))).collect()
}

#[test]
fn the_sample_matches_the_legacy_text_format() {
    let run = Scratch::new().tacho(&["heap", &sample("heap.dump.zst")]).exits(0);
    let expected = String::from_utf8(decompressed("expected.txt.zst")).unwrap();
    // Types of equal size may appear in any order.
    let [actual, expected] = [&run.stdout, &expected].map(|text| {
        let (types, ending) = text.split_once("\ntotal ").unwrap();
        let mut lines: Vec<&str> = types.lines().collect();
        let sizes: Vec<&str> = lines.iter().map(|line| &line[8..18]).collect();
        lines.sort_unstable();
        (lines, sizes, ending)
    });
    assert_eq!(actual, expected);
    assert_eq!(run.stderr, "");
}

#[test]
fn word_size_and_compression_do_not_change_the_counts() {
    let scratch = Scratch::new();
    let expected: Value =
        serde_json::from_slice(&fs::read(sample("expected.json")).unwrap()).unwrap();
    let mut records = decode(&decompressed("heap.dump.zst"));
    scratch.write("wide", encode(&records, 8));
    // The 32-bit dump uses high addresses, which are negative as signed words.
    let narrow: BTreeMap<i64, i64> =
        (0..).zip(&records).map(|(n, record)| (record[0], 0xb000_0000 + 12 * n)).collect();
    for record in records.iter_mut().filter(|record| record[0] != 0) {
        let (head, references) = record.split_at_mut(3);
        references.iter_mut().chain(&mut head[..1]).for_each(|at| *at = narrow[at]);
    }
    scratch.write("narrow", encode(&records, 4));
    let table = String::from_utf8(decompressed("typeids.txt.zst")).unwrap();
    scratch.write("typeids.txt", with_bom_and_crlf(&table));
    run_tool(&scratch, &["gzip", "-1", "narrow", "typeids.txt"]);

    let heap = scratch.tacho(&["heap", &sample("heap.dump.zst"), "--format", "json"]).json();
    for key in ["objects", "total_bytes", "references"] {
        assert_eq!(heap[key], expected[key]);
    }
    assert_eq!(count_and_bytes_by_index(&heap), expected["count_and_bytes_by_type_index"]);
    assert_eq!(heap["types"][0]["name"], "rpy_string { hash, chars }");
    for (name, word_bytes) in [("wide", 8), ("narrow.gz", 4)] {
        let other = scratch.tacho(&["heap", name, "--format", "json"]).json();
        assert_eq!((&other["types"], &other["sizes"]), (&heap["types"], &heap["sizes"]));
        assert_eq!(other["word_bytes"], word_bytes);
    }
}

#[test]
fn real_dumps_match_an_independent_count_and_show_the_leak() {
    let scratch = Scratch::new();
    run_tool(&scratch, &["pypy3", &sample("leak.py")]);
    let args = ["heap", "after.dump", "--baseline", "before.dump", "--retained", "--format=json"];
    let heap = scratch.tacho(&args).json();

    let [before, after] = ["before.dump", "after.dump"].map(|name| {
        let mut records = decode(&fs::read(scratch.path(name)).unwrap());
        records.retain(|record| record != END_OF_ROOTS);
        records
    });
    let mut by_index: BTreeMap<String, [i64; 2]> = BTreeMap::new();
    for record in &after {
        let [count, bytes] = by_index.entry(record[1].to_string()).or_default();
        (*count, *bytes) = (*count + 1, *bytes + record[2]);
    }
    assert_eq!(count_and_bytes_by_index(&heap), json!(by_index));
    assert_eq!(sum(&heap["sizes"], "count"), after.len() as u64);
    for class in heap["sizes"].as_array().unwrap().iter().skip(1) {
        let limit = number(&class["up_to_bytes"]) as i64;
        let sizes = after.iter().map(|r| r[2]).filter(|&size| size > limit / 2 && size <= limit);
        assert_eq!(class["bytes"], sizes.sum::<i64>());
    }

    let total = |records: &[Vec<i64>]| records.iter().map(|record| record[2]).sum::<i64>();
    assert_eq!(heap["growth"]["bytes_change"], total(&after) - total(&before));
    let grown = &heap["growth"]["types"][0];
    assert_eq!(grown["name"], "rpy_string { hash, chars }");
    assert!(number(&grown["bytes_change"]).abs_diff(20_000_000) < 200_000, "{grown}");
    let holder = &heap["holders"][0];
    assert!(number(&holder["retained_bytes"]).abs_diff(20_000_000) < 200_000, "{holder}");
    assert!(holder["path"].to_string().contains("W_ListObject"), "{holder}");
}

#[test]
fn the_large_objects_heading_depends_on_their_number() {
    let scratch = Scratch::new();
    scratch.write("typeids.txt", TYPE_TABLE);
    let text = |sizes: &[i64]| {
        scratch.write("dump", cache_of(sizes));
        scratch.tacho(&["heap", "dump"]).exits(0).stdout
    };
    assert!(text(&[65_535]).ends_with("\n\nNo object takes at least 65536 bytes on its own.\n"));
    assert_eq!(
        text(&[131_072, 65_536]),
        "       1     0.00M <GCROOT>
       1     0.00M Cache { items }
       2     0.19M Frame { }
total 0.2M

2 objects take at least 65536 bytes each:
             0.06M Frame { }
             0.12M Frame { }
"
    );
    let eleven: Vec<i64> = (1..=11).map(|mib| mib << 20).collect();
    assert!(text(&eleven[1..]).contains("\n10 objects take at least 65536 bytes each:\n"));
    let listed: String = (2..=11).map(|mib| format!("{mib:14}.00M Frame {{ }}\n")).collect();
    assert!(text(&eleven).ends_with(&format!("\n10 largest single objects:\n{listed}")));
}

#[test]
fn sizes_growth_and_retained_views_have_the_expected_layout() {
    let scratch = Scratch::new();
    scratch.write("typeids.txt", TYPE_TABLE);
    scratch.write("old", cache_of(&[64]));
    scratch.write("new", cache_of(&[64, 100]));
    let args = ["heap", "new", "--baseline", "old", "--sizes", "--retained", "--top", "1"];
    assert_eq!(
        scratch.tacho(&args).exits(0).stdout,
        "196 B in 3 objects

Up to  Count   Size  Share
 32 B      1   32 B    16%  ##########
 64 B      1   64 B    33%  ####################
128 B      1  100 B    51%  ##############################

Change from the baseline's 96 B: +100 B
Change  Count  Before    Now  Type
+100 B     +1    64 B  164 B  Frame #2

Retained   Own  Count  Type
   196 B  32 B      1  Cache #1
and 1 more (see --top)

Holder 1 keeps 196 B alive, at 0x8:
  root Cache #1
"
    );
}

#[test]
fn dumps_from_different_builds_are_matched_by_name() {
    let scratch = Scratch::new();
    scratch.write("new/typeids.txt", TYPE_TABLE);
    scratch.write("new/dump", cache_of(&[64, 64]));
    scratch.write("old/typeids.txt", "member0 ?\nmember5 Frame { }\nmember6 Cache { items }\n");
    scratch.write("old/dump", encode(&[&[8, 6, 32, 16], END_OF_ROOTS, &[16, 5, 200]], 4));
    let heap = scratch.tacho(&["heap", "new/dump", "--baseline=old/dump", "--format=json"]).json();
    assert_eq!(
        heap["growth"]["types"],
        json!([{"name": "Frame { }", "baseline_bytes": 200, "bytes": 128,
                "count_change": 1, "bytes_change": -72}])
    );
}

#[test]
fn a_missing_type_table_is_only_a_warning() {
    let scratch = Scratch::new();
    let dump = File::open(scratch.write("dump", cache_of(&[64]))).unwrap();
    let mut piped = scratch.command(env!("CARGO_BIN_EXE_tacho"));
    let piped = Run::from(piped.args(["heap", "-"]).stdin(dump).output().unwrap());
    for run in [scratch.tacho(&["heap", "dump"]).exits(0), piped.exits(0)] {
        assert!(run.stdout.contains("0.00M <typenum 2>\n") && run.stderr.contains("typeids.txt"));
    }
    scratch.tacho(&["heap", "dump", "absent.txt"]).fails_with(&["absent.txt"]);
    scratch.tacho(&["heap", "dump", "dump"]).fails_with(&["line 1", "--baseline"]);
}

#[test]
fn a_stale_image_is_removed_when_gnuplot_is_missing() {
    let scratch = Scratch::new();
    scratch.write("dump", cache_of(&[64]));
    let image = scratch.write("out/heap.png", "of an earlier run");
    let mut tacho = scratch.command(env!("CARGO_BIN_EXE_tacho"));
    let run = tacho.env("PATH", "").args(["heap", "dump", "--plot", "out"]).output().unwrap();
    assert!(Run::from(run).exits(0).stderr.contains("gnuplot heap.gnuplot"));
    assert!(!image.exists());
    scratch.tacho(&["heap", "dump", "--plot", "-"]).fails_with(&["give --plot a folder"]);
}

#[test]
fn a_truncated_dump_is_rejected_wherever_it_ends() {
    let scratch = Scratch::new();
    let records = decode(&decompressed("heap.dump.zst"));
    let whole = encode(&records, 8);
    let between = |kept: usize| encode(&records[..kept], 8).len();
    for cut in [between(100), between(30_000), between(records.len() - 1), whole.len() - 3] {
        scratch.write("dump", &whole[..cut]);
        scratch.tacho(&["heap", "dump"]).fails_with(&["dump", &format!("cut short at byte {cut}")]);
    }
    scratch.write("dump", &fs::read(sample("heap.dump.zst")).unwrap()[..200_000]);
    scratch.tacho(&["heap", "dump"]).fails_with(&["dump", "after byte", "cut short"]);
    scratch.write("dump", whole.repeat(2));
    scratch.tacho(&["heap", "dump"]).fails_with(&["dump", "two dumps"]);
}

#[test]
fn names_are_escaped_for_the_terminal_and_gnuplot() {
    let scratch = Scratch::new();
    scratch.write("dump", cache_of(&[64]));
    scratch.write("typeids.txt", "member1 `touch ran` \"@a %s%n\nmember2 \x1b[2J'\\\n");
    for view in ["--top=5", "--retained"] {
        let run = scratch.tacho(&["heap", "dump", view, "--plot", "out"]).exits(0);
        assert!(run.stdout.contains(r"\u{1b}[2J") && !run.stdout.contains('\x1b'));
    }
    assert_drawn(&scratch, "out");
    assert!(!scratch.path("out/ran").exists());
}
