//! The runs that `diff` and `check` work on: their metrics, findings, outcome and completeness.

use std::collections::HashMap;

use anyhow::Result;
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;
use tachograph_schema::catalogue::{Metric, entity};

use super::key::MetricKey;
use super::named_totals::SummaryWithNamedTotals;
use crate::analysis::findings::{self, Finding, FindingKind};
use crate::analysis::lower_bounds::LowerBoundReasons;
use crate::analysis::profile::Profile;
use crate::analysis::summary::Summary;
use crate::analysis::summary::phases::CpuTimeSource;
use crate::analysis::summary::run::{ExitSummary, HostSummary};
use crate::format::units;
use crate::load::{Entity, Measurements, Recording, Window};

/// One run in a comparison or a check.
pub struct ComparedRun {
    pub name: String,
    pub recording_id: String,
    pub is_simulated: bool,
    pub host: HostSummary,
    /// The part of the recording that the metrics cover.
    pub window: Window,
    /// The [`SummaryWithNamedTotals`] as JSON.
    pub json: Value,
    pub context: MetricContext,
    pub outcome: TargetOutcome,
    /// Why the metrics may cover only part of the run.
    pub incomplete_reason: Option<String>,
    /// The kinds of finding that could not have been detected in this run, with the reasons.
    pub not_evaluated: IndexMap<FindingKind, String>,
    pub lower_bounds: LowerBoundReasons,
    /// Why functions may have much more time than the samples show.
    pub incomplete_profile_reason: Option<String>,
}

/// The parts of a summary that are needed to interpret its metrics.
#[derive(Default)]
pub struct MetricContext {
    pub findings: Vec<Finding>,
    pub core_count: Option<usize>,
    pub duration_s: f64,
    pub cpu_total_s: Option<f64>,
    pub cpu_lower_bound_reason: Option<String>,
    pub peak_rss_bytes: Option<i64>,
    /// The starting temperature of each thermal zone.
    pub start_c: IndexMap<String, Option<f64>>,
    sensor_units: HashMap<String, String>,
    /// The number of open runs of each phase whose CPU time comes from the markers' `cpu=`.
    marker_timed_phases: HashMap<String, usize>,
}

impl MetricContext {
    fn new(summary: &Summary) -> Self {
        let Summary { board, phases, .. } = summary;
        MetricContext {
            findings: summary.findings.clone(),
            duration_s: summary.capture.duration_s,
            core_count: Some(summary.system.cores.len()),
            cpu_total_s: summary.cpu.total_s,
            cpu_lower_bound_reason: summary.cpu.lower_bound_reason.clone(),
            peak_rss_bytes: summary.memory.peak_rss_bytes,
            start_c: board
                .thermal
                .iter()
                .map(|(name, zone)| (name.clone(), zone.start_c))
                .collect(),
            sensor_units: (board.sensors.iter())
                .filter_map(|(name, sensor)| {
                    Some((name.clone(), sensor.unit.as_ref()?.key().into()))
                })
                .collect(),
            marker_timed_phases: (phases.iter())
                .filter(|(_, phase)| phase.cpu_from == Some(CpuTimeSource::Writer))
                .map(|(name, phase)| (name.clone(), phase.left_open))
                .collect(),
        }
    }
}

impl ComparedRun {
    pub fn new(summary: &Summary, recording: &Recording, outcome: TargetOutcome) -> Result<Self> {
        let capture = &summary.capture;
        let incomplete_reason = if capture.complete {
            outcome.incomplete_reason().map(str::to_owned)
        } else {
            let loss = capture.losses.last().map_or("the rest is in other files", String::as_str);
            Some(format!("the capture is incomplete ({loss})"))
        };
        Ok(ComparedRun {
            name: capture.name.clone(),
            recording_id: capture.recording_id.clone(),
            is_simulated: capture.simulated,
            host: summary.host.clone(),
            window: recording.window.clone(),
            json: serde_json::to_value(SummaryWithNamedTotals::new(summary))?,
            context: MetricContext::new(summary),
            outcome,
            incomplete_reason,
            not_evaluated: summary.not_evaluated.clone(),
            lower_bounds: LowerBoundReasons::new(recording),
            incomplete_profile_reason: summary
                .profile
                .as_ref()
                .and_then(Profile::incomplete_reason),
        })
    }

    /// Removes the metrics of a run with nothing in the selected time. Its outcome still counts.
    pub fn without_metrics(self, reason: &str) -> Self {
        let (window, json, context) = Default::default();
        let incomplete_reason = Some(format!("it {reason}"));
        ComparedRun { window, json, context, incomplete_reason, ..self }
    }

    pub fn number(&self, key: &MetricKey) -> Option<f64> {
        key.find(&self.json)?.as_f64()
    }

    pub fn finding(&self, kind: FindingKind) -> Option<&Finding> {
        self.context.findings.iter().find(|finding| finding.kind == kind)
    }

