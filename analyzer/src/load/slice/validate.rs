//! Discards impossible readings, by the limits in the schema's catalogue.
//!
//! Every decision uses only a segment's raw readings, so it is the same for any window.

use rustc_hash::FxHashMap;
use tachograph_schema::catalogue::{Invalid, MaxRate, ValidValues, entity, unit};
use tachograph_schema::{Change, EntityId, Segment, Series, SeriesKind};

use super::series::SampleTimes;
use crate::load::stats::Interval;
use crate::load::track::Gap;
use crate::load::window::{Micros, Span, Window};

/// Some NPU drivers print loads such as 429496% after a hung job.
const INVALID_NPU_LOAD: &str = "the driver gave an impossible load";
const OUT_OF_RANGE: &str = "the sensor gave an impossible value";
const PLACEHOLDER: &str = "the sensor gave a placeholder instead of a measurement";
const INVALID_STEP: &str = "a counter stepped by an impossible amount";

impl Gap {
    /// Whether a reading was taken here but discarded. Invalid NPU loads are counted separately.
    pub fn is_invalid_reading(&self) -> bool {
        [OUT_OF_RANGE, PLACEHOLDER, INVALID_STEP].contains(&&*self.reason)
    }
}

/// Corrects units that earlier recorders stored wrongly, and turns each invalid value of a gauge
/// into a gap. Returns the times of the discarded NPU load readings, in order.
pub fn discard_invalid_gauges(segment: &mut Segment, samples: &[SampleTimes]) -> Vec<Micros> {
    let entities: FxHashMap<_, _> = segment.entities.iter().map(|it| (it.id, it)).collect();
    let mut invalid_npu_loads = Vec::new();
    for series in segment.series.iter_mut().filter(|it| it.kind == SeriesKind::Gauge) {
        let Some(entity) = entities.get(&series.entity) else { continue };
        let name = entity.attributes.bytes("name").unwrap_or_default();
        if entity.kind == entity::SENSOR
            && series.unit == unit::MILLIVOLTS
            && is_ina3221_shunt(name)
        {
            series.unit = unit::MICROVOLTS.to_string();
        }
        let Some(valid) = ValidValues::of(&entity.kind, name, &series.metric, &series.unit) else {
            continue;
        };
        let is_npu_load = entity.kind == entity::NPU_CORE;
        if is_npu_load {
            invalid_npu_loads.extend(invalid_times(series, &valid, &samples[series.group]));
        }
        replace_with_gaps(series, |value| match valid.check(value).err()? {
            _ if is_npu_load => Some(INVALID_NPU_LOAD),
            Invalid::OutOfRange => Some(OUT_OF_RANGE),
            Invalid::Placeholder => Some(PLACEHOLDER),
        });
    }
    invalid_npu_loads.sort_unstable();
    invalid_npu_loads
}

/// Channels 4 to 7 of this meter are in microvolts, but some captures label them as millivolts.
fn is_ina3221_shunt(name: &[u8]) -> bool {
    name.starts_with(b"ina3221-") && matches!(name, [.., b'-', b'i', b'n', b'4'..=b'7'])
}

fn replace_with_gaps(series: &mut Series, why_invalid: impl Fn(i64) -> Option<&'static str>) {
    let mut current_reason = None;
    if series.gap.is_none() {
        current_reason = series.latest.and_then(|latest| why_invalid(latest.value));
        series.gap = current_reason.map(Into::into);
    }
    series.points.retain_mut(|point| {
        let reason = value_of(&point.change).and_then(&why_invalid);
        let before = std::mem::replace(&mut current_reason, reason);
        if let Some(reason) = reason {
            point.change = Change::Gap(reason.into());
        }
        // Several invalid values in a row make one gap.
        reason.is_none() || reason != before
    });
}

fn invalid_times(series: &Series, valid: &ValidValues, samples: &SampleTimes) -> Vec<Micros> {
    let mut value = series.latest.filter(|_| series.gap.is_none()).map(|latest| latest.value);
    let mut points = series.points.iter().peekable();
    let is_invalid = |&(row, _): &(usize, &Micros)| {
        if let Some(point) = points.next_if(|point| point.row == row) {
            value = value_of(&point.change);
        }
        value.is_some_and(|value| valid.check(value).is_err())
    };
    samples.times.iter().enumerate().filter(is_invalid).map(|(_, &time)| time).collect()
}

fn value_of(change: &Change) -> Option<i64> {
    match *change {
        Change::Value(value) | Change::Reset(value) => Some(value),
        Change::Gap(_) => None,
    }
}

