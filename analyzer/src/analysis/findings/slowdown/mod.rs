//! Detects throughput, or a repeated phase, that became lastingly worse during the run.

mod causes;
mod change_point;

use self::causes::Sides;
use self::change_point::{ChangePoint, MIN_AFTER, MIN_BEFORE, Work};
use super::evidence::{Evidence, pause_length};
use super::rule::{Detection, Requirement, Rule};
use super::wording::{list, name};
use crate::format::units::{self, percent, three_digits};
use crate::load::{Micros, Phase, Recording, Span, Window, WorkCounter, seconds};

pub const RULE: Rule = Rule {
    summary: "Throughput or a repeated phase became lastingly worse during the run",
    description: "
The rule evaluates each count, and each phase that ran 16 times or more. If the program has no
counts, its [NPU jobs](npu-jobs.md) are counted. It divides their time into
up to 60 bins, and finds the edge that best separates fast bins from slow ones. An item or a run must
take 25% longer after that edge, which is 20% less throughput. Nine in ten bins after the edge must
be slow, up to the end, and three in four before it must be fast. Each side needs a tenth of the
time, and at least 1 s before the edge and 1.5 s after it.

A phase that ran only a few times marks a different kind of work, so nothing is compared across its
start or end. Pauses in a count are ignored. So is a fall in a count if the target was only waiting
for input: a thread was mostly blocked on a socket, in `poll` or reading a pipe, it woke less often or
waited longer than before, and nothing but waits on locks got worse. To see a slower peer, mark each request as a phase.

The text lists what changed at the same time: a clock's cap that fell by a tenth, and the function,
thread or kind of wait whose share of the time rose most, if that was by 10 points. If there is none,
it gives what grew most in the busiest thread. Functions need `--stacks`. These are coincidences in
time, and a wait on a lock is often the effect of another change.

`subject` is the name of the count or phase. `before_s` and `after_s` are the mean times of an item
or a run.",
    numbers: &["slower_pct", "before_s", "after_s", "before_per_s", "after_per_s"],
    requires: &[Requirement::Condition("count or repeated phase", |recording| {
        let phases = &recording.markers.phases;
        recording.work_counts().any(|(_, count)| count.increments().nth(MIN_REPEATS).is_some())
            || phases.values().any(is_repeated)
    })],
    min_duration: MIN_BEFORE + MIN_AFTER,
    evaluate: |evidence| detect(evidence).into(),
};

const MIN_REPEATS: usize = 16;
/// A run of a phase that is shorter than this share of the window does not divide it.
const MIN_STAGE_SHARE: f64 = 0.05;

struct Slowdown<'a> {
    name: &'a str,
    is_count: bool,
    change: ChangePoint,
}

fn is_repeated(phase: &Phase) -> bool {
    phase.runs.len() >= MIN_REPEATS
}

