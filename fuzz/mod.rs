//! A seeded mutation fuzzer, which both programs include in their tests. `docs/reference/limits.md` says
//! how to run it. In a build that counts branches, it breeds from the inputs that reach new ones.

mod coverage;
mod dice;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, fs, panic, thread};

use self::coverage::Coverage;
pub use self::dice::Dice;

const MAX_DATA_KIB: u32 = 1 << 20;
const MAX_CASE_CPU_S: f64 = 10.0;
/// Only a deadlock should reach this, however loaded the machine.
const MAX_CASE_WALL: Duration = Duration::from_secs(300);

static SEED: AtomicU64 = AtomicU64::new(0);
/// The place and message of the current case's first panic, on any thread.
static PANIC: Mutex<Option<(String, String)>> = Mutex::new(None);

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures").join(name)
}

/// The body of the test `fuzz::TARGET`. A case makes its files in the current folder, and says
/// whether its input was accepted.
///
/// The test starts itself again, so that it can cap the memory, silence the output and outlive
/// an abort.
pub fn run(target: &str, quick_cases: u64, case: impl Fn(&mut Dice) -> bool) {
    if let Some(folder) = env::var_os("TACHO_FUZZ_WORKER") {
        return work(Path::new(&folder), quick_cases, case);
    }
    let folder = tempfile::Builder::new().prefix(&format!("fuzz-{target}-")).tempdir().unwrap();
    let status = Command::new("/bin/sh")
        .args(["-c", &format!("ulimit -d {MAX_DATA_KIB}; exec \"$@\""), "sh"])
        .arg(env::current_exe().unwrap())
        .args(["--exact", &format!("fuzz::{target}")])
        .env("TACHO_FUZZ_WORKER", folder.path())
        .envs([("RAYON_NUM_THREADS", "2"), ("POLARS_MAX_THREADS", "2")])
        // Scripts are still written, but gnuplot is not found.
        .env("PATH", folder.path())
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()
        .unwrap();
    let report = fs::read_to_string(folder.path().join("report")).unwrap_or_default();
    println!("{target}: {report}");
    assert!(
        status.success() && !report.is_empty(),
        "{status}. The inputs are in {}; after an abort, its cause is the case that is left",
        folder.keep().display()
    );
}

fn work(folder: &Path, quick_cases: u64, case: impl Fn(&mut Dice) -> bool) {
    let setting = |name| env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let (first, seconds) = (setting("TACHO_FUZZ_SEED").unwrap_or(0), setting("TACHO_FUZZ_SECONDS"));
    panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        let message = panic.payload_as_str().unwrap_or_default().to_owned();
        PANIC.lock().unwrap().get_or_insert((place, message));
    }));
    let report = folder.join("report");
    watch(report.clone());

    let (start, mut places, mut faults) = (Instant::now(), HashSet::new(), String::new());
    let (mut cases, mut accepted) = (0, 0);
    let (mut dice, mut coverage) = (Dice::default(), Coverage::new());
    while cases == 0 || seconds.map_or(cases < quick_cases, |s| start.elapsed().as_secs() < s) {
        let seed = first + cases;
        SEED.store(seed, Relaxed);
        let inputs = folder.join(seed.to_string());
        fs::create_dir(&inputs).unwrap();
        env::set_current_dir(&inputs).unwrap();
        dice.start_case(seed);
        let outcome = panic::catch_unwind(panic::AssertUnwindSafe(|| case(&mut dice)));
        if coverage.has_grown() && outcome.is_ok() {
            dice.keep_case();
        }
        accepted += u64::from(outcome.unwrap_or(false));
        cases += 1;
        let panic = PANIC.lock().unwrap().take();
        match panic.filter(|(place, _)| places.insert(place.clone())) {
            Some((place, message)) => {
                faults += &format!("seed {seed} panics at {place}: {message}\n");
                fs::write(&report, &faults).unwrap();
            }
            None => fs::remove_dir_all(&inputs).unwrap(),
        }
    }
    let (wall_s, cpu_s, branches) = (start.elapsed().as_secs_f64(), cpu_s(), coverage.branches());
    let totals = format!(
        "{cases} cases from seed {first}, {accepted} accepted, {branches} branches, \
         {wall_s:.0} s, {cpu_s:.1} s of CPU"
    );
    fs::write(&report, format!("{totals}\n{faults}")).unwrap();
    // A quick run that gets past no parser has tested nothing.
    process::exit(i32::from(!faults.is_empty() || (seconds.is_none() && accepted == 0)));
}

/// Ends the process if one case takes too long.
fn watch(report: PathBuf) {
    thread::spawn(move || {
        loop {
            let (seed, start, start_cpu_s) = (SEED.load(Relaxed), Instant::now(), cpu_s());
            thread::sleep(Duration::from_secs(1));
            while SEED.load(Relaxed) == seed {
                if cpu_s() - start_cpu_s > MAX_CASE_CPU_S || start.elapsed() > MAX_CASE_WALL {
                    let earlier = fs::read_to_string(&report).unwrap_or_default();
                    fs::write(&report, format!("{earlier}seed {seed} is too slow\n")).unwrap();
                    process::exit(1);
                }
                thread::sleep(Duration::from_secs(1));
            }
        }
    });
}

/// Of this process. Without /proc it is 0, and only the limit on wall time applies.
fn cpu_s() -> f64 {
    let stat = fs::read_to_string("/proc/self/stat").unwrap_or_default();
    let after_name = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    after_name.skip(11).take(2).filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>() / 100.0
}
