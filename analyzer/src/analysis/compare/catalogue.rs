//! The keys and the kinds of finding that exist, to tell a typo from something a capture lacks.

use anyhow::{Result, bail};

use super::key::{Key, Step};
use super::runs::Run;
use crate::analysis::findings::Kind;

/// Each object of the summary, with its numbers. `*` is any name, `a|b` either, and `[0]` any
/// index. A key that is not here still works on a capture that has it.
const FIGURES: &[(&str, &str)] = &[
    ("capture", "from_s to_s duration_s interval_s samples missed_samples suspended_s"),
    ("exit", "code signal"),
    ("cpu", "total_s user_s system_s mean_pct wait_s unseen_s"),
    ("memory", "peak_rss_bytes peak_pss_bytes peak_swap_bytes growth_bytes_per_s"),
    ("memory", "minor_faults major_faults"),
    (
        "memory.classes.model|device|heap|stack|anonymous|shared|libraries|files",
        "peak_rss_bytes first_rss_bytes last_rss_bytes growth_bytes_per_s",
    ),
    ("io", "read_bytes write_bytes"),
    ("processes[0]", "pid from_s to_s cpu_s user_s system_s exited_threads_cpu_s"),
    ("processes[0]", "peak_rss_bytes minor_faults major_faults read_bytes write_bytes"),
    ("processes[0].threads[0]", "tid from_s to_s cpu_s wait_s"),
    ("programs.*", "count cpu_s peak_rss_bytes"),
    ("threads.*", "count cpu_s"),
    ("system", "mean_pct total_bytes min_available_bytes peak_swap_bytes"),
    ("system", "mean_load_average oom_kills"),
    ("system.cores[0]", "mean_pct"),
    ("system.pressure.cpu|memory|io", "mean_pct"),
    ("system.disks.*", "read_bytes write_bytes"),
    ("system.networks.*", "received_bytes sent_bytes"),
    ("cgroup", "cpu_s cpu_limit_pct throttled_s periods throttled_periods"),
    ("cgroup", "peak_memory_bytes memory_limit_bytes oom_kills"),
    ("npu", NPU),
    ("npu.cores[0]", LOAD),
    ("thermal.*", HEAT),
    ("clocks.*", CLOCK),
    ("cooling.*", "mean_state peak_state max_state"),
    ("engines.*", LOAD),
    ("sensors.*", "min mean max"),
    ("phases.*", "count duration_s cpu_s p50_s p95_s p99_s max_s peak_rss_bytes energy_j"),
    ("phases.*", "left_open from_s to_s wall_s tree_cpu_s"),
    ("phases.*.counts.*", "total per_s energy_each_j"),
    ("phases.*.npu", NPU),
    ("phases.*.npu.cores[0]", LOAD),
    ("phases.*.thermal.*", HEAT),
    ("phases.*.clocks.*", CLOCK),
    ("markers", "malformed mistimed unmatched excess counts_not_by_phase"),
    ("markers.counts.*", "total per_s earlier"),
    ("markers.instants.*", "count first_s last_s"),
    ("findings[0]", "from_s to_s"),
    ("recorder", "cpu_s peak_rss_bytes"),
];
const NPU: &str = "idle_fraction invalid_samples";
const LOAD: &str = "mean_pct peak_pct";
const HEAT: &str = "start_c mean_c peak_c";
const CLOCK: &str = "min_hz mean_hz max_hz min_cap_hz top_hz";

/// Comparing two spellings takes quadratic time, and nobody types a key this long.
const LONGEST_GUESSED_BYTES: usize = 256;

/// The key that was meant, if it is one that a summary can have.
pub fn figure(typed: &Key, runs: &[&Run]) -> Result<Key> {
    let is_present = |key: &Key| runs.iter().any(|run| run.number(key).is_some());
    let is_listed = |key: &Key| listed_like(key).any(|listed| listed == *key);
    if is_present(typed) || is_listed(typed) {
        return Ok(typed.clone());
    }
    // A phase has objects inside it, so a stray word after its name is more likely a slip.
    let is_possible =
        |key: &Key| is_listed(key) && (key.name(0) != "phases" || key.name(1) == typed.name(1));
    let requoted = typed.requoted().find(is_present).or_else(|| typed.requoted().find(is_possible));
    if let Some(key) = requoted {
        return Ok(key);
    }
    let keys = listed_like(typed).chain(runs.first().map(|run| keys_of(run)).unwrap_or_default());
    let problem = match runs.iter().find_map(|run| typed.find(&run.summary)) {
        Some(_) => "is not a number",
        None => "is not a key of the summary",
    };
    match nearest(typed, keys) {
        Some(key) => bail!("{typed} {problem}: did you mean {key}?"),
        None => bail!("{typed} {problem}: `tacho summary --format json` shows the keys"),
    }
}

