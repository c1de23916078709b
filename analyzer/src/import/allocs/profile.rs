//! Finds the measurements in either form of profile, in the order of the file.
//!
//! The time-ordered form has one list, `measurements`. The grouped form has the lists `source`
//! and `clearEvent`, and under `modules` a list for each label.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::json::Json;
use super::measurement::{Field, Measurement};
use crate::format::text::decode;
use crate::input::{self, Input};

const NOT_A_PROFILE: &str = "it is not the JSON that `edmModuleAllocMonitorAnalyze.py -j` writes";
/// The file gives a group's label once, but each of its measurements then carries it.
const MAX_GROUP_LABEL_BYTES: usize = 4 << 10;

pub struct Profile {
    json: Json,
    /// The context of every error.
    cannot_read: String,
    field: Field,
    current: Measurement,
    /// Whether the innermost open object is `modules`, whose keys are labels.
    in_modules: bool,
    /// The list that is being read.
    list: Option<List>,
    has_measurements: bool,
    has_groups: bool,
    /// A group that holds no list. It is just another key if the file proves to be time-ordered.
    bad_group: Option<anyhow::Error>,
}

struct List {
    /// The label of all its entries, in the grouped form.
    group: Option<String>,
    entries: u64,
}

impl Profile {
    pub fn open(path: &Path, field: Field) -> Result<Profile> {
        let cannot_read = input::cannot_read(path);
        let json = open_document(input::open(path)?).with_context(|| cannot_read.clone())?;
        Ok(Profile {
            json,
            cannot_read,
            field,
            current: Measurement::default(),
            in_modules: false,
            list: None,
            has_measurements: false,
            has_groups: false,
            bad_group: None,
        })
    }

    pub fn field(&self) -> Field {
        self.field
    }

    /// The next measurement. After `None` the file is known to be whole, and is done with.
    pub fn next(&mut self) -> Result<Option<&Measurement>> {
        self.find_entry().with_context(|| self.cannot_read.clone())?;
        let Some(List { group, entries }) = &self.list else { return Ok(None) };
        self.current.read(&mut self.json, group.as_deref(), self.field).with_context(|| {
            let of_group = group.as_ref().map(|label| format!(" of {label:?}")).unwrap_or_default();
            format!("{}: measurement {entries}{of_group}", self.cannot_read)
        })?;
        Ok(Some(&self.current))
    }

    /// Moves to the next entry, or leaves `list` empty at the end of the file.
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
                Some(key) => self.enter(key)?,
                None if self.in_modules => self.in_modules = false,
                None => return self.finish(),
            }
        }
    }

    fn enter(&mut self, key: String) -> Result<()> {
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
                if self.bad_group.is_none() {
                    let message = format!("`{key}` does not hold measurements");
                    self.bad_group = Some(self.json.error(message));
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
        self.list = Some(List { group, entries: 0 });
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
        match self.bad_group.take() {
            Some(error) if self.has_groups => Err(error),
            _ => Ok(()),
        }
    }
}

fn open_document(mut input: Input) -> Result<Json> {
    input.start_text()?;
    let mut json = Json::new(input);
    if json.peek()?.is_none() {
        bail!("it is empty");
    }
    json.open(b'{').context(NOT_A_PROFILE)?;
    Ok(json)
}
