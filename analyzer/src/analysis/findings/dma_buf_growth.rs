//! Detects a process whose device buffers rose steadily.

use tachograph_schema::catalogue::{entity, metric};

use super::evidence::{Evidence, SteadyGrowth};
use super::rule::{Detection, Requirement, Rule};
use super::wording::{byte_rate, duration, task};
use crate::format::units::bytes;

pub const RULE: Rule = Rule {
    summary: "A process's device buffers rose steadily",
    description: "
The size of the dma-bufs that a process had descriptors for rose steadily, in the sense of
[`fd_growth`](#fd_growth), by 1 MiB and 5%. RSS does not include these buffers. If several processes
qualify, the finding is about the one that grew fastest.",
    numbers: &["pid", "growth_bytes", "growth_bytes_per_s", "dma_buf_bytes"],
    requires: &[Requirement::AnyMetric("sizes of dma-bufs", &[(entity::PROCESS, metric::DMA_BUF)])],
    min_duration: SteadyGrowth::MIN_DURATION,
    evaluate: |evidence| detect(evidence).into(),
};

const MIN_GROWTH_BYTES: f64 = 1_048_576.0;

fn detect(Evidence { recording, .. }: &Evidence) -> Option<Detection> {
    let growing = recording.entities_of(entity::PROCESS).filter_map(|process| {
        Some((process, SteadyGrowth::find(process.track(metric::DMA_BUF)?, MIN_GROWTH_BYTES)?))
    });
    let (process, growth) = growing.max_by(|(_, a), (_, b)| a.per_s.total_cmp(&b.per_s))?;
    let text = format!(
        "Device memory (dma-bufs) of {} rose steadily from {} to {} in {}, or {}. RSS does not show it.",
        task(process),
        bytes(growth.first),
        bytes(growth.last),
        duration(growth.span.length()),
        byte_rate(growth.per_s),
    );
    let advice = format!(
        "Release or reuse the buffers of each frame, as with rknn_destroy_mem. That would have saved up \
         to {} in this run.",
        bytes(growth.last - growth.first)
    );
    let detection = Detection::new(growth.span, text, advice)
        .subject(process.label())
        .number("pid", process.attributes.int("pid").map(|pid| pid as f64))
        .number("growth_bytes", growth.last - growth.first)
        .number("growth_bytes_per_s", growth.per_s.round())
        .number("dma_buf_bytes", growth.last);
    Some(detection)
}