/// The same figure under a name that the run does have, in case that of `key` is mistyped.
pub fn namesake(key: &Key, run: &Run) -> Option<Key> {
    let is_alike = |other: &Key| {
        let differing = other.0.iter().zip(&key.0).filter(|(a, b)| a != b);
        (other.name(0), other.field(), other.0.len()) == (key.name(0), key.field(), key.0.len())
            && differing.count() == 1
    };
    nearest(key, keys_of(run).into_iter().filter(is_alike))
}

pub fn finding_kind(typed: &str) -> Result<Kind> {
    let typed = typed.trim();
    let plain = typed.to_lowercase().replace('-', "_");
    if let Some(kind) = Kind::ALL.into_iter().find(|kind| kind.name() == plain) {
        return Ok(kind);
    }
    let kinds = Kind::ALL.map(Kind::name);
    let guess = nearest_word(&plain, kinds).map(|kind| format!("did you mean {kind}? "));
    let (guess, kinds) = (guess.unwrap_or_default(), kinds.join(", "));
    bail!("\"{typed}\" is not a kind of finding: {guess}The kinds are {kinds}")
}

pub fn nearest_word<'a>(typed: &str, words: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let scored = words.into_iter().map(|word| (strsim::jaro_winkler(typed, word), word));
    scored.filter(|(score, _)| *score > 0.7).max_by(|a, b| a.0.total_cmp(&b.0)).map(|it| it.1)
}

/// Every listed key, with the names and indexes of `typed` in its open places.
fn listed_like(typed: &Key) -> impl Iterator<Item = Key> {
    let fields = FIGURES.iter().flat_map(|(object, fields)| {
        fields.split(' ').filter_map(move |field| format!("{object}.{field}").parse::<Key>().ok())
    });
    fields.map(|mut key| {
        let given = &typed.0[..typed.0.len().saturating_sub(1)];
        for (place, step) in key.0.iter_mut().enumerate() {
            match (&*step, given.get(place)) {
                (Step::Index(_), Some(index @ Step::Index(_))) => *step = index.clone(),
                (Step::Name(open), Some(name @ Step::Name(_))) if open == "*" => {
                    *step = name.clone()
                }
                (Step::Name(open), _) if open == "*" => *step = Step::Name("NAME".to_owned()),
                (Step::Name(choice), _) if choice.contains('|') => {
                    let distance = |name: &&str| strsim::levenshtein(name, typed.name(place));
                    let nearest = choice.split('|').min_by_key(distance).unwrap_or_default();
                    *step = Step::Name(nearest.to_owned());
                }
                _ => {}
            }
        }
        key
    })
}

fn keys_of(run: &Run) -> Vec<Key> {
    let mut keys = Vec::new();
    let parts = run.summary.as_object().into_iter().flatten();
    for (name, part) in parts.filter(|(name, _)| *name != "processes") {
        Key(vec![Step::Name(name.clone())]).each_number(part, &mut |key, _| keys.push(key.clone()));
    }
    keys
}

/// People mistype keys, but also leave out their first or last words, so a key that holds all of
/// what was typed counts as near.
fn nearest(typed: &Key, keys: impl Iterator<Item = Key>) -> Option<Key> {
    let (object, typed) = (&typed.0, typed.to_string().to_lowercase());
    if typed.len() > LONGEST_GUESSED_BYTES {
        return None;
    }
    let words: Vec<&str> = typed.split(['.', '_']).collect();
    let score = |key: &Key| {
        if key.0.starts_with(object) {
            // An object's first figure is its main one.
            return f64::INFINITY;
        }
        let key = key.to_string().to_lowercase();
        let holds_all = words.iter().all(|word| key.split(['.', '_']).any(|own| own == *word));
        strsim::normalized_damerau_levenshtein(&typed, &key) + if holds_all { 0.5 } else { 0.0 }
    };
    let scored = keys.map(|key| (score(&key), key)).filter(|(score, _)| *score > 0.5);
    scored.min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, key)| key)
}
