//! Detects memory use that rose steadily after warm-up.
//!
//! The rule compares the minimum, or floor, of each part of the run, so that a heap that fills and
//! is garbage-collected does not count as growing.

use tachograph_schema::catalogue::{entity, metric};

use super::evidence::{Evidence, steady_rise};
use super::rule::{Detection, Outcome, Requirement, Rule};
use super::wording::{approximate_duration, byte_rate, duration, task};
use crate::format::units::bytes;
use crate::load::{Entity, Micros, Recording, Span, Track, seconds};

pub const RULE: Rule = Rule {
    summary: "Memory use rose steadily after warm-up",
    description: "
The rule needs 2.5 s of memory readings. It ignores the first quarter of them as warm-up, and the
last twentieth (at least 0.3 s) as cleanup. It divides the rest into five parts and takes the lowest
RSS plus swap in each, so a heap that fills and is garbage-collected looks level. Each of these
minimums must exceed the previous one by half the mean rise, and the growth must total 4 MiB and 2%.

In a run of two minutes or more, the last 35% is also evaluated on its own, if it ends above every
earlier peak. So is each target that lived that long, which reveals a leak in a service that is
restarted.

The text names the process that has 60% of the growth, and the [class](memory.md) that has
over half of the classes' rise and a tenth of the growth. Growth in `model` or `libraries` is loading, and is not reported. Memory runs out when the
growth has used what the system had available, or what the cgroup's limit leaves if that is less.
Free swap is not counted. `runs_out_in_s` counts from `to_s`.

A run that ends while it is still warming up looks like a leak. Buffers outside the RSS, such as
dma-bufs, are not evaluated: see [`dma_buf_growth`](#dma_buf_growth).",
    numbers: &["growth_bytes", "growth_bytes_per_s", "left_bytes", "runs_out_in_s", "pid"],
    requires: &[Requirement::Condition("readings of the target's memory", |recording| {
        let rss = recording.entity(entity::TREE).and_then(|tree| tree.stats(metric::RSS));
        rss.is_some_and(|rss| rss.max > 0.0)
    })],
    // `evaluate` checks the length of the memory readings, which can differ from the window's.
    min_duration: 0,
    evaluate,
};

const MIN_DURATION: Micros = 2_500_000;
/// These shares of the time, at the start and at the end, are ignored.
const WARM_UP_SHARE: f64 = 0.25;
const CLEANUP_SHARE: f64 = 0.05;
const MIN_CLEANUP: Micros = 300_000;
/// With a lifetime this long, the time after `LATE_START_SHARE` is also evaluated on its own. So
/// is each target process, in case the target is restarted.
const LONG_LIFETIME: Micros = 120_000_000;
const LATE_START_SHARE: f64 = 0.65;
const PARTS: usize = 5;
const MIN_BYTES: f64 = 4.0 * 1_048_576.0;
const MIN_SHARE: f64 = 0.02;
/// The text names a process that has this share of the growth.
const MIN_PROCESS_SHARE: f64 = 0.6;

struct Growth {
    span: Span,
    first_floor: f64,
    last_floor: f64,
    bytes_per_s: f64,
}

fn evaluate(Evidence { recording, .. }: &Evidence) -> Outcome {
    let measured = recording.entity(entity::TREE).and_then(|tree| tree.track(metric::RSS)?.span());
    match measured {
        Some(span) if span.length() < MIN_DURATION => Outcome::too_short(MIN_DURATION),
        _ => detect(recording).into(),
    }
}

fn detect(recording: &Recording) -> Option<Detection> {
    let is_long_lived_root = |it: &&Entity| it.is_root() && it.lifetime.length() >= LONG_LIFETIME;
    let mut owners = recording
        .entities_of(entity::TREE)
        .chain(recording.entities_of(entity::PROCESS).filter(is_long_lived_root));
    let (owner, growth) = owners.find_map(|owner| Some((owner, Growth::of(owner)?)))?;
    let class = growing_class(recording, &growth);
    // These classes grow as their files are read, and stop at the size of the files.
    if matches!(class, Some("model" | "libraries")) {
        return None;
    }
    let process =
        if owner.kind == entity::TREE { growing_process(recording, &growth) } else { Some(owner) };
    let whose = process.map(|process| format!(" of {}", task(process))).unwrap_or_default();
    let mut text = format!(
        "Memory{whose} rose steadily by {} in {}, or {}{}.",
        bytes(growth.bytes()),
        duration(growth.span.length()),
        byte_rate(growth.bytes_per_s),
        class.map(|class| format!(", mostly in the {class} class")).unwrap_or_default(),
    );
    if process.is_none() && recording.entity(entity::PROCESS).is_some() {
        text += " No one process has most of that.";
    }
    // The kernel can drop the pages of files, so those cannot exhaust memory.
    let headroom = headroom(recording, owner, growth.span.to).filter(|_| class != Some("files"));
    let left_s = headroom.map(|(headroom, _)| headroom / growth.bytes_per_s);
    if let Some(((headroom, place), left_s)) = headroom.zip(left_s) {
        let (headroom, left) = (bytes(headroom), approximate_duration(left_s));
        text += &format!(" At that rate the {headroom} {place} runs out in {left}.");
    }
    let advice = match class {
        Some("device") => "Look for NPU or DMA buffers that are never released.",
        Some("stack") => "Look for threads that are never joined.",
        Some("files" | "shared") => "See which mappings grow, with tacho memory.",
        _ => "Look for a leak or an unbounded cache: profile it with heaptrack, then tacho heap.",
    };
    let detection = Detection::new(growth.span, text, advice)
        .subject(class.map(str::to_owned))
        .number("pid", process.and_then(|it| it.attributes.int("pid")).map(|pid| pid as f64))
        .number("growth_bytes", growth.bytes().round())
        .number("growth_bytes_per_s", growth.bytes_per_s.round())
        .number("left_bytes", headroom.map(|(headroom, _)| headroom))
        .number("runs_out_in_s", left_s);
    Some(detection)
}

impl Growth {
    fn of(owner: &Entity) -> Option<Self> {
        let rss = owner.track(metric::RSS)?;
        let lifetime = rss.span()?;
        let part = |share: f64| (share * lifetime.length() as f64) as Micros;
        let end = lifetime.to - part(CLEANUP_SHARE).max(MIN_CLEANUP);
        let after = |share| Self::during(owner, Span::new(lifetime.from + part(share), end));
        // Late growth must exceed every earlier peak, or it may be one period of a slow sawtooth.
        let is_new = |late: &Growth| {
            let earlier = rss.during(Span::new(lifetime.from, late.span.from));
            earlier.is_some_and(|earlier| late.last_floor > earlier.max + MIN_BYTES)
        };
        let late = || {
            after(LATE_START_SHARE)
                .filter(|late| lifetime.length() >= LONG_LIFETIME && is_new(late))
        };
        after(WARM_UP_SHARE).or_else(late).filter(|_| lifetime.length() >= MIN_DURATION)
    }

    fn during(owner: &Entity, span: Span) -> Option<Self> {
        let floors = span.split(PARTS).into_iter().map(|part| floor(owner, part));
        let floors: Vec<f64> = floors.collect::<Option<_>>()?;
        let (first_floor, last_floor) = (floors[0], floors[PARTS - 1]);
        let bytes_per_s = steady_rise(&floors)? * PARTS as f64 / seconds(span.length());
        let growth = Growth { span, first_floor, last_floor, bytes_per_s };
        (growth.bytes() >= MIN_BYTES.max(MIN_SHARE * growth.first_floor)).then_some(growth)
    }

    fn bytes(&self) -> f64 {
        self.bytes_per_s * seconds(self.span.length())
    }
}

/// The process whose own floor rose by most of what the tree's did.
fn growing_process<'a>(recording: &'a Recording, growth: &Growth) -> Option<&'a Entity> {
    let parts = growth.span.split(PARTS);
    let rise =
        |process| Some(floor(process, parts[PARTS - 1])? - floor(process, parts[0]).unwrap_or(0.0));
    let rises = recording.entities_of(entity::PROCESS).filter_map(|it| Some((it, rise(it)?)));
    let (process, rise) = rises.max_by(|a, b| a.1.total_cmp(&b.1))?;
    (rise > MIN_PROCESS_SHARE * (growth.last_floor - growth.first_floor)).then_some(process)
}

