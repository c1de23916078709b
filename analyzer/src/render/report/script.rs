//! Joins the modules of the report's script. A page that is one file cannot import them.

/// Each module comes after those that it imports. They end up in one scope, so their top-level
/// names must differ.
const MODULES: &[&str] = &[
    asset!("report/dom.js"),
    asset!("report/data.js"),
    asset!("report/format.js"),
    asset!("report/address.js"),
    asset!("report/view.js"),
    asset!("report/time.js"),
    asset!("report/paint.js"),
    asset!("report/figure.js"),
    asset!("report/keyboard.js"),
    asset!("report/legend.js"),
    asset!("report/charts.js"),
    asset!("report/rows.js"),
    asset!("report/tables.js"),
    asset!("report/tasks.js"),
    asset!("report/task_lanes.js"),
    asset!("report/task_tables.js"),
    asset!("report/evidence.js"),
    asset!("report/toolbar.js"),
    asset!("report/main.js"),
];

/// An `import` must be on one line.
pub fn joined_modules() -> String {
    let lines = MODULES.iter().flat_map(|module| module.split_inclusive('\n'));
    let lines = lines.filter(|line| !line.starts_with("import "));
    lines.map(|line| line.strip_prefix("export ").unwrap_or(line)).collect()
}
