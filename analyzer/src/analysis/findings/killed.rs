//! Detects a target that died of a signal, or lost a process to the OOM killer.

use tachograph_schema::catalogue::{Metric, entity, metric};

use super::evidence::when;
use super::rule::{Detection, Requirement, Rule};
use super::wording::task;
use crate::analysis::derived::peak_rss;
use crate::format::units::{self, bytes};
use crate::load::{Entity, Measurements, Micros, Span, Window};

pub const RULE: Rule = Rule {
    summary: "The target died of a signal, or lost a process to the OOM killer",
    description: "
A launched, attached or followed target died of any signal. For SIGKILL, the text says whether the
count of OOM kills rose within 2 s. Children that die of other signals are not reported.

An attached process is often reaped before its exit status can be read. An exit of unknown cause
within 2 s of an OOM kill is therefore reported as a probable kill, if the process was a target, used
a tenth of the machine's memory, or the command then exited with 137. Every OOM kill in a recorded
cgroup is reported.",
    numbers: &["signal", "peak_rss_bytes", "oom_kills"],
    requires: &[Requirement::PROCESSES],
    min_duration: 0,
    evaluate: |evidence| detect(evidence.recording).into(),
};

/// Every track that this rule reads. `check` loads no others to learn how a narrowed run ended.
pub const METRICS: [Metric; 4] =
    [metric::OOM_KILLS, metric::TOTAL_MEMORY, metric::RSS, metric::PEAK_RSS];

const SIGKILL: i64 = 9;
/// SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV and SIGSYS.
const CRASH_SIGNALS: [i64; 7] = [4, 5, 6, 7, 8, 11, 31];
/// The maximum time between an OOM kill and the death, since a large process takes time to exit.
const MAX_OOM_DELAY: Micros = 2_000_000;
/// A child with an unknown exit status counts as the victim only if it used this share of memory.
const MIN_VICTIM_SHARE: f64 = 0.1;
const OOM_ADVICE: &str =
    "See what filled memory with tacho memory --at peak. Use less, or raise the limit.";

struct KilledProcess<'a> {
    process: Option<&'a Entity>,
    time: Micros,
    signal: Option<i64>,
}

pub fn was_killed(recording: &Measurements) -> bool {
    detect(recording).is_some()
}

fn detect(recording: &Measurements) -> Option<Detection> {
    let counters = [entity::CGROUP, entity::SYSTEM]
        .map(|kind| recording.entity(kind)?.track(metric::OOM_KILLS));
    let [in_cgroup, anywhere] =
        counters.map(|kills| kills.map(|it| when(it, |it| it.integral > 0.0)));
    let kills = Window::union([&in_cgroup, &anywhere].into_iter().flatten().cloned());
    let in_cgroup = in_cgroup.unwrap_or_default();
    let oom_kills = counters.into_iter().flatten().filter_map(|it| it.total()).reduce(f64::max);

    let deaths = deaths_by_signal(recording);
    let by_oom =
        |death: &KilledProcess| death.signal == Some(SIGKILL) && is_near(&kills, death.time);
    let (death, cause, advice) = if let Some(death) = deaths.iter().find(|it| by_oom(it)) {
        (death, "died of SIGKILL while the OOM killer was active".to_owned(), OOM_ADVICE)
    } else if let Some(death) = &oom_victim(recording, &kills, &in_cgroup) {
        let cause = match death.process {
            Some(_) => "ended at the time of an OOM kill, and was probably its victim",
            None => "lost a process to the OOM killer",
        };
        return Some(describe(death, cause, OOM_ADVICE).number("oom_kills", oom_kills));
    } else {
        let death = deaths.first()?;
        let (cause, advice) = explain(death.signal?, oom_kills.is_some());
        (death, cause, advice)
    };
    let mut detection = describe(death, &cause, advice).number("oom_kills", oom_kills);
    if deaths.len() > 1 {
        detection.text += &format!(" In all, {} targets died of signals.", deaths.len());
    }
    Some(detection)
}

