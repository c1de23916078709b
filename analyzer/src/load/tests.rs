//! Tests of the seekable reader, of following a growing capture, and of merging intervals.

use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use tachograph_schema::catalogue::{entity, metric};
use tachograph_schema::{Attributes, Marker, MarkerBatch, SeriesKind, Stamp, Verb, Writer};
use tempfile::TempDir;

use super::track_sum::increase;
use super::*;
use crate::format::units::Unit;

const S: Micros = 1_000_000;
const ALL: usize = CaptureReader::FULL_RESOLUTION;

/// The chunks of a launched run of 100 s, with a chunk for each second and ten to a segment. At
/// second N, the RSS is N KiB and one frame is counted. The phase `step` runs from 5 s to 12 s, from
/// 15 s to 22 s and so on, so every run crosses into another segment.
fn chunks(recording: u64) -> Vec<Vec<u8>> {
    let mut writer = Writer::new(recording, 0, Attributes::new().with("mode", "launch")).unwrap();
    let tasks = writer.group("tasks", Some(S));
    let tree = writer.entity("tree", None, None, Attributes::new());
    let rss = writer.gauge(tasks, tree, "rss", "kib");
    let chunk = |second: i64| {
        let time_us = second * S;
        if second % 10 == 0 && second > 0 {
            writer.end_segment();
        }
        writer.sample(tasks, time_us);
        writer.set(rss, second);
        let marker = |verb, name| Marker {
            verb,
            name,
            id: None,
            time_us,
            stamp: Stamp::Writer,
            cpu_us: None,
        };
        let mut batch = MarkerBatch::default();
        batch.push(marker(Verb::Count(1), b"frames"));
        match second % 10 {
            5 => batch.push(marker(Verb::Begin, b"step")),
            2 if second > 10 => batch.push(marker(Verb::End, b"step")),
            _ => {}
        }
        writer.event(time_us, "markers", None, batch.take());
        let mut bytes = Vec::new();
        let seal = if second == 100 { Writer::finish } else { Writer::seal };
        seal(&mut writer, time_us, &mut bytes).unwrap();
        bytes
    };
    (0..=100).map(chunk).collect()
}

fn write(folder: &TempDir, bytes: &[u8]) -> PathBuf {
    let path = folder.path().join("run.tacho");
    fs::write(&path, bytes).unwrap();
    path
}

fn fresh_reader(path: &Path) -> CaptureReader {
    CaptureReader::new(open(&[path]).unwrap().remove(0))
}

fn window(from_s: i64, to_s: i64) -> Window {
    Span::new(from_s * S, to_s * S).into()
}

fn rss(measurements: &Measurements) -> &Track {
    measurements.entity(entity::TREE).unwrap().track(metric::RSS).unwrap()
}

/// Checks that a reader gives exactly what a first reading of the path gives.
fn assert_matches_fresh(reader: &CaptureReader, path: &Path) {
    let fresh = fresh_reader(path);
    assert_eq!((reader.id, reader.span, &reader.losses), (fresh.id, fresh.span, &fresh.losses));
    let cached = reader.range(&fresh.full_window(), ALL).unwrap();
    assert_eq!(format!("{cached:?}"), format!("{:?}", fresh.load(&fresh.full_window()).unwrap()));
}

#[test]
fn at_gives_the_value_at_any_time_in_any_order() {
    let folder = TempDir::new().unwrap();
    let reader = fresh_reader(&write(&folder, &chunks(1).concat()));
    for second in [73, 9, 10, 99, 0, 73] {
        let time = second * S + S / 2;
        assert_eq!(rss(&reader.at(time).unwrap()).at(time), Some(1024.0 * second as f64));
    }
}

#[test]
fn a_range_is_downsampled_but_keeps_its_statistics() {
    let folder = TempDir::new().unwrap();
    let reader = fresh_reader(&write(&folder, &chunks(1).concat()));
    let recording = reader.range(&window(20, 80), 3).unwrap();
    assert_eq!(recording.resolution, 20 * S);
    assert!(rss(&recording).intervals().len() <= 7);
    let stats = rss(&recording).stats().unwrap();
    assert_eq!([stats.min, stats.mean(), stats.max], [20.0, 49.5, 79.0].map(|kib| kib * 1024.0));
    assert_eq!(recording.markers.counts["frames"].total(), 60);
    // The runs from 15 s and from 75 s are clipped to 2 s and 5 s, and five lie between them.
    assert_eq!(recording.markers.phases["step"].window.length(), (2 + 5 * 7 + 5) * S);
}

#[test]
fn markers_and_segments_are_read_from_the_file_only_once() {
    let folder = TempDir::new().unwrap();
    let path = write(&folder, &chunks(1).concat());
    let expected = format!("{:?}", fresh_reader(&path).load(&window(2, 7)).unwrap());
    let mut reader = fresh_reader(&path);
    reader.range(&window(1, 8), ALL).unwrap();
    fs::remove_file(&path).unwrap();

    assert_eq!(format!("{:?}", reader.range(&window(2, 7), ALL).unwrap()), expected);
    let step = reader.phase_window("step", &window(83, 90)).unwrap().unwrap();
    assert_eq!(step.spans(), window(85, 90).spans());
    reader.clear_cache();
    assert!(reader.at(3 * S).is_err());
}

#[test]
fn a_growing_file_reads_like_a_fresh_one_at_every_length() {
    let (folder, mut bytes) = (TempDir::new().unwrap(), chunks(1));
    // One chunk is damaged, and most lengths end inside a chunk.
    *bytes[44].last_mut().unwrap() ^= 1;
    let bytes = bytes.concat();
    let mut growing = GrowingCapture::new(&write(&folder, &[])).unwrap();
    for length in (500..bytes.len()).step_by(331).chain([bytes.len()]) {
        let path = write(&folder, &bytes[..length]);
        assert_matches_fresh(&growing.refresh().unwrap().unwrap(), &path);
    }
}

