//! `tacho check` and `tacho diff`, mostly on scripted runs whose figures are chosen.

mod budget;
mod check;
mod diff;
mod keys;
mod lower_bounds;
mod reports;
mod targets;

use std::hash::{BuildHasher, RandomState};

use crate::harness::{Run, Scratch};
use crate::scripted::{Script, about};

/// Four seconds that use this much CPU time, in 100 MiB, and end with status 0.
fn job(cpu_s: f64) -> Script {
    let mut script = unfinished_job(cpu_s, about!());
    script.event(4.0, "exit", about!(code = 0));
    script
}

fn unfinished_job(cpu_s: f64, tree: tachograph_schema::Attributes) -> Script {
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
    /// A folder with a job for each CPU time.
    fn jobs(&self, folder: &str, cpu_s: &[f64]) {
        for (index, &cpu_s) in cpu_s.iter().enumerate() {
            self.write(&format!("{folder}/{index}.tacho"), job(cpu_s).bytes());
        }
    }

    /// The arguments are split at spaces.
    fn check(&self, args: &str) -> Run {
        self.tacho(&["check"].into_iter().chain(args.split(' ')).collect::<Vec<_>>())
    }
}

impl Run {
    /// Lines are wrapped and columns padded, so any run of spaces counts as one.
    #[track_caller]
    fn says(self, words: &str) -> Self {
        let said = self.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(said.contains(words), "no {words:?} in:\n{}", self.stdout);
        self
    }
}