    /// If `key` is a metric of a sensor, returns the sensor's unit.
    pub fn sensor_unit(&self, key: &MetricKey) -> Option<&str> {
        let sensor = key.is_under("sensors").then(|| key.name(1))?;
        self.context.sensor_units.get(sensor).map(String::as_str)
    }

    /// If `key` is a phase's CPU time from the markers' `cpu=`, returns the number of the phase's
    /// open runs, which that time excludes.
    pub fn open_runs_in_marker_cpu(&self, key: &MetricKey) -> Option<usize> {
        let phase = key.is_under("phases.*.cpu_s").then(|| key.name(1))?;
        self.context.marker_timed_phases.get(phase).copied()
    }

    /// Describes each thing that went wrong in the run.
    pub fn problems(&self) -> impl Iterator<Item = String> {
        let problems = self.outcome.problem().into_iter().chain(self.incomplete_reason.clone());
        problems.map(|problem| format!("{}: {problem}", self.name))
    }
}

/// The runs of one build, of which there is at least one.
pub struct RunSet {
    /// The paths that the user gave, and any conditions or window that apply to this side alone.
    pub name: String,
    pub runs: Vec<ComparedRun>,
}

/// The description of a [`RunSet`] in the output.
#[derive(Serialize)]
pub struct RunSetInfo {
    pub name: String,
    pub captures: Vec<String>,
    pub simulated: bool,
}

impl RunSet {
    pub fn info(&self) -> RunSetInfo {
        RunSetInfo {
            name: self.name.clone(),
            captures: self.runs.iter().map(|run| run.name.clone()).collect(),
            simulated: self.runs.iter().any(|run| run.is_simulated),
        }
    }
}

/// How the target of a run ended. This covers the whole recording, whatever time is selected.
pub enum TargetOutcome {
    /// The target exited with status 0, or was not expected to end during the recording.
    Success,
    /// The text completes a sentence that starts with "the target".
    Failed(String),
    /// The target ended, but its status could not be read.
    Unknown,
    /// The recording ended before the command that it launched.
    StillRunning,
    /// No sample found a process of the target.
    NeverSeen,
}

impl TargetOutcome {
    /// The only tracks that [`Self::from_observed`] reads.
    pub const METRICS: [Metric; 4] = findings::KILLED_METRICS;

    pub fn from_launched(exit: &ExitSummary) -> TargetOutcome {
        TargetOutcome::from_status(exit.code, exit.signal).unwrap_or(TargetOutcome::StillRunning)
    }

    /// Works out the outcome of a target that the recorder did not launch. Only a parent receives
    /// an exit status, so this needs a sample of the zombie process, or evidence of a kill.
    pub fn from_observed(whole: &Measurements) -> TargetOutcome {
        if whole.entity(entity::TREE).is_some() && whole.entity(entity::PROCESS).is_none() {
            return TargetOutcome::NeverSeen;
        }
        let is_ended_target = |process: &&Entity| process.ended && process.is_root();
        let mut outcome = TargetOutcome::Success;
        for Entity { attributes, .. } in whole.entities_of(entity::PROCESS).filter(is_ended_target)
        {
            match TargetOutcome::from_status(attributes.int("exit_code"), attributes.int("signal"))
            {
                Some(failed @ TargetOutcome::Failed(_)) => return failed,
                Some(_) => {}
                None => outcome = TargetOutcome::Unknown,
            }
        }
        if findings::was_killed(whole) {
            TargetOutcome::Failed("was killed".to_owned())
        } else {
            outcome
        }
    }

    fn from_status(code: Option<i64>, signal: Option<i64>) -> Option<TargetOutcome> {
        Some(match (code, signal) {
            (_, Some(signal)) => {
                TargetOutcome::Failed(format!("was killed by {}", units::signal(signal)))
            }
            (Some(0), None) => TargetOutcome::Success,
            (code, None) => TargetOutcome::Failed(format!("exited with status {}", code?)),
        })
    }

    /// Describes a bad outcome that still leaves the run's metrics complete.
    fn problem(&self) -> Option<String> {
        match self {
            TargetOutcome::Failed(how) => Some(format!("the target {how}")),
            TargetOutcome::Unknown => Some(UNKNOWN_STATUS_MESSAGE.to_owned()),
            _ => None,
        }
    }

    /// Explains why the run's metrics do not cover everything that the target did.
    fn incomplete_reason(&self) -> Option<&'static str> {
        match self {
            TargetOutcome::StillRunning => {
                Some("the recording ended before the command did, which may have failed")
            }
            TargetOutcome::NeverSeen => Some("no process of the target was ever seen"),
            _ => None,
        }
    }
}

const UNKNOWN_STATUS_MESSAGE: &str = "\
    the target ended with a status that could not be read, so it may have \
    crashed (launch it with tacho-record, or stop recording before it ends)";
