//! `tacho heap`

mod native;
mod pypy;
mod sites;

use serde_json::Value;

use crate::harness::{Run, Scratch, fixture};

fn sample(name: &str) -> String {
    fixture("heap").join(name).to_str().unwrap().to_owned()
}

/// Runs one of the tools that scripts/test installs, and returns what it printed.
#[track_caller]
fn run_tool(scratch: &Scratch, command: &[&str]) -> String {
    let output = scratch.command(command[0]).args(&command[1..]).output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {}: {error}", command[0]));
    Run::from(output).exits(0).stdout
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is not a count"))
}

fn sum(rows: &Value, key: &str) -> u64 {
    rows.as_array().unwrap().iter().map(|row| number(&row[key])).sum()
}

/// Adds a byte order mark, CRLF line endings and a blank line before every line.
fn with_bom_and_crlf(text: &str) -> String {
    format!("\u{feff}\r\n{}", text.replace('\n', "\r\n\r\n"))
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn assert_drawn(scratch: &Scratch, folder: &str) {
    let image = std::fs::read(scratch.path(folder).join("heap.png")).unwrap();
    assert!(image.starts_with(b"\x89PNG") && image.len() > 5000);
}

#[test]
fn unsupported_files_are_rejected_with_the_reason() {
    let scratch = Scratch::new();
    let utf16_without_bom = utf16("desc: (none)\ncmd: ./app\n");
    let cases: [(&[u8], &str); 8] = [
        (b"", "empty"),
        (b"{\"objects\": 3, \"types\": []}", "byte 0"),
        (
            b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x03\0\x3e\0\x01\0\0\0\0\0\0\0\0\0\0\0",
            "not a PyPy heap dump",
        ),
        (&[0; 4096], "byte 0"),
        (&utf16_without_bom, "byte 0"),
        (b"v 10400 9\n", "version is 9"),
        (b"\n# strings: 0\n# ips: 0\n", "heaptrack recorded nothing"),
        (b"v 10400 3\nX echo a\nbc\n\n# strings: 0\n# ips: 0\n", "a newline in an argument"),
    ];
    for (contents, cause) in cases {
        scratch.write("foreign", contents);
        scratch.tacho(&["heap", "foreign"]).fails_with(&["foreign", cause]);
    }
    scratch.tacho(&["heap", "absent"]).fails_with(&["absent"]);
    scratch.tacho(&["heap", "-", "--baseline", "-"]).fails_with(&["only one file"]);
}
