//! Whole recordings on a scripted clock.

use std::cell::Cell;
use std::fs::File;

use tachograph_schema::catalogue::metric;
use tachograph_schema::{Change, GroupId, Item, Reader, Segment};

use super::*;
use crate::os::clock::ClockReadings;
use crate::sink::{self, CaptureDestination, CaptureOutput};
use crate::sources::cost::RecorderCost;

const SECOND: i64 = 1_000_000;
const START: ClockReadings =
    ClockReadings { now_us: 5 * SECOND, boot_us: 7 * SECOND, wall_us: 1000 * SECOND };

impl TimeSource for &Cell<ClockReadings> {
    fn now_us(&self) -> i64 {
        self.get().now_us
    }

    fn read_all(&self) -> ClockReadings {
        self.get()
    }
}

/// A source that writes an empty row each second.
struct EmptyRowSource(GroupId);

impl Source for EmptyRowSource {
    fn interval_us(&self) -> Option<i64> {
        Some(SECOND)
    }

    fn sample(&mut self, capture: &mut Writer, now_us: i64) {
        capture.sample(self.0, now_us);
    }
}

/// Samples each second. Each step gives the seconds that pass on the monotonic, boot and wall
/// clocks before the next wake-up, and the recording ends a second after the last.
fn record(steps: &[[i64; 3]]) -> Vec<Segment> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.tacho");
    let clock = Cell::new(START);
    let advance = |[monotonic, boot, wall]: [i64; 3]| {
        clock.update(|at| ClockReadings {
            now_us: at.now_us + monotonic * SECOND,
            boot_us: at.boot_us + boot * SECOND,
            wall_us: at.wall_us + wall * SECOND,
        });
    };
    let destination = CaptureDestination::File(Some(path.clone()));
    let config = sink::SinkConfig { destination, force: false };
    let sink =
        ChunkSink::start(CaptureOutput::open(&config).unwrap(), &config, START.now_us).unwrap();
    let mut recording = ActiveRecording::new(&clock, Attributes::new(), sink, 2 * SECOND).unwrap();
    let cost = RecorderCost::new(recording.capture(), START.now_us);
    recording.add(Box::new(cost));
    let rows = EmptyRowSource(recording.capture().group("rows", Some(SECOND)));
    recording.add(Box::new(rows));
    recording.tick();
    for &step in steps {
        advance(step);
        assert_eq!(recording.tick(), clock.get().now_us + SECOND);
    }
    advance([1, 1, 1]);
    recording.finish("test").0.close(|| true).unwrap();

    let decode = |item| match item {
        Ok(Item::Segment(stored)) => stored.decode().unwrap(),
        _ => panic!("the capture is damaged"),
    };
    Reader::new(File::open(path).unwrap()).map(decode).collect()
}

fn sample_seconds(segment: &Segment) -> Vec<i64> {
    let rows = segment.groups.iter().find(|group| group.name == "rows").unwrap();
    rows.times_us.iter().map(|time_us| (time_us - START.now_us) / SECOND).collect()
}

/// Seconds since the start on each clock, at each anchor.
fn anchors(segment: &Segment) -> Vec<[i64; 3]> {
    let anchors = segment.events.iter().filter(|event| event.kind == "anchor").map(|event| {
        let [boot_us, wall_us] =
            ["boot_us", "wall_us"].map(|name| event.attributes.int(name).unwrap());
        [event.time_us - START.now_us, boot_us - START.boot_us, wall_us - START.wall_us]
            .map(|us| us / SECOND)
    });
    let mut anchors: Vec<_> = anchors.collect();
    anchors.dedup();
    anchors
}

fn missed_samples(segment: &Segment) -> &Change {
    let series = segment
        .series
        .iter()
        .find(|series| series.metric == metric::MISSED_SAMPLES.name())
        .unwrap();
    &series.points.last().unwrap().change
}

#[test]
fn jumps_of_the_wall_clock_are_anchored_and_move_no_sample() {
    let fifty_years = 1_577_880_000;
    let run = &record(&[[1, 1, 1], [1, 1, 1 + fifty_years], [1, 1, 1 - 3600], [1, 1, 1]])[0];
    assert_eq!(sample_seconds(run), [0, 1, 2, 3, 4, 5]);
    assert_eq!(anchors(run), [[0, 0, 0], [2, 2, 1_577_880_002], [3, 3, 1_577_876_403]]);
}

#[test]
fn a_suspend_is_a_gap_in_boot_time_with_no_made_up_samples() {
    let run = &record(&[[1, 1, 1], [1, 601, 601], [1, 1, 1]])[0];
    assert_eq!(sample_seconds(run), [0, 1, 2, 3, 4]);
    assert_eq!(anchors(run), [[0, 0, 0], [2, 602, 602]]);
    assert_eq!(missed_samples(run), &Change::Value(0));
}

#[test]
fn a_stall_is_recorded_as_missed_samples() {
    let run = &record(&[[1, 1, 1], [10, 10, 10], [1, 1, 1]])[0];
    assert_eq!(sample_seconds(run), [0, 1, 11, 12, 13]);
    assert_eq!(missed_samples(run), &Change::Value(9));
}

#[test]
fn every_segment_has_an_anchor() {
    let segments = record(&[[1, 1, 1]; 130]);
    assert_eq!(
        segments.iter().map(|segment| anchors(segment).len()).collect::<Vec<_>>(),
        [1, 1, 1]
    );
}
