//! What changed between two sides.

use indexmap::IndexMap;
use serde::Serialize;

use super::comparison::Comparison;
use super::conditions;
use super::key::{Key, Step};
use super::measure::Measure;
use super::noise::{Shift, Spread};
use super::runs::{About, Side};

/// Among hundreds of figures, dozens would exceed their noise by chance. Few exceed twice that.
const NOISE_FACTOR: f64 = 2.0;
/// The least change that is worth a mention, with and without a measure of noise.
const LEAST_PCT: f64 = 2.0;
const LEAST_UNREPEATED_PCT: f64 = 5.0;
/// The same for a task or a class, as a share of the whole tree's CPU time or memory.
const LEAST_SHARE: f64 = 0.01;

#[derive(Serialize)]
pub struct Diff {
    pub base: About,
    pub new: About,
    pub warnings: Vec<String>,
    /// By section, and in each the changed ones first, from the largest down.
    pub figures: Vec<Figure>,
    /// Those whose frequency changed most come first.
    pub findings: Vec<Finding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Section {
    Totals,
    Phases,
    Threads,
    Programs,
    MemoryClasses,
    Machine,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Changed,
    OnlyNew,
    OnlyBase,
    /// It moved no more than the runs of one side differ, or most runs lack it.
    Noise,
    /// It is the same, or what moved is too small to matter.
    Same,
}

impl State {
    pub fn is_change(self) -> bool {
        !matches!(self, State::Noise | State::Same)
    }
}

#[derive(Serialize)]
pub struct Figure {
    pub key: Key,
    pub section: Section,
    pub state: State,
    #[serde(flatten)]
    pub comparison: Comparison,
    /// What figures are ranked by: the change as a share of the baseline, or of the whole tree.
    #[serde(skip)]
    weight: f64,
}

#[derive(Serialize)]
pub struct Finding {
    pub kind: String,
    /// How many runs of each side have it.
    pub base_runs: usize,
    pub new_runs: usize,
    /// From the last run that has it.
    pub text: String,
}

impl Diff {
    pub fn new(base: &Side, new: &Side) -> Diff {
        let runs = || base.runs.iter().chain(&new.runs);
        let mut warnings: Vec<_> = runs()
            .flat_map(|run| run.troubles())
            .map(|it| if it.ends_with('?') { it } else { it + "." })
            .collect();
        warnings.extend(runs().find_map(|run| {
            Some(format!("CPU time in {} is a lower bound: {}.", run.name, run.cpu_shortfall()?))
        }));
        warnings.extend(conditions::warnings(base, new));
        warnings.extend((runs().count() == 2).then(|| conditions::ONE_RUN.to_owned()));
        let (figures, findings) = (figures(base, new), findings(base, new));
        Diff { base: base.about(), new: new.about(), warnings, figures, findings }
    }
}

fn figures(base: &Side, new: &Side) -> Vec<Figure> {
    let mut values = IndexMap::<(Key, Section), [Vec<f64>; 2]>::new();
    for (index, side) in [base, new].into_iter().enumerate() {
        for (name, part) in side.runs.iter().filter_map(|run| run.summary.as_object()).flatten() {
            Key(vec![Step::Name(name.clone())]).each_number(part, &mut |key, number| {
                if let Some(section) = section(key) {
                    values.entry((key.clone(), section)).or_default()[index].push(number);
                }
            });
        }
    }
    let runs = || base.runs.iter().chain(&new.runs);
    let largest = |part: &str, field: &str| {
        runs().filter_map(|run| run.summary[part][field].as_f64()).fold(0.0, f64::max)
    };
    let (cpu_s, rss_bytes) = (largest("cpu", "total_s"), largest("memory", "peak_rss_bytes"));
    let figure = |((key, section), [before, after]): ((Key, Section), [Vec<f64>; 2])| {
        let measure = Measure::of(&key, runs());
        let is_part =
            matches!(section, Section::Threads | Section::Programs | Section::MemoryClasses);
        let whole = is_part.then_some(if measure == Measure::Seconds { cpu_s } else { rss_bytes });
        let is_rare = 2 * before.len() <= base.runs.len() && 2 * after.len() <= new.runs.len();
        let mut figure = Figure::new(key, section, Comparison::new(before, after, measure), whole);
        // A brief task is caught in some runs and missed in others.
        if is_rare && figure.state.is_change() {
            figure.state = State::Noise;
        }
        figure
    };
    let mut figures: Vec<Figure> = values.into_iter().map(figure).collect();
    figures.sort_by(|a, b| {
        let group = |figure: &Figure| (figure.section, !figure.state.is_change());
        group(a).cmp(&group(b)).then(b.weight.total_cmp(&a.weight))
    });
    figures
}

/// `None` for ids, points in time, settings, and tasks by number, which no two runs share.
fn section(key: &Key) -> Option<Section> {
    if ["from_s", "to_s", "first_s", "last_s", "earlier", "start_c", "top_hz", "max_state"]
        .contains(&key.field())
    {
        return None;
    }
    match (key.name(0), key.name(1)) {
        ("capture", "duration_s") => Some(Section::Totals),
        ("capture" | "exit" | "processes" | "findings" | "recorder", _) => None,
        ("threads" | "programs", _) if key.field() == "count" => None,
        // These say more about what else the machine was doing.
        ("system", "cores" | "disks" | "networks" | "mean_load_average") => None,
        ("phases" | "markers", _) => Some(Section::Phases),
        ("threads", _) => Some(Section::Threads),
        ("programs", _) => Some(Section::Programs),
        ("memory", "classes") => {
            (key.field() == "peak_rss_bytes").then_some(Section::MemoryClasses)
        }
        ("system" | "thermal" | "clocks" | "cooling" | "engines" | "sensors", _) => {
            Some(Section::Machine)
        }
        _ => Some(Section::Totals),
    }
}

impl Figure {
    /// `whole` is the tree's own figure, for a task or a class that is a part of it.
    fn new(key: Key, section: Section, comparison: Comparison, whole: Option<f64>) -> Figure {
        let Comparison { base, new, shift, measure } = comparison;
        let mean = |side: Option<Spread>| side.map_or(0.0, |side| side.mean);
        let size = (mean(new) - mean(base)).abs();
        let weight = if size == 0.0 { 0.0 } else { size / whole.unwrap_or(mean(base).abs()) };
        let matters = size >= least(&key, measure) && (whole.is_none() || weight >= LEAST_SHARE);
        let state = match shift {
            None if whole.is_some() && !matters => State::Same,
            None if base.is_none() => State::OnlyNew,
            None => State::OnlyBase,
            Some(Shift { change_pct, noise, .. }) => {
                let least_pct = if noise.is_some() { LEAST_PCT } else { LEAST_UNREPEATED_PCT };
                if size == 0.0 || !matters || change_pct.is_some_and(|pct| pct.abs() < least_pct) {
                    State::Same
                } else if noise.is_some_and(|noise| size <= NOISE_FACTOR * noise) {
                    State::Noise
                } else {
                    State::Changed
                }
            }
        };
        Figure { key, section, state, comparison, weight }
    }
}

/// The least change that means anything, however large a share of the figure it is.
pub fn least(key: &Key, measure: Measure) -> f64 {
    let is_latency = key.name(0) == "phases" && !key.field().contains("cpu");
    match measure {
        Measure::Seconds if is_latency => 1e-5,
        Measure::Seconds => 0.01,
        Measure::Bytes => 256.0 * 1024.0,
        Measure::BytesPerSecond => 1024.0,
        Measure::Percent | Measure::Celsius => 2.0,
        Measure::Fraction => 0.02,
        Measure::Plain if key.field().ends_with("faults") => 10.0,
        _ => 0.0,
    }
}

fn findings(base: &Side, new: &Side) -> Vec<Finding> {
    let runs = base.runs.iter().chain(&new.runs);
    let texts: IndexMap<&str, &str> = runs.flat_map(|run| run.findings()).collect();
    let finding = |(kind, text): (&str, &str)| {
        let [base_runs, new_runs] = [base, new]
            .map(|side| side.runs.iter().filter(|run| run.finding(kind).is_some()).count());
        Finding { kind: kind.to_owned(), base_runs, new_runs, text: text.to_owned() }
    };
    let mut findings: Vec<Finding> = texts.into_iter().map(finding).collect();
    findings.sort_by_key(|it| {
        std::cmp::Reverse((it.new_runs * base.runs.len()).abs_diff(it.base_runs * new.runs.len()))
    });
    findings
}
