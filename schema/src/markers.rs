//! Decodes markers, which are stored by column with many in each event. `docs/reference/metrics.md`
//! specifies the bytes.

use crate::wire::{clamp_time, varint};
use crate::{Attributes, Error};

pub(crate) const COLUMNS: [&str; 8] =
    ["words", "flags", "names", "ids", "times", "cpu", "amounts", "tids"];
const VERB_BITS: u8 = 0b11;
pub(crate) const STAMP_SHIFT: u8 = 2;
pub(crate) const HAS_ID: u8 = 16;
pub(crate) const HAS_CPU: u8 = 32;
pub(crate) const HAS_TID: u8 = 64;

/// The type of a marker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    /// A phase begins.
    Begin,
    /// The latest open phase of this name and id ends.
    End,
    /// Something happened at an instant.
    Mark,
    /// This many more units of work were done.
    Count(u64),
}

/// The source of a marker's timestamp, from the most exact to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stamp {
    /// The program supplied the time.
    Writer,
    /// The recorder took the time when the write woke it.
    Woken,
    /// The recorder took the time when it next polled for markers.
    Polled,
}

/// An annotation that the recorded program wrote: the edge of a phase, an instant or a count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marker<'a> {
    /// The type of the marker.
    pub verb: Verb,
    /// The name of the phase, instant or count. It contains no NUL.
    pub name: &'a [u8],
    /// An id that distinguishes overlapping runs of one phase. It contains no NUL.
    pub id: Option<&'a [u8]>,
    /// The time on the recorder's monotonic clock.
    pub time_us: i64,
    /// Where that time came from.
    pub stamp: Stamp,
    /// The reading of a CPU clock that the program chose.
    pub cpu_us: Option<i64>,
}

impl<'a> Marker<'a> {
    /// Decodes the markers in the attributes of an event, in the order they were written.
    pub fn decode(event: &'a Attributes) -> Result<Vec<Self>, Error> {
        Ok(Self::decode_with_tids(event)?.into_iter().map(|(marker, _)| marker).collect())
    }

    /// Like [`decode`](Self::decode), with the id of the thread that each marker names, if any.
    pub fn decode_with_tids(event: &'a Attributes) -> Result<Vec<(Self, Option<u32>)>, Error> {
        let [strings, flags, mut names, mut ids, mut times, mut cpu, mut amounts, mut tids] =
            COLUMNS.map(|name| event.bytes(name).unwrap_or_default());
        let strings: Vec<&[u8]> = strings.split(|&byte| byte == 0).collect();
        let string = |column: &mut &[u8]| {
            let string = usize::try_from(varint::take(column)?).ok().and_then(|at| strings.get(at));
            string.copied().ok_or(Error::Malformed("a marker names no word"))
        };
        let tid = |column: &mut &[u8]| {
            u32::try_from(varint::take(column)?)
                .map_err(|_| Error::Malformed("a marker's tid is too large"))
        };
        let (mut time_us, mut cpu_us) = (0_i64, 0_i64);
        let marker = |&flags: &u8| {
            time_us = time_us.wrapping_add(varint::take_signed(&mut times)?);
            if flags & HAS_CPU != 0 {
                cpu_us = cpu_us.wrapping_add(varint::take_signed(&mut cpu)?);
            }
            let marker = Marker {
                verb: match flags & VERB_BITS {
                    0 => Verb::Begin,
                    1 => Verb::End,
                    2 => Verb::Mark,
                    _ => Verb::Count(varint::take(&mut amounts)?),
                },
                name: string(&mut names)?,
                id: (flags & HAS_ID != 0).then(|| string(&mut ids)).transpose()?,
                time_us: clamp_time(time_us),
                stamp: match flags >> STAMP_SHIFT & 0b11 {
                    0 => Stamp::Writer,
                    1 => Stamp::Woken,
                    _ => Stamp::Polled,
                },
                cpu_us: (flags & HAS_CPU != 0).then_some(clamp_time(cpu_us)),
            };
            Ok((marker, (flags & HAS_TID != 0).then(|| tid(&mut tids)).transpose()?))
        };
        flags.iter().map(marker).collect()
    }
}
