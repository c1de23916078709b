//! Finds the process that is responsible for each departure.
//!
//! # The problem
//!
//! The largest user of a resource is often innocent, because it uses as much all the time. And the
//! cause may be many processes, such as the compilers of a build, or ones that were never sampled.
//!
//! # The approach
//!
//! Each process is credited with its own excess: what it used during the departure, minus what it
//! would have used at its level just before or just after, whichever is higher. The usage of its
//! unsampled children counts as its own. A process that started with the departure, or that is a
//! worker with its parent's name, also passes its credit on to that parent. The culprit is the
//! deepest process that has more than half of the departure's excess.
//!
//! When a process exits, the children that it reaped since its last sample are recorded as its
//! parent's. If it had been reaping unsampled children itself, that usage is credited back to it.
//!
//! # An example
//!
//! A departure has an excess of 10 s of CPU time. A database used 20 s during it, but does so all the
//! time, and gets no credit. A shell started `make`, which started three compilers that used 3 s each.
//! No compiler has more than half, and both `make` and the shell have 9 s. The deeper one is `make`.

use std::collections::BTreeMap;

use tachograph_schema::EntityId;
use tachograph_schema::catalogue::{Metric, entity, metric};

use super::departures::Departure;
use super::levels::{FAULTS_PER_FORK, Resource};
use crate::load::{Entity, Micros, Recording, Span, Track, Window, seconds};

/// How many steps on each side of a departure give a process's usual level.
const CONTEXT_STEPS: Micros = 10;

/// The culprit of each departure. The departures must be in order.
pub fn find<'a>(
    resource: Resource,
    departures: &[Departure],
    step: Micros,
    recording: &'a Recording,
) -> Vec<Option<&'a Entity>> {
    if departures.is_empty() {
        return Vec::new();
    }
    let periods = Vec::from_iter(departures.iter().map(|it| Period::new(it.span, step, recording)));
    let mut credits = vec![BTreeMap::<EntityId, f64>::new(); departures.len()];
    // This visits only the departures that a task's life overlaps, since most tasks are brief.
    let mut credit = |process, lifetime: Span, amount: &dyn Fn(&Period) -> f64| {
        let first = periods.partition_point(|period| period.after.to < lifetime.from);
        let near = periods[first..].iter().take_while(|period| period.before.from <= lifetime.to);
        for (period, credits) in near.zip(&mut credits[first..]) {
            let amount = amount(period);
            if amount != 0.0 {
                *credits.entry(process).or_default() += amount;
            }
        }
    };
    let (metrics, scale): (&[Metric], f64) = match resource {
        Resource::Cpu => (&[metric::CPU], 1.0),
        Resource::Memory => (&[metric::RSS], 1.0),
        Resource::Io => (&[metric::READ, metric::WRITE], 1.0),
        Resource::Forks => (&[metric::MINOR_FAULTS], 1.0 / FAULTS_PER_FORK),
    };
    for task in recording.entities.values() {
        let is_process = task.kind == entity::PROCESS;
        if !is_process && task.kind != entity::REAPED_CHILDREN {
            continue;
        }
        let Some(process) = (if is_process { Some(task.id) } else { task.parent }) else {
            continue;
        };
        if is_process && resource == Resource::Forks {
            if let Some((parent, born)) = task.parent.zip(task.born) {
                credit(parent, Span::new(born, born), &|period| period.excess_of_birth(born));
            }
            continue;
        }
        for track in metrics.iter().filter_map(|&metric| task.track(metric)) {
            credit(process, task.lifetime, &|period| {
                scale * period.excess(track, &recording.window)
            });
        }
    }
    for ExitedReaper { process, parent, parents_children, last_interval } in
        exited_reapers(recording)
    {
        for track in metrics.iter().filter_map(|&metric| parents_children.track(metric)) {
            let handed_over = |period: &Period| {
                let used = last_interval.intersect(period.during).and_then(|it| track.during(it));
                scale
                    * used
                        .map_or(0.0, |it| it.integral)
                        .min(period.excess(track, &recording.window))
            };
            credit(process, last_interval, &handed_over);
            credit(parent, last_interval, &|period| -handed_over(period));
        }
    }

    let culprit = |((departure, period), credits): ((&Departure, &Period), BTreeMap<_, f64>)| {
        let excess = match resource {
            // Page faults overstate forks, so the credits can be compared only with each other.
            Resource::Forks => credits.values().map(|credit| credit.max(0.0)).sum(),
            _ => departure.excess,
        };
        deepest_with_majority(credits, excess, period, recording)
    };
    departures.iter().zip(&periods).zip(credits).map(culprit).collect()
}

