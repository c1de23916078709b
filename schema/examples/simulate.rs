//! Writes captures of an inference server on an RK3588 that does not exist, for the demo and the
//! benchmarks. The same options give the same bytes. The figures are plausible, not measured.
//!
//!     cargo run --example simulate -- -o hot.tacho -d 3m --scenario throttling

mod simulate {
    pub mod group;
    pub mod machine;
    pub mod maps;
    pub mod markers;
    pub mod noise;
    pub mod npu_jobs;
    pub mod server;
    pub mod shell;
    pub mod simulation;
    pub mod stacks;
    pub mod waits;
}

use std::error::Error;
use std::fs::{self, File};
use std::hash::{Hash, Hasher};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use tachograph_schema::Writer;
use tachograph_schema::npu::METADATA_KEY;

use crate::simulate::group::{SampleGroup, attributes};
use crate::simulate::markers::MarkerScript;
use crate::simulate::noise::NoiseGenerator;
use crate::simulate::npu_jobs::SimulatedJobs;
use crate::simulate::server::SimulatedServer;
use crate::simulate::simulation::{START_US, Scenario, Simulation, TICK_US};
use crate::simulate::stacks::SimulatedStacks;
use crate::simulate::{machine, shell};

/// 2026-01-01T12:00:00Z.
const START_UNIX_US: i64 = 1_767_268_800_000_000;

/// Write synthetic captures of a simulated RK3588
#[derive(Parser)]
struct Options {
    /// The capture to create, or with --count the folder for them
    #[arg(short, long)]
    output: PathBuf,
    /// Length of each capture, from 60s to 24h
    #[arg(short, long, default_value = "60s", value_parser = seconds)]
    duration: i64,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Write this many runs, each with different random noise
    #[arg(long)]
    count: Option<u32>,
    #[arg(long, value_name = "KEY=VALUE", value_parser = tag)]
    tag: Vec<(String, String)>,
    #[arg(long, value_enum, default_value = "steady")]
    scenario: Scenario,
    /// Also write stack samples, with made-up function names
    #[arg(long)]
    stacks: bool,
    /// Also write each NPU job, about 120 a second
    #[arg(long)]
    npu_jobs: bool,
    /// Instead of the server, simulate a shell that runs one brief child each minute
    #[arg(long, conflicts_with_all = ["scenario", "tag", "stacks", "npu_jobs"])]
    brief_tasks: bool,
}

fn seconds(text: &str) -> Result<i64, &'static str> {
    let is_allowed = |seconds: &f64| seconds.fract() == 0.0 && (60.0..=86_400.0).contains(seconds);
    let seconds = tachograph_schema::quantity::parse_seconds(text).filter(is_allowed);
    seconds.map(|seconds| seconds as i64).ok_or("give a whole number of seconds from 60s to 24h")
}

fn tag(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("give KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

fn main() -> ExitCode {
    let options = Options::parse();
    let paths = match options.count {
        None => vec![options.output.clone()],
        Some(count) => {
            (1..=count).map(|run| options.output.join(format!("run-{run:04}.tacho"))).collect()
        }
    };
    for (run, path) in paths.iter().enumerate() {
        if let Err(error) = write(&options, run as u64, path) {
            eprintln!("simulate: {}: {error}", path.display());
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

fn write(options: &Options, run: u64, path: &Path) -> Result<(), Box<dyn Error>> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let mut out = BufWriter::new(File::create_new(path)?);

    // Captures that differ in any option are different recordings, even in one folder.
    let mut noise = NoiseGenerator::default();
    (options.seed, run, options.duration, options.scenario, &options.tag).hash(&mut noise);
    if options.brief_tasks {
        options.brief_tasks.hash(&mut noise);
        return shell::write(noise.finish(), options.duration, &mut out);
    }
    let mut metadata = attributes!(
        host = "simulated",
        board = "Simulated RK3588",
        soc = "rk3588",
        arch = "aarch64",
        npu_driver = "0.9.8",
        clock_ticks_hz = 100,
        page_bytes = 4096,
        mode = "launch",
        command = simulate::server::COMMAND,
        simulated = 1,
    );
    for (key, value) in &options.tag {
        metadata.set(&format!("tag.{key}"), value.as_str());
    }
    // Stacks and jobs have their own random numbers, so that their options change no other figure.
    let mut optional_noise = noise.clone();
    if options.stacks {
        options.stacks.hash(&mut optional_noise);
    }
    if options.npu_jobs {
        METADATA_KEY.hash(&mut optional_noise);
        metadata.set(METADATA_KEY, 1);
    }
    let mut jobs = options.npu_jobs.then(|| SimulatedJobs::new(optional_noise.clone()));
    let mut writer = Writer::new(optional_noise.finish(), START_US, metadata)?;
    let mut stacks = options.stacks.then(|| SimulatedStacks::new(&mut writer, optional_noise));
    let mut simulation = Simulation::new(options.scenario, options.duration, noise);
    let mut server = SimulatedServer::new(&mut writer);
    let mut markers = MarkerScript::default();
    let mut system = SampleGroup::new(&mut writer, "system", Some(1_000_000));
    let mut board = SampleGroup::new(&mut writer, "board", Some(1_000_000));
    let mut npu = SampleGroup::new(&mut writer, "npu", Some(500_000));

    let last_tick = options.duration * 1_000_000 / TICK_US;
    let mut chunk = Vec::new();
    for tick in 0..=last_tick {
        let now_us = START_US + tick * TICK_US;
        let stage = simulation.stage;
        if tick > 0 {
            simulation.step();
        }
        if tick == 0 || (tick % 20 == 1 && tick > 1 && writer.starts_segment()) {
            let clocks = attributes!(boot_us = now_us, wall_us = START_UNIX_US + now_us - START_US);
            writer.event(now_us, "anchor", None, clocks);
            if tick > 0 {
                markers.restate(&mut writer, now_us);
            }
        }
        markers.follow(&simulation);
        server.sample(&mut writer, &simulation);
        if let Some(stacks) = &mut stacks {
            stacks.sample(&mut writer, &simulation, stage);
        }
        jobs.iter_mut().for_each(|jobs| jobs.write(&mut writer, &simulation));
        if tick % 20 == 0 {
            server.read_maps(&mut writer, &simulation);
        }
        if tick % 5 == 0 {
            machine::sample_npu(&mut npu.row(&mut writer, simulation.now_us), &simulation);
        }
        if tick % 10 == 0 {
            server.sample_waits(&mut writer, &simulation);
            machine::sample_system(&mut system.row(&mut writer, simulation.now_us), &simulation);
            machine::sample_board(&mut board.row(&mut writer, simulation.now_us), &simulation);
        }
        if tick == last_tick {
            markers.end_phase(&simulation);
            markers.store(&mut writer, simulation.now_us);
            server.exit(&mut writer, &simulation);
            writer.event(simulation.now_us, "end", None, attributes!(reason = "exit"));
            writer.finish(simulation.now_us, &mut chunk)?;
        } else if tick > 0 && tick % 20 == 0 {
            markers.store(&mut writer, simulation.now_us);
            writer.seal(simulation.now_us, &mut chunk)?;
        }
        out.write_all(&chunk)?;
        chunk.clear();
    }
    Ok(out.flush()?)
}
