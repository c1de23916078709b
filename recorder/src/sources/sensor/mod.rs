//! Generic sensor support. A sensor is one kernel file and a parser. This module reads the file,
//! backs off after failures, and stores the values or the reason why they are missing.

mod file;
mod group;
mod health;
mod values;

use std::io;
use std::path::{Path, PathBuf};

use tachograph_schema::Writer;
use tachograph_schema::catalogue::{EntityKind, Invalid, Metric};

pub use self::file::{SensorFile, entries, numbered_entries, read_number, read_text};
pub use self::group::SensorGroup;
pub use self::health::SourceHealth;
pub use self::values::{EntitySpec, ParsedValues};

/// The result of a sensor's parser. An error explains why the text holds no values.
pub type ParseResult = Result<(), &'static str>;

/// The error of a parser that does not recognise its input.
pub const UNKNOWN_FORMAT: &str = "its text is not in a known format";

const DISABLED: &str = "it is disabled, so findings and --cool-to ignore it";

type SensorParser = Box<dyn FnMut(&[u8], &mut ParsedValues) -> ParseResult + Send>;

/// One kernel file, its parser and its latest values.
pub struct Sensor {
    pub file: SensorFile,
    pub health: SourceHealth,
    pub values: ParsedValues,
    /// Whether the file holds an attribute of an entity, rather than values.
    pub is_attribute: bool,
    parse: SensorParser,
    reason_if_absent: Option<&'static str>,
}

impl Sensor {
    /// Creates a sensor whose file lists any number of values. `source` names it in messages.
    pub fn new(
        source: impl Into<String>,
        path: PathBuf,
        parse: impl FnMut(&[u8], &mut ParsedValues) -> ParseResult + Send + 'static,
    ) -> Self {
        Sensor {
            file: SensorFile::new(path),
            health: SourceHealth::new(source.into()),
            values: ParsedValues::default(),
            is_attribute: false,
            parse: Box::new(parse),
            reason_if_absent: None,
        }
    }

    /// Creates a sensor whose file holds one value. Its entity is declared in the capture even if
    /// the file can never be read.
    pub fn single(
        source: impl Into<String>,
        path: PathBuf,
        (spec, metric): (EntitySpec, Metric),
        parse: fn(&[u8]) -> Option<i64>,
    ) -> Self {
        let mut sensor = Sensor::new(source, path, move |text, values| {
            values.put_only(parse(text).ok_or(UNKNOWN_FORMAT)?);
            Ok(())
        });
        sensor.values.expect(spec, metric);
        sensor
    }

    /// Creates a sensor for a text attribute that can change at any time, such as a clock's
    /// governor. `owner` names the entity in messages. Returns `None` if the file cannot be read
    /// now.
    pub fn attribute(
        owner: &str,
        path: PathBuf,
        spec: EntitySpec,
        key: &'static str,
    ) -> Option<Self> {
        read_text(&path)?;
        let mut sensor = Sensor::new(format!("{owner} {key}"), path, move |text, values| {
            values.put_only_attribute(key, text);
            Ok(())
        });
        sensor.values.expect_entity(spec);
        Some(Sensor { is_attribute: true, ..sensor })
    }

    /// Copies the attributes and the parser from a newer search result for the same sensor, and
    /// returns the file that the search found.
    pub fn update_from(&mut self, found: Sensor) -> SensorFile {
        self.values.update_attributes_from(&found.values);
        (self.parse, self.reason_if_absent) = (found.parse, found.reason_if_absent);
        found.file
    }

    /// Adds a path to try when the earlier ones cannot be opened.
    pub fn with_fallback_path(mut self, path: PathBuf) -> Self {
        self.file.add_path(path);
        self
    }

    /// Sets the reason to report if the kernel does not provide the file.
    pub fn reason_if_absent(mut self, reason: &'static str) -> Self {
        self.reason_if_absent = Some(reason);
        self
    }

