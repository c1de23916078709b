//! Generates `docs/reference/findings.md` from the table of rules.

use std::fs;

use super::{FindingKind, Rule};
use crate::load::seconds;

const INTRODUCTION: &str = r#"# Findings

<!-- Generated from analyzer/src/analysis/findings/. To update it, run the tests with UPDATE_EXPECT=1. -->

A finding says why a run was slow, or why it ended. `tacho summary` lists findings above its figures. This one
is from a simulated run:

    throttled  95.0 s to 180 s: For 85.0 s heat capped cpu4-5 and cpu6-7 at 1608 MHz (29% down) and
               npu at 800 MHz (20% down), with npu-thermal at up to 87.0 °C. Throughput fell 22%,
               from 120 to 93.3 frames a second. → Fit a heatsink or a fan, or reduce the load.
               Compare runs with --cool-to.

A healthy run has no findings, and a run has at most one of each kind. `--from`, `--to` and `--phase` select the
time that is evaluated. In a [long text summary](analysis.md#the-summary), only the first finding may show its
advice. Markdown, JSON and the report always include it. In CI, [`tacho check --forbid KIND`](ci.md) fails a run
that has a finding of that kind.

The thresholds on this page come from the drivers' behaviour and from simulated boards. None has been tuned on a
real board.

## Kinds

A rule that lacks the data it needs is not evaluated, and gives no finding. `tacho check --forbid KIND` says when
that happened, and the summary's `missing` lists the sources that could not be read.

| Kind | Meaning | Needs |
|---|---|---|
"#;

const COMMON_TERMS: &str = r#"
## JSON keys

| Key | Value |
|---|---|
| `kind` | One of the kinds above. Findings are listed in that order |
| `from_s`, `to_s` | When the symptom was first and last seen. It may have been absent in between |
| `text`, `advice` | What happened, and what to try. The wording may change between releases |
| `subject` | The clock, core, thread, process, cgroup, phase, count or class of memory concerned, or `null` |
| `numbers` | The numbers listed with each kind, without those that are unknown or do not apply. `duration_s` is how long the symptom was present |

## Common terms

Rates are evaluated in steps of one second. A run of more than 8,192 s is divided into 8,192 steps, which are
10.5 s each for a day.

- A symptom is **sustained** if it was present for 1.5 s and a fifth of the time, or for 30 s without a break. To
  detect a shorter one, select less time.
- The board is **hot** from when any zone comes within 2 °C of its lowest passive trip point, until all zones are
  8 °C below theirs. A trip point that is absent, above 80 °C or below 30 °C counts as 80 °C. A zone that is
  [disabled or stuck](boards.md#ignored-thermal-zones) is ignored.
- A thread is N% **busy** in a step if it ran for half of the step, and was running or runnable for N% of it. With
  `--no-threads`, only single-threaded processes are evaluated.
- The driver reports NPU load [a second late](boards.md#sources), so a step counts only if the readings a second
  later agree. The load of the target's [jobs](npu-jobs.md) has no such delay. It is used if under 5% of them were
  lost or not waited for.
"#;

fn needs(rule: &Rule) -> String {
    let data = rule.requires.iter().map(|requirement| requirement.name().to_owned());
    let duration = (rule.min_duration > 0).then(|| format!("{} s", seconds(rule.min_duration)));
    data.chain(duration).collect::<Vec<_>>().join("; ")
}

#[test]
fn the_reference_page_is_current() {
    let mut page = INTRODUCTION.to_owned();
    for kind in FindingKind::ALL {
        let (name, rule) = (kind.name(), kind.rule());
        page += &format!("| [`{name}`](#{name}) | {} | {} |\n", rule.summary, needs(rule));
    }
    page += COMMON_TERMS;
    for kind in FindingKind::ALL {
        let Rule { description, numbers, .. } = kind.rule();
        let (name, description, numbers) = (kind.name(), description.trim(), numbers.join("`, `"));
        page += &format!("\n## `{name}`\n\n{description}\n\nNumbers: `{numbers}`.\n");
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/reference/findings.md");
    expect_test::expect_file![path].assert_eq(&page);
}

/// The compiler ignores a file that no row declares as a module.
#[test]
fn every_file_that_defines_a_rule_is_in_the_table() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/src/analysis/findings");
    let mut defined = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let file = if path.is_dir() { path.join("mod.rs") } else { path.clone() };
        if fs::read_to_string(file).is_ok_and(|source| source.contains("\npub const RULE")) {
            defined.push(path.file_stem().unwrap().to_string_lossy().into_owned());
        }
    }
    let mut listed = FindingKind::ALL.map(FindingKind::name);
    defined.sort();
    listed.sort_unstable();
    assert_eq!(defined, listed);
}