fn describe(death: &KilledProcess, cause: &str, advice: &str) -> Detection {
    let peak = death.process.and_then(peak_rss);
    let mut text = format!("{} {cause}.", death.process.map_or("The target".to_owned(), task));
    if let Some(peak) = peak.filter(|_| death.signal.is_none_or(|signal| signal == SIGKILL)) {
        text += &format!(" Its peak RSS was {}.", bytes(peak));
    }
    Detection::new(Span::new(death.time, death.time), text, advice)
        .subject(death.process.map(Entity::name))
        .number("signal", death.signal.map(|signal| signal as f64))
        .number("peak_rss_bytes", peak)
}

/// The cause of death and the advice, for a signal that the OOM killer did not send.
fn explain(signal: i64, has_oom_count: bool) -> (String, &'static str) {
    let died = format!("died of {}", units::signal(signal));
    match signal {
        SIGKILL if has_oom_count => (
            died + ", and the kernel's OOM killer was not active",
            "Find out what sent it: a timeout, a supervisor, or a daemon such as systemd-oomd.",
        ),
        SIGKILL => (
            died + ". Whether the OOM killer was active is not known",
            "Look for \"Out of memory\" in dmesg.",
        ),
        _ if CRASH_SIGNALS.contains(&signal) => {
            (died, "It crashed. Run it under gdb, or open its core dump.")
        }
        _ => (died, "Unless you stopped it, find out what did: a timeout or a supervisor."),
    }
}

/// The targets that are known to have died of a signal. Programs often kill their own children.
fn deaths_by_signal(recording: &Measurements) -> Vec<KilledProcess<'_>> {
    let roots = recording.entities_of(entity::PROCESS).filter(|it| it.is_root());
    let mut deaths: Vec<KilledProcess> =
        roots.filter_map(death).filter(|it| it.signal.is_some()).collect();
    let exit = recording.events("exit").find(|exit| recording.window.contains(exit.time_us));
    if let Some(exit) = exit.filter(|_| deaths.is_empty()) {
        let (time, signal) = (exit.time_us, exit.attributes.int("signal"));
        deaths.extend(signal.map(|_| KilledProcess { process: recording.root(), time, signal }));
    }
    deaths
}

/// Infers the victim. A count of OOM kills names no process, and the system's count includes
/// processes outside the target.
fn oom_victim<'a>(
    recording: &'a Measurements,
    kills: &Window,
    in_cgroup: &Window,
) -> Option<KilledProcess<'a>> {
    kills.spans().first()?;
    let memory =
        recording.entity(entity::SYSTEM).and_then(|system| system.last(metric::TOTAL_MEMORY));
    // A shell exits with 128 plus the number of the signal that killed its command.
    let shell_exit = recording.events("exit").find(|exit| {
        exit.attributes.int("code") == Some(128 + SIGKILL)
            && is_near(kills, exit.time_us)
            && recording.window.contains(exit.time_us)
    });
    let suspect = |process: &'a Entity| {
        let death = death(process).filter(|death| is_near(kills, death.time))?;
        let peak = peak_rss(process).unwrap_or(0.0);
        let is_likely = death.signal.is_some()
            || process.is_root()
            || memory.is_some_and(|memory| peak >= MIN_VICTIM_SHARE * memory)
            || is_near(in_cgroup, death.time)
            || shell_exit.is_some();
        let is_possible = process.attributes.int("exit_code").is_none()
            && death.signal.is_none_or(|it| it == SIGKILL);
        (is_possible && is_likely).then_some((death, peak))
    };
    let largest = recording
        .entities_of(entity::PROCESS)
        .filter_map(suspect)
        .max_by(|a, b| a.1.total_cmp(&b.1));
    let unsampled_death =
        in_cgroup.spans().first().map(|kill| kill.to).or(shell_exit.map(|exit| exit.time_us));
    largest.map(|(death, _)| death).or(unsampled_death.map(|time| KilledProcess {
        process: None,
        time,
        signal: None,
    }))
}

fn death(process: &Entity) -> Option<KilledProcess<'_>> {
    let signal = process.attributes.int("signal");
    process.ended.then_some(KilledProcess {
        process: Some(process),
        time: process.lifetime.to,
        signal,
    })
}

fn is_near(kills: &Window, time: Micros) -> bool {
    kills.touches(Span::new(time - MAX_OOM_DELAY, time + MAX_OOM_DELAY))
}
