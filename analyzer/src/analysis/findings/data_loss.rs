//! Missed samples, gaps or damage that weaken the other figures.

use tachograph_schema::catalogue::{entity, metric};

use super::evidence::when;
use super::wording::duration;
use super::{Finding, Kind};
use crate::format::units::{count, counted, percent};
use crate::load::{AttributeText, DataLoss, Micros, Recording, Span, Window, seconds};

/// Missed samples matter if there are this many and this share of all, or this much time's worth.
const LEAST_MISSED: f64 = 3.0;
const MISSED_SHARE: f64 = 0.05;
const MISSED_TIME: Micros = 30_000_000;

const COPY_AGAIN: &str = "See where with tacho verify, and copy the capture again if you can.";

struct Sign {
    span: Span,
    /// A sentence.
    text: String,
    advice: &'static str,
    /// Its entry in the finding's numbers.
    key: &'static str,
    number: f64,
}

pub fn find(recording: &Recording, losses: &[DataLoss]) -> Option<Finding> {
    let signs =
        [lost(recording, losses), cut(recording, losses), missed(recording), slept(recording)];
    let mut signs: Vec<Sign> = signs.into_iter().flatten().collect();
    if losses.iter().all(|loss| loss.span().is_none()) {
        signs.extend(unreadable(recording, losses));
    }
    let span = Window::new(signs.iter().map(|sign| sign.span)).bounds();
    let text = signs.iter().map(|sign| sign.text.as_str()).collect::<Vec<_>>().join(" ");
    let finding = Finding::new(Kind::DataLoss, span, text, signs.first()?.advice);
    Some(signs.iter().fold(finding, |finding, sign| finding.with(sign.key, sign.number)))
}

/// Chunks that the recorder could not store, or that were damaged since.
fn lost(recording: &Recording, losses: &[DataLoss]) -> Option<Sign> {
    let holes = losses.iter().filter(|loss| matches!(loss, DataLoss::MissingChunks { .. }));
    let holes = Window::new(holes.filter_map(DataLoss::span)).intersect(&recording.window);
    let dropped = recording.events("dropped").rfind(|it| recording.window.contains(it.time_us));
    let at_drop = dropped.map(|dropped| Span::new(dropped.time_us, dropped.time_us));
    let span = (holes.length() > 0).then(|| holes.bounds()).or(at_drop)?;
    let how_much = if holes.length() > 0 { duration(holes.length()) } else { "Some".to_owned() };
    let (why, advice) = match dropped {
        Some(dropped) => (
            format!(
                "the recorder could not store them ({})",
                dropped.attributes.text("reason").unwrap_or_default()
            ),
            "Record to storage that is faster or has more room, such as /dev/shm.",
        ),
        None => ("the capture is damaged or lacks a part".to_owned(), COPY_AGAIN),
    };
    let text = format!("{how_much} of the samples are lost: {why}.");
    Some(Sign { span, text, advice, key: "lost_s", number: seconds(holes.length()) })
}

fn cut(recording: &Recording, losses: &[DataLoss]) -> Option<Sign> {
    let end = losses.iter().find(|loss| matches!(loss, DataLoss::MissingEnd { .. }))?.span()?;
    recording.window.touches(end).then(|| Sign {
        span: end,
        text: format!(
            "The capture stops short at {}, so how the run ended is unknown.",
            duration(end.to)
        ),
        advice: "Unless it is still recording, look for a power cut, a full disk or a kill -9.",
        key: "cut_at_s",
        number: seconds(end.to),
    })
}

fn missed(recording: &Recording) -> Option<Sign> {
    let track = recording.entity(entity::RECORDER)?.track(metric::MISSED_SAMPLES)?;
    let missed = track.total()?.round();
    let share = missed / (missed + recording.sample_count as f64);
    let is_long = missed * recording.sample_interval as f64 >= MISSED_TIME as f64;
    (missed >= LEAST_MISSED && (share >= MISSED_SHARE || is_long)).then(|| Sign {
        span: when(track, |missed| missed.integral > 0.0).bounds(),
        text: format!(
            "The recorder missed {} samples ({}). Totals hold, but peaks may be hidden.",
            count(missed as u64),
            percent(100.0 * share),
        ),
        advice: "Sample less often with --interval, or run the recorder at a higher priority.",
        key: "missed_samples",
        number: missed,
    })
}

fn slept(recording: &Recording) -> Option<Sign> {
    let suspends = recording.suspends();
    let slept = suspends.iter().map(|it| it.slept).fold(0, Micros::saturating_add);
    Some(Sign {
        span: Span::new(suspends.first()?.woke, suspends.last()?.woke),
        text: format!("The machine slept for {}, which no figure counts.", duration(slept)),
        advice: "Keep it awake while recording, as systemd-inhibit does.",
        key: "suspended_s",
        number: seconds(slept),
    })
}

/// Damage that cannot be tied to a time.
fn unreadable(recording: &Recording, losses: &[DataLoss]) -> Option<Sign> {
    (!losses.is_empty()).then(|| Sign {
        span: recording.window.bounds(),
        text: format!("{} of the capture cannot be read.", counted(losses.len(), "part", "parts")),
        advice: COPY_AGAIN,
        key: "unreadable_parts",
        number: losses.len() as f64,
    })
}