/// The lowest RSS plus swap of a process or the tree in a span.
fn floor(owner: &Entity, span: Span) -> Option<f64> {
    let minimum = |metric| Some(owner.track(metric)?.during(span)?.min);
    Some(minimum(metric::RSS)? + minimum(metric::SWAP).unwrap_or(0.0))
}

/// The class with most of the rise. Mappings are rarely read, so they may show only part of it.
fn growing_class(recording: &Recording, growth: &Growth) -> Option<&'static str> {
    let rise = |rss: &Track| {
        let before = rss.at(growth.span.from).or(rss.intervals().first().map(|it| it.stats.min))?;
        Some((rss.at(growth.span.to)? - before).max(0.0))
    };
    let rises: Vec<_> =
        recording.rss_by_class().filter_map(|(class, rss)| Some((class, rise(rss)?))).collect();
    let all: f64 = rises.iter().map(|(_, rise)| rise).sum();
    let is_most = |rise: f64| rise > all / 2.0 && rise >= growth.bytes() / 10.0;
    rises.into_iter().find(|&(_, rise)| is_most(rise)).map(|(class, _)| class)
}

/// How many more bytes could have been allocated at `time`, and a phrase that names the limit.
fn headroom(recording: &Recording, owner: &Entity, time: Micros) -> Option<(f64, &'static str)> {
    let level = |entity: Option<&Entity>, metric| entity?.track(metric)?.at(time);
    let available = level(recording.entity(entity::SYSTEM), metric::AVAILABLE_MEMORY);
    // A cgroup's own figure includes the page cache, which the kernel can reclaim.
    let limit = level(recording.entity(entity::CGROUP), metric::MEMORY_LIMIT);
    let below_limit =
        limit.zip(level(Some(owner), metric::RSS)).map(|(limit, rss)| (limit - rss).max(0.0));
    let candidates =
        [available.zip(Some("still available")), below_limit.zip(Some("left to its cgroup"))];
    candidates.into_iter().flatten().min_by(|a, b| a.0.total_cmp(&b.0))
}
