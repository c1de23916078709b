//! Gives the runs of a report short, distinct labels.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use crate::format::text::{printable, shorten};

/// Longer names lose the words that they all share.
const MAX_WHOLE_NAME_CHARS: usize = 16;
const MAX_NAME_COLUMNS: usize = 24;
const MAX_TAGS_COLUMNS: usize = 32;
const SEPARATORS: [char; 5] = ['/', '-', '_', '.', ' '];

/// A capture's path and its tags.
pub type NamedRun<'a> = (&'a str, BTreeMap<String, String>);

/// Returns each run's short name, followed by the tags that not all runs share.
pub fn run_labels(runs: &[NamedRun]) -> Vec<String> {
    let label = |((_, tags), name): (&NamedRun, String)| {
        let differs = |&(key, value): &(&String, &String)| {
            runs.iter().any(|(_, other)| other.get(key) != Some(value))
        };
        let tags = tags.iter().filter(differs).map(|(key, value)| format!("{key}={value}"));
        match Vec::from_iter(tags).join(", ").as_str() {
            "" => printable(&name),
            tags => printable(&format!("{name} ({})", shorten(tags, MAX_TAGS_COLUMNS))),
        }
    };
    runs.iter().zip(short_names(runs)).map(label).collect()
}

/// Uses file names if they are distinct, or else paths, or else numbers.
fn short_names(runs: &[NamedRun]) -> Vec<String> {
    let paths = || runs.iter().map(|(path, _)| Path::new(path));
    let stems = paths().map(|it| it.file_stem().unwrap_or(it.as_os_str()).display().to_string());
    let stems = Vec::from_iter(stems);
    if runs.len() == 1 {
        return stems;
    }
    let whole_paths = paths().map(|path| path.with_extension("").display().to_string()).collect();
    let are_distinct = |names: &Vec<String>| {
        HashSet::<&String>::from_iter(names).len() == runs.len() && !names.contains(&String::new())
    };
    let distinct = [stems, whole_paths].into_iter().map(shortened).find(are_distinct);
    distinct.unwrap_or_else(|| (1..=runs.len()).map(|number| format!("run {number}")).collect())
}

fn shortened(names: Vec<String>) -> Vec<String> {
    if names.iter().all(|name| name.chars().count() <= MAX_WHOLE_NAME_CHARS) {
        return names;
    }
    let mut rests = Vec::from_iter(names.iter().map(String::as_str));
    strip_shared_words(&mut rests, |name| name.split_once(SEPARATORS));
    strip_shared_words(&mut rests, |name| {
        name.rsplit_once(SEPARATORS).map(|(rest, word)| (word, rest))
    });
    rests.into_iter().map(|name| shorten(name, MAX_NAME_COLUMNS)).collect()
}

/// `split` returns the word at one end of a name, and the rest of the name.
fn strip_shared_words(names: &mut Vec<&str>, split: fn(&str) -> Option<(&str, &str)>) {
    while let Some(parts) = names.iter().map(|name| split(name)).collect::<Option<Vec<_>>>()
        && parts.iter().all(|&(word, rest)| word == parts[0].0 && !rest.is_empty())
    {
        *names = parts.into_iter().map(|(_, rest)| rest).collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_short_and_distinct() {
        for (paths, expected) in [
            (["a/run-1.tacho", "a/run-2.tacho"], ["run-1", "run-2"]),
            (
                ["nightly-yolo-int8-rk3588.tacho", "nightly-yolo-fp16-rk3588.tacho"],
                ["int8", "fp16"],
            ),
            (["/srv/results/old/run.tacho", "/srv/results/new/run.tacho"], ["old", "new"]),
            (["/srv/results/of/today", "/srv/results/of/today"], ["run 1", "run 2"]),
        ] {
            assert_eq!(run_labels(&paths.map(|path| (path, BTreeMap::new()))), expected);
        }
    }
}
