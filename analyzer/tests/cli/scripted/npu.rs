//! Scripts threads that submit NPU jobs, on an NPU with three first-come cores.

use tachograph_schema::npu::{CallKind, JobDetails, NpuCall};

use super::{START_US, Script, about};

/// A thread that works on the CPU, submits a job, waits for it, and may then idle.
#[derive(Clone, Copy)]
pub struct Submitter {
    pub cpu_us: i64,
    pub npu_us: fn(f64) -> i64,
    pub idle_us: i64,
    /// A mask of cores.
    pub cores: u8,
}

impl Submitter {
    pub fn new(cpu_us: i64, cores: u8) -> Self {
        Submitter { cpu_us, npu_us: |_| 6000, idle_us: 0, cores }
    }
}

/// A job of thread 7 that ran at once, for the whole of its call.
pub fn job(at_s: f64, duration_us: u32, cores: u8) -> NpuCall {
    let job = JobDetails {
        context: 1,
        hardware_us: Some(duration_us),
        requested_cores: 0,
        cores,
        is_nonblocking: false,
    };
    NpuCall { job, ..call(CallKind::Submit, at_s, duration_us) }
}

pub fn call(kind: CallKind, at_s: f64, duration_us: u32) -> NpuCall {
    let start_us = START_US + (at_s * 1e6).round() as i64;
    NpuCall { start_us, duration_us, pid: 7, tid: 7, kind, ..NpuCall::default() }
}

/// Scripts the process `detect`, whose pid is 7. The threads get the tids from 7 on.
pub fn pipeline(duration_s: f64, threads: &[Submitter]) -> Script {
    let mut script = Script::new(duration_s);
    script.metadata.set("soc", "rk3588");
    script.metadata.set("npu_jobs", 1);
    let mut next_submit_us = Vec::from_iter(threads.iter().map(|thread| thread.cpu_us));
    let (mut free_us, mut cpu_spans) = ([0; 3], vec![Vec::new(); threads.len()]);
    while let Some(index) = (0..threads.len()).min_by_key(|&index| next_submit_us[index]) {
        let (Submitter { cpu_us, npu_us, idle_us, cores }, at_us) =
            (threads[index], next_submit_us[index]);
        let (used, npu_us) =
            (|| (0..3).filter(move |core| cores >> core & 1 == 1), npu_us(at_us as f64 / 1e6));
        let end_us = used().map(|core| free_us[core]).fold(at_us, i64::max) + npu_us;
        if end_us as f64 > duration_s * 1e6 {
            break;
        }
        used().for_each(|core| free_us[core] = end_us);
        let own = job(at_us as f64 / 1e6, npu_us as u32, cores);
        script.npu_calls.push(NpuCall {
            tid: 7 + index as i32,
            duration_us: (end_us - at_us) as u32,
            ..own
        });
        cpu_spans[index].push((at_us - cpu_us, at_us));
        next_submit_us[index] = end_us + idle_us + cpu_us;
    }
    let cpu_us = |spans: Vec<(i64, i64)>| {
        move |t: f64| {
            spans
                .iter()
                .map(|&(from, to)| (1e6 * t).clamp(from as f64, to as f64) - from as f64)
                .sum::<f64>()
        }
    };
    script.add("tree", about!()).counter("cpu", "us", cpu_us(cpu_spans.concat()));
    let process = script.add("process", about!(pid = 7, name = "detect", root = 1));
    let process = process.counter("cpu", "us", cpu_us(cpu_spans.concat())).id();
    for (tid, spans) in (7_i64..).zip(cpu_spans) {
        let thread = script.add("thread", about!(tid = tid, name = "worker")).child_of(process);
        thread.counter("cpu", "us", cpu_us(spans));
    }
    script
}
