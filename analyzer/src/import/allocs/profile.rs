//! Streams the measurements of an allocation profile in file order.
//!
//! A profile has one of two forms. The time-ordered form has one list, `measurements`. The grouped
//! form has the lists `source` and `clearEvent`, and an object `modules` with a list for each
//! module's label.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::json::JsonPullParser;
use crate::format::text::decode;
use crate::input::{self, Input};

const NOT_A_PROFILE: &str =
    "the file is not the JSON that `edmModuleAllocMonitorAnalyze.py -j` writes";
/// A group's label appears once in the file but is copied to each measurement, so it needs a limit.
const MAX_GROUP_LABEL_BYTES: usize = 4 << 10;

/// One of the six quantities that a profile gives for each call of a module.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AllocationField {
    Added,
    NAlloc,
    NDealloc,
    Max1Alloc,
    MinTemp,
    MaxTemp,
}

impl AllocationField {
    /// All fields in the order of their discriminants, which index `ModuleCallAllocations::values`.
    pub const ALL: [AllocationField; 6] =
        [Self::Added, Self::NAlloc, Self::NDealloc, Self::Max1Alloc, Self::MinTemp, Self::MaxTemp];

    pub fn key(self) -> &'static str {
        ["added", "nAlloc", "nDealloc", "max1Alloc", "minTemp", "maxTemp"][self as usize]
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Added => "Bytes allocated minus bytes freed",
            Self::NAlloc => "Number of allocations",
            Self::NDealloc => "Number of deallocations",
            Self::Max1Alloc => "Size of the largest single allocation, in bytes",
            Self::MinTemp => "Minimum of the running total of bytes during the call",
            Self::MaxTemp => "Maximum of the running total of bytes during the call",
        }
    }
}

/// The times and allocation figures of one call of one module.
#[derive(Default)]
pub struct ModuleCallAllocations {
    pub label: String,
    pub activity: String,
    pub transition: String,
    pub start_us: i64,
    pub end_us: i64,
    /// The value of the selected field, which is the only field that must be present.
    pub value: i64,
    pub values: [Option<i64>; 6],
    /// Whether the file is in the grouped form, where measurements are not in order of time.
    pub is_grouped: bool,
}

impl ModuleCallAllocations {
    /// Overwrites this measurement with the next one in `json`, reusing the strings' memory.
    fn read(
        &mut self,
        json: &mut JsonPullParser,
        group: Option<&str>,
        field: AllocationField,
    ) -> Result<()> {
        const KEYS: [&str; 3] = ["label", "activity", "transition"];
        let texts = [&mut self.label, &mut self.activity, &mut self.transition];
        let mut has_text = [group.is_some(), false, false];
        let mut times = None;
        self.values = [None; 6];
        json.open(b'{')?;
        while let Some(key) = json.next_key()? {
            match (key, KEYS.iter().position(|each| each.as_bytes() == key)) {
                (_, Some(index)) => {
                    json.string()?.clone_into(texts[index]);
                    has_text[index] = true;
                }
                (b"timeRange", _) => times = Some(read_times(json)?),
                (b"alloc", _) => self.values = read_values(json)?,
                _ => json.skip_value()?,
            }
        }
        self.is_grouped = group.is_some();
        if let Some(group) = group {
            group.clone_into(&mut self.label);
        }

        let missing = |key: &str| json.error(format_args!("it has no `{key}`"));
        if let Some(index) = has_text.iter().position(|has| !has) {
            return Err(missing(KEYS[index]));
        }
        (self.start_us, self.end_us) = times.ok_or_else(|| missing("timeRange"))?;
        self.value = (self.values[field as usize])
            .ok_or_else(|| missing(&format!("alloc.{}", field.key())))?;
        Ok(())
    }
}

fn read_times(json: &mut JsonPullParser) -> Result<(i64, i64)> {
    json.open(b'[')?;
    let (mut times, mut count) = ([0; 2], 0);
    while json.next_item()? {
        times[count % 2] = json.whole_number()?;
        count += 1;
    }
    let problem = match (count, times) {
        (2, [start, _]) if start < 0 => format!("it starts at {start}, before the program does"),
        (2, [start, end]) if start <= end => return Ok((start, end)),
        (2, [start, end]) => format!("it ends at {end}, before its start at {start}"),
        _ => "`timeRange` is not a start and an end".to_owned(),
    };
    Err(json.error(problem))
}

fn read_values(json: &mut JsonPullParser) -> Result<[Option<i64>; 6]> {
    let mut values = [None; 6];
    json.open(b'{')?;
    while let Some(key) = json.next_key()? {
        match AllocationField::ALL.into_iter().find(|field| field.key().as_bytes() == key) {
            Some(field) if json.peek()? != Some(b'n') => {
                values[field as usize] = Some(json.whole_number()?);
            }
            // The key is unknown, or its value is `null`.
            _ => json.skip_value()?,
        }
    }
    Ok(values)
}

