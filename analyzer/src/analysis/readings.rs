//! Every series of a slice as plain rows, whatever it measures.

use tachograph_schema::SeriesKind;
use tachograph_schema::catalogue::entity;

use super::figures::tidy;
use crate::load::{
    AttributeText, DataLoss, Entity, Interval, Micros, RecordingSlice, Span, Track, Unit, Window,
};

/// What a row is about.
pub struct Subject {
    pub entity: Option<i64>,
    pub kind: String,
    pub name: Option<String>,
    pub metric: Option<String>,
    pub unit: Option<Unit>,
    pub is_counter: bool,
}

pub struct Reading {
    pub span: Span,
    /// How much of the span is in the window.
    pub covered: Micros,
    /// A gauge's level or a counter's rise, or else why there is none.
    pub value: Result<f64, String>,
}

pub type Series = (Subject, Vec<Reading>);

pub fn of_slice(slice: &RecordingSlice) -> Vec<Series> {
    let window = &slice.window;
    let mut series = Vec::new();
    for entity in slice.entities.values() {
        let about = |metric| Subject::of(entity, metric);
        series.extend(entity.tracks.iter().map(|track| of_track(about(None), track, window)));
        let marks = entity.rss_peaks.iter().map(|&(time, bytes)| Reading {
            span: Span::new(time, time),
            covered: 0,
            value: Ok(bytes),
        });
        if marks.len() > 0 {
            let subject = Subject { unit: Some(Unit::Bytes), ..about(Some("rss_mark")) };
            series.push((subject, marks.collect()));
        }
        if entity.kind == entity::MISSING {
            let reason = entity.attributes.text("reason").unwrap_or_default();
            let subject = Subject { name: entity.attributes.text("source"), ..about(None) };
            series.push((subject, Vec::from_iter(gap(entity.lifetime, reason, window))));
        }
    }
    let has_news = |track: &&Track| track.kind == SeriesKind::Gauge || track.total() > Some(0.0);
    let derived = slice.derived.iter().filter(has_news);
    series.extend(derived.map(|track| of_track(Subject::bare("derived"), track, window)));
    series
}

/// The stretches of time in which every series is lost.
pub fn of_losses(losses: &[DataLoss], window: &Window) -> Series {
    let gaps = losses.iter().filter_map(|loss| gap(loss.span()?, loss.to_string(), window));
    (Subject::bare("capture"), gaps.collect())
}

fn of_track(subject: Subject, track: &Track, window: &Window) -> Series {
    let is_counter = track.kind == SeriesKind::Counter;
    // A counter that rose by nothing in no time has no rate. Alone, it still says that it was read.
    let is_idle_instant =
        |interval: &Interval| interval.span.length() == 0 && interval.stats.integral == 0.0;
    let matters =
        |it: &&Interval| !(is_counter && is_idle_instant(it)) || track.intervals().len() == 1;
    let values = track.intervals().iter().filter(matters).map(|interval| Reading {
        span: interval.span,
        covered: interval.stats.covered,
        value: Ok(if is_counter { tidy(interval.stats.integral) } else { interval.stats.mean() }),
    });
    let gaps = track.gaps.iter().filter_map(|it| gap(it.span, it.reason.to_string(), window));
    let mut readings: Vec<Reading> = values.chain(gaps).collect();
    if !track.gaps.is_empty() {
        readings.sort_by_key(|reading| reading.span.from);
    }
    let (metric, unit) = (Some(track.metric.to_string()), Some(track.unit.clone()));
    (Subject { metric, unit, is_counter, ..subject }, readings)
}

fn gap(span: Span, reason: String, window: &Window) -> Option<Reading> {
    let span = span.intersect(window.bounds()).filter(|&span| window.touches(span))?;
    Some(Reading { span, covered: window.overlap(span), value: Err(reason) })
}

impl Subject {
    fn bare(kind: &str) -> Self {
        let kind = kind.to_owned();
        Subject { entity: None, kind, name: None, metric: None, unit: None, is_counter: false }
    }

    fn of(entity: &Entity, metric: Option<&str>) -> Self {
        Subject {
            entity: Some(entity.id.0.cast_signed()),
            name: entity.attributes.text("name"),
            metric: metric.map(str::to_owned),
            ..Subject::bare(&entity.kind)
        }
    }
}
