//! Markers, stored many to an event and column by column. `docs/reference/metrics.md` gives the bytes.

use crate::wire::{storable, varint};
use crate::{Attributes, Error};

pub(crate) const COLUMNS: [&str; 7] = ["words", "flags", "names", "ids", "times", "cpu", "amounts"];
const VERB_BITS: u8 = 0b11;
pub(crate) const STAMP_SHIFT: u8 = 2;
pub(crate) const HAS_ID: u8 = 16;
pub(crate) const HAS_CPU: u8 = 32;

/// What a marker says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    /// A phase begins.
    Begin,
    /// The latest open phase of this name and id ends.
    End,
    /// Something happened at an instant.
    Mark,
    /// This many more of something were done.
    Count(u64),
}

/// Whose time a marker has, from the most exact to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stamp {
    /// The program gave it.
    Writer,
    /// The recorder's, as the writing woke it.
    Woken,
    /// The recorder's, when it next looked.
    Polled,
}

/// One thing that a program said about itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marker<'a> {
    /// What it says.
    pub verb: Verb,
    /// Of the phase, instant or count. It holds no NUL.
    pub name: &'a [u8],
    /// Tells overlapping phases of one name apart. It holds no NUL.
    pub id: Option<&'a [u8]>,
    /// When, on the recorder's monotonic clock.
    pub time_us: i64,
    /// Where that time came from.
    pub stamp: Stamp,
    /// A CPU clock of the program's choosing.
    pub cpu_us: Option<i64>,
}

impl<'a> Marker<'a> {
    /// The markers in the attributes of an event, in the order they were written.
    pub fn decode(event: &'a Attributes) -> Result<Vec<Self>, Error> {
        let [words, flags, mut names, mut ids, mut times, mut cpu, mut amounts] =
            COLUMNS.map(|name| event.bytes(name).unwrap_or_default());
        let words: Vec<&[u8]> = words.split(|&byte| byte == 0).collect();
        let word = |column: &mut &[u8]| {
            let word = usize::try_from(varint::take(column)?).ok().and_then(|at| words.get(at));
            word.copied().ok_or(Error::Malformed("a marker names no word"))
        };
        let (mut time_us, mut cpu_us) = (0_i64, 0_i64);
        let marker = |&flags: &u8| {
            time_us = time_us.wrapping_add(varint::take_signed(&mut times)?);
            if flags & HAS_CPU != 0 {
                cpu_us = cpu_us.wrapping_add(varint::take_signed(&mut cpu)?);
            }
            Ok(Marker {
                verb: match flags & VERB_BITS {
                    0 => Verb::Begin,
                    1 => Verb::End,
                    2 => Verb::Mark,
                    _ => Verb::Count(varint::take(&mut amounts)?),
                },
                name: word(&mut names)?,
                id: (flags & HAS_ID != 0).then(|| word(&mut ids)).transpose()?,
                time_us: storable(time_us),
                stamp: match flags >> STAMP_SHIFT & 0b11 {
                    0 => Stamp::Writer,
                    1 => Stamp::Woken,
                    _ => Stamp::Polled,
                },
                cpu_us: (flags & HAS_CPU != 0).then_some(storable(cpu_us)),
            })
        };
        flags.iter().map(marker).collect()
    }
}
