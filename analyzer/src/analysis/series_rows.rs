//! Turns every series of a slice into plain rows for export, whatever it measures.

use tachograph_schema::SeriesKind;
use tachograph_schema::catalogue::entity;

use super::derived::round_decimals;
use crate::load::{
    AttributeText, DataLoss, Entity, Interval, Micros, RecordingSlice, Span, Track, Unit, Window,
};

/// The entity and metric that a series belongs to.
pub struct SeriesLabel {
    pub entity: Option<i64>,
    pub kind: String,
    pub name: Option<String>,
    pub metric: Option<String>,
    pub unit: Option<Unit>,
    pub is_counter: bool,
}

pub struct SeriesRow {
    pub span: Span,
    /// How much of the span is in the window.
    pub covered: Micros,
    /// A gauge's value or a counter's increase. The error is the reason why it was not read.
    pub value: Result<f64, String>,
}

pub type SeriesRows = (SeriesLabel, Vec<SeriesRow>);

pub fn from_slice(slice: &RecordingSlice) -> Vec<SeriesRows> {
    let window = &slice.window;
    let mut series = Vec::new();
    for entity in slice.entities.values() {
        let label_for = |metric| SeriesLabel::new(entity, metric);
        series.extend(entity.tracks.iter().map(|track| from_track(label_for(None), track, window)));
        let marks = entity.rss_peaks.iter().map(|&(time, bytes)| SeriesRow {
            span: Span::new(time, time),
            covered: 0,
            value: Ok(bytes),
        });
        if marks.len() > 0 {
            let label = SeriesLabel { unit: Some(Unit::Bytes), ..label_for(Some("rss_mark")) };
            series.push((label, marks.collect()));
        }
        if entity.kind == entity::MISSING {
            let reason = entity.attributes.text("reason").unwrap_or_default();
            let label = SeriesLabel { name: entity.attributes.text("source"), ..label_for(None) };
            series.push((label, Vec::from_iter(gap(entity.lifetime, reason, window))));
        }
    }
    let has_data = |track: &&Track| track.kind == SeriesKind::Gauge || track.total() > Some(0.0);
    let derived = slice.derived.iter().filter(has_data);
    series.extend(
        derived.map(|track| from_track(SeriesLabel::without_entity("derived"), track, window)),
    );
    series
}

/// Rows for the spans in which the data of every series was lost.
pub fn from_losses(losses: &[DataLoss], window: &Window) -> SeriesRows {
    let gaps = losses.iter().filter_map(|loss| gap(loss.span()?, loss.to_string(), window));
    (SeriesLabel::without_entity("capture"), gaps.collect())
}

fn from_track(label: SeriesLabel, track: &Track, window: &Window) -> SeriesRows {
    let is_counter = track.kind == SeriesKind::Counter;
    // An empty interval of a counter has no rate. It is kept only to show that the counter was read.
    let is_idle_instant =
        |interval: &Interval| interval.span.length() == 0 && interval.stats.integral == 0.0;
    let is_kept =
        |it: &&Interval| !(is_counter && is_idle_instant(it)) || track.intervals().len() == 1;
    let values = track.intervals().iter().filter(is_kept).map(|interval| SeriesRow {
        span: interval.span,
        covered: interval.stats.covered,
        value: Ok(if is_counter {
            round_decimals(interval.stats.integral)
        } else {
            interval.stats.mean()
        }),
    });
    let gaps = track.gaps.iter().filter_map(|it| gap(it.span, it.reason.to_string(), window));
    let mut readings: Vec<SeriesRow> = values.chain(gaps).collect();
    if !track.gaps.is_empty() {
        readings.sort_by_key(|reading| reading.span.from);
    }
    let (metric, unit) = (Some(track.metric.to_string()), Some(track.unit.clone()));
    (SeriesLabel { metric, unit, is_counter, ..label }, readings)
}

fn gap(span: Span, reason: String, window: &Window) -> Option<SeriesRow> {
    let span = span.intersect(window.bounds()).filter(|&span| window.touches(span))?;
    Some(SeriesRow { span, covered: window.overlap(span), value: Err(reason) })
}

impl SeriesLabel {
    fn without_entity(kind: &str) -> Self {
        let kind = kind.to_owned();
        SeriesLabel { entity: None, kind, name: None, metric: None, unit: None, is_counter: false }
    }

    fn new(entity: &Entity, metric: Option<&str>) -> Self {
        SeriesLabel {
            entity: Some(entity.id.0.cast_signed()),
            name: entity.attributes.text("name"),
            metric: metric.map(str::to_owned),
            ..SeriesLabel::without_entity(&entity.kind)
        }
    }
}
