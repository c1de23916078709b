//! Puts the values of a tag in the order that a reader expects, and picks the most common names.

use std::cmp::Reverse;

use indexmap::{IndexMap, IndexSet};

/// Git abbreviates a commit to at least this many digits by default, and people to one fewer.
const MIN_HASH_DIGITS: usize = 6;

/// Orders the steps of a trend, given in order of their first runs. Numbers, and names that differ
/// only in their numbers, have an order of their own. Other values stay in order of time.
pub fn sort_steps(values: &mut IndexSet<&str>) {
    if values.iter().all(|value| number(value).is_some()) {
        values.sort_by(|a, b| number(a).partial_cmp(&number(b)).unwrap_or(a.cmp(b)));
    } else if IndexSet::<_>::from_iter(values.iter().copied().map(without_numbers)).len() == 1
        && !are_hashes(values)
    {
        values.sort_by_cached_key(|value| natural_key(value));
    }
}

/// Orders the groups of a table. This is like [`sort_steps`], but other names are alphabetical too.
pub fn sort_labels(values: &mut IndexSet<&str>) {
    if !are_hashes(values) {
        values.sort_by_cached_key(|value| natural_key(value));
    }
    sort_steps(values);
}

/// Returns the `limit` names that occur most often, in order of first appearance, and the number of
/// other names.
pub fn most_common<'a>(
    names: impl Iterator<Item = &'a str>,
    limit: usize,
) -> (IndexSet<&'a str>, usize) {
    let mut counts = IndexMap::<&str, usize>::new();
    names.for_each(|name| *counts.entry(name).or_default() += 1);
    let mut ranked = counts.clone();
    ranked.sort_by_key(|_, &count| Reverse(count));
    ranked.truncate(limit);
    let others = counts.len() - ranked.len();
    (counts.into_keys().filter(|name| ranked.contains_key(name)).collect(), others)
}

fn number(value: &str) -> Option<f64> {
    value.parse().ok().filter(|number: &f64| number.is_finite())
}

fn are_hashes(values: &IndexSet<&str>) -> bool {
    let is_hash = |value: &str| {
        let digits = value.strip_suffix("-dirty").unwrap_or(value);
        digits.len() >= MIN_HASH_DIGITS && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    values.iter().copied().all(is_hash)
}

/// Splits text into runs of digits and runs of other characters.
fn parts(value: &str) -> impl Iterator<Item = &[u8]> {
    value.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
}

fn without_numbers(value: &str) -> Vec<&[u8]> {
    parts(value).filter(|part| !part[0].is_ascii_digit()).collect()
}

/// Sorts `v9` before `v10`. A number is compared by its length and then its digits, so it may be of
/// any size. Numbers come before words.
fn natural_key(value: &str) -> (Vec<(usize, Vec<u8>)>, String) {
    let part_key = |part: &[u8]| {
        if !part[0].is_ascii_digit() {
            return (usize::MAX, part.to_ascii_lowercase());
        }
        let digits = Vec::from_iter(part.iter().copied().skip_while(|&digit| digit == b'0'));
        (digits.len(), digits)
    };
    (parts(value).map(part_key).collect(), value.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_sorted_by_value_and_hashes_by_time() {
        for (by_time, steps, labels) in [
            ("10 9 -1 0.5 0.25", "-1 0.25 0.5 9 10", "-1 0.25 0.5 9 10"),
            ("v1.10 v1.9 v1.09", "v1.09 v1.9 v1.10", "v1.09 v1.9 v1.10"),
            (
                "f3a9c1 0b2e77-dirty 123456",
                "f3a9c1 0b2e77-dirty 123456",
                "f3a9c1 0b2e77-dirty 123456",
            ),
            ("old New b10 b9 7", "old New b10 b9 7", "7 b9 b10 New old"),
        ] {
            let sorted = |sort: fn(&mut IndexSet<&str>)| {
                let mut values = by_time.split(' ').collect();
                sort(&mut values);
                Vec::from_iter(values).join(" ")
            };
            assert_eq!((sorted(sort_steps), sorted(sort_labels)), (steps.into(), labels.into()));
        }
    }

    #[test]
    fn the_most_common_names_keep_their_order() {
        let (names, others) = most_common("a b c c b c".split(' '), 2);
        assert_eq!((Vec::from_iter(names), others), (vec!["b", "c"], 1));
    }
}
