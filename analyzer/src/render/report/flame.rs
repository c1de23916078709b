//! Builds the data of the flame graph that `web/report/flame.js` draws.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use serde::Serialize;

use crate::analysis::profile::{CallTree, CallTreeOverTime, Profile};
use crate::format::demangle::abbreviate;
use crate::format::source::file_name;
use crate::format::text::printable;
use crate::format::units;
use crate::load::{FunctionKind, Micros, SampledTime, Span, seconds};

/// These limits, which the runs share, keep the data under about 2 MB.
const MAX_NODES: usize = 6_000;
const MAX_SELF_TIMES: usize = 60_000;
const MAX_NAME_COLUMNS: usize = 120;
/// The graph mentions CPU time that has no samples if it is this share of all CPU time.
const MIN_UNSAMPLED_SHARE: f64 = 0.05;

#[derive(Serialize)]
pub struct FlameGraphData {
    label: String,
    note: String,
    modules: Vec<String>,
    /// A name, an index into `modules`, and a class of the style sheet.
    functions: Vec<(String, usize, &'static str)>,
    /// The index of the caller's node, and an index into `functions`.
    nodes: Vec<(Option<usize>, usize)>,
    steps: Vec<Step>,
}

#[derive(Serialize)]
struct Step {
    from: f64,
    to: f64,
    /// A node, its self time in microseconds, and its number of samples.
    times: Vec<(usize, Micros, u64)>,
}

impl FlameGraphData {
    pub fn new(
        label: String,
        profile: &Profile,
        over_time: &CallTreeOverTime,
        runs: usize,
    ) -> Self {
        let tree = &over_time.tree;
        let min_time = tree.threshold_for(MAX_NODES / runs);
        let (mut functions, mut nodes) = (IndexSet::new(), Vec::new());
        // For each node of the tree, this is the node that shows its time: itself or a caller.
        let mut shown_as = Vec::with_capacity(tree.nodes.len());
        let mut callers: Vec<Option<usize>> = Vec::new();
        for node in &tree.nodes {
            callers.truncate(node.depth);
            let mut shown = callers.last().copied().flatten();
            if node.total.time >= min_time {
                nodes.push((shown, functions.insert_full(&node.function).0));
                shown = Some(nodes.len() - 1);
            }
            callers.push(shown);
            shown_as.push(shown);
        }
        let mut modules = IndexSet::new();
        let functions = Vec::from_iter(functions.into_iter().map(|function| {
            let (module, _) = modules.insert_full(printable(file_name(&function.module)));
            (abbreviate(&function.name, MAX_NAME_COLUMNS), module, css_class(function.kind))
        }));
        FlameGraphData {
            label,
            note: note(profile, tree, nodes.len()),
            modules: modules.into_iter().collect(),
            functions,
            nodes,
            steps: steps(over_time, &shown_as, MAX_SELF_TIMES / runs),
        }
    }
}

/// Joins neighbouring steps until they have at most `max_times` entries in all.
fn steps(over_time: &CallTreeOverTime, shown_as: &[Option<usize>], max_times: usize) -> Vec<Step> {
    let mut joined = 1;
    loop {
        let mut times = BTreeMap::<(usize, usize), SampledTime>::new();
        for &(step, node, time) in &over_time.self_times {
            if let Some(node) = shown_as[node] {
                *times.entry((step / joined, node)).or_default() += time;
            }
        }
        if times.len() <= max_times || joined >= over_time.steps.len() {
            let step = |(index, spans): (usize, &[Span])| Step {
                from: seconds(spans[0].from),
                to: seconds(spans[spans.len() - 1].to),
                times: (times.range((index, 0)..(index + 1, 0)))
                    .map(|(&(_, node), time)| (node, time.time, time.samples))
                    .collect(),
            };
            return over_time.steps.chunks(joined).enumerate().map(step).collect();
        }
        joined *= 2;
    }
}

fn note(profile: &Profile, tree: &CallTree, shown_nodes: usize) -> String {
    let unsampled_s =
        profile.unsampled_s.filter(|&it| it >= MIN_UNSAMPLED_SHARE * profile.whole_s());
    let sentences = [
        unsampled_s.map(|time_s| {
            format!("Another {} of the run's CPU time has no samples.", units::seconds(time_s))
        }),
        (shown_nodes < tree.nodes.len())
            .then(|| "The rarest calls count as their callers' own time.".to_owned()),
    ];
    Vec::from_iter(sentences.into_iter().flatten()).join(" ")
}

fn css_class(kind: FunctionKind) -> &'static str {
    match kind {
        FunctionKind::Native => "native",
        FunctionKind::Python => "python",
        FunctionKind::Unnamed => "unnamed",
        FunctionKind::Kernel => "kernel",
        FunctionKind::Wait | FunctionKind::Group => "group",
    }
}
