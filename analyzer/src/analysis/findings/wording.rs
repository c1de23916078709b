//! Phrases that several rules use.

use crate::analysis::profile::FunctionTime;
use crate::format::demangle::abbreviate;
use crate::format::text::shorten;
use crate::format::units;
use crate::load::{Entity, FunctionKind, Micros, seconds};

const MAX_NAME_WIDTH: usize = 32;
const MAX_LISTED: usize = 3;

pub fn duration(length: Micros) -> String {
    units::seconds(seconds(length))
}

pub fn approximate_duration(time_s: f64) -> String {
    match time_s {
        ..120.0 => units::seconds(time_s),
        ..7200.0 => format!("about {:.0} minutes", time_s / 60.0),
        ..172_800.0 => format!("about {:.0} hours", time_s / 3600.0),
        _ => format!("about {:.0} days", time_s / 86_400.0),
    }
}

pub fn byte_rate(bytes_per_s: f64) -> String {
    match bytes_per_s {
        ..10_000.0 => format!("{} an hour", units::bytes(3600.0 * bytes_per_s)),
        _ => format!("{} a second", units::bytes(bytes_per_s)),
    }
}

/// Shortens a name from the capture, which may be of any length.
pub fn name(name: &str) -> String {
    shorten(name, MAX_NAME_WIDTH)
}

/// Names a process or a thread: `decoder (812)`.
pub fn task(task: &Entity) -> String {
    match task.attributes.int("tid").or(task.attributes.int("pid")) {
        Some(id) => format!("{} ({id})", name(&task.label())),
        None => name(&task.label()),
    }
}

/// Names a function and its place: `normalize (pipeline.py:31)`.
pub fn function(function: &FunctionTime) -> String {
    let name = abbreviate(&function.name, 2 * MAX_NAME_WIDTH);
    match function.kind {
        FunctionKind::Native | FunctionKind::Python => format!("{name} ({})", function.place()),
        _ => name,
    }
}

/// Joins items: `a`, `a and b`, `a, b and c`, or `a, b, c and 5 more`.
pub fn list(items: impl IntoIterator<Item = String>) -> String {
    let mut items: Vec<String> = items.into_iter().collect();
    if items.len() > MAX_LISTED + 1 {
        let more = items.drain(MAX_LISTED..).len();
        items.push(format!("{more} more"));
    }
    match items.as_slice() {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        _ => items.concat(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_is_truncated() {
        let of = |count: u32| list((1..=count).map(|item| item.to_string()));
        assert_eq!([1, 2, 4, 9].map(of), ["1", "1 and 2", "1, 2, 3 and 4", "1, 2, 3 and 6 more"]);
    }
}
