//! `tacho memory`

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use tachograph_schema::catalogue::entity;

use super::Status;
use super::moment::Moment;
use super::selection::{Selected, Selection};
use crate::analysis::memory::audit::Audit;
use crate::analysis::memory::peak::PeakTimes;
use crate::analysis::memory::reading::{Reading, Snapshot};
use crate::analysis::memory::residence::Residence;
use crate::analysis::memory::{self, Memory, Run};
use crate::analysis::timeline::Timeline;
use crate::cli::{messages, stdout};
use crate::load::{CaptureReader, Entity, Micros, Recording, Span, Track, seconds};
use crate::render;

#[derive(clap::Args)]
pub struct Args {
    /// The reading that held at this time, or `peak` for the one nearest the peak [default: the last]
    #[arg(long, value_name = "T|peak", value_parser = At::parse)]
    at: Option<At>,

    /// Show what this model file holds, and how much of it was resident
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,

    /// How to show the result
    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Text)]
    format: Format,

    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy)]
enum At {
    Peak,
    Time(Moment),
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// Tables of classes, processes and mappings
    Text,
    /// Every figure, with units in the keys
    Json,
    /// The root process, in the layout of the memory audit script
    AuditJson,
}

impl At {
    fn parse(text: &str) -> Result<At, String> {
        if text.trim().eq_ignore_ascii_case("peak") {
            return Ok(At::Peak);
        }
        Moment::parse(text).map(At::Time).map_err(|advice| format!("{advice}; or say `peak`"))
    }
}

impl Args {
    pub fn run(self) -> Result<Status> {
        let model = self.model.as_deref().map(super::model::read).transpose()?;
        let selected = self.selection.open()?;
        let (capture, mut recording) = (&selected.capture, selected.load()?);
        let Some(Span { from: first, .. }) = recording.tree_pss().and_then(Track::span) else {
            let why = memory::why_no_readings(capture, &recording);
            bail!("{} has no memory maps: {why}", capture.name);
        };
        let peak = PeakTimes::find(capture, &selected.window, &recording)?
            .unwrap_or(PeakTimes { highest_pss: first, nearest_reading: first });

        let asked = match self.at {
            None => None,
            Some(At::Peak) => Some(peak.nearest_reading),
            Some(At::Time(moment)) => Some(inside(&selected, moment)?),
        };
        if self.format == Format::AuditJson {
            let name = &capture.name;
            let root = recording.root().with_context(|| format!("{name} has no root process"))?;
            let snapshot = snapshot(&selected, &recording, asked, first, Some(root))?;
            let audit = Audit::new(&snapshot, root.id, model.map(|model| model.audit()));
            let audit =
                audit.with_context(|| format!("{name} has no reading of its root process then"))?;
            return stdout::print_json(&audit).map(|()| Status::Fine);
        }

        let snapshot = snapshot(&selected, &recording, asked, first, None)?;
        let mut reading =
            Reading::new(&snapshot, if asked.is_some() { &snapshot.recording } else { &recording });
        let model = self.model.zip(model);
        let model = model.map(|(path, model)| Residence::new(&path, model, &reading));
        if let Some(model) = &model {
            reading.count_as_model(&model.mapped_as);
            recording.count_as_model(&model.mapped_as);
        }
        let memory = Memory::new(&recording, reading, Run::new(&recording, &peak), model);
        if self.format == Format::Json {
            stdout::print_json(&memory)?;
        } else {
            let steps = recording.window.bounds().split(render::memory::CURVE_STEPS);
            let timeline = Timeline::with_steps(&recording, steps);
            stdout::print(&render::memory::text(&capture.name, &memory, &timeline))?;
        }
        Ok(Status::Fine)
    }
}

fn inside(selected: &Selected, moment: Moment) -> Result<Micros> {
    let (time, bounds) = (moment.resolve(&selected.capture)?, selected.window.bounds());
    ensure!(
        bounds.contains(time),
        "--at is outside {}: give a time from {:.3} s to {:.3} s",
        selected.capture.name,
        seconds(bounds.from),
        seconds(bounds.to)
    );
    Ok(time)
}

/// The time asked for, if a reading held then. Otherwise that of the last reading before it,
/// which outlives its process here, or else that of the `first`.
fn snapshot(
    selected: &Selected,
    recording: &Recording,
    asked: Option<Micros>,
    first: Micros,
    only: Option<&Entity>,
) -> Result<Snapshot> {
    let (capture, bounds) = (&selected.capture, selected.window.bounds());
    let until = asked.unwrap_or(bounds.to).max(first);
    if asked.is_some_and(|asked| asked < first) {
        messages::note("no maps had been read by then, so this is the first reading");
    }
    let read_at = capture.last_map_reading_times(until)?;
    let is_wanted = |process| only.is_none_or(|only| only.id == process);
    let last =
        read_at.iter().filter(|(process, _)| is_wanted(**process)).map(|(_, &time)| time).max();
    let load = |time: Micros| {
        // Far enough back to take in a sample of the tasks.
        let before = 2 * recording.sample_interval + 5_000_000;
        let window = Span::new((time - before).max(0), time + 1).into();
        let recording = capture.range(&window, CaptureReader::FULL_RESOLUTION)?;
        anyhow::Ok(Snapshot { time, recording, read_at: read_at.clone() })
    };
    if asked.is_some() {
        let then = load(until)?;
        if then.live(entity::MAP_CLASS).filter_map(|class| class.parent).any(is_wanted) {
            return Ok(then);
        }
    }
    load(last.unwrap_or(first).max(first))
}
