//! Budget files: their spellings, encodings and error messages.

use serde_json::Value;

use crate::harness::{Run, Scratch};

const BUDGET: &str = r#"forbid = ["paging"]

[max]
memory.peak_rss_bytes = "300MiB"   # a comment
"cpu.total_s" = 1.5
"npu.cores[0].mean_pct" = 90
clocks."fdab0000.npu".max_hz = "1GHz"

[min.capture]
samples = 1_0

[max-increase]
cpu.total_s = "10%"
"#;

fn check(budget: impl AsRef<[u8]>) -> Run {
    let scratch = Scratch::new();
    scratch.write_runs("runs", &[2.0]);
    scratch.write("budget.toml", budget);
    scratch.check("runs --baseline runs --budget budget.toml --format json")
}

/// Lists the key, value and verdict of each threshold.
fn thresholds(run: Run) -> Vec<String> {
    let result: Value = serde_json::from_str(&run.exits(1).stdout).unwrap();
    let line = |check: &Value| {
        let amount = check.get("limit").or(check.get("limit_pct"))?;
        Some(format!("{} {amount} {}", check["key"].as_str()?, check["verdict"].as_str()?))
    };
    result["checks"].as_array().unwrap().iter().filter_map(line).collect()
}

#[test]
fn a_budget_means_the_same_however_it_is_saved() {
    let expected = [
        "memory.peak_rss_bytes 314572800.0 pass",
        "cpu.total_s 1.5 fail",
        "npu.cores[0].mean_pct 90.0 cannot_tell",
        "clocks.\"fdab0000.npu\".max_hz 1000000000.0 cannot_tell",
        "capture.samples 10.0 pass",
        "cpu.total_s 10.0 pass",
    ];
    for budget in [
        BUDGET.to_owned(),
        format!("\u{feff}{}", BUDGET.replace('\n', "\r\n")),
        BUDGET.replace("MiB", " MIB").replace("GHz", "ghz").replace("paging", "PAGING"),
        BUDGET.replace("max-increase", "Max_Increase"),
    ] {
        assert_eq!(thresholds(check(&budget)), expected, "{budget}");
    }
}

#[test]
fn a_mistake_is_reported_with_its_line() {
    for (right, wrong, line, advice) in [
        ("[max]", "[maxx]", 3, "did you mean max?"),
        ("forbid =", "forbidden =", 1, "did you mean forbid?"),
        ("paging", "pagin", 1, "did you mean paging?"),
        ("memory.peak", "memory.peek", 4, "did you mean memory.peak_rss_bytes?"),
        ("300MiB", "300ms", 4, "is a size"),
        ("\"300MiB\"", "300MiB", 4, "goes in quotes"),
        ("1.5", "true", 5, "a threshold must be a number"),
        ("1.5", "nan", 5, "expected a number"),
        ("\"npu.cores[0].mean_pct\"", "npu.cores[0].mean_pct", 6, "goes in quotes"),
        ("samples = 1_0", "samples = 1\nsamples = 2", 11, "duplicate"),
        ("cpu.total_s = \"10%\"", "forbid = [\"paging\"]", 13, "above the first"),
    ] {
        let budget = format!("\u{feff}{}", BUDGET.replace(right, wrong).replace('\n', "\r\n"));
        check(budget).fails_with(&[&format!("budget.toml, line {line}:"), advice]);
    }
    check(vec![b'#'; 1 << 20]).fails_with(&["budget.toml", "at most"]);
}