pub struct AllocationProfileReader {
    json: JsonPullParser,
    /// The prefix of every error, which names the file.
    error_context: String,
    field: AllocationField,
    current: ModuleCallAllocations,
    /// Whether the innermost open object is `modules`, whose keys are labels.
    in_modules: bool,
    /// The list that is being read.
    list: Option<OpenMeasurementList>,
    has_measurements: bool,
    has_groups: bool,
    /// The error for a `source`, `clearEvent` or `modules` key with the wrong type of value. It is
    /// reported only if the file turns out to be grouped, since the time-ordered form ignores these
    /// keys.
    group_error: Option<anyhow::Error>,
}

struct OpenMeasurementList {
    /// In the grouped form, the label of every entry in the list.
    group: Option<String>,
    entries: u64,
}

impl AllocationProfileReader {
    pub fn open(path: &Path, field: AllocationField) -> Result<AllocationProfileReader> {
        let error_context = input::cannot_read(path);
        let json = open_document(input::open(path)?).with_context(|| error_context.clone())?;
        Ok(AllocationProfileReader {
            json,
            error_context,
            field,
            current: ModuleCallAllocations::default(),
            in_modules: false,
            list: None,
            has_measurements: false,
            has_groups: false,
            group_error: None,
        })
    }

    pub fn field(&self) -> AllocationField {
        self.field
    }

    /// Returns the next measurement. `None` means that the whole file has been read and is valid,
    /// and this method must not be called again.
    pub fn next_measurement(&mut self) -> Result<Option<&ModuleCallAllocations>> {
        self.find_entry().with_context(|| self.error_context.clone())?;
        let Some(OpenMeasurementList { group, entries }) = &self.list else { return Ok(None) };
        self.current.read(&mut self.json, group.as_deref(), self.field).with_context(|| {
            let of_group = group.as_ref().map(|label| format!(" of {label:?}")).unwrap_or_default();
            format!("{}: measurement {entries}{of_group}", self.error_context)
        })?;
        Ok(Some(&self.current))
    }

    /// Advances to the next measurement, or sets `list` to `None` at the end of the file.
    fn find_entry(&mut self) -> Result<()> {
        loop {
            if let Some(list) = &mut self.list {
                if self.json.next_item()? {
                    list.entries += 1;
                    return Ok(());
                }
                self.list = None;
            }
            match self.json.next_key()?.map(decode) {
                Some(label) if self.in_modules && label.len() > MAX_GROUP_LABEL_BYTES => {
                    return Err(self.json.error("the limit for a label in `modules` is 4 KiB"));
                }
                Some(label) if self.in_modules => self.open_list(Some(label))?,
                Some(key) => self.read_top_level_value(key)?,
                None if self.in_modules => self.in_modules = false,
                None => return self.finish(),
            }
        }
    }

    fn read_top_level_value(&mut self, key: String) -> Result<()> {
        match (key.as_str(), self.json.peek()?) {
            ("measurements", _) if self.has_groups => Err(self.json.error(
                "`measurements` follows `source`, `clearEvent` or `modules`: keep one form only",
            )),
            ("measurements", _) => {
                self.has_measurements = true;
                self.open_list(None)
            }
            _ if self.has_measurements => self.json.skip_value(),
            ("source" | "clearEvent", Some(b'[')) => {
                self.has_groups = true;
                self.open_list(Some(key))
            }
            ("modules", Some(b'{')) => {
                (self.has_groups, self.in_modules) = (true, true);
                self.json.open(b'{')
            }
            ("source" | "clearEvent" | "modules", _) => {
                if self.group_error.is_none() {
                    let message = format!("`{key}` does not hold measurements");
                    self.group_error = Some(self.json.error(message));
                }
                self.json.skip_value()
            }
            _ => self.json.skip_value(),
        }
    }

    fn open_list(&mut self, group: Option<String>) -> Result<()> {
        self.json.open(b'[').with_context(|| {
            format!(
                "{:?} is not a list of measurements",
                group.as_deref().unwrap_or("measurements")
            )
        })?;
        self.list = Some(OpenMeasurementList { group, entries: 0 });
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        if self.json.peek()?.is_some() {
            return Err(self.json.error("more follows the end of the profile"));
        }
        ensure!(
            self.has_measurements || self.has_groups,
            "{NOT_A_PROFILE}: it has neither `measurements` nor `modules`"
        );
        match self.group_error.take() {
            Some(error) if self.has_groups => Err(error),
            _ => Ok(()),
        }
    }
}

fn open_document(input: Input) -> Result<JsonPullParser> {
    let mut json = JsonPullParser::new(input.into_text());
    if json.peek()?.is_none() {
        bail!("the file is empty");
    }
    json.open(b'{').context(NOT_A_PROFILE)?;
    Ok(json)
}
