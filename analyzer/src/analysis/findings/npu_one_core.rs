//! One NPU core worked while the others idled.

use super::evidence::{Npu, Steps};
use super::wording::{duration, name};
use super::{Finding, Kind};
use crate::format::units::percent;
use crate::load::{Recording, seconds};

const IDLE_PCT: f64 = 5.0;

pub fn find(recording: &Recording, steps: &Steps) -> Option<Finding> {
    let npu = Npu::new(recording);
    let others = npu.cores.len().checked_sub(1).filter(|&others| others > 0)?;
    let idle_cores = |step| npu.loads(step).flatten().filter(|&load| load <= IDLE_PCT).count();
    let time = steps.when(|step| npu.is_busy(step) && idle_cores(step) == others);
    let (core, load_pct) = npu.busiest(&time).filter(|_| steps.lasted(&time))?;

    let length = steps.length(&time);
    let text = format!(
        "Only one of the NPU's {} cores worked for {}: {} was at {} load.",
        npu.cores.len(),
        duration(length),
        name(&core.name()),
        percent(load_pct),
    );
    let advice = "Run a context on each core, or spread the model with rknn_set_core_mask.";
    let finding = Finding::new(Kind::NpuOneCore, time.bounds(), text, advice)
        .about(core.name())
        .with("duration_s", seconds(length))
        .with("npu_pct", load_pct)
        .with("idle_cores", others as f64);
    Some(finding)
}
