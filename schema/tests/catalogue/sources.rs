//! Checks that the programs take the names of metrics and entity kinds from the catalogue.
//!
//! Lookups and declarations take catalogue types, so the compiler checks those. This test covers
//! the places that must accept any name: the strings in a decoded segment, and a few functions.
//! Tests keep literal names, as expected values that are independent of the catalogue.

use std::fs;
use std::path::{Path, PathBuf};

use tachograph_schema::catalogue::{entity, metric, unit};

use crate::REPOSITORY;

/// The code that can precede a string that is used as a name.
const UNTYPED_USES: [&str; 12] = [
    ".metric == ",
    ".metric != ",
    ".metric, ",
    ".kind == ",
    ".kind != ",
    ".kind, ",
    ".unit == ",
    ".unit != ",
    ".entity(",
    "from_name(",
    "Track::new(",
    "::of(",
];
/// The writer's methods that take a metric's name as a string.
const TEST_ONLY_CALLS: [&str; 2] = [".gauge(", ".counter("];

fn is_violation(line: &str) -> bool {
    let code = line.split("//").next().unwrap_or_default();
    let mut names = (metric::ALL.iter().map(|row| row.metric.name()))
        .chain(entity::ALL.iter().map(|row| row.kind.name()))
        .chain(unit::ALL.iter().map(|(unit, _)| unit.name()));
    // The arms of a `match` are on other lines, so matching on a stored name is refused outright.
    let matches_on_name = code.contains("match ")
        && ["entity.kind.as_str()", ".metric.as_str()", "&*track.metric {"]
            .iter()
            .any(|it| code.contains(it));
    let declares_by_string = ["writer", "capture"].iter().any(|receiver| {
        TEST_ONLY_CALLS.iter().any(|call| code.contains(&format!("{receiver}{call}")))
    });
    let code = code.replace(".as_str()", "").replace(".name() ", " ");
    let spells_name = code.contains('"')
        && names.any(|name| {
            UNTYPED_USES.iter().any(|prefix| code.contains(&format!("{prefix}\"{name}\"")))
        });
    matches_on_name || declares_by_string || spells_name
}

fn non_test_files(folder: &Path, found: &mut Vec<PathBuf>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if ["tests", "fuzz"].iter().any(|name| path.file_stem().unwrap() == *name) {
            continue;
        } else if path.is_dir() {
            non_test_files(&path, found);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            found.push(path);
        }
    }
}

#[test]
fn no_name_is_spelled_outside_the_catalogue() {
    let mut files = Vec::new();
    for folder in ["schema/src", "schema/examples", "recorder/src", "analyzer/src"] {
        non_test_files(&Path::new(REPOSITORY).join(folder), &mut files);
    }
    assert!(files.len() > 100, "the sources were not found");
    let mut violations = Vec::new();
    for file in files {
        let source = fs::read_to_string(&file).unwrap();
        let before_tests = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let lines = (1..).zip(before_tests.lines()).filter(|(_, line)| is_violation(line));
        violations
            .extend(lines.map(|(number, line)| format!("{}:{number}: {line}", file.display())));
    }
    assert!(violations.is_empty(), "use the catalogue's constants:\n{}", violations.join("\n"));
}

#[test]
fn the_check_tells_names_from_other_keys() {
    for line in [
        r#"if series.metric == "rss" {"#,
        r#"capture.entity("process", None, None, attributes)"#,
        r#"matches!(series.metric.as_str(), "cpu" | "user")"#,
        "writer.counter(group, entity, name, unit)",
        "match entity.kind.as_str() {",
    ] {
        assert!(is_violation(line), "{line}");
    }
    for line in [r#".int("minor_faults", |task| task.minor_faults)"#, r#"event.kind == "exit""#] {
        assert!(!is_violation(line), "{line}");
    }
}
