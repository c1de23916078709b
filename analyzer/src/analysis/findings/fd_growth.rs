//! Detects a process whose open descriptors rose steadily, or rose to its limit.

use tachograph_schema::catalogue::{entity, metric};

use super::evidence::{Evidence, SteadyGrowth};
use super::rule::{Detection, Requirement, Rule};
use super::wording::{approximate_duration, duration, task};
use crate::format::units::{count, seconds as format_seconds, three_digits};
use crate::load::{Entity, Span, Track, seconds};

pub const RULE: Rule = Rule {
    summary: "A process's open descriptors rose steadily",
    description: "
Each process is evaluated on its own. The rule ignores the first quarter of its life (at least 1 s)
as warm-up, and the last twentieth as cleanup. It divides the rest into up to five parts of at least
a second, and takes the lowest count in each and the count at the end. Each of these must exceed the
previous one by half the mean rise, and the growth must total 20 descriptors and 5%. In a life of 10 s
or more, the last 35% is also evaluated on its own, if it ends above every earlier peak.

A process of any age also gets this finding if its count at least doubled, never fell far, and ended
at 90% of its limit. If several processes qualify, the finding is about the one that runs out first.
`runs_out_in_s` counts from `to_s`.

A server that gains clients steadily throughout the run looks like a leak.",
    numbers: &["pid", "open_files", "open_files_limit", "growth_per_s", "runs_out_in_s"],
    requires: &[Requirement::AnyMetric(
        "counts of open descriptors",
        &[(entity::PROCESS, metric::OPEN_FILES)],
    )],
    min_duration: SteadyGrowth::MIN_DURATION,
    evaluate: |evidence| detect(evidence).into(),
};

const MIN_GROWTH: f64 = 20.0;
/// A count at this share of the limit has as good as reached it, since it is read only now and then.
const FULL_SHARE: f64 = 0.9;

struct Leak<'a> {
    process: &'a Entity,
    growth: SteadyGrowth,
    limit: Option<f64>,
}

fn detect(Evidence { recording, .. }: &Evidence) -> Option<Detection> {
    let leaks = Vec::from_iter(recording.entities_of(entity::PROCESS).filter_map(Leak::of));
    let runs_out_at_s =
        |leak: &&Leak| seconds(leak.growth.span.to) + leak.left_s().unwrap_or(f64::MAX);
    let leak = leaks.iter().min_by(|a, b| runs_out_at_s(a).total_cmp(&runs_out_at_s(b)))?;
    let mut text = format!(
        "Open descriptors of {} rose steadily from {} to {} in {}, or {}.{}",
        task(leak.process),
        count(leak.growth.first as u64),
        count(leak.growth.last as u64),
        duration(leak.growth.span.length()),
        format_rate(leak.growth.per_s),
        leak.describe_limit().unwrap_or_default(),
    );
    match leaks.len() - 1 {
        0 => {}
        1 => text += " They also rose in one other process.",
        others => text += &format!(" They also rose in {others} other processes."),
    }
    let pid = leak.process.attributes.int("pid");
    let advice = format!(
        "Look for files, sockets or pipes that are never closed. While it runs, ls -l /proc/{}/fd lists them.",
        pid.map_or("PID".to_owned(), |pid| pid.to_string())
    );
    let detection = Detection::new(leak.growth.span, text, advice)
        .subject(leak.process.label())
        .number("pid", pid.map(|pid| pid as f64))
        .number("open_files", leak.growth.last)
        .number("open_files_limit", leak.limit)
        .number("growth_per_s", leak.growth.per_s)
        .number("runs_out_in_s", leak.left_s());
    Some(detection)
}

impl<'a> Leak<'a> {
    fn of(process: &'a Entity) -> Option<Self> {
        let counts = process.track(metric::OPEN_FILES)?;
        let limit = process.last(metric::OPEN_FILES_LIMIT);
        let to_limit =
            rise_to_limit(counts, limit).and_then(|span| SteadyGrowth::during(counts, span));
        let growth = to_limit.or_else(|| SteadyGrowth::find(counts, MIN_GROWTH))?;
        Some(Leak { process, growth, limit })
    }

    fn left_s(&self) -> Option<f64> {
        Some((self.limit? - self.growth.last).max(0.0) / self.growth.per_s)
    }

    fn describe_limit(&self) -> Option<String> {
        let (limit, left_s) = (count(self.limit? as u64), self.left_s()?);
        let reached_s = seconds(self.growth.span.to) + left_s;
        let end_s = seconds(self.process.lifetime.to);
        // The last count may be up to an interval before the end.
        Some(if reached_s > end_s + seconds(SteadyGrowth::READING_INTERVAL) / 2.0 {
            format!(
                " At that rate it reaches its limit of {limit} in {}.",
                approximate_duration(left_s)
            )
        } else {
            let ending =
                self.process.ended.then(|| format!(", and ended at {}", format_seconds(end_s)));
            let reached = format_seconds(reached_s.min(end_s));
            format!(
                " It reached its limit of {limit} at about {reached}{}.",
                ending.unwrap_or_default()
            )
        })
    }
}

/// The time up to the peak, if the count rose to the limit and stayed near it until the last
/// second. A process may close its descriptors as it fails.
fn rise_to_limit(counts: &Track, limit: Option<f64>) -> Option<Span> {
    let (intervals, life) = (counts.intervals(), counts.span()?);
    let peak = counts.stats()?.max;
    let rising = &intervals[..=intervals.iter().position(|it| it.stats.max == peak)?];
    let never_fell_far = rising.array_windows().all(|[a, b]| b.stats.min >= a.stats.max / 2.0);
    let final_peak =
        counts.during(Span::new(life.to - SteadyGrowth::READING_INTERVAL, life.to))?.max;
    let has_grown = peak >= (2.0 * rising[0].stats.min).max(rising[0].stats.min + MIN_GROWTH);
    (final_peak >= FULL_SHARE * limit? && has_grown && never_fell_far)
        .then(|| Span::new(life.from, rising[rising.len() - 1].span.from))
}

fn format_rate(per_s: f64) -> String {
    match per_s {
        ..0.02 => format!("{} an hour", three_digits(3600.0 * per_s)),
        ..1.0 => format!("{} a minute", three_digits(60.0 * per_s)),
        _ => format!("{} a second", three_digits(per_s)),
    }
}