#[test]
fn a_refresh_does_not_read_the_start_of_the_file_again() {
    let (folder, mut chunks) = (TempDir::new().unwrap(), chunks(1));
    let mut growing = GrowingCapture::new(&write(&folder, &chunks[..55].concat())).unwrap();
    growing.refresh().unwrap().unwrap().range(&window(0, 54), ALL).unwrap();

    chunks[..40].iter_mut().for_each(|chunk| chunk.fill(0));
    write(&folder, &chunks.concat());
    let reader = growing.refresh().unwrap().unwrap();
    assert!(reader.is_complete());
    let recording = reader.range(&reader.full_window(), ALL).unwrap();
    assert_eq!(recording.markers.phases["step"].runs.len(), 10);
    assert_eq!(rss(&recording).at(7 * S), Some(7.0 * 1024.0));
}

#[test]
fn a_replaced_or_truncated_file_is_read_from_its_start() {
    let folder = TempDir::new().unwrap();
    let mut growing = GrowingCapture::new(&write(&folder, &[])).unwrap();
    for (recording, kept) in [(1, 0..55), (2, 0..75), (2, 0..25), (2, 10..65)] {
        let path = write(&folder, &chunks(recording)[kept].concat());
        assert_matches_fresh(&growing.refresh().unwrap().unwrap(), &path);
    }
}

#[test]
fn a_folder_is_followed_as_its_oldest_files_are_deleted() {
    let folder = TempDir::new().unwrap();
    let path = |number: usize| folder.path().join(format!("flight-{number:08}.tacho"));
    let mut growing = GrowingCapture::new(folder.path()).unwrap();
    for (number, chunks) in chunks(1).chunks(20).enumerate() {
        fs::write(path(number), chunks.concat()).unwrap();
        if let Some(oldest) = number.checked_sub(3) {
            fs::remove_file(path(oldest)).unwrap();
        }
        assert_matches_fresh(&growing.refresh().unwrap().unwrap(), folder.path());
    }
}

#[test]
fn a_starting_temperature_is_found_if_the_next_reading_is_many_segments_later() {
    let mut writer = Writer::new(1, 0, Attributes::new()).unwrap();
    let (tasks, system) = (writer.group("tasks", Some(S)), writer.group("system", Some(8 * S)));
    let zone = writer.entity("thermal", None, None, Attributes::new());
    let temperature = writer.gauge(system, zone, "temperature", "millicelsius");
    let machine = writer.entity("system", None, None, Attributes::new());
    let (forks, mut bytes) = (writer.counter(system, machine, "forks", "count"), Vec::new());
    for second in 0..=10 {
        let time_us = second * S;
        writer.end_segment();
        writer.sample(tasks, time_us);
        if second % 8 == 0 {
            writer.sample(system, time_us);
            writer.set(temperature, 61_000 + second * 1000);
            writer.set(forks, second);
        }
        let mut batch = MarkerBatch::default();
        if second == 1 {
            let (name, stamp) = (b"load", Stamp::Writer);
            batch.push(Marker { verb: Verb::Begin, name, id: None, time_us, stamp, cpu_us: None });
        }
        writer.event(time_us, "markers", None, batch.take());
        writer.seal(time_us, &mut bytes).unwrap();
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let capture = CaptureReader::new(open(&[&file]).unwrap().remove(0));
    let recording = capture.load(&Span::new(0, 2 * S).into()).unwrap();
    assert_eq!(Vec::from_iter(recording.phase_start_temperatures), [((0, zone), 61.0)]);
}

#[test]
fn an_idle_remainder_is_not_expected_to_be_as_large_as_a_busy_start() {
    let growth_after_first_of_ten = |is_busy: fn(i64) -> bool| {
        let mut writer = Writer::new(1, 0, Attributes::new()).unwrap();
        let tasks = writer.group("tasks", Some(S / 100));
        let tree = writer.entity("tree", None, None, Attributes::new());
        let (rss, mut bytes) = (writer.gauge(tasks, tree, "rss", "kib"), Vec::new());
        for minute in 0..10 {
            for row in (6000 * minute..6000 * (minute + 1)).filter(|_| is_busy(minute)) {
                writer.sample(tasks, row * S / 100);
                writer.set(rss, row * row % 1_000_003);
            }
            writer.seal((minute + 1) * 60 * S, &mut bytes).unwrap();
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, bytes).unwrap();
        open(&[file]).unwrap()[0].expected_growth(&Vec::from_iter(0..10), 1)
    };
    assert!((1.0..1.5).contains(&growth_after_first_of_ten(|minute| minute == 0)));
    assert!((9.0..=10.0).contains(&growth_after_first_of_ten(|_| true)));
    assert_eq!(growth_after_first_of_ten(|minute| minute > 0), 10.0);
}

proptest! {
    #[test]
    fn a_steady_counter_is_merged_like_any_other(
        steps in prop::collection::vec((1..4_i64, 0..3_u8), 0..100),
        resolution in 0..20_i64,
    ) {
        let mut general = Track::new("cpu", Unit::Seconds, SeriesKind::Counter);
        general.downsample(resolution);
        let (mut steady, mut time) = (general.clone(), 0);
        let mut merger = steady.steady_counter_merger();
        for (length, amount) in steps {
            let interval = increase(time, time + length, f64::from(amount) / 10.0);
            general.push(interval);
            merger.push(interval);
            time += length;
        }
        merger.finish();
        prop_assert_eq!(steady.intervals(), general.intervals());
    }
}
