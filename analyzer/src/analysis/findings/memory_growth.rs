//! Memory rose steadily after warm-up.
//!
//! It goes by the floor of each part of the run, so a heap that fills and is collected is level.

use tachograph_schema::catalogue::{entity, metric};

use super::wording::{duration, task};
use super::{Finding, Kind};
use crate::format::units::{self, bytes};
use crate::load::{Entity, Micros, Recording, Span, Track, seconds};

pub const BRIEFEST: Micros = 2_500_000;
/// Shares of the time that are left to warming up and to clearing up.
const WARM_UP: f64 = 0.25;
const WIND_DOWN: f64 = 0.05;
const LEAST_WIND_DOWN: Micros = 300_000;
/// In a life this long, growth that starts this late is looked for too, and so is growth in a
/// target that is restarted.
const LONG: Micros = 120_000_000;
const LATE: f64 = 0.65;
const PARTS: usize = 5;
/// Each part's floor is above the last by this share of the mean rise.
const STEADY: f64 = 0.5;
const LEAST_BYTES: f64 = 4.0 * 1_048_576.0;
const LEAST_SHARE: f64 = 0.02;

struct Growth {
    span: Span,
    first_floor: f64,
    last_floor: f64,
    bytes_per_s: f64,
}

pub fn find(recording: &Recording) -> Option<Finding> {
    let is_lasting_root = |it: &&Entity| it.is_root() && it.lifetime.length() >= LONG;
    let mut owners = recording
        .entities_of(entity::TREE)
        .chain(recording.entities_of(entity::PROCESS).filter(is_lasting_root));
    let (owner, growth) = owners.find_map(|owner| Some((owner, Growth::of(owner)?)))?;
    let class = growing_class(recording, &growth);
    // These are being read in, and stop at the size of their files.
    if matches!(class, Some("model" | "libraries")) {
        return None;
    }
    let whose =
        if owner.kind == entity::TREE { String::new() } else { format!(" of {}", task(owner)) };
    let mut text = format!(
        "Memory{whose} rose steadily by {} in {}, or {}{}.",
        bytes(growth.bytes()),
        duration(growth.span.length()),
        pace(growth.bytes_per_s),
        class.map(|class| format!(", mostly in the {class} class")).unwrap_or_default(),
    );
    // The kernel can drop the pages of files, so those use up nothing.
    let room = room(recording, owner, growth.span.to).filter(|_| class != Some("files"));
    let left_s = room.map(|(room, _)| room / growth.bytes_per_s);
    if let Some(((room, place), left_s)) = room.zip(left_s) {
        let (room, left) = (bytes(room), roughly(left_s));
        text += &format!(" At that pace the {room} {place} runs out in {left}.");
    }
    let advice = match class {
        Some("device") => "Look for NPU or DMA buffers that are never released.",
        Some("stack") => "Look for threads that are never joined.",
        Some("files" | "shared") => "See which mappings grow, with tacho memory.",
        _ => "Look for a leak or an unbounded cache: profile it with heaptrack, then tacho heap.",
    };
    let finding = Finding::new(Kind::MemoryGrowth, growth.span, text, advice)
        .about(class.map(str::to_owned))
        .with("growth_bytes", growth.bytes().round())
        .with("growth_bytes_per_s", growth.bytes_per_s.round())
        .with("left_bytes", room.map(|(room, _)| room))
        .with("runs_out_in_s", left_s);
    Some(finding)
}

impl Growth {
    fn of(owner: &Entity) -> Option<Self> {
        let rss = owner.track(metric::RSS)?;
        let life = rss.span()?;
        let part = |share: f64| (share * life.length() as f64) as Micros;
        let end = life.to - part(WIND_DOWN).max(LEAST_WIND_DOWN);
        let after = |share| Self::during(owner, Span::new(life.from + part(share), end));
        // Late growth must break new ground, or it is one tooth of a slow saw.
        let is_new = |late: &Growth| {
            let earlier = rss.during(Span::new(life.from, late.span.from));
            earlier.is_some_and(|earlier| late.last_floor > earlier.max + LEAST_BYTES)
        };
        let late = || after(LATE).filter(|late| life.length() >= LONG && is_new(late));
        after(WARM_UP).or_else(late).filter(|_| life.length() >= BRIEFEST)
    }

    fn during(owner: &Entity, span: Span) -> Option<Self> {
        let least = |metric, part| Some(owner.track(metric)?.during(part)?.min);
        let floor =
            |part| Some(least(metric::RSS, part)? + least(metric::SWAP, part).unwrap_or(0.0));
        let floors: Vec<f64> = span.split(PARTS).into_iter().map(floor).collect::<Option<_>>()?;
        let (first_floor, last_floor) = (floors[0], floors[PARTS - 1]);
        let rise = (last_floor - first_floor) / (PARTS - 1) as f64;
        let bytes_per_s = rise * PARTS as f64 / seconds(span.length());
        let growth = Growth { span, first_floor, last_floor, bytes_per_s };
        let is_steady = floors.array_windows().all(|[a, b]| b - a >= STEADY * rise);
        (is_steady && growth.bytes() >= LEAST_BYTES.max(LEAST_SHARE * growth.first_floor))
            .then_some(growth)
    }

    fn bytes(&self) -> f64 {
        self.bytes_per_s * seconds(self.span.length())
    }
}

/// The class with most of the rise. Maps are read seldom, so they may have seen only some of it.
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

/// How many more bytes could be had at a time, and where.
fn room(recording: &Recording, owner: &Entity, time: Micros) -> Option<(f64, &'static str)> {
    let level = |entity: Option<&Entity>, metric| entity?.track(metric)?.at(time);
    let available = level(recording.entity(entity::SYSTEM), metric::AVAILABLE_MEMORY);
    // A cgroup's own figure includes the page cache, which gives way.
    let limit = level(recording.entity(entity::CGROUP), metric::MEMORY_LIMIT);
    let below_limit =
        limit.zip(level(Some(owner), metric::RSS)).map(|(limit, rss)| (limit - rss).max(0.0));
    let rooms =
        [available.zip(Some("still available")), below_limit.zip(Some("left to its cgroup"))];
    rooms.into_iter().flatten().min_by(|a, b| a.0.total_cmp(&b.0))
}

fn pace(bytes_per_s: f64) -> String {
    match bytes_per_s {
        ..10_000.0 => format!("{} an hour", bytes(3600.0 * bytes_per_s)),
        _ => format!("{} a second", bytes(bytes_per_s)),
    }
}

fn roughly(time_s: f64) -> String {
    match time_s {
        ..120.0 => units::seconds(time_s),
        ..7200.0 => format!("about {:.0} minutes", time_s / 60.0),
        ..172_800.0 => format!("about {:.0} hours", time_s / 3600.0),
        _ => format!("about {:.0} days", time_s / 86_400.0),
    }
}
