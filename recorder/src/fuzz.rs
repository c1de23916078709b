//! Fuzz targets. Each stages bad files, and records them through the real sources.

#[path = "../../fuzz/mod.rs"]
mod engine;

use std::fs;
use std::path::{Path, PathBuf};

use clap::Parser;
use tachograph_schema::{Attributes, Item, Marker, Reader, Writer};

use self::engine::{Dice, fixture};
use crate::cli::options::Options;
use crate::os::clock;
use crate::session::target::Target;
use crate::sources::markers::Marks;
use crate::sources::system::SystemSource;
use crate::sources::tasks::{self, ProcessTree};
use crate::sources::{Source, board};

const ROUNDS: i64 = 4;
const SECOND: i64 = 1_000_000;

type Files = Vec<(PathBuf, Vec<u8>)>;

fn files_below(root: &Path) -> Files {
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

/// Writes the files into the current folder, in place, so that held descriptors see the change.
fn stage(dice: &mut Dice, files: &Files) {
    let rarity = *dice.pick(&[1, 3, 20]);
    for (path, good) in files {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, if dice.one_in(rarity) { dice.mutate(good) } else { good.clone() })
            .unwrap();
    }
}

fn options(line: &str) -> Options {
    Options::try_parse_from(line.split(' ')).unwrap()
}

/// Whatever `record` reads, the capture must decode. Says whether it holds any value or marker.
fn recorded(record: impl FnOnce(&mut Writer, i64)) -> bool {
    let (start_us, mut capture) = (clock::now_us(), Vec::new());
    let mut writer = Writer::new(1, start_us, Attributes::new()).unwrap();
    record(&mut writer, start_us);
    writer.finish(start_us + ROUNDS * SECOND, &mut capture).unwrap();
    let held = Reader::new(capture.as_slice()).map(|item| {
        let Ok(Item::Segment(stored)) = item else { panic!("the capture is damaged") };
        let segment = stored.decode().unwrap();
        let markers = segment.events.iter().map(|it| Marker::decode(&it.attributes).unwrap().len());
        markers.chain(segment.series.iter().map(|it| it.points.len())).sum::<usize>()
    });
    held.sum::<usize>() > 0
}

#[test]
fn sensors() {
    let boards = ["mainline", "rk3566", "rk3576", "rk3588", "rv1106"];
    let boards = boards.map(|name| files_below(&fixture("boards").join(name)));
    let options = options("tacho-record --sysroot . --procfs proc --ddr-load");
    engine::run("sensors", 20, |dice| {
        let files = dice.pick(&boards);
        stage(dice, files);
        board::identity(&options.sysroot);
        recorded(|capture, start_us| {
            let mut system = SystemSource::new(&options.procfs, &options.sysroot, SECOND, start_us);
            let mut boards = board::sources(options.board(), start_us);
            for round in 0..ROUNDS {
                system.sample_quietly(capture, start_us + round * SECOND);
                boards.iter_mut().for_each(|it| it.read_and_sample(capture, clock::now_us()));
                stage(dice, files);
            }
        })
    });
}

#[test]
fn tasks() {
    let files = files_below(&fixture("fuzz/tasks"));
    let options = options("tacho-record --procfs proc");
    engine::run("tasks", 60, |dice| {
        stage(dice, &files);
        let scope = match dice.below(4) {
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
            cmdline: true,
            scope,
        };
        recorded(|capture, start_us| {
            let Ok(tree) = ProcessTree::new(capture, config, start_us) else { return };
            let mut target = Target::new(capture, tree, &options);
            for round in 0..ROUNDS {
                target.sample(capture, start_us + round * SECOND);
                stage(dice, &files);
            }
            target.finish(capture, start_us + ROUNDS * SECOND);
        })
    });
}

#[test]
fn markers() {
    let lines = "begin load\nbegin decode id=7 t=4000000000 cpu=10\ncount tokens 32\nmark ready\n\
                 count tokens 1 t=5\nend decode id=7 cpu=2000\nend load\n";
    let values = ["--mark-on=Ready=count n 1", "--interval=1.5ms", "--rotate=10MiB", "--tag=a=1"];
    let options = options("tacho-record -- true");
    engine::run("markers", 300, |dice| {
        let value = dice.pick(&values);
        let value = String::from_utf8_lossy(&dice.mutate(value.as_bytes())).into_owned();
        let text = dice.mutate(lines.as_bytes());
        fs::write("option", &value).unwrap();
        fs::write("markers", &text).unwrap();
        let _ = Options::try_parse_from(["tacho-record", &value]);
        recorded(|capture, start_us| {
            let mut marks = Marks::open(&options).unwrap();
            fs::write(marks.path(), &text).unwrap();
            marks.read(capture, start_us, start_us);
            marks.store(capture, start_us);
            marks.restate(capture, start_us);
            marks.finish(capture, start_us);
        })
    });
}