/// A process that had unsampled children, and then exited.
struct ExitedReaper<'a> {
    process: EntityId,
    parent: EntityId,
    parents_children: &'a Entity,
    /// The time from its last sample to the one that found it gone.
    last_interval: Span,
}

/// Siblings that exit together are left out, since the usage could be that of any of them.
fn exited_reapers(recording: &Recording) -> impl Iterator<Item = ExitedReaper<'_>> {
    let children_of = recording.children(entity::REAPED_CHILDREN);
    let mut by_exit = BTreeMap::<(EntityId, Micros), Vec<EntityId>>::new();
    for process in children_of.keys().filter_map(|id| recording.entities.get(id)) {
        if let Some(parent) = process.parent.filter(|_| process.ended) {
            by_exit.entry((parent, process.lifetime.to)).or_default().push(process.id);
        }
    }
    by_exit.into_iter().filter_map(move |((parent, exit), siblings)| {
        let [process] = siblings[..] else { return None };
        let parents_children = *children_of.get(&parent)?.first()?;
        let last_interval = Span::new(exit - recording.sample_interval, exit);
        Some(ExitedReaper { process, parent, parents_children, last_interval })
    })
}

/// The time of a departure, and the times that it is compared with.
struct Period {
    /// The length of the departure itself.
    length: Micros,
    /// The departure, widened to whole steps of a downsampled recording.
    during: Span,
    before: Span,
    after: Span,
}

impl Period {
    fn new(span: Span, step: Micros, recording: &Recording) -> Self {
        let grid = recording.resolution.max(1);
        let during = Span::new(span.from / grid * grid, (span.to + grid - 1) / grid * grid);
        let context = (CONTEXT_STEPS * step / grid + 1) * grid;
        Period {
            length: span.length(),
            during,
            before: Span::new(during.from - context, during.from),
            after: Span::new(during.to, during.to + context),
        }
    }

    /// A downsampled track spreads other activity over the same step, but it keeps its maximum,
    /// which limits how much it can have added in the departure's own time.
    fn excess(&self, track: &Track, window: &Window) -> f64 {
        let Some(during) = track.during(self.during).filter(|it| it.integral > 0.0) else {
            return 0.0;
        };
        // A process uses nothing before it starts and after it ends.
        let level = |span| match window.overlap(span) {
            0 => 0.0,
            length => track.during(span).map_or(0.0, |stats| stats.integral) / seconds(length),
        };
        let usual = level(self.before).max(level(self.after));
        let excess = during.integral - usual * seconds(window.overlap(self.during));
        excess.min((during.max - usual) * seconds(self.length)).max(0.0)
    }

    /// A fork outside the departure counts against its parent, which cancels a steady rate of forks.
    fn excess_of_birth(&self, born: Micros) -> f64 {
        match self.during.contains(born) {
            true => 1.0,
            false => -seconds(self.during.length()) / seconds(2 * self.before.length()),
        }
    }
}

/// A child has a higher id than its parent, so taking the highest id first visits children first.
fn deepest_with_majority<'a>(
    mut credits: BTreeMap<EntityId, f64>,
    excess: f64,
    period: &Period,
    recording: &'a Recording,
) -> Option<&'a Entity> {
    let mut culprit: Option<(&Entity, f64)> = None;
    while let Some((id, credit)) = credits.pop_last() {
        let Some(process) = recording.entities.get(&id).filter(|_| credit > 0.0) else { continue };
        if credit > excess / 2.0 {
            // Two processes can both have a majority, if a third used less than usual.
            culprit = culprit.filter(|&(_, most)| most >= credit).or(Some((process, credit)));
        } else if let Some(parent) = process.parent.and_then(|id| recording.entities.get(&id))
            && (process.born >= Some(period.before.from) || process.name() == parent.name())
        {
            *credits.entry(parent.id).or_default() += credit;
        }
    }
    culprit.map(|(process, _)| process)
}
