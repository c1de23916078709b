//! Fuzz targets. Each writes corrupted kernel files, markers or NPU calls, and records them with
//! the real sources.

#[path = "../../fixtures/fuzz/harness/mod.rs"]
mod harness;

use std::fs;
use std::os::unix::fs::{FileExt, symlink};
use std::path::{Path, PathBuf};

use clap::Parser;
use tachograph_schema::{Attributes, Item, Marker, Reader, Writer};

use self::harness::{InputGenerator, fixture};
use crate::cli;
use crate::cli::options::Options;
use crate::os::clock;
use crate::sources::maps::MapsSource;
use crate::sources::markers::MarkerSource;
use crate::sources::npu_jobs::{NpuJobSource, PreloadFiles, ring};
use crate::sources::system::SystemSource;
use crate::sources::tasks::{self, ProcessTree};
use crate::sources::{Source, board, registry};

const SAMPLE_COUNT: i64 = 4;
const SECOND: i64 = 1_000_000;

type Files = Vec<(PathBuf, Vec<u8>)>;

fn read_tree(root: &Path) -> Files {
    let (mut files, mut folders) = (Files::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            match fs::read(&path) {
                Ok(bytes) => files.push((path.strip_prefix(root).unwrap().to_owned(), bytes)),
                Err(_) => folders.push(path),
            }
        }
    }
    files.sort();
    files
}

/// Writes the files into the current folder, and corrupts some. Files are overwritten in place, so
/// that open descriptors see the change.
fn write_corrupted(generator: &mut InputGenerator, files: &Files) {
    let corruption_odds = *generator.pick(&[1, 3, 20]);
    for (path, good) in files {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(
            path,
            if generator.one_in(corruption_odds) { generator.mutate(good) } else { good.clone() },
        )
        .unwrap();
    }
}

fn sources_config(line: &str) -> registry::SourcesConfig {
    cli::session_config(Options::try_parse_from(line.split(' ')).unwrap()).sources
}

/// Checks that the capture decodes, whatever `record` has read. Returns whether the capture holds
/// any value, marker or NPU call.
fn record_and_decode(record: impl FnOnce(&mut Writer, i64)) -> bool {
    let (start_us, mut capture) = (clock::now_us(), Vec::new());
    let mut writer = Writer::new(1, start_us, Attributes::new()).unwrap();
    record(&mut writer, start_us);
    writer.finish(start_us + SAMPLE_COUNT * SECOND, &mut capture).unwrap();
    let counts = Reader::new(capture.as_slice()).map(|item| {
        let Ok(Item::Segment(stored)) = item else { panic!("the capture is damaged") };
        let segment = stored.decode().unwrap();
        let markers = segment.events.iter().map(|it| Marker::decode(&it.attributes).unwrap().len());
        markers.chain(segment.series.iter().map(|it| it.points.len())).sum::<usize>()
            + stored.npu_calls().unwrap().calls.len()
    });
    counts.sum::<usize>() > 0
}

#[test]
fn sensors() {
    let boards = ["mainline", "rk3566", "rk3576", "rk3588", "rv1106"];
    let boards = boards.map(|name| read_tree(&fixture("boards").join(name)));
    let options = sources_config("tacho-record --sysroot . --procfs proc --ddr-load");
    harness::run("sensors", 20, |generator| {
        let files = generator.pick(&boards);
        write_corrupted(generator, files);
        board::identity(&options.board.sysroot);
        record_and_decode(|capture, start_us| {
            let mut system =
                SystemSource::new(&options.procfs, &options.board.sysroot, SECOND, start_us);
            let mut boards = board::sources(options.board.clone(), start_us);
            for sample in 0..SAMPLE_COUNT {
                system.sample_quietly(capture, start_us + sample * SECOND);
                boards.iter_mut().for_each(|it| it.read_and_sample(capture, clock::now_us()));
                write_corrupted(generator, files);
            }
        })
    });
}

