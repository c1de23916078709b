//! The `cgroup` entity.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::fs::{CWD, OFlags};
use tachograph_schema::{Attributes, GroupId, SeriesId, Writer};

use super::advice::why_absent;
use super::members::open;
use crate::os::kernel_file::{count_after, integer, reread, words};
use crate::sources::Availability;
use crate::sources::tasks::kernel::Unread;

/// A value, or why there is none.
type Value = Result<i64, &'static str>;

enum Field {
    /// A running total, on the line with this key.
    Counter(&'static [u8]),
    Gauge(fn(&[u8]) -> Value),
}

/// A metric, its unit, and where it is in its file.
type Metric = (&'static str, &'static str, Field);

/// Files that come and go together.
struct Family {
    name: &'static str,
    /// The controller that provides the files, if they need one.
    controller: Option<&'static str>,
    files: &'static [(&'static str, &'static [Metric])],
}

/// Every cgroup has the first.
const FAMILIES: [Family; 3] = [
    Family {
        name: "the cgroup",
        controller: None,
        files: &[(
            "cpu.stat",
            &[
                ("cpu", "us", Field::Counter(b"usage_usec ")),
                ("user", "us", Field::Counter(b"user_usec ")),
                ("system", "us", Field::Counter(b"system_usec ")),
                ("throttled", "us", Field::Counter(b"throttled_usec ")),
                ("periods", "count", Field::Counter(b"nr_periods ")),
                ("throttled_periods", "count", Field::Counter(b"nr_throttled ")),
            ],
        )],
    },
    Family {
        name: "the cgroup's CPU limit",
        controller: Some("cpu"),
        files: &[("cpu.max", &[("cpu_limit", "percent", Field::Gauge(cpu_limit))])],
    },
    Family {
        name: "the cgroup's memory",
        controller: Some("memory"),
        files: &[
            ("memory.current", &[("memory", "bytes", Field::Gauge(amount))]),
            ("memory.max", &[("memory_limit", "bytes", Field::Gauge(amount))]),
            ("memory.events", &[("oom_kills", "count", Field::Counter(b"oom_kill "))]),
        ],
    },
];

pub struct Cgroup {
    /// The files of each of [`FAMILIES`], and why they would be absent.
    families: [(Vec<ControlFile>, String, Availability); FAMILIES.len()],
    text: Vec<u8>,
}

struct ControlFile {
    path: PathBuf,
    held: Option<File>,
    series: Vec<Series>,
}

struct Series {
    id: SeriesId,
    field: &'static Field,
    last: Option<i64>,
    /// Whether its file has been away since `last`, and so is now another cgroup's.
    was_removed: bool,
}

impl Cgroup {
    pub fn new(capture: &mut Writer, group: GroupId, folder: PathBuf) -> Self {
        let about = Attributes::new().with("name", folder.as_os_str().as_bytes());
        let entity = capture.entity("cgroup", None, None, about);
        let mut declare = |(metric, unit, field): &'static Metric| {
            let id = match field {
                Field::Counter(_) => capture.counter(group, entity, metric, unit),
                Field::Gauge(_) => capture.gauge(group, entity, metric, unit),
            };
            Series { id, field, last: None, was_removed: false }
        };
        let families = FAMILIES.map(|family| {
            let files = family.files.iter().map(|(name, metrics)| ControlFile {
                path: folder.join(name),
                held: None,
                series: metrics.iter().map(&mut declare).collect(),
            });
            (
                files.collect(),
                why_absent(&folder, family.controller),
                Availability::new(family.name),
            )
        });
        Cgroup { families, text: Vec::new() }
    }

    /// Fills in the open row.
    pub fn sample(&mut self, capture: &mut Writer, now_us: i64) {
        let mut is_gone = false;
        for (index, (files, why_absent, presence)) in self.families.iter_mut().enumerate() {
            let mut fault = None;
            for file in files {
                let text = file.read(&mut self.text);
                fault = fault.or(text.err());
                file.series.iter_mut().for_each(|series| series.record(capture, text));
            }
            match fault {
                None => presence.set_available(capture, now_us),
                Some(_) if is_gone => {}
                Some(Unread::Absent) => presence.set_missing(capture, now_us, why_absent),
                Some(fault) => presence.set_missing(capture, now_us, fault.reason()),
            }
            is_gone |= index == 0 && fault.is_some();
        }
    }
}

impl ControlFile {
    fn read<'a>(&mut self, text: &'a mut Vec<u8>) -> Result<&'a [u8], Unread> {
        // A held file fails once its cgroup is removed, and another may have taken the name.
        let held = self.held.as_ref().and_then(|file| Some(reread(file, text).ok()?.len()));
        if let Some(length) = held {
            return Ok(&text[..length]);
        }
        self.held = None;
        let file = File::from(open(CWD, &*self.path, OFlags::empty())?);
        let text = reread(&file, text)?;
        self.held = super::is_real(&self.path).then_some(file);
        Ok(text)
    }
}

impl Series {
    fn record(&mut self, capture: &mut Writer, text: Result<&[u8], Unread>) {
        let value = text.map_err(Unread::reason).and_then(|text| match self.field {
            Field::Counter(key) => count_after(text, key).ok_or("not kept for this cgroup"),
            Field::Gauge(parse) => parse(text),
        });
        let starts_anew = |value| self.last.is_some_and(|last| self.was_removed || last > value);
        match value {
            Ok(value) if matches!(self.field, Field::Counter(_)) && starts_anew(value) => {
                capture.reset(self.id, value);
            }
            Ok(value) => capture.set(self.id, value),
            Err(reason) => capture.gap(self.id, reason),
        }
        self.last = value.ok().or(self.last);
        self.was_removed = matches!(text, Err(Unread::Absent));
    }
}

fn amount(text: &[u8]) -> Value {
    match text.trim_ascii() {
        b"max" => Err("no limit"),
        number => integer(number).ok_or(Unread::Malformed.reason()),
    }
}

/// The text of `cpu.max`, as a percent of one core.
pub fn cpu_limit(text: &[u8]) -> Value {
    let mut numbers = words(text).map(amount);
    let mut next = || numbers.next().unwrap_or(Err(Unread::Malformed.reason()));
    percent_of_core(next()?, next()?)
}

/// A quota and its period, as the nearest percent of one core.
pub fn percent_of_core(quota: i64, period: i64) -> Value {
    let scaled = quota.saturating_mul(100).saturating_add(period / 2);
    (period > 0).then(|| scaled / period).ok_or(Unread::Malformed.reason())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quota_is_a_share_of_one_core() {
        assert_eq!(cpu_limit(b"250000 100000\n"), Ok(250));
        assert_eq!(cpu_limit(b"2000 3000\n"), Ok(67));
        assert_eq!(cpu_limit(b"max 100000\n"), Err("no limit"));
        for bad in [&b""[..], b"5", b"5 0", b"a b"] {
            assert_eq!(cpu_limit(bad), Err("not in the kernel's format"));
        }
    }
}
