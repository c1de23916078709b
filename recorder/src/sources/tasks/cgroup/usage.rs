//! Records the usage and limits of the cgroup given with `--cgroup`, as the `cgroup` entity.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, OFlags};
use tachograph_schema::catalogue::{Metric, entity, metric};
use tachograph_schema::{Attributes, GroupId, SeriesId, Writer};

use super::members::open;
use crate::os::kernel_file::{count_after, integer, reread, words};
use crate::sources::SourceAvailability;
use crate::sources::sensor::read_text;
use crate::sources::tasks::kernel::ProcReadError;

/// A value, or the reason why it is missing.
type ValueOrReason = Result<i64, &'static str>;

/// How a value is found in a cgroup's control file.
enum ControlFileField {
    /// A counter, read from the line that starts with this key.
    Counter(&'static [u8]),
    Gauge(fn(&[u8]) -> ValueOrReason),
}

/// A metric, and how to find its value in a control file.
type ControlFileMetric = (Metric, ControlFileField);

/// Control files that are either all present or all absent.
struct ControlFileSetSpec {
    name: &'static str,
    /// The controller that provides the files, if they need one.
    controller: Option<&'static str>,
    files: &'static [(&'static str, &'static [ControlFileMetric])],
}

/// The first set exists in every cgroup, so its absence means that the cgroup was removed.
const FILE_SETS: [ControlFileSetSpec; 3] = [
    ControlFileSetSpec {
        name: "the cgroup",
        controller: None,
        files: &[(
            "cpu.stat",
            &[
                (metric::CPU, ControlFileField::Counter(b"usage_usec ")),
                (metric::USER, ControlFileField::Counter(b"user_usec ")),
                (metric::SYSTEM, ControlFileField::Counter(b"system_usec ")),
                (metric::THROTTLED, ControlFileField::Counter(b"throttled_usec ")),
                (metric::PERIODS, ControlFileField::Counter(b"nr_periods ")),
                (metric::THROTTLED_PERIODS, ControlFileField::Counter(b"nr_throttled ")),
            ],
        )],
    },
    ControlFileSetSpec {
        name: "the cgroup's CPU limit",
        controller: Some("cpu"),
        files: &[("cpu.max", &[(metric::CPU_LIMIT, ControlFileField::Gauge(cpu_limit))])],
    },
    ControlFileSetSpec {
        name: "the cgroup's memory",
        controller: Some("memory"),
        files: &[
            ("memory.current", &[(metric::MEMORY, ControlFileField::Gauge(number_or_max))]),
            ("memory.max", &[(metric::MEMORY_LIMIT, ControlFileField::Gauge(number_or_max))]),
            ("memory.events", &[(metric::OOM_KILLS, ControlFileField::Counter(b"oom_kill "))]),
        ],
    },
];

/// Samples the control files of one cgroup.
pub struct CgroupSampler {
    /// For each of [`FILE_SETS`]: its files, the reason to report if they are absent, and its
    /// availability.
    file_sets: [(Vec<ControlFile>, String, SourceAvailability); FILE_SETS.len()],
    text: Vec<u8>,
}

struct ControlFile {
    path: PathBuf,
    cached: Option<File>,
    series: Vec<CgroupSeries>,
}

struct CgroupSeries {
    id: SeriesId,
    field: &'static ControlFileField,
    last: Option<i64>,
    /// Whether the file has been absent since `last` was read, and so belongs to a new cgroup.
    was_removed: bool,
}

impl CgroupSampler {
    pub fn new(capture: &mut Writer, group: GroupId, folder: PathBuf) -> Self {
        let attributes = Attributes::new().with("name", folder.as_os_str().as_bytes());
        let entity = capture.declare_entity(entity::CGROUP, None, None, attributes);
        let mut declare = |(metric, field): &'static ControlFileMetric| {
            let id = capture.declare_series(group, entity, *metric);
            CgroupSeries { id, field, last: None, was_removed: false }
        };
        let file_sets = FILE_SETS.map(|set| {
            let files = set.files.iter().map(|(name, metrics)| ControlFile {
                path: folder.join(name),
                cached: None,
                series: metrics.iter().map(&mut declare).collect(),
            });
            (
                files.collect(),
                absence_reason(&folder, set.controller),
                SourceAvailability::new(set.name),
            )
        });
        CgroupSampler { file_sets, text: Vec::new() }
    }