fn detect(Evidence { recording, .. }: &Evidence) -> Option<Detection> {
    let (markers, edges) = (&recording.markers, stage_edges(recording));
    let counts =
        recording.work_counts().map(|(name, it)| (name, true, counted_work(it, &recording.window)));
    let phases = markers.phases.iter().filter(|(_, phase)| is_repeated(phase));
    let all_work = counts.chain(phases.map(|(name, phase)| (name.as_str(), false, runs(phase))));
    let mut slowdowns = Vec::new();
    for (name, is_count, mut work) in all_work {
        let stage = |time: Micros| edges.partition_point(|&edge| edge <= time);
        work.retain(|it| stage(it.span.from) == stage(it.span.to - 1));
        let stages = work.chunk_by(|a, b| stage(a.span.from) == stage(b.span.from));
        slowdowns.extend(stages.filter_map(ChangePoint::find).map(|change| Slowdown {
            name,
            is_count,
            change,
        }));
    }
    // The one that cost the most time comes first, so a step of a frame wins over a brief phase.
    slowdowns.sort_by(|a, b| b.lost_s().total_cmp(&a.lost_s()));
    let is_real =
        |it: &&Slowdown| !it.is_count || !Sides::new(recording, &it.change).is_lack_of_input();
    let count = slowdowns.iter().find(|it| it.is_count).filter(is_real);
    let phase = slowdowns.iter().find(|it| !it.is_count);
    let main = count.or(phase)?;

    let overlaps =
        |it: &&Slowdown| it.change.after.span.intersect(main.change.after.span).is_some();
    let sentences = count.into_iter().chain(phase.filter(overlaps)).map(Slowdown::describe);
    let mut text = Vec::from_iter(sentences).join(" ");
    let sides = Sides::new(recording, &main.change);
    let changes = sides.describe_changes();
    if !changes.is_empty() {
        text += &format!(" From then on, {}.", list(changes));
    }
    let ChangePoint { before, after } = main.change;
    let at = format!("{:.1}", seconds(after.span.from));
    let advice = match recording.stacks {
        _ if sides.slower_clock().is_some() => "Remove what caps that clock.".to_owned(),
        Some(_) => format!("Compare tacho profile --to {at} with tacho profile --from {at}."),
        None => "Record with --stacks to see which functions changed.".to_owned(),
    };
    let per_s = |seconds_per_item: f64| main.is_count.then_some(1.0 / seconds_per_item);
    let detection = Detection::new(after.span, text, advice)
        .subject(main.name.to_owned())
        .number("slower_pct", 100.0 * (main.change.factor() - 1.0))
        .number("before_s", before.seconds_per_item())
        .number("after_s", after.seconds_per_item())
        .number("before_per_s", per_s(before.seconds_per_item()))
        .number("after_per_s", per_s(after.seconds_per_item()));
    Some(detection)
}

impl Slowdown<'_> {
    /// How much sooner the work after the change would have been done at the earlier pace.
    fn lost_s(&self) -> f64 {
        let ChangePoint { before, after } = self.change;
        after.items * (after.seconds_per_item() - before.seconds_per_item())
    }

    fn describe(&self) -> String {
        let times_s = [self.change.before, self.change.after].map(|it| it.seconds_per_item());
        if self.is_count {
            let [before, after] = times_s.map(|time_s| three_digits(1.0 / time_s));
            let lost = percent(100.0 * (1.0 - 1.0 / self.change.factor()));
            format!(
                "Throughput fell {lost}, from {before} to {after} {} a second.",
                name(self.name)
            )
        } else {
            let [before, after] = times_s.map(units::seconds);
            format!("Phase {} slowed from {before} to {after} a run.", name(self.name))
        }
    }
}

/// The times, in order, at which the program started or ended a long phase that it does not repeat.
fn stage_edges(recording: &Recording) -> Vec<Micros> {
    let min_length = (MIN_STAGE_SHARE * recording.window.length() as f64) as Micros;
    let phases = recording.markers.phases.values().filter(|phase| !is_repeated(phase));
    let spans = phases.flat_map(|phase| &phase.runs).map(|run| run.span);
    let long = spans.filter(|span| span.length() >= min_length);
    let mut edges = Vec::from_iter(long.flat_map(|span| [span.from, span.to]));
    edges.sort_unstable();
    edges
}

fn runs(phase: &Phase) -> Vec<Work> {
    let whole = phase.runs.iter().filter(|run| !run.is_open && !run.is_clipped);
    whole.map(|run| Work { span: run.span, time: run.span.length(), items: 1.0 }).collect()
}

/// A count reports finished work, so each increment stands for the time since the one before it.
fn counted_work(count: &WorkCounter, window: &Window) -> Vec<Work> {
    let (mut work, pause) = (Vec::<Work>::new(), pause_length(count));
    for ((from, _), (to, items)) in count.increments().zip(count.increments().skip(1)) {
        let (span, items) = (Span::new(from, to), items as f64);
        match work.last_mut() {
            Some(last) if from == to && last.span.to == to => last.items += items,
            _ if span.length() > pause => {}
            _ => work.push(Work { span, time: window.overlap(span), items }),
        }
    }
    work
}
