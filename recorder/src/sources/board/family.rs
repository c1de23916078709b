//! A family of sensors, and the means to find its members.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::Config;
use crate::sources::sensor::Sensor;

/// The group of the capture whose rows a sensor goes into.
#[derive(Clone, Copy, PartialEq)]
pub enum Group {
    Board,
    Npu,
}

pub struct Family {
    /// What it is called when none of it is found.
    pub name: &'static str,
    pub group: Group,
    /// Whether a recording should say so then. `probe` always does.
    pub expected: bool,
    /// Lists its sensors, or says why there are none. It is asked again now and then, since
    /// drivers load late. Sensors are told apart by their source names.
    pub find: fn(&Config) -> Found,
}

pub type Found = Result<Vec<Sensor>, &'static str>;

/// The one reason that families share, so that it takes one line to tell.
pub const NONE_HERE: &str = "this machine's kernel offers none";

impl Family {
    /// One that many machines lack, and whose absence goes without saying.
    pub const fn optional(name: &'static str, find: fn(&Config) -> Found) -> Self {
        Family { name, group: Group::Board, expected: false, find }
    }

    pub const fn expected(name: &'static str, find: fn(&Config) -> Found) -> Self {
        Family { expected: true, ..Self::optional(name, find) }
    }
}

/// The names and paths in a folder, by name. None of them is opened.
pub fn entries(folder: &Path) -> Vec<(String, PathBuf)> {
    let listed = std::fs::read_dir(folder).into_iter().flatten().map_while(Result::ok);
    let mut names: Vec<OsString> = listed.map(|entry| entry.file_name()).collect();
    names.sort_unstable();
    names.iter().map(|name| (name.to_string_lossy().into_owned(), folder.join(name))).collect()
}

/// The entries named `stem` and a number, by number.
pub fn numbered_entries(folder: &Path, stem: &str) -> Vec<(i64, PathBuf)> {
    let number = |(name, path): (String, _)| Some((name.strip_prefix(stem)?.parse().ok()?, path));
    let mut found: Vec<(i64, PathBuf)> = entries(folder).into_iter().filter_map(number).collect();
    found.sort_unstable_by_key(|&(number, _)| number);
    found
}