    /// Parses the result of reading the file, and updates the sensor's health.
    pub fn parse_read_result(&mut self, text: io::Result<&[u8]>, now_us: i64) {
        self.values.clear();
        let path = self.file.path();
        let parsed = text.map(|text| match text.trim_ascii() {
            b"" => Err("it is empty"),
            text => {
                (self.parse)(text.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(text), &mut self.values)
            }
        });
        match parsed {
            Ok(Ok(())) => self.health.recover(),
            Ok(Err(cause)) => self.health.fail(now_us, || format!("{}: {cause}", path.display())),
            Err(error) => {
                self.health.fail(now_us, || explain_error(&error, path, self.reason_if_absent))
            }
        }
    }

    /// Stores the values, or the reason why they are missing, in the group's open row.
    pub fn record(&mut self, sensor_group: &mut SensorGroup, capture: &mut Writer) {
        match self.health.reason() {
            None => self.values.record(sensor_group, capture),
            Some(reason) => self.values.record_gap(sensor_group, capture, reason),
        }
        self.health.record(sensor_group, capture);
    }

    pub fn status(&self) -> SourceStatus {
        let path = Some(self.file.path().to_owned());
        let mut status = SourceStatus { path, ..self.health.status() };
        if status.missing.is_none() {
            status.values = self.values.valid_values();
            status.missing = self.values.why_invalid();
            status.note = self.values.is_disabled().then_some(DISABLED);
        }
        status
    }
}

/// The current state of a source, as `probe` shows it.
pub struct SourceStatus {
    pub source: String,
    pub path: Option<PathBuf>,
    pub values: Vec<SensorValue>,
    /// The reason why the source cannot be read, with the remedy if there is one.
    pub missing: Option<String>,
    /// Anything else that the user should know about the values.
    pub note: Option<&'static str>,
}

/// The latest value of one series.
pub struct SensorValue {
    pub name: String,
    pub metric: Metric,
    pub value: i64,
}

impl SensorValue {
    fn why_invalid(&self, kind: EntityKind) -> Option<String> {
        why_invalid(kind, self.name.as_bytes(), self.metric, self.value)
    }
}

/// Returns the reason why a value of the named entity is not a valid measurement, if it is not.
pub fn why_invalid(kind: EntityKind, name: &[u8], metric: Metric, value: i64) -> Option<String> {
    let what = match metric.valid_values(kind, name)?.check(value).err()? {
        Invalid::OutOfRange => "an impossible value",
        Invalid::Placeholder => "a placeholder instead of a measurement",
    };
    Some(format!("it gives {what} ({value} {})", metric.unit()))
}

fn explain_error(error: &io::Error, path: &Path, reason_if_absent: Option<&str>) -> String {
    use io::ErrorKind::{NotFound, PermissionDenied, Unsupported};
    let path = path.display();
    match (error.kind(), reason_if_absent) {
        (NotFound | Unsupported, Some(reason)) => reason.to_owned(),
        (NotFound, None) => format!("{path} does not exist"),
        (PermissionDenied, _) if rustix::process::geteuid().is_root() => {
            format!(
                "reading {path} is denied even to root, perhaps by a container or a security policy"
            )
        }
        (PermissionDenied, _) => format!("reading {path} needs root: run with sudo"),
        _ => format!("{path}: {error}"),
    }
}

/// Runs a parser on a text, and formats each value as `name.metric=value`.
#[cfg(test)]
pub fn parsed(
    mut parse: impl FnMut(&[u8], &mut ParsedValues) -> ParseResult,
    text: &str,
) -> String {
    let mut values = ParsedValues::default();
    if let Err(cause) = parse(text.as_bytes(), &mut values) {
        return cause.to_owned();
    }
    let show = |each: SensorValue| format!("{}.{}={}", each.name, each.metric, each.value);
    values.raw_values().map(|(_, value)| show(value)).collect::<Vec<_>>().join(" ")
}
