//! Tests of which function is reported as the allocation site, and of the profiled command.

use serde_json::Value;

use super::{number, run_tool, sample};
use crate::harness::Scratch;

/// Runs a command under both profilers, and returns the names of their files.
fn profile(scratch: &Scratch, name: &str, command: &[&str]) -> [String; 2] {
    run_tool(scratch, &[&["heaptrack", "-o", name], command].concat());
    let names = ["zst", "gz"].map(|ending| format!("{name}.{ending}"));
    let heaptrack = names.into_iter().find(|name| scratch.path(name).exists()).unwrap();
    let out_file = format!("--massif-out-file={name}.massif");
    let valgrind = ["valgrind", "-q", "--tool=massif", "--threshold=0", &out_file];
    run_tool(scratch, &[&valgrind, command].concat());
    [heaptrack, format!("{name}.massif")]
}

fn heap(scratch: &Scratch, file: &str, options: &[&str]) -> Value {
    scratch.tacho(&[&["heap", file, "--format", "json"], options].concat()).json()
}

fn bytes_of(heap: &Value, function: &str) -> u64 {
    let sites = heap["types"].as_array().unwrap().iter();
    sites.filter(|site| site["name"] == function).map(|site| number(&site["bytes"])).sum()
}

#[test]
fn rust_sites_are_the_programs_functions_and_match_across_builds() {
    let scratch = Scratch::new();
    let source = sample("collections.rs");
    let builds = [
        ("first", ["-g", "-Cmetadata=first"]),
        ("second", ["-Cdebuginfo=0", "-Cmetadata=second"]),
        ("v0", ["-g", "-Csymbol-mangling-version=v0"]),
    ];
    let files = builds.map(|(name, options)| {
        run_tool(&scratch, &[&["rustc", "-O", "-o", name, &source], &options[..]].concat());
        profile(&scratch, name, &[&format!("./{name}")])
    });
    for (profiler, file) in files.iter().flat_map(|pair| pair.iter().enumerate()) {
        let found = heap(&scratch, file, &["--baseline", &files[0][profiler]]);
        for (function, bytes) in
            [("zeros", 4 << 20), ("pushed", 1 << 20), ("text", 2 << 20), ("cloned", 2 << 20)]
        {
            assert_eq!(bytes_of(&found, &format!("collections::{function}")), bytes, "{file}");
        }
        for function in ["hash_map", "tree_map", "formatted", "file_contents"] {
            assert!(bytes_of(&found, &format!("collections::{function}")) >= 50_000, "{file}");
        }
        let mut changes = found["growth"]["types"].as_array().unwrap().iter();
        assert!(
            changes.all(|change| change["bytes_change"].as_i64().unwrap().abs() < 4096),
            "{found}"
        );
    }
}

/// Returns the allocation site for a massif file with one stack. `frames` starts at the innermost.
fn site(frames: &[&str], options: &[&str]) -> Value {
    let mut text = "cmd: ./app\ntime_unit: i\nsnapshot=0\nmem_heap_B=8\nheap_tree=peak\n\
        n1: 8 (heap allocation functions)\n"
        .to_owned();
    text.extend(frames.iter().map(|frame| format!("n1: 8 0x1: {frame}\n")));
    text += "n1: 8 0x2: keep (app.c:7)\nn0: 8 0x3: main (app.c:20)\n";
    let scratch = Scratch::new();
    scratch.write("massif.out", text);
    heap(&scratch, "massif.out", options)["types"][0]["name"].take()
}

#[test]
fn built_in_wrappers_and_alloc_fn_functions_are_skipped() {
    let stacks: [&[&str]; 5] = [
        &["g_malloc0 (in /lib/libglib.so)"],
        &["??? (in /lib/libglib.so)", "g_slice_alloc (in /lib/libglib.so)"],
        &[
            "__mmap64 (mmap64.c:58)",
            "sysmalloc_mmap.constprop.0 (malloc.c:1)",
            "malloc (malloc.c:2)",
        ],
        &["xmalloc.part.0 (in /opt/app)"],
        &["alloc (alloc.rs:95)", "with_capacity<u8> (mod.rs:524)"],
    ];
    for frames in stacks {
        assert_eq!(site(frames, &[]), "keep", "{frames:?}");
    }
    let own = ["pool_grow (pool.c:1)", "Pool::take(int) (pool.cpp:2)"];
    assert_eq!(site(&own, &[]), "pool_grow");
    assert_eq!(site(&own, &["--alloc-fn", "pool_*"]), "Pool::take(int)");
    assert_eq!(site(&own, &["--alloc-fn", "pool_*", "--alloc-fn", "Pool::take"]), "keep");
    let pypy = ["heap", &sample("heap.dump.zst"), "--alloc-fn", "f"];
    Scratch::new().tacho(&pypy).fails_with(&["--alloc-fn needs"]);
}

#[test]
fn command_lines_that_look_like_records_are_not_parsed() {
    let scratch = Scratch::new();
    run_tool(&scratch, &["g++", "-O2", "-g", "-o", "leak", &sample("leak.cpp")]);
    let argument = "first\nWhat is an NPU?\n  indented\nsnapshot=3\ncmd: x\ns 1 a\nI add 1\na b";
    for file in profile(&scratch, "run", &["./leak", "100", argument]) {
        let found = heap(&scratch, &file, &[]);
        assert_eq!(found["command"], format!("./leak 100 {argument}"));
        assert_eq!(bytes_of(&found, "warm_up()"), 3 << 20);
        let named = heap(&scratch, &file, &["--alloc-fn", "warm_up"]);
        assert_eq!(bytes_of(&named, "warm_up()"), 0);
        assert!(bytes_of(&named, "main") >= 3 << 20);
    }
}