    /// Writes the cgroup's values to the open row.
    pub fn sample(&mut self, capture: &mut Writer, now_us: i64) {
        let mut is_gone = false;
        for (index, (files, absence_reason, availability)) in self.file_sets.iter_mut().enumerate()
        {
            let mut error = None;
            for file in files {
                let text = file.read(&mut self.text);
                error = error.or(text.err());
                file.series.iter_mut().for_each(|series| series.record(capture, text));
            }
            match error {
                None => availability.set_available(capture, now_us),
                Some(_) if is_gone => {}
                Some(ProcReadError::Absent) => {
                    availability.set_missing(capture, now_us, absence_reason)
                }
                Some(error) => availability.set_missing(capture, now_us, error.reason()),
            }
            is_gone |= index == 0 && error.is_some();
        }
    }
}

impl ControlFile {
    fn read<'a>(&mut self, text: &'a mut Vec<u8>) -> Result<&'a [u8], ProcReadError> {
        // A cached descriptor fails once its cgroup is removed. The path is then opened again,
        // because a new cgroup may have the same name.
        let cached = self.cached.as_ref().and_then(|file| Some(reread(file, text).ok()?.len()));
        if let Some(length) = cached {
            return Ok(&text[..length]);
        }
        self.cached = None;
        let file = File::from(open(CWD, &*self.path, OFlags::empty())?);
        let text = reread(&file, text)?;
        self.cached = super::is_real(&self.path).then_some(file);
        Ok(text)
    }
}

impl CgroupSeries {
    fn record(&mut self, capture: &mut Writer, text: Result<&[u8], ProcReadError>) {
        let value = text.map_err(ProcReadError::reason).and_then(|text| match self.field {
            ControlFileField::Counter(key) => {
                count_after(text, key).ok_or("not kept for this cgroup")
            }
            ControlFileField::Gauge(parse) => parse(text),
        });
        let has_restarted = |value| self.last.is_some_and(|last| self.was_removed || last > value);
        match value {
            Ok(value)
                if matches!(self.field, ControlFileField::Counter(_)) && has_restarted(value) =>
            {
                capture.reset(self.id, value);
            }
            Ok(value) => capture.set(self.id, value),
            Err(reason) => capture.gap(self.id, reason),
        }
        self.last = value.ok().or(self.last);
        self.was_removed = matches!(text, Err(ProcReadError::Absent));
    }
}

fn number_or_max(text: &[u8]) -> ValueOrReason {
    match text.trim_ascii() {
        b"max" => Err("no limit"),
        number => integer(number).ok_or(ProcReadError::Malformed.reason()),
    }
}

/// Parses `cpu.max` as a percentage of one core.
pub fn cpu_limit(text: &[u8]) -> ValueOrReason {
    let mut numbers = words(text).map(number_or_max);
    let mut next = || numbers.next().unwrap_or(Err(ProcReadError::Malformed.reason()));
    percent_of_core(next()?, next()?)
}

/// Converts a quota and its period to the nearest percent of one core.
pub fn percent_of_core(quota: i64, period: i64) -> ValueOrReason {
    let scaled = quota.saturating_mul(100).saturating_add(period / 2);
    (period > 0).then(|| scaled / period).ok_or(ProcReadError::Malformed.reason())
}

/// Explains why the files of a controller would be absent, or `cpu.stat` if no controller is given.
fn absence_reason(folder: &Path, controller: Option<&str>) -> String {
    let Some(controller) = controller else {
        return match is_root(folder) {
            true => "the root cgroup has no cpu.stat before Linux 5.8: use --all".to_owned(),
            false => "it has been removed, or has no cpu.stat".to_owned(),
        };
    };
    let has_controller = |cgroup: &Path| {
        let list = read_text(cgroup.join("cgroup.controllers")).unwrap_or_default();
        words(&list).any(|word| word == controller.as_bytes())
    };
    if is_root(folder) {
        "the root cgroup is the whole machine, and has no limits or memory figures".to_owned()
    } else if has_controller(folder) && controller == "cpu" {
        "the kernel needs CONFIG_CFS_BANDWIDTH".to_owned()
    } else if folder.ancestors().any(|cgroup| is_root(cgroup) && !has_controller(cgroup)) {
        format!(
            "cgroup version 2 has no {controller} controller here, because version 1 has it or \
             the kernel lacks it: see `tacho-record probe`"
        )
    } else {
        format!("its parent's cgroup.subtree_control does not enable {controller}")
    }
}

/// Returns whether this is the machine's root cgroup. The top of a container's cgroup namespace is
/// not, and has `cgroup.events` like any other cgroup.
fn is_root(folder: &Path) -> bool {
    folder.join("cgroup.controllers").exists()
        && !folder.join("cgroup.events").exists()
        && !folder.join("../cgroup.procs").exists()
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
