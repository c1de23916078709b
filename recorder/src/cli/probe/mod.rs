//! `tacho-record probe`: what can be read on this machine, what cannot, and what a sample costs.

mod kernel;
mod npu_jobs;
mod report;
mod stacks;
mod text;

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::time::ClockId;
use tachograph_schema::{Attributes, Writer};

use self::report::ProbeReport;
use crate::os::clock::{now_us, read_us};
use crate::session::metadata;
use crate::sources::schedule::next_deadline;
use crate::sources::system::SystemSource;
use crate::sources::{Source, board, tasks};

/// The timed samples are spaced out, because in a recording each sample finds the CPU caches cold.
const TRIAL_INTERVAL_US: i64 = 25_000;
const TRIAL_SAMPLES: i64 = 10;

pub fn run(procfs: &Path, board: board::BoardConfig, as_json: bool) -> Result<()> {
    let report = gather(procfs, board)?;
    let text = if as_json { report::render_json(&report) } else { text::render(&report) };
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the report"),
    }
}

fn gather(procfs: &Path, config: board::BoardConfig) -> Result<ProbeReport> {
    let sysroot = config.sysroot.clone();
    let start_us = now_us();
    let mut capture = Writer::new(0, start_us, Attributes::new())?;
    let tasks_cost_us = cost_of_tasks(&mut capture);

    let start_us = now_us();
    let mut system = SystemSource::new(procfs, &sysroot, TRIAL_INTERVAL_US, start_us);
    let mut boards =
        board::sources(board::BoardConfig { interval_us: TRIAL_INTERVAL_US, ..config }, start_us);
    let system_cost_us = cost_us(start_us, |now_us| {
        system.sample_quietly(&mut capture, now_us);
        boards.iter_mut().for_each(|board| board.sample_quietly(&mut capture, now_us));
    });
    boards.iter_mut().for_each(|board| board.read_and_sample(&mut capture, now_us()));

    Ok(ProbeReport {
        host: host(&sysroot),
        simulated: metadata::is_simulated(&sysroot, procfs),
        root: rustix::process::geteuid().is_root(),
        sections: [
            ("board", boards.iter().flat_map(board::BoardSource::statuses).collect()),
            ("system", system.statuses()),
            ("tasks", kernel::statuses(procfs, &sysroot)),
            ("stacks", stacks::statuses(procfs)),
            ("NPU jobs", npu_jobs::statuses(&sysroot)),
        ],
        system_cost_us,
        tasks_cost_us,
    })
}

fn host(sysroot: &Path) -> Vec<(&'static str, Option<String>)> {
    let (identity, uname) = (board::identity(sysroot), rustix::system::uname());
    let facts = [
        ("board", identity.bytes("board")),
        ("soc", identity.bytes("soc")),
        ("npu_driver", identity.bytes("npu_driver")),
        ("kernel", Some(uname.release().to_bytes())),
        ("arch", Some(uname.machine().to_bytes())),
        ("recorder_version", Some(env!("CARGO_PKG_VERSION").as_bytes())),
    ];
    facts
        .map(|(name, text)| (name, text.map(|text| String::from_utf8_lossy(text).into_owned())))
        .into()
}

/// Measures a sample of one process, using the recorder itself as the target.
fn cost_of_tasks(capture: &mut Writer) -> Option<i64> {
    let config = tasks::ProcessTreeConfig {
        procfs: "/proc".into(),
        interval_us: TRIAL_INTERVAL_US,
        threads: true,
        waits: false,
        full_samples: false,
        cmdline: false,
        scope: tasks::ProcessSelection::Pids(vec![std::process::id() as _]),
        excluded: Vec::new(),
    };
    let mut tree = tasks::ProcessTree::new(capture, config, now_us()).ok()?;
    Some(cost_us(now_us(), |now_us| tree.sample(capture, now_us)))
}

/// The mean CPU time of a sample, over all threads. The first sample opens files, so it is
/// excluded.
fn cost_us(start_us: i64, mut sample: impl FnMut(i64)) -> i64 {
    sample(now_us());
    let before_us = read_us(ClockId::ProcessCPUTime);
    for _ in 0..TRIAL_SAMPLES {
        let asleep_us = now_us();
        let rest_us = next_deadline(start_us, TRIAL_INTERVAL_US, asleep_us) - asleep_us;
        std::thread::sleep(Duration::from_micros(rest_us as u64));
        sample(now_us());
    }
    (read_us(ClockId::ProcessCPUTime) - before_us) / TRIAL_SAMPLES
}