#[test]
fn tasks() {
    let files = read_tree(&fixture("fuzz/tasks"));
    let options = sources_config("tacho-record --procfs proc");
    harness::run("tasks", 60, |generator| {
        write_corrupted(generator, &files);
        // Only the `fdinfo` of a dma-buf is read.
        fs::create_dir("proc/10/fd").unwrap();
        (3..=5).for_each(|fd| symlink("/dmabuf:", format!("proc/10/fd/{fd}")).unwrap());
        let scope = match generator.below(4) {
            0 => tasks::ProcessSelection::All,
            1 => tasks::ProcessSelection::Cgroup("./cgroup".into()),
            2 => tasks::ProcessSelection::Matching(b"infer".into()),
            _ => tasks::ProcessSelection::Pids(vec![10]),
        };
        let procfs = options.procfs.clone();
        let config = tasks::ProcessTreeConfig {
            procfs,
            interval_us: SECOND,
            threads: true,
            waits: true,
            full_samples: false,
            cmdline: true,
            scope,
            excluded: Vec::new(),
        };
        record_and_decode(|capture, start_us| {
            let Ok(mut tree) = ProcessTree::new(capture, config, start_us) else { return };
            let maps_config = options.maps.clone().unwrap();
            let mut maps = MapsSource::new(capture, maps_config, start_us).unwrap();
            for sample in 0..=SAMPLE_COUNT {
                let (now_us, is_last) = (start_us + sample * SECOND, sample == SAMPLE_COUNT);
                if is_last {
                    tree.finish(capture, now_us)
                } else {
                    tree.sample(capture, now_us)
                }
                tree.sample_off_schedule(capture, now_us);
                let processes: Vec<_> = tree.live_processes().collect();
                maps.observe_processes(capture, &processes, now_us, is_last);
                if !is_last {
                    write_corrupted(generator, &files);
                }
            }
        })
    });
}

#[test]
fn markers() {
    let lines = "begin load\nbegin decode id=7 t=4000000000 cpu=10\ncount tokens 32\nmark ready\n\
                 count tokens 1 t=5\nend decode id=7 cpu=2000\nend load\n";
    let values = ["--mark-on=Ready=count n 1", "--interval=1.5ms", "--rotate=10MiB", "--tag=a=1"];
    let options = sources_config("tacho-record -- true");
    harness::run("markers", 300, |generator| {
        let value = generator.pick(&values);
        let value = String::from_utf8_lossy(&generator.mutate(value.as_bytes())).into_owned();
        let text = generator.mutate(lines.as_bytes());
        fs::write("option", &value).unwrap();
        fs::write("markers", &text).unwrap();
        let _ = Options::try_parse_from(["tacho-record", &value]);
        record_and_decode(|capture, start_us| {
            let mut marks = MarkerSource::open(&options.markers, true, start_us).unwrap();
            fs::write(marks.path(), &text).unwrap();
            marks.read_input(capture, start_us);
            marks.before_seal(capture, start_us, 0);
            marks.restate(capture, start_us);
            marks.close_input(capture, start_us);
        })
    });
}

/// Fills a slot with a call that is plausible in most of its fields, and usually has its checksum.
fn write_npu_call(generator: &mut InputGenerator, file: &fs::File, sequence: u64, now_us: i64) {
    let kind = generator.below(7) as u64;
    let plausible = [now_us as u64 * 1000, 9000, 7000, 11 << 32 | 10, sequence << 32, kind];
    let mut slot = [0; ring::SLOT_BYTES];
    for (bytes, word) in slot.as_chunks_mut().0.iter_mut().zip(plausible) {
        let word = if generator.one_in(8) { generator.boundary_integer() as u64 } else { word };
        *bytes = word.to_le_bytes();
    }
    if !generator.one_in(10) {
        let checksum = ring::checksum(sequence, &slot);
        slot[ring::SLOT_BYTES - 4..].copy_from_slice(&checksum.to_le_bytes());
    }
    file.write_all_at(&slot, ring::slot_offset(sequence)).unwrap();
}

#[test]
fn npu_ring() {
    harness::run("npu_ring", 100, |generator| {
        record_and_decode(|capture, start_us| {
            let (files, here) = (PreloadFiles::create(true).unwrap(), Path::new("."));
            let file = fs::File::options().write(true).open(&files.ring.path).unwrap();
            let mut source = NpuJobSource::new(files, here, here, start_us, true);
            let mut counter = 0_u64;
            for now_us in (1..=SAMPLE_COUNT).map(|sample| start_us + sample * SECOND) {
                if generator.one_in(4) {
                    counter = generator.boundary_integer() as u64;
                }
                for _ in 0..generator.below(100) {
                    write_npu_call(generator, &file, counter, now_us);
                    counter = counter.wrapping_add(1);
                }
                file.write_all_at(&counter.to_le_bytes(), 0).unwrap();
                if generator.one_in(10) {
                    file.set_len(generator.below(4000) as u64).unwrap();
                }
                if generator.one_in(10) {
                    source.postpone_input(now_us);
                }
                source.read_input(capture, now_us);
            }
            source.close_input(capture, start_us + SAMPLE_COUNT * SECOND);
        })
    });
}
