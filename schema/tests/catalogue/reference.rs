//! Keeps the generated parts of `docs/reference/metrics.md` equal to the catalogue. To rewrite them,
//! run this test with `UPDATE_EXPECT=1`.

use std::fs;

use tachograph_schema::SeriesKind;
use tachograph_schema::catalogue::metric::{Limit, MetricDefinition};
use tachograph_schema::catalogue::{StoredUnitName, entity, metric, unit};

use crate::REPOSITORY;

#[test]
fn the_reference_page_is_current() {
    let path = format!("{REPOSITORY}/docs/reference/metrics.md");
    let mut page = fs::read_to_string(&path).unwrap();
    let sections = [
        ("units", units()),
        ("entities", entities()),
        ("metrics", metrics()),
        ("limits", limits()),
    ];
    for (name, text) in sections {
        let start = format!("<!-- Generated from schema/src/catalogue: {name} -->\n");
        let from = page.find(&start).expect(&start) + start.len();
        let length = page[from..].find("<!-- End of generated text -->").unwrap();
        page.replace_range(from..from + length, &format!("\n{}\n\n", text.trim_end()));
    }
    expect_test::expect_file![path].assert_eq(&page);
}

fn units() -> String {
    let rows = unit::ALL.iter().map(|(unit, help)| format!("| `{unit}` | {} |\n", help.trim()));
    "| Stored unit | Meaning |\n|---|---|\n".to_owned() + &rows.collect::<String>()
}

fn entities() -> String {
    let mut text = String::new();
    for definition in entity::ALL {
        text += &format!("### `{}`\n\n{}\n\n", definition.kind, definition.help.trim());
        let rows = metric::ALL.iter().filter(|row| row.entities.contains(&definition.kind));
        let metrics = code_list(rows.map(|row| row.metric));
        if !metrics.is_empty() {
            text += &format!("Metrics: {metrics}.\n\n");
        }
        if !definition.attributes.is_empty() {
            text += "| Attribute | Value |\n|---|---|\n";
            text.extend(
                definition.attributes.iter().map(|(name, help)| format!("| `{name}` | {help} |\n")),
            );
            text += "\n";
        }
    }
    text
}

fn metrics() -> String {
    let row = |row: &MetricDefinition| {
        let kind = if row.metric.kind() == SeriesKind::Counter { "counter" } else { "gauge" };
        let (entities, units) =
            (code_list(row.entities), code_list(row.units.iter().map(|it| it.0)));
        format!("| `{}` | {entities} | {kind} | {units} | {} |\n", row.metric, row.help.trim())
    };
    "| Metric | Entities | Type | Stored unit | Meaning |\n|---|---|---|---|---|\n".to_owned()
        + &metric::ALL.iter().map(row).collect::<String>()
}

fn limits() -> String {
    let mut text = "| Metric | Entities | Limit, in the stored unit |\n|---|---|---|\n".to_owned();
    for row in metric::ALL {
        for limit in row.units.iter().filter_map(|&(unit, limit)| Some(describe(limit?, unit))) {
            text += &format!("| `{}` | {} | {limit} |\n", row.metric, code_list(row.entities));
        }
    }
    text
}

fn describe(limit: Limit, unit: StoredUnitName) -> String {
    match limit {
        Limit::Range(min, max) => format!("{} to {} `{unit}`", number(min), number(max)),
        Limit::Rate(rate) => {
            format!("{} `{unit}` a second, with {} s of slack", number(rate.per_s), rate.slack_s)
        }
    }
}

fn number(value: i64) -> String {
    match value {
        ..0 => format!("-{}", number(-value)),
        0..1000 => value.to_string(),
        _ if value > 1 << 32 && value.count_ones() == 1 => format!("2<sup>{}</sup>", value.ilog2()),
        _ => format!("{},{:03}", number(value / 1000), value % 1000),
    }
}

fn code_list(names: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}
