//! Generates `docs/reference/summary-json.md` from the summary's types and their doc comments.
//!
//! A field with a doc comment gets a row of its own. The other fields of an object share one row,
//! which has the object's doc comment.

use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::Summary;

const INTRODUCTION: &str = r#"# The summary as JSON

<!-- Generated from analyzer/src/analysis/summary/. To update it, run the tests with UPDATE_EXPECT=1. -->

`tacho summary CAPTURE --format json` prints one object. Units are in the keys, and an unknown value is
`null`. Keys are added over time, but never renamed or removed. [`tacho check`](ci.md) addresses any number by
its path, such as `npu.cores[0].mean_pct` or `clocks."fdab0000.npu".min_hz`. Below, `[]` marks a list and `{}`
an object that is keyed by name.

Values cover the window, which is [the selected time](analysis.md#time-filters). Times such as `from_s` count
from the start of the recording. Means are weighted by time and exclude gaps. A CPU use of 100% is one core.
In a name, a byte that is not UTF-8 is written `\xNN`. If two zones or sensors share a name, the second gets
the suffix `-2`.
"#;

/// The first key of each section, and the section's heading.
const SECTIONS: [(&str, &str); 7] = [
    ("capture", "The run"),
    ("cpu", "The process tree"),
    ("system", "The system"),
    ("npu", "The board"),
    ("npu_jobs", "NPU jobs"),
    ("phases", "Phases"),
    ("findings", "Findings, missing sources and the recorder"),
];

/// The fields of these objects are listed in another section or on another page.
const LISTED_ELSEWHERE: [&str; 5] =
    ["phases{}.npu", "phases{}.npu_jobs", "phases{}.thermal{}", "phases{}.clocks{}", "findings[]"];

fn fields(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

fn write_rows(page: &mut String, path: &str, schema: &Value, description: Option<&str>) {
    let description = description.or(schema["description"].as_str());
    for (keyword, suffix) in [("items", "[]"), ("additionalProperties", "{}")] {
        if schema[keyword].is_object() {
            return write_rows(page, &format!("{path}{suffix}"), &schema[keyword], description);
        }
    }
    let is_undocumented_scalar = |field: &Value| {
        let keywords = ["description", "properties", "items", "additionalProperties"];
        keywords.iter().all(|&keyword| field[keyword].is_null())
    };
    let (undocumented, others): (Vec<_>, Vec<_>) = fields(schema)
        .filter(|_| !LISTED_ELSEWHERE.contains(&path))
        .partition(|(_, field)| is_undocumented_scalar(field));
    let names: Vec<_> = undocumented.iter().map(|(name, _)| format!(".{name}")).collect();
    let description = description.unwrap_or_else(|| panic!("{path} needs a doc comment"));
    *page += &format!("| `{path}{}` | {} |\n", names.join("`, `"), description.replace('\n', " "));
    for (name, field) in others {
        write_rows(page, &format!("{path}.{name}"), field, None);
    }
}

#[test]
fn the_reference_page_is_current() {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    let schema = settings.into_generator().into_root_schema_for::<Summary>().to_value();
    let mut page = INTRODUCTION.to_owned();
    for (key, field) in fields(&schema) {
        if let Some((_, heading)) = SECTIONS.iter().find(|(first, _)| first == key) {
            page += &format!("\n## {heading}\n\n| Key | Value |\n|---|---|\n");
        }
        write_rows(&mut page, key, field, None);
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/reference/summary-json.md");
    expect_test::expect_file![path].assert_eq(&page);
}
