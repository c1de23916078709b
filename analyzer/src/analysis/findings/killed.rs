//! The target died of a signal, or the OOM killer took part of it.

use tachograph_schema::catalogue::{Metric, entity, metric};

use super::evidence::when;
use super::wording::task;
use super::{Finding, Kind};
use crate::analysis::derived::peak_rss;
use crate::format::units::{self, bytes};
use crate::load::{Entity, Measurements, Micros, Span, Window};

/// Every track that this rule reads. `check` loads no others to learn how a narrowed run ended.
pub const METRICS: [Metric; 4] =
    [metric::OOM_KILLS, metric::TOTAL_MEMORY, metric::RSS, metric::PEAK_RSS];

const SIGKILL: i64 = 9;
/// SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV and SIGSYS.
const CRASHES: [i64; 7] = [4, 5, 6, 7, 8, 11, 31];
/// How far a death may be from the OOM kill that caused it: a big process takes time to go.
const NEAR: Micros = 2_000_000;
/// A child whose fate is unknown is taken for the victim only if it held this share of memory.
const LARGE: f64 = 0.1;
const LESS_MEMORY: &str =
    "See what filled memory with tacho memory --at peak. Use less, or allow more.";

struct Death<'a> {
    process: Option<&'a Entity>,
    time: Micros,
    signal: Option<i64>,
}

pub fn find(recording: &Measurements) -> Option<Finding> {
    let counters = [entity::CGROUP, entity::SYSTEM]
        .map(|kind| recording.entity(kind)?.track(metric::OOM_KILLS));
    let [in_cgroup, anywhere] =
        counters.map(|kills| kills.map(|it| when(it, |it| it.integral > 0.0)));
    let kills = Window::union([&in_cgroup, &anywhere].into_iter().flatten().cloned());
    let in_cgroup = in_cgroup.unwrap_or_default();
    let counted = counters.into_iter().flatten().filter_map(|it| it.total()).reduce(f64::max);

    let signalled = signalled(recording);
    let by_oom = |death: &Death| death.signal == Some(SIGKILL) && is_near(&kills, death.time);
    let (death, fate, advice) = if let Some(death) = signalled.iter().find(|it| by_oom(it)) {
        (death, "died of SIGKILL while the OOM killer was active".to_owned(), LESS_MEMORY)
    } else if let Some(death) = &oom_victim(recording, &kills, &in_cgroup) {
        let fate = match death.process {
            Some(_) => "ended just as the OOM killer struck, and was probably its victim",
            None => "lost a process to the OOM killer",
        };
        return Some(finding(death, fate, LESS_MEMORY).with("oom_kills", counted));
    } else {
        let death = signalled.first()?;
        let (fate, advice) = explain(death.signal?, counted.is_some());
        (death, fate, advice)
    };
    let mut finding = finding(death, &fate, advice).with("oom_kills", counted);
    if signalled.len() > 1 {
        finding.text += &format!(" In all, {} targets died of signals.", signalled.len());
    }
    Some(finding)
}

fn finding(death: &Death, fate: &str, advice: &str) -> Finding {
    let peak = death.process.and_then(peak_rss);
    let mut text = format!("{} {fate}.", death.process.map_or("The target".to_owned(), task));
    if let Some(peak) = peak.filter(|_| death.signal.is_none_or(|signal| signal == SIGKILL)) {
        text += &format!(" It had reached {}.", bytes(peak));
    }
    Finding::new(Kind::Killed, Span::new(death.time, death.time), text, advice)
        .about(death.process.map(Entity::name))
        .with("signal", death.signal.map(|signal| signal as f64))
        .with("peak_rss_bytes", peak)
}

fn explain(signal: i64, knows_oom: bool) -> (String, &'static str) {
    let died = format!("died of {}", units::signal(signal));
    match signal {
        SIGKILL if knows_oom => (
            died + ", and the kernel's OOM killer was not active",
            "Look for who sent it: a timeout, a supervisor, or a daemon such as systemd-oomd.",
        ),
        SIGKILL => (
            died + ". Whether the OOM killer was active is not known",
            "Look for \"Out of memory\" in dmesg.",
        ),
        _ if CRASHES.contains(&signal) => {
            (died, "It crashed. Run it under gdb, or open its core dump.")
        }
        _ => (died, "Unless you stopped it, look for who did: a timeout or a supervisor."),
    }
}

/// The targets that are known to have died of a signal. Programs often kill their own children.
fn signalled(recording: &Measurements) -> Vec<Death<'_>> {
    let roots = recording.entities_of(entity::PROCESS).filter(|it| it.is_root());
    let mut deaths: Vec<Death> = roots.filter_map(death).filter(|it| it.signal.is_some()).collect();
    let exit = recording.events("exit").find(|exit| recording.window.contains(exit.time_us));
    if let Some(exit) = exit.filter(|_| deaths.is_empty()) {
        let (time, signal) = (exit.time_us, exit.attributes.int("signal"));
        deaths.extend(signal.map(|_| Death { process: recording.root(), time, signal }));
    }
    deaths
}

/// The count of OOM kills names nobody, and the system's includes those of strangers.
fn oom_victim<'a>(
    recording: &'a Measurements,
    kills: &Window,
    in_cgroup: &Window,
) -> Option<Death<'a>> {
    kills.spans().first()?;
    let memory =
        recording.entity(entity::SYSTEM).and_then(|system| system.last(metric::TOTAL_MEMORY));
    // This is how a shell passes on the death of its command.
    let passed_on = recording.events("exit").find(|exit| {
        exit.attributes.int("code") == Some(128 + SIGKILL)
            && is_near(kills, exit.time_us)
            && recording.window.contains(exit.time_us)
    });
    let suspect = |process: &'a Entity| {
        let death = death(process).filter(|death| is_near(kills, death.time))?;
        let peak = peak_rss(process).unwrap_or(0.0);
        let is_likely = death.signal.is_some()
            || process.is_root()
            || memory.is_some_and(|memory| peak >= LARGE * memory)
            || is_near(in_cgroup, death.time)
            || passed_on.is_some();
        let is_possible = process.attributes.int("exit_code").is_none()
            && death.signal.is_none_or(|it| it == SIGKILL);
        (is_possible && is_likely).then_some((death, peak))
    };
    let largest = recording
        .entities_of(entity::PROCESS)
        .filter_map(suspect)
        .max_by(|a, b| a.1.total_cmp(&b.1));
    let unseen =
        in_cgroup.spans().first().map(|kill| kill.to).or(passed_on.map(|exit| exit.time_us));
    largest.map(|(death, _)| death).or(unseen.map(|time| Death {
        process: None,
        time,
        signal: None,
    }))
}

fn death(process: &Entity) -> Option<Death<'_>> {
    let signal = process.attributes.int("signal");
    process.ended.then_some(Death { process: Some(process), time: process.lifetime.to, signal })
}

fn is_near(kills: &Window, time: Micros) -> bool {
    kills.touches(Span::new(time - NEAR, time + NEAR))
}
