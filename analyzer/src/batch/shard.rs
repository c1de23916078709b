//! Divides work units between machines that do not communicate.

use std::fmt;
use std::str::FromStr;

/// Identifies one recording of a batch, and its files in the output folder. It is the same on every
/// machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkUnitKey(pub u64);

impl fmt::Display for WorkUnitKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl WorkUnitKey {
    /// Accepts only the exact form that `Display` writes.
    pub fn parse(text: &str) -> Option<WorkUnitKey> {
        u64::from_str_radix(text, 16).ok().map(WorkUnitKey).filter(|key| key.to_string() == text)
    }
}

/// One of `count` parts of a batch. `number` starts at 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shard {
    number: u64,
    count: u64,
}

impl Shard {
    /// Ownership depends only on the key, so adding a capture never moves another between shards.
    pub fn owns(self, key: WorkUnitKey) -> bool {
        key.0 % self.count == self.number - 1
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |number: &str| number.trim().parse().ok();
        (text.split_once('/'))
            .and_then(|(number, count)| {
                Some(Shard { number: parse(number)?, count: parse(count)? })
            })
            .filter(|shard| (1..=shard.count).contains(&shard.number))
            .ok_or("give K/N with K from 1 to N, such as 2/8")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_count_from_one() {
        assert_eq!("3/3".parse(), Ok(Shard { number: 3, count: 3 }));
        for text in ["0/3", "4/3", "0/0", "1", "1/", "-1/2", "1/2/3"] {
            assert!(text.parse::<Shard>().is_err(), "{text}");
        }
    }
}
