//! Every series of a slice as plain rows, whatever it measures.

use tachograph_schema::SeriesKind;

use super::figures::tidy;
use crate::load::{Described, Entity, Loss, Micros, Piece, Recording, Span, Track, Unit, Window};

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

pub fn of_slice(slice: &Recording) -> Vec<Series> {
    let window = &slice.window;
    let mut series = Vec::new();
    for entity in slice.entities.values() {
        let about = |metric| Subject::of(entity, metric);
        series.extend(entity.tracks.iter().map(|track| of_track(about(None), track, window)));
        let marks = entity.rss_marks.iter().map(|&(time, bytes)| Reading {
            span: Span::new(time, time),
            covered: 0,
            value: Ok(bytes),
        });
        if marks.len() > 0 {
            let subject = Subject { unit: Some(Unit::Bytes), ..about(Some("rss_mark")) };
            series.push((subject, marks.collect()));
        }
        if entity.kind == "missing" {
            let reason = entity.attributes.text("reason").unwrap_or_default();
            let subject = Subject { name: entity.attributes.text("source"), ..about(None) };
            series.push((subject, Vec::from_iter(gap(entity.life, reason, window))));
        }
    }
    let has_news = |track: &&Track| track.kind == SeriesKind::Gauge || track.total() > Some(0.0);
    let derived = slice.derived.iter().filter(has_news);
    series.extend(derived.map(|track| of_track(Subject::bare("derived"), track, window)));
    series
}

/// The stretches of time in which every series is lost.
pub fn of_losses(losses: &[Loss], window: &Window) -> Series {
    let gaps = losses.iter().filter_map(|loss| gap(loss.span()?, loss.to_string(), window));
    (Subject::bare("capture"), gaps.collect())
}

fn of_track(subject: Subject, track: &Track, window: &Window) -> Series {
    let is_counter = track.kind == SeriesKind::Counter;
    // A counter that rose by nothing in no time has no rate. Alone, it still says that it was read.
    let is_idle_instant = |piece: &Piece| piece.span.length() == 0 && piece.stats.area == 0.0;
    let matters = |it: &&Piece| !(is_counter && is_idle_instant(it)) || track.pieces().len() == 1;
    let values = track.pieces().iter().filter(matters).map(|piece| Reading {
        span: piece.span,
        covered: piece.stats.covered,
        value: Ok(if is_counter { tidy(piece.stats.area) } else { piece.stats.mean() }),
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
    let span = span.intersect(window.hull()).filter(|&span| window.touches(span))?;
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
