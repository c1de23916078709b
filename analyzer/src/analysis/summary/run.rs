//! The summary of the capture itself, its host, the exit status and the recorder.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;
use tachograph_schema::catalogue::{entity, metric};

use crate::analysis::attributes::{final_text, npu_driver};
use crate::analysis::derived::{round_decimals, round_to_int};
use crate::analysis::names::named;
use crate::format::clock::utc_date;
use crate::load::{self, AttributeText, ClockAnchor, Recording, seconds};

/// The name of the capture's file or folder, and the start and end of the window.
#[derive(Debug, Serialize, JsonSchema)]
pub struct CaptureSummary {
    pub name: String,
    /// The id that all files of a recording share.
    pub recording_id: String,
    /// How the target was chosen: `launch`, `attach`, `follow`, `cgroup`, `all` or `system`.
    pub mode: Option<String>,
    /// The target's arguments. Null with `--no-cmdline`.
    pub command: Option<Vec<String>>,
    /// The value of [`--process`](analysis.md#one-process), if it was given.
    pub process: Option<String>,
    /// The date and time of `from_s`, in UTC.
    pub started_at: Option<String>,
    pub from_s: f64,
    pub to_s: f64,
    /// The length of the window. With `--phase`, only the time inside the phase counts.
    pub duration_s: f64,
    /// The sampling interval of tasks, or of the system if there is no target.
    pub interval_s: Option<f64>,
    /// The number of samples taken at that interval.
    pub samples: u64,
    /// The number of samples that were missed.
    pub missed_samples: Option<i64>,
    /// The time for which the machine was suspended, which no other value includes.
    pub suspended_s: f64,
    /// True only if the capture runs from the start to a clean end with nothing lost, whatever the
    /// window.
    pub complete: bool,
    /// A description of each loss of data.
    pub losses: Vec<String>,
    /// True if [simulated kernel files](recording.md#sampling-and-output) were read.
    pub simulated: bool,
    /// The values given with `--tag`.
    pub tags: BTreeMap<String, String>,
}

impl CaptureSummary {
    pub fn new(capture: &load::Capture, recording: &Recording) -> Self {
        let (metadata, window) = (&recording.metadata, &recording.window);
        let started = ClockAnchor::wall_time(&ClockAnchor::all(recording), window.bounds().from);
        let root_command = || recording.root()?.attributes.list("cmdline");
        let recorder = recording.entity(entity::RECORDER);
        CaptureSummary {
            name: capture.name.clone(),
            recording_id: format!("{:016x}", capture.id),
            mode: metadata.text("mode"),
            command: metadata.list("command").or_else(root_command),
            process: capture.selected_process(),
            started_at: started.and_then(utc_date),
            from_s: seconds(window.bounds().from),
            to_s: seconds(window.bounds().to),
            duration_s: seconds(window.length()),
            interval_s: (recording.sample_interval > 0).then(|| seconds(recording.sample_interval)),
            samples: recording.sample_count,
            missed_samples: recorder
                .and_then(|recorder| recorder.total(metric::MISSED_SAMPLES))
                .map(round_to_int),
            suspended_s: round_decimals(
                recording.suspends().iter().map(|suspend| seconds(suspend.slept)).sum(),
            ),
            complete: capture.is_complete(),
            losses: capture.losses.iter().map(ToString::to_string).collect(),
            simulated: recording.is_simulated(),
            tags: tags(metadata),
        }
    }
}

/// The values given with `--tag`.
pub fn tags(metadata: &tachograph_schema::Attributes) -> BTreeMap<String, String> {
    let tag = |key: &str| Some((key.strip_prefix("tag.")?.to_owned(), metadata.text(key)?));
    metadata.iter().filter_map(|(key, _)| tag(key)).collect()
}

/// The machine that was recorded, as text.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct HostSummary {
    pub name: Option<String>,
    pub board: Option<String>,
    pub soc: Option<String>,
    pub kernel: Option<String>,
    pub arch: Option<String>,
    pub npu_driver: Option<String>,
    /// The governor of each clock at the end of the window.
    pub governors: IndexMap<String, String>,
}

impl HostSummary {
    pub fn new(recording: &Recording) -> Self {
        let text = |name| recording.metadata.text(name);
        let clocks = named(recording, entity::CLOCK).into_iter();
        HostSummary {
            name: text("host"),
            board: text("board"),
            soc: text("soc"),
            kernel: text("kernel"),
            arch: text("arch"),
            npu_driver: npu_driver(recording),
            governors: clocks
                .filter_map(|(name, clock)| Some((name, final_text(recording, clock, "governor")?)))
                .collect(),
        }
    }
}

/// How a launched command ended. Both values are null if the recording ended first. In other modes,
/// or if `--process` leaves the command out, `exit` itself is null.
#[derive(Debug, Serialize, JsonSchema)]
pub struct ExitSummary {
    pub code: Option<i64>,
    pub signal: Option<i64>,
}

impl ExitSummary {
    pub fn new(capture: &load::Capture) -> Option<Self> {
        let number = |name| capture.exit.as_ref()?.int(name);
        capture
            .is_launched()
            .then(|| ExitSummary { code: number("code"), signal: number("signal") })
    }
}

/// The recorder's own version and cost.
#[derive(Debug, Serialize, JsonSchema)]
pub struct RecorderSummary {
    pub version: Option<String>,
    pub cpu_s: Option<f64>,
    pub peak_rss_bytes: Option<i64>,
}

impl RecorderSummary {
    pub fn new(recording: &Recording) -> Self {
        let recorder = recording.entity(entity::RECORDER);
        RecorderSummary {
            version: recording.metadata.text("recorder_version"),
            cpu_s: recorder.and_then(|recorder| recorder.total(metric::CPU)).map(round_decimals),
            peak_rss_bytes: recorder
                .and_then(|recorder| recorder.stats(metric::PEAK_RSS))
                .map(|rss| round_to_int(rss.max)),
        }
    }
}
