//! Tests `tacho check` and `tacho diff`, mostly on scripted runs with known metrics.

mod budget;
mod by_tag;
mod check;
mod diff;
mod keys;
mod lower_bounds;
mod reports;
mod targets;
mod windows;

use std::hash::{BuildHasher, RandomState};

use crate::harness::{Run, Scratch};
use crate::scripted::{Script, about};

/// Scripts a 4 s run that uses this much CPU time and 100 MiB, and exits with status 0.
fn successful_run(cpu_s: f64) -> Script {
    let mut script = run_without_exit(cpu_s, about!());
    script.event(4.0, "exit", about!(code = 0));
    script
}

fn run_without_exit(cpu_s: f64, tree: tachograph_schema::Attributes) -> Script {
    let mut script = Script::new(4.0);
    script.id = RandomState::new().hash_one(0);
    script.metadata = about!(mode = "launch", simulated = 1);
    script.add("tree", tree).counter("cpu", "us", move |t| cpu_s * 1e6 * t / 4.0).gauge(
        "rss",
        "kib",
        |_| 102_400.0,
    );
    script
}

impl Scratch {
    /// Writes a folder with one run for each CPU time.
    fn write_runs(&self, folder: &str, cpu_s: &[f64]) {
        for (index, &cpu_s) in cpu_s.iter().enumerate() {
            self.write(&format!("{folder}/{index}.tacho"), successful_run(cpu_s).bytes());
        }
    }

    /// Runs `tacho check`. The arguments are split at spaces.
    fn check(&self, args: &str) -> Run {
        self.tacho(&["check"].into_iter().chain(args.split(' ')).collect::<Vec<_>>())
    }
}