/// The times at which the counters of a segment stepped by an impossible amount.
///
/// A core's load is a ratio of its counters, so a step that is invalid in one of them is left out
/// of all of them. Other counters are judged separately.
pub struct InvalidCounterSteps(FxHashMap<(EntityId, Option<String>), Window>);

/// A counter's change between two readings, in its stored unit.
#[derive(Clone, Copy)]
pub struct CounterStep {
    pub span: Span,
    pub increase: i64,
}

impl InvalidCounterSteps {
    /// `during_loss` gives a counter's step across the segments that were lost before this one.
    pub fn find(
        segment: &Segment,
        samples: &[SampleTimes],
        during_loss: impl Fn(&Series) -> Option<CounterStep>,
    ) -> Self {
        let kinds: FxHashMap<_, _> = segment.entities.iter().map(|it| (it.id, &it.kind)).collect();
        let mut found = FxHashMap::<_, Vec<Span>>::default();
        for series in segment.series.iter().filter(|it| it.kind == SeriesKind::Counter) {
            let Some(&kind) = kinds.get(&series.entity) else { continue };
            let lost = during_loss(series);
            if lost.is_none() && series.points.is_empty() {
                continue;
            }
            let Some(rate) = MaxRate::of(kind, &series.metric, &series.unit) else { continue };
            let is_core = *kind == entity::CPU;
            // Any other counter that falls has wrapped or restarted, which is not an error.
            let is_invalid = |step: &CounterStep| {
                !rate.allows(step.increase, step.span.length()) || (is_core && step.increase < 0)
            };
            // An increase that would be valid in no time at all is valid whenever it happened.
            let is_suspect =
                |increase| is_invalid(&CounterStep { span: Span::default(), increase });
            if lost.is_none() && !extreme_increases(series).into_iter().any(is_suspect) {
                continue;
            }
            let steps = lost.into_iter().chain(steps(series, &samples[series.group]));
            for step in steps.filter(is_invalid) {
                let metric = (!is_core).then(|| series.metric.clone());
                found.entry((series.entity, metric)).or_default().push(step.span);
            }
        }
        InvalidCounterSteps(
            found.into_iter().map(|(key, spans)| (key, Window::new(spans))).collect(),
        )
    }

    /// The time to discard from a counter, if there is any.
    pub fn of(&self, series: &Series) -> Option<&Window> {
        if self.0.is_empty() {
            return None;
        }
        let of_core = self.0.get(&(series.entity, None));
        of_core.or_else(|| self.0.get(&(series.entity, Some(series.metric.clone()))))
    }
}

/// The lowest and the highest of zero and all the changes of a counter.
fn extreme_increases(series: &Series) -> [i64; 2] {
    let mut values = series.points.iter().filter_map(|point| value_of(&point.change));
    let first = series.latest.map(|latest| latest.value).or_else(|| values.next());
    let (mut before, mut lowest, mut highest) = (first.unwrap_or(0), 0, 0);
    for value in values {
        let increase = value.saturating_sub(std::mem::replace(&mut before, value));
        (lowest, highest) = (increase.min(lowest), increase.max(highest));
    }
    [lowest, highest]
}

/// Every change of a counter, except a reset after a gap, whose time is already missing.
fn steps(series: &Series, samples: &SampleTimes) -> impl Iterator<Item = CounterStep> {
    let mut last = series.latest.map(|latest| (samples.since_start(latest.time_us), latest.value));
    let mut is_read = series.gap.is_none();
    series.points.iter().filter_map(move |point| {
        let value = value_of(&point.change);
        let was_read = std::mem::replace(&mut is_read, value.is_some());
        if was_read && let Some((time, _)) = &mut last {
            *time = samples.before(point.row).max(*time);
        }
        let (now, value) = (samples.times[point.row], value?);
        let (since, before) = last.replace((now, value))?;
        let step =
            CounterStep { span: Span::new(since, now), increase: value.saturating_sub(before) };
        (was_read || matches!(point.change, Change::Value(_))).then_some(step)
    })
}

/// Emits the parts of a counter's interval that lie outside its `invalid` steps.
pub fn emit_valid_parts(interval: Interval, invalid: &Window, mut emit: impl FnMut(Interval)) {
    if interval.span.length() == 0 && !invalid.touches(interval.span) {
        return emit(interval);
    }
    for &span in Window::from(interval.span).without(invalid).spans() {
        interval.within(&span.into()).into_iter().for_each(&mut emit);
    }
}

pub fn step_gaps(invalid: &Window) -> impl Iterator<Item = Gap> {
    invalid.spans().iter().map(|&span| Gap { span, reason: INVALID_STEP.into() })
}
