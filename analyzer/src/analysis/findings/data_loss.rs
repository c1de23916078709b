//! Detects missed samples, gaps and damage, which make the other results less reliable.

use tachograph_schema::catalogue::{entity, metric};

use super::evidence::{Evidence, when};
use super::rule::{Detection, Rule};
use super::wording::duration;
use crate::format::units::{count, counted, percent};
use crate::load::{AttributeText, DataLoss, Micros, Recording, Span, Window, seconds};

pub const RULE: Rule = Rule {
    summary: "Samples are missing, so the other results are less reliable",
    description: "
| Symptom | Number |
|---|---|
| Chunks were damaged, or the recorder could not store them | `lost_s` |
| The capture has no clean end | `cut_at_s` |
| Three samples or more were missed, and they were 5% of all samples or covered 30 s | `missed_samples` |
| The machine was suspended | `suspended_s` |
| Other parts of the files cannot be read | `unreadable_parts` |

Files that were deleted by rotation are not a loss.",
    numbers: &["lost_s", "cut_at_s", "missed_samples", "suspended_s", "unreadable_parts"],
    requires: &[],
    min_duration: 0,
    evaluate: |evidence| detect(evidence).into(),
};

/// Missed samples are reported if there are this many, and they are either `MIN_MISSED_SHARE` of
/// all samples or cover `MIN_MISSED_TIME`.
const MIN_MISSED: f64 = 3.0;
const MIN_MISSED_SHARE: f64 = 0.05;
const MIN_MISSED_TIME: Micros = 30_000_000;

const DAMAGE_ADVICE: &str =
    "Locate the damage with tacho verify, and copy the capture again if you can.";

/// One kind of loss.
struct DataLossDetail {
    span: Span,
    /// A complete sentence.
    text: String,
    advice: &'static str,
    /// The key of `number` in the finding's numbers.
    key: &'static str,
    number: f64,
}

fn detect(Evidence { recording, losses, .. }: &Evidence) -> Option<Detection> {
    let symptoms = [
        lost_chunks(recording, losses),
        truncation(recording, losses),
        missed_samples(recording),
        suspends(recording),
    ];
    let mut symptoms: Vec<DataLossDetail> = symptoms.into_iter().flatten().collect();
    if losses.iter().all(|loss| loss.span().is_none()) {
        symptoms.extend(unreadable_parts(recording, losses));
    }
    let span = Window::new(symptoms.iter().map(|symptom| symptom.span)).bounds();
    let text = symptoms.iter().map(|symptom| symptom.text.as_str()).collect::<Vec<_>>().join(" ");
    let detection = Detection::new(span, text, symptoms.first()?.advice);
    Some(
        symptoms
            .iter()
            .fold(detection, |detection, symptom| detection.number(symptom.key, symptom.number)),
    )
}

/// Chunks that the recorder could not store, or that were damaged later.
fn lost_chunks(recording: &Recording, losses: &[DataLoss]) -> Option<DataLossDetail> {
    let gaps = losses.iter().filter(|loss| matches!(loss, DataLoss::MissingChunks { .. }));
    let gaps = Window::new(gaps.filter_map(DataLoss::span)).intersect(&recording.window);
    let dropped = recording.events("dropped").rfind(|it| recording.window.contains(it.time_us));
    let at_drop = dropped.map(|dropped| Span::new(dropped.time_us, dropped.time_us));
    let span = (gaps.length() > 0).then(|| gaps.bounds()).or(at_drop)?;
    let how_much = if gaps.length() > 0 { duration(gaps.length()) } else { "Some".to_owned() };
    let (why, advice) = match dropped {
        Some(dropped) => (
            format!(
                "the recorder could not store them ({})",
                dropped.attributes.text("reason").unwrap_or_default()
            ),
            "Record to storage that is faster or has more room, such as /dev/shm.",
        ),
        None => ("the capture is damaged or a part is missing".to_owned(), DAMAGE_ADVICE),
    };
    let text = format!("{how_much} of the samples are lost: {why}.");
    Some(DataLossDetail { span, text, advice, key: "lost_s", number: seconds(gaps.length()) })
}

fn truncation(recording: &Recording, losses: &[DataLoss]) -> Option<DataLossDetail> {
    let end = losses.iter().find(|loss| matches!(loss, DataLoss::MissingEnd { .. }))?.span()?;
    recording.window.touches(end).then(|| DataLossDetail {
        span: end,
        text: format!(
            "The capture is cut off at {}, so how the run ended is unknown.",
            duration(end.to)
        ),
        advice: "Unless it is still recording, look for a power cut, a full disk or a kill -9.",
        key: "cut_at_s",
        number: seconds(end.to),
    })
}

fn missed_samples(recording: &Recording) -> Option<DataLossDetail> {
    let track = recording.entity(entity::RECORDER)?.track(metric::MISSED_SAMPLES)?;
    let missed = track.total()?.round();
    let share = missed / (missed + recording.sample_count as f64);
    let is_long = missed * recording.sample_interval as f64 >= MIN_MISSED_TIME as f64;
    (missed >= MIN_MISSED && (share >= MIN_MISSED_SHARE || is_long)).then(|| DataLossDetail {
        span: when(track, |missed| missed.integral > 0.0).bounds(),
        text: format!(
            "The recorder missed {} samples ({}). Totals are correct, but peaks may be hidden.",
            count(missed as u64),
            percent(100.0 * share),
        ),
        advice: "Sample less often with --interval, or run the recorder at a higher priority.",
        key: "missed_samples",
        number: missed,
    })
}

fn suspends(recording: &Recording) -> Option<DataLossDetail> {
    let suspends = recording.suspends();
    let slept = suspends.iter().map(|it| it.slept).fold(0, Micros::saturating_add);
    Some(DataLossDetail {
        span: Span::new(suspends.first()?.woke, suspends.last()?.woke),
        text: format!(
            "The machine was suspended for {}, which no metric includes.",
            duration(slept)
        ),
        advice: "Prevent that while recording, for example with systemd-inhibit.",
        key: "suspended_s",
        number: seconds(slept),
    })
}

/// Damage that cannot be tied to a time.
fn unreadable_parts(recording: &Recording, losses: &[DataLoss]) -> Option<DataLossDetail> {
    (!losses.is_empty()).then(|| DataLossDetail {
        span: recording.window.bounds(),
        text: format!("{} of the capture cannot be read.", counted(losses.len(), "part", "parts")),
        advice: DAMAGE_ADVICE,
        key: "unreadable_parts",
        number: losses.len() as f64,
    })
}
