//! Finds the few moments at which CPU, memory, I/O or forks stood out, and the process behind each.
//!
//! Each resource is examined alone, in four stages:
//!
//! 1. [`levels`] gives its level in equal steps of a second, or of the sampling interval.
//! 2. [`departures`] finds the short runs of steps that are far above the steps around them.
//! 3. [`culprit`] finds the process whose own use rose by most of each departure.
//! 4. [`patterns`] discards the departures that are ordinary for this recording, because they recur
//!    regularly or are among many like them.
//!
//! `docs/reference/analysis.md` states the thresholds, so update it when you change one.

mod culprit;
mod departures;
mod levels;
mod patterns;

use schemars::JsonSchema;
use serde::Serialize;
use tachograph_schema::EntityId;

use self::departures::Departure;
use self::levels::Levels;
pub use self::levels::Resource;
use super::derived::round_decimals;
use crate::format::clock;
use crate::load::{Entity, Micros, Recording, Span, WallClock, seconds};

const MAX_SPIKES_PER_RESOURCE: usize = 5;
/// Only this many of the largest departures are examined, which bounds the work for a noisy day.
const MAX_DEPARTURES: usize = 1024;
/// A spike adds at least as much as its resource's minimum rise would add in this many seconds.
const MIN_EXCESS_S: f64 = 4.0;
/// Whatever a launched command begins this early is its start-up.
const START_UP: Micros = 10_000_000;

/// A short, large rise above the usual level of a resource.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Spike {
    /// `cpu`, `memory`, `io` or `forks`.
    #[schemars(with = "String")]
    pub resource: Resource,
    pub from_s: f64,
    pub to_s: f64,
    /// The date and time of `from_s`, in UTC.
    pub started_at: Option<String>,
    /// The process responsible. For processes too brief to sample, this is the parent that reaped
    /// them. Null if no recorded process explains the spike.
    pub pid: Option<i64>,
    /// The [label](analysis.md#labels) of that process.
    pub label: Option<String>,
    /// The highest level, in percent of one core, bytes, bytes per second or forks per second.
    pub peak: f64,
    /// The level around the spike, in the same unit.
    pub usual: f64,
    #[serde(skip)]
    pub span: Span,
    #[serde(skip)]
    pub process: Option<EntityId>,
    /// The Unix time of `from_s` in microseconds, which [`clock::time_of_day`] formats.
    #[serde(skip)]
    pub unix_us: Option<i64>,
    /// How many spikes of the same resource are larger.
    #[serde(skip)]
    pub rank: usize,
}

/// Lists the spikes in order of time.
pub fn find_spikes(recording: &Recording) -> Vec<Spike> {
    let wall_clock = recording.wall_clock();
    let of_resource = |resource| spikes_of(resource, recording, &wall_clock);
    let mut spikes = Vec::from_iter(Resource::ALL.into_iter().flat_map(of_resource));
    spikes.sort_by_key(|spike| spike.span.from);
    spikes
}

fn spikes_of(resource: Resource, recording: &Recording, wall_clock: &WallClock) -> Vec<Spike> {
    let levels = Levels::new(resource, recording);
    let mut departures = departures::find(&levels, resource);
    departures.sort_by(|a, b| b.excess.total_cmp(&a.excess));
    departures.truncate(MAX_DEPARTURES);
    departures.sort_by_key(|departure| departure.span.from);

    let culprits = culprit::find(resource, &departures, levels.step, recording);
    let labels = Vec::from_iter(culprits.iter().map(|culprit| culprit.map(Entity::label)));
    let is_launched = recording.metadata.bytes("mode") == Some(b"launch");
    let is_spike = |departure: &Departure| {
        departure.is_surrounded
            && departure.excess >= MIN_EXCESS_S * resource.min_rise()
            && !(is_launched && departure.span.from < START_UP)
    };
    let mut unusual = patterns::unusual(&departures, &labels, levels.step);
    unusual.retain(|&index| is_spike(&departures[index]));
    unusual.sort_by(|&a, &b| departures[b].excess.total_cmp(&departures[a].excess));

    let spike = |(rank, index): (usize, usize)| {
        let (Departure { span, peak, usual, .. }, culprit) = (departures[index], culprits[index]);
        let unix_us = wall_clock.unix_us(span.from);
        let shown = |level: f64| round_decimals((resource.display_scale() * level).round());
        Spike {
            resource,
            from_s: seconds(span.from),
            to_s: seconds(span.to),
            started_at: unix_us.and_then(clock::utc_date),
            pid: culprit.and_then(|process| process.attributes.int("pid")),
            label: labels[index].clone(),
            peak: shown(peak),
            usual: shown(usual),
            span,
            process: culprit.map(|process| process.id),
            unix_us,
            rank,
        }
    };
    unusual.into_iter().take(MAX_SPIKES_PER_RESOURCE).enumerate().map(spike).collect()
}
